"""The S explorer against a fixed S = 1, a grid and a bounded scalar search.

Errors are the clean images' ARCE, per cent above the best of a 0.1-step grid on [0, 3].
"""

import time
from collections.abc import Callable
from functools import partial

import jax
import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

import rjax
from experiments import common


def error(images: jax.Array, clean: np.ndarray, k: int, s: float) -> jax.Array:
    return rjax.metrics.arce(rjax.gc2dpca(images, k, s), images, clean)


def searches(images: jax.Array, clean: np.ndarray, k: int) -> dict[str, Callable[[], float]]:
    """Ways to choose S. All but the default criterion know which images are clean."""
    at, explore = partial(error, images, clean, k), partial(rjax.explore_s, images, k, clean=clean)
    bounded = {"bounds": (0, 3), "options": {"xatol": 0.05}}
    return {
        "grid": lambda: min(np.arange(31) / 10, key=at),
        "S = 1": lambda: 1.0,
        "scalar search": lambda: minimize_scalar(lambda s: float(at(s)), **bounded).x,
        "from 0.1": lambda: explore(starts=[0.1]).s,
        "from 2.5": lambda: explore(starts=[2.5]).s,
        "3 starts": lambda: explore().s,
        "default criterion": lambda: rjax.explore_s(images, k).s,
        "per component": lambda: explore(starts=[1.0], per_component=True).s,
    }


def gradients(images: np.ndarray) -> pd.DataFrame:
    """The implicit gradient beside a central difference of ±0.15."""
    noisy, corrupted = common.corrupt(common.noises(images)["60% occluded"], 0, images)
    at = partial(error, noisy, ~corrupted, common.sizes(images, [20])[0])
    rows = [
        (s, float(jax.grad(at)(s)), float(at(s + 0.15) - at(s - 0.15)) / 0.3)
        for s in (0.25, 0.5, 1.0, 2.0, 3.0)
    ]
    return pd.DataFrame(rows, columns=["S", "gradient", "central difference"]).round(2)


def main() -> None:
    parser = common.arguments(__doc__, seeds=1)
    parser.add_argument("-k", type=int, nargs="+", default=[10, 30])
    options = parser.parse_args()
    out, images = common.folder(options, __file__), rjax.load_data(options.data).data
    common.publish(out / "gradient", gradients(images))
    noises = {"clean": common.untouched} | common.noises(images)
    del noises["40% dummy"]
    rows = []
    for k in common.sizes(images, options.k):
        for name, seed in ((name, seed) for name in noises for seed in range(options.seeds)):
            noisy, corrupted = common.corrupt(noises[name], 100 + seed, images)
            for way, search in searches(jax.device_put(noisy), ~corrupted, k).items():
                start, s = time.perf_counter(), np.asarray(search())
                spent, found = time.perf_counter() - start, float(error(noisy, ~corrupted, k, s))
                rows.append((name, k, seed, way, float(s.mean()), found, spent))
    table = pd.DataFrame(rows, columns=["noise", "k", "seed", "way", "s", "error", "seconds"])
    wide = table.pivot_table(["s", "error"], ["noise", "k"], "way", sort=False)
    excess = 100 * (wide.error.div(wide.error.grid, axis=0) - 1).drop(columns="grid")
    excess.insert(0, "best S", wide.s.grid)
    common.publish(out / "excess", excess.round(2).reset_index())
    warm = table[table.noise.str.endswith("occluded")]  # compiled on the clean set, of equal shape
    times = warm.pivot_table("seconds", "k", "way", sort=False).drop(columns="S = 1")
    common.publish(out / "seconds", times.round(2).reset_index())


if __name__ == "__main__":
    main()

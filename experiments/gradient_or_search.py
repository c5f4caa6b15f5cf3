"""Where the explorer's gradient beats a search without one.

Half of the images are for training, and 60% of those are occluded. A quarter are clean validation
images, whose ARCE is minimised, and the last quarter are clean test images. Costs are warm process
CPU seconds.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array, lax
from scipy.optimize import minimize

import rjax
from experiments import common
from rjax.core.jit import compiled
from rjax.core.numerics import centre, fixed_random
from rjax.solvers import sign_flip, smoothed
from rjax.solvers.deflation import WeightedRows

K = 10
GRID, DRAWS, SHUFFLES = 60, 300, 200
SHORTEST, LONGEST = 10.0, 1000.0  # the norms of 32 grey levels between which the knots lie


class Data(NamedTuple):
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    @classmethod
    def of(cls, images: np.ndarray, seed: int) -> "Data":
        n, shuffled = len(images), np.random.default_rng(seed).permutation(images)
        train, validation, test = np.split(shuffled, [n // 2, 3 * n // 4])
        noise = common.noises(images)["60% occluded"]
        return cls(common.corrupt(noise, seed, train)[0], validation, test)


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return jax.block_until_ready(call()), time.process_time() - start


def explore(method: Any, data: Data, bounds: dict, **options: Any) -> tuple[Any, float]:
    search = partial(rjax.explore, method, data.train, K, bounds, validation=data.validation)
    search(**options, tolerance=1.0)  # compiles, and stops after a step
    return timed(partial(search, **options))


def error(method: Any, data: Data, **options: Any) -> float:
    return float(rjax.metrics.arce(method(data.train, K, **options), data.validation))


def three_part_loss(
    error: Array, scale: float = 1.0, sharpness: float = 2.0, p: float = 1.0
) -> Array:
    """A power of the error up to about `scale`, and flat beyond it."""
    return (error**-sharpness + scale**-sharpness) ** (-p / sharpness)


def one_option(data: Data) -> Iterator[dict[str, Any]]:
    cauchy = rjax.from_loss(
        lambda e, scale=1.0: jnp.log1p((e / scale) ** 2), per="row", name="cauchy"
    )
    for method, name, bounds in [
        (cauchy, "scale", (0.1, 20)),
        (rjax.l2p_2dpca, "p", (0.25, 2)),
        (rjax.capped_2dpca, "cap", (0.5, 20)),
        (rjax.gc2dpca, "s", (0.1, 3)),
    ]:
        found, _ = explore(method, data, {name: bounds})
        grid = [error(method, data, **{name: value}) for value in np.geomspace(*bounds, GRID)]
        yield {
            "option": f"{method.__name__}: {name}",
            "explore": 100 * (float(found.value) / min(grid) - 1),
            "grid's worst": 100 * (max(grid) / min(grid) - 1),
            "steps": int(found.trajectories.steps.sum()),
        }


def three_options(data: Data) -> Iterator[dict[str, Any]]:
    """What random search spends, in the median of many orders, to do as well as the explorer."""
    method = rjax.from_loss(three_part_loss, per="row")
    bounds = {"scale": (0.3, 30), "sharpness": (0.8, 8), "p": (0.2, 2)}
    found, spent = explore(method, data, bounds)
    rng = np.random.default_rng(0)
    draws = np.exp(rng.uniform(*np.log(list(bounds.values())).T, (DRAWS, 3)))
    error(method, data)
    values, total = timed(
        lambda: [error(method, data, **dict(zip(bounds, d, strict=True))) for d in draws]
    )
    as_good = np.array(values) <= float(found.value)
    needed = np.median([rng.permutation(as_good).argmax() + 1 for _ in range(SHUFFLES)])
    yield {
        "explore, steps": int(found.trajectories.steps.sum()),
        "explore, s": spent,
        f"best of {DRAWS} draws, % above": 100 * (min(values) / float(found.value) - 1),
        "draws as good": int(as_good.sum()),
        "random search, at least s": total / DRAWS * (needed if as_good.any() else DRAWS),
    }


def piecewise_power(log_norms: Array, exponents: Array, scale: Array) -> Array:
    """ln l for l = ‖r‖⁻ˢ, with an S of its own on each of equal pieces of ln ‖r‖."""
    knots = np.linspace(np.log(SHORTEST), np.log(LONGEST), len(exponents) + 1, dtype=np.float32)
    knots[0], knots[-1] = -np.inf, np.inf
    pieces = jnp.clip((log_norms + jnp.log(scale))[:, None], knots[None, :-1], knots[None, 1:])
    return -pieces @ exponents


@compiled
def _free_form(images: Array, exponents: Array, *, k: int) -> rjax.ImageModel:
    data = centre(images)
    rows, weigh = WeightedRows.of(data, None), partial(piecewise_power, scale=data.scale)
    spares, held = (
        jnp.asarray(fixed_random((k, images.shape[2]), images.dtype)),
        lax.stop_gradient(exponents),
    )

    def component(state: tuple[Any, Array], j: Array) -> tuple[tuple[Any, Array], Array]:
        deflation, curvature = state
        problem = rows.problem(deflation, weigh(rows.log_norms(deflation), held))
        guess, curvature = sign_flip.first_guess(problem, j, curvature, rows.stride, spares[j])
        solution = sign_flip.solve(problem, guess, jnp.float32(1e-5), 2000)
        v = problem.complete(solution.v, spares[j])
        return (rows.deflate(deflation, v, solution.scores, held.max()), curvature), v

    first = rows.undeflated()
    basis = lax.scan(component, (first, first.projector), jnp.arange(k))[1].T
    basis, _ = smoothed.follow(rows, weigh, jnp.tile(exponents, (k, 1)), basis, None, True)
    return rjax.ImageModel(basis, data.mean)


def free_form(images: Array, k: int, exponents: Array) -> rjax.ImageModel:
    """GC2DPCA with `piecewise_power` for its weights."""
    return _free_form(images, exponents, k=k)


def many_options(data: Data, pieces: int) -> Iterator[dict[str, Any]]:
    """All start from S = 1, and the searches get as much time as the explorer took."""
    ones, low, high = np.ones(pieces, np.float32), -2.0, 6.0

    def at(exponents: np.ndarray) -> float:
        return error(free_form, data, exponents=np.float32(exponents))

    bounds, starts = {"exponents": (low * ones, high)}, {"exponents": [ones]}
    found, spent = explore(free_form, data, bounds, starts=starts)
    at(ones)
    fits = round(spent / (timed(lambda: [at(ones) for _ in range(5)])[1] / 5))
    draws = np.random.default_rng(0).uniform(low, high, (fits, pieces))
    simplex = {"maxfev": fits, "initial_simplex": np.vstack([ones, ones + np.eye(pieces)])}
    chosen = {
        "explore": found.options["exponents"],
        "random search": min([ones, *draws], key=at),
        "Nelder-Mead": minimize(
            at, ones, method="Nelder-Mead", bounds=[(low, high)] * pieces, options=simplex
        ).x,
        "best single S": ones * float(rjax.explore_s(data.train, K, validation=data.validation).s),
    }

    def test_error(exponents: Any) -> float:
        return float(rjax.metrics.arce(free_form(data.train, K, np.float32(exponents)), data.test))

    for way, exponents in chosen.items():
        yield {
            "pieces": pieces,
            "way": way,
            "validation": 100 * (at(exponents) / at(ones) - 1),
            "test": 100 * (test_error(exponents) / test_error(ones) - 1),
            "fits' worth of time": fits,
        }


def main() -> None:
    parser = common.arguments(__doc__, seeds=3)
    parser.add_argument("--parts", nargs="+", default=["one", "three", "many"])
    options = parser.parse_args()
    out, images = common.folder(options, __file__), np.float32(rjax.load_data(options.data).data)
    sets = [Data.of(images, seed) for seed in range(options.seeds)]
    if "one" in options.parts:
        common.publish(out / "one_option", pd.DataFrame(one_option(sets[0])).round(2))
    if "three" in options.parts:
        rows = [row for data in sets for row in three_options(data)]
        common.publish(out / "three_options", pd.DataFrame(rows).round(3))
    if "many" in options.parts:
        rows = [row for pieces in (4, 16) for data in sets for row in many_options(data, pieces)]
        means = pd.DataFrame(rows).groupby(["pieces", "way"], sort=False).mean()
        common.publish(out / "many_options", means.round(2).reset_index())


if __name__ == "__main__":
    main()

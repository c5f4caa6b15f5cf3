"""Finding and repairing synthetic damage in aligned images."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter, shift

import rjax
from experiments import common
from rjax import noise

FIRST_SEED = 1000  # the defaults were chosen on lower ones
VEILS = {"scarf": (0.62, 2.0), "blindfold": (0.33, 0.48)}


def kinds(images: np.ndarray) -> dict[str, Callable[..., Any]]:
    size = common.patch(images, 0.4)
    flat = partial(noise.occlude, fraction=0.3, size=size, sigma=3)
    patches = {
        f"{kind} {shape}s": partial(flat, kind=kind, shape=shape)
        for kind in ("black", "white", "grey")
        for shape in ("square", "disc")
    }
    others = {
        "salt and pepper": partial(noise.salt_and_pepper, fraction=0.3),
        "dead lines": partial(noise.dead_lines, fraction=0.3),
        "pasted squares": partial(noise.paste, fraction=0.3, size=size),
    }
    return {"clean": common.untouched} | common.noises(images) | patches | others


def veiled(images: np.ndarray, top: float, bottom: float, seed: int) -> np.ndarray:
    """A band of dark, softly lit and soft-edged cloth, between these shares of the height."""
    rng, (n, h, w) = np.random.default_rng(seed), images.shape
    heights = np.linspace(0, 1, h)[:, None] + rng.normal(0, 0.02, (n, 1, 1))
    cover = gaussian_filter(1.0 * ((top < heights) & (heights < bottom)), (0, h / 70, 0))
    folds = gaussian_filter(rng.normal(size=images.shape), (0, h / 50, w / 10))
    light = gaussian_filter(images, (0, w / 5, w / 5))
    cloth = light * rng.uniform(0.15, 0.6, (n, 1, 1)) * (1 + 0.2 * folds / folds.std())
    return np.round(images + cover * (cloth - images)).astype(images.dtype)


def judge(clean: np.ndarray, noisy: np.ndarray, hit: np.ndarray, **options: Any) -> dict[str, Any]:
    fixed, n = rjax.repair(noisy, progress=False, **options), len(clean)

    def rmse(images: np.ndarray) -> float:
        return np.sqrt(np.mean((images[:n] - clean)[hit[:n]] ** 2)) if hit[:n].any() else np.nan

    return flags(fixed.flagged, hit) | {
        "sound pixels changed %": 100 * share(fixed.mask[~hit]),
        "RMSE before": rmse(noisy),
        "RMSE after": rmse(fixed.data),
    }


def share(marks: np.ndarray) -> float:
    return marks.mean() if marks.size else np.nan


def flags(flagged: np.ndarray, hit: np.ndarray) -> dict[str, float]:
    return {
        "precision": share(hit[flagged]) if hit.any() else np.nan,
        "recall": share(flagged[hit]),
        "false flags %": 100 * share(flagged[~hit]),
    }


def of_images(images: np.ndarray, seed: int) -> dict[str, dict[str, float]]:
    """Damage to at most 200 images; then to new images, to a few, and to unaligned ones."""
    step = -(-len(images) // 200)
    some, speckle = images[::step], common.noises(images)["60% occluded"]
    rows = {
        name: judge(some, *common.corrupt(kind, seed, some)) for name, kind in kinds(some).items()
    }
    rows["clean, all images"] = judge(images, *common.untouched(None, images))
    old, new = images[::2], images[1::2]
    reference = rjax.fit_repair(old, progress=False)
    for rate in (0.01, 0.05, 0.2):
        rows[f"new images, clean, false_alarms={rate}"] = judge(
            new, *common.untouched(None, new), model=reference, false_alarms=rate
        )
    for name, band in VEILS.items():
        worn, everyone = veiled(new, *band, seed), np.ones(len(new), bool)
        rows[f"new images, soft {name}"] = judge(new, worn, everyone, model=reference)
    reference = rjax.fit_repair(common.corrupt(speckle, seed, old)[0], progress=False)
    rows["new images, 60% occluded"] = judge(
        new, *common.corrupt(speckle, seed + 1, new), model=reference
    )
    rows["20 images, 60% occluded"] = judge(some[:20], *common.corrupt(speckle, seed, some[:20]))
    reach = images.shape[2] // 6
    shifts = np.random.default_rng(seed).integers(-reach, reach + 1, (len(some), 2))
    moved = np.stack(
        [shift(x, by, order=0, mode="mirror") for x, by in zip(some, shifts, strict=True)]
    )
    for name in ("clean", "60% occluded", "black discs"):
        rows[f"unaligned, {name}"] = judge(moved, *common.corrupt(kinds(some)[name], seed, moved))
    return rows


def accuracy(faces: rjax.Dataset, splits: int) -> pd.DataFrame:
    """The paper's protocol at k = 10, with and without repair."""
    table = rjax.sweep(
        faces.data,
        faces.labels,
        methods={"GC2DPCA": rjax.gc2dpca},
        k=10,
        seeds=range(FIRST_SEED, FIRST_SEED + splits),
        train_per_class=5,
        noise={"clean": None, "60% occluded": common.noises(faces.data)["60% occluded"]},
        repair=[False, True],
    )
    return rjax.report.wide(table)


def main() -> None:
    parser = common.arguments(__doc__, seeds=3)
    parser.add_argument("--splits", type=int, default=10, help="for the accuracy; 0 leaves it out")
    options = parser.parse_args()
    out, dataset = common.folder(options, __file__), rjax.load_data(options.data)
    draws = [pd.DataFrame(of_images(dataset.data, FIRST_SEED + i)).T for i in range(options.seeds)]
    table = pd.concat(draws).groupby(level=0, sort=False).mean().astype(float).round(2)
    common.publish(out / "damage", table.reset_index(names="damage"))
    if dataset.labels is not None and options.splits:
        common.publish(out / "accuracy", accuracy(dataset, options.splits))


if __name__ == "__main__":
    main()

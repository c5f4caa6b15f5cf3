"""Draw the README's picture: `python -m docs.picture`."""

from functools import partial
from pathlib import Path

import jax
import numpy as np

import rjax
from rjax import noise

KINDS = {
    "speckle": partial(noise.occlude, size=30),
    "black disc": partial(noise.occlude, size=28, kind="black", shape="disc", sigma=3),
    "white square": partial(noise.occlude, size=22, kind="white", sigma=3),
    "salt and pepper": noise.salt_and_pepper,
    "uniform noise": partial(noise.occlude, size=(18, 48), kind="uniform"),
    "dead lines": noise.dead_lines,
}


def main() -> None:
    clean = rjax.datasets.views(size=64).data
    images, hit = clean.copy(), 13 * np.arange(len(KINDS))
    for i, kind in zip(hit, KINDS.values(), strict=True):
        images[i] = kind(jax.random.key(i), clean, 1.0)[0][i]
    fixed = rjax.repair(images)
    rows = {"damaged": images[hit], "mask": fixed.mask[hit], "repaired": fixed.data[hit]}
    rjax.plots.grid(rows, list(KINDS)).savefig(Path(__file__).with_name("repair.png"))


if __name__ == "__main__":
    main()

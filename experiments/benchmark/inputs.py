"""The benchmark's inputs. Images are 40% occluded, as in the main paper."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from sklearn.datasets import load_digits, load_iris, load_sample_image

import rjax


class Input(NamedTuple):
    """Samples with noise and without, and the number of components to fit."""

    noisy: np.ndarray
    clean: np.ndarray
    corrupted: np.ndarray
    k: int


def inputs(folder: Path | None) -> dict[str, Callable[[], Input]]:
    """By name. "usual" is the folder's images, or else embedded views in the shape of ORL."""

    def usual() -> np.ndarray:
        if folder is not None:
            return rjax.load_data(folder).data
        return rjax.datasets.views(10, 40, 112).data[:, :, :92]

    def tenfold() -> np.ndarray:
        images = usual()
        return np.concatenate([np.roll(images, (i // 4, i % 4), (1, 2)) for i in range(10)])

    return {
        "usual": lambda: _occluded(usual(), 30),
        "tenfold": lambda: _occluded(tenfold(), 30),
        "small": lambda: _occluded(rjax.datasets.views(10, 10, 32).data, 10),
        "iris": lambda: _table(load_iris().data, 2),
        "strips": lambda: _occluded(_strips(700, 27, 150), 12),
        "digits": lambda: _table(load_digits().data, 8),
    }


def _occluded(images: np.ndarray, k: int) -> Input:
    size = min(40, round(0.44 * min(images.shape[1:])))
    noisy, corrupted = rjax.noise.occlude(jax.random.key(0), images, 0.4, size)
    return Input(np.array(noisy), images, np.array(corrupted), k)


def _table(rows: np.ndarray, k: int) -> Input:
    noisy, corrupted = rjax.noise.replace(jax.random.key(0), rows, 0.1)
    return Input(np.array(noisy), rows.astype(np.float32), np.array(corrupted), k)


def _strips(n: int, h: int, w: int) -> np.ndarray:
    photo = load_sample_image("china.jpg").mean(2, dtype=np.float32)
    corners = np.random.default_rng(0).integers(0, np.subtract(photo.shape, (h, w)), (n, 2))
    return np.stack([photo[y : y + h, x : x + w] for y, x in corners])

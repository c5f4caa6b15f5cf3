"""What the scripts share: their arguments, the main paper's protocol, and their output."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

import rjax

RIVALS = {
    "PCA": rjax.pca,
    "PCA-L1": rjax.pca_l1,
    "2DPCA": rjax.pca2d,
    "2DPCA-L1": rjax.pca2d_l1,
    "non-greedy": rjax.pca2d_l1_nongreedy,
    "Angle": rjax.angle_2dpca,
}
EXPONENTS = [0.5, 1.0, 1.5, 2.0]


def arguments(description: str | None, seeds: int, data: bool = True) -> argparse.ArgumentParser:
    """The options of every script."""
    parser = argparse.ArgumentParser(description=description)
    if data:
        parser.add_argument("data", type=Path, help="anything that rjax.load_data reads")
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--out", type=Path, default=Path("results"))
    return parser


def folder(options: argparse.Namespace, script: str) -> Path:
    """Where a script writes its results for this data."""
    name = options.data.resolve().stem if "data" in options else ""
    path = options.out / Path(script).stem / name
    path.mkdir(parents=True, exist_ok=True)
    return path


def patch(images: np.ndarray, fraction: float) -> int:
    """The paper's 40 or 60 pixels on ORL and Yale, and as large a share of other images."""
    side = min(images.shape[1:3])
    return round(fraction * (100 if 92 <= side <= 100 else side))


def noises(images: np.ndarray) -> dict[str, Callable[..., Any]]:
    """The main paper's four noise settings."""
    occlude, dummies = rjax.noise.occlude, rjax.noise.add_dummies
    return {
        f"{f:.0%} occluded": partial(occlude, fraction=f, size=patch(images, f)) for f in (0.4, 0.6)
    } | {f"{f:.0%} dummy": partial(dummies, fraction=f) for f in (0.4, 0.6)}


def untouched(_: jax.Array, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """No noise."""
    return images, np.zeros(len(images), bool)


def corrupt(noise: Callable[..., Any], seed: int, images: Any) -> tuple[np.ndarray, np.ndarray]:
    """One draw of a noise, as NumPy arrays."""
    noisy, corrupted = noise(jax.random.key(seed), images)
    return np.array(noisy), np.array(corrupted)


def sizes(images: np.ndarray, wanted: list[int]) -> list[int]:
    """Those of the wanted k that these images allow."""
    return [k for k in wanted if k < images.shape[-1]] or [images.shape[-1] // 2]


def seconds(call: Callable[[], Any], repeats: int = 3) -> float:
    """The median time of a warm call."""
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        jax.block_until_ready(call())
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))


def publish(path: Path, table: pd.DataFrame) -> None:
    """Print a table, and keep it as Markdown."""
    text = rjax.report.to_markdown(table)
    path.with_suffix(".md").write_text(text, "utf-8")
    print(f"{path.name}\n\n{text}")

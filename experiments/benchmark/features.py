"""Cases for everything but the fits: features, vmap, the explorer, repair, streams, loaders."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from PIL import Image
from pyrpca import rpca_pcp_ialm
from scipy.optimize import minimize_scalar
from sklearn.covariance import EllipticEnvelope

import rjax
from experiments import reference
from experiments.benchmark.inputs import Input
from experiments.benchmark.pools import threadings
from experiments.benchmark.timing import Case

_MOST_REPAIRED = 200  # images, since the peer takes long
_PURSUIT_TOLERANCE = 5e-5  # ours. In float32 pyrpca never reaches its own


def cases(given: Input, scratch: Path) -> Iterator[Case]:
    """Those that suit the input."""
    groups = [_tables] if given.noisy.ndim == 2 else [_arrays, _exponents, _damage, _stream]
    for group in groups:
        yield from group(given, scratch)


def _arrays(given: Input, scratch: Path) -> Iterator[Case]:
    images = given.noisy
    model = rjax.pca2d(images, given.k)
    basis, mean = np.array(model.basis), np.array(model.mean)
    peers = threadings(lambda x: (x - mean).reshape(-1, len(basis)) @ basis, images)
    yield Case("transform", lambda: rjax.transform(model, images), peers)

    (folder := scratch / "pictures").mkdir()
    for i, image in enumerate(images):
        Image.fromarray(image.astype(np.uint8)).save(folder / f"{i}.pgm")
    peer = {"Pillow": lambda: np.stack([np.float32(Image.open(p)) for p in folder.iterdir()])}
    yield Case("load a folder", lambda: rjax.load_data(folder).data, peer)


def _exponents(given: Input, _: Path) -> Iterator[Case]:
    images, clean, k = jnp.asarray(given.noisy), ~given.corrupted, given.k
    fit, grid = partial(rjax.gc2dpca, images, k), np.linspace(0, 3, 16, dtype=np.float32)
    peer = {"our loop": lambda: [fit(s) for s in grid]}
    yield Case("vmap over 16 S", lambda: jax.vmap(fit)(grid), peer)

    def error(s: float) -> float:
        model = jax.device_get(fit(s))
        deviations = given.noisy[clean] - model.mean
        residuals = deviations - deviations @ model.basis @ model.basis.T
        return float(np.linalg.norm(residuals, axis=(1, 2)).mean())

    def brent() -> float:
        def arce(s: float) -> float:
            return float(rjax.metrics.arce(fit(s), images, clean))

        return minimize_scalar(arce, bounds=(0, 3), method="bounded", options={"xatol": 0.05}).x

    def explore() -> float:
        return float(rjax.explore_s(images, k, clean=clean).s)

    yield Case("explore_s", explore, {"Brent on our fit": brent}, lambda s: 1 / error(s))


def _damage(given: Input, _: Path) -> Iterator[Case]:
    some = slice(None, None, math.ceil(len(given.noisy) / _MOST_REPAIRED))
    images, clean, hit = (np.ascontiguousarray(array[some]) for array in given[:3])
    flat = images.reshape(len(images), -1)
    penalty = max(flat.shape) ** -0.5

    def pursuit() -> np.ndarray:
        low_rank, _ = rpca_pcp_ialm(flat.T, penalty, tol=_PURSUIT_TOLERANCE, verbose=False)
        return low_rank.T.reshape(images.shape)

    def closeness(restored: Any) -> float:
        return np.mean((np.asarray(restored) - clean)[hit] ** 2) ** -0.5

    def sparsity(low_rank: Any) -> float:
        low_rank = np.asarray(low_rank, float).reshape(flat.shape)
        return 1 / (np.linalg.norm(low_rank, "nuc") + penalty * abs(flat - low_rank).sum())

    yield Case("repair", lambda: rjax.repair(images).images, {"pyrpca": pursuit}, closeness)
    yield Case("pcp", lambda: rjax.pcp(images).low_rank, {"pyrpca": pursuit}, sparsity)


def _stream(given: Input, _: Path) -> Iterator[Case]:
    images, k, capacity = given.noisy, given.k, 10_000
    batches = np.array_split(images, len(images) // 10)

    def ours() -> jax.Array:
        state = rjax.stream.init(images.shape[1:], k, capacity=capacity)
        for batch in batches:
            state = rjax.stream.update(state, batch)
        return rjax.stream.model(state).basis

    def quality(basis: np.ndarray) -> float:
        return reference.certify(images[:: len(images) // 1000 + 1], basis, 1)[0].sum()

    yield Case(
        "stream", ours, threadings(reference.reservoir_gc2dpca, batches, k, capacity), quality
    )


def _tables(given: Input, scratch: Path) -> Iterator[Case]:
    rows, envelope = given.noisy, EllipticEnvelope(random_state=0)
    peer = {"sklearn EllipticEnvelope": lambda: envelope.fit_predict(rows) < 0}

    def quality(flagged: np.ndarray) -> float:
        return np.mean(flagged == given.corrupted)

    yield Case("outliers", lambda: rjax.outliers(rows).flagged, peer, quality)
    np.savetxt(path := scratch / "table.csv", rows, "%.3f", ",")
    peer = {"pandas": lambda: pd.read_csv(path, header=None).to_numpy(np.float32)}
    yield Case("load a CSV", lambda: rjax.load_data(path, labels=False).data, peer)

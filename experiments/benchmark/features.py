"""Cases for everything but the fits: features, sweeps, the explorer, repair, streams, loaders."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from PIL import Image
from pyrpca import rpca_pcp_ialm
from sklearn.covariance import EllipticEnvelope

import rjax
from experiments import reference
from experiments.benchmark.inputs import Input
from experiments.benchmark.methods import command, process
from experiments.benchmark.pools import alone
from experiments.benchmark.timing import Case
from rjax.sklearn import GC2DPCA


def cases(given: Input, scratch: Path) -> Iterator[Case]:
    """Those that suit the input."""
    groups = [_tables] if given.noisy.ndim == 2 else [_models, _sweeps, _explorer, _repair, _stream]
    for group in groups:
        yield from group(given, scratch)


def _models(given: Input, scratch: Path) -> Iterator[Case]:
    images, k = given.noisy, given.k
    model, estimator = rjax.pca2d(images, k), rjax.sklearn.PCA2D(k).fit(images)
    basis, mean = np.array(model.basis), np.array(model.mean)
    peer = {"NumPy": lambda: (images - mean).reshape(-1, len(basis)) @ basis}
    yield Case("transform", "function", lambda: rjax.transform(model, images), peer)
    yield Case("transform", "estimator", lambda: estimator.transform(images), peer)
    rjax.save_model(saved := scratch / "pca2d.npz", model)
    data, out = scratch / "data.npy", scratch / "features.npy"
    script = f"import numpy as np; m = np.load({str(saved)!r}); "
    script += f"np.save({str(out)!r}, (np.load({str(data)!r}) - m['mean']) @ m['basis'])"
    ours = command("transform", saved, data, "--out", out)
    yield Case("transform", "CLI", ours, {"NumPy script": process("-c", script)})

    (folder := scratch / "pictures").mkdir()
    for i, image in enumerate(images):
        Image.fromarray(image.astype(np.uint8)).save(folder / f"{i}.pgm")
    peer = {"Pillow": lambda: np.stack([np.float32(Image.open(p)) for p in folder.iterdir()])}
    yield Case("load folder", "function", lambda: rjax.load_data(folder).data, peer)


def _sweeps(given: Input, _: Path) -> Iterator[Case]:
    exponents, size = [0.5, 1.0, 1.5, 2.0], min(40, min(given.clean.shape[1:]) // 2)
    noise, k = partial(rjax.noise.occlude, size=size), given.k
    methods = {"GC2DPCA": (rjax.gc2dpca, {"s": exponents})}

    def ours() -> list[float]:
        return list(rjax.sweep(given.clean, methods=methods, k=k, noise=noise, progress=False).arce)

    def loop(in_numpy: bool) -> list[float]:
        errors = []
        for seed in range(5):
            key = jax.random.fold_in(jax.random.key(seed), 0)
            noisy, corrupted = map(np.asarray, noise(key, given.clean))
            for s in exponents:
                if in_numpy:
                    errors.append(_numpy_error(noisy, ~corrupted, k, s))
                else:
                    errors.append(rjax.metrics.arce(rjax.gc2dpca(noisy, k, s), noisy, ~corrupted))
        return errors

    for name, peer in (("NumPy", partial(loop, True)), ("our loop", partial(loop, False))):
        yield Case(f"sweep, 4 S × 5 seeds, {name}", "function", ours, {name: peer}, _inverse_mean)
    fit, grid = partial(rjax.gc2dpca, jnp.asarray(given.noisy), k), np.linspace(0, 3, 16)
    peer = {"our loop": lambda: [fit(s) for s in grid]}
    yield Case("16 values of S", "vmap", lambda: jax.vmap(fit)(grid), peer)


def _explorer(given: Input, scratch: Path) -> Iterator[Case]:
    images, clean, k = jnp.asarray(given.noisy), ~given.corrupted, given.k

    def error(s: float) -> float:
        return float(rjax.metrics.arce(rjax.gc2dpca(images, k, s), images, clean))

    def quality(s: float) -> float:
        return 1 / error(s)

    grid = {"our 31-point grid": lambda: min(np.arange(31) / 10, key=error)}
    for start in (0.1, 2.5):
        explore = partial(rjax.explore_s, images, k, clean=clean, starts=[start])
        ours = partial(lambda explore: explore().s, explore)
        yield Case(f"explore from {start}", "function", ours, grid, quality)
    yield Case("explore", "function", lambda: rjax.explore_s(images, k).s, grid, quality)
    yield Case("explore", "estimator", lambda: GC2DPCA(k, s="auto").fit(images).s_, grid, quality)
    ours = command("explore", scratch / "data.npy", "-k", k, "--plot", scratch / "explore.png")
    yield Case("explore", "CLI", ours, grid)


def _repair(given: Input, scratch: Path) -> Iterator[Case]:
    half = slice(None, None, 2 if len(given.noisy) > 200 else 1)
    images, clean, hit = (np.ascontiguousarray(array[half]) for array in given[:3])

    def pursuit() -> np.ndarray:
        columns = images.reshape(len(images), -1).T.astype(float)
        low_rank = rpca_pcp_ialm(columns, max(columns.shape) ** -0.5, verbose=False)[0]
        return low_rank.T.reshape(images.shape)

    def quality(restored: np.ndarray) -> float:
        return np.mean((np.asarray(restored) - clean)[hit] ** 2) ** -0.5

    peer = {"pyrpca": pursuit}
    yield Case("repair", "function", lambda: rjax.repair(images).images, peer, quality)
    yield Case("outliers", "function", lambda: rjax.outliers(images), peer)
    np.save(data := scratch / "half.npy", images)
    yield Case("outliers", "CLI", command("outliers", data, "--out", scratch / "out.csv"), peer)


def _stream(given: Input, _: Path) -> Iterator[Case]:
    images, k, capacity = given.noisy, given.k, 10_000
    batches = np.array_split(images, len(images) // 10)

    def ours() -> jax.Array:
        state = rjax.stream.init(images.shape[1:], k, capacity=capacity)
        for batch in batches:
            state = rjax.stream.update(state, batch)
        return rjax.stream.model(state).basis

    def by_estimator() -> np.ndarray:
        estimator = GC2DPCA(k)
        for batch in batches:
            estimator.partial_fit(batch)
        return estimator.components_.T

    def quality(basis: np.ndarray) -> float:
        return reference.certify(images, basis, 1)[0].sum()

    peer = {"NumPy": lambda: alone(reference.reservoir_gc2dpca, batches, k, capacity)}
    yield Case("stream", "function", ours, peer, quality)
    yield Case("stream", "estimator", by_estimator, peer, quality)


def _tables(given: Input, scratch: Path) -> Iterator[Case]:
    rows, envelope = given.noisy, EllipticEnvelope(random_state=0)
    peer = {"sklearn EllipticEnvelope": lambda: envelope.fit_predict(rows) < 0}

    def quality(flagged: np.ndarray) -> float:
        return np.mean(flagged == given.corrupted)

    yield Case("outliers", "function", lambda: rjax.outliers(rows).flagged, peer, quality)
    np.savetxt(path := scratch / "table.csv", rows, "%.3f", ",")
    peer = {"pandas": lambda: pd.read_csv(path, header=None).to_numpy()}
    yield Case("load CSV", "function", lambda: rjax.load_data(path, labels=False).data, peer)


def _numpy_error(images: np.ndarray, clean: np.ndarray, k: int, s: float) -> float:
    basis, deviations = alone(reference.gc2dpca, images, k, s), images[clean] - images.mean(0)
    return np.linalg.norm(deviations - deviations @ basis @ basis.T, axis=(1, 2)).mean()


def _inverse_mean(errors: list[float]) -> float:
    return 1 / np.mean(errors)

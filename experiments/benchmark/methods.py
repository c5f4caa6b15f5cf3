"""A case for each method, and for GC2DPCA and 2DPCA one through every other interface."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.decomposition import PCA, KernelPCA

import rjax
from experiments import reference, reference_losses
from experiments.benchmark.inputs import Input
from experiments.benchmark.pools import threadings
from experiments.benchmark.timing import Call, Case
from rjax.core.contract import traits

_GREEDY = {"gc2dpca": 1.0, "pca2d_l1": 0.0, "pca_l1": 0.0}  # and their S
_KERNEL = ("kpca", "weighted_kpca", "rwkpca")
_HEADLINE_K = 50  # the main paper's largest
_FULL_DECOMPOSITION = 2000  # past this size scikit-learn's dense solvers cannot win, and are slow


def cases(given: Input, scratch: Path) -> Iterator[Case]:
    """Each method that suits the input and has a peer."""
    for name, method in rjax.METHODS.items():
        on_vectors = traits(method).takes == "vectors"
        data = given.noisy.reshape(len(given.noisy), -1) if on_vectors else given.noisy
        if (on_vectors or data.ndim == 3) and (peers := _peers(name, data, given.k)):
            quality = partial(_quality, name, data, given.clean.reshape(data.shape))
            yield Case(name, partial(method, data, given.k), peers, quality)
    if given.noisy.ndim == 3:
        yield from _interfaces(given, scratch)


def _interfaces(given: Input, scratch: Path) -> Iterator[Case]:
    images, k = given.noisy, given.k
    quality = partial(_quality, "gc2dpca", images, given.clean)
    if images.shape[2] >= _HEADLINE_K:
        fit, peers = (
            partial(rjax.gc2dpca, images, _HEADLINE_K),
            _peers("gc2dpca", images, _HEADLINE_K),
        )
        yield Case(f"gc2dpca, k = {_HEADLINE_K}", fit, peers, quality)
    estimator, peers = rjax.sklearn.GC2DPCA(k), _peers("gc2dpca", images, k)
    yield Case("GC2DPCA estimator", lambda: estimator.fit(images).model_, peers, quality)
    np.save(path := scratch / "data.npy", images)
    script = "from experiments.reference import *; from experiments.benchmark.pools import alone; "
    script += f"alone(gc2dpca, np.load({str(path)!r}), {k})"
    ours = _process("-m", "rjax", "fit", path, "-k", k, "--out", scratch / "model.npz")
    yield Case("rjax fit", ours, {"NumPy script": _process("-c", script)})


def _process(*arguments: Any) -> Call:
    words = [sys.executable, *map(str, arguments)]
    return partial(subprocess.run, words, check=True, capture_output=True)


def _peers(name: str, data: np.ndarray, k: int) -> dict[str, Call]:
    small = len(data) < _FULL_DECOMPOSITION
    if name == "pca":
        solvers = ["arpack", "randomized", *(["full"] if small else [])]
        solvers += ["covariance_eigh"] if data.shape[1] < _FULL_DECOMPOSITION else []
        return {f"sklearn {s}": partial(PCA(k, svd_solver=s).fit, data) for s in solvers}
    if name == "kpca":

        def kernel_pca(solver: str) -> np.ndarray:
            return KernelPCA(k, kernel="rbf", gamma=gamma, eigen_solver=solver).fit_transform(data)

        # The peer is given the width, which rjax also has to find.
        sample = data[:: len(data) // 1024 + 1]
        gamma = float(rjax.kpca(sample, 1).kernel.gamma)
        solvers = ["arpack", "randomized", *(["dense"] if small else [])]
        return {f"sklearn {s}": partial(kernel_pca, s) for s in solvers}
    function = getattr(reference, name, None) or getattr(reference_losses, name, None)
    return threadings(function, data, k) if function else {}


def _quality(name: str, noisy: np.ndarray, clean: np.ndarray, result: Any) -> float:
    """In float64 NumPy, from nothing but a result's basis or kernel features.

    For the greedy L1 methods this is the paper's φ. For the others it is how well the features of
    the noisy samples predict the clean ones: the inverse of the least-squares error.
    """
    if isinstance(result, rjax.KernelModel):
        result = rjax.transform(result, noisy)
    if isinstance(result, PCA):
        result = result.components_.T
    while isinstance(result, tuple):  # a reference's basis comes first, or last of a pair of them
        result = result[0] if np.ndim(result[-1]) < 2 else result[-1]
    columns = np.asarray(getattr(getattr(result, "right", result), "basis", result), float)
    if name in _GREEDY:
        images = noisy if noisy.ndim == 3 else noisy[:, None]
        return reference.certify(images, columns, _GREEDY[name])[0].sum()
    features = (
        columns - columns.mean(0) if name in _KERNEL else reference.centred_rows(noisy) @ columns
    )
    rows = reference.centred_rows(clean.astype(float))
    products = features.T @ rows
    explained = np.vdot(products, np.linalg.pinv(features.T @ features, hermitian=True) @ products)
    return (np.vdot(rows, rows) - explained) ** -0.5

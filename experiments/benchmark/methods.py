"""Cases for each method, through the function, `vmap`, the estimator and the command line."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.decomposition import PCA, KernelPCA

import rjax
from experiments import reference
from experiments.benchmark.inputs import Input
from experiments.benchmark.pools import alone
from experiments.benchmark.timing import Call, Case
from rjax.core.contract import traits
from rjax.sklearn import ESTIMATORS

_GREEDY = {"gc2dpca": 1.0, "pca2d_l1": 0.0, "pca_l1": 0.0}
_ASCENDING = ("pca2d_l1_nongreedy", "pca_l1_nongreedy", "fnorm_2dpca", "g2dpca", "rwkpca")


def cases(given: Input, scratch: Path) -> Iterator[Case]:
    """Each method that suits the input. The peer of `vmap` is a loop over our own function."""
    np.save(scratch / "data.npy", given.noisy)
    for name, method in rjax.METHODS.items():
        if traits(method).takes == "vectors":
            yield from _interfaces(
                name, given.noisy.reshape(len(given.noisy), -1), given.k, scratch
            )
        elif given.noisy.ndim == 3:
            yield from _interfaces(name, given.noisy, given.k, scratch)


def _interfaces(name: str, data: np.ndarray, k: int, scratch: Path) -> Iterator[Case]:
    fit, peers = partial(rjax.METHODS[name], k=k), _peers(name, data, k)
    quality, path = partial(_quality, name, data), scratch / "data.npy"
    yield Case(name, "function", lambda: fit(data), peers, quality, _steps)
    yield Case(name, "estimator", lambda: ESTIMATORS[name](k).fit(data).model_, peers, quality)
    pair = [data, data[::-1].copy()]
    loop = {"our loop": lambda: list(map(fit, pair))}
    yield Case(name, "vmap", partial(jax.vmap(fit), jnp.stack(pair)), loop)
    script = "from experiments.reference import *; from experiments.benchmark.pools import alone; "
    script += f"alone({name}, np.load({str(path)!r}).reshape{data.shape}, {k})"
    ours = command("fit", path, "-k", k, "--method", name, "--out", scratch / "model.npz")
    yield Case(name, "CLI", ours, {"NumPy script": process("-c", script)})


def headline(given: Input) -> Iterator[Case]:
    """GC2DPCA at the paper's largest k."""
    images, k = given.noisy, min(50, given.noisy.shape[-1])
    for name, s in (("gc2dpca", 1), ("pca2d_l1", 0)):
        peers, quality = _peers(name, images, k), partial(_quality, name, images)
        fit = partial(rjax.gc2dpca, images, k, s)
        yield Case(f"headline, k = {k}, S = {s}", "function", fit, peers, quality, _steps)


def process(*arguments: Any) -> Call:
    """A whole Python process."""
    words = [sys.executable, *map(str, arguments)]
    return partial(subprocess.run, words, check=True, capture_output=True)


def command(*arguments: Any) -> Call:
    """A whole `rjax` process."""
    return process("-m", "rjax", *arguments)


def _peers(name: str, data: np.ndarray, k: int) -> dict[str, Call]:
    if name == "pca":
        solvers = ["arpack", "randomized"] + ["covariance_eigh"] * (data.shape[1] < 2000)
        solvers += ["full"] * (len(data) < 2000)
        return {f"sklearn {s}": partial(PCA(k, svd_solver=s).fit, data) for s in solvers}
    if name == "kpca":
        kernel = rjax.kpca(data, k).kernel
        options = {"kernel": "rbf", "gamma": float(kernel.gamma / kernel.scale**2)}
        return {
            f"sklearn {s}": partial(KernelPCA(k, eigen_solver=s, **options).fit, data)
            for s in ("dense", "arpack", "randomized")
        }
    return {"NumPy": partial(alone, getattr(reference, name), data, k)}


def _quality(name: str, data: np.ndarray, result: Any) -> float:
    """The method's own objective, or its inverse where that is minimised."""
    basis = getattr(result, "basis", result)
    if name in _GREEDY:
        rows = data if data.ndim == 3 else data[:, None]
        return reference.certify(rows, basis, _GREEDY[name])[0].sum()
    if name in ("pca", "pca2d"):
        basis = result.components_.T if isinstance(result, PCA) else np.asarray(basis)
        return np.sum((reference.centred_rows(data) @ basis) ** 2, dtype=float)
    if name == "kpca":
        return np.sum(getattr(result, "eigenvalues_", None) if basis is result else _own(result))
    objective = _own(result) if hasattr(result, "info") else result[-1][-1]
    better: Callable[[float], float] = (lambda x: x) if name in _ASCENDING else (lambda x: 1 / x)
    return better(objective) if objective > 0 else -objective


def _own(model: Any) -> float:
    return float(np.sum(model.info.objective))


def _steps(model: Any) -> int:
    nested_loop = model.info.weights is not None and model.info.nested
    return int((np.max if nested_loop else np.sum)(model.info.iterations))

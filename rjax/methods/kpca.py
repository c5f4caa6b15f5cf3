"""Kernel PCA, and a robust variant that weights the samples first."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.contract import fitter, forwards_options, method
from rjax.core.eigen import leading_eigenpairs, principal_axes
from rjax.core.loop import iterate
from rjax.core.models import Info, KernelModel
from rjax.core.numerics import average, matvec, median, safe_divide, safe_sqrt
from rjax.solvers.kernel_matrix import KernelOptions, KernelSpace, check_kernel

_WHOLE_STEPS = 8  # later ones are halved, or the weights can swing between two states for ever


@method(nested=True, takes="vectors")
@forwards_options(check_kernel)
def kpca(data: ArrayLike, k: int, **kernel: Any) -> KernelModel:
    """Kernel PCA (Schölkopf, Smola and Müller 1998). Components past the rank are zero.

    Args:
        data: Samples in rows, or their (n, n) kernel matrix.
        k: How many components to find.
        **kernel: `kernel` is "gaussian", exp(-gamma‖x - y‖²); "polynomial",
            (gamma x·y + coef0)^degree; "linear"; or "precomputed". `gamma` follows the data's
            scale by default. `landmarks` is a count of samples, drawn with `key`, for Nyström's
            approximation.
    """
    return _fit_plain(*check_kernel(data, k, **kernel), k=k)


@method(nested=True, takes="vectors")
@forwards_options(check_kernel)
def rwkpca(
    data: ArrayLike,
    k: int,
    *,
    tolerance: ArrayLike = 1e-4,
    max_iterations: int = 100,
    **kernel: Any,
) -> KernelModel:
    """A stand-in for robust weighted kernel PCA, whose paper was not available.

    Tukey's biweight of the feature-space distance from the weighted mean gives each sample its
    weight in kernel PCA. The kernel options are those of `kpca`.
    """
    samples, options = check_kernel(data, k, **kernel)
    tolerance = checks.stopping(tolerance, max_iterations, samples)
    return _fit_robust(samples, options, tolerance, k=k, steps=max_iterations)


@fitter
def _fit_plain(samples: Array, options: KernelOptions, *, k: int) -> KernelModel:
    equal = jnp.ones(len(samples), samples.dtype)
    space = KernelSpace.of(samples, options)
    basis, spectrum = _weighted_axes(space, equal, k)
    info = Info.of_spectrum(spectrum * len(samples), jnp.sum(spectrum > 0, dtype=jnp.int32))
    return space.model(basis, equal, equal, info)


@fitter
def _fit_robust(
    samples: Array, options: KernelOptions, tolerance: Array, *, k: int, steps: int
) -> KernelModel:
    space = KernelSpace.of(samples, options)

    def step(state: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array, Array]:
        weights, t = state
        distances = safe_sqrt(_squared_distances_from_mean(space, weights) - space.rounding)
        middle = median(distances)
        cutoff = 3 * 1.4826 * median(abs(distances - middle))
        excess = jnp.clip(safe_divide(distances - middle, cutoff), 0, 1)
        tied = cutoff <= space.rounding  # half are equally far, so there is no spread to judge by
        following = jnp.where(tied, 1, (1 - excess**2) ** 2)
        done = tied | (abs(following - weights).max() < tolerance)
        following = jnp.where(done | (t < _WHOLE_STEPS), following, (weights + following) / 2)
        return (following, t + 1), middle, done

    start = (jnp.ones(len(samples), samples.dtype), jnp.int32(0))
    (weights, _), progress = iterate(step, start, steps, record=False)
    basis, spectrum = _weighted_axes(space, weights, k)
    info = Info(
        progress.converged,
        jnp.full(k, progress.iterations),
        spectrum * weights.sum(),
        jnp.sum(spectrum > 0, dtype=jnp.int32),
        weights=weights,
        nested=True,
    )
    return space.model(basis, weights, weights, info)


def _squared_distances_from_mean(space: KernelSpace, weights: Array) -> Array:
    if space.whitening is not None:
        features = space.columns @ space.whitening
        return jnp.sum((features - average(features, weights)[None]) ** 2, 1)
    shares = weights / weights.sum()
    with_mean = matvec(space.columns, shares)
    return jnp.diag(space.columns) - 2 * with_mean + shares @ with_mean


def _weighted_axes(space: KernelSpace, weights: Array, k: int) -> tuple[Array, Array]:
    """Weighted PCA in feature space: coefficients on centred kernel columns, and variances."""
    shares = weights / weights.sum()
    roots, column_mean = safe_sqrt(shares)[:, None], average(space.columns, shares)
    centred = space.columns - column_mean[None]
    if space.whitening is None:
        centred -= matvec(centred, shares)[:, None]
        variances, vectors, _ = leading_eigenpairs(roots * centred * roots.T, k)
        basis = safe_divide(roots * vectors, safe_sqrt(variances)[None])
        basis -= shares[:, None] * basis.sum(0, keepdims=True)
    else:
        variances, axes, _ = principal_axes(roots * (centred @ space.whitening), k)
        basis = space.whitening @ axes
    real = variances > space.rounding * (len(weights) ** -0.5 + variances[0]) / 8
    units = space.true_units
    return jnp.where(real[None], basis, 0) * safe_sqrt(units), jnp.where(real, variances, 0) * units

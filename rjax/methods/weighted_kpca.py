"""Entropy-weighted kernel PCA."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rjax.core.contract import fitter, forwards_options, method
from rjax.core.linalg import gram
from rjax.core.models import Info, KernelModel
from rjax.core.numerics import average, centre, safe_sqrt
from rjax.methods.wpca import Start, check_options, entropy_pca, first_weights, warn_of_collapse
from rjax.solvers.kernel_matrix import KernelOptions, KernelSpace, check_kernel


@method(takes="vectors")
@forwards_options(check_kernel)
def weighted_kpca(
    data: ArrayLike,
    k: int,
    *,
    temperature: ArrayLike = 1.0,
    start: Start = "robust",
    tolerance: ArrayLike = 1e-6,
    max_iterations: int = 200,
    **kernel: Any,
) -> KernelModel:
    """Entropy-weighted kernel PCA: `wpca` on the columns of the centred kernel matrix (eq. 9).

    It takes the options of `wpca` and the kernel options of `kpca`.
    """
    samples, options = check_kernel(data, k, **kernel)
    numbers = check_options(samples, temperature, start, tolerance, max_iterations)
    model = _fit(samples, options, *numbers, k=k, start=start, steps=max_iterations)
    warn_of_collapse(model.info, k)
    return model


@fitter
def _fit(
    samples: Array,
    options: KernelOptions,
    temperature: Array,
    tolerance: Array,
    *,
    k: int,
    start: Start,
    steps: int,
) -> KernelModel:
    space = KernelSpace.of(samples, options)
    columns = space.columns - average(space.columns)[None]
    if space.whitening is None:
        columns -= columns.mean(1, keepdims=True)  # eq. 7
    else:  # coordinates that keep the distances between the columns of the approximate matrix
        values, axes = jnp.linalg.eigh(gram(columns @ space.whitening))
        frame = space.whitening @ axes * safe_sqrt(values)[None]
        columns = columns @ frame
    weights = first_weights(centre(samples).deviations, start)
    fit = entropy_pca(columns, weights, temperature, tolerance, k, steps, False)
    basis = (
        fit.basis - fit.basis.mean(0, keepdims=True)
        if space.whitening is None
        else frame @ fit.basis
    )
    rank, units = fit.rank(space.rounding**2 * len(samples) / 64), space.true_units
    basis = jnp.where(jnp.arange(k)[None] < rank, basis, 0) * units
    info = Info.of_loop(fit.progress, rank, units**2, weights=fit.weights)
    return space.model(basis, jnp.ones_like(weights), fit.weights, info)

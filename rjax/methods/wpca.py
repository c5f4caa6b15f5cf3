"""Entropy-weighted PCA, on the samples themselves and on their kernel columns."""

from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.contract import fitter, forwards_options, method, warn
from rjax.core.linalg import gram, orient, row_span
from rjax.core.models import Info, KernelModel, VectorModel
from rjax.core.numerics import average, centre, safe_sqrt, typical
from rjax.solvers.kernel_matrix import KernelOptions, KernelSpace, check_kernel
from rjax.solvers.reweighting import Reweighted, reweight, robust_start

Start = Literal["robust", "uniform"]


@method(takes="vectors")
def wpca(
    data: ArrayLike,
    k: int,
    *,
    temperature: ArrayLike = 1.0,
    start: Start = "robust",
    optimal_mean: bool = True,
    tolerance: ArrayLike = 1e-6,
    max_iterations: int = 200,
) -> VectorModel:
    """Weighted PCA: minimise Σ γᵢrᵢ + λ Σ γᵢ ln γᵢ over the basis and weights γ that sum to 1.

    Args:
        data: Samples in rows; images are flattened.
        k: How many components to find.
        temperature: λ as a multiple of the median squared error r of the first sweep.
        start: "robust" begins with little weight on samples far from the median.
        optimal_mean: Centre on Σ γᵢxᵢ at each sweep, not once on the plain mean.
        tolerance: The relative change of the objective that ends the iteration.
        max_iterations: The most sweeps.
    """
    data = checks.vectors(data, k)
    numbers = _check(data, temperature, start, tolerance, max_iterations)
    model = _fit(data, *numbers, k=k, start=start, move_mean=optimal_mean, steps=max_iterations)
    _warn_of_collapse(model.info, k)
    return model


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
    numbers = _check(samples, temperature, start, tolerance, max_iterations)
    model = _fit_kernel(samples, options, *numbers, k=k, start=start, steps=max_iterations)
    _warn_of_collapse(model.info, k)
    return model


def _entropy_pca(
    samples: Array,
    weights: Array,
    temperature: Array,
    tolerance: Array,
    k: int,
    steps: int,
    move_mean: bool,
) -> Reweighted:
    def rule(errors: Array, first_errors: Array) -> tuple[Array, Array]:
        lam, least = temperature * typical(first_errors), errors.min()
        gamma = jnp.exp((least - errors) / lam)  # eq. 11
        return gamma, least - lam * jnp.log(gamma.mean())  # eq. 9 at that γ, plus λ ln n

    return reweight(samples, k, rule, weights, tolerance, steps, move_mean=move_mean)


def _first_weights(samples: Array, start: Start) -> Array:
    return robust_start(samples)[0] ** 4 if start == "robust" else jnp.ones_like(samples[:, 0])


@fitter
def _fit(
    samples: Array,
    temperature: Array,
    tolerance: Array,
    *,
    k: int,
    start: Start,
    move_mean: bool,
    steps: int,
) -> VectorModel:
    data = centre(samples)
    span, weights = row_span(data.deviations, k), _first_weights(data.deviations, start)
    fit = _entropy_pca(span.coordinates, weights, temperature, tolerance, k, steps, move_mean)
    mean = average(samples, fit.fitted_weights) if move_mean else data.mean
    info = Info.of_loop(fit.progress, fit.rank(data.rounding), data.scale**2, weights=fit.weights)
    return VectorModel(orient(span.lift(fit.basis)), mean, info)


@fitter
def _fit_kernel(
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
    weights = _first_weights(centre(samples).deviations, start)
    fit = _entropy_pca(columns, weights, temperature, tolerance, k, steps, False)
    basis = (
        fit.basis - fit.basis.mean(0, keepdims=True)
        if space.whitening is None
        else frame @ fit.basis
    )
    rank, units = fit.rank(space.rounding**2 * len(samples) / 64), space.true_units
    basis = jnp.where(jnp.arange(k)[None] < rank, basis, 0) * units
    info = Info.of_loop(fit.progress, rank, units**2, weights=fit.weights)
    return space.model(basis, jnp.ones_like(weights), fit.weights, info)


def _check(
    samples: Array, temperature: ArrayLike, start: Start, tolerance: ArrayLike, max_iterations: int
) -> tuple[Array, Array]:
    checks.choice(start, "start", ("robust", "uniform"))
    temperature = checks.number(temperature, "temperature", samples.dtype, positive=True)
    return temperature, checks.stopping(tolerance, max_iterations, samples)


def _warn_of_collapse(info: Info | None, k: int) -> None:
    if info is not None and info.weights is not None and not checks.is_traced(info):
        weights = np.asarray(info.weights)
        effective = 1 / np.sum(weights**2)
        if effective < min(2 * k, len(weights) / 4):
            warn(f"the weights rest on about {effective:.0f} samples: raise temperature or lower k")

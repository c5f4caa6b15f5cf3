"""Entropy-weighted PCA."""

from typing import Literal

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.contract import fitter, method, warn
from rjax.core.linalg import orient, row_span
from rjax.core.models import Info, VectorModel
from rjax.core.numerics import average, centre, typical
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
    numbers = check_options(data, temperature, start, tolerance, max_iterations)
    model = _fit(data, *numbers, k=k, start=start, move_mean=optimal_mean, steps=max_iterations)
    warn_of_collapse(model.info, k)
    return model


def entropy_pca(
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


def first_weights(samples: Array, start: Start) -> Array:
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
    span, weights = row_span(data.deviations, k), first_weights(data.deviations, start)
    fit = entropy_pca(span.coordinates, weights, temperature, tolerance, k, steps, move_mean)
    mean = average(samples, fit.fitted_weights) if move_mean else data.mean
    info = Info.of_loop(fit.progress, fit.rank(data.rounding), data.scale**2, weights=fit.weights)
    return VectorModel(orient(span.lift(fit.basis)), mean, info)


def check_options(
    samples: Array, temperature: ArrayLike, start: Start, tolerance: ArrayLike, max_iterations: int
) -> tuple[Array, Array]:
    checks.choice(start, "start", ("robust", "uniform"))
    temperature = checks.number(temperature, "temperature", samples.dtype, positive=True)
    return temperature, checks.stopping(tolerance, max_iterations, samples)


def warn_of_collapse(info: Info | None, k: int) -> None:
    if info is not None and info.weights is not None and not checks.is_traced(info):
        weights = np.asarray(info.weights)
        effective = 1 / np.sum(weights**2)
        if effective < min(2 * k, len(weights) / 4):
            warn(f"the weights rest on about {effective:.0f} samples: raise temperature or lower k")

"""SPCA: sparse PCA as an elastic-net regression (Zou, Hastie and Tibshirani 2006)."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.contract import fitter, method
from rjax.core.eigen import count_rank, principal_axes
from rjax.core.linalg import combine, orient, polar, row_span, short_factor
from rjax.core.loop import iterate
from rjax.core.models import Info, VectorModel
from rjax.core.numerics import centre, matvec, safe_divide, unit


@method(takes="vectors")
def spca(
    data: ArrayLike,
    k: int,
    *,
    sparsity: ArrayLike = 0.3,
    ridge: ArrayLike | None = None,
    tolerance: ArrayLike = 1e-3,
    max_iterations: int = 2000,
) -> VectorModel:
    """Minimise ‖X - ABᵀX‖² + λ₂‖B‖² + Σ λ₁ⱼ‖βⱼ‖₁ over orthonormal A and sparse B.

    Args:
        data: Samples in rows; images are flattened.
        k: How many components to find.
        sparsity: λ₁ as a share of the least λ₁ that empties any column; one value, or one for each.
        ridge: λ₂ as a share of the largest eigenvalue. By default 1e-6 for data with at least ten
            samples per feature; otherwise `inf`, the authors' variant for wide data.
        tolerance: The iteration ends when no entry of the unit-length columns moves by more.
        max_iterations: The most sweeps.
    """
    data = checks.vectors(data, k)
    if ridge is None:
        ridge = 1e-6 if len(data) >= 10 * data.shape[1] else np.inf
    infinite = isinstance(ridge, float) and ridge == np.inf
    return _fit(
        data,
        checks.number(sparsity, "sparsity", data.dtype, shape=(k,)),
        None if infinite else checks.number(ridge, "ridge", data.dtype),
        checks.stopping(tolerance, max_iterations, data),
        steps=max_iterations,
    )


def _soft(x: Array, threshold: Array) -> Array:
    return x - jnp.clip(x, -threshold, threshold)


def _descend(x: Array, target: Array, b: Array, thresholds: Array, ridge: Array) -> Array:
    """One pass of coordinate descent over the features, for all columns of B at once."""

    def update(residual: Array, given: tuple[Array, Array]) -> tuple[Array, Array]:
        feature, old = given
        square = feature @ feature
        new = safe_divide(
            _soft(matvec(feature, residual) + square * old, thresholds), square + ridge
        )
        return residual - jnp.outer(feature, new - old), new

    return lax.scan(update, target - x @ b, (x.T, b))[1]


@fitter
def _fit(
    samples: Array, sparsity: Array, ridge: Array | None, tolerance: Array, *, steps: int
) -> VectorModel:
    data, k = centre(samples), len(sparsity)
    x = short_factor(data.deviations)
    spectrum, start, _ = principal_axes(x, k)
    rank = count_rank(spectrum, len(samples) * data.rounding)
    live = jnp.arange(k)[None] < rank
    # With a scale for each column, the strong axes would migrate and leave some columns empty.
    thresholds = sparsity * jnp.min(
        spectrum * abs(start).max(0), where=live[0], initial=spectrum[0]
    )
    coordinates = row_span(x, k).coordinates  # A stays in the samples' span, and only XA is needed

    def sweep(state: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array, Array]:
        target, previous = state
        if ridge is None:  # the limit of λ₂B, and of λ₂ times the objective less its constant
            b = _soft(combine(x, target), thresholds[None])
            features, quadratic = x @ b, jnp.sum(b * b)
        else:
            b = _descend(x, target, previous, thresholds, ridge * spectrum[0])
            features = x @ b
            quadratic = jnp.sum(features**2) + ridge * spectrum[0] * jnp.sum(b * b) + jnp.sum(x * x)
        target = coordinates @ polar(combine(coordinates, features))
        objective = quadratic - 2 * jnp.vdot(target, features) + 2 * thresholds @ abs(b).sum(0)
        move = abs(unit(b) - unit(previous)).max(where=live, initial=0)
        return (target, b), objective, move <= tolerance

    (_, b), progress = iterate(sweep, (x @ start, start), steps)
    basis = orient(jnp.where(live, unit(b), start))
    # The features are correlated, so the way back is a regression.
    recovery = (jnp.linalg.pinv(jnp.where(live, x @ basis, 0)) @ x).T
    units = data.scale**2 * (safe_divide(1, spectrum[0]) if ridge is None else 1)
    return VectorModel(basis, data.mean, Info.of_loop(progress, rank, units), recovery)

"""Reweighted PCA: weights give a mean and a basis, whose errors give new weights."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from rjax.core.eigen import count_rank, leading_eigenpairs
from rjax.core.linalg import gram
from rjax.core.loop import Progress, iterate, settled
from rjax.core.numerics import (
    average,
    epsilon,
    matvec,
    median,
    per_sample,
    safe_sqrt,
    sample_norms,
    typical,
)
from rjax.solvers.scatters import Scatters
from rjax.solvers.tracking import track_axes, tracked_width

# From squared errors, and those of the first sweep: the next weights and the objective.
Rule = Callable[[Array, Array], tuple[Array, Array]]


class Reweighted(NamedTuple):
    """A basis and its spectrum, the weights that gave it, and the weights that it gives."""

    basis: Array
    spectrum: Array
    fitted_weights: Array
    weights: Array
    progress: Progress

    def rank(self, rounding: Array | float = 0.0) -> Array:
        """The components above the rounding of a sample."""
        return count_rank(self.spectrum, rounding)


def reweight(
    samples: Float[Array, "n ... m"],
    k: int,
    rule: Rule,
    weights: Array,
    tolerance: Array,
    max_iterations: int,
    *,
    move_mean: bool,
) -> Reweighted:
    """Alternate weighted PCA and `rule`, from `weights`, until the objective settles."""
    sizes, scatters = sample_norms(samples), Scatters.of(samples)
    rounding = (100 * epsilon(samples) * (sizes + typical(sizes))) ** 2

    def sweep(state: tuple[Array, ...]) -> tuple[tuple[Array, ...], Array, Array]:
        spectrum, axes, _, weights, first_errors, previous = state
        mean = average(samples, weights)[None] if move_mean else jnp.zeros_like(samples[:1])

        def directly() -> tuple[Array, ...]:
            weighted = (samples - mean) * per_sample(safe_sqrt(weights), samples)
            values, vectors = track_axes(weighted, k, spectrum, axes)
            return values, vectors, _squared_errors(samples, mean, vectors[:, :k])

        if scatters is None:
            spectrum, axes, errors = directly()
        else:
            quick, precise = _by_scatters(scatters, samples, sizes, weights, mean[0], k)
            spectrum, axes, errors = lax.cond(precise, lambda: quick, directly)
        errors = jnp.where(errors > rounding, errors, 0)  # or exact fits get arbitrary weights
        first_errors = jnp.where(jnp.isinf(previous), errors, first_errors)
        following, objective = rule(errors, first_errors)
        state = (spectrum, axes, weights, following / following.sum(), first_errors, objective)
        return state, objective, settled(previous, objective, tolerance)

    tracked = tracked_width(samples.shape, k) if scatters is None else k
    unset = jnp.zeros((samples.shape[-1], tracked), samples.dtype)
    state = (unset[0], unset, weights, weights / weights.sum(), sizes, jnp.inf + sizes[0])
    (spectrum, axes, fitted, weights, *_), progress = iterate(sweep, state, max_iterations)
    return Reweighted(axes[:, :k], spectrum[:k], fitted, weights, progress)


def _by_scatters(
    scatters: Scatters, images: Array, sizes: Array, weights: Array, mean: Array, k: int
) -> tuple[tuple[Array, ...], Array]:
    """A sweep's spectrum, axes and squared errors, and whether cancellation has spared them."""
    values, axes, _ = leading_eigenpairs(scatters.total(weights) - gram(mean), k)
    outside = jnp.eye(len(axes), dtype=axes.dtype) - axes @ axes.T
    offset = (mean @ outside).ravel()
    crossed = matvec(images.reshape(len(images), -1), offset)
    errors = scatters.squares(outside) - 2 * crossed + offset @ offset
    rounding = epsilon(errors) * (sizes**2 + jnp.sum(mean**2))
    precise = (errors > 3000 * rounding).all() & (values[-1] > 300 * weights @ rounding)
    return (values, axes, errors), precise


def _squared_errors(samples: Array, mean: Array, basis: Array) -> Array:
    m, k = basis.shape

    def outside(x: Array) -> Array:
        if m <= 4 * k:
            return x @ (jnp.eye(m, dtype=x.dtype) - basis @ basis.T)
        return x - x @ basis @ basis.T

    return sample_norms(outside(samples) - outside(mean)) ** 2


def robust_start(samples: Float[Array, "n m"]) -> tuple[Array, Array]:
    """Closeness to the coordinate-wise median, from 0 to 1, and the median distance from it.

    Residuals cannot start a reweighting: PCA gives each gross outlier a component of its own.
    """
    distances = sample_norms(samples - median(samples)[None])
    usual = typical(distances)
    return usual / jnp.maximum(distances, usual), usual

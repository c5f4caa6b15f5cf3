"""Reweighted PCA: weights give a mean and a basis, whose errors give new weights."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from rjax.core.linalg import count_rank, principal_axes
from rjax.core.loop import Progress, iterate, settled
from rjax.core.numerics import average, epsilon, median, per_sample, root, sample_norms, typical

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
    sizes = sample_norms(samples)
    rounding = (100 * epsilon(samples) * (sizes + typical(sizes))) ** 2

    def sweep(state: tuple[Array, ...]) -> tuple[tuple[Array, ...], Array, Array]:
        *_, weights, first_errors, previous = state
        deviations = samples - average(samples, weights)[None] if move_mean else samples
        spectrum, basis = principal_axes(deviations * per_sample(root(weights), samples), k)
        errors = sample_norms(deviations - deviations @ basis @ basis.T) ** 2
        errors = jnp.where(errors > rounding, errors, 0)  # or exact fits get arbitrary weights
        first_errors = jnp.where(jnp.isinf(previous), errors, first_errors)
        following, objective = rule(errors, first_errors)
        state = (basis, spectrum, weights, following / following.sum(), first_errors, objective)
        return state, objective, settled(previous, objective, tolerance)

    unset = jnp.zeros((samples.shape[-1], k), samples.dtype)
    state = (unset, unset[0], weights, weights / weights.sum(), sizes, jnp.inf + sizes[0])
    (basis, spectrum, fitted, weights, *_), progress = iterate(sweep, state, max_iterations)
    return Reweighted(basis, spectrum, fitted, weights, progress)


def robust_start(samples: Float[Array, "n m"]) -> tuple[Array, Array]:
    """Closeness to the coordinate-wise median, from 0 to 1, and the median distance from it.

    Residuals cannot start a reweighting: PCA gives each gross outlier a component of its own.
    """
    distances = sample_norms(samples - median(samples)[None])
    usual = typical(distances)
    return usual / jnp.maximum(distances, usual), usual

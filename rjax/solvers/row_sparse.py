"""What SPL-OMSPCA and JSPCA share: a ridge regression that shrinks whole rows of Q."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from rjax.core.linalg import combine, gram, pairwise
from rjax.solvers.regression import solve_ridge

_LEAST_LENGTH = 1e-8  # of a row of Q, whose columns are about 1 long. From zero it could not return

Polar = Callable[[Array], Array]  # a fit's knows the padding, and a derivative's can be derived


def row_lengths(q: Float[Array, "m k"]) -> Float[Array, " m"]:
    """‖qʲ‖, smoothed so that a row never reaches exactly zero."""
    return jnp.sqrt(jnp.sum(q * q, 1) + _LEAST_LENGTH**2)


def shrink_rows(
    samples: Float[Array, "n m"],
    target: Float[Array, "m k"],
    lengths: Float[Array, " m"],
    penalty: Array,
    scatter: Float[Array, "m m"] | None = None,
) -> tuple[Float[Array, "m k"], Float[Array, "n k"]]:
    """Q = (GGᵀ + penalty·H)⁻¹ GGᵀ target, with the samples as G's columns and H = 1/(2·lengths).

    Returns Q and the samples' features GᵀQ. The system is solved on the smaller of its two sides,
    and never divides by a vanishing row. `scatter` is GGᵀ, for a caller that has it already.
    """
    stretch = jnp.sqrt(2 * lengths)[:, None]  # 1/√H
    if len(samples) < samples.shape[1]:
        products = pairwise(samples * stretch.T)
        mixes = solve_ridge(products, penalty, samples @ target)
        return stretch**2 * combine(samples, mixes), products @ mixes
    scatter = gram(samples) if scatter is None else scatter
    q = stretch * solve_ridge(stretch * scatter * stretch.T, penalty, stretch * (scatter @ target))
    return q, samples @ q


def rotation_back(moved: Float[Array, "m k"], solution: Float[Array, "m k"]) -> Float[Array, "k k"]:
    """The rotation, to first order, that undoes how orthonormal columns turned within their span.

    Rotating P and Q alike changes neither objective. A derivative needs an isolated solution.
    """
    overlap = solution.T @ moved
    return jnp.eye(len(overlap), dtype=overlap.dtype) - (overlap - overlap.T) / 2

"""The step that SPL-OMSPCA and JSPCA share: a ridge regression that shrinks whole rows of Q."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Float

from rjax.core.linalg import combine, gram, pairwise
from rjax.core.numerics import epsilon


def row_lengths(q: Float[Array, "m k"]) -> Float[Array, " m"]:
    """‖qʲ‖, smoothed so that a row never reaches exactly zero."""
    return jnp.sqrt(jnp.sum(q * q, 1) + 1e-16)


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
    stretch = jnp.sqrt(2 * lengths)[:, None]
    if len(samples) < samples.shape[1]:
        products = pairwise(samples * stretch.T)
        mixes = _ridge(products, penalty, samples @ target)
        return stretch**2 * combine(samples, mixes), products @ mixes
    scatter = gram(samples) if scatter is None else scatter
    q = stretch * _ridge(stretch * scatter * stretch.T, penalty, stretch * (scatter @ target))
    return q, samples @ q


def _ridge(matrix: Array, penalty: Array, right: Array) -> Array:
    # The floor keeps the matrix positive definite through its own rounding.
    diagonal = jnp.diag(matrix)
    floor = (
        8 * epsilon(matrix) * len(matrix) ** 0.5 * diagonal + jnp.finfo(matrix.dtype).tiny ** 0.5
    )
    return cho_solve(cho_factor(matrix + jnp.diag(jnp.maximum(penalty, floor)), lower=True), right)

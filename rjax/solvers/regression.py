"""Linear regression by the normal equations, with derivatives that are safe under `vmap`."""

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Float

from rjax.core.batching import sequential_vmap
from rjax.core.numerics import epsilon

_ROUNDING_MARGIN = 8  # times the rounding of a diagonal entry: enough for Cholesky to succeed


def solve_ridge(
    products: Float[Array, "n n"], penalty: Array | float, right: Float[Array, "n k"]
) -> Float[Array, "n k"]:
    """(products + penalty·I)⁻¹ right, for a Gram matrix. The penalty is at least its rounding."""
    rounding = epsilon(products) * len(products) ** 0.5 * jnp.diag(products)
    floor = _ROUNDING_MARGIN * rounding + jnp.finfo(products.dtype).tiny ** 0.5
    matrix = products + jnp.diag(jnp.maximum(penalty, floor))
    # Members of a `vmap` go in turn on a CPU, where batched LAPACK calls can deadlock.
    factor = sequential_vmap(_cholesky)(lax.stop_gradient(matrix))
    return lax.custom_linear_solve(
        lambda x: matrix @ x,
        right,
        lambda _, b: sequential_vmap(_substitute)(factor, b),
        symmetric=True,
    )


def _cholesky(matrix: Array) -> Array:
    return lax.linalg.cholesky(matrix, symmetrize_input=False)


def _substitute(factor: Array, right: Array) -> Array:
    return cho_solve((factor, True), right)

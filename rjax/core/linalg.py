"""Linear algebra that works on the small side of a problem."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Bool, Float

from rjax.core.batching import any_member, fallback
from rjax.core.numerics import epsilon, safe_divide, safe_sqrt

# From this many rows and multiplications, skipping the upper blocks repays their handling.
_BLOCKED_ROWS, _BLOCKED_WORK, _BLOCKS = 256, 2**29, 4
_NEAR_TIE = 0.999  # entries this close to a column's largest may have passed it but for rounding
_INDEPENDENT = 300  # a Cholesky pivot this far above its rounding adds a direction


def gram(rows: Float[Array, "... m"]) -> Float[Array, "m m"]:
    """The sum of the rows' outer products."""
    rows = rows.reshape(-1, rows.shape[-1])
    return rows.T @ rows


def pairwise(rows: Float[Array, "n m"]) -> Float[Array, "n n"]:
    """The rows' inner products. XLA cannot see the symmetry, so large ones are taken in blocks."""
    if len(rows) < _BLOCKED_ROWS or len(rows) * rows.size < _BLOCKED_WORK:
        return rows @ rows.T
    parts = lax.optimization_barrier(jnp.array_split(rows, _BLOCKS))
    lower = [[a @ b.T for b in parts[: i + 1]] for i, a in enumerate(parts)]
    return jnp.block(
        [row + [below[i].T for below in lower[i + 1 :]] for i, row in enumerate(lower)]
    )


def as_columns(rows: Float[Array, "... m"]) -> Float[Array, "m n"]:
    """The transpose, with which thin products are faster. The barrier makes XLA really form it."""
    return lax.optimization_barrier(rows.reshape(-1, rows.shape[-1]).T)


def combine(rows: Float[Array, "n m"], mixes: Float[Array, "n k"]) -> Float[Array, "m k"]:
    """`rows.T @ mixes`. The barriers stop XLA from folding transposes in, which is slower."""
    return lax.optimization_barrier(lax.optimization_barrier(mixes.T) @ rows).T


def scattered(rows: Float[Array, "n m"], columns: Float[Array, "m k"]) -> Float[Array, "m k"]:
    """The rows' Gram matrix times the columns, without forming it."""
    return combine(rows, rows @ columns)


def eigh(matrix: Float[Array, "m m"]) -> tuple[Float[Array, " m"], Float[Array, "m m"]]:
    """All eigenvalues in falling order, and their vectors. Only the lower triangle is read."""
    values, vectors = jnp.linalg.eigh(matrix, symmetrize_input=False)
    return values[::-1], vectors[:, ::-1]


def orientation(basis: Float[Array, "m k"]) -> Float[Array, " k"]:
    """The sign of each column's largest entry. Near-ties go to the first, whatever the rounding."""
    sizes, places = jnp.abs(basis), lax.broadcasted_iota(jnp.int32, basis.shape, 0)
    largest = sizes >= _NEAR_TIE * sizes.max(0, keepdims=True)
    keys = jnp.where(largest, 2 * places + (basis < 0), 2 * len(basis))  # the sign is the last bit
    return (1 - 2 * (keys.min(0) & 1)).astype(basis.dtype)


def orient(basis: Float[Array, "m k"]) -> Float[Array, "m k"]:
    """Make each column's largest entry positive."""
    return basis * orientation(basis)[None]


def orthonormalise(columns: Float[Array, "m k"]) -> Float[Array, "m k"]:
    """Gram-Schmidt in effect; zero or dependent columns are replaced by new directions."""
    q, r = jnp.linalg.qr(columns)
    return q * jnp.where(jnp.diag(r) < 0, -1, 1).astype(q.dtype)[None]


def polar(
    matrix: Float[Array, "m k"], live: Bool[Array, " k"] | None = None
) -> Float[Array, "m k"]:
    """The orthonormal P that maximises tr(Pᵀ matrix). Columns that are not `live` are zero."""
    live = jnp.ones(matrix.shape[1], bool) if live is None else live
    matrix = jnp.where(live[None], matrix, 0)

    def by_svd() -> Array:
        left, _, right = jnp.linalg.svd(matrix, full_matrices=False)
        return jnp.where(live[None], left @ right, 0)

    products = gram(matrix)
    # The padding repeats a diagonal entry, which lies within the spectrum.
    values, axes = eigh(products + jnp.diag(jnp.where(live, 0, products[0, 0])))
    rough = matrix @ ((axes * lax.rsqrt(values)[None]) @ axes.T)
    refined = 1.5 * rough - 0.5 * rough @ gram(rough)  # a Newton step squares what skew is left
    conditioned = values[-1] > epsilon(matrix) ** 0.5 * values[0]
    return fallback(~conditioned, by_svd, jnp.where(live[None], refined, 0))


def short_factor(rows: Float[Array, "n m"]) -> Float[Array, "r m"]:
    """At most m rows with the same Gram matrix, accurate in its small eigenvalues too.

    In the axes of a first Gram matrix the columns are nearly orthogonal, so a second one, of those
    columns at unit length, is well conditioned. Unlike a QR factorisation, it can be sharded.
    """
    if len(rows) <= rows.shape[1]:
        return rows
    _, axes = jnp.linalg.eigh(gram(rows), symmetrize_input=False)
    second = gram(rows @ axes)
    lengths = safe_sqrt(jnp.diag(second))
    correlations = safe_divide(second, jnp.outer(lengths, lengths))
    values, rotation = jnp.linalg.eigh(correlations, symmetrize_input=False)
    return (safe_sqrt(values)[:, None] * rotation.T * lengths[None]) @ axes.T


class Span(NamedTuple):
    """Rows in an orthonormal frame of their own span, with maps of a basis out and in."""

    coordinates: Array
    lift: Callable[[Array], Array]
    lower: Callable[[Array], Array]


def row_span(samples: Float[Array, "... m"], width: int, k: Array | None = None) -> Span:
    """Shrink wide rows to as many columns as there are rows. Narrow rows stay as they are.

    The frame has room for a basis of `width` columns, of which the first `k` matter.
    """
    rows = samples.reshape(-1, samples.shape[-1])
    n, m = rows.shape
    if 2 * max(n, width) > m:
        return Span(samples, lambda x: x, lambda x: x)

    products = pairwise(rows)
    squares, rounding = jnp.diag(products), 4 * n**0.5 * epsilon(rows)
    shifted = products + jnp.diag(jnp.where(squares > 0, rounding * squares, 1))
    factor = jnp.linalg.cholesky(shifted, symmetrize_input=False)
    coordinates, spare = jnp.where(squares[:, None] > 0, factor, 0), (0, max(width - n, 0))
    independent = jnp.sum(jnp.diag(coordinates) ** 2 > _INDEPENDENT * rounding * squares.max())
    coarse = any_member(independent < jnp.clip(width if k is None else k, n // 4, n))

    # The frame is factor⁻¹ @ rows. It is formed, by QR, only if the Gram matrix is too coarse.
    def either(by_factor: Callable[[], Array], by_qr: Callable[[Array, Array], Array]) -> Array:
        return lax.cond(coarse, lambda: by_qr(*jnp.linalg.qr(rows.T)), by_factor)

    def lift(x: Array) -> Array:
        mixes = solve_triangular(factor, x[:n], "T", lower=True)
        return orthonormalise(either(lambda: combine(rows, mixes), lambda q, _: q @ x[:n]))

    def lower(x: Array) -> Array:
        inside = either(
            lambda: solve_triangular(factor, rows @ x, lower=True), lambda q, _: q.T @ x
        )
        return jnp.pad(inside, (spare, (0, 0)))

    coordinates = jnp.pad(either(lambda: coordinates, lambda _, r: r.T), ((0, 0), spare))
    return Span(coordinates.reshape(*samples.shape[:-1], -1), lift, lower)

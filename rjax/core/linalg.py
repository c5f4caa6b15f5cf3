"""Linear algebra that works on the small side of a problem."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from rjax.core.krylov import krylov_eigh, suits_krylov
from rjax.core.numerics import divide, epsilon, root

# A Gram matrix resolves eigenvalues down to about this many rounding units of its largest.
_GRAM_RESOLUTION = 1000


def gram(rows: Float[Array, "... m"]) -> Float[Array, "m m"]:
    """The sum of the rows' outer products."""
    rows = rows.reshape(-1, rows.shape[-1])
    return rows.T @ rows


def orientation(basis: Float[Array, "m k"]) -> Array:
    """The sign of each column's largest entry. Near-ties go to the first, whatever the rounding."""
    sizes = jnp.abs(basis)
    first = jnp.argmax(sizes >= 0.999 * sizes.max(0, keepdims=True), axis=0)
    return jnp.where(basis[first, jnp.arange(basis.shape[1])] < 0, -1, 1).astype(basis.dtype)


def orient(basis: Float[Array, "m k"]) -> Float[Array, "m k"]:
    """Make each column's largest entry positive."""
    return basis * orientation(basis)[None]


def orthonormalise(columns: Float[Array, "m k"]) -> Float[Array, "m k"]:
    """Gram-Schmidt in effect; zero or dependent columns are replaced by new directions."""
    q, r = jnp.linalg.qr(columns)
    return q * jnp.where(jnp.diag(r) < 0, -1, 1).astype(q.dtype)[None]


def polar(matrix: Float[Array, "m k"]) -> Float[Array, "m k"]:
    """The orthonormal P that maximises tr(Pᵀ matrix)."""

    def by_svd() -> Array:
        left, _, right = jnp.linalg.svd(matrix, full_matrices=False)
        return left @ right

    def by_gram() -> Array:
        rough = matrix @ ((axes * lax.rsqrt(values)[None]) @ axes.T)
        return 1.5 * rough - 0.5 * rough @ gram(rough)  # a Newton step squares what skew is left

    values, axes = jnp.linalg.eigh(gram(matrix))
    return lax.cond(values[0] > epsilon(matrix) ** 0.5 * values[-1], by_gram, by_svd)


def top_eigen(matrix: Float[Array, "m m"], k: int) -> tuple[Array, Float[Array, "m k"]]:
    """The k largest eigenvalues of a symmetric matrix, in falling order, and their vectors."""
    if suits_krylov(len(matrix), k):
        return krylov_eigh(lambda block: matrix @ block, len(matrix), k, matrix.dtype)
    values, vectors = jnp.linalg.eigh(matrix)
    return values[::-1][:k], vectors[:, ::-1][:, :k]


def principal_axes(rows: Float[Array, "... m"], k: int) -> tuple[Array, Float[Array, "m k"]]:
    """The k leading squared singular values of the rows, and their orthonormal directions.

    A Gram matrix gives them fastest, but squares the condition number. Where that would lose the
    k-th value, a second Gram matrix in the first one's axes, or an SVD, recovers it.
    """
    rows = rows.reshape(-1, rows.shape[-1])
    n, m = rows.shape
    if n < k:
        return principal_axes(jnp.pad(rows, ((0, k - n), (0, 0))), k)

    def by_svd() -> tuple[Array, Array]:
        _, singular, right = jnp.linalg.svd(short_factor(rows), False)
        return singular[:k] ** 2, right[:k].T

    if suits_krylov(min(n, m), k, explicit=False):
        values, axes = krylov_eigh(lambda block: ((rows @ block).T @ rows).T, m, k, rows.dtype)
    elif n < m:
        values, mixes = top_eigen(gram(rows.T), k)
        axes = orthonormalise((mixes.T @ rows).T)
    else:
        values, axes = top_eigen(gram(rows), k)
    resolved = values[-1] > _GRAM_RESOLUTION * epsilon(rows) * values[0]
    return lax.cond(resolved, lambda: (values, axes), by_svd)


def short_factor(rows: Float[Array, "n m"]) -> Float[Array, "r m"]:
    """At most m rows with the same Gram matrix, accurate in its small eigenvalues too.

    In the axes of a first Gram matrix the columns are nearly orthogonal, so a second one, of those
    columns at unit length, is well conditioned. Unlike a QR factorisation, it can be sharded.
    """
    if len(rows) <= rows.shape[1]:
        return rows
    _, axes = jnp.linalg.eigh(gram(rows))
    second = gram(rows @ axes)
    lengths = root(jnp.diag(second))
    values, turn = jnp.linalg.eigh(divide(second, jnp.outer(lengths, lengths)))
    return (root(values)[:, None] * turn.T * lengths[None]) @ axes.T


def count_rank(values: Array, rounding: Array | float = 0.0) -> Array:
    """How many squared singular values stand above rounding, their own and the data's."""
    floor = (32 * epsilon(values)) ** 2 * values.max() + rounding
    return jnp.sum(values > floor, dtype=jnp.int32)


class Span(NamedTuple):
    """Rows in an orthonormal frame of their own span, with maps of a basis out and in."""

    coordinates: Array
    lift: Callable[[Array], Array]
    lower: Callable[[Array], Array]


def row_span(samples: Float[Array, "... m"], k: int) -> Span:
    """Shrink wide rows to as many columns as there are rows. Narrow rows stay as they are."""
    rows = samples.reshape(-1, samples.shape[-1])
    n, m = rows.shape
    if 2 * max(n, k) > m:
        return Span(samples, lambda x: x, lambda x: x)

    # The frame is source.T @ mix, and is never formed unless the Gram matrix is too coarse.
    def by_gram() -> tuple[Array, Array, Array]:
        lengths = root(jnp.where(values > 4 * epsilon(rows) * values[-1], values, 0))[None]
        return mixes * lengths, rows, divide(mixes, lengths)

    def by_qr() -> tuple[Array, Array, Array]:
        q, r = jnp.linalg.qr(rows.T)
        return r.T, q.T, jnp.eye(n, dtype=rows.dtype)

    values, mixes = jnp.linalg.eigh(gram(rows.T))
    needed = values[-min(n, max(k, n // 2))]
    resolved = needed > _GRAM_RESOLUTION * epsilon(rows) * values[-1]
    coordinates, source, mix = lax.cond(resolved, by_gram, by_qr)
    coordinates, mix = (jnp.pad(x, ((0, 0), (0, max(k - n, 0)))) for x in (coordinates, mix))
    return Span(
        coordinates.reshape(*samples.shape[:-1], -1),
        lambda x: orthonormalise(((mix @ x).T @ source).T),
        lambda x: mix.T @ (source @ x),
    )

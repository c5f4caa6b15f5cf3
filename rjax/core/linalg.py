"""Linear algebra that works on the small side of a problem."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Float

from rjax.core.krylov import SPARE, improve, krylov_eigh, suits_krylov
from rjax.core.numerics import epsilon, safe_divide, safe_sqrt

# A Gram matrix resolves eigenvalues down to about this many rounding units of its largest.
_GRAM_RESOLUTION = 1000


def gram(rows: Float[Array, "... m"]) -> Float[Array, "m m"]:
    """The sum of the rows' outer products."""
    rows = rows.reshape(-1, rows.shape[-1])
    return rows.T @ rows


def pairwise(rows: Float[Array, "n m"]) -> Float[Array, "n n"]:
    """The rows' inner products. XLA cannot see the symmetry, so large ones are taken in blocks."""
    if len(rows) < 256 or len(rows) * rows.size < 2**29:
        return rows @ rows.T
    parts = lax.optimization_barrier(jnp.array_split(rows, 4))
    lower = [[a @ b.T for b in parts[: i + 1]] for i, a in enumerate(parts)]
    return jnp.block(
        [row + [below[i].T for below in lower[i + 1 :]] for i, row in enumerate(lower)]
    )


def combine(rows: Float[Array, "n m"], mixes: Float[Array, "n k"]) -> Float[Array, "m k"]:
    """`rows.T @ mixes`. The barriers stop XLA from folding transposes in, which is slower."""
    return lax.optimization_barrier(lax.optimization_barrier(mixes.T) @ rows).T


def scattered(rows: Float[Array, "n m"], columns: Float[Array, "m k"]) -> Float[Array, "m k"]:
    """The rows' Gram matrix times the columns, without forming it."""
    return combine(rows, rows @ columns)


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


def principal_axes(
    rows: Float[Array, "... m"], k: int, scatter: Array | None = None
) -> tuple[Array, Float[Array, "m k"]]:
    """The k leading squared singular values of the rows, and their orthonormal directions.

    A Gram matrix gives them fastest, but squares the condition number. Where that would lose the
    k-th value, a second Gram matrix in the first one's axes, or an SVD, recovers it.
    `scatter` is the Gram matrix, for a caller that has it already.
    """
    rows = rows.reshape(-1, rows.shape[-1])
    n, m = rows.shape
    if n < k:
        return principal_axes(jnp.pad(rows, ((0, k - n), (0, 0))), k)

    def by_svd() -> tuple[Array, Array]:
        _, singular, right = jnp.linalg.svd(short_factor(rows), False)
        return singular[:k] ** 2, right[:k].T

    if scatter is not None:
        values, axes = top_eigen(scatter, k)
    elif suits_krylov(min(n, m), k, explicit=False):
        values, axes = krylov_eigh(partial(scattered, rows), m, k, rows.dtype)
    elif n < m:
        values, mixes = top_eigen(pairwise(rows), k)
        axes = orthonormalise(combine(rows, mixes))
    else:
        values, axes = top_eigen(gram(rows), k)
    return lax.cond(is_resolved(values), lambda: (values, axes), by_svd)


def tracked_width(shape: tuple[int, ...], k: int) -> int:
    """How many axes `track_axes` should follow, to know k of them in rows of this shape."""
    return k + SPARE if min(math.prod(shape[:-1]), shape[-1]) > 5 * (k + SPARE) else k


def track_axes(rows: Array, k: int, values: Array, axes: Array) -> tuple[Array, Array]:
    """`principal_axes` of rows that have changed a little since they gave `values` and `axes`.

    In a large problem the axes only improve, which is all that a descent needs. Zeros start it.
    """
    rows = rows.reshape(-1, rows.shape[-1])
    afresh = partial(principal_axes, rows, len(values))
    if len(values) == k:
        return afresh()
    apply = partial(scattered, rows)
    return lax.switch(
        jnp.select([values[0] <= 0, is_resolved(values[:k])], [0, 1], 2),
        [afresh, lambda: improve(apply, axes, apply(axes), 3)[:2], lambda: _refine(rows, axes)],
    )


def _refine(rows: Array, axes: Array) -> tuple[Array, Array]:
    """Two steps of subspace iteration, which never square the rows and so keep small values."""
    for _ in range(2):
        left = jnp.linalg.qr(rows @ axes)[0]
        axes, singular, _ = jnp.linalg.svd(combine(rows, left), full_matrices=False)
    return singular**2, axes


def is_resolved(values: Array) -> Array:
    """Whether a Gram matrix is precise enough for the last of these falling eigenvalues."""
    return values[-1] > _GRAM_RESOLUTION * epsilon(values) * values[0]


def short_factor(rows: Float[Array, "n m"]) -> Float[Array, "r m"]:
    """At most m rows with the same Gram matrix, accurate in its small eigenvalues too.

    In the axes of a first Gram matrix the columns are nearly orthogonal, so a second one, of those
    columns at unit length, is well conditioned. Unlike a QR factorisation, it can be sharded.
    """
    if len(rows) <= rows.shape[1]:
        return rows
    _, axes = jnp.linalg.eigh(gram(rows))
    second = gram(rows @ axes)
    lengths = safe_sqrt(jnp.diag(second))
    values, turn = jnp.linalg.eigh(safe_divide(second, jnp.outer(lengths, lengths)))
    return (safe_sqrt(values)[:, None] * turn.T * lengths[None]) @ axes.T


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

    products = pairwise(rows)
    squares, rounding = jnp.diag(products), 4 * n**0.5 * epsilon(rows)
    factor = jnp.linalg.cholesky(products + jnp.diag(jnp.where(squares > 0, rounding * squares, 1)))
    coordinates, spare = jnp.where(squares[:, None] > 0, factor, 0), (0, max(k - n, 0))
    independent = jnp.sum(jnp.diag(coordinates) ** 2 > 300 * rounding * squares.max())

    # The frame is factor⁻¹ @ rows. It is formed, by QR, only if the Gram matrix is too coarse.
    def either(by_factor: Callable[[], Array], by_qr: Callable[[Array, Array], Array]) -> Array:
        resolved = independent >= min(n, max(k, n // 4))
        return lax.cond(resolved, by_factor, lambda: by_qr(*jnp.linalg.qr(rows.T)))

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

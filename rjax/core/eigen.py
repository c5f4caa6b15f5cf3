"""Leading eigenvectors: by a full decomposition where that is cheap, and else by block Lanczos."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Float

from rjax.core.batching import fallback
from rjax.core.components import Components
from rjax.core.linalg import combine, eigh, gram, orthonormalise, pairwise, scattered, short_factor
from rjax.core.loop import iterate
from rjax.core.numerics import epsilon, fixed_random, norm

OVERSAMPLING = 8  # vectors beyond k, which widen the gap that sets Lanczos's rate
_DEPTH = 5  # blocks between restarts
_MOST_RESTARTS = 500
# Lanczos wins once the matrix is this many times as large as its search space; to beat even the
# forming of a Gram matrix it needs the second ratio.
_BEATS_DECOMPOSING, _BEATS_FORMING = 3, 10
# A Gram matrix resolves eigenvalues down to about this many rounding units of its largest.
_GRAM_RESOLUTION = 1000
_RANK_ROUNDING = 32  # rounding units of the largest singular value that are no component

Operator = Callable[[Array], Array]


class Eigenpairs(NamedTuple):
    """Eigenvalues in falling order, and their vectors as columns. Padding is not zeroed."""

    values: Float[Array, " k"]
    vectors: Float[Array, "m k"]
    converged: Array


class Ritz(NamedTuple):
    """Estimates of leading eigenpairs, and the operator's products with the vectors."""

    values: Array
    vectors: Array
    products: Array


def leading_eigenpairs(matrix: Float[Array, "m m"], k: Components | int) -> Eigenpairs:
    """The k largest eigenvalues of a symmetric matrix, and their vectors."""
    k = _as_components(k)
    if len(matrix) > _BEATS_DECOMPOSING * _search_space(k):
        return lanczos(lambda block: matrix @ block, len(matrix), k, matrix.dtype)
    values, vectors = eigh(matrix)
    return Eigenpairs(values[: k.width], vectors[:, : k.width], jnp.bool_(True))


def principal_axes(
    rows: Float[Array, "... m"], k: Components | int, scatter: Array | None = None
) -> Eigenpairs:
    """The k leading squared singular values of the rows, and their orthonormal directions.

    A Gram matrix gives them fastest, but squares the condition number. Where that would lose the
    k-th value, an SVD recovers it. `scatter` is the Gram matrix, for a caller that has it already.
    """
    k, rows = _as_components(k), rows.reshape(-1, rows.shape[-1])
    if len(rows) < k.width:
        rows = jnp.pad(rows, ((0, k.width - len(rows)), (0, 0)))
    n, m = rows.shape

    def by_svd() -> Eigenpairs:
        _, singular, right = jnp.linalg.svd(short_factor(rows), full_matrices=False)
        return Eigenpairs(singular[: k.width] ** 2, right[: k.width].T, jnp.bool_(True))

    if scatter is None and min(n, m) > _BEATS_FORMING * _search_space(k):
        axes = lanczos(partial(scattered, rows), m, k, rows.dtype)
    elif scatter is None and n < m:
        mixes = leading_eigenpairs(pairwise(rows), k)
        axes = mixes._replace(vectors=orthonormalise(combine(rows, mixes.vectors)))
    else:
        axes = leading_eigenpairs(gram(rows) if scatter is None else scatter, k)
    return fallback(~is_resolved(axes.values, k), by_svd, axes)


def is_resolved(values: Array, k: Components | int) -> Array:
    """Whether a Gram matrix is precise enough for the k-th of these falling eigenvalues."""
    last = lax.dynamic_index_in_dim(values, _as_components(k).k - 1, keepdims=False)
    return last > _GRAM_RESOLUTION * epsilon(values) * values[0]


def count_rank(values: Array, rounding: Array | float = 0.0) -> Array:
    """How many squared singular values stand above rounding, their own and the data's.

    The count may include padding: cutting a model to k also holds its rank to k.
    """
    floor = (_RANK_ROUNDING * epsilon(values)) ** 2 * values.max() + rounding
    return jnp.sum(values > floor, dtype=jnp.int32)


def lanczos(apply: Operator, size: int, k: Components, dtype: DTypeLike) -> Eigenpairs:
    """The leading eigenpairs of a symmetric operator, by block Lanczos with restarts."""

    def restart(ritz: Ritz) -> tuple[Ritz, Array, Array]:
        values, vectors, products = ritz = lanczos_cycle(apply, ritz, _DEPTH)
        errors, eps = norm(products - vectors * values[None], 0), epsilon(values)
        # An eigenvalue's error goes with the square of this one, and so ends below rounding.
        allowed = eps**0.6 * jnp.abs(values) + 16 * eps * jnp.abs(values).max()
        return ritz, values[0], jnp.all((errors <= allowed)[: k.width], where=k.live)

    start = jnp.linalg.qr(fixed_random((size, k.width + OVERSAMPLING), dtype))[0]
    first = Ritz(jnp.zeros_like(start[0]), start, apply(start))
    last, progress = iterate(restart, first, _MOST_RESTARTS, record=False)
    return Eigenpairs(last.values[: k.width], last.vectors[:, : k.width], progress.converged)


class _Krylov(NamedTuple):
    space: Array
    products: Array


def lanczos_cycle(apply: Operator, ritz: Ritz, depth: int) -> Ritz:
    """The best estimates within `depth` Krylov blocks from the orthonormal `ritz.vectors`."""
    (size, width), dtype = ritz.vectors.shape, ritz.vectors.dtype
    # Noise at rounding level supplies new directions when the operator has run out of them.
    noise = epsilon(ritz.vectors) / size**0.5 * jnp.asarray(fixed_random((size, width), dtype))

    def extend(j: Array, krylov: _Krylov) -> _Krylov:
        space, products = krylov
        block = lax.dynamic_slice_in_dim(products, (j - 1) * width, width, 1)
        lengths = norm(block, 0)[None]
        block = block / jnp.where(lengths > 0, lengths, 1) + jnp.roll(noise, j, 0)
        # Once is not enough for a block that lies almost within the space.
        block = lax.fori_loop(0, 2, lambda _, b: jnp.linalg.qr(b - space @ (space.T @ b))[0], block)
        return _Krylov(
            lax.dynamic_update_slice_in_dim(space, block, j * width, 1),
            lax.dynamic_update_slice_in_dim(products, apply(block), j * width, 1),
        )

    room = ((0, 0), (0, (depth - 1) * width))
    first = _Krylov(jnp.pad(ritz.vectors, room), jnp.pad(ritz.products, room))
    space, products = lax.fori_loop(1, depth, extend, first)
    values, mixes = eigh(space.T @ products)
    return Ritz(values[:width], space @ mixes[:, :width], products @ mixes[:, :width])


def _search_space(k: Components) -> int:
    return _DEPTH * (k.width + OVERSAMPLING)


def _as_components(k: Components | int) -> Components:
    return k if isinstance(k, Components) else Components(jnp.int32(k), k)

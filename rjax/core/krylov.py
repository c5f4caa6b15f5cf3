"""A few leading eigenpairs of a large symmetric operator, by restarted block Lanczos."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from rjax.core.loop import iterate
from rjax.core.numerics import epsilon, fixed_random, norm

SPARE = 8  # vectors beyond k, which widen the gap that sets the rate
_DEPTH = 5  # blocks between restarts

Operator = Callable[[Array], Array]


def suits_krylov(size: int, k: int, *, explicit: bool = True) -> bool:
    """Whether this beats a full decomposition or, if not `explicit`, even forming the matrix."""
    return size > (3 if explicit else 10) * _DEPTH * (k + SPARE)


def krylov_eigh(apply: Operator, size: int, k: int, dtype: DTypeLike) -> tuple[Array, Array]:
    """The k largest eigenvalues of `apply`, in falling order, and their vectors."""

    def restart(state: tuple[Array, ...]) -> tuple[tuple[Array, ...], Array, Array]:
        values, vectors, images = improve(apply, state[1], state[2], _DEPTH)
        errors, eps = norm(images - vectors * values[None], 0), epsilon(values)
        allowed = eps**0.6 * jnp.abs(values) + 16 * eps * jnp.abs(values).max()
        return (values, vectors, images), values[0], (errors <= allowed)[:k].all()

    start = jnp.linalg.qr(fixed_random((size, k + SPARE), dtype))[0]
    (values, vectors, _), _ = iterate(restart, (start[0], start, apply(start)), 500, record=False)
    return values[:k], vectors[:, :k]


def improve(apply: Operator, vectors: Array, images: Array, depth: int) -> tuple[Array, ...]:
    """The best eigenvalues, vectors and images within `depth` blocks from orthonormal `vectors`."""
    size, width = vectors.shape
    # Noise at rounding level supplies new directions when the operator has run out of them.
    noise = epsilon(vectors) / size**0.5 * jnp.asarray(fixed_random((size, width), vectors.dtype))

    def extend(j: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        space, images = carry
        block = lax.dynamic_slice_in_dim(images, (j - 1) * width, width, 1)
        lengths = norm(block, 0)[None]
        block = block / jnp.where(lengths > 0, lengths, 1) + jnp.roll(noise, j, 0)
        for _ in range(2):
            block = jnp.linalg.qr(block - space @ (space.T @ block))[0]
        return (
            lax.dynamic_update_slice_in_dim(space, block, j * width, 1),
            lax.dynamic_update_slice_in_dim(images, apply(block), j * width, 1),
        )

    room = ((0, 0), (0, (depth - 1) * width))
    space, images = lax.fori_loop(1, depth, extend, (jnp.pad(vectors, room), jnp.pad(images, room)))
    values, mixes = jnp.linalg.eigh(space.T @ images)
    mixes = mixes[:, ::-1][:, :width]
    return values[::-1][:width], space @ mixes, images @ mixes

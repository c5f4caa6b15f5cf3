"""A few leading eigenpairs of a large symmetric operator, by restarted block Lanczos."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from rjax.core.loop import iterate
from rjax.core.numerics import epsilon, generic, norm

_DEPTH = 5  # blocks between restarts
_SPARE = 8  # vectors beyond k, which widen the gap that sets the rate


def suits_krylov(size: int, k: int, *, explicit: bool = True) -> bool:
    """Whether this beats a full decomposition or, if not `explicit`, even forming the matrix."""
    return size > (3 if explicit else 10) * _DEPTH * (k + _SPARE)


def krylov_eigh(
    apply: Callable[[Array], Array], size: int, k: int, dtype: DTypeLike
) -> tuple[Array, Array]:
    """The k largest eigenvalues of `apply`, in falling order, and their vectors."""
    width = k + _SPARE
    noise = jnp.asarray(generic((size, width), dtype))
    eps = epsilon(noise)

    def extend(j: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        space, images = carry
        block = lax.dynamic_slice_in_dim(images, (j - 1) * width, width, 1)
        # Noise at rounding level supplies new directions when the operator has run out of them.
        lengths = norm(block, 0)[None]
        block = block / jnp.where(lengths > 0, lengths, 1) + eps * jnp.roll(noise, j, 0) / size**0.5
        for _ in range(2):
            block = jnp.linalg.qr(block - space @ (space.T @ block))[0]
        return (
            lax.dynamic_update_slice_in_dim(space, block, j * width, 1),
            lax.dynamic_update_slice_in_dim(images, apply(block), j * width, 1),
        )

    def restart(state: tuple[Array, Array, Array]) -> tuple[tuple[Array, ...], Array, Array]:
        _, vectors, images = state
        room = ((0, 0), (0, (_DEPTH - 1) * width))
        space, images = lax.fori_loop(
            1, _DEPTH, extend, (jnp.pad(vectors, room), jnp.pad(images, room))
        )
        values, mixes = jnp.linalg.eigh(space.T @ images)
        values, mixes = values[::-1][:width], mixes[:, ::-1][:, :width]
        vectors, images = space @ mixes, images @ mixes
        errors = norm(images - vectors * values[None], 0)
        allowed = eps**0.6 * jnp.abs(values) + 16 * eps * jnp.abs(values).max()
        return (values, vectors, images), values[0], (errors <= allowed)[:k].all()

    start = jnp.linalg.qr(noise)[0]
    state = (jnp.zeros(width, dtype), start, apply(start))
    (values, vectors, _), _ = iterate(restart, state, 500, record=False)
    return values[:k], vectors[:, :k]

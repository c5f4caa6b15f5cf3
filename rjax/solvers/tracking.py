"""Following the principal axes of rows that change a little at a time."""

import math
from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from rjax.core.eigen import OVERSAMPLING, Ritz, is_resolved, lanczos_cycle, principal_axes
from rjax.core.linalg import combine, scattered


def tracked_width(shape: tuple[int, ...], k: int) -> int:
    """How many axes `track_axes` should follow, to know k of them in rows of this shape."""
    return k + OVERSAMPLING if min(math.prod(shape[:-1]), shape[-1]) > 5 * (k + OVERSAMPLING) else k


def track_axes(rows: Array, k: int, values: Array, axes: Array) -> tuple[Array, Array]:
    """`principal_axes` of rows that have changed a little since they gave `values` and `axes`.

    In a large problem the axes only improve, which is all that a descent needs. Zeros start it.
    """
    rows = rows.reshape(-1, rows.shape[-1])

    def afresh() -> tuple[Array, Array]:
        return principal_axes(rows, len(values))[:2]

    if len(values) == k:
        return afresh()
    apply = partial(scattered, rows)
    return lax.switch(
        jnp.select([values[0] <= 0, is_resolved(values, k)], [0, 1], 2),
        [
            afresh,
            lambda: lanczos_cycle(apply, Ritz(values, axes, apply(axes)), 3)[:2],
            lambda: _refine(rows, axes),
        ],
    )


def _refine(rows: Array, axes: Array) -> tuple[Array, Array]:
    """Two steps of subspace iteration, which never square the rows and so keep small values."""
    for _ in range(2):
        left = jnp.linalg.qr(rows @ axes)[0]
        axes, singular, _ = jnp.linalg.svd(combine(rows, left), full_matrices=False)
    return singular**2, axes

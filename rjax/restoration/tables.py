"""Outliers among the rows of a table, by a reweighted Mahalanobis distance."""

import jax.numpy as jnp
from jax import Array, lax

from rjax.core.jit import compiled
from rjax.core.linalg import gram, row_span
from rjax.core.numerics import average, median, order_statistic, safe_divide, safe_sqrt, typical

_RIDGE = 0.05  # of a standardised column's variance
_CORE = 0.75  # the share of rows that must be sound
_DEVIATIONS = 3.0


@compiled
def score_rows(table: Array) -> Array:
    """Each row's distance from the others, as a multiple of the cutoff."""
    deviations = table - median(table)[None]
    # The mean takes over in a column whose values are mostly one and the same.
    middle, mean = median(abs(deviations)), abs(deviations).mean(0)
    x = safe_divide(deviations, jnp.where(middle > 0, 1.4826 * middle, 4 * mean)[None])
    x = row_span(jnp.clip(x, -1e3, 1e3), 1).coordinates
    rank = max(round(_CORE * len(x)), 1)

    def distances(kept: Array) -> Array:
        shares = kept / kept.sum(dtype=x.dtype)
        centred = x - average(x, shares)[None]
        values, axes = jnp.linalg.eigh(gram(centred * safe_sqrt(shares)[:, None]))
        squares = jnp.sum((centred @ axes) ** 2 / (jnp.maximum(values, 0) + _RIDGE)[None], 1)
        return safe_sqrt(
            squares / jnp.maximum(1 - shares * squares, 1e-4)
        )  # as if each were left out

    def concentrate(_: int, sizes: Array) -> Array:
        return distances(sizes <= order_statistic(sizes, rank))

    def relative(sizes: Array) -> Array:
        usual = typical(sizes)
        spread = 1.4826 * median(abs(jnp.log(jnp.maximum(sizes / usual, 1e-3))))
        return sizes / (usual * jnp.exp(_DEVIATIONS * jnp.clip(spread, 0.1, 0.3)))

    core = lax.fori_loop(0, 4, concentrate, jnp.linalg.norm(x, axis=1))
    return relative(distances(relative(core) <= 1))

"""Where most of a set of distances lie, and the cutoff beyond which one is unusual."""

from __future__ import annotations

import math
from statistics import NormalDist

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import ndtri
from jax.typing import ArrayLike
from jaxtyping import Float

from rjax.core.numerics import safe_divide, safe_sqrt

_NORMAL = NormalDist()
MAD_TO_SD = 1 / _NORMAL.inv_cdf(0.75)
_TRIM = 2.5  # standard deviations: values farther above the mean do not count towards the bulk
_HAZARD = _NORMAL.pdf(_TRIM) / _NORMAL.cdf(_TRIM)
_TRIMMED_SD = math.sqrt(1 - _TRIM * _HAZARD - _HAZARD**2)
_REWEIGHTINGS = 3
# The 2/3 power of a Gaussian vector's length is nearly normal (Wilson and Hilferty 1931).
_POWER = 2 / 3


def bulk(distances: Float[Array, " n"], usual: Array | None = None) -> Float[Array, " 2"]:
    """The mean and standard deviation of distance^(2/3), if so many of the distances are `usual`.

    It starts from the shortest interval that holds that many, by default just over half, and
    reweights.
    """
    values = jnp.sort(distances)
    values = jnp.where(values > 0, jnp.where(values > 0, values, 1) ** _POWER, 0)
    n = len(values)
    count = jnp.asarray(n // 2 + 1 if usual is None else usual)
    highs = jnp.take(values, jnp.arange(n) + count - 1, fill_value=np.inf)
    shortest = jnp.argmin(highs - values)
    low, high = values[shortest], highs[shortest]
    width = 2 * ndtri((1 + count.astype(values.dtype) / (n + 1)) / 2)  # of a normal's

    def reweight(_: int, moments: Array) -> Array:
        deviations = values - moments[0]
        kept = deviations <= _TRIM * moments[1]
        shares = safe_divide(kept.astype(values.dtype), kept.sum(dtype=values.dtype))
        shift = shares @ deviations
        spread = safe_sqrt(shares @ jnp.where(kept, deviations - shift, 0) ** 2)
        unbiased = spread * math.sqrt(n / max(n - 1, 1)) / _TRIMMED_SD
        return jnp.stack([moments[0] + shift, unbiased])

    start = jnp.stack([(low + high) / 2, (high - low) / width])
    return lax.fori_loop(0, _REWEIGHTINGS, reweight, start)


def cutoff(moments: Float[Array, " 2"], deviations: ArrayLike) -> Array:
    """The distance that lies so many standard deviations above a `bulk`."""
    return jnp.maximum(moments[0] + deviations * moments[1], 0) ** (1 / _POWER)

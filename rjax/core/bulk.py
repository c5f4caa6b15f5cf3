"""Where most of a set of distances lie, and the cutoff beyond which one is unusual."""

import math
from statistics import NormalDist

import jax.numpy as jnp
from jax import Array, lax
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


def bulk(distances: Float[Array, " n"]) -> Float[Array, " 2"]:
    """The mean and standard deviation of distance^(2/3), if over half of the distances are usual.

    It starts from the shortest interval that holds half of them, and reweights.
    """
    values = jnp.sort(lax.stop_gradient(distances)) ** _POWER
    half = len(values) // 2
    lows, highs = values[: len(values) - half], values[half:]
    shortest = jnp.argmin(highs - lows)
    low, high = lows[shortest], highs[shortest]

    def reweight(_: int, moments: Array) -> Array:
        deviations = values - moments[0]
        kept = deviations <= _TRIM * moments[1]
        shares = safe_divide(kept.astype(values.dtype), kept.sum(dtype=values.dtype))
        shift = shares @ deviations
        spread = safe_sqrt(shares @ jnp.where(kept, deviations - shift, 0) ** 2)
        return jnp.stack([moments[0] + shift, spread / _TRIMMED_SD])

    start = jnp.stack([(low + high) / 2, MAD_TO_SD * (high - low) / 2])
    return lax.fori_loop(0, _REWEIGHTINGS, reweight, start)


def cutoff(moments: Float[Array, " 2"], deviations: ArrayLike) -> Array:
    """The distance that lies so many standard deviations above a `bulk`."""
    return jnp.maximum(moments[0] + deviations * moments[1], 0) ** (1 / _POWER)

"""The schedule of self-paced learning, which admits samples from easy to hard.

A sample has full weight up to a loss of 1/(κ + 1/β)², and none from 1/κ². The fit lowers κ.
"""

import math
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from rjax.core.numerics import epsilon, median

# The first ramp of weights runs between these quantiles of the losses.
_EASY, _HARD = 0.25, 0.75
# The loss that gets no weight stays this far above one that must get some, so losses may be equal.
_MARGIN = 1.1
_SAME_KAPPA = 1000  # rounding units, by which two evaluations of the start may differ


class Schedule(NamedTuple):
    """The paper's β and μ (`pace`), and the first and last value of its k, here κ."""

    beta: Array
    pace: Array
    first: Array
    last: Array

    @classmethod
    def of(cls, losses: Float[Array, " n"], pace: Array, patience: Array) -> Self:
        """From the first losses. Without a last κ, the outliers would be admitted in the end."""
        ordered = jnp.sort(losses)
        easy, middle, hard = (_quantile(ordered, share) for share in (_EASY, 0.5, _HARD))
        first = _excluding(jnp.maximum(hard, _MARGIN * easy))
        last = jnp.minimum(first, _excluding(patience * middle))
        return cls(1 / (_excluding(easy) - first), pace, first, last)

    def after(self, kappa: Array) -> Array:
        """κ/μ, until the last κ is reached."""
        return jnp.minimum(kappa, jnp.maximum(kappa / self.pace, self.last))

    def attach(self, kappa: Array, losses: Float[Array, " n"]) -> Array:
        """The κ that a fit ended on, as a function of what set it: the schedule, or the losses."""
        planned = jnp.where(self.pace > 1, self.last, self.first)
        as_planned = kappa >= planned * (1 - _SAME_KAPPA * epsilon(kappa))
        cause = jnp.where(as_planned, planned, _excluding(median(losses)))
        return kappa * cause / lax.stop_gradient(cause)


def admitting_half(kappa: Array, losses: Float[Array, " n"]) -> Array:
    """κ, lowered if fewer than half of the samples would get a weight."""
    return jnp.minimum(kappa, _excluding(_MARGIN * median(losses)))


def _excluding(loss: Array) -> Array:
    """The κ at which the weight of this loss reaches zero."""
    return lax.rsqrt(loss)


def _quantile(ordered: Array, share: float) -> Array:
    place = share * (len(ordered) - 1)
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return below + (place % 1) * (above - below)

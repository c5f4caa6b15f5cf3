"""Cracks: long, unbroken runs of jumps that are too abrupt for a scene.

A patch that is no brighter, darker or rougher than its surroundings has only its outline to give it
away. No single jump is proof, so they are summed along the best path, as in Viterbi's algorithm.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from rjax.core.numerics import order_statistic
from rjax.restoration.filters import blur, shifted, steps

_LEAST_STEP = 0.008
_COST, _MOST = 3.0, 6.0  # log odds that a pixel on a path pays, and the most that it can gain
_LEAST_CUTOFF, _LEEWAY = 55.0, 2.25
_WALL, _SURE_WALL = 0.3, 0.55  # a wall is this share of the best cracks, or else of the cutoff


def abruptness(seen: Array, foreseen: Array, axis: int) -> Array:
    """How much of each step is neither foreseen nor shared with a neighbour, as at a real edge."""
    signs = jnp.sign(seen)
    shoulder = jnp.maximum(signs * shifted(seen, 1, axis), signs * shifted(seen, -1, axis))
    return jnp.clip(abs(seen) - jnp.maximum(shoulder, 0), 0, abs(seen - foreseen))


class Cracks(NamedTuple):
    """For each pixel that is part of a crack, that crack's log odds; zero elsewhere."""

    down: Float[Array, "... h w"]
    across: Float[Array, "... h w"]

    @classmethod
    def of(cls, images: Float[Array, "n c h w"], expected: Array) -> "Cracks":
        """The cracks of a stack, short of those that its prediction has too."""
        return cls(_downwards(images, expected), _downwards(images.mT, expected.mT).mT)

    @property
    def odds(self) -> Array:
        """The log odds of an image's outline, which needs a crack in each direction."""
        return 2 * jnp.sqrt(self.down.max((-2, -1)) * self.across.max((-2, -1)))

    def cutoff(self) -> Array:
        """Odds well past those of the soundest images, which depend on the scene and camera."""
        return _LEAST_CUTOFF + _LEEWAY * order_statistic(self.odds, 1 + len(self.down) // 4)

    def over(self, cutoff: Array) -> "Cracks":
        """The same cracks, in units of a cutoff."""
        return Cracks(self.down / cutoff, self.across / cutoff)

    def enclosure(self) -> Float[Array, "h w"]:
        """In one image: 1 where strong cracks stand on at least three sides of a pixel."""

        def sides(cracks: Array) -> Array:
            walls = cracks > jnp.minimum(_WALL * self.odds, _SURE_WALL)
            before = jnp.cumsum(walls, 1)
            return (before > 0).astype(cracks.dtype) + (before < before[:, -1:])

        return jnp.clip(blur(sides(self.down) + sides(self.across.T).T, 2) - 2, 0, 1)


def _downwards(images: Array, expected: Array) -> Array:
    seen, foreseen = steps(images, -1), steps(expected, -1)
    nearby = (abs(shifted(seen, 1, -1)) + abs(shifted(seen, -1, -1))) / 2
    z = jnp.mean(abruptness(seen, foreseen, -1) / (nearby + _LEAST_STEP), 1)
    z = z.at[..., :2].set(0).at[..., -1].set(0)  # a real edge's shoulder may lie past the border
    odds = jnp.minimum(2 * jnp.log1p(z * z / 2) - _COST, _MOST).swapaxes(0, 1)

    def extend(paths: Array, row: Array) -> tuple[Array, Array]:
        beside = jnp.maximum(shifted(paths, 1, -1), shifted(paths, -1, -1))
        return (row + jnp.maximum(jnp.maximum(paths, beside), 0),) * 2

    above, below = (
        lax.scan(extend, jnp.zeros_like(odds[0]), odds, reverse=up)[1] for up in (False, True)
    )
    return jnp.where(odds > 0, above + below - odds, 0).swapaxes(0, 1)

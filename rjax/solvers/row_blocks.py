"""Image rows, laid out for the two products that a sign-flip step is made of."""

import math
from dataclasses import dataclass, replace
from functools import reduce

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from rjax.core.linalg import gram
from rjax.core.numerics import matvec, safe_sqrt
from rjax.core.sharding import JOINED, THIN

_BLOCK = 128  # the most rows in a block
_LEVELS = 2**30 // _BLOCK  # of a margin, which shares an int32 with a position in a block
_PARTS = 8  # XLA vectorises a minimum of arrays, but not a long one along an axis
_ALIGNMENT = 16  # rows that fill whole vector registers multiply 1.5 times as fast
_TRUSTED = {"mode": "promise_in_bounds", "wrap_negative_indices": False, "unique_indices": True}

PerRow = Float[Array, " rows"]
Positions = Int[Array, "blocks few"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rows:
    """Zero-padded rows in equal blocks. A block lies within an image, and so on one device."""

    values: Float[Array, "rows padded"]
    width: int = jax.tree.static()
    blocks: int = jax.tree.static()

    @classmethod
    def of(cls, images: Float[Array, "n h w"]) -> "Rows":
        """The rows of a stack of images."""
        width = images.shape[-1]
        spare = -width % _ALIGNMENT if width > _ALIGNMENT else 0
        blocked = in_blocks(jnp.pad(images, ((0, 0), (0, 0), (0, spare))) if spare else images)
        # Without the barrier XLA would pad the rows afresh for each use.
        return cls(
            lax.optimization_barrier(blocked.reshape(-1, width + spare)), width, len(blocked)
        )

    def scores(self, v: Float[Array, " w"]) -> PerRow:
        """r·v for every row r."""
        return matvec(self.values, jnp.pad(v, (0, self.values.shape[1] - self.width)))

    def combine(self, factors: PerRow) -> Float[Array, " w"]:
        """Σ factor·r."""
        return matvec(factors, self.values)[: self.width]

    def gram(self, weights: PerRow, stride: int = 1) -> Float[Array, "w w"]:
        """Σ weight·r rᵀ, estimated from one row in `stride` of each block."""
        rows = self.values.reshape(self.blocks, -1, self.values.shape[1])
        weights = weights.reshape(self.blocks, -1, 1)
        sampled = rows[:, ::stride] * safe_sqrt(weights[:, ::stride])
        return gram(sampled)[: self.width, : self.width] * (rows.shape[1] / sampled.shape[1])

    def squares(self, projector: Float[Array, "w w"] | None = None) -> PerRow:
        """‖r‖², or ‖projector r‖²."""
        rows = self.values
        if projector is not None:
            rows = rows @ jnp.pad(projector, ((0, rows.shape[1] - self.width), (0, 0)))
        return jnp.sum(rows * rows, 1)

    def take(self, positions: Positions) -> "Rows":
        """Some rows of each block."""
        return replace(self, values=take(self.values, positions))

    def least(self, margins: PerRow, share: int) -> Positions:
        """Where the least 1/`share` of each block's margins are. Margins lie in [-1, 1].

        With its position packed under each margin, a pick is one vectorised minimum.
        """
        levels = jnp.floor(jnp.clip(margins, -1, 1) * _LEVELS).astype(jnp.int32)
        levels = levels.reshape(self.blocks, -1)
        size, limits = levels.shape[1], jnp.iinfo(jnp.int32)
        keys = (levels * _BLOCK + jnp.arange(size, dtype=jnp.int32)[None]).T
        keys = jnp.pad(keys, ((0, -size % _PARTS), (0, 0)), constant_values=limits.max)

        def pick(previous: Array, _: None) -> tuple[Array, Array]:
            parts = (jnp.where(p > previous[None], p, limits.max) for p in jnp.split(keys, _PARTS))
            key = reduce(jnp.minimum, lax.optimization_barrier(reduce(jnp.minimum, parts)))
            return key, key & (_BLOCK - 1)

        none = jnp.full(self.blocks, limits.min, jnp.int32)
        return lax.scan(pick, none, length=max(1, round(size / share)))[1].T


def in_blocks(values: Array) -> Array:
    """Rearrange (n, h, ...) as (blocks, size, ...): tall images split, very thin ones join."""
    n, h, *rest = values.shape
    images_each = 1 if h >= THIN else min(n, JOINED >> (h - 1).bit_length())
    parts = math.ceil(h / _BLOCK)
    if n % images_each or h % parts:
        values = jnp.pad(values, ((0, -n % images_each), (0, -h % parts), *[(0, 0)] * len(rest)))
    return values.reshape(-1, images_each * values.shape[1] // parts, *rest)


def take(values: Array, positions: Positions) -> Array:
    """The values at some positions in each block."""
    blocks = values.reshape(len(positions), -1, *values.shape[1:])
    taken = jax.vmap(lambda block, at: block.at[at].get(**_TRUSTED))(blocks, positions)
    return taken.reshape(-1, *values.shape[1:])


def put(values: PerRow, positions: Positions, new: Array) -> PerRow:
    """`values` with `new` at some positions in each block."""
    update = jax.vmap(lambda block, at, new: block.at[at].set(new, **_TRUSTED))
    return update(
        values.reshape(len(positions), -1), positions, new.reshape(positions.shape)
    ).ravel()

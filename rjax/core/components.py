"""The number of components k as a traced value, so that a new k does not compile again.

A fit works at a padded width, with zeros in the columns past k, and is then cut to size.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float

from rjax.core.jit import is_eager

_STEP = 16  # floats in a vector register
_LEAST_WIDTH = 8
# Up to this many values, spare columns cost less than a second compilation.
_SMALL_JOB, _SMALL_JOB_WIDTH = 2**19, 32


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Components:
    """`k` components in arrays of `width` columns."""

    k: Array
    width: int = jax.tree.static()

    @classmethod
    def of(cls, k: int, samples: Array, *, most: int | None = None, job: int | None = None) -> Self:
        """Choose the width for a checked `k`.

        Args:
            k: The number of components.
            samples: The data, whose last axis the components span.
            most: The most components that there can be, if that is not the last axis's length.
            job: How many values the fit works on, if not those of `samples`.
        """
        k, most = int(k), samples.shape[-1] if most is None else most
        rows = math.prod(samples.shape[:-1])
        if not is_eager():  # the caller's own program is compiled for this k anyway
            width = k
        elif (job or samples.size) <= _SMALL_JOB and k <= _SMALL_JOB_WIDTH:
            width = _SMALL_JOB_WIDTH
        else:
            width = _LEAST_WIDTH if k <= _LEAST_WIDTH else _STEP * math.ceil(k / _STEP)
        return cls(np.int32(k), min(width, most, rows if k <= rows else most))  # type: ignore[arg-type]

    @property
    def live(self) -> Bool[Array, " width"]:
        """Which columns are components."""
        return jnp.arange(self.width, dtype=jnp.int32) < self.k

    def mask(self, columns: Float[Array, "*rows width"]) -> Float[Array, "*rows width"]:
        """Zero the padding."""
        return jnp.where(jnp.broadcast_to(self.live, columns.shape), columns, 0)

    def narrowed(self, function: Callable[[Array], Array], columns: Array) -> Array:
        """`function` of hardly more than the live columns, where a small job has many to spare.

        It must treat each column on its own, and be a small program: it is compiled for each width.
        """
        if self.width > _SMALL_JOB_WIDTH:
            return function(columns)

        def at(width: int) -> Array:
            return jnp.pad(function(columns[:, :width]), ((0, 0), (0, self.width - width)))

        widths = [*range(_LEAST_WIDTH, self.width, _LEAST_WIDTH), self.width]
        return lax.switch((self.k - 1) // _LEAST_WIDTH, [partial(at, width) for width in widths])

    def pad(self, values: Array, axis: int = -1) -> Array:
        """Before the fit: widen an option that has an entry for each component along `axis`."""
        spare = [(0, 0)] * values.ndim
        spare[axis] = (0, self.width - values.shape[axis])
        if spare[axis] == (0, 0):
            return values
        return (jnp if isinstance(values, jax.core.Tracer) else np).pad(values, spare)


def first(values: Array, k: int, axis: int = -1) -> Array:
    """The first `k` along an axis."""
    index = (slice(None),) * (axis % values.ndim) + (slice(k),)
    return values if values.shape[axis] == k else on_host(lambda whole: whole[index], values)


def at_most(count: Array, k: int) -> Array:
    """The lesser of the two."""
    return on_host(lambda counts: counts - (counts > k) * (counts - k), count)


def on_host(function: Callable[[Any], Any], values: Array) -> Array:
    """Apply a trivial `function` to a small array in NumPy, where JAX would compile it first."""
    if isinstance(values, jax.core.Tracer) or not isinstance(values, jax.Array):
        return function(values)
    if not values.is_fully_replicated or not values.is_fully_addressable:
        return function(values)
    place = values.sharding if values.committed else None
    return jax.device_put(function(np.asarray(values)), place)

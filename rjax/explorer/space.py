"""The options that are searched, as one point with bounds."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from rjax.core import checks
from rjax.core.errors import InputError

Bounds = Mapping[str, tuple[ArrayLike, ArrayLike]]

_LOGARITHMIC = 10  # positive bounds at least this factor apart are those of a scale
_SLACK = 1e-6  # for a start that was on a bound before it was rounded


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Space:
    """A point holds each option's values, or their logarithms. A single value is a scalar point.

    Attributes:
        limits: The least and the greatest values, along the first axis.
        logarithmic: Which values a point holds as logarithms.
        layout: The name and shape of each option.
    """

    limits: Array
    logarithmic: Array
    layout: tuple[tuple[str, tuple[int, ...]], ...] = jax.tree.static()

    @classmethod
    def of(cls, bounds: Bounds, dtype: DTypeLike, *, logarithms: bool = True) -> Self:
        """Check the user's bounds."""
        if not isinstance(bounds, Mapping) or not bounds:
            raise InputError(f"bounds must map options to (low, high), not {bounds!r}")
        pairs = {name: _pair(name, pair, dtype) for name, pair in bounds.items()}
        layout = tuple((name, pair.shape[1:]) for name, pair in pairs.items())
        low, high = limits = _joined(list(pairs.values()))
        return cls(limits, (low > 0) & (high >= _LOGARITHMIC * low) & logarithms, layout)

    def points(self, values: Array) -> Array:
        """The points of values that are laid out as points are."""
        logarithmic = jnp.broadcast_to(self.logarithmic, values.shape)
        return jnp.where(logarithmic, jnp.log(jnp.where(logarithmic, values, 1)), values)

    def values(self, points: Array) -> Array:
        """The inverse of `points`, which is exact on the bounds."""
        low, high, least, most, logarithmic = (
            jnp.broadcast_to(part, points.shape)
            for part in (*self.limits, *self.points(self.limits), self.logarithmic)
        )
        values = jnp.where(logarithmic, jnp.exp(jnp.where(logarithmic, points, 0)), points)
        exact = jnp.where(points <= least, low, jnp.where(points >= most, high, values))
        return jax.lax.stop_gradient(exact) + (values - jax.lax.stop_gradient(values))

    def options(self, values: Array) -> dict[str, Array]:
        """Values by option. Any leading axes are kept."""
        flat, options = values if self.logarithmic.ndim else values[..., None], {}
        for name, shape in self.layout:
            size = math.prod(shape)
            options[name], flat = (
                flat[..., :size].reshape(flat.shape[:-1] + shape),
                flat[..., size:],
            )
        return options

    def starts(self, starts: int | Mapping[str, ArrayLike]) -> Array:
        """The values of the given starts, or of so many that are spread over every option."""
        if not isinstance(starts, Mapping):
            return self._spread(checks.count(starts, "starts"))
        if set(starts) != set(names := [name for name, _ in self.layout]):
            raise InputError(f"starts must be a count, or give values for each of {names}")
        count, dtype = (
            max(len(np.empty(np.shape(v) or 1)) for v in starts.values()),
            self.limits.dtype,
        )
        values = _joined(
            [_listed(starts[name], count, shape, dtype) for name, shape in self.layout]
        )
        if not checks.is_traced((values, self)):
            slack = _SLACK * abs(self.limits)
            if ((values < self.limits[0] - slack[0]) | (values > self.limits[1] + slack[1])).any():
                raise InputError(f"starts must be within the bounds, not {dict(starts)}")
        return values

    def _spread(self, count: int) -> Array:
        """A Latin hypercube: each value starts once in each of `count` equal parts of its range."""
        shares = np.tile((np.arange(count) + 0.5) / count, (self.logarithmic.size, 1))
        shares[1:] = np.random.default_rng(0).permuted(shares[1:], axis=1)
        shares = shares.T.reshape(count, *self.logarithmic.shape).astype(self.limits.dtype)
        xp, (low, high) = _namespace(self), self.limits[:, None]
        ratio = xp.where(self.logarithmic[None], high, 1) / xp.where(self.logarithmic[None], low, 1)
        return xp.where(self.logarithmic[None], low * ratio**shares, low + (high - low) * shares)


def _namespace(tree: object) -> Any:
    """NumPy where that will do, since JAX would compile each operation."""
    return jnp if checks.is_traced(tree) else np


def _pair(name: str, pair: Any, dtype: DTypeLike) -> Array:
    message = f"the bounds of {name} must be (low, high), not {pair!r}"
    try:
        low, high = pair
        shape = np.broadcast_shapes(np.shape(low), np.shape(high))
    except (TypeError, ValueError):
        raise InputError(message) from None
    label = f"the bounds of {name}"
    ends = [checks.number(end, label, dtype, least=-math.inf, shape=shape) for end in (low, high)]
    if not checks.is_traced(ends) and not (ends[0] < ends[1]).all():
        raise InputError(message)
    return _namespace(ends).stack(ends)


def _listed(values: ArrayLike, count: int, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """One option's starts. A single number stands for all starts, or for all of its entries."""
    given = np.shape(values)
    if count == 0 or given not in ((), (count,), (count, *shape)):
        raise InputError(f"starts must be a count or lists of equal length, not of shape {given}")
    array = checks.number(values, "starts", dtype, least=-math.inf, shape=given)
    array = array.reshape(given + (1,) * (1 + len(shape) - len(given)))
    return _namespace(array).broadcast_to(array, (count, *shape))


def _joined(parts: list[Array]) -> Array:
    """Each option's values side by side, after a common leading axis."""
    if len(parts) == 1 and parts[0].ndim == 1:
        return parts[0]
    return _namespace(parts).concatenate([part.reshape(len(part), -1) for part in parts], 1)

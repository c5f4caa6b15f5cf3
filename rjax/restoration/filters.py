"""Neighbourhood sums over the last two axes."""

import jax.numpy as jnp
from jax import Array, lax

from rjax.core.numerics import safe_divide


def shifted(x: Array, offset: int, axis: int) -> Array:
    """`x` moved by `offset` places along an axis, with zeros coming in."""
    edges = [(0, 0, 0)] * x.ndim
    edges[axis] = (offset, -offset, 0)
    return jnp.zeros_like(x) if abs(offset) >= x.shape[axis] else lax.pad(x, x.dtype.type(0), edges)


def steps(x: Array, axis: int) -> Array:
    """Each pixel less the one before it."""
    return (x - shifted(x, 1, axis)) * shifted(jnp.ones_like(x), 1, axis)


def blur(x: Array, radius: int) -> Array:
    """A mean over neighbours, with weights that fall linearly to zero past `radius`."""
    # Banded matrices: two products are faster than XLA's windowed sums, at any radius.
    down, across = (_band(size, radius, x) for size in x.shape[-2:])
    return jnp.einsum("gh,...hw->...gw", down, x @ across.T)


def _band(size: int, radius: int, like: Array) -> Array:
    places = jnp.arange(size, dtype=like.dtype)
    weights = jnp.maximum(radius + 1 - abs(places[:, None] - places[None]), 0)
    return weights / weights.sum(1, keepdims=True)


def interpolate(x: Array, known: Array) -> Array:
    """Carry the known values into the gaps, coarse to fine, fading to zero far from any."""
    known = known.astype(x.dtype)
    estimate = jnp.zeros_like(x)
    for radius, doubt in ((16, 0.3), (5, 0.1), (1, 0.02)):
        estimate += safe_divide(blur(known * (x - estimate), radius), blur(known, radius) + doubt)
    return estimate

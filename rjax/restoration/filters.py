"""Differences and neighbourhood means over the last two axes."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

DOWN, ACROSS = -2, -1
# Up to this side a product with a banded matrix is faster than adding shifted copies.
_BANDED_SIDE = 256
_LOCAL_RADIUS = 4  # a wider mean is smooth enough to be taken on a coarse grid


def extended(x: Array, before: int, after: int, axis: int) -> Array:
    """`x` with zeros added at each end of an axis. A negative number takes entries away."""
    edges = [(0, 0, 0)] * x.ndim
    edges[axis] = (before, after, 0)
    return lax.pad(x, x.dtype.type(0), edges)


def pairs(x: Array, axis: int) -> tuple[Array, Array]:
    """The earlier and the later pixel of each pair of neighbours along an axis."""
    return lax.slice_in_dim(x, 0, -1, axis=axis), lax.slice_in_dim(x, 1, None, axis=axis)


def steps(x: Array, axis: int) -> Array:
    """The later pixel of each pair less the earlier one."""
    earlier, later = pairs(x, axis)
    return later - earlier


def blur(x: Array, radius: int) -> Array:
    """A mean over neighbours, with weights that fall linearly to zero past `radius`."""
    h, w = x.shape[-2:]
    if radius > _LOCAL_RADIUS:
        coarse = window_means(x, radius, radius)
        return _apply(_upsampling(h, radius), coarse, _upsampling(w, radius))
    if max(h, w) <= _BANDED_SIDE:
        return _apply(_band(h, radius), x, _band(w, radius))
    return _add_shifted(_add_shifted(x, radius, ACROSS), radius, DOWN)


def window_means(x: Array, down: int, across: int) -> Array:
    """`blur` with a radius for each axis, on a grid whose spacing is half of that radius."""
    h, w = x.shape[-2:]
    if across:
        x = x @ _band(w, across, _stride(w, across)).T
    if down:
        x = _down_columns(_band(h, down, _stride(h, down)), x)
    return x


def interpolate(x: Array, known: Array) -> Array:
    """Carry the known values into the gaps, coarse to fine, fading to zero far from any."""
    known = known.astype(x.dtype)
    estimate = jnp.zeros_like(x)
    # The last number is the share of known neighbours at which a mean is half trusted.
    for radius, half_trusted in ((16, 0.3), (5, 0.1), (1, 0.02)):
        estimate += blur(known * (x - estimate), radius) / (blur(known, radius) + half_trusted)
    return estimate


def _stride(size: int, radius: int) -> int:
    return min((radius + 1) // 2, size)


def _triangles(centres: np.ndarray, places: np.ndarray, reach: int) -> np.ndarray:
    weights = np.maximum(reach - abs(centres[:, None] - places[None]), 0)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def _grid(size: int, stride: int) -> np.ndarray:
    return np.arange((size - 1) % stride // 2, size, stride)


def _band(size: int, radius: int, stride: int = 1) -> np.ndarray:
    return _triangles(_grid(size, stride), np.arange(size), radius + 1)


def _upsampling(size: int, radius: int) -> np.ndarray:
    stride = _stride(size, radius)
    return _triangles(np.arange(size), _grid(size, stride), stride)


def _apply(down: np.ndarray, x: Array, across: np.ndarray) -> Array:
    return _down_columns(down, x @ across.T)


def _down_columns(matrix: np.ndarray, x: Array) -> Array:
    """`matrix @ x` as a batch of products, which spares XLA a transposition."""
    return jnp.broadcast_to(matrix, (*x.shape[:-2], *matrix.shape)) @ x


def _add_shifted(x: Array, radius: int, axis: int) -> Array:
    size, padded = x.shape[axis], extended(x, radius, radius, axis)
    taps = (radius + 1 - abs(np.arange(-radius, radius + 1))).tolist()
    total = sum(
        tap * lax.slice_in_dim(padded, i, i + size, axis=axis) for i, tap in enumerate(taps)
    )
    weight = np.convolve(np.ones(size), taps)[radius : radius + size].astype(np.float32)
    return jnp.divide(total, np.expand_dims(weight, tuple(np.delete(np.arange(x.ndim), axis))))

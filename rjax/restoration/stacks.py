"""Users' images, read a chunk at a time, and the units in which the model sees them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rjax.core import checks
from rjax.core.errors import InputError
from rjax.core.stored import stored

_MOST_CHANNELS = 16
_CHUNK_VALUES, _CHUNK_IMAGES = 2**18, 64  # a chunk's work stays in the processor's cache
_PROBED_VALUES = 2**16
_FARTHEST = 1000.0  # times the bulk's range: a sentinel such as 1e20 must not set the units
_RESOLUTIONS = (1e-6, 1 / 255)  # of the range: near float32's rounding, and one 8-bit level


def namespace(tree: object) -> Any:
    """`jax.numpy` under tracing, and otherwise NumPy, which has nothing to compile."""
    return jnp if checks.is_traced(tree) else np


def even_sample(n: int, most: int) -> np.ndarray:
    """At most `most` indices in order. They are random, as a stride could miss a periodic class."""
    return np.sort(np.random.default_rng(0).permutation(n)[:most])


class Chunk(NamedTuple):
    """Images (n, channels, h, w) in the data's own units, and their gaps (n, 1, h, w)."""

    values: Array
    gaps: Array


class Stack:
    """Images in an array, or in anything else with a shape that can be sliced."""

    def __init__(self, data: Any, mask: Any = None) -> None:
        if not (hasattr(data, "shape") and isinstance(getattr(data, "dtype", None), np.dtype)):
            data = (
                checks.floats(data, "images", finite=False)
                if checks.is_traced(data)
                else _from_lists(data)
            )
        self.data, self.shape = data, tuple(data.shape)
        if (
            len(self.shape) not in (3, 4)
            or 0 in self.shape
            or math.prod(self.shape[3:]) > _MOST_CHANNELS
        ):
            raise InputError(
                f"images must have shape (n, h, w) or (n, h, w, channels), not {self.shape}"
            )
        if data.dtype.kind in "cOSUMm":
            raise InputError(f"images must hold real numbers, not {data.dtype}")
        if mask is not None:
            mask = checks.mask(
                mask, "mask", self.shape[1:3] if np.ndim(mask) == 2 else self.shape[:3]
            )
        self.xp = namespace((data, mask))
        self.mask = (
            None if mask is None else self.xp.broadcast_to(self.xp.asarray(mask), self.shape[:3])
        )
        self.dtype = self.xp.promote_types(data.dtype, np.float32)
        self.image_shape = (math.prod(self.shape[3:]), *self.shape[1:3])

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, start: int, stop: int) -> Chunk:
        """Masked and non-finite pixels are gaps, in every channel."""
        xp, part = self.xp, self.data[start:stop]
        if isinstance(part, np.ma.MaskedArray):
            part = np.ma.filled(part.astype(self.dtype), np.nan)
        values = xp.asarray(part, self.dtype)
        values = values[:, None] if values.ndim == 3 else values.transpose(0, 3, 1, 2)
        gaps = ~xp.isfinite(values).all(1, keepdims=True)
        return Chunk(values, gaps if self.mask is None else gaps | self.mask[start:stop, None])

    def sample(self, most: int) -> Chunk:
        """All of the images, or `most` of them."""
        if len(self) <= most:
            return self.read(0, len(self))
        chunks = [self.read(i, i + 1) for i in even_sample(len(self), most).tolist()]
        return Chunk(*map(self.xp.concatenate, zip(*chunks, strict=True)))

    def interleaved(self, planes: Array) -> Array:
        """Images (n, channels, h, w) in the layout of the data."""
        return planes[:, 0] if len(self.shape) == 3 else planes.transpose(0, 2, 3, 1)


def _from_lists(data: Any) -> np.ndarray:
    try:
        return np.ma.asarray(data)
    except ValueError as error:
        raise InputError(f"images must be numbers, all of one shape: {error}") from None


def chunk_size(n: int, image_shape: tuple[int, ...], traced: bool) -> int:
    """How many images are judged at once. It is fixed by their shape, so one program serves all."""
    return n if traced else min(max(_CHUNK_VALUES // math.prod(image_shape), 1), _CHUNK_IMAGES)


def spans(n: int, size: int) -> Iterator[slice]:
    """Consecutive slices of at most `size`."""
    return (slice(start, min(start + size, n)) for start in range(0, n, size))


def padded(array: Array, size: int) -> Array:
    """`array` with its last sample repeated up to `size`."""
    return array if len(array) == size else array[np.minimum(np.arange(size), len(array) - 1)]


@stored("ImageUnits", "low span resolution")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Units:
    """The model sees `(x - low) / span`, in which the data has steps of `resolution`."""

    low: Array
    span: Array
    resolution: Array

    @classmethod
    def of(cls, chunk: Chunk) -> "Units":
        """The range and the quantisation of these images."""
        xp = namespace(chunk)
        values, seen = chunk.values, ~chunk.gaps
        if xp is np and not seen.any():
            raise InputError("every pixel is masked or missing, so there is nothing to repair from")
        low, high = (
            xp.min(values, where=seen, initial=np.inf),
            xp.max(values, where=seen, initial=-np.inf),
        )
        places = np.random.default_rng(0).integers(values.size, size=_PROBED_VALUES)
        image, channel, row, column = np.unravel_index(places, values.shape)
        probe = xp.sort(
            xp.where(seen[image, 0, row, column], values[image, channel, row, column], np.nan)
        )
        lower, upper = xp.nanquantile(probe, xp.asarray([0.05, 0.95], values.dtype))
        reach = xp.where(upper > lower, _FARTHEST * (upper - lower), np.inf)
        low, high = xp.fmax(low, lower - reach), xp.fmin(high, upper + reach)
        span = xp.where(high > low, high - low, 1)
        increments = xp.diff(probe)
        resolution = xp.min(increments, where=increments > 0, initial=np.inf) / span
        return cls(
            xp.asarray(low), span, xp.asarray(xp.clip(resolution, *_RESOLUTIONS), np.float32)
        )

    def scaled(self, chunk: Chunk) -> Array:
        """The images in these units, as float32, with zero in the gaps."""
        xp = namespace((self, chunk))
        low, span = xp.asarray(self.low), xp.asarray(self.span)
        values = xp.clip(xp.where(chunk.gaps, low, chunk.values) - low, -span, 2 * span) / span
        return xp.asarray(values, np.float32, order="K" if xp is jnp else "C")

    def restored(self, images: Array) -> Array:
        """Back in the data's units."""
        xp = namespace((self, images))
        return xp.asarray(self.low) + xp.asarray(self.span) * xp.asarray(images)

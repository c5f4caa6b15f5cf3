"""Corruptions. Each takes a key and images, and returns float images and which are corrupted.

All work under `jit`, and under `vmap` over keys. Counts, such as `fraction` and `size`, are static.
`kind` is what fills the damage: "binary" speckle, in which each pixel takes either end of
`value_range`; "uniform" noise between the ends; or flat "black", "grey" or "white". By default
`value_range` is the least and the greatest value in the images.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import ArrayLike as Labels

from rjax.core import checks
from rjax.core.classes import order_by_class
from rjax.core.errors import InputError
from rjax.core.jit import compiled
from rjax.core.numerics import per_sample

__all__ = [
    "add_dummies",
    "dead_lines",
    "gaussian",
    "occlude",
    "paste",
    "replace",
    "salt_and_pepper",
]

Kind = Literal["binary", "uniform", "black", "white", "grey"]
Outline = Literal["square", "disc"]
Range = tuple[float, float] | None
Size = int | tuple[int, int]
Noisy = tuple[Array, Array]
Noise = Callable[..., Noisy]

_LEVELS = {"black": 0.0, "grey": 0.5, "white": 1.0}
_DEFAULT_SIGMA = 0.1  # of the range: about the 25 grey levels that denoising papers use
_WORD_BITS = 32


def occlude(
    key: Array,
    images: ArrayLike,
    fraction: float = 0.4,
    size: Size = 40,
    *,
    min_size: Size | None = None,
    kind: Kind = "binary",
    shape: Outline = "square",
    sigma: ArrayLike = 0.0,
    value_range: Range = None,
) -> Noisy:
    """Cover a patch, at a random place inside the image, in some of the images.

    Args:
        key: The random key.
        images: A stack (n, h, w) or (n, h, w, c).
        fraction: The share of the images that get a patch.
        size: The patch's side in pixels, or its height and width.
        min_size: If given, each patch's size is drawn uniformly from this up to `size`.
        kind: What fills the patch: "binary", "uniform", "black", "grey" or "white".
        shape: "square" or "disc".
        sigma: The standard deviation of Gaussian noise on the patch, in the data's units.
        value_range: The values of black and white. By default the data's least and greatest.

    Returns:
        The noisy images, and (n,) booleans that mark those with a patch.

    Example:
        >>> import jax, rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> noisy, corrupted = rjax.noise.occlude(jax.random.key(0), images, 0.4, size=6)
        >>> int(corrupted.sum())
        8
    """
    images = _stack(images)
    sigma = checks.number(sigma, "sigma", images.dtype)
    return _occlude(
        key,
        images,
        _count(fraction, images),
        _sides(images, size, min_size),
        _ends(value_range, images),
        sigma if checks.is_traced(sigma) or sigma > 0 else None,
        kind=_kind(kind),
        outline=_outline(shape),
    )


def paste(
    key: Array,
    images: ArrayLike,
    fraction: float = 0.4,
    size: Size = 40,
    *,
    min_size: Size | None = None,
    shape: Outline = "square",
    source: ArrayLike | None = None,
) -> Noisy:
    """Cover a patch with a piece from a random place in another picture.

    Args:
        key: The random key.
        images: A stack (n, h, w) or (n, h, w, c).
        fraction: The share of the images that get a patch.
        size: The patch's side in pixels, or its height and width.
        min_size: If given, each patch's size is drawn uniformly from this up to `size`.
        shape: "square" or "disc".
        source: The pictures to cut from, of the same size. By default `images`.

    Returns:
        The noisy images, and (n,) booleans that mark those with a patch.

    Example:
        >>> import jax, rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> noisy, corrupted = rjax.noise.paste(jax.random.key(0), images, 0.5, size=8, min_size=4)
        >>> int(corrupted.sum())
        10
    """
    images = _stack(images)
    source = images if source is None else _stack(source).astype(images.dtype)
    if source.shape[1:] != images.shape[1:]:
        raise InputError(f"source must hold images of {images.shape[1:]}, not {source.shape[1:]}")
    count, sides = _count(fraction, images), _sides(images, size, min_size)
    return _paste(key, images, count, sides, source, outline=_outline(shape))


def salt_and_pepper(
    key: Array,
    images: ArrayLike,
    fraction: float = 1.0,
    density: ArrayLike = 0.1,
    *,
    kind: Kind = "binary",
    value_range: Range = None,
) -> Noisy:
    """Set scattered pixels to either end of the range.

    Args:
        key: The random key.
        images: A stack of images, or a table (n, d).
        fraction: The share of the samples that are hit.
        density: The chance that a pixel of such a sample is hit.
        kind: What a pixel becomes: "binary", "uniform", "black", "grey" or "white".
        value_range: The values of black and white. By default the data's least and greatest.

    Returns:
        The noisy samples, and (n,) booleans that mark those that were hit.

    Example:
        >>> import jax, rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> noisy, _ = rjax.noise.salt_and_pepper(jax.random.key(0), images, density=0.2)
        >>> round(float((noisy != images).mean()), 1)
        0.2
    """
    images = checks.floats(images, "images")
    density = checks.number(density, "density", images.dtype, most=1)
    count, ends = _count(fraction, images), _ends(value_range, images)
    return _scatter(key, images, count, density, ends, kind=_kind(kind))


def gaussian(
    key: Array,
    images: ArrayLike,
    fraction: float = 1.0,
    sigma: ArrayLike | None = None,
    *,
    clip: bool = False,
    value_range: Range = None,
) -> Noisy:
    """Add independent Gaussian noise to every pixel of some samples.

    Args:
        key: The random key.
        images: A stack of images, or a table (n, d).
        fraction: The share of the samples that are hit.
        sigma: The standard deviation in the data's units. By default a tenth of the range.
        clip: Keep the noisy values within the range.
        value_range: The range. By default the data's least and greatest value.

    Returns:
        The noisy samples, and (n,) booleans that mark those that were hit.

    Example:
        >>> import jax, rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> noisy, _ = rjax.noise.gaussian(jax.random.key(0), images, sigma=5)
        >>> round(float((noisy - images).std()))
        5
    """
    images = checks.floats(images, "images")
    sigma = None if sigma is None else checks.number(sigma, "sigma", images.dtype)
    count, ends = _count(fraction, images), _ends(value_range, images)
    return _add_gaussian(key, images, count, sigma, ends, clip=bool(clip))


def dead_lines(
    key: Array,
    images: ArrayLike,
    fraction: float = 0.4,
    lines: int = 4,
    *,
    kind: Kind = "black",
    value_range: Range = None,
) -> Noisy:
    """Overwrite whole rows or columns in some of the images.

    Args:
        key: The random key.
        images: A stack (n, h, w) or (n, h, w, c).
        fraction: The share of the images that are hit.
        lines: How many rows and columns, together, each of them loses.
        kind: What fills a line: "binary", "uniform", "black", "grey" or "white".
        value_range: The values of black and white. By default the data's least and greatest.

    Returns:
        The noisy images, and (n,) booleans that mark those that were hit.

    Example:
        >>> import jax, rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> noisy, corrupted = rjax.noise.dead_lines(jax.random.key(0), images, lines=2)
        >>> int(corrupted.sum())
        8
    """
    images = _stack(images)
    most = sum(images.shape[1:3])
    dead = np.int32(checks.count(lines, "lines", most=most, limit="the rows and columns"))
    count, ends = _count(fraction, images), _ends(value_range, images)
    return _overwrite_lines(key, images, count, dead, ends, kind=_kind(kind))


def replace(
    key: Array,
    images: ArrayLike,
    fraction: float = 0.2,
    *,
    labels: Labels | None = None,
    per_class: int | None = None,
    kind: Kind = "uniform",
    value_range: Range = None,
) -> Noisy:
    """Replace whole samples by pure noise.

    Args:
        key: The random key.
        images: A stack of images, or a table (n, d).
        fraction: The share of the samples to replace; with `labels`, the share of each class.
        labels: One for each sample. A sweep passes them when `per_class` is set.
        per_class: How many of each class to replace, in place of `fraction`.
        kind: What a sample becomes: "binary", "uniform", "black", "grey" or "white".
        value_range: The values of black and white. By default the data's least and greatest.

    Returns:
        The noisy samples, and (n,) booleans that mark the replaced ones.

    Example:
        >>> import jax, rjax
        >>> views = rjax.datasets.views(4, 5, 16)
        >>> key = jax.random.key(0)
        >>> _, replaced = rjax.noise.replace(key, views.data, labels=views.labels, per_class=2)
        >>> int(replaced.sum())
        8
    """
    images = checks.floats(images, "images")
    ends, kind_name = _ends(value_range, images), _kind(kind)
    if labels is None:
        if per_class is not None:
            raise InputError("per_class needs labels")
        return _replace(key, images, None, _count(fraction, images), ends, kind=kind_name)
    (classes,) = checks.classes(labels=(labels, len(images)))
    if per_class is None:
        return _replace(key, images, classes, None, ends, kind=kind_name, share=_share(fraction))
    count = np.int32(checks.count(per_class, "per_class", least=0))
    return _replace(key, images, classes, count, ends, kind=kind_name)


def add_dummies(
    key: Array,
    images: ArrayLike,
    fraction: float = 0.4,
    *,
    kind: Kind = "binary",
    value_range: Range = None,
) -> Noisy:
    """Append samples of pure noise, called dummies.

    Args:
        key: The random key.
        images: A stack of images, or a table (n, d).
        fraction: How many dummies to add, as a share of n. It may exceed 1.
        kind: What a dummy holds: "binary", "uniform", "black", "grey" or "white".
        value_range: The values of black and white. By default the data's least and greatest.

    Returns:
        The samples followed by the dummies, and booleans that mark the dummies.

    Example:
        >>> import jax, rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> rjax.noise.add_dummies(jax.random.key(0), images, 0.5)[0].shape
        (30, 16, 16)
    """
    images = checks.floats(images, "images")
    extra = round(_share(fraction, most=math.inf) * len(images))
    return _append(key, images, _ends(value_range, images), kind=_kind(kind), extra=extra)


# Checks, on the host.


def _stack(images: ArrayLike) -> Array:
    images = checks.floats(images, "images")
    if images.ndim not in (3, 4):
        raise InputError(f"images must have shape (n, h, w) or (n, h, w, c), not {images.shape}")
    return images


def _kind(kind: str) -> str:
    return checks.choice(kind, "kind", ("binary", "uniform", *_LEVELS))


def _outline(shape: str) -> str:
    return checks.choice(shape, "shape", ("square", "disc"))


def _share(fraction: float, most: float = 1) -> float:
    if checks.is_traced(fraction):
        raise TypeError("fraction fixes a count, so it must be static under jit and vmap")
    return float(checks.number(fraction, "fraction", np.float64, most=most))


def _count(fraction: float, images: Array) -> np.int32:
    return np.int32(round(_share(fraction) * len(images)))


def _ends(value_range: Range, images: Array) -> Array | None:
    if value_range is None:
        return None
    ends = checks.array(value_range, "value_range", images.dtype, (2,))
    if not checks.is_traced(ends) and ends[0] > ends[1]:
        raise InputError(f"value_range must be (low, high), not {value_range}")
    return ends


def _sides(images: Array, size: Size, min_size: Size | None) -> list[np.ndarray]:
    """The greatest height and width of a patch, and then the least if they vary."""
    largest = _pair(size, "size", images.shape[1:3], "the image's side")
    least = [] if min_size is None else [_pair(min_size, "min_size", largest, "size")]
    return [np.array(sides, np.int32) for sides in (largest, *least)]


def _pair(given: Size, name: str, most: Sequence[int], limit: str) -> list[int]:
    both = given if isinstance(given, tuple | list) else (given, given)
    if len(both) != 2:
        raise InputError(f"{name} must be a side, or a height and a width, not {given!r}")
    return [checks.count(both[i], name, most=most[i], limit=limit) for i in range(2)]


# One compiled program for each corruption.


@compiled
def _occlude(
    key: Array,
    images: Array,
    count: ArrayLike,
    sides: list[np.ndarray],
    ends: Array | None,
    sigma: Array | None,
    *,
    kind: str,
    outline: str,
) -> Noisy:
    choose, place, fill = jax.random.split(key, 3)
    cover = _fill(fill, images, ends, kind)
    if sigma is not None:
        grain = jax.random.normal(jax.random.fold_in(fill, 1), images.shape, images.dtype)
        cover = jnp.clip(cover + sigma * grain, *_range(images, ends))
    patches = _patches(place, images, sides, outline)
    return _apply(images, _choose(choose, images, count), patches, cover)


@compiled
def _paste(
    key: Array,
    images: Array,
    count: ArrayLike,
    sides: list[np.ndarray],
    source: Array,
    *,
    outline: str,
) -> Noisy:
    choose, place, cut = jax.random.split(key, 3)
    pick, move = jax.random.split(cut)
    n, frame = len(images), jnp.array([source.shape[1:3]])
    shifts = jax.random.randint(move, (n, 2), frame // 4, frame - frame // 4)
    donors = source[jax.random.randint(pick, (n,), 0, len(source))]
    cover = jax.vmap(lambda image, shift: jnp.roll(image, shift, (0, 1)))(donors, shifts)
    patches = _patches(place, images, sides, outline)
    return _apply(images, _choose(choose, images, count), patches, cover)


@compiled
def _scatter(
    key: Array, images: Array, count: ArrayLike, density: Array, ends: Array | None, *, kind: str
) -> Noisy:
    choose, place, fill = jax.random.split(key, 3)
    pixels = jax.random.bernoulli(place, density, images.shape[:3])
    return _apply(images, _choose(choose, images, count), pixels, _fill(fill, images, ends, kind))


@compiled
def _add_gaussian(
    key: Array,
    images: Array,
    count: ArrayLike,
    sigma: Array | None,
    ends: Array | None,
    *,
    clip: bool,
) -> Noisy:
    choose, fill = jax.random.split(key)
    low, high = _range(images, ends)
    sigma = _DEFAULT_SIGMA * (high - low) if sigma is None else sigma
    cover = images + sigma * jax.random.normal(fill, images.shape, images.dtype)
    chosen = _choose(choose, images, count)
    return _apply(images, chosen, chosen, jnp.clip(cover, low, high) if clip else cover)


@compiled
def _overwrite_lines(
    key: Array, images: Array, count: ArrayLike, lines: ArrayLike, ends: Array | None, *, kind: str
) -> Noisy:
    choose, place, fill = jax.random.split(key, 3)
    n, h, w = images.shape[:3]
    order = jax.random.permutation(place, jnp.tile(jnp.arange(h + w), (n, 1)), 1, independent=True)
    dead = order < lines
    pixels = dead[:, :h, None] | dead[:, None, h:]
    return _apply(images, _choose(choose, images, count), pixels, _fill(fill, images, ends, kind))


@compiled
def _replace(
    key: Array,
    images: Array,
    classes: Array | None,
    count: ArrayLike | None,
    ends: Array | None,
    *,
    kind: str,
    share: float = 0.0,
) -> Noisy:
    choose, fill = jax.random.split(key)
    ranks = jax.random.permutation(choose, len(images))
    if classes is not None:
        order = order_by_class(classes, ranks)
        ranks, count = order.rank, jnp.round(share * order.size) if count is None else count
    assert count is not None
    chosen = ranks < count
    return _apply(images, chosen, chosen, _fill(fill, images, ends, kind))


@compiled
def _append(key: Array, images: Array, ends: Array | None, *, kind: str, extra: int) -> Noisy:
    n = len(images)
    dummies = _fill(key, images, ends, kind, extra)
    return jnp.concatenate([images, dummies]), jnp.arange(n + extra) >= n


# The parts that they share.


def _choose(key: Array, images: Array, count: ArrayLike) -> Array:
    return jax.random.permutation(key, len(images)) < count


def _range(images: Array, ends: Array | None) -> tuple[Array, Array]:
    return (images.min(), images.max()) if ends is None else (ends[0], ends[1])


def _patches(key: Array, images: Array, limits: list[np.ndarray], outline: str) -> Array:
    """(n, h, w) booleans that mark a patch in each image."""
    n, h, w = images.shape[:3]
    sides, *least = (
        jnp.asarray(limit)[:, None, None] for limit in limits
    )  # (2, 1, 1): down and across
    if least:
        growth = jax.random.uniform(jax.random.fold_in(key, 1), (1, n, 1), jnp.float32)
        sides = jnp.minimum(least[0] + (growth * (sides - least[0] + 1)).astype(int), sides)
    places = np.array([h, w])[:, None, None] - sides + 1
    corners = jax.vmap(lambda key, most: jax.random.randint(key, (n, 1), 0, most))(
        jax.random.split(key), places
    )
    offsets = (2 * (jnp.arange(max(h, w))[None, None] - corners) + 1 - sides) / sides  # -1 to 1
    y, x = offsets[0, :, :h, None] ** 2, offsets[1, :, None, :w] ** 2
    return (y + x if outline == "disc" else jnp.maximum(y, x)) < 1


def _fill(key: Array, images: Array, ends: Array | None, kind: str, n: int | None = None) -> Array:
    """Samples of pure noise: `n` of them, or one for each image."""
    low, high = _range(images, ends)
    shape = (len(images) if n is None else n, *images.shape[1:])
    if kind == "binary":  # one random bit for each pixel
        *leading, length = shape
        words = jax.random.bits(key, (*leading, math.ceil(length / _WORD_BITS), 1), jnp.uint32)
        shifts = jnp.arange(_WORD_BITS, dtype=jnp.uint32).reshape((1,) * len(shape) + (-1,))
        bits = (words >> shifts & 1).reshape(*leading, words.shape[-2] * _WORD_BITS)
        return jnp.where(bits[..., :length] > 0, high, low)
    level = jax.random.uniform(key, shape, images.dtype) if kind == "uniform" else _LEVELS[kind]
    return jnp.broadcast_to(low + level * (high - low), shape)


def _apply(images: Array, chosen: Array, pixels: Array, cover: Array) -> Noisy:
    return jnp.where(per_sample(chosen, images) & per_sample(pixels, images), cover, images), chosen

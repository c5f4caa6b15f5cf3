"""Corruptions. Each takes a key and images, and returns float images and which are corrupted.

All work under `jit`, and under `vmap` over keys. `fraction` and `size` are static. `kind` is what
fills the damage, between the ends of `value_range` (by default the data's own):
"binary" speckle, "uniform" noise, or flat "black", "white" or "grey".
"""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.errors import InputError
from rjax.core.jit import compiled
from rjax.core.numerics import per_sample

__all__ = ["add_dummies", "dead_lines", "occlude", "paste", "replace", "salt_and_pepper"]

Kind = Literal["binary", "uniform", "black", "white", "grey"]
Outline = Literal["square", "disc"]
Range = tuple[float, float] | None
Noisy = tuple[Array, Array]
_LEVELS = {"black": 0.0, "grey": 0.5, "white": 1.0}


def occlude(
    key: Array,
    images: ArrayLike,
    fraction: float = 0.4,
    size: int | tuple[int, int] = 40,
    *,
    kind: Kind = "binary",
    shape: Outline = "square",
    sigma: ArrayLike = 0.0,
    value_range: Range = None,
) -> Noisy:
    """Cover a patch of `size` pixels, at a random place inside, in a `fraction` of the images.

    `sigma` adds Gaussian noise, in the data's units, to the patch.
    """
    images = _stack(images)
    choose, place, fill = jax.random.split(key, 3)
    patches = _patches(place, **_patch_options(images, size, shape))
    sigma = checks.number(sigma, "sigma", images.dtype)
    cover = _fill(fill, images, _ends(value_range, images), sigma, kind=_kind(kind))
    return _apply(images, _choose(choose, images, fraction), patches, cover)


def paste(
    key: Array,
    images: ArrayLike,
    fraction: float = 0.4,
    size: int | tuple[int, int] = 40,
    *,
    shape: Outline = "square",
    source: ArrayLike | None = None,
) -> Noisy:
    """Cover a patch with a piece from a random place in one of `source`, by default `images`."""
    images = _stack(images)
    source = images if source is None else _stack(source).astype(images.dtype)
    if source.shape[1:] != images.shape[1:]:
        raise InputError(f"source must hold images of {images.shape[1:]}, not {source.shape[1:]}")
    choose, place, cut = jax.random.split(key, 3)
    patches = _patches(place, **_patch_options(images, size, shape))
    cover = _pieces(cut, source, n=len(images))
    return _apply(images, _choose(choose, images, fraction), patches, cover)


def salt_and_pepper(
    key: Array,
    images: ArrayLike,
    fraction: float = 1.0,
    density: ArrayLike = 0.1,
    *,
    kind: Kind = "binary",
    value_range: Range = None,
) -> Noisy:
    """Set a `density` of the pixels, in a `fraction` of the images, to either end of the range."""
    images = checks.floats(images, "images")
    density = checks.number(density, "density", images.dtype, most=1)
    choose, place, fill = jax.random.split(key, 3)
    pixels = jax.random.bernoulli(place, density, images.shape[:3])
    cover = _fill(fill, images, _ends(value_range, images), None, kind=_kind(kind))
    return _apply(images, _choose(choose, images, fraction), pixels, cover)


def dead_lines(
    key: Array,
    images: ArrayLike,
    fraction: float = 0.4,
    lines: int = 4,
    *,
    kind: Kind = "black",
    value_range: Range = None,
) -> Noisy:
    """Overwrite `lines` whole rows or columns in a `fraction` of the images."""
    images = _stack(images)
    n, h, w = images.shape[:3]
    checks.count(lines, "lines", most=h + w, limit="the rows and columns")
    choose, place, fill = jax.random.split(key, 3)
    order = jax.random.permutation(place, jnp.tile(jnp.arange(h + w), (n, 1)), 1, independent=True)
    dead = order < lines
    cover = _fill(fill, images, _ends(value_range, images), None, kind=_kind(kind))
    pixels = dead[:, :h, None] | dead[:, None, h:]
    return _apply(images, _choose(choose, images, fraction), pixels, cover)


def replace(
    key: Array,
    images: ArrayLike,
    fraction: float = 0.2,
    *,
    labels: Any = None,
    per_class: int | None = None,
    kind: Kind = "uniform",
    value_range: Range = None,
) -> Noisy:
    """Replace a `fraction` of the samples, or `per_class` of each of `labels`, by pure noise."""
    images = checks.floats(images, "images")
    choose, fill = jax.random.split(key)
    if per_class is None and labels is None:
        chosen = _choose(choose, images, fraction)
    elif labels is None:
        raise InputError("per_class needs labels")
    else:
        (classes,) = checks.classes(labels=(labels, len(images)))
        if per_class is None:
            ordered = jnp.sort(classes)
            sizes = jnp.searchsorted(ordered, classes, "right") - jnp.searchsorted(ordered, classes)
            quota = jnp.round(_share(fraction) * sizes)
        else:
            quota = jnp.asarray(checks.count(per_class, "per_class", least=0))
        chosen = ranks_in_class(choose, classes) < quota
    cover = _fill(fill, images, _ends(value_range, images), None, kind=_kind(kind))
    return _apply(images, chosen, chosen, cover)


def add_dummies(
    key: Array,
    images: ArrayLike,
    fraction: float = 0.4,
    *,
    kind: Kind = "binary",
    value_range: Range = None,
) -> Noisy:
    """Append `fraction` times as many samples of pure noise."""
    images = checks.floats(images, "images")
    n, extra = len(images), round(_share(fraction, most=np.inf) * len(images))
    ends = _ends(value_range, images)
    dummies = _fill(key, images, ends, None, kind=_kind(kind), n=extra)
    return jnp.concatenate([images, dummies]), jnp.arange(n + extra) >= n


@compiled
def ranks_in_class(key: Array, classes: Array) -> Array:
    """Number the members of each class 0, 1, ... in a random order."""
    n = len(classes)
    order = jnp.lexsort((jax.random.permutation(key, n), classes))
    first = jnp.searchsorted(classes[order], classes[order])
    return jnp.zeros(n, first.dtype).at[order].set(jnp.arange(n, dtype=first.dtype) - first)


def _stack(images: ArrayLike) -> Array:
    images = checks.floats(images, "images")
    if images.ndim not in (3, 4):
        raise InputError(f"images must have shape (n, h, w) or (n, h, w, c), not {images.shape}")
    return images


def _kind(kind: str) -> str:
    return checks.choice(kind, "kind", ("binary", "uniform", *_LEVELS))


def _share(fraction: float, most: float = 1) -> float:
    if checks.is_traced(fraction):
        raise TypeError("fraction fixes a count, so it must be static under jit and vmap")
    return float(checks.number(fraction, "fraction", np.float64, most=most))


def _ends(value_range: Range, images: Array) -> Array | None:
    if value_range is None:
        return None
    ends = checks.array(value_range, "value_range", images.dtype, (2,))
    if not checks.is_traced(ends) and ends[0] > ends[1]:
        raise InputError(f"value_range must be (low, high), not {value_range}")
    return ends


def _choose(key: Array, images: Array, fraction: float) -> Array:
    return jax.random.permutation(key, len(images)) < round(_share(fraction) * len(images))


def _patch_options(images: Array, size: Any, shape: str) -> dict[str, Any]:
    height, width = size if isinstance(size, tuple | list) else (size, size)
    sides = (
        checks.count(height, "size", most=images.shape[1], limit="the image height"),
        checks.count(width, "size", most=images.shape[2], limit="the image width"),
    )
    outline = checks.choice(shape, "shape", ("square", "disc"))
    return {"stack": images.shape[:3], "sides": sides, "outline": outline}


@compiled
def _patches(key: Array, *, stack: tuple[int, ...], sides: tuple[int, int], outline: str) -> Array:
    def offsets(key: Array, length: int, side: int) -> Array:  # -1 to 1 inside the patch
        corner = jax.random.randint(key, (stack[0], 1), 0, length - side + 1)
        return (2 * (jnp.arange(length)[None] - corner) + 1 - side) / side

    down, across = map(offsets, jax.random.split(key), stack[1:], sides)
    y, x = down[:, :, None] ** 2, across[:, None] ** 2
    return (y + x if outline == "disc" else jnp.maximum(y, x)) < 1


@compiled
def _pieces(key: Array, source: Array, *, n: int) -> Array:
    pick, move = jax.random.split(key)
    sides = jnp.array([source.shape[1:3]])
    shifts = jax.random.randint(move, (n, 2), sides // 4, sides - sides // 4)
    donors = source[jax.random.randint(pick, (n,), 0, len(source))]
    return jax.vmap(lambda image, shift: jnp.roll(image, shift, (0, 1)))(donors, shifts)


@compiled
def _fill(
    key: Array, images: Array, ends: Array | None, sigma: Array | None, *, kind: str, n: int = -1
) -> Array:
    low, high = (images.min(), images.max()) if ends is None else ends
    shape, dtype = (len(images) if n < 0 else n, *images.shape[1:]), images.dtype
    if kind == "binary":
        words = jax.random.bits(key, (*shape[:-1], -(-shape[-1] // 32), 1), jnp.uint32)
        bits = words >> jnp.arange(32, dtype=jnp.uint32).reshape((1,) * len(shape) + (32,)) & 1
        cover = jnp.where(bits.reshape(*shape[:-1], -1)[..., : shape[-1]] > 0, high, low)
    else:
        level = jax.random.uniform(key, shape, dtype) if kind == "uniform" else _LEVELS[kind]
        cover = jnp.broadcast_to(low + level * (high - low), shape)
    if sigma is None:
        return cover

    def grainy() -> Array:
        grain = jax.random.normal(jax.random.fold_in(key, 1), shape, dtype)
        return jnp.clip(cover + sigma * grain, low, high)

    return lax.cond(sigma > 0, grainy, lambda: cover)


@compiled
def _apply(images: Array, chosen: Array, pixels: Array, cover: Array) -> Noisy:
    return jnp.where(per_sample(chosen, images) & per_sample(pixels, images), cover, images), chosen

"""Argument checks. Shapes are always checked, and values whenever they are concrete."""

import math
import numbers
from collections.abc import Collection, Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from rjax.core.errors import InputError
from rjax.core.host import aligned, reshaped

_GLANCED_SAMPLES = 64  # enough to see how far a column varies
_LEAST_LEVELS = 64  # with fewer distinct values left, rounding shows in a column's variance
_NEGLIGIBLE = 1e-4  # a column that varies this much less than another carries no component


def is_traced(tree: Any) -> bool:
    """Whether any leaf has no value yet, as under `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def floats(x: Any, name: str, *, finite: bool = True) -> Array:
    """`x` as a non-empty float array. NumPy input stays on the host until a fit needs it.

    Masked values are gaps: NaN if those are allowed, and otherwise refused like NaN.
    """
    titles = column_titles(x)
    if not isinstance(x, jax.Array):
        x = jnp.asarray(x) if is_traced(x) else _numbers(x, name)
    if x.dtype.kind == "c":
        raise InputError(f"{name} must hold real numbers, not {x.dtype}")
    if x.size == 0 or x.ndim == 0:
        raise InputError(f"{name} must hold at least one sample, but has shape {x.shape}")
    floating = jnp.issubdtype(x.dtype, jnp.floating)
    dtype = jnp.promote_types(x.dtype, np.float32) if floating else float
    dtype = jax.dtypes.canonicalize_dtype(dtype)
    if isinstance(x, np.ndarray) and x.dtype != dtype:
        if x.itemsize >= dtype.itemsize:
            _require_resolved(x, dtype, name, titles)
        x = aligned(x, dtype)
    elif x.dtype != dtype:
        x = x.astype(dtype)
    if finite and floating and not is_traced(x):
        _require_finite(x, name, titles)
    return cast(Array, x)


def column_titles(x: Any) -> tuple[str, ...] | None:
    """The titles of a DataFrame's columns, if they are text."""
    titles = tuple(x.columns if hasattr(x, "iloc") and x.ndim == 2 else ())
    return titles if titles and all(isinstance(title, str) for title in titles) else None


def _numbers(x: Any, name: str) -> np.ndarray:
    try:
        if np.ma.is_masked(x):
            return x.astype(np.result_type(x.dtype, np.float32)).filled(np.nan)
        array = np.asarray(x)
        if array.dtype.kind == "O" and hasattr(x, "to_numpy"):  # pandas' own kind of gap
            return x.to_numpy(float, na_value=np.nan)
        return array.astype(float) if array.dtype.kind in "OSU" else array
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a dense array of numbers: {error}") from None


def _place(index: Sequence[int], titles: tuple[str, ...] | None) -> str:
    """Where a value stands within its sample."""
    if len(index) == 1:
        return f"column {titles[index[0]]!r}" if titles else f"column {index[0]}"
    return f"position {tuple(map(int, index))}"


def _require_resolved(
    x: np.ndarray, dtype: np.dtype, name: str, titles: tuple[str, ...] | None
) -> None:
    """Refuse to round away how a column varies, as float32 would do to timestamps."""
    if x.ndim < 2:
        return
    with np.errstate(all="ignore"):
        glance = x[:: math.ceil(len(x) / _GLANCED_SAMPLES)].astype(float)
        spread, size = np.ptp(glance, 0), abs(glance).max(0)
        coarse = spread < _LEAST_LEVELS * np.spacing(size.astype(dtype))
        lost = (
            coarse & (spread > _NEGLIGIBLE * np.fmax.reduce(spread, None)) & (spread > 1e-13 * size)
        )
        lost &= (glance.astype(dtype) != glance).any(0)
    if lost.any():
        index = np.unravel_index(lost.argmax(), lost.shape)
        raise InputError(
            f"{name}: {_place(index, titles)} varies by {spread[index]:.3g} around "
            f"{size[index]:.3g}, which {dtype} would round away. Subtract the offset first, or "
            'work in float64 with jax.config.update("jax_enable_x64", True)'
        )


def _require_finite(x: Any, name: str, titles: tuple[str, ...] | None) -> None:
    if isinstance(x, jax.Array) and [device.platform for device in x.devices()] != ["cpu"]:
        with jax.ensure_compile_time_eval():  # look where the data lies
            if jnp.isfinite(x).all():
                return
        if not x.is_fully_addressable:
            raise InputError(f"{name} holds NaN or infinity (as {x.dtype})")
    values = np.asarray(x)
    with np.errstate(all="ignore"):
        flat = values.ravel("K")
        if math.isfinite(np.einsum("i->", flat)) or (valid := np.isfinite(values)).all():
            return
    sample, *index = np.unravel_index(valid.argmin(), valid.shape)
    where = f" at {_place(index, titles)}" if index else ""
    raise InputError(
        f"{name}: sample {sample} holds NaN or infinity (as {x.dtype}), or a masked value{where}. "
        "Gaps can be filled first with rjax.repair"
    )


def images(x: Any, k: int) -> Array:
    """A stack of grey images with room for `k` components."""
    stack = floats(x, "images")
    if stack.ndim != 3:
        hint = "average the colour channels" if stack.ndim > 3 else "one image is images[None]"
        raise InputError(f"images must have shape (n, h, w), not {stack.shape}: {hint}")
    count(k, "k", most=stack.shape[2], limit="the image width")
    return stack


def table(x: Any, name: str = "data") -> Array:
    """Samples in rows; images are flattened."""
    samples = floats(x, name)
    if samples.ndim < 2:
        raise InputError(f"{name} must have shape (n, features) or (n, h, w), not {samples.shape}")
    return reshaped(samples, len(samples), -1)


def vectors(x: Any, k: int) -> Array:
    """Samples in rows, with room for `k` components."""
    samples = table(x)
    count(k, "k", most=samples.shape[1], limit="the number of features")
    return samples


def count(value: Any, name: str, *, least: int = 1, most: float = math.inf, limit: str = "") -> int:
    """A whole number that fixes a shape."""
    if is_traced(value):
        raise TypeError(f"{name} fixes a shape, so it must be static under jit and vmap")
    if isinstance(value, np.ndarray | jax.Array) and value.ndim == 0:
        value = value.item()
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not whole or not least <= value <= most:
        allowed = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        reason = f" ({limit})" if limit else ""
        raise InputError(f"{name} must be a whole number {allowed}{reason}, not {value!r}")
    return int(value)


def number(
    value: Any,
    name: str,
    dtype: DTypeLike,
    *,
    least: float = 0,
    most: float = math.inf,
    positive: bool = False,
    shape: tuple[int, ...] = (),
) -> Array:
    """A continuous option as an array of `shape`, so that no spelling of it recompiles."""
    traced = is_traced(value)
    array = jnp.asarray(value) if traced else _numbers(value, name)
    if array.shape not in ((), shape):
        allowed = f"one number or have shape {shape}" if shape else "one number"
        raise InputError(f"{name} must be {allowed}, but has shape {array.shape}")
    if traced:
        return jnp.broadcast_to(array.astype(dtype), shape)
    valid = np.isfinite(array) & (array > 0 if positive else array >= least) & (array <= most)
    if not valid.all():
        lower = f" and at least {least}" if least > -math.inf else ""
        lower = " and above 0" if positive else lower
        upper = f" and at most {most}" if most < math.inf else ""
        raise InputError(f"{name} must be finite{lower}{upper}, not {array[~valid][0]}")
    return cast(Array, np.full(shape, array, dtype))


def array(value: Any, name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> Array:
    """A finite array of exactly this shape."""
    values = floats(value, name)
    if values.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {values.shape}")
    return values.astype(dtype)


def weights(value: Any, samples: Array) -> Array | None:
    """One non-negative weight per sample, not all zero."""
    if value is None:
        return None
    if isinstance(value, jax.Array) and not is_traced(value) and not value.is_fully_addressable:
        return value.astype(samples.dtype)
    array = number(value, "weights", samples.dtype, shape=samples.shape[:1])
    if not is_traced(array) and not array.any():
        raise InputError("weights must not all be zero")
    return array


def choice(value: Any, name: str, allowed: Collection[str]) -> str:
    """One of a few names."""
    if not isinstance(value, str) or value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value


def stopping(tolerance: Any, max_iterations: Any, like: Array) -> Array:
    """Check both stopping options, and return the tolerance as an array."""
    count(max_iterations, "max_iterations")
    return number(tolerance, "tolerance", like.dtype)


def mask(value: Any, name: str, shape: tuple[int, ...]) -> Array:
    """Booleans of exactly this shape."""
    flags = value if isinstance(value, jax.Array) else np.asarray(value)
    if flags.dtype != bool or flags.shape != shape:
        found = f"{flags.dtype} of shape {flags.shape}"
        raise InputError(f"{name} must be booleans of shape {shape}, not {found}")
    return cast(Array, flags)


def classes(**labelled: tuple[Any, int]) -> list[Array]:
    """Number the classes alike in several `name=(labels, count)`. Traced ones stay as they are."""
    traced = is_traced(labelled)
    arrays = [(jnp if traced else np).asarray(labels) for labels, _ in labelled.values()]
    for (name, (_, n)), labels in zip(labelled.items(), arrays, strict=True):
        if labels.shape != (n,):
            raise InputError(f"{name} must hold one label for each of {n} samples: {labels.shape}")
    if traced:
        return arrays
    codes = np.unique(np.concatenate(arrays), return_inverse=True)[1].astype(np.int32)
    return [
        jax.device_put(part) for part in np.split(codes, np.cumsum([len(a) for a in arrays])[:-1])
    ]

"""Argument checks. Shapes are always checked, and values whenever they are concrete."""

import math
import numbers
from collections.abc import Collection
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import AxisType, NamedSharding
from jax.typing import DTypeLike

from rjax.core.errors import InputError


def is_traced(tree: Any) -> bool:
    """Whether any leaf has no value yet, as under `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def floats(x: Any, name: str, *, finite: bool = True) -> Array:
    """`x` as a non-empty float array. NumPy input stays on the host until a fit needs it."""
    if not isinstance(x, jax.Array):
        x = jnp.asarray(x) if is_traced(x) else _numbers(x, name)
    if jnp.iscomplexobj(x):
        raise InputError(f"{name} must hold real numbers, not {x.dtype}")
    if x.size == 0 or x.ndim == 0:
        raise InputError(f"{name} must hold at least one sample, but has shape {x.shape}")
    floating = jnp.issubdtype(x.dtype, jnp.floating)
    dtype = jnp.promote_types(x.dtype, np.float32) if floating else float
    dtype = jax.dtypes.canonicalize_dtype(dtype)
    if x.dtype != dtype:
        with np.errstate(over="ignore"):
            x = x.astype(dtype)
    if is_traced(x):
        return cast(Array, x)
    x = _automatically_sharded(x)
    if finite and floating:
        _require_finite(x, name)
    return cast(Array, x)


def _numbers(x: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(x)
        return array.astype(float) if array.dtype.kind in "OSU" else array
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a dense array of numbers: {error}") from None


def _automatically_sharded(x: Any) -> Any:
    """Relabel a mesh's explicit axes as automatic, so that XLA places the sums. Nothing moves."""
    sharding = getattr(x, "sharding", None)
    if isinstance(sharding, NamedSharding) and sharding.mesh.explicit_axes:
        mesh = sharding.mesh.update(axis_types=(AxisType.Auto,) * len(sharding.mesh.axis_names))
        return jax.device_put(x, NamedSharding(mesh, sharding.spec))
    return x


def _require_finite(x: Any, name: str) -> None:
    axes = tuple(range(1, x.ndim))
    if isinstance(x, jax.Array) and [device.platform for device in x.devices()] != ["cpu"]:
        with jax.ensure_compile_time_eval():  # look where the data lies
            valid = jnp.isfinite(x).all(axes)
            first = None if valid.all() else int(valid.argmin())
    else:
        values = np.asarray(x)
        clean = math.isfinite(values.min()) and math.isfinite(values.max())
        first = None if clean else int(np.isfinite(values).all(axes).argmin())
    if first is not None:
        raise InputError(f"{name}: sample {first} holds NaN or infinity (as {x.dtype})")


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
    return samples.reshape(len(samples), -1)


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
        lower = " and above 0" if positive else f" and at least {least}" * (least > -math.inf)
        upper = f" and at most {most}" * (most < math.inf)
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
        return _automatically_sharded(value).astype(samples.dtype)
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
    return [jnp.asarray(part) for part in np.split(codes, np.cumsum([len(a) for a in arrays])[:-1])]

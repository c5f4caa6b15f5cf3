"""Arrays in the host's memory, which NumPy and JAX's CPU device can share without a copy."""

import math
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.typing import DTypeLike

_ALIGNMENT = 64  # bytes. XLA copies a NumPy array that starts anywhere else
_HUGE = 2**22  # bytes, from which NumPy asks for huge pages


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An uninitialised array that XLA can use where it lies."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


def aligned(x: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """`x` in `dtype`, copied only if XLA could not use it where it lies."""
    if x.dtype == dtype and x.flags.c_contiguous and x.ctypes.data % _ALIGNMENT == 0:
        return x
    copy = aligned_empty(x.shape, dtype)
    with np.errstate(over="ignore"):
        np.copyto(copy, x, casting="unsafe")
    return copy


def shareable(arrays: tuple[Any, ...]) -> list[Any]:
    """Align the large NumPy arrays. NumPy asks for huge pages, so its copy beats XLA's own."""
    return [
        aligned(x, x.dtype) if isinstance(x, np.ndarray) and x.nbytes >= _HUGE and _on_cpu() else x
        for x in arrays
    ]


def _on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def is_on_host(tree: Any) -> bool:
    """Whether every array has its value in the host's memory, and JAX would compute there."""
    arrays = [leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.Array)]
    return _on_cpu() and all(
        not isinstance(array, jax.core.Tracer) and len(array.sharding.device_set) == 1
        for array in arrays
    )


def reshaped(x: Array, *shape: int) -> Array:
    """`x.reshape(shape)`, as a view where JAX would compile a program and copy."""
    if isinstance(x, jax.Array) and is_on_host(x) and not x.committed:
        x = np.asarray(x)  # type: ignore[assignment]
    return x.reshape(shape)

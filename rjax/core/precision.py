"""The precision in which the estimators and the command line work."""

from contextlib import AbstractContextManager

import jax
import numpy as np
from jax.typing import DTypeLike

_WITHOUT_FLOAT64 = ("tpu", "metal")


def has_float64() -> bool:
    """Whether the device that a fit would run on can compute in float64."""
    device = jax.config.values["jax_default_device"] or jax.default_backend()
    return getattr(device, "platform", device).lower() not in _WITHOUT_FLOAT64


def precision_of(*dtypes: DTypeLike) -> AbstractContextManager[None]:
    """A context in which JAX works in float64 if any dtype is that and the device has it."""
    double = any(np.dtype(dtype).kind == "f" and np.dtype(dtype).itemsize >= 8 for dtype in dtypes)
    return jax.enable_x64(double and has_float64())

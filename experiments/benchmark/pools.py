"""Giving the NumPy peers their best speed. Their scripts import this, so it imports no JAX."""

from collections.abc import Callable
from typing import Any

import scipy.linalg  # noqa: F401  # only libraries that are loaded can be found
from threadpoolctl import ThreadpoolController

_POOLS = ThreadpoolController()
_SCIPY_BLAS = _POOLS.select(
    filepath=[p["filepath"] for p in _POOLS.info() if "scipy.libs" in p["filepath"]]
)


def alone(function: Callable[..., Any], data: Any, *options: Any) -> Any:
    """NumPy and SciPy each bring a pool of threads. On small matrices the two only collide."""
    with _SCIPY_BLAS.limit(limits=1 if min(len(data), data[0].shape[-1]) < 2000 else None):
        return function(data, *options)

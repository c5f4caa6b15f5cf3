"""Giving the NumPy peers their best speed. Their scripts import this, so it imports no JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import scipy.linalg  # noqa: F401  # only libraries that are loaded can be found
from threadpoolctl import ThreadpoolController

_POOLS = ThreadpoolController().select(user_api="blas")
_SCIPY_BLAS = _POOLS.select(
    filepath=[p["filepath"] for p in _POOLS.info() if "scipy.libs" in p["filepath"]]
)
_LARGE = 2000  # rows and columns, from which a factorisation needs SciPy's threads


def alone(function: Callable[..., Any], data: Any, *options: Any) -> Any:
    """NumPy and SciPy each bring a pool of threads. On small matrices the two only collide."""
    with _SCIPY_BLAS.limit(limits=1 if min(len(data), data[0].shape[-1]) < _LARGE else None):
        return function(data, *options)


def on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """Without any BLAS threads."""
    with _POOLS.limit(limits=1):
        return function(*arguments)


def threadings(function: Callable[..., Any], *arguments: Any) -> dict[str, Callable[[], Any]]:
    """Both, for the benchmark to take the faster."""
    return {
        "NumPy": partial(alone, function, *arguments),
        "NumPy, 1 thread": partial(on_one_thread, function, *arguments),
    }

"""Keeping LAPACK's threads out of XLA's way on a CPU.

JAX takes LAPACK from SciPy. After even a tiny factorisation its workers spin for a tenth of a
second, on the cores that XLA needs for the next product.
"""

import functools
import threading
from typing import Any, cast

import jax
from threadpoolctl import ThreadpoolController

from rjax.core.checks import is_traced
from rjax.core.jit import Function

_MOST_SAMPLES = 1500  # with more, a factorisation can be large enough to repay its threads
_LEAST_VALUES = 2**18  # with fewer, XLA keeps to one core anyway
_limiting = threading.Lock()  # or one thread could restore another's limit


def sparing_threads(function: Function) -> Function:
    """Outside tracing, run LAPACK on one thread for the length of the call."""

    @functools.wraps(function)
    def call(*arrays: Any, **options: Any) -> Any:
        samples = jax.tree.leaves(arrays)[0]
        suits = len(samples) <= _MOST_SAMPLES and samples.size >= _LEAST_VALUES
        if not suits or is_traced(arrays) or not _limiting.acquire(blocking=False):
            return function(*arrays, **options)
        try:
            with _blas().limit(limits=1):
                return jax.block_until_ready(function(*arrays, **options))
        finally:
            _limiting.release()

    return cast(Function, call)


@functools.cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # only libraries that are loaded can be found

    return ThreadpoolController().select(user_api="blas")

"""Keeping LAPACK's threads out of XLA's way on a CPU.

JAX takes LAPACK from SciPy. After even a tiny factorisation its workers spin for a tenth of a
second, on the cores that XLA needs for the next product.
"""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
from jax import Array
from threadpoolctl import ThreadpoolController

from rjax.core.jit import is_eager

_MOST_SAMPLES = 1500  # with more, a factorisation can be large enough to repay its threads
_LEAST_VALUES = 2**15  # with fewer, XLA keeps to one core anyway
_limiting = threading.Lock()  # or one thread could restore another's limit


@contextmanager
def blas_thread_limit(samples: Array) -> Iterator[Callable[[Any], Any]]:
    """Hold BLAS to one thread for a mid-sized job on the CPU, and then put it back.

    Yields a function to pass the job's result through, which waits for it if the limit is on.
    """
    suits = len(samples) <= _MOST_SAMPLES and samples.size >= _LEAST_VALUES
    suits = suits and is_eager() and jax.default_backend() == "cpu"
    if not suits or not _limiting.acquire(blocking=False):
        yield lambda result: result
        return
    try:
        with _blas().limit(limits=1):
            yield jax.block_until_ready
    finally:
        _limiting.release()


@functools.cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # only libraries that are loaded can be found

    return ThreadpoolController().select(user_api="blas")

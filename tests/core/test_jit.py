import gc
import sys
from pathlib import Path

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import rjax
from rjax.core import host, jit
from rjax.core.components import Components
from rjax.core.threads import blas_thread_limit
from tests.helpers import compilations, stack

on_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="this concerns only a CPU")


def test_programs_are_freed_past_the_bound_and_the_users_are_kept():
    own = jax.jit(lambda x: x + 1)
    own(np.ones(3, np.float32))
    double = jit.compiled(lambda x: 2 * x)

    def programs_after(sizes):
        for size in sizes:
            double(np.ones(size, np.float32))
        gc.collect()
        return len(jax.extend.backend.get_backend().live_executables())

    full = programs_after(range(1, jit.MOST_PROGRAMS + 1))
    assert programs_after(range(1000, 1020)) <= full
    with compilations() as seen:
        own(np.ones(3, np.float32))
    assert not seen


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits memory mappings")
def test_a_loop_over_300_shapes_stays_within_the_limit_on_mappings():
    def mappings_after(counts):
        for n in counts:
            assert rjax.pca2d(stack(0, (n, 2, 3)), 2).info.converged
        gc.collect()
        return Path("/proc/self/maps").read_bytes().count(b"\n")

    full = mappings_after(range(3, 103))
    assert mappings_after(range(103, 303)) < full + 1000


def test_jax_still_tells_an_outermost_call_from_a_traced_one():
    seen = []
    for transform in (jax.jit, jax.vmap, jax.jacrev):
        transform(lambda x: seen.append(jit.is_eager()) or x)(jnp.ones(1))
    assert jit.is_eager()
    assert seen == [False] * 3


@on_cpu
def test_xla_still_knows_the_compiler_options():
    lowered = jax.jit(jnp.sin).lower(1.0)
    assert lowered.compile(jit._cpu_options(0))(0.0) == 0
    with pytest.raises(Exception, match="option"):
        lowered.compile({"xla_cpu_no_such_thing": True})


@on_cpu
def test_xla_still_uses_an_aligned_array_where_it_lies():
    array = host.aligned(np.arange(2**16), np.float32)
    assert jax.device_put(array).unsafe_buffer_pointer() == array.ctypes.data


@on_cpu
def test_the_blas_limit_reaches_jaxs_lapack_and_is_put_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    rjax.pca2d(stack(), 3)
    assert "scipy.linalg.cython_lapack" in sys.modules
    with threadpool_limits(2, "blas"):
        with blas_thread_limit(np.ones((200, 32, 32))):
            assert threads() == {1}
        assert threads() == {2}


@pytest.mark.parametrize("shape", [(200, 32, 32), (400, 112, 92), (20, 10304), (4000, 10304)])
def test_25_values_of_k_need_at_most_three_widths(shape):
    samples = jax.ShapeDtypeStruct(shape, np.float32)
    widths = [Components.of(k, samples).width for k in range(1, 26)]
    assert len(set(widths)) <= 3
    assert all(width >= k for k, width in enumerate(widths, 1))

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np

from rjax.core.programs import factorises_batches, largest_array, thread_safe
from tests.helpers import compilations

MATRICES = np.random.default_rng(0).normal(size=(100, 32, 32)).astype(np.float32)


def diagonalise(x):
    def step(_, x):
        mixed = jnp.tanh(x.reshape(-1, 32) @ x.reshape(-1, 32)[:32]).reshape(x.shape)
        return jnp.linalg.eigh(mixed @ mixed.mT)[1]

    return jax.lax.fori_loop(0, 2, step, x)


def test_a_batched_factorisation_is_found_inside_a_loop():
    assert factorises_batches(jax.make_jaxpr(diagonalise)(MATRICES))
    assert not factorises_batches(jax.make_jaxpr(diagonalise)(MATRICES[0]))


def test_the_largest_array_may_be_an_inner_one():
    program = jax.make_jaxpr(jax.jit(lambda x: jnp.outer(x, x).sum()))(np.ones(50, np.float32))
    assert largest_array(program) == 4 * 50**2


def test_threads_share_one_compilation_and_do_not_deadlock():
    traces = []

    def counted(x):
        traces.append(x.shape)
        return diagonalise(x)

    options = {"xla_backend_optimization_level": 0}
    shared = thread_safe(jax.jit(counted, compiler_options=options))
    with compilations() as seen, ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda x: np.asarray(shared(x)), [MATRICES] * 9))
    assert len(traces) == len(seen) == 1
    assert all(np.array_equal(result, results[0]) for result in results)

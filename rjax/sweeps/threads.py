"""Small jobs on a few threads. XLA and NumPy release the GIL, also while XLA compiles."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import jax

Result = TypeVar("Result")
_MOST_THREADS = 4  # beyond that they queue for the GIL


def as_completed(jobs: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """The jobs' results as they come. Only a few jobs run ahead of the caller."""
    # The spare thread keeps a core busy while another waits for a program that two methods share.
    threads = min((os.cpu_count() or 1) + 1, _MOST_THREADS)
    x64 = jax.config.values["jax_enable_x64"]

    def run(job: Callable[[], Any]) -> Any:
        with jax.enable_x64(x64):
            return job()

    pool, waiting = ThreadPoolExecutor(threads, "rjax-sweep"), iter(jobs)
    try:
        # JAX's context managers hold in one thread only. Under any other, stay in this one.
        if pool.submit(run, lambda: jax.config.values).result() != jax.config.values:
            yield from (job() for job in waiting)
        running = {pool.submit(run, job) for job in itertools.islice(waiting, 2 * threads)}
        while running:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in done)
            running |= {pool.submit(run, job) for job in itertools.islice(waiting, len(done))}
    finally:
        pool.shutdown(cancel_futures=True)

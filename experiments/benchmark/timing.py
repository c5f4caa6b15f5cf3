"""Measuring one case: cold and warm seconds, peak memory, and the same for its peer."""

import contextlib
import gc
import threading
import time
import tracemalloc
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.extend
import numpy as np
import psutil

Call = Callable[[], Any]
_ROUND_SECONDS, _ROUNDS = 0.1, 5
_CASE_SECONDS = 12  # no further round starts after this long
_EQUAL = 0.999  # the least quality, relative to the best peer's, at which a peer may compete


class Case(NamedTuple):
    """`quality` scores a result of either side, higher being better. `steps` counts our steps."""

    feature: str
    interface: str
    ours: Call
    peers: Mapping[str, Call]
    quality: Callable[[Any], float] | None = None
    steps: Callable[[Any], int] | None = None


def measure(case: Case) -> dict[str, Any]:
    """Time ours and its fastest equally accurate peer in alternating rounds."""
    jax.clear_caches()
    gc.collect()
    cold, _ = _timed(case.ours)
    in_child = case.interface == "CLI"
    result, megabytes = _watched(case.ours, in_child)
    megabytes += _compiled_megabytes()
    trials = {name: _watched(peer, in_child) for name, peer in case.peers.items()}
    qualities = {name: case.quality(t[0]) if case.quality else 1.0 for name, t in trials.items()}
    best = max(qualities.values())
    equals = [name for name in trials if qualities[name] >= _EQUAL * best]
    peer = equals[0]
    if len(equals) > 1:
        peer = min(equals, key=lambda name: np.median(_round(case.peers[name])))
    ours, theirs = [], []
    for _ in range(_ROUNDS):
        ours += _round(case.ours)
        theirs += _round(case.peers[peer])
        if sum(ours) + sum(theirs) > _CASE_SECONDS:
            break
    return {
        "cold s": cold,
        "warm s": np.median(ours),
        "MB": megabytes,
        "steps": case.steps(result) if case.steps else None,
        "peer": peer,
        "peer s": np.median(theirs),
        "peer MB": trials[peer][1],
        "speed-up": np.median(theirs) / np.median(ours),
        "quality": case.quality(result) / qualities[peer] if case.quality else None,
    }


def bandwidth(size: int) -> float:
    """The GB/s at which BLAS, on all cores, reads a float32 matrix of `size` bytes."""
    matrix, vector = np.ones((size // 4096, 1024), np.float32), np.ones(1024, np.float32)
    return matrix.nbytes / np.median(_round(lambda: matrix @ vector)) / 1e9


def _timed(call: Call) -> tuple[float, Any]:
    start = time.perf_counter()
    result = jax.block_until_ready(call())
    return time.perf_counter() - start, result


def _round(call: Call) -> list[float]:
    time.sleep(0.12)  # until the other side's idle threads have stopped spinning
    times = [_timed(call)[0]]
    while sum(times) < _ROUND_SECONDS and len(times) < 200:
        times.append(_timed(call)[0])
    return times


def _watched(call: Call, in_child: bool) -> tuple[Any, float]:
    """A result, and the peak of Python's and NumPy's allocations, or of a child process, in MB.

    Watching slows a call down, so this one is never timed.
    """
    done, children = threading.Event(), [0]

    def watch() -> None:
        while in_child and not done.wait(0.02):
            with contextlib.suppress(psutil.Error):
                children.extend(child.memory_info().rss for child in psutil.Process().children())

    (watcher := threading.Thread(target=watch)).start()
    tracemalloc.start()
    try:
        result = jax.block_until_ready(call())
        own = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        done.set()
        watcher.join()
    return result, max(own, *children) / 1e6


def _compiled_megabytes() -> float:
    """The scratch space and results of the largest live program."""
    programs = jax.extend.backend.get_backend().live_executables()
    stats = [program.get_compiled_memory_stats() for program in programs]
    return max((s.temp_size_in_bytes + s.output_size_in_bytes for s in stats), default=0) / 1e6

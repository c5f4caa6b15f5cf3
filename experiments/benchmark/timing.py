"""Measuring one case: the first call, then warm calls in turn with the fastest equal peer."""

import gc
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

Call = Callable[[], Any]
_ROUND_SECONDS, _ROUNDS = 0.05, 3
_CASE_SECONDS = 2.5  # no further round starts after this long
_SPIN_SECONDS = 0.12  # until the other side's idle BLAS threads have stopped spinning
_EQUAL = 0.999  # the least quality, relative to the best peer's, at which a peer may compete


class Case(NamedTuple):
    """`quality` is one function that scores a result of either side, higher being better."""

    feature: str
    ours: Call
    peers: Mapping[str, Call]
    quality: Callable[[Any], float] | None = None


def measure(case: Case) -> dict[str, Any]:
    """Seconds for a first call and a warm one, and how the peer compares."""
    jax.clear_caches()
    gc.collect()
    cold, result = _timed(case.ours)
    judge = case.quality or (lambda _: 1.0)
    trials = {name: _round(peer) for name, peer in case.peers.items()}
    qualities = {name: judge(trial.result) for name, trial in trials.items()}
    equals = [name for name in trials if qualities[name] >= _EQUAL * max(qualities.values())]
    peer = min(equals, key=lambda name: np.median(trials[name].seconds))
    ours, theirs = _round(case.ours).seconds, trials[peer].seconds
    for _ in range(_ROUNDS - 1):
        if sum(ours) + sum(theirs) < _CASE_SECONDS:
            theirs += _round(case.peers[peer]).seconds
        if sum(ours) < _CASE_SECONDS / 2:
            ours += _round(case.ours).seconds
    return {
        "cold s": cold,
        "warm s": np.median(ours),
        "peer": peer,
        "peer s": np.median(theirs),
        "speed-up": np.median(theirs) / np.median(ours),
        "quality": judge(result) / qualities[peer] if case.quality else np.nan,
    }


class _Round(NamedTuple):
    seconds: list[float]
    result: Any


def _timed(call: Call) -> tuple[float, Any]:
    start = time.perf_counter()
    result = jax.block_until_ready(call())
    return time.perf_counter() - start, result


def _round(call: Call) -> _Round:
    time.sleep(_SPIN_SECONDS)
    seconds: list[float] = []
    while sum(seconds) < _ROUND_SECONDS:
        taken, result = _timed(call)
        seconds.append(taken)
    return _Round(seconds, result)

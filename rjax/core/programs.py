"""What a traced program holds, and how threads can share a compiled one on a CPU."""

import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Primitive

_FACTORISATIONS = {p for p in vars(jax.lax.linalg).values() if isinstance(p, Primitive)}
# jaxlib factorises a batch of matrices on XLA's threads, and blocks one of them to wait. Two
# programs that do so at once can block them all, for good.
FACTORISING = threading.RLock()


def equations(jaxpr: Jaxpr | ClosedJaxpr) -> Iterator[JaxprEqn]:
    """Every operation of a program, with those inside its loops, branches and calls."""
    for equation in jaxpr.eqns:
        yield equation
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple) else [value]:
                if isinstance(inner, Jaxpr | ClosedJaxpr):
                    yield from equations(inner)


def largest_array(jaxpr: Jaxpr | ClosedJaxpr) -> int:
    """The bytes in the largest array that a program makes."""
    arrays = (out.aval for equation in equations(jaxpr) for out in equation.outvars)
    sizes = (math.prod(a.shape) * a.dtype.itemsize for a in arrays if hasattr(a, "dtype"))  # type: ignore[attr-defined]
    return max(sizes, default=0)


def factorises_batches(jaxpr: Jaxpr | ClosedJaxpr) -> bool:
    """Whether a program hands LAPACK several matrices in one call."""
    return any(
        math.prod(equation.invars[0].aval.shape[:-2]) > 1  # type: ignore[attr-defined]
        for equation in equations(jaxpr)
        if equation.primitive in _FACTORISATIONS
    )


def thread_safe(jitted: jax.stages.Wrapped) -> Callable[..., Any]:
    """Let threads call a `jit` of one signature: it compiles once, and cannot deadlock XLA."""
    compiling = threading.RLock()
    exclusive: bool | None = None

    def call(*arrays: Any) -> Any:
        nonlocal exclusive
        if exclusive is None:
            with compiling:
                if exclusive is None:
                    traced = jitted.trace(*arrays)
                    traced.lower().compile()  # JAX keeps all three steps for the call below
                    exclusive = factorises_batches(traced.jaxpr)
        if not exclusive:
            return jitted(*arrays)
        with FACTORISING:
            return jax.block_until_ready(jitted(*arrays))

    return call

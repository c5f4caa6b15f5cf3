"""How a pure function is compiled: with effort to suit its input, and into a bounded store."""

import functools
import inspect
import os
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import jax
from jax import lax
from jax.extend.core import get_opaque_trace_state

from rjax.core.host import shareable
from rjax.core.meshes import on_any_mesh
from rjax.core.programs import thread_safe

Function = TypeVar("Function", bound=Callable[..., Any])

# On a CPU each program holds one to three hundred memory mappings, and Linux allows a process about
# 65,000. JAX keeps every program, so without a bound a long loop over shapes would crash.
MOST_PROGRAMS = 96
# Up to this many values, optimised code would not win back its three times longer compilation.
_TINY_INPUT = 2**14
_MOST_CODEGEN_THREADS = 8  # each costs mappings, and XLA would otherwise start 32

with jax.core.eval_context():
    _NO_TRANSFORMATION = get_opaque_trace_state()


def compiled(function: Function) -> Function:
    """`jax.jit` with full-precision products. Keyword-only arguments are the static ones."""

    @functools.wraps(function)
    def call(*arrays: Any, **static: Hashable) -> Any:
        return program(function, arrays, static)(*shareable(arrays))

    return cast(Function, call)


def program(
    function: Callable[..., Any],
    arrays: tuple[Any, ...],
    static: dict[str, Hashable],
    wrap: Callable[..., Callable[..., Any]] = functools.partial,
    finish: Callable[[Any], Any] | None = None,
) -> Callable[..., Any]:
    """The jitted `wrap(function, **static)`, and then `finish`, for arrays of these shapes."""
    leaves, structure = jax.tree.flatten(arrays)
    shapes = tuple(getattr(leaf, "shape", ()) for leaf in leaves)
    size = sum(getattr(leaf, "size", 1) for leaf in leaves)
    # Only an outermost jit may instruct the compiler.
    level = (0 if size <= _TINY_INPUT else 1) if is_eager() else None
    return _program(function, wrap, finish, tuple(static.items()), level, (structure, shapes))


def is_eager() -> bool:
    """Whether the caller is outside all transformations, such as `jit`, `vmap` and `grad`."""
    return get_opaque_trace_state() == _NO_TRANSFORMATION


@functools.lru_cache(MOST_PROGRAMS)
def _program(
    function: Callable[..., Any],
    wrap: Callable[..., Callable[..., Any]],
    finish: Callable[[Any], Any] | None,
    static: tuple[tuple[str, Hashable], ...],
    level: int | None,
    _signature: Hashable,
) -> Callable[..., Any]:
    """A `jit` of its own for each signature, since JAX frees a program along with its function."""
    body = wrap(function, **dict(static))

    def precise(*arrays: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            # Without the barrier XLA folds closed-over data as a constant, very slowly.
            result = on_any_mesh(body, arrays)(*jax.tree.map(lax.optimization_barrier, arrays))
            return result if finish is None else finish(result)

    precise.__name__ = inspect.unwrap(function).__name__
    if level is None or jax.default_backend() != "cpu":
        return jax.jit(precise)
    return thread_safe(jax.jit(precise, compiler_options=_cpu_options(level)))


def _cpu_options(level: int) -> dict[str, Any]:
    options = {
        "xla_backend_optimization_level": level,
        "xla_cpu_prefer_vector_width": 512,  # where there is AVX-512, GC2DPCA gains a tenth
        "xla_cpu_parallel_codegen_split_count": min(os.cpu_count() or 1, _MOST_CODEGEN_THREADS),
    }
    if jax.__version_info__[:2] == (0, 10):
        # Its default code generator compiles twice as slowly, to code that is no faster.
        options["xla_cpu_use_fusion_emitters"] = False
    return options

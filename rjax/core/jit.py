"""How a pure function is compiled: at full precision, and batched to suit the device."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import find_top_trace

from rjax.core.mappings import make_room

Function = TypeVar("Function", bound=Callable[..., Any])

# In jax 0.10 the CPU's default code generator compiles twice as slowly, to code that is no faster.
# Only an outermost jit may choose the other one.
_SLOW_EMITTERS = jax.__version_info__[:2] == (0, 10)


def compiled(function: Function) -> Function:
    """`jax.jit` with full-precision products. Keyword-only arguments are the static ones."""
    parameters = inspect.signature(function).parameters.values()
    static = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]

    @functools.wraps(function)
    def precise(*arrays: Any, **options: Any) -> Any:
        make_room()
        with jax.default_matmul_precision("highest"):
            # Without the barrier XLA folds closed-over data as a constant, very slowly.
            return function(*lax.optimization_barrier(arrays), **options)

    anywhere = jax.jit(precise, static_argnames=static)
    options = {"xla_cpu_use_fusion_emitters": False} if _SLOW_EMITTERS else {}
    by_level = [
        jax.jit(
            precise,
            static_argnames=static,
            compiler_options=options | {"xla_backend_optimization_level": level},
        )
        for level in (0, 2)
    ]

    @functools.wraps(function)
    def dispatch(*arrays: Any, **options: Any) -> Any:
        eager = type(find_top_trace(())).__name__ == "EvalTrace"
        large = sum(getattr(leaf, "size", 1) for leaf in jax.tree.leaves(arrays)) > 2**14
        return (by_level[large] if eager else anywhere)(*arrays, **options)

    return cast(Function, dispatch)


def memberwise(function: Function) -> Function:
    """`compiled`, and under `vmap` a CPU runs the members in turn, an accelerator side by side.

    Side by side, a loop waits for its slowest member and a `cond` runs both branches. Only an
    accelerator has the idle lanes to pay for that.
    """
    plain = compiled(function)

    @functools.wraps(function)
    def call(*arrays: Any, **options: Any) -> Any:
        single = functools.partial(plain, **options)
        batched = jax.custom_batching.custom_vmap(single)

        @batched.def_vmap
        def members(_: int, is_batched: list[Any], *arrays: Any) -> tuple[Any, Any]:
            leaves, structure = jax.tree.flatten(list(arrays))
            varying = jax.tree.leaves(is_batched)

            def member(run: Callable[..., Any]) -> Callable[[list[Any]], Any]:
                return lambda own: run(*jax.tree.unflatten(structure, _merge(varying, own, leaves)))

            result = lax.platform_dependent(
                [leaf for leaf, varies in zip(leaves, varying, strict=True) if varies],
                cpu=functools.partial(lax.map, member(batched)),
                default=jax.vmap(member(single)),
            )
            return result, jax.tree.map(lambda _: True, result)

        # custom_vmap has no reverse mode, so derivatives go round it.
        differentiable = jax.custom_jvp(batched)
        differentiable.defjvp(functools.partial(sparse_jvp, single), symbolic_zeros=True)
        return differentiable(*arrays)

    return cast(Function, compiled(call))


def sparse_jvp(function: Callable[..., Any], primals: Any, tangents: Any) -> tuple[Any, Any]:
    """`jax.jvp` that spends nothing on the arguments whose tangents are symbolic zeros."""
    leaves, structure = jax.tree.flatten(primals)
    tangents = jax.tree.leaves(tangents)
    moving = [not isinstance(tangent, SymbolicZero) for tangent in tangents]
    return jax.jvp(
        lambda own: function(*jax.tree.unflatten(structure, _merge(moving, own, leaves))),
        ([leaf for leaf, moves in zip(leaves, moving, strict=True) if moves],),
        ([tangent for tangent, moves in zip(tangents, moving, strict=True) if moves],),
    )


def _merge(chosen: list[bool], replacements: list[Any], leaves: list[Any]) -> list[Any]:
    remaining = iter(replacements)
    return [next(remaining) if pick else leaf for pick, leaf in zip(chosen, leaves, strict=True)]

"""What `vmap` does to loops and branches."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Var

from rjax.core.loop import select

Value = TypeVar("Value")

# Side by side, a loop waits for its slowest member. Only an accelerator can afford that.
IN_TURN_ON = ("cpu",)


def sequential_vmap(function: Callable[..., Value]) -> Callable[..., Value]:
    """`function` of arrays, whose members under `vmap` run in turn on a CPU.

    What does not depend on a member's own arrays is done once for all. The result has no
    reverse-mode derivative, so it belongs inside a `custom_jvp`.
    """
    batched = custom_vmap(function)

    @batched.def_vmap
    @jax.default_matmul_precision("highest")  # the rule runs after the caller's setting has ended
    def members(_: int, is_batched: list[Any], *arrays: Any) -> tuple[Any, Any]:
        chosen = jax.tree.leaves(is_batched)
        member = _of_leaves(function, arrays, chosen)

        def in_turn(own: list[Array]) -> Value:
            set_up, finish, constants = _split(member, [leaf[0] for leaf in own])
            shared = sequential_vmap(set_up)(constants)
            return lax.map(functools.partial(sequential_vmap(finish), shared), own)

        result = lax.platform_dependent(
            _pick(arrays, chosen), default=jax.vmap(member), **dict.fromkeys(IN_TURN_ON, in_turn)
        )
        return result, jax.tree.map(lambda _: True, result)

    return batched


def _split(
    member: Callable[[list[Array]], Any], example: list[Array]
) -> tuple[Callable[..., Any], Callable[..., Any], list[Any]]:
    """Write `member(own)` as `finish(set_up(constants), own)`, with all that it can in `set_up`."""
    traced, results = jax.make_jaxpr(member, return_shape=True)(example)
    whole, varying = traced.jaxpr, set(traced.jaxpr.invars)
    early, late = [], []
    for equation in whole.eqns:
        if any(isinstance(atom, Var) and atom in varying for atom in equation.invars):
            late.append(equation)
            varying.update(equation.outvars)
        else:
            early.append(equation)
    read = [*(atom for equation in late for atom in equation.invars), *whole.outvars]
    handed = list({atom: None for atom in read if isinstance(atom, Var) and atom not in varying})

    def run(equations: list[Any], inputs: list[Any], outputs: list[Any], values: list[Any]) -> Any:
        part = whole.replace(constvars=[], invars=inputs, eqns=equations, outvars=outputs)
        return jax.core.eval_jaxpr(part, [], *values)

    def finish(shared: list[Array], own: list[Array]) -> Any:
        leaves = run(late, [*handed, *whole.invars], whole.outvars, [*shared, *own])
        return jax.tree.unflatten(jax.tree.structure(results), leaves)

    return functools.partial(run, early, whole.constvars, handed), finish, traced.consts


@custom_vmap
def any_member(flag: Array) -> Array:
    """`flag`, or under `vmap` whether any member has it: a `cond` on that still skips a branch."""
    return flag


@any_member.def_vmap
def _any_of_members(_: int, __: list[bool], flags: Array) -> tuple[Array, bool]:
    return any_member(jnp.any(flags)), False


def fallback(needed: Array, compute: Callable[[], Value], value: Value) -> Value:
    """`compute()` if it is `needed`, else `value`. It runs only if some member needs it."""
    return lax.cond(any_member(needed), lambda: select(needed, compute(), value), lambda: value)


def sparse_jvp(function: Callable[..., Any], primals: Any, tangents: Any) -> tuple[Any, Any]:
    """`jax.jvp` that spends nothing on the arguments whose tangents are symbolic zeros."""
    chosen = [not isinstance(tangent, SymbolicZero) for tangent in jax.tree.leaves(tangents)]
    return jax.jvp(
        _of_leaves(function, primals, chosen), (_pick(primals, chosen),), (_pick(tangents, chosen),)
    )


def _pick(arguments: Any, chosen: list[bool]) -> list[Any]:
    return [leaf for leaf, pick in zip(jax.tree.leaves(arguments), chosen, strict=True) if pick]


def _of_leaves(
    function: Callable[..., Any], arguments: Any, chosen: list[bool]
) -> Callable[[list[Any]], Any]:
    """`function` of the chosen leaves of its arguments, with the others held as they are."""
    leaves, structure = jax.tree.flatten(list(arguments))

    def partial(replacements: list[Any]) -> Any:
        remaining = iter(replacements)
        merged = [
            next(remaining) if pick else leaf for pick, leaf in zip(chosen, leaves, strict=True)
        ]
        return function(*jax.tree.unflatten(structure, merged))

    return partial

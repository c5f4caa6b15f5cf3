"""The one `lax.while_loop` that every iteration runs on."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

State = TypeVar("State")


class Progress(NamedTuple):
    """How a loop ended. `history` repeats the last objective after the last step."""

    converged: Array
    iterations: Array
    objective: Array
    history: Array | None


class _Carry(NamedTuple):
    state: Any
    progress: Progress


def iterate(
    step: Callable[[State], tuple[Any, Array, Array]],
    state: State,
    max_iterations: int,
    *,
    record: bool = True,
    after: Progress | None = None,
) -> tuple[State, Progress]:
    """Repeat `state, objective, done = step(state)` until done, not finite or out of steps.

    A loop that goes on `after` another takes over its count and its history.
    """
    step = jax.jit(step)  # so that it is traced once, here and in the loop
    dtype = jax.eval_shape(step, state)[1].dtype

    def unfinished(carry: _Carry) -> Array:
        done, count, objective, _ = carry.progress
        return ~done & jnp.isfinite(objective) & (count < max_iterations)

    def advance(carry: _Carry) -> _Carry:
        _, count, _, history = carry.progress
        state, objective, done = step(carry.state)
        if history is not None:
            history = jnp.where(lax.iota(jnp.int32, max_iterations) < count, history, objective)
        return _Carry(
            state, Progress(done & jnp.isfinite(objective), count + 1, objective, history)
        )

    if after is None:
        history = jnp.zeros(max_iterations, dtype) if record else None
        after = Progress(jnp.bool_(False), jnp.int32(0), jnp.zeros((), dtype), history)
    begun = _Carry(state, after._replace(converged=jnp.bool_(False)))
    return lax.while_loop(unfinished, advance, begun)


def settled(previous: Array, current: Array, tolerance: Array) -> Array:
    """Whether an objective changed by at most `tolerance` of its size."""
    return jnp.abs(current - previous) <= tolerance * jnp.abs(current)


def select(condition: Array, if_true: State, if_false: State) -> State:
    """`jnp.where` over two states of the same structure."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)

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


def iterate(
    step: Callable[[State], tuple[Any, Array, Array]],
    state: State,
    max_iterations: int,
    *,
    record: bool = True,
) -> tuple[State, Progress]:
    """Repeat `state, objective, done = step(state)` until done, not finite or out of steps."""
    step = jax.jit(step)  # so that it is traced once, here and in the loop
    dtype = jax.eval_shape(step, state)[1].dtype

    def unfinished(carry: tuple[State, Progress]) -> Array:
        done, count, objective, _ = carry[1]
        return ~done & jnp.isfinite(objective) & (count < max_iterations)

    def advance(carry: tuple[State, Progress]) -> tuple[State, Progress]:
        state, (_, count, _, history) = carry
        state, objective, done = step(state)
        history = None if history is None else history.at[count].set(objective)
        return state, Progress(done & jnp.isfinite(objective), count + 1, objective, history)

    history = jnp.zeros(max_iterations, dtype) if record else None
    begun = Progress(jnp.bool_(False), jnp.int32(0), jnp.zeros((), dtype), history)
    state, end = lax.while_loop(unfinished, advance, (state, begun))
    if end.history is not None:
        taken = jnp.arange(max_iterations) < end.iterations
        end = end._replace(history=jnp.where(taken, end.history, end.objective))
    return state, end


def settled(previous: Array, current: Array, tolerance: Array) -> Array:
    """Whether an objective changed by at most `tolerance` of its size."""
    return jnp.abs(current - previous) <= tolerance * jnp.abs(current)


def select(condition: Array, if_true: State, if_false: State) -> State:
    """`jnp.where` over two states of the same structure."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)

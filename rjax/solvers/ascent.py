"""Ascent under a constraint: V ← the feasible point that lies furthest along direction(V)."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import jax.numpy as jnp
from jax import Array

from rjax.core.loop import Progress, iterate, select, settled
from rjax.core.numerics import epsilon
from rjax.solvers.momentum import Momentum

Solver = Literal["fast", "paper"]
SOLVERS = ("fast", "paper")
Evaluate = Callable[[Array], tuple[Array, Array]]  # from V, the value and the direction

_MOST_MOMENTUM = 0.98  # Nesterov's rate tends to 1, at which a long streak overshoots far
_FIRST_DAMPING, _DAMPING_GROWTH = 0.1, 3  # a few failures span all useful step lengths


class _Point(NamedTuple):
    basis: Array
    value: Array
    direction: Array


class _State(NamedTuple):
    here: _Point
    momentum: Momentum
    damping: Array


def ascend(
    evaluate: Evaluate,
    feasible: Callable[[Array, Array], Array],
    start: Array,
    tolerance: Array,
    max_iterations: int,
    *,
    accelerate: bool,
    anchor: Callable[[Array, Array], Array] | None = None,
) -> tuple[Array, Progress]:
    """Climb until a plain step changes the value by at most `tolerance` of its size.

    Args:
        evaluate: The value and the direction at V.
        feasible: The next V, from a direction and the present V.
        start: The first V.
        tolerance: See above.
        max_iterations: The most steps.
        accelerate: Extrapolate the direction, for as long as that pays.
        anchor: For steps that can overshoot: from the direction and V, a direction of like size
            that leads back to V. A step that loses is then tried again with more of it mixed in.
    """

    def step(state: _State) -> tuple[_State, Array, Array]:
        here, momentum, damping = state
        rate = jnp.minimum(momentum.streak / (momentum.streak + 2), _MOST_MOMENTUM)
        direction = momentum.ahead(here.direction, rate) if accelerate else here.direction
        if anchor is not None:
            direction += damping * anchor(here.direction, here.basis)
        basis = feasible(direction, here.basis)
        there = _Point(basis, *evaluate(basis))

        plain, level = momentum.streak == 0, settled(here.value, there.value, tolerance)
        better = there.value > here.value
        level |= damping * epsilon(damping) > 1  # no step is short enough to gain
        if accelerate:
            momentum = momentum.after(there.direction - here.direction, better & ~level)
        if anchor is not None:
            damping = jnp.where(
                plain & ~better, _DAMPING_GROWTH * damping + _FIRST_DAMPING, damping
            )
        there = select(better | (plain & (level | (anchor is None))), there, here)
        return _State(there, momentum, damping), there.value, plain & level

    first = _Point(start, *evaluate(start))
    state = _State(first, Momentum.at_rest(first.direction), jnp.zeros((), start.dtype))
    last, progress = iterate(step, state, max_iterations)
    return last.here.basis, progress

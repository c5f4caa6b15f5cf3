"""Ascent under a constraint: V ← the feasible point that lies furthest along direction(V)."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import jax.numpy as jnp
from jax import Array

from rjax.core.linalg import polar, top_eigen
from rjax.core.loop import Progress, iterate, select, settled

Solver = Literal["fast", "paper"]
SOLVERS = ("fast", "paper")
_MOST_MOMENTUM = 0.98
_LEAST_GAIN = 1e-6


class _Point(NamedTuple):
    basis: Array
    value: Array
    direction: Array


def polar_step(direction: Array, _: Array) -> Array:
    """The step for orthonormal columns."""
    return polar(direction)


def ascend(
    evaluate: Callable[[Array], tuple[Array, Array]],
    feasible: Callable[[Array, Array], Array],
    start: Array,
    tolerance: Array,
    max_iterations: int,
    solver: Solver,
) -> tuple[Array, Progress]:
    """Climb until a plain step changes the value by at most `tolerance` of its size.

    `evaluate(V)` gives the value and the direction, and `feasible(direction, V)` the next V. The
    "fast" solver extrapolates from the last two directions, and restarts if that does not pay.
    """

    def step(state: tuple[_Point, Array, Array]) -> tuple[tuple, Array, Array]:
        here, previous, streak = state
        momentum = jnp.minimum(streak / (streak + 2), _MOST_MOMENTUM)
        basis = feasible(here.direction + momentum * (here.direction - previous), here.basis)
        there = _Point(basis, *evaluate(basis))
        plain, level = streak == 0, settled(here.value, there.value, tolerance)
        better = there.value > here.value
        there = select(plain | better, there, here)
        streak = jnp.where(better & ~level & (solver == "fast"), streak + 1, 0)
        return (there, here.direction, streak), there.value, plain & level

    first = _Point(start, *evaluate(start))
    state = (first, first.direction, jnp.zeros((), start.dtype))
    (last, _, _), progress = iterate(step, state, max_iterations)
    return last.basis, progress


def leap(weighted: Callable[[Array], tuple[Array, Array]], start: Array) -> Array:
    """A better start, where the direction is M(V)·V: M's leading axes, for as long as that pays.

    `weighted(V)` gives the value and M. Polar steps only creep towards those axes.
    """

    def step(here: _Point) -> tuple[_Point, Array, Array]:
        basis = top_eigen(here.direction, start.shape[1])[1]
        there = _Point(basis, *weighted(basis))
        pays = there.value - here.value > _LEAST_GAIN * abs(here.value)
        return select(pays, there, here), here.value, ~pays

    return iterate(step, _Point(start, *weighted(start)), 20, record=False)[0].basis

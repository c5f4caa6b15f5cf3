"""A fixed point of the sign-flip iteration v ← Σ sign(r·v)·l·r, with few passes over the rows.

Only rows nearly perpendicular to v change sign. Each round gathers those into an active set, steps
on them alone, and then scores all rows again.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from rjax.core.loop import Progress, iterate
from rjax.core.numerics import epsilon, fixed_random, matvec, norm, safe_divide, unit
from rjax.solvers.deflation import Problem
from rjax.solvers.momentum import Momentum
from rjax.solvers.row_blocks import put, take

# With one row in this many active, the steps of a round cost about as much as its pass over all.
_ACTIVE_SHARE, _ACTIVE_STEPS = 16, 6
_MOMENTUM = 1.0  # a step that loses is discarded, so the boldest rate is safe
_NUDGE = 16  # rounding units
_GRAM_LIFETIME = 10  # components that take their starts from one Gram matrix
_POWER_STEPS, _POWER_MOMENTUM = 24, 0.7  # a start needs only the right neighbourhood


class Solution(NamedTuple):
    """A component, r·v for every row, and how the search went."""

    v: Array
    scores: Array
    progress: Progress


def first_guess(
    problem: Problem, j: Array, curvature: Array, stride: int, random: Array
) -> tuple[Array, Array]:
    """A start for component j, and the matrix that it came from, to pass in for the next.

    Near its maximum the objective curves like the Gram matrix with weights l/‖r‖, so the start is
    roughly that matrix's leading eigenvector outside the earlier components.
    """
    curvature = lax.cond(
        j % _GRAM_LIFETIME == 0,
        lambda: problem.rows.gram(problem.weights / problem.norms, stride),
        lambda: curvature,
    )

    def power_step(_: int, pair: _Iterates) -> _Iterates:
        product = unit(matvec(problem.projector, matvec(curvature, pair.present[:, None]))[:, 0])
        return _Iterates(product - _POWER_MOMENTUM * pair.previous, pair.present)

    first = _Iterates(problem.projector @ random / len(random), jnp.zeros_like(random))
    return lax.fori_loop(0, _POWER_STEPS, power_step, first).present, curvature


class _Iterates(NamedTuple):
    present: Array
    previous: Array


class _Round(NamedTuple):
    signed: Array  # f·l for every row
    gradient: Array  # Σ f·l·r, whose length is the objective
    v: Array
    scores: Array


def solve(problem: Problem, start: Array, tolerance: Array, max_iterations: int) -> Solution:
    """Go on until the signs that are still wrong could not, all together, move v by `tolerance`."""
    rows, norms, weights = problem.rows, problem.norms, problem.weights

    def one_round(state: _Round) -> tuple[_Round, Array, Array]:
        margins = jnp.where(weights > 0, jnp.sign(state.signed) * state.scores / norms, 1)
        active = rows.least(margins, _ACTIVE_SHARE)
        among_active = problem._replace(rows=rows.take(active))
        end = _climb(among_active, take(state.signed, active), state.gradient)
        signed, objective = put(state.signed, active, end.signed), norm(end.gradient)
        v = safe_divide(end.gradient, objective)
        scores = rows.scores(v)
        pending = jnp.sum(jnp.where(signed * scores <= 0, 2 * weights * norms, 0))
        done = ~end.moved | (pending <= tolerance * objective)
        return _Round(signed, end.gradient, v, scores), objective, done

    # A nudge gives rows that are exactly perpendicular to the start the signs of a real plane.
    nudge = _NUDGE * epsilon(start) * fixed_random(start.shape, start.dtype)
    scores = rows.scores(problem.project(start + nudge))
    signed = problem.signed_weights(scores)
    first = _Round(signed, problem.row_sum(signed), start, scores)
    last, progress = iterate(one_round, first, max_iterations, record=False)
    return Solution(last.v, last.scores, progress)


class _Climb(NamedTuple):
    signed: Array
    gradient: Array
    momentum: Momentum
    moved: Array


def _climb(problem: Problem, signed: Array, gradient: Array) -> _Climb:
    """A few steps on a few rows. The gradient is that of all rows, and only grows."""

    def step(_: int, state: _Climb) -> _Climb:
        signed, gradient, momentum, moved = state
        # A tied row flips too: that lengthens the gradient.
        wrong = signed * problem.rows.scores(momentum.ahead(gradient, _MOMENTUM)) <= 0
        flips = jnp.where(wrong, -2 * signed, 0)
        change = problem.row_sum(flips)
        gains = change @ (2 * gradient + change) > 0  # it lengthens, tested without cancellation
        momentum = momentum.after(change, gains)
        return _Climb(signed + gains * flips, gradient + momentum.velocity, momentum, moved | gains)

    first = _Climb(signed, gradient, Momentum.at_rest(gradient), jnp.bool_(False))
    return lax.fori_loop(0, _ACTIVE_STEPS, step, first)

"""One component of GC2DPCA: maximise φ(v) = Σ l·|r·v| over unit vectors v (eq. 14)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from rjax.core.loop import Progress, iterate
from rjax.core.numerics import epsilon, fixed_random, matvec, norm, safe_divide, unit
from rjax.solvers.row_blocks import Rows, put, take

_WORKING_SHARE = 16  # one row in this many is watched between full passes
_WORKING_STEPS = 6
_MOMENTUM = 1.0


class Problem(NamedTuple):
    """The rows as eq. 18 leaves them. They stay as they are, and each sum is deflated instead."""

    rows: Rows
    projector: Array  # I - VVᵀ, for the components V found so far
    norms: Array  # ‖r‖ outside them
    weights: Array  # l

    def deflate(self, x: Array) -> Array:
        """x outside the earlier components. One projection leaves too much skew in float32."""
        return matvec(self.projector, matvec(self.projector, x))

    def pull(self, factors: Array) -> Array:
        """Σ factor·r over the deflated rows."""
        return self.deflate(self.rows.combine(factors))

    def signed(self, scores: Array) -> Array:
        """f·l, with the polarity f of eq. 15."""
        return jnp.where(scores >= 0, self.weights, -self.weights)


class Solution(NamedTuple):
    """A component, r·v for every row, and how the search went."""

    v: Array
    scores: Array
    progress: Progress


def literal(problem: Problem, start: Array, tolerance: Array, max_iterations: int) -> Solution:
    """Algorithm 1 as printed. The history begins with φ at the start."""

    def step(v: Array) -> tuple[Array, Array, Array]:
        scores = problem.rows.scores(v)
        following = unit(problem.pull(problem.signed(scores)))  # eq. 17
        return following, jnp.sum(problem.weights * abs(scores)), norm(following - v) <= tolerance

    v, progress = iterate(step, unit(problem.deflate(start)), max_iterations)
    return Solution(v, problem.rows.scores(v), progress)


def accelerated(problem: Problem, start: Array, tolerance: Array, max_iterations: int) -> Solution:
    """A fixed point of Algorithm 1, reached with few passes over the rows.

    Only rows nearly perpendicular to v change sign. Each round gathers those, steps on them alone,
    and then scores all rows again. It ends when the signs that are still wrong could not, all
    together, move v by `tolerance`.
    """
    rows, _, norms, weights = problem

    def round_(state: tuple[Array, ...]) -> tuple[tuple[Array, ...], Array, Array]:
        signed, pull, _, scores = state
        margins = jnp.where(weights > 0, jnp.sign(signed) * scores / norms, 1)
        watched = rows.least(margins, _WORKING_SHARE)
        working = problem._replace(rows=rows.take(watched))
        flipped, pull, moved = _climb(working, take(signed, watched), pull)
        signed, objective = put(signed, watched, flipped), norm(pull)
        v = safe_divide(pull, objective)
        scores = rows.scores(v)
        pending = jnp.sum(jnp.where(signed * scores <= 0, 2 * weights * norms, 0))
        return (signed, pull, v, scores), objective, ~moved | (pending <= tolerance * objective)

    # A nudge gives rows that are exactly perpendicular to the start the signs of a real plane.
    scores = rows.scores(
        problem.deflate(start + 16 * epsilon(start) * fixed_random(start.shape, start.dtype))
    )
    signed = problem.signed(scores)
    state = (signed, problem.pull(signed), start, scores)
    (*_, v, scores), progress = iterate(round_, state, max_iterations, record=False)
    return Solution(v, scores, progress)


def _climb(problem: Problem, signed: Array, pull: Array) -> tuple[Array, Array, Array]:
    """A few steps on a few rows, with momentum. `pull` is Σ f·l·r over all rows, and only grows."""

    def step(_: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
        signed, pull, velocity, moved = state
        # A tied row flips too: that lengthens the pull.
        wrong = signed * problem.rows.scores(pull + _MOMENTUM * velocity) <= 0
        flips = jnp.where(wrong, -2 * signed, 0)
        change = problem.pull(flips)
        gains = change @ (2 * pull + change) > 0  # ‖pull + change‖ > ‖pull‖, without cancellation
        return signed + gains * flips, pull + gains * change, gains * change, moved | gains

    state = (signed, pull, jnp.zeros_like(pull), jnp.bool_(False))
    signed, pull, _, moved = lax.fori_loop(0, _WORKING_STEPS, step, state)
    return signed, pull, moved

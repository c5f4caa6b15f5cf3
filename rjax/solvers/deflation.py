"""Algorithm 2 of GC2DPCA: find a component, deflate, reweight the rows, and repeat."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from rjax.core.loop import Progress
from rjax.core.numerics import epsilon, fixed_random, matvec, safe_divide, safe_sqrt, unit
from rjax.solvers.row_blocks import Rows, in_blocks
from rjax.solvers.sign_flip import Problem, Solution

_GRAM_LIFETIME = 10  # components that take their starts from one Gram matrix
_GRAM_ROWS = 100  # rows per column that are enough for one
_POWER_STEPS = 24
_POWER_MOMENTUM = 0.7


class Sample(NamedTuple):
    """Centred rows, with the log weight of each one's image and the norm that is mere rounding."""

    rows: Rows
    log_shares: Array
    floors: Array

    @classmethod
    def of(cls, deviations: Array, offsets: Array, weights: Array | None) -> "Sample":
        """From (n, h, w) deviations, and the (h,) norms of the rows subtracted to make them."""
        rows, shape = Rows.of(deviations), deviations.shape[:2]
        weights = jnp.ones(shape[0], deviations.dtype) if weights is None else weights
        shares = in_blocks(jnp.broadcast_to(weights[:, None], shape)).ravel()
        norms = safe_sqrt(rows.squares())
        usual = safe_divide(jnp.sum(shares * norms), shares.sum())
        offsets = in_blocks(jnp.broadcast_to(offsets[None], shape)).ravel()
        floors = lax.stop_gradient(epsilon(norms) * (32 * (norms + usual) + offsets))
        counted = shares > 0
        return cls(
            rows, jnp.log(jnp.where(counted, shares, 1)), jnp.where(counted, floors, jnp.inf)
        )

    @property
    def stride(self) -> int:
        """One row in this many is enough for a Gram matrix that need not be exact."""
        return min(max(self.floors.size // (_GRAM_ROWS * self.rows.width), 1), 3)

    def whole(self) -> "Remainder":
        """The remainder before any component is found."""
        squares = self.rows.squares()
        return Remainder(jnp.eye(self.rows.width, dtype=squares.dtype), squares, squares)

    def problem(self, left: "Remainder", s: Array) -> tuple[Problem, Array]:
        """The next component's problem, with l = ‖r‖⁻ˢ / exp(shift) at most 1; and that shift."""
        live = left.squares > self.floors**2
        squares = jnp.where(live, left.squares, 1)
        logs = self.log_shares - s / 2 * jnp.log(squares)
        shift = lax.stop_gradient(jnp.max(jnp.where(live, logs, -jnp.inf)))
        weights = jnp.exp(jnp.where(live, logs - shift, -jnp.inf))
        return Problem(self.rows, left.projector, jnp.sqrt(squares), weights), shift

    def remove(self, left: "Remainder", v: Array, scores: Array, s: Array) -> "Remainder":
        """Eq. 18. Norms are measured afresh before cancellation, raised to the power S, matters."""
        projector, squares = left.projector - jnp.outer(v, v), left.squares - scores**2
        limit = epsilon(squares) ** 0.5 * jnp.maximum(1, s * s / 4)
        worn = (squares < limit * left.measured) & (left.measured > self.floors**2)
        squares, measured = lax.cond(
            worn.any(),
            lambda: (self.rows.squares(projector),) * 2,
            lambda: (squares, left.measured),
        )
        return Remainder(projector, squares, measured)


class Remainder(NamedTuple):
    """What the components so far leave: I - VVᵀ, and each row's ‖r‖² now and when last measured."""

    projector: Array
    squares: Array
    measured: Array


class Components(NamedTuple):
    """A basis and, per component, ln φ, the search, and the shift, which is -∞ past the rank."""

    basis: Array
    log_objective: Array
    progress: Progress
    shift: Array


def deflate(
    sample: Sample,
    s: Array,
    solve: Callable[[Problem, Array], Solution],
    start: Array | None = None,
    known: Array | None = None,
) -> Components:
    """Find one component for each entry of `s`. The `known` ones are replayed, not sought."""
    k, width, dtype = len(s), sample.rows.width, s.dtype
    spares = jnp.asarray(fixed_random((k, width), dtype))

    def component(carry: tuple[Remainder, Array], j: Array) -> tuple[tuple, Components]:
        left, curvature = carry
        problem, shift = sample.problem(left, s[j])
        if start is None:
            # Near its maximum, φ curves like the Gram matrix with weights l/‖r‖.
            curvature = lax.cond(
                j % _GRAM_LIFETIME == 0,
                lambda: sample.rows.gram(problem.weights / problem.norms, sample.stride),
                lambda: curvature,
            )
            guess = _leading(curvature, left.projector, spares[j])
        else:
            guess = unit(start[:, j])
        seek = partial(solve, problem, guess)
        v, scores, progress = seek() if known is None else _replay(j, known, problem, seek)
        # Where no data is left v is zero, and the spare completes the basis.
        v = unit(problem.deflate(v + epsilon(v) ** 2 * spares[j]))
        log_objective = jnp.log(jnp.sum(problem.weights * abs(scores))) + shift
        carry = (sample.remove(left, v, scores, s[j]), curvature)
        return carry, Components(v, log_objective, progress, shift)

    _, found = lax.scan(
        component, (sample.whole(), jnp.zeros((width, width), dtype)), jnp.arange(k)
    )
    return found._replace(basis=found.basis.T)


def _leading(matrix: Array, projector: Array, v: Array) -> Array:
    """Roughly the leading eigenvector within a subspace, by power steps with momentum."""

    def step(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        v, previous = state
        return unit(matvec(projector, matvec(matrix, v))) - _POWER_MOMENTUM * previous, v

    return lax.fori_loop(0, _POWER_STEPS, step, (projector @ v / len(v), jnp.zeros_like(v)))[0]


def _replay(j: Array, known: Array, problem: Problem, seek: Callable[[], Solution]) -> Solution:
    def recall() -> Solution:
        idle = jax.tree.map(jnp.zeros_like, jax.eval_shape(seek).progress)
        v = jnp.where(problem.weights.any(), known[:, j], 0)
        return Solution(v, problem.rows.scores(v), idle._replace(converged=jnp.bool_(True)))

    return lax.cond(j < known.shape[1], recall, seek)

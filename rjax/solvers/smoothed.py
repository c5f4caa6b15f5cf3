"""GC2DPCA with |p| replaced by √(p² + δ²): its fixed points, and their implicit derivatives.

δ is `smoothing` times a row's typical projection, ‖r‖ / √(dimensions left).
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.ad_checkpoint import checkpoint_name
from jax.scipy.sparse.linalg import cg

from rjax.core.errors import InputError
from rjax.core.loop import iterate
from rjax.core.numerics import epsilon, matvec, norm, power_of_two_scale, safe_divide, unit
from rjax.solvers.deflation import Deflation, Problem, WeightedRows
from rjax.solvers.momentum import Momentum
from rjax.solvers.sign_flip import Solution

_MOMENTUM = 0.9  # suits the rates of 0.99 or so that nearly equal components give
# For the derivative of an exact fit. With less smoothing it misses the sign flips that carry the
# trend, and with less damping nearly equal components make it explode.
_SMOOTHING, _DAMPING = 0.4, 0.02
_SOLVE_TOLERANCE = 1 / 30  # of the damping, whose bias then outweighs the solver's
_WIDEST_ROWS = 4096  # a (w, w) matrix is kept for each component


class _Terms(NamedTuple):
    objective: Array
    gradient: Array
    curvature_weights: Array  # each row's weight in the Hessian


def _terms(problem: Problem, scores: Array, smoothing: Array) -> _Terms:
    delta_squared = (smoothing * problem.norms) ** 2 / jnp.round(jnp.trace(problem.projector))
    inverse = lax.rsqrt(scores**2 + delta_squared)
    slopes = problem.weights * inverse
    objective = jnp.sum(problem.weights / inverse)
    return _Terms(objective, problem.row_sum(slopes * scores), slopes * delta_squared * inverse**2)


class _State(NamedTuple):
    v: Array
    momentum: Momentum


def solve(
    smoothing: Array, problem: Problem, start: Array, tolerance: Array, max_iterations: int
) -> Solution:
    """The smoothed iteration's fixed point."""

    def step(state: _State) -> tuple[_State, Array, Array]:
        ahead = unit(state.momentum.ahead(state.v, _MOMENTUM))
        objective, gradient, _ = _terms(problem, problem.rows.scores(ahead), smoothing)
        v = unit(gradient)
        uphill = (v - ahead) @ (v - state.v) > 0
        return (
            _State(v, state.momentum.after(v - state.v, uphill)),
            objective,
            norm(v - ahead) <= tolerance,
        )

    first = _State(unit(problem.project(start)), Momentum.at_rest(start))
    last, progress = iterate(step, first, max_iterations, record=False)
    return Solution(last.v, problem.rows.scores(last.v), progress)


def follow(
    rows: WeightedRows,
    log_weights: Callable[[Array, Array], Array],
    options: Array,
    basis: Array,
    smoothing: Array | None,
    rough: bool,
) -> tuple[Array, Array]:
    """Return `basis` and its ln φ, with the derivatives that they have as smoothed fixed points.

    With T the smoothed step and H its Jacobian, v = T(v) gives dv = (I - H)⁻¹ dT. A basis that was
    fitted without `smoothing` is only near such a point, so there the solve is damped more.

    Args:
        rows: The rows that were fitted.
        log_weights: ln l, from ln ‖r‖ and one component's options.
        options: Those options, a component along the first axis.
        basis: The fit.
        smoothing: That of the fit.
        rough: Estimate H from a sample of the rows.
    """
    if len(basis) > _WIDEST_ROWS:
        raise InputError(f"the derivative needs rows of at most {_WIDEST_ROWS} values")
    damping = epsilon(basis) ** 0.5
    if smoothing is None:
        smoothing, damping = jnp.asarray(_SMOOTHING, basis.dtype), _DAMPING
    keep = jax.checkpoint_policies.save_only_these_names("gap")

    @partial(jax.checkpoint, prevent_cse=False, policy=keep)
    def component(deflation: Deflation, given: tuple[Array, Array]) -> tuple[Deflation, tuple]:
        v, option = given
        problem = rows.problem(deflation, log_weights(rows.log_norms(deflation), option))
        deflated = matvec(deflation.projector, v)
        _, gradient, curvature_weights = _terms(problem, rows.rows.scores(deflated), smoothing)
        tangent_projector = lax.stop_gradient(deflation.projector - jnp.outer(v, v))
        curvature = rows.rows.gram(curvature_weights, rows.stride if rough else 1)
        jacobian = safe_divide(tangent_projector @ curvature @ tangent_projector, norm(gradient))
        gap = checkpoint_name(jnp.eye(len(v), dtype=v.dtype) - jacobian, "gap")  # I - H
        v = _fixed_point(damping, deflated, matvec(tangent_projector, unit(gradient)), gap)
        scores = rows.rows.scores(v)
        deflation = rows.deflate(deflation, v, scores, abs(option).max())
        return deflation, (v, problem.log_objective(scores))

    _, (components, log_objective) = lax.scan(component, rows.undeflated(), (basis.T, options))
    return components.T, log_objective


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _fixed_point(damping: float, v: Array, stepped: Array, gap: Array) -> Array:
    """v, which moves out of the way of earlier components, and follows its own step."""
    return v


@_fixed_point.defjvp
def _fixed_point_jvp(damping: float, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    (v, _, gap), (dv, dstepped, _) = primals, tangents
    gap = _held(gap)

    def normal_equations(x: Array) -> Array:
        return matvec(gap, matvec(gap, x)) + damping**2 * x

    def invert(operator: Callable[[Array], Array], right: Array) -> Array:
        # Conjugate gradients stay inside XLA; LAPACK's idle threads would slow the passes nearby.
        scale = power_of_two_scale(right)
        return scale * cg(operator, right / scale, tol=damping * _SOLVE_TOLERANCE)[0]

    right = matvec(gap, dstepped)
    return v, dv + lax.custom_linear_solve(normal_equations, right, invert, symmetric=True)


@jax.custom_jvp
def _held(gap: Array) -> Array:
    """I - H, which the derivative takes as given. A second derivative would need it to move."""
    return gap


@_held.defjvp
def _refuse(*_: tuple) -> tuple[Array, Array]:
    raise InputError("GC2DPCA and its special cases have only a first derivative")

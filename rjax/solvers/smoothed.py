"""GC2DPCA with |p| replaced by √(p² + δ²): its fixed points, and how they move with the inputs.

δ is `smoothing` times a row's typical projection, ‖r‖ / √(dimensions left).
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.ad_checkpoint import checkpoint_name
from jax.scipy.sparse.linalg import cg

from rjax.core.loop import iterate
from rjax.core.numerics import epsilon, matvec, norm, power_of_two_scale, safe_divide, unit
from rjax.solvers.deflation import Remainder, Sample
from rjax.solvers.sign_flip import Problem, Solution

_MOMENTUM = 0.9
_SMOOTHING = 0.4  # for the derivative of an exact fit
_DAMPING = 0.02


def _terms(problem: Problem, scores: Array, smoothing: Array) -> tuple[Array, Array, Array]:
    """The smoothed φ, its gradient, and each row's weight in its Hessian."""
    blur = (smoothing * problem.norms) ** 2 / jnp.round(jnp.trace(problem.projector))
    inverse = lax.rsqrt(scores**2 + blur)
    slopes = problem.weights * inverse
    objective = jnp.sum(problem.weights / inverse)
    return objective, problem.pull(slopes * scores), slopes * (blur * inverse**2)


def solve(
    smoothing: Array, problem: Problem, start: Array, tolerance: Array, max_iterations: int
) -> Solution:
    """The smoothed iteration's fixed point, by steps with restarted momentum."""

    def step(state: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array, Array]:
        v, velocity = state
        ahead = unit(v + _MOMENTUM * velocity)
        objective, gradient, _ = _terms(problem, problem.rows.scores(ahead), smoothing)
        following = unit(gradient)
        uphill = (following - ahead) @ (following - v) > 0
        state = (following, jnp.where(uphill, following - v, 0))
        return state, objective, norm(following - ahead) <= tolerance

    start = unit(problem.deflate(start))
    (v, _), progress = iterate(step, (start, jnp.zeros_like(start)), max_iterations, record=False)
    return Solution(v, problem.rows.scores(v), progress)


def follow(
    sample: Sample, s: Array, basis: Array, smoothing: Array | None, rough: bool
) -> tuple[Array, Array]:
    """Return `basis` and its ln φ, with the derivatives that they have as smoothed fixed points.

    With T the smoothed step and H its Jacobian, v = T(v) gives dv = (I - H)⁻¹ dT. A basis that was
    fitted without `smoothing` is only near such a point, so there the solve is damped more:
    nearly equal components make I - H singular. If `rough`, H comes from a sample of the rows.
    """
    damping = epsilon(s) ** 0.5
    if smoothing is None:
        smoothing, damping = jnp.asarray(_SMOOTHING, s.dtype), _DAMPING
    keep = jax.checkpoint_policies.save_only_these_names("gap")

    @partial(jax.checkpoint, prevent_cse=False, policy=keep)
    def component(left: Remainder, given: tuple[Array, Array]) -> tuple[Remainder, tuple]:
        v, s = given
        problem, shift = sample.problem(left, s)
        deflated = matvec(left.projector, v)
        _, gradient, bends = _terms(problem, sample.rows.scores(deflated), smoothing)
        sideways = lax.stop_gradient(left.projector - jnp.outer(v, v))
        hessian = sideways @ sample.rows.gram(bends, sample.stride if rough else 1) @ sideways
        gap = jnp.eye(len(v), dtype=v.dtype) - safe_divide(hessian, norm(gradient))  # I - H
        stepped = matvec(sideways, unit(gradient))
        v = _fixed_point(damping, deflated, stepped, checkpoint_name(gap, "gap"))
        scores = sample.rows.scores(v)
        objective = jnp.sum(problem.weights * abs(scores))
        log_objective = jnp.log(jnp.where(objective > 0, objective, 1)) + shift
        return sample.remove(left, v, scores, s), (v, log_objective)

    _, (moving, log_objective) = lax.scan(component, sample.whole(), (basis.T, s))
    return moving.T, log_objective


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _fixed_point(damping: float, v: Array, stepped: Array, gap: Array) -> Array:
    """v, which moves out of the way of earlier components, and follows its own step."""
    return v


@_fixed_point.defjvp
def _fixed_point_jvp(damping: float, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    v, _, gap = primals

    def normal_equations(x: Array) -> Array:
        return matvec(gap, matvec(gap, x)) + damping**2 * x

    def invert(operator: Callable[[Array], Array], right: Array) -> Array:
        # Conjugate gradients stay inside XLA; LAPACK's idle threads would slow the passes nearby.
        return (
            power_of_two_scale(right)
            * cg(operator, right / power_of_two_scale(right), tol=damping / 30)[0]
        )

    right = matvec(gap, tangents[1])
    return v, tangents[0] + lax.custom_linear_solve(normal_equations, right, invert, symmetric=True)

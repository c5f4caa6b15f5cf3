"""JSPCA: joint sparse PCA (Yi et al. 2017), which mutes bad features rather than bad samples."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.components import Components
from rjax.core.contract import Solved, fitter, method
from rjax.core.eigen import count_rank, principal_axes
from rjax.core.linalg import combine, gram, orientation, polar, short_factor
from rjax.core.loop import iterate
from rjax.core.models import Info, VectorModel
from rjax.core.numerics import centre, norm, safe_divide, typical, unit
from rjax.solvers import implicit
from rjax.solvers.row_sparse import Polar, rotation_back, row_lengths, shrink_rows

_SMOOTHING = 1e-3  # of the median feature's norm. A constant feature has no error to divide by


@method(takes="vectors")
def jspca(
    data: ArrayLike,
    k: int,
    *,
    sparsity: ArrayLike = 0.1,
    tolerance: ArrayLike = 1e-2,
    max_iterations: int = 500,
) -> VectorModel:
    r"""Joint sparse PCA (JSPCA): it selects features, and gives little weight to bad ones.

    With the centred samples as the columns of $X$, and both norms adding up the lengths of rows,

    $$
    \min_{P, Q} \; \lVert X - P Q^\top X \rVert_{2,1} + \lambda \lVert Q \rVert_{2,1} .
    $$

    A row is a feature, so the method resists bad pixels and not bad samples. An iteration is

    $$
    Q = (X X^\top + \lambda D_2)^{-1} X X^\top D_1^{1/2} \bar P ,
    $$

    $$
    \bar P = \operatorname{polar}(D_1^{1/2} X X^\top Q) , \qquad P = D_1^{-1/2} \bar P ,
    $$

    where the diagonal $D_1$ and $D_2$ hold 1 / (2 × length) for each row of the error and of $Q$,
    and polar(M) is the orthonormal factor of M. The objective can rise between iterations.

    The paper was not read: the update follows a third party's code. The start from PCA, the scale
    of λ and the stopping rule are rjax's.

    Args:
        data: Samples in rows, shape (n, m). Images are flattened.
        k: How many components to find, at most m.
        sparsity: λ, for data scaled so that the features' mean squared norm is 1.
        tolerance: The fit ends when an iteration moves Q by this share of its norm.
        max_iterations: The most iterations.

    Returns:
        A model whose (m, k) `basis` is Q with columns of length 1, and whose `recovery` is P scaled
        to match. Rotating P and Q alike changes nothing, and the derivative leaves that out.

    Example:
        >>> import rjax
        >>> rjax.jspca(rjax.datasets.views(4, 5, 16).data, 3).basis.shape
        (256, 3)

    References:
        Yi, Lai, He, Cheung and Liu, 2017, as implemented in the repository maurya-ashutosh/JSPCA.
    """
    data = checks.vectors(data, k)
    sparsity = checks.number(sparsity, "sparsity", data.dtype)
    tolerance = checks.stopping(tolerance, max_iterations, data)
    return _fit(data, sparsity, tolerance, Components.of(k, data), max_iterations=max_iterations)


class _Problem(NamedTuple):
    """Samples in the rows of `x`, in a `unit` that gives the features a mean squared norm of 1."""

    x: Array
    unit: Array
    scatter: Array | None  # XXᵀ, unless the data is wide
    penalty: Array
    epsilon: Array

    @classmethod
    def of(cls, rows: Array, penalty: Array) -> "_Problem":
        n, m = rows.shape
        size = norm(rows) / m**0.5
        x = safe_divide(rows, size)
        return cls(x, size, gram(x) if n >= m else None, penalty, _SMOOTHING * typical(norm(x, 0)))


class _State(NamedTuple):
    q: Array
    p: Array
    p_bar: Array
    errors: Array  # the lengths of the rows of X - PQᵀX, which give D₁
    lengths: Array  # those of the rows of Q, which give D₂


def _update(problem: _Problem, state: _State, polar: Polar) -> _State:
    x, root_d1 = problem.x, (2 * state.errors[:, None]) ** -0.5
    target = root_d1 * state.p_bar
    q, features = shrink_rows(x, target, state.lengths, problem.penalty, problem.scatter)
    p_bar = polar(root_d1 * combine(x, features))
    p = p_bar / root_d1
    errors = jnp.sqrt(jnp.sum((x - features @ p.T) ** 2, 0) + problem.epsilon**2)
    return _State(q, p, p_bar, errors, row_lengths(q))


def _objective(problem: _Problem, state: _State) -> Array:
    return state.errors.sum() + problem.penalty * state.lengths.sum()


@fitter
def _fit(
    samples: Array, sparsity: Array, tolerance: Array, k: Components, *, max_iterations: int
) -> Solved:
    data = centre(samples)
    problem = _Problem.of(short_factor(data.deviations), sparsity)

    def step(previous: _State) -> tuple[_State, Array, Array]:
        state = _update(problem, previous, partial(polar, live=k.live))
        done = norm(state.q - previous.q) <= tolerance * norm(state.q)
        return state, _objective(problem, state), done

    axes = principal_axes(problem.x, k, problem.scatter)
    start, halves = k.mask(axes.vectors), jnp.full_like(data.mean, 0.5)  # D₁ = D₂ = I
    begun = _State(jnp.zeros_like(start), start, start, halves, halves)
    end, progress = iterate(step, begun, max_iterations)
    progress = progress._replace(converged=progress.converged & axes.converged)
    rank = count_rank(axes.values * problem.unit**2, len(samples) * data.rounding)
    info = Info.of_loop(progress, rank, problem.unit * data.scale)
    return Solved(_model(end, data.mean, info), end)


def _model(state: _State, mean: Array, info: Info) -> VectorModel:
    signs = orientation(state.q)[None]
    return VectorModel(unit(state.q) * signs, mean, info, state.p * norm(state.q, 0)[None] * signs)


@_fit.derivative
def _follow(
    solved: Solved, samples: Array, sparsity: Array, *_: object, **__: object
) -> VectorModel:
    data = centre(samples)
    problem = _Problem.of(data.deviations, sparsity)

    def step(previous: _State) -> _State:
        state = _update(problem, previous, implicit.polar)
        back = rotation_back(state.p_bar, solved.state.p_bar)
        return state._replace(q=state.q @ back, p=state.p @ back, p_bar=state.p_bar @ back)

    state = implicit.fixed_point(step, solved.state)
    objective = _objective(problem, state) * problem.unit * data.scale
    return _model(state, data.mean, replace(solved.model.info, objective=objective))

"""SPL-OMSPCA: self-paced, optimal-mean, sparse PCA (Xu and Chen 2021).

Equation numbers are the paper's. Samples are the rows of `x`, where the paper has columns.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.components import Components
from rjax.core.contract import Solved, fitter, method, warn
from rjax.core.eigen import count_rank, principal_axes
from rjax.core.linalg import combine, orientation, polar
from rjax.core.loop import iterate
from rjax.core.models import Info, VectorModel
from rjax.core.numerics import Centred, average, centre, norm, safe_divide, safe_sqrt
from rjax.solvers import implicit
from rjax.solvers.reweighting import robust_start
from rjax.solvers.row_sparse import Polar, rotation_back, row_lengths, shrink_rows
from rjax.solvers.self_paced import Schedule, admitting_half

# ε as a share of the median distance from the median. With far less, the mean can land on one
# sample, which then takes nearly all of the weight.
_SMOOTHING = 0.05
_VANISHED = 0.05  # of the norm that Q has without a penalty


@method(takes="vectors")
def spl_omspca(
    data: ArrayLike,
    k: int,
    *,
    sparsity: ArrayLike = 0.01,
    pace: ArrayLike = 1.1,
    patience: ArrayLike = 3.0,
    tolerance: ArrayLike = 1e-4,
    max_iterations: int = 300,
) -> VectorModel:
    r"""Self-paced, optimal-mean, sparse PCA (SPL-OMSPCA): it leaves out bad samples and features.

    It learns from the samples that it fits best, and admits harder ones step by step. With the loss
    $\ell_i = \lVert (I - P Q^\top)(x_i - b) \rVert$ of sample $x_i$, and the rows $q^j$ of $Q$,

    $$
    \min_{b,\, Q,\, P^\top P = I,\, 0 \le v \le 1} \;
    \sum_i v_i \ell_i + \alpha \sum_j \lVert q^j \rVert + \sum_i \frac{\beta^2}{v_i + \beta\kappa} .
    $$

    An iteration updates the sample weights $v$, the mean $b$, the projection $Q$, the recovery $P$
    and then $\kappa$, which the paper calls k:

    $$
    v_i = \operatorname{clip}\big(\beta (\ell_i^{-1/2} - \kappa), 0, 1\big) , \qquad
    w_i = \frac{v_i}{2 \ell_i} , \qquad b = \frac{\sum_i w_i x_i}{\sum_i w_i} ,
    $$

    $$
    Q = (G G^\top + \alpha H)^{-1} G G^\top P , \qquad P = \operatorname{polar}(G G^\top Q) , \qquad
    \kappa \leftarrow \kappa / \mu .
    $$

    $G$ has the columns $\sqrt{w_i} (x_i - b)$, $H$ is diagonal with $1 / (2 \lVert q^j \rVert)$,
    and polar(M) is the orthonormal factor of M.

    The second line is the authors'. Only the abstract and one page were available, so the rest is
    reconstructed, and the objective's last term is plausible but unconfirmed. The paper adds a
    null-space term to $b$, which changes no loss and is left out. These choices are rjax's:

    - The start is a PCA that gives little weight to samples far from the median.
    - β and the first κ come from the quartiles of the first losses.
    - κ stops falling (see `patience`), and always admits at least half of the samples.
    - A loss is smoothed to √(ℓ² + ε²), where ε is 5% of the median distance from the median.

    Args:
        data: Samples in rows, shape (n, m). Images are flattened.
        k: How many components to find, at most m.
        sparsity: α as a share of the least α that makes Q zero. Keep it under 0.1.
        pace: μ, at least 1: how fast harder samples are admitted.
        patience: No loss above this multiple of the first median loss is admitted, unless the
            start did so. Without such a stop the outliers come back in.
        tolerance: The fit ends when κ has stopped, and an iteration changes the objective by this
            share of its first two terms.
        max_iterations: The most iterations.

    Returns:
        A model with Q as its (m, k) `basis`, P as `recovery`, b as `mean` and v as `info.weights`.
        `info.objective` is the objective less nβ/κ, which falls even while κ moves. Rotating P and
        Q alike changes nothing, and the derivative leaves such a rotation out.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> model = rjax.spl_omspca(images, 3)
        >>> model.basis.shape, model.info.weights.shape
        ((256, 3), (20,))

    References:
        Xu and Chen, CAAI Transactions on Intelligent Systems 16(3):416–424, 2021.
        doi:10.11992/tis.201911028.
    """
    data = checks.vectors(data, k)
    options = _Options(
        checks.number(sparsity, "sparsity", data.dtype),
        checks.number(pace, "pace", data.dtype, least=1),
        checks.number(patience, "patience", data.dtype, positive=True),
        checks.stopping(tolerance, max_iterations, data),
    )
    model = _fit(data, options, Components.of(k, data), max_iterations=max_iterations)
    if not checks.is_traced(model):
        unpenalised = int(model.info.rank) ** 0.5
        if np.linalg.norm(model.basis) < _VANISHED * unpenalised:
            warn("the penalty has removed nearly all of Q: lower sparsity")
    return model


class _Options(NamedTuple):
    sparsity: Array
    pace: Array
    patience: Array
    tolerance: Array


class _Problem(NamedTuple):
    x: Array
    alpha: Array
    epsilon: Array
    schedule: Schedule


class _Estimate(NamedTuple):
    b: Array
    q: Array
    p: Array
    losses: Array


def _losses(centred: Array, q: Array, p: Array, epsilon: Array) -> Array:
    """ℓ = ‖(I - PQᵀ)(x - b)‖, smoothed."""
    return jnp.sqrt(jnp.sum((centred - centred @ q @ p.T) ** 2, 1) + epsilon**2)


def _sample_weights(losses: Array, beta: Array, kappa: Array) -> Array:
    """v, by eq. 8."""
    return jnp.clip(beta * (losses**-0.5 - kappa), 0, 1)


def _update(problem: _Problem, v: Array, previous: _Estimate, polar: Polar) -> _Estimate:
    """b, Q and P in turn, for sample weights v."""
    w = v / (2 * previous.losses)  # eq. 5: VD
    b = average(problem.x, w)  # eq. 12
    centred = problem.x - b[None]
    g = centred * safe_sqrt(w)[:, None]
    q, features = shrink_rows(g, previous.p, row_lengths(previous.q), problem.alpha)  # eqs. 6, 16
    p = polar(combine(g, features))  # eq. 18
    return _Estimate(b, q, p, _losses(centred, q, p, problem.epsilon))


def _objective(
    problem: _Problem, v: Array, estimate: _Estimate, kappa: Array
) -> tuple[Array, Array]:
    """Eq. 4 less nβ/κ, and its first two terms."""
    cost = v @ estimate.losses + problem.alpha * row_lengths(estimate.q).sum()
    beta = problem.schedule.beta
    return cost - jnp.sum(beta * v / (kappa * (v + beta * kappa))), cost


class _State(NamedTuple):
    estimate: _Estimate
    v: Array
    kappa: Array
    objective: Array


@fitter
def _fit(samples: Array, options: _Options, k: Components, *, max_iterations: int) -> Solved:
    data = centre(samples)
    start = _Start.of(data.deviations)
    axes = principal_axes(start.rows, k)
    problem, first = start.problem(k.mask(axes.vectors), options)
    schedule = problem.schedule

    def step(state: _State) -> tuple[_State, Array, Array]:
        kappa = admitting_half(state.kappa, state.estimate.losses)
        v = _sample_weights(state.estimate.losses, schedule.beta, kappa)
        estimate = _update(problem, v, state.estimate, partial(polar, live=k.live))
        objective, cost = _objective(problem, v, estimate, kappa)
        kappa = schedule.after(kappa)
        level = abs(objective - state.objective) < options.tolerance * cost
        return _State(estimate, v, kappa, objective), objective, level & (kappa == state.kappa)

    begun = _State(first, first.losses, schedule.first, jnp.full_like(schedule.first, jnp.inf))
    end, progress = iterate(step, begun, max_iterations)
    progress = progress._replace(converged=progress.converged & axes.converged)
    rank = count_rank(axes.values, len(samples) * data.rounding)
    info = Info.of_loop(progress, rank, data.scale, weights=end.v)
    return Solved(_model(data, end.estimate, info), (first.p, end))


def _model(data: Centred, estimate: _Estimate, info: Info) -> VectorModel:
    signs, mean = orientation(estimate.p)[None], data.mean + data.scale * estimate.b
    return VectorModel(estimate.q * signs, mean, info, estimate.p * signs)


class _Start(NamedTuple):
    """A weighted PCA in which samples far from the median hardly count."""

    x: Array
    b: Array
    rows: Array  # whose principal axes are the first P and Q
    epsilon: Array

    @classmethod
    def of(cls, x: Array) -> "_Start":
        closeness, spread = robust_start(x)
        b = average(x, closeness**2)
        return cls(x, b, (x - b[None]) * closeness[:, None], _SMOOTHING * spread)

    def problem(self, p: Array, options: _Options) -> tuple[_Problem, _Estimate]:
        """The paper's parameters in the units of the data, and the first estimate."""
        centred = self.x - self.b[None]
        losses = _losses(centred, p, p, self.epsilon)
        schedule = Schedule.of(losses, options.pace, options.patience)
        v = _sample_weights(losses, schedule.beta, schedule.first)
        # Q = 0 is optimal once α reaches the longest row of the loss's gradient there.
        gradient = combine(centred, safe_divide(v, norm(centred, 1))[:, None] * (centred @ p))
        alpha = options.sparsity * norm(gradient, 1).max()
        return _Problem(self.x, alpha, self.epsilon, schedule), _Estimate(self.b, p, p, losses)


@_fit.derivative
def _follow(
    solved: Solved, samples: Array, options: _Options, *_: object, **__: object
) -> VectorModel:
    first_p, end = solved.state
    data = centre(samples)
    start = _Start.of(data.deviations)
    problem, _first = start.problem(implicit.principal_axes(start.rows, first_p)[1], options)

    def weights(estimate: _Estimate) -> tuple[Array, Array]:
        kappa = problem.schedule.attach(end.kappa, estimate.losses)
        return _sample_weights(estimate.losses, problem.schedule.beta, kappa), kappa

    def step(estimate: _Estimate) -> _Estimate:
        estimate = _update(problem, weights(estimate)[0], estimate, implicit.polar)
        back = rotation_back(estimate.p, end.estimate.p)
        return estimate._replace(q=estimate.q @ back, p=estimate.p @ back)

    estimate = implicit.fixed_point(step, end.estimate)
    v, kappa = weights(estimate)
    objective = _objective(problem, v, estimate, kappa)[0] * data.scale
    return _model(data, estimate, replace(solved.model.info, objective=objective, weights=v))

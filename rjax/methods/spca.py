"""SPCA: sparse PCA as an elastic-net regression (Zou, Hastie and Tibshirani 2006)."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.batching import sequential_vmap
from rjax.core.components import Components
from rjax.core.contract import Solved, fitter, method
from rjax.core.eigen import count_rank, principal_axes
from rjax.core.linalg import combine, gram, orient, polar, row_span, short_factor
from rjax.core.loop import iterate
from rjax.core.models import Info, VectorModel
from rjax.core.numerics import centre, matvec, safe_divide, unit
from rjax.solvers import implicit
from rjax.solvers.regression import solve_ridge

_SMALL_RIDGE = 1e-6  # the default of the authors' package
_TALL = 10  # samples for each feature, from which a regression with hardly any ridge is stable


@method(takes="vectors")
def spca(
    data: ArrayLike,
    k: int,
    *,
    sparsity: ArrayLike = 0.3,
    ridge: ArrayLike | None = None,
    tolerance: ArrayLike = 1e-3,
    max_iterations: int = 2000,
) -> VectorModel:
    r"""Sparse PCA (SPCA): components that each use only some of the features. It is not robust.

    With the centred samples as the columns of $X$, and the columns $\beta_j$ of $B$,

    $$
    \min_{A^\top A = I,\, B} \; \lVert X - A B^\top X \rVert_F^2 + \lambda_2 \lVert B \rVert_F^2
    + \sum_j \lambda_{1j} \lVert \beta_j \rVert_1 .
    $$

    From PCA, it alternates an elastic-net step for $B$ with
    $A = \operatorname{polar}(X X^\top B)$, where polar(M) is the orthonormal factor of M. The step
    is a pass of coordinate descent, or for $\lambda_2 \to \infty$ a soft threshold of $X X^\top A$.

    The method follows the authors' R package, elasticnet. The scales of both penalties and the
    `recovery` are rjax's. scikit-learn's `SparsePCA` is another model.

    Args:
        data: Samples in rows, shape (n, m). Images are flattened.
        k: How many components to find, at most m.
        sparsity: λ₁ as a share of the least λ₁ that empties a column: one value, or shape (k,).
        ridge: λ₂ as a share of the largest eigenvalue of XXᵀ. By default it is 1e-6 for data with
            at least ten samples per feature, and otherwise `inf`, the authors' form for wide data.
        tolerance: The fit ends when an iteration moves no entry of the basis by more.
        max_iterations: The most iterations.

    Returns:
        A model whose (m, k) `basis` is B with columns of length 1. The features are correlated, so
        its `recovery` is their least-squares map back to the samples.

    Example:
        >>> import rjax
        >>> model = rjax.spca(rjax.datasets.views(4, 5, 16).data, 3)
        >>> model.basis.shape, bool((model.basis == 0).any())
        ((256, 3), True)

    References:
        Zou, Hastie and Tibshirani, "Sparse principal component analysis", 2006.
    """
    data = checks.vectors(data, k)
    if ridge is None:
        ridge = _SMALL_RIDGE if len(data) >= _TALL * data.shape[1] else np.inf
    infinite = isinstance(ridge, float) and ridge == np.inf
    components = Components.of(k, data)
    return _fit(
        data,
        components.pad(checks.number(sparsity, "sparsity", data.dtype, shape=(k,))),
        None if infinite else checks.number(ridge, "ridge", data.dtype),
        checks.stopping(tolerance, max_iterations, data),
        components,
        max_iterations=max_iterations,
    )


class _ElasticNet(NamedTuple):
    """The problem for B, given the `target` features XᵀA. The samples are the rows of `x`.

    An infinite λ₂ is None. B and the objective are then the limits of λ₂B, and of λ₂ times the
    objective less its constant.
    """

    x: Array
    thresholds: Array  # λ₁/2 for each column
    ridge: Array | None  # λ₂
    units: Array | float  # of the objective

    @classmethod
    def of(
        cls,
        x: Array,
        spectrum: Array,
        axes: Array,
        live: Array,
        sparsity: Array,
        ridge: Array | None,
    ) -> "_ElasticNet":
        """Scale the penalties by the principal axes that are `live`."""
        # With a scale for each column, the strong axes would migrate and leave some columns empty.
        emptying = jnp.min(spectrum * abs(axes).max(0), where=live, initial=jnp.inf)
        thresholds = sparsity * jnp.where(live[0], emptying, spectrum[0])
        if ridge is None:
            return cls(x, thresholds, None, safe_divide(1, spectrum[0]))
        return cls(x, thresholds, ridge * spectrum[0], 1.0)

    def improve(self, b: Array, target: Array) -> Array:
        """A soft threshold, or one pass of coordinate descent for all columns at once."""
        if (ridge := self.ridge) is None:
            return _soft_threshold(combine(self.x, target), self.thresholds[None])

        def coordinate(residual: Array, given: tuple[Array, Array]) -> tuple[Array, Array]:
            feature, old = given
            square = feature @ feature
            covariance = matvec(feature, residual) + square * old
            new = safe_divide(_soft_threshold(covariance, self.thresholds), square + ridge)
            return residual - jnp.outer(feature, new - old), new

        return lax.scan(coordinate, target - self.x @ b, (self.x.T, b))[1]

    def objective(self, b: Array, features: Array, target: Array) -> Array:
        """The objective, given the features XᵀB."""
        quadratic = jnp.sum(b * b)
        if self.ridge is not None:
            quadratic = jnp.sum(features**2) + self.ridge * quadratic + jnp.sum(self.x**2)
        return quadratic - 2 * jnp.vdot(target, features) + 2 * self.thresholds @ abs(b).sum(0)


def _soft_threshold(x: Array, threshold: Array) -> Array:
    return x - jnp.clip(x, -threshold, threshold)


class _State(NamedTuple):
    b: Array
    target: Array


@fitter
def _fit(
    samples: Array,
    sparsity: Array,
    ridge: Array | None,
    tolerance: Array,
    k: Components,
    *,
    max_iterations: int,
) -> Solved:
    data = centre(samples)
    x = short_factor(data.deviations)
    axes = principal_axes(x, k)
    start, rank = k.mask(axes.vectors), count_rank(axes.values, len(samples) * data.rounding)
    live = jnp.arange(k.width) < jnp.minimum(rank, k.k)
    net = _ElasticNet.of(x, axes.values, start, live, sparsity, ridge)
    # A stays in the samples' span, and only XᵀA is needed.
    coordinates = row_span(x, k.width, k.k).coordinates

    def step(state: _State) -> tuple[_State, Array, Array]:
        b = net.improve(state.b, state.target)
        features = x @ b
        target = coordinates @ polar(combine(coordinates, features), k.live)
        move = abs(unit(b) - unit(state.b)).max(where=live[None], initial=0)
        return _State(b, target), net.objective(b, features, target), move <= tolerance

    end, progress = iterate(step, _State(start, x @ start), max_iterations)
    progress = progress._replace(converged=progress.converged & axes.converged)
    basis = _basis(end.b, start, live)
    recovery = combine(x, jnp.linalg.pinv(jnp.where(live[None], x @ basis, 0)).T)
    info = Info.of_loop(progress, rank, net.units * data.scale**2)
    return Solved(VectorModel(basis, data.mean, info, recovery), (start, live, end.b))


def _basis(b: Array, axes: Array, live: Array) -> Array:
    """B with columns of length 1. Past the rank, the principal axes complete it."""
    return orient(jnp.where(live[None], unit(b), axes))


@_fit.derivative
def _follow(
    solved: Solved, samples: Array, sparsity: Array, ridge: Array | None, *_: object, **__: object
) -> VectorModel:
    start, live, b = solved.state
    data = centre(samples)
    x = data.deviations
    if len(x) > x.shape[1]:  # in a fixed frame, m rows have the same XXᵀ and the same derivative
        frame = sequential_vmap(lambda held: jnp.linalg.qr(held).Q)(lax.stop_gradient(x))
        x = frame.T @ x
    net = _ElasticNet.of(x, *implicit.principal_axes(x, start), live, sparsity, ridge)

    def target(b: Array) -> Array:
        return x @ implicit.polar(combine(x, x @ b))

    b = implicit.fixed_point(lambda b: net.improve(b, target(b)), b)
    basis = _basis(b, start, live)
    features = jnp.where(live[None], x @ basis, 0)
    recovery = solve_ridge(gram(features), 0.0, features.T @ x).T
    objective = net.objective(b, x @ b, target(b)) * net.units * data.scale**2
    return VectorModel(basis, data.mean, replace(solved.model.info, objective=objective), recovery)

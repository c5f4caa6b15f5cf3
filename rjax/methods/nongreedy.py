"""Methods that move all components together, starting from (2D)PCA."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.components import Components
from rjax.core.contract import fitter, forwards_options, method
from rjax.core.eigen import count_rank, leading_eigenpairs, principal_axes
from rjax.core.linalg import as_columns, orient, polar, row_span
from rjax.core.models import ImageModel, Info, VectorModel, as_vector_model
from rjax.core.numerics import centre, epsilon, per_sample, safe_divide, safe_sqrt, sample_norms
from rjax.solvers import implicit
from rjax.solvers.ascent import SOLVERS, Solver, ascend
from rjax.solvers.scatters import Scatters


@method()
def pca2d_l1_nongreedy(
    images: ArrayLike,
    k: int,
    *,
    solver: Solver = "fast",
    tolerance: ArrayLike = 1e-6,
    max_iterations: int = 2000,
) -> ImageModel:
    r"""Non-greedy 2DPCA-L1: 2DPCA with absolute values in place of squares, for all of V at once.

    With centred images $A_i$, whose rows make up $R$, it repeats the step on the right:

    $$
    \max_{V^\top V = I} \sum_i \lVert A_i V \rVert_1 , \qquad
    V \leftarrow \operatorname{polar}\big(R^\top \operatorname{sign}(R V)\big) .
    $$

    polar(M) is the orthonormal factor of M. The objective is the authors', and the step follows
    public implementations. The optimum is local, and the derivative holds the signs fixed.

    Args:
        images: A stack of shape (n, h, w).
        k: How many components to find, at most w.
        solver: "paper" takes the steps literally. "fast" adds momentum.
        tolerance: The fit ends when a plain step changes the objective by this share of it.
        max_iterations: The most steps.

    Returns:
        A model with an orthonormal (w, k) basis, whose columns have no order.

    Example:
        >>> import rjax
        >>> rjax.pca2d_l1_nongreedy(rjax.datasets.views(4, 5, 16).data, 3).basis.shape
        (16, 3)

    References:
        Wang, Nie, Yang, Gao and Yao, 2015, as stated in the GC2DPCA paper.
    """
    return _fit_l1(
        *_checked(images, k, solver, tolerance, max_iterations),
        solver=solver,
        max_iterations=max_iterations,
    )


@method(takes="vectors")
@forwards_options(pca2d_l1_nongreedy)
def pca_l1_nongreedy(data: ArrayLike, k: int, **options: Any) -> VectorModel:
    r"""Non-greedy PCA-L1: `pca2d_l1_nongreedy` on images of one row.

    $$
    \max_{V^\top V = I} \sum_i \lVert V^\top x_i \rVert_1
    $$

    Args:
        data: Samples in rows, shape (n, m). Images are flattened.
        k: How many components to find, at most m.
        **options: Those of `pca2d_l1_nongreedy`.

    Returns:
        A model with an orthonormal (m, k) basis, whose columns have no order.

    Example:
        >>> import rjax
        >>> rjax.pca_l1_nongreedy(rjax.datasets.views(4, 5, 16).data, 3).basis.shape
        (256, 3)

    References:
        Nie et al., 2011.
    """
    return as_vector_model(pca2d_l1_nongreedy(checks.vectors(data, k)[:, None], k, **options))


@method()
def angle_2dpca(
    images: ArrayLike,
    k: int,
    *,
    solver: Solver = "fast",
    tolerance: ArrayLike = 1e-6,
    max_iterations: int = 2000,
) -> ImageModel:
    r"""Angle-2DPCA: least angles between the images and their projections.

    An image counts by its direction and not by its size. With $p_i = \lVert A_i V \rVert_F$, the
    error $e_i = \lVert A_i - A_i V V^\top \rVert_F$ and $\tan \theta_i = e_i / p_i$,

    $$
    \min_{V^\top V = I} \sum_i \theta_i , \qquad
    V \leftarrow \operatorname{polar}\Big(\sum_i \frac{A_i^\top A_i}{e_i p_i} V\Big) .
    $$

    The step follows public implementations. The authors state the objective as the sum of the
    tangents, but their step seeks stationary points of the sum of the angles, so that is reported.
    The literal step is sure to descend only while every angle is under 45°.

    Args:
        images: A stack of shape (n, h, w).
        k: How many components to find, at most w.
        solver: "paper" takes the steps literally. "fast" moves to the leading
            eigenvectors of the weighted sum instead, which takes far fewer steps.
        tolerance: The fit ends when a plain step changes the objective by this share of it.
        max_iterations: The most steps.

    Returns:
        A model with an orthonormal (w, k) basis. The objective fixes only its span, and so does the
        derivative.

    Example:
        >>> import rjax
        >>> rjax.angle_2dpca(rjax.datasets.views(4, 5, 16).data, 3).basis.shape
        (16, 3)

    References:
        Gao, Ma, Liu, Gao and Nie, 2018, as stated in the GC2DPCA paper.
    """
    arrays = _checked(images, k, solver, tolerance, max_iterations)
    return _fit_norms(*arrays, rule=_angle, solver=solver, max_iterations=max_iterations)


@method()
def fnorm_2dpca(
    images: ArrayLike,
    k: int,
    *,
    solver: Solver = "fast",
    tolerance: ArrayLike = 1e-6,
    max_iterations: int = 2000,
) -> ImageModel:
    r"""F-norm 2DPCA: 2DPCA in which each image counts by the unsquared norm of its projection.

    With $p_i = \lVert A_i V \rVert_F$,

    $$
    \max_{V^\top V = I} \sum_i p_i , \qquad
    V \leftarrow \operatorname{polar}\Big(\sum_i \frac{A_i^\top A_i}{p_i} V\Big) .
    $$

    The objective is the authors', and the step is reconstructed.

    Args:
        images: A stack of shape (n, h, w).
        k: How many components to find, at most w.
        solver: "paper" takes the steps literally. "fast" moves to the leading
            eigenvectors of the weighted sum instead, which takes far fewer steps.
        tolerance: The fit ends when a plain step changes the objective by this share of it.
        max_iterations: The most steps.

    Returns:
        A model with an orthonormal (w, k) basis. The objective fixes only its span, and so does the
        derivative.

    Example:
        >>> import rjax
        >>> rjax.fnorm_2dpca(rjax.datasets.views(4, 5, 16).data, 3).basis.shape
        (16, 3)

    References:
        Li et al., 2017, as stated in the GC2DPCA paper.
    """
    arrays = _checked(images, k, solver, tolerance, max_iterations)
    return _fit_norms(*arrays, rule=_fnorm, solver=solver, max_iterations=max_iterations)


def _checked(
    images: ArrayLike, k: int, solver: Solver, tolerance: ArrayLike, max_iterations: int
) -> tuple[Array, Components, Array]:
    images = checks.images(images, k)
    checks.choice(solver, "solver", SOLVERS)
    return images, Components.of(k, images), checks.stopping(tolerance, max_iterations, images)


def _l1_direction(columns: Array, basis: Array) -> Array:
    """Rᵀ sign(RV), from Rᵀ. Its product with V is the objective."""
    return columns @ jnp.sign(basis.T @ columns).T


@fitter
def _fit_l1(
    images: Array, k: Components, tolerance: Array, *, solver: Solver, max_iterations: int
) -> ImageModel:
    data = centre(images)
    span = row_span(data.deviations, k.width, k.k)
    spectrum, start, _ = principal_axes(span.coordinates, k)
    columns = as_columns(span.coordinates)

    def evaluate(basis: Array) -> tuple[Array, Array]:
        direction = k.narrowed(partial(_l1_direction, columns), basis)
        return jnp.vdot(direction, basis), direction

    basis, progress = ascend(
        evaluate,
        lambda direction, _: polar(direction, k.live),
        k.mask(start),
        tolerance,
        max_iterations,
        accelerate=solver == "fast",
    )
    info = Info.of_loop(progress, count_rank(spectrum, len(images) * data.rounding), data.scale)
    return ImageModel(orient(span.lift(basis)), data.mean, info)


@_fit_l1.derivative
def _follow_l1(model: Any, images: Array, *_: Array, **__: Any) -> ImageModel:
    data = centre(images)
    direction = _l1_direction(data.deviations.reshape(-1, len(model.basis)).T, model.basis)
    info = replace(model.info, objective=jnp.vdot(direction, model.basis) * data.scale)
    return ImageModel(implicit.polar(direction), data.mean, info)


class _Terms(NamedTuple):
    """The value to maximise, each image's weight in the step, and the objective per value."""

    value: Array
    weights: Array
    units: Array | float


Rule = Callable[[Array, Array, Array], _Terms]  # from ‖AᵢV‖_F, ‖Aᵢ‖_F and the data's scale


def _fnorm(projected: Array, _: Array, scale: Array) -> _Terms:
    return _Terms(projected.sum(), safe_divide(1, projected), scale)


def _angle(projected: Array, sizes: Array, _: Array) -> _Terms:
    floor = 8 * epsilon(sizes) ** 0.5 * sizes  # all that ‖A‖² - ‖AV‖² can resolve
    projected = jnp.maximum(projected, floor)
    errors = jnp.maximum(safe_sqrt(sizes**2 - projected**2), floor)
    angles = jnp.arctan(safe_divide(errors, projected))
    return _Terms(-angles.sum(), safe_divide(1, errors * projected), -1.0)


@fitter
def _fit_norms(
    images: Array,
    k: Components,
    tolerance: Array,
    *,
    rule: Rule,
    solver: Solver,
    max_iterations: int,
) -> ImageModel:
    data = centre(images)
    span = row_span(data.deviations, k.width, k.k)
    images, scatters = span.coordinates, Scatters.of(span.coordinates)
    sizes = sample_norms(images) if scatters is None else safe_sqrt(scatters.squares())
    spectrum, start, _ = principal_axes(
        images, k, scatters and scatters.total(jnp.ones_like(sizes))
    )
    by_eigenvectors = solver == "fast" and scatters is not None

    def evaluate(basis: Array) -> tuple[Array, Array]:
        if scatters is None:
            features = images @ basis
            value, weights, _ = rule(sample_norms(features), sizes, data.scale)
            return value, jnp.einsum(
                "nhw,nhk->wk", images, per_sample(weights, features) * features
            )
        value, weights, _ = rule(safe_sqrt(scatters.squares(basis @ basis.T)), sizes, data.scale)
        return value, scatters.total(weights) if by_eigenvectors else scatters.total(
            weights
        ) @ basis

    def feasible(direction: Array, _: Array) -> Array:
        if by_eigenvectors:
            return k.mask(leading_eigenpairs(direction, k).vectors)
        return polar(direction, k.live)

    def level_shift(matrix: Array, basis: Array) -> Array:
        # With the matrix's own part in it, no amount of this leaves the columns to rounding.
        projector = basis @ basis.T
        return projector @ matrix @ projector + jnp.trace(matrix) / len(matrix) * projector

    basis, progress = ascend(
        evaluate,
        feasible,
        k.mask(start),
        tolerance,
        max_iterations,
        accelerate=solver == "fast" and not by_eigenvectors,
        anchor=level_shift if by_eigenvectors else None,
    )
    rank = count_rank(spectrum, len(images) * data.rounding)
    info = Info.of_loop(progress, rank, rule(sizes, sizes, data.scale).units)
    return ImageModel(orient(span.lift(basis)), data.mean, info)


@_fit_norms.derivative
def _follow_norms(model: Any, images: Array, *_: Array, rule: Rule, **__: Any) -> ImageModel:
    images, mean, scale = centre(images)

    def terms(basis: Array) -> _Terms:
        return rule(sample_norms(images @ basis), sample_norms(images), scale)

    def basis_for(weights: Array) -> Array:
        return implicit.principal_axes(
            per_sample(safe_sqrt(weights), images) * images, model.basis
        )[1]

    weights = implicit.fixed_point(
        lambda w: terms(basis_for(w)).weights, terms(model.basis).weights
    )
    end = terms(basis := basis_for(weights))
    return ImageModel(basis, mean, replace(model.info, objective=end.value * end.units))

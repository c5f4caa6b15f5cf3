"""Methods that move all components together by polar steps, starting from (2D)PCA."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.contract import fitter, method, passes_on
from rjax.core.linalg import count_rank, orient, principal_axes, row_span
from rjax.core.models import ImageModel, Info, VectorModel, as_vector_model
from rjax.core.numerics import centre, divide, epsilon, matvec, root, sample_norms
from rjax.solvers.ascent import SOLVERS, Solver, ascend, polar_step

Evaluate = Callable[[Array], tuple[Array, Array]]


@method()
def pca2d_l1_nongreedy(
    images: ArrayLike,
    k: int,
    *,
    solver: Solver = "fast",
    tolerance: ArrayLike = 1e-6,
    max_iterations: int = 2000,
) -> ImageModel:
    """Non-greedy 2DPCA-L1 (Wang et al. 2015): maximise Σ ‖AᵢV‖₁ over all of V at once."""
    return _checked_fit(_l1, images, k, solver, tolerance, max_iterations)


@method(takes="vectors")
@passes_on(pca2d_l1_nongreedy)
def pca_l1_nongreedy(data: ArrayLike, k: int, **options: Any) -> VectorModel:
    """Non-greedy PCA-L1 (Nie et al. 2011): `pca2d_l1_nongreedy` on images of one row."""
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
    """Angle-2DPCA (Gao et al. 2018), on the angles θᵢ between the images and their projections.

    The published step descends Σ θᵢ, not the stated Σ tan θᵢ, so Σ θᵢ is the objective here.
    """
    return _checked_fit(_angle, images, k, solver, tolerance, max_iterations)


@method()
def fnorm_2dpca(
    images: ArrayLike,
    k: int,
    *,
    solver: Solver = "fast",
    tolerance: ArrayLike = 1e-6,
    max_iterations: int = 2000,
) -> ImageModel:
    """F-norm 2DPCA (Li et al. 2017): maximise the unsquared Σ ‖AᵢV‖_F."""
    return _checked_fit(_fnorm, images, k, solver, tolerance, max_iterations)


def _l1(images: Array) -> Evaluate:
    rows = images.reshape(-1, images.shape[-1])

    def evaluate(basis: Array) -> tuple[Array, Array]:
        direction = (jnp.sign(rows @ basis).T @ rows).T
        return jnp.vdot(direction, basis), direction

    return evaluate


def _fnorm(images: Array) -> Evaluate:
    def terms(projected: Array) -> tuple[Array, Array]:
        return projected.sum(), divide(1, projected)

    return _by_projected_norms(images, terms)


def _angle(images: Array) -> Evaluate:
    sizes = sample_norms(images)
    floor = 8 * epsilon(images) ** 0.5 * sizes  # all that ‖A‖² - ‖AV‖² can resolve

    def terms(projected: Array) -> tuple[Array, Array]:
        projected = jnp.maximum(projected, floor)
        errors = jnp.maximum(root(sizes**2 - projected**2), floor)
        return -jnp.arctan(divide(errors, projected)).sum(), divide(1, errors * projected)

    return _by_projected_norms(images, terms)


def _by_projected_norms(images: Array, terms: Callable[[Array], tuple[Array, Array]]) -> Evaluate:
    """Evaluate (Σ dᵢAᵢᵀAᵢ)V, where `terms` gives the value and the weights d from ‖AᵢV‖_F."""
    n, h, w = images.shape
    if w > 2 * h:  # each AᵢᵀAᵢ would outgrow its image

        def directly(basis: Array) -> tuple[Array, Array]:
            features = images @ basis
            value, weights = terms(sample_norms(features))
            return value, jnp.einsum("nhw,nhk->wk", images, weights[:, None, None] * features)

        return directly

    scatters = jnp.einsum("nhv,nhw->nvw", images, images).reshape(n, w * w)

    def by_scatters(basis: Array) -> tuple[Array, Array]:
        value, weights = terms(root(matvec(scatters, (basis @ basis.T).ravel())))
        return value, matvec(weights, scatters).reshape(w, w) @ basis

    return by_scatters


def _checked_fit(
    problem: Callable[[Array], Evaluate],
    images: ArrayLike,
    k: int,
    solver: Solver,
    tolerance: ArrayLike,
    max_iterations: int,
) -> ImageModel:
    images = checks.images(images, k)
    checks.choice(solver, "solver", SOLVERS)
    tolerance = checks.stopping(tolerance, max_iterations, images)
    return _fit(images, tolerance, problem=problem, k=k, solver=solver, steps=max_iterations)


@fitter
def _fit(
    images: Array,
    tolerance: Array,
    *,
    problem: Callable[[Array], Evaluate],
    k: int,
    solver: Solver,
    steps: int,
) -> ImageModel:
    data = centre(images)
    span = row_span(data.deviations, k)
    spectrum, start = principal_axes(span.coordinates, k)
    basis, progress = ascend(problem(span.coordinates), polar_step, start, tolerance, steps, solver)
    rank = count_rank(spectrum, len(images) * data.rounding)
    info = Info.of_loop(progress, rank, -1.0 if problem is _angle else data.scale)
    return ImageModel(orient(span.lift(basis)), data.mean, info)

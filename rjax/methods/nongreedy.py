"""Methods that move all components together by polar steps, starting from (2D)PCA."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.contract import fitter, forwards_options, method
from rjax.core.linalg import count_rank, orient, principal_axes, row_span
from rjax.core.models import ImageModel, Info, VectorModel, as_vector_model
from rjax.core.numerics import centre, epsilon, safe_divide, safe_sqrt, sample_norms
from rjax.solvers.ascent import SOLVERS, Solver, ascend, leap, polar_step
from rjax.solvers.scatters import Scatters

Evaluate = Callable[[Array], tuple[Array, Array]]
Problem = tuple[Evaluate, Array, Array]  # also the spectrum, and where to start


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
@forwards_options(pca2d_l1_nongreedy)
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


def _l1(images: Array, k: int, solver: Solver) -> Problem:
    rows = images.reshape(-1, images.shape[-1])

    def evaluate(basis: Array) -> tuple[Array, Array]:
        direction = (jnp.sign(rows @ basis).T @ rows).T
        return jnp.vdot(direction, basis), direction

    return evaluate, *principal_axes(rows, k)


def _fnorm(images: Array, k: int, solver: Solver) -> Problem:
    def terms(projected: Array) -> tuple[Array, Array]:
        return projected.sum(), safe_divide(1, projected)

    return _by_projected_norms(terms, images, k, solver)


def _angle(images: Array, k: int, solver: Solver) -> Problem:
    sizes = sample_norms(images)
    floor = 8 * epsilon(images) ** 0.5 * sizes  # all that ‖A‖² - ‖AV‖² can resolve

    def terms(projected: Array) -> tuple[Array, Array]:
        projected = jnp.maximum(projected, floor)
        errors = jnp.maximum(safe_sqrt(sizes**2 - projected**2), floor)
        return -jnp.arctan(safe_divide(errors, projected)).sum(), safe_divide(1, errors * projected)

    return _by_projected_norms(terms, images, k, solver)


def _by_projected_norms(terms: Evaluate, images: Array, k: int, solver: Solver) -> Problem:
    """The direction (Σ dᵢAᵢᵀAᵢ)V, where `terms` gives the value and the weights d from ‖AᵢV‖_F."""

    def directly(basis: Array) -> tuple[Array, Array]:
        features = images @ basis
        value, weights = terms(sample_norms(features))
        return value, jnp.einsum("nhw,nhk->wk", images, weights[:, None, None] * features)

    if (scatters := Scatters.of(images)) is None:
        return directly, *principal_axes(images, k)

    def weighted(basis: Array) -> tuple[Array, Array]:
        value, weights = terms(safe_sqrt(scatters.squares(basis @ basis.T)))
        return value, scatters.total(weights)

    def evaluate(basis: Array) -> tuple[Array, Array]:
        value, matrix = weighted(basis)
        return value, matrix @ basis

    spectrum, start = principal_axes(images, k, scatters.total(jnp.ones_like(images[:, 0, 0])))
    return evaluate, spectrum, leap(weighted, start) if solver == "fast" else start


def _checked_fit(
    problem: Callable[[Array, int, Solver], Problem],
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
    problem: Callable[[Array, int, Solver], Problem],
    k: int,
    solver: Solver,
    steps: int,
) -> ImageModel:
    data = centre(images)
    span = row_span(data.deviations, k)
    evaluate, spectrum, start = problem(span.coordinates, k, solver)
    basis, progress = ascend(evaluate, polar_step, start, tolerance, steps, solver)
    rank = count_rank(spectrum, len(images) * data.rounding)
    info = Info.of_loop(progress, rank, -1.0 if problem is _angle else data.scale)
    return ImageModel(orient(span.lift(basis)), data.mean, info)

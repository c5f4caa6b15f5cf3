"""Least unsquared error with a learned mean: OMRPCA on vectors, OMF-2DPCA on images."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.contract import fitter, forwards_options, method
from rjax.core.linalg import orient, row_span
from rjax.core.models import ImageModel, Info, VectorModel, as_vector_model
from rjax.core.numerics import average, centre, sample_norms, typical
from rjax.solvers.reweighting import reweight


@method()
def omf_2dpca(
    images: ArrayLike,
    k: int,
    *,
    smoothing: ArrayLike = 0.01,
    tolerance: ArrayLike = 1e-5,
    max_iterations: int = 200,
) -> ImageModel:
    """OMF-2DPCA (Wang et al. 2017): minimise Σ ‖(Aᵢ - M)(I - VVᵀ)‖_F over V and the mean M.

    Each error e counts as √(e² + ε²), with ε = `smoothing` times the median ‖Aᵢ - mean‖_F.
    """
    images = checks.images(images, k)
    smoothing = checks.number(smoothing, "smoothing", images.dtype, positive=True)
    tolerance = checks.stopping(tolerance, max_iterations, images)
    return _fit(images, smoothing, tolerance, k=k, steps=max_iterations)


@method(takes="vectors")
@forwards_options(omf_2dpca)
def omrpca(data: ArrayLike, k: int, **options: Any) -> VectorModel:
    """Optimal mean robust PCA (Nie, Yuan and Huang 2014): `omf_2dpca` on images of one row."""
    return as_vector_model(omf_2dpca(checks.vectors(data, k)[:, None], k, **options))


@fitter
def _fit(images: Array, smoothing: Array, tolerance: Array, *, k: int, steps: int) -> ImageModel:
    data = centre(images)
    span = row_span(data.deviations, k)
    epsilon = smoothing * typical(sample_norms(span.coordinates))

    def rule(errors: Array, _: Array) -> tuple[Array, Array]:
        losses = jnp.sqrt(errors + epsilon**2)
        return 1 / losses, losses.sum()

    equal = jnp.ones(len(images), images.dtype)
    fit = reweight(span.coordinates, k, rule, equal, tolerance, steps, move_mean=True)
    info = Info.of_loop(fit.progress, fit.rank(data.rounding), data.scale, weights=fit.weights)
    return ImageModel(orient(span.lift(fit.basis)), average(images, fit.fitted_weights), info)

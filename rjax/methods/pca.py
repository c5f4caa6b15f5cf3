"""PCA and 2DPCA: the leading axes of the centred rows."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.contract import fitter, method
from rjax.core.linalg import count_rank, orient, principal_axes
from rjax.core.models import ImageModel, Info, VectorModel
from rjax.core.numerics import centre, per_sample, safe_sqrt


@method(nested=True)
def pca2d(images: ArrayLike, k: int, *, weights: ArrayLike | None = None) -> ImageModel:
    """2DPCA (Yang et al. 2004): maximise Σ ‖Aᵢv‖² over the centred images, each with its weight."""
    images = checks.images(images, k)
    return _fit(images, checks.weights(weights, images), k=k)


@method(nested=True, takes="vectors")
def pca(data: ArrayLike, k: int, *, weights: ArrayLike | None = None) -> VectorModel:
    """Ordinary PCA: maximise Σ (xᵢ·v)² over the centred samples, each with its weight."""
    data = checks.vectors(data, k)
    return _fit(data, checks.weights(weights, data), k=k)


@fitter
def _fit(samples: Array, weights: Array | None, *, k: int) -> Any:
    data = centre(samples, weights)
    rows, total = data.deviations, jnp.asarray(len(samples))
    if weights is not None:
        rows, total = rows * per_sample(safe_sqrt(weights), rows), weights.sum()
    spectrum, basis = principal_axes(rows, k)
    info = Info.of_spectrum(spectrum * data.scale**2, count_rank(spectrum, total * data.rounding))
    return (ImageModel if samples.ndim == 3 else VectorModel)(orient(basis), data.mean, info)

"""A quick look for gross damage, for callers that only need some images that are clean."""

import jax.numpy as jnp
from jax import Array

from rjax.core.jit import compiled
from rjax.restoration.filters import ACROSS, steps, window_means
from rjax.restoration.pixel_model import window_radius

_CLEAN_SHARE = 0.25
_LEEWAY = 2.5  # times the lower quartile; speckle and flat patches on faces are well beyond it


@compiled
def look_clean(images: Array) -> Array:
    """Marks the grey images (n, h, w) that show no gross damage. At least one is always marked.

    Such an image is neither much rougher than the cleanest quarter of the images, nor anywhere
    much further from the mean image.
    """
    residual = images - images.mean(0, keepdims=True)
    residual /= jnp.maximum(abs(residual).max(), jnp.finfo(images.dtype).tiny)
    radius = window_radius(3, images.shape)
    distance = window_means(residual**2, radius, radius).max((1, 2))
    measures = jnp.stack([distance, jnp.mean(steps(residual, ACROSS) ** 2, (1, 2))], 1)
    usual = jnp.sort(measures, 0)[int(_CLEAN_SHARE * len(images))]
    excess = (measures / (usual[None] + jnp.finfo(images.dtype).eps)).max(1)
    return excess <= jnp.maximum(excess.min(), _LEEWAY)

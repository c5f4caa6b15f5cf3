"""What the S explorer minimises. Each criterion maps a model and its images to a number."""

import jax
import jax.numpy as jnp
from jax import Array

from rjax import metrics
from rjax.core.kernels import squared_distances
from rjax.core.linalg import pairwise
from rjax.core.models import ImageModel
from rjax.core.numerics import centre, safe_divide
from rjax.core.projection import transform

_SHARPNESS = 5.0  # of the neighbour softmax, per typical squared distance to the nearest


def arce(model: ImageModel, images: Array, clean: Array) -> Array:
    """The average reconstruction error of the images marked clean."""
    return metrics.arce(model, images, clean)


def neighbours(model: ImageModel, images: Array, classes: Array) -> Array:
    """A smooth leave-one-out 1-NN loss: -ln P(a softly chosen neighbour has the same class).

    Images past the last label are dummies, and stay out.
    """
    n = len(classes)
    features = centre(transform(model, images[:n]).reshape(n, -1)).deviations
    others = ~jnp.eye(n, dtype=bool)
    distances = squared_distances(features, features, pairwise(features))
    nearest = jnp.min(distances, 1, where=others, initial=jnp.inf).mean()
    chances = jax.nn.softmax(-_SHARPNESS * safe_divide(distances, nearest), 1, where=others)
    right = jnp.sum(chances, 1, where=classes[:, None] == classes[None])
    return -jnp.log((right + 0.01) / 1.01).mean()


def phi(model: ImageModel, images: Array) -> Array:
    """-ln Σφ: descending it ascends the paper's own objective, which runs to a bound of S."""
    assert model.info is not None and model.info.log_objective is not None
    return -jax.nn.logsumexp(model.info.log_objective)

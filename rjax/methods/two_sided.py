"""Any 2-D method, applied to the rows and to the columns."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.errors import InputError
from rjax.core.models import ImageModel, Info, TwoSidedModel


def two_sided(
    method: Callable[..., Any], images: ArrayLike, k: tuple[int, int], **options: Any
) -> TwoSidedModel:
    """Fit `method` to the images and to their transposes; features have shape (n, *k).

    With `pca2d` this is (2D)²PCA. `info` holds a value for the left fit and one for the right.
    """
    if not isinstance(k, tuple | list) or len(k) != 2:
        raise InputError(f"k must be a pair (rows kept, columns kept), not {k!r}")
    images = checks.images(images, k[1])
    checks.count(k[0], "k", most=images.shape[1], limit="the image height")
    right = method(images, k[1], **options)
    if not isinstance(right, ImageModel):
        raise InputError("two_sided needs a method on images, such as rjax.gc2dpca")
    left = method(images.swapaxes(1, 2), k[0], **options)
    if left.info is None or right.info is None:
        return TwoSidedModel(left, right)
    both = (left.info, right.info)
    info = Info(
        converged=left.info.converged & right.info.converged,
        iterations=jnp.stack([side.iterations.sum() for side in both]),
        objective=jnp.stack([side.objective.sum() for side in both]),
        rank=jnp.stack([side.rank for side in both]),
    )
    return TwoSidedModel(left, right, info)

"""Any 2-D method, applied to the rows and to the columns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.contract import one_warning
from rjax.core.errors import InputError
from rjax.core.models import ImageModel, Info, TwoSidedModel


def two_sided(
    method: Callable[..., ImageModel], images: ArrayLike, k: tuple[int, int], **options: Any
) -> TwoSidedModel:
    r"""Reduce both sides of the images: fit any 2-D method to them and to their transposes.

    The two fits are independent, and give bases U and V. An image A has the features

    $$
    U^\top (A - \text{mean}) \, V .
    $$

    With `pca2d` this is (2D)²PCA, reconstructed from its description in the literature.

    Args:
        method: A method on images, such as `rjax.gc2dpca`.
        images: A stack of shape (n, h, w).
        k: How many rows and how many columns the features have.
        **options: The method's own.

    Returns:
        A model whose `info` holds a value for the left fit and one for the right.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> rjax.transform(rjax.two_sided(rjax.gc2dpca, images, (4, 3)), images).shape
        (20, 4, 3)
    """
    if not isinstance(k, tuple | list) or len(k) != 2:
        raise InputError(f"k must be a pair (rows kept, columns kept), not {k!r}")
    images = checks.images(images, k[1])
    checks.count(k[0], "k", most=images.shape[1], limit="the image height")
    with one_warning("two_sided"):
        right = method(images, k[1], **options)
        if not isinstance(right, ImageModel):
            raise InputError("two_sided needs a method on images, such as rjax.gc2dpca")
        left = method(images.swapaxes(1, 2), k[0], **options)
    if left.info is None or right.info is None:
        return TwoSidedModel(left, right)
    both = (left.info, right.info)
    xp: Any = jnp if checks.is_traced(both) else np  # on the host, a new k needs no compilation
    info = Info(
        converged=xp.stack([side.converged for side in both]).all(),
        iterations=xp.stack([xp.asarray(side.iterations).sum(dtype=np.int32) for side in both]),
        objective=xp.stack([xp.asarray(side.objective).sum() for side in both]),
        rank=xp.stack([side.rank for side in both]),
    )
    return TwoSidedModel(left, right, jax.device_put(info))

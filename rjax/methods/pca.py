"""PCA and 2DPCA: the leading axes of the centred rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.components import Components
from rjax.core.contract import fitter, method
from rjax.core.eigen import count_rank, principal_axes
from rjax.core.linalg import orient
from rjax.core.models import ImageModel, Info, VectorModel
from rjax.core.numerics import Centred, centre, per_sample, safe_sqrt
from rjax.solvers import implicit


@method(nested=True)
def pca2d(images: ArrayLike, k: int, *, weights: ArrayLike | None = None) -> ImageModel:
    r"""Two-dimensional PCA (2DPCA): the directions along which image rows vary most.

    It is the baseline of all 2-D methods, and is not robust. With centred images $A_i$,

    $$
    \max_{V^\top V = I} \sum_i w_i \lVert A_i V \rVert_F^2 ,
    $$

    which the leading eigenvectors of $\sum_i w_i A_i^\top A_i$ solve. The fit is nested.

    Args:
        images: A stack of shape (n, h, w).
        k: How many components to find, at most w.
        weights: One for each image, shape (n,). A weight of 2 counts an image twice.

    Returns:
        A model with an orthonormal (w, k) basis. `info.objective` holds the sums of squares.

    Example:
        >>> import rjax
        >>> rjax.pca2d(rjax.datasets.views(4, 5, 16).data, 3).basis.shape
        (16, 3)

    References:
        Yang et al., "Two-dimensional PCA", 2004, as stated in the GC2DPCA paper.
    """
    images = checks.images(images, k)
    return _fit(images, checks.weights(weights, images), Components.of(k, images))


@method(nested=True, takes="vectors")
def pca(data: ArrayLike, k: int, *, weights: ArrayLike | None = None) -> VectorModel:
    r"""Principal component analysis: the directions along which samples vary most.

    It is the baseline of all vector methods, and is not robust. With centred samples $x_i$,

    $$
    \max_{V^\top V = I} \sum_i w_i \lVert V^\top x_i \rVert^2 .
    $$

    The fit is nested.

    Args:
        data: Samples in rows, shape (n, m). Images are flattened.
        k: How many components to find, at most m.
        weights: One for each sample, shape (n,). A weight of 2 counts a sample twice.

    Returns:
        A model with an orthonormal (m, k) basis. `info.objective` holds the sums of squares.

    Example:
        >>> import rjax
        >>> rjax.pca(rjax.datasets.views(4, 5, 16).data, 3).basis.shape
        (256, 3)

    References:
        Pearson, "On lines and planes of closest fit to systems of points in space", 1901.
    """
    data = checks.vectors(data, k)
    return _fit(data, checks.weights(weights, data), Components.of(k, data))


def _weighted_rows(data: Centred, weights: Array | None) -> Array:
    rows = data.deviations
    return rows if weights is None else rows * per_sample(safe_sqrt(weights), rows)


@fitter
def _fit(samples: Array, weights: Array | None, k: Components) -> ImageModel | VectorModel:
    data = centre(samples, weights)
    spectrum, axes, converged = principal_axes(_weighted_rows(data, weights), k)
    count = jnp.asarray(len(samples)) if weights is None else weights.sum()
    rank = count_rank(spectrum, count * data.rounding)
    info = Info.of_spectrum(spectrum * data.scale**2, rank, converged)
    return (ImageModel if samples.ndim == 3 else VectorModel)(orient(axes), data.mean, info)


@_fit.derivative
def _follow(model: Any, samples: Array, weights: Array | None, _: Components) -> Any:
    data = centre(samples, weights)
    spectrum, basis = implicit.principal_axes(_weighted_rows(data, weights), model.basis)
    info = replace(model.info, objective=spectrum * data.scale**2)
    return replace(model, basis=basis, mean=data.mean, info=info)

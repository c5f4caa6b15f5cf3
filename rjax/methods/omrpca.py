"""Least unsquared error with a learned mean: OMRPCA on vectors, OMF-2DPCA on images."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.contract import method
from rjax.core.models import ImageModel, VectorModel
from rjax.core.numerics import centre, sample_norms, typical
from rjax.methods.reweighted import Scheme, fit
from rjax.solvers.tracking import padded


@method()
def omf_2dpca(
    images: ArrayLike,
    k: int,
    *,
    smoothing: ArrayLike = 0.01,
    tolerance: ArrayLike = 1e-5,
    max_iterations: int = 200,
) -> ImageModel:
    r"""Optimal mean F-norm 2DPCA (OMF-2DPCA): each image counts by its unsquared error.

    The mean image M is fitted too. With $e_i = \lVert (A_i - M)(I - V V^\top) \rVert_F$,

    $$
    \min_{V^\top V = I, \, M} \sum_i \sqrt{e_i^2 + \varepsilon^2} , \qquad
    w_i \leftarrow 1 / \sqrt{e_i^2 + \varepsilon^2} .
    $$

    From equal weights, each step takes M as the weighted mean and V from the weighted 2DPCA, which
    lowers the objective. That is the authors' objective at ε = 0. The step is reconstructed.

    Args:
        images: A stack of shape (n, h, w).
        k: How many components to find, at most w.
        smoothing: ε, as a share of the images' median distance from their mean. It keeps an exact
            fit from getting an infinite weight.
        tolerance: The fit ends when a step changes the objective by this share of it.
        max_iterations: The most steps.

    Returns:
        A model with an orthonormal (w, k) basis. `info.weights` holds the weights, which sum to 1.

    Example:
        >>> import rjax
        >>> model = rjax.omf_2dpca(rjax.datasets.views(4, 5, 16).data, 3)
        >>> model.basis.shape, model.info.weights.shape
        ((16, 3), (20,))

    References:
        Wang et al., 2017, as stated in the GC2DPCA paper.
    """
    return _fit(checks.images(images, k), k, smoothing, tolerance, max_iterations)


@method(takes="vectors")
def omrpca(
    data: ArrayLike,
    k: int,
    *,
    smoothing: ArrayLike = 0.01,
    tolerance: ArrayLike = 1e-5,
    max_iterations: int = 200,
) -> VectorModel:
    r"""Optimal mean robust PCA (OMRPCA): `omf_2dpca` on images of one row.

    $$
    \min_{V^\top V = I, \, b} \sum_i \lVert (I - V V^\top)(x_i - b) \rVert
    $$

    The objective and the step follow the authors' code. No weight reaches zero, so it does not
    shake off whole noise images once k nears their number: `wpca` and `spl_omspca` do.

    Args:
        data: Samples in rows, shape (n, m). Images are flattened.
        k: How many components to find, at most m.
        smoothing: As in `omf_2dpca`.
        tolerance: The fit ends when a step changes the objective by this share of it.
        max_iterations: The most steps.

    Returns:
        A model with an orthonormal (m, k) basis. `info.weights` holds the weights, which sum to 1.

    Example:
        >>> import rjax
        >>> rjax.omrpca(rjax.datasets.views(4, 5, 16).data, 3).basis.shape
        (256, 3)

    References:
        Nie, Yuan and Huang, "Optimal mean robust principal component analysis", 2014.
    """
    return _fit(checks.vectors(data, k), k, smoothing, tolerance, max_iterations)


def _scheme(samples: Array, smoothing: Array) -> Scheme:
    data = centre(samples)
    epsilon = smoothing * typical(sample_norms(data.deviations))

    def rule(squared_errors: Array, _: Array) -> tuple[Array, Array]:
        losses = jnp.sqrt(squared_errors + epsilon**2)
        return 1 / losses, losses.sum()

    return Scheme(data, data.scale, jnp.ones(len(samples), samples.dtype), rule, summary=None)


def _fit(
    samples: Array, k: int, smoothing: ArrayLike, tolerance: ArrayLike, max_iterations: int
) -> Any:
    smoothing = checks.number(smoothing, "smoothing", samples.dtype, positive=True)
    tolerance = checks.stopping(tolerance, max_iterations, samples)
    return fit(
        samples,
        smoothing,
        padded(k, samples),
        tolerance,
        scheme=_scheme,
        max_iterations=max_iterations,
    )

"""L2,p-2DPCA: a power of each image's error."""

from __future__ import annotations

from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.contract import method
from rjax.core.models import ImageModel
from rjax.methods.losses import minimise


@method()
def l2p_2dpca(
    images: ArrayLike,
    k: int,
    p: ArrayLike = 0.5,
    *,
    tolerance: ArrayLike = 1e-5,
    max_iterations: int = 200,
) -> ImageModel:
    r"""L2,p-2DPCA: each image counts by the p-th power of its error, about a fitted mean M.

    $$
    \min_{V^\top V = I, \, M} \sum_i \lVert (A_i - M)(I - V V^\top) \rVert_F^p
    $$

    The objective follows a public implementation. The solver, its start and the unit of the errors
    are those of `from_loss`.

    Args:
        images: A stack of shape (n, h, w).
        k: How many components to find, at most w.
        p: The power, above 0 and at most 2. At 2 this is `pca2d`, and at 1 `omf_2dpca`.
        tolerance: The fit ends when a step changes the objective by this share of it.
        max_iterations: The most steps.

    Returns:
        A model with an orthonormal (w, k) basis. `info.weights` holds the weights, which sum to 1.

    Example:
        >>> import rjax
        >>> rjax.l2p_2dpca(rjax.datasets.views(4, 5, 16).data, 3, p=0.5).basis.shape
        (16, 3)

    References:
        Mi, Zhang, Li and Shu, 2020, as stated in the MATLAB repository YangSkywalker/C2DPCA.
    """
    images = checks.images(images, k)
    options = {"p": checks.number(p, "p", images.dtype, positive=True, most=2)}
    return minimise(_power, "sample", images, k, options, tolerance, max_iterations)


def _power(error: Array, p: Array) -> Array:
    return error**p

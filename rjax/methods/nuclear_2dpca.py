"""N-2DPCA: the nuclear norm of each image's error."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.components import Components
from rjax.core.contract import fitter, method
from rjax.core.eigen import count_rank, principal_axes
from rjax.core.linalg import eigh, gram, orient, row_span
from rjax.core.models import ImageModel, Info
from rjax.core.numerics import centre, sample_norms, typical
from rjax.solvers import implicit
from rjax.solvers.ascent import SOLVERS, Solver, ascend


@method()
def nuclear_2dpca(
    images: ArrayLike,
    k: int,
    *,
    smoothing: ArrayLike = 0.05,
    solver: Solver = "fast",
    tolerance: ArrayLike = 1e-6,
    max_iterations: int = 500,
) -> ImageModel:
    r"""Nuclear norm 2DPCA (N-2DPCA): an image counts by the sum of its error's singular values.

    That forgives errors of low rank, such as a plain block or a shadow. With centred images $A_i$
    and errors $E_i = A_i (I - V V^\top)$,

    $$
    \min_{V^\top V = I} \sum_i \lVert E_i \rVert_* , \qquad
    W_i \leftarrow (E_i E_i^\top + \varepsilon^2 I)^{-1/2} .
    $$

    From 2DPCA, each step takes V as the leading eigenvectors of $\sum_i A_i^\top W_i A_i$. That
    lowers the objective with each singular value σ counted as $\sqrt{\sigma^2 + \varepsilon^2}$.
    The objective follows a public implementation, and the step is reconstructed. A step decomposes
    every image, so it costs far more than one of 2DPCA.

    Args:
        images: A stack of shape (n, h, w).
        k: How many components to find, at most w.
        smoothing: ε, as a share of the root mean square singular value of a typical image.
        solver: "paper" takes the steps literally. "fast" adds momentum.
        tolerance: The fit ends when a plain step changes the objective by this share of it.
        max_iterations: The most steps.

    Returns:
        A model with an orthonormal (w, k) basis. The objective fixes only its span.

    Example:
        >>> import rjax
        >>> rjax.nuclear_2dpca(rjax.datasets.views(4, 5, 16).data, 3).basis.shape
        (16, 3)

    References:
        N-2DPCA, as stated in the MATLAB repository YangSkywalker/C2DPCA.
    """
    images = checks.images(images, k)
    return _fit(
        images,
        checks.number(smoothing, "smoothing", images.dtype, positive=True),
        Components.of(k, images),
        checks.stopping(tolerance, max_iterations, images),
        solver=checks.choice(solver, "solver", SOLVERS),
        max_iterations=max_iterations,
    )


def _epsilon(images: Array, smoothing: Array) -> Array:
    return smoothing * typical(sample_norms(images)) / min(images.shape[1:]) ** 0.5


def _weighted(images: Array, basis: Array, epsilon: Array, eigh: Any) -> tuple[Array, Array]:
    """The objective, and rows whose Gram matrix is Σ AᵢᵀWᵢAᵢ."""
    errors = images - images @ basis @ basis.T
    squares, left = jax.vmap(eigh)(errors @ errors.mT)
    singular = jnp.sqrt(jnp.maximum(squares, 0) + epsilon**2)
    objective = singular[:, : min(images.shape[1:])].sum()
    return objective, lax.rsqrt(singular)[..., None] * (left.mT @ images)


@fitter
def _fit(
    images: Array,
    smoothing: Array,
    k: Components,
    tolerance: Array,
    *,
    solver: str,
    max_iterations: int,
) -> ImageModel:
    data = centre(images)
    epsilon, span = _epsilon(data.deviations, smoothing), row_span(data.deviations, k.width, k.k)
    images = span.coordinates
    spectrum, start, _ = principal_axes(images, k)
    if images.shape[1] > images.shape[2]:  # the same singular values and scatter, from fewer rows
        images = jnp.linalg.qr(images, mode="r")

    def evaluate(basis: Array) -> tuple[Array, Array]:
        objective, rows = _weighted(images, basis, epsilon, eigh)
        return -objective, gram(rows)

    basis, progress = ascend(
        evaluate,
        lambda scatter, _: k.mask(eigh(scatter)[1][:, : k.width]),
        k.mask(start),
        tolerance,
        max_iterations,
        accelerate=solver == "fast",
    )
    info = Info.of_loop(progress, count_rank(spectrum, len(images) * data.rounding), -data.scale)
    return ImageModel(orient(span.lift(basis)), data.mean, info)


@_fit.derivative
def _follow(model: Any, images: Array, smoothing: Array, *_: Any, **__: Any) -> ImageModel:
    images, mean, scale = centre(images)
    epsilon = _epsilon(images, smoothing)

    def step(basis: Array) -> Array:
        rows = _weighted(images, basis, epsilon, implicit.eigh)[1]
        return implicit.principal_axes(rows, model.basis)[1]

    basis = implicit.fixed_point(step, model.basis)
    objective = _weighted(images, basis, epsilon, implicit.eigh)[0] * scale
    return ImageModel(basis, mean, replace(model.info, objective=objective))

"""Capped norms: what errs by more than the cap has no say in the fit."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.components import Components
from rjax.core.contract import fitter, method
from rjax.core.linalg import orient
from rjax.core.models import ImageModel, Info, TwoSidedModel
from rjax.methods.losses import minimise, require_valid, scheme
from rjax.methods.reweighted import fitted_mean
from rjax.solvers import bilateral


@method()
def capped_2dpca(
    images: ArrayLike,
    k: int,
    cap: ArrayLike = 1.5,
    p: ArrayLike = 0.5,
    *,
    tolerance: ArrayLike = 1e-5,
    max_iterations: int = 200,
) -> ImageModel:
    r"""Capped 2DPCA (C2DPCA): rows that err by more than a cap are left out, as occluded ones do.

    Over the rows e of the errors $(A_i - M)(I - V V^\top)$,

    $$
    \min_{V^\top V = I, \, M} \sum_e \min(\lVert e \rVert^p, c) , \qquad c = \text{cap}^p .
    $$

    The objective is the authors', who withhold their update. The solver, its start and the unit of
    the errors are those of `from_loss`. The derivative holds fixed which rows are left out.

    Args:
        images: A stack of shape (n, h, w).
        k: How many components to find, at most w.
        cap: The largest error that counts, in median errors of the first step.
        p: The power, above 0 and at most 2.
        tolerance: The fit ends when a step changes the objective by this share of it.
        max_iterations: The most steps.

    Returns:
        A model with an orthonormal (w, k) basis. `info.weights` holds each image's share of the
        rows' weights.

    Example:
        >>> import rjax
        >>> rjax.capped_2dpca(rjax.datasets.views(4, 5, 16).data, 3, cap=1.5).basis.shape
        (16, 3)

    References:
        The MATLAB repository YangSkywalker/C2DPCA.
    """
    images = checks.images(images, k)
    options = {
        "cap": checks.number(cap, "cap", images.dtype, positive=True),
        "p": checks.number(p, "p", images.dtype, positive=True, most=2),
    }
    return minimise(_capped, "row", images, k, options, tolerance, max_iterations)


@method()
def capped_bilateral_2dpca(
    images: ArrayLike,
    k: int | tuple[int, int],
    cap: ArrayLike = 1.5,
    *,
    tolerance: ArrayLike = 1e-5,
    max_iterations: int = 200,
) -> TwoSidedModel:
    r"""Capped bilateral 2DPCA: reduce rows and columns at once, and leave out the worst images.

    With $D_i = A_i - M$,

    $$
    \min_{U^\top U = I, \, V^\top V = I, \, M} \sum_i
    \min\big(\lVert D_i - U U^\top D_i V V^\top \rVert_F, c\big) .
    $$

    The objective follows a public implementation, and the step is reconstructed: the weighted mean,
    the best U for the present V, the best V for that U, and new weights. The start and the unit of
    the errors are those of `from_loss`. The derivative holds fixed which images are left out.

    Args:
        images: A stack of shape (n, h, w).
        k: How many rows and how many columns the features have, or one count for both.
        cap: c, in median errors of the first step.
        tolerance: The fit ends when a step changes the objective by this share of it.
        max_iterations: The most steps.

    Returns:
        A two-sided model with orthonormal bases. `info.weights` holds the weights, which sum to 1,
        and `info.rank` the lesser rank of the two sides.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> rjax.transform(rjax.capped_bilateral_2dpca(images, (4, 3)), images).shape
        (20, 4, 3)

    References:
        Zhang, Nie and Li, 2017, as stated in the MATLAB repository YangSkywalker/C2DPCA.
    """
    rows, columns = k if isinstance(k, tuple | list) and len(k) == 2 else (k, k)
    images = checks.images(images, columns)
    checks.count(rows, "k", most=images.shape[1], limit="the image height")
    options = {"cap": checks.number(cap, "cap", images.dtype, positive=True)}
    model = _fit_bilateral(
        images,
        options,
        Components.of(rows, images, most=images.shape[1]),
        Components.of(columns, images),
        checks.stopping(tolerance, max_iterations, images),
        max_iterations=max_iterations,
    )
    require_valid(model, partial(_capped, **options))
    return model


def _capped(error: Array, cap: Array, p: Array | int = 1) -> Array:
    return jnp.where(error <= cap, error, cap) ** p


def _two_sided(left: Array, right: Array, mean: Array, info: Info) -> TwoSidedModel:
    return TwoSidedModel(ImageModel(left, mean.T), ImageModel(right, mean), info)


@fitter
def _fit_bilateral(
    images: Array,
    options: dict[str, Array],
    rows: Components,
    columns: Components,
    tolerance: Array,
    *,
    max_iterations: int,
) -> TwoSidedModel:
    data, units, weights, rule, summary, _ = scheme(images, options, loss=_capped, per="sample")
    last, progress = bilateral.reweight(
        data.deviations, rows, columns, rule, summary, weights, tolerance, max_iterations
    )
    info = Info.of_loop(progress, last.fit.rank(data.rounding), units, weights=last.weights)
    left, right = (orient(side.vectors) for side in last.fit)
    return _two_sided(left, right, fitted_mean(data, last.fitted_weights), info)


@_fit_bilateral.derivative
def _follow(
    model: Any, images: Array, options: dict[str, Array], *_sizes: Any, **_static: Any
) -> Any:
    data, _, weights, rule, summary, _ = scheme(images, options, loss=_capped, per="sample")
    (left, right), weights, objective = bilateral.follow(
        data.deviations,
        model.left.basis,
        model.right.basis,
        model.info.weights,
        rule,
        summary,
        weights,
    )
    info = replace(model.info, objective=objective, weights=weights)
    return _two_sided(left.vectors, right.vectors, fitted_mean(data, weights), info)

"""GC2DPCA, the generalised cosine 2DPCA, and its two special cases at S = 0."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.contract import fitter, forwards_options, method
from rjax.core.errors import InputError
from rjax.core.jit import compiled, sparse_jvp
from rjax.core.linalg import orient, row_span
from rjax.core.models import ImageModel, Info, VectorModel, as_vector_model
from rjax.core.numerics import centre, epsilon, norm, saturating_exp
from rjax.solvers import sign_flip, smoothed
from rjax.solvers.deflation import Sample, deflate

_SOLVERS = {"fast": sign_flip.accelerated, "paper": sign_flip.literal}
_WIDEST_GRADIENT = 4096


@method(nested=True)
def gc2dpca(
    images: ArrayLike,
    k: int,
    s: ArrayLike = 1.0,
    *,
    weights: ArrayLike | None = None,
    start: ArrayLike | None = None,
    extend: ImageModel | None = None,
    mean: ArrayLike | None = None,
    solver: Literal["fast", "paper"] = "fast",
    smoothing: ArrayLike | None = None,
    tolerance: ArrayLike | None = None,
    max_iterations: int = 2000,
) -> ImageModel:
    """Maximise Σ |r·v| / ‖r‖ˢ over the centred image rows r, one unit vector v at a time.

    The fit is differentiable in `s`, `images`, `weights` and `mean`. Without `smoothing` the value
    is the exact fit and the derivative is that of a smoothed problem.

    Args:
        images: A stack of shape (n, h, w).
        k: How many components to find, at most w.
        s: The exponent S ≥ 0, or one for each component. A larger one mutes long rows more.
        weights: One per image. A weight of 2 counts an image twice.
        start: A (w, k) array of first guesses, in place of the weighted rows' leading axes.
        extend: An earlier fit of the same images and options, whose components are kept.
        mean: The (h, w) image to subtract, in place of the images' own mean.
        solver: "paper" takes the paper's steps literally and records φ in `info.history`.
        smoothing: Solve with |p| ≈ √(p² + δ²), δ being this share of a row's typical projection.
        tolerance: The most that one more step may move a component; by default near rounding.
        max_iterations: The most passes over the rows for one component.
    """
    images = checks.images(images, k)
    dtype, width = images.dtype, images.shape[2]
    checks.choice(solver, "solver", _SOLVERS)
    if smoothing is not None:
        if solver == "paper":
            raise InputError('smoothing is not part of solver="paper"')
        smoothing = checks.number(smoothing, "smoothing", dtype, positive=True)
    if start is not None:
        start = checks.array(start, "start", dtype, (width, k))
    if mean is not None:
        mean = checks.array(mean, "mean", dtype, images.shape[1:])
    if extend is not None:
        if not isinstance(extend, ImageModel) or extend.mean.shape != images.shape[1:]:
            raise InputError(f"extend must be a fit of images of shape {images.shape[1:]}")
        checks.count(k, "k", least=extend.basis.shape[1], limit="the components of extend")
    tolerance = epsilon(images) ** 0.75 if tolerance is None else tolerance
    return _differentiable_fit(
        (images, checks.weights(weights, images), mean),
        checks.number(s, "s", dtype, shape=(k,)),
        smoothing,
        (start, extend, checks.stopping(tolerance, max_iterations, images)),
        solver=solver,
        max_iterations=max_iterations,
    )


@method(nested=True)
@forwards_options(gc2dpca, but="s")
def pca2d_l1(images: ArrayLike, k: int, **options: Any) -> ImageModel:
    """Greedy 2DPCA-L1 (Li, Pang and Yuan 2010): `gc2dpca` at S = 0, with its other options."""
    return gc2dpca(images, k, 0.0, **options)


@method(nested=True, takes="vectors")
@forwards_options(pca2d_l1)
def pca_l1(data: ArrayLike, k: int, **options: Any) -> VectorModel:
    """PCA-L1 (Kwak 2008): `pca2d_l1` on images of one row, with the same options."""
    if isinstance(earlier := options.get("extend"), VectorModel):
        options["extend"] = ImageModel(earlier.basis, earlier.mean[None], earlier.info)
    if options.get("mean") is not None:
        options["mean"] = jnp.reshape(options["mean"], (1, -1))
    return as_vector_model(pca2d_l1(checks.vectors(data, k)[:, None], k, **options))


Data = tuple[Array, Array | None, Array | None]  # images, weights, mean
Search = tuple[Array | None, ImageModel | None, Array]  # start, extend, tolerance


@fitter
def _fit(
    data: Data,
    s: Array,
    smoothing: Array | None,
    search: Search,
    *,
    solver: str,
    max_iterations: int,
) -> ImageModel:
    start, earlier, tolerance = search
    deviations, mean, scale = centre(*data)
    span = row_span(deviations, len(s))
    solve = _SOLVERS[solver] if smoothing is None else partial(smoothed.solve, smoothing)
    found = deflate(
        Sample.of(span.coordinates, norm(mean / scale, 1), data[1]),
        s,
        partial(solve, tolerance=tolerance, max_iterations=max_iterations),
        None if start is None else span.lower(start),
        None if earlier is None else span.lower(earlier.basis.astype(s.dtype)),
    )

    supported = found.shift > -jnp.inf
    log_units = (1 - s) * jnp.log(scale)
    log_objective = jnp.maximum(found.log_objective + log_units, jnp.finfo(s.dtype).min)
    history = found.progress.history
    if history is not None:
        history = saturating_exp(jnp.log(history) + (found.shift + log_units)[:, None])
    info = Info(
        converged=(found.progress.converged | ~supported).all(),
        iterations=found.progress.iterations,
        objective=saturating_exp(log_objective),
        rank=supported.sum(dtype=jnp.int32),
        history=history,
        log_objective=log_objective,
        nested=True,
    )
    model = ImageModel(orient(span.lift(found.basis)), mean, info)
    return model if earlier is None else _inherit(model, earlier)


def _inherit(model: ImageModel, earlier: ImageModel) -> ImageModel:
    """Give the replayed components the record of the fit that found them."""
    known, info, before = earlier.basis.shape[1], model.info, earlier.info
    if info is not None and before is not None and before.nested:
        history = info.history
        if history is not None:
            recorded = before.history is not None and before.history.shape[1] == history.shape[1]
            history = history.at[:known].set(
                before.history if recorded else info.objective[:known, None]
            )
        iterations = info.iterations.at[:known].set(before.iterations)
        converged = info.converged & before.converged
        info = replace(info, converged=converged, iterations=iterations, history=history)
    return replace(model, basis=model.basis.at[:, :known].set(earlier.basis), info=info)


@compiled
def _differentiable_fit(*arrays: Any, solver: str, max_iterations: int) -> ImageModel:
    fit = jax.custom_jvp(partial(_fit, solver=solver, max_iterations=max_iterations))

    @partial(fit.defjvp, symbolic_zeros=True)
    def derivative(primals: Any, tangents: Any) -> tuple[ImageModel, ImageModel]:
        model = fit(*primals)
        return model, sparse_jvp(partial(moving, model), primals[:3], tangents[:3])[1]

    return fit(*arrays)


@compiled
def moving(
    model: ImageModel, data: Data, s: Array, smoothing: Array | None, *, rough: bool = False
) -> ImageModel:
    """The fitted model again, as a function of the inputs that has the implicit derivative."""
    if len(model.basis) > _WIDEST_GRADIENT:
        raise InputError(f"the derivative needs rows of at most {_WIDEST_GRADIENT} values")
    deviations, mean, scale = centre(*data)
    sample = Sample.of(deviations, norm(mean / scale, 1), data[1])
    basis, log_objective = smoothed.follow(sample, s, model.basis, smoothing, rough)
    log_objective += (1 - s) * jnp.log(scale)
    info = model.info and replace(
        model.info, objective=saturating_exp(log_objective), log_objective=log_objective
    )
    return ImageModel(basis, mean, info)

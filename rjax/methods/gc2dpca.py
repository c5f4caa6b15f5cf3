"""GC2DPCA, the generalised cosine 2DPCA, and its two special cases at S = 0.

Equation numbers are the paper's.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.components import Components, on_host
from rjax.core.contract import fitter, forwards_options, method
from rjax.core.errors import InputError
from rjax.core.linalg import orient, row_span
from rjax.core.loop import iterate
from rjax.core.models import ImageModel, VectorModel, as_vector_model
from rjax.core.numerics import centre, epsilon, fixed_random, norm, saturating_exp, unit
from rjax.solvers import sign_flip, smoothed
from rjax.solvers.ascent import SOLVERS, Solver
from rjax.solvers.deflation import Deflation, Problem, WeightedRows
from rjax.solvers.greedy import Earlier, Found
from rjax.solvers.sign_flip import Solution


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
    solver: Solver = "fast",
    smoothing: ArrayLike | None = None,
    tolerance: ArrayLike | None = None,
    max_iterations: int = 2000,
) -> ImageModel:
    r"""Generalised cosine two-dimensional PCA (GC2DPCA): a row basis that resists occlusion.

    A damaged row is usually long, so each row r of the centred images is weighted by a power of its
    inverse length. At S = 1 only its cosine with a component counts. Each component v maximises

    $$
    \varphi(v) = \sum_r l_r \, \lvert r \cdot v \rvert , \qquad l_r = \lVert r \rVert^{-S} ,
    \qquad \lVert v \rVert = 1 ,
    $$

    by repeating the step on the left until v stops changing. Then the rows are deflated:

    $$
    v \leftarrow \operatorname{unit}\Big(\sum_r \operatorname{sign}(r \cdot v) \, l_r \, r\Big) ,
    \qquad r \leftarrow r - (r \cdot v) \, v .
    $$

    These are the authors' equations 14, 15, 17 and 18. That 18 deflates the unweighted rows is
    reconstructed from their proof of Theorem 2. The optimum is local, and the fit is nested.

    The fit is differentiable in `s`, `images`, `weights` and `mean`. Without `smoothing` the value
    is the exact fit and the derivative is that of a smoothed problem, which follows the trend.

    Args:
        images: A stack of shape (n, h, w).
        k: How many components to find, at most w.
        s: The exponent S ≥ 0, or one for each component. A larger one mutes long rows more.
        weights: One for each image, shape (n,). A weight of 2 counts an image twice.
        start: First guesses of shape (w, k), in place of the weighted rows' leading axes.
        extend: An earlier fit of the same images and options, whose components are kept.
        mean: The (h, w) image to subtract, in place of the images' own mean.
        solver: "paper" takes the paper's steps literally and records φ in `info.history`. "fast"
            ends on a fixed point of the same step, though not always the same one.
        smoothing: Solve with the absolute value of p replaced by √(p² + δ²), δ being this share of
            a row's typical projection.
        tolerance: The most that one more step may move a component; by default near rounding.
        max_iterations: The most passes over the rows for one component.

    Returns:
        A model with an orthonormal (w, k) basis. `info.objective` holds each component's φ.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> model = rjax.gc2dpca(images, k=3, s=1.0)
        >>> rjax.transform(model, images).shape
        (20, 16, 3)

    References:
        Wang Xiao-Feng, Lu Cheng-Hao, Li Jin-Xiang and Liu Jun, "Generalized cosine two-dimensional
        principal component analysis", Acta Automatica Sinica 48(11):2836–2851, 2022.
        doi:10.16383/j.aas.c190392.
    """
    images = checks.images(images, k)
    dtype, width = images.dtype, images.shape[2]
    components = Components.of(k, images, job=1)  # the loop stops at k, so padding is free
    checks.choice(solver, "solver", SOLVERS)
    if smoothing is not None:
        if solver == "paper":
            raise InputError('smoothing is not part of solver="paper"')
        smoothing = checks.number(smoothing, "smoothing", dtype, positive=True)
    if start is not None:
        start = components.pad(checks.array(start, "start", dtype, (width, k)))
    if mean is not None:
        mean = checks.array(mean, "mean", dtype, images.shape[1:])
    tolerance = epsilon(images) ** 0.75 if tolerance is None else tolerance
    return _fit(
        images,
        checks.weights(weights, images),
        mean,
        components.pad(checks.number(s, "s", dtype, shape=(k,))),
        smoothing,
        start,
        None if extend is None else Earlier.of(extend, images, components),
        checks.stopping(tolerance, max_iterations, images),
        components,
        solver=solver,
        max_iterations=max_iterations,
    )


def log_weights(log_norms: Array, s: Array) -> Array:
    """ln l, for l = ‖r‖⁻ˢ."""
    return -s * log_norms


def _algorithm_1(problem: Problem, start: Array, tolerance: Array, max_iterations: int) -> Solution:
    """One component, as printed. `sign_flip.solve` is a faster way to a fixed point."""

    def step(v: Array) -> tuple[Array, Array, Array]:
        scores = problem.rows.scores(v)  # r·v
        phi = jnp.sum(problem.weights * abs(scores))  # eq. 14
        signed = problem.signed_weights(scores)  # eq. 15: f·l
        following = unit(problem.row_sum(signed))  # eq. 17
        return following, phi, norm(following - v) <= tolerance

    v, progress = iterate(step, unit(problem.project(start)), max_iterations)
    return Solution(v, problem.rows.scores(v), progress)


class _State(NamedTuple):
    deflation: Deflation
    curvature: Array  # the matrix that first guesses come from
    found: Found


@fitter
def _fit(
    images: Array,
    weights: Array | None,
    mean: Array | None,
    s: Array,
    smoothing: Array | None,
    start: Array | None,
    earlier: Earlier | None,
    tolerance: Array,
    k: Components,
    *,
    solver: Solver,
    max_iterations: int,
) -> ImageModel:
    """Algorithm 2: weight the rows, find a component, deflate, and repeat."""
    data = centre(images, weights, mean)
    span = row_span(data.deviations, k.width, k.k)
    rows = WeightedRows.of(data._replace(deviations=span.coordinates), weights)
    spares = jnp.asarray(fixed_random((k.width, rows.rows.width), s.dtype))
    guesses = None if start is None else span.lower(start)
    known = None if earlier is None else span.lower(earlier.basis)
    maximise = _algorithm_1 if solver == "paper" else sign_flip.solve
    maximise = maximise if smoothing is None else partial(smoothed.solve, smoothing)

    def component(j: Array, state: _State) -> _State:
        deflation, curvature, found = state
        problem = rows.problem(deflation, log_weights(rows.log_norms(deflation), s[j]))
        if guesses is None:
            guess, curvature = sign_flip.first_guess(problem, j, curvature, rows.stride, spares[j])
        else:
            guess = unit(guesses[:, j])
        seek = partial(maximise, problem, guess, tolerance, max_iterations)
        solution = seek() if earlier is None else earlier.replay(j, known[:, j], problem, seek)  # type: ignore[index]
        v = problem.complete(solution.v, spares[j])
        deflation = rows.deflate(deflation, v, solution.scores, s[j])  # eq. 18
        return _State(deflation, curvature, found.add(j, v, problem, solution))

    deflation = rows.undeflated()
    nothing = Found.nothing(k, spares[0], max_iterations if solver == "paper" else 0)
    found = lax.fori_loop(0, k.k, component, _State(deflation, deflation.projector, nothing)).found
    basis, info = orient(span.lift(found.components.T)), found.info((1 - s) * jnp.log(data.scale))
    if earlier is not None:
        basis, info = earlier.restore(basis, info)
    return ImageModel(basis, data.mean, info)


@_fit.derivative
def follow(
    model: Any,
    images: Array,
    weights: Array | None,
    mean: Array | None,
    s: Array,
    smoothing: Array | None,
    *_: Any,
    rough: bool = False,
    **__: Any,
) -> ImageModel:
    """The fitted model again, as a function of the inputs that has the implicit derivative."""
    data = centre(images, weights, mean)
    rows = WeightedRows.of(data, weights)
    basis, log_objective = smoothed.follow(rows, log_weights, s, model.basis, smoothing, rough)
    log_objective += (1 - s) * jnp.log(data.scale)
    info = replace(model.info, objective=saturating_exp(log_objective), log_objective=log_objective)
    return ImageModel(basis, data.mean, info)


@method(nested=True)
@forwards_options(gc2dpca, but="s")
def pca2d_l1(images: ArrayLike, k: int, **options: Any) -> ImageModel:
    r"""Greedy 2DPCA-L1: 2DPCA with absolute values in place of squares. It is `gc2dpca` at S = 0.

    Each component maximises, over the deflated rows r of the centred images,

    $$
    \sum_r \lvert r \cdot v \rvert , \qquad \lVert v \rVert = 1 .
    $$

    Args:
        images: A stack of shape (n, h, w).
        k: How many components to find, at most w.
        **options: Those of `gc2dpca`, other than `s`.

    Returns:
        A nested model with an orthonormal (w, k) basis.

    Example:
        >>> import rjax
        >>> rjax.pca2d_l1(rjax.datasets.views(4, 5, 16).data, 3).basis.shape
        (16, 3)

    References:
        Li, Pang and Yuan, 2010, as stated in the GC2DPCA paper.
    """
    return gc2dpca(images, k, 0.0, **options)


@method(nested=True, takes="vectors")
@forwards_options(pca2d_l1)
def pca_l1(data: ArrayLike, k: int, **options: Any) -> VectorModel:
    r"""PCA-L1: PCA with absolute values in place of squares. It is `pca2d_l1` on images of one row.

    Each component maximises, over the centred and deflated samples,

    $$
    \sum_i \lvert x_i \cdot v \rvert , \qquad \lVert v \rVert = 1 .
    $$

    Args:
        data: Samples in rows, shape (n, m). Images are flattened.
        k: How many components to find, at most m.
        **options: Those of `gc2dpca`, other than `s`.

    Returns:
        A nested model with an orthonormal (m, k) basis.

    Example:
        >>> import rjax
        >>> rjax.pca_l1(rjax.datasets.views(4, 5, 16).data, 3).basis.shape
        (256, 3)

    References:
        Kwak, 2008, as stated in the GC2DPCA paper.
    """
    if isinstance(earlier := options.get("extend"), VectorModel):
        one_row = on_host(lambda mean: mean[None], earlier.mean)
        options["extend"] = ImageModel(earlier.basis, one_row, earlier.info)
    if options.get("mean") is not None:
        options["mean"] = checks.floats(options["mean"], "mean").reshape(1, -1)
    return as_vector_model(pca2d_l1(checks.vectors(data, k)[:, None], k, **options))

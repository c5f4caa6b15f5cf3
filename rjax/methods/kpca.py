"""Kernel PCA, and a robust variant that weights the samples first."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.components import Components
from rjax.core.contract import Solved, fitter, forwards_options, method
from rjax.core.eigen import Eigenpairs, leading_eigenpairs, principal_axes
from rjax.core.loop import iterate
from rjax.core.models import Info, KernelModel
from rjax.core.numerics import average, matvec, median, safe_divide, safe_sqrt
from rjax.solvers import implicit
from rjax.solvers.kernel_matrix import KernelOptions, KernelSpace, check_kernel

_CUTOFF = 3 * 1.4826  # median absolute deviations in three standard deviations of a normal law
_WHOLE_STEPS = 8  # later ones are halved, or the weights can swing between two states for ever


@method(nested=True, takes="vectors")
@forwards_options(check_kernel)
def kpca(data: ArrayLike, k: int, **kernel: Any) -> KernelModel:
    r"""Kernel PCA: PCA in the feature space of a kernel, for data that does not lie near a plane.

    It is the baseline of the kernel methods, and is not robust. With the kernel matrix $\tilde K$
    centred on both sides, and the kernel values $\kappa(x)$ of a sample x centred likewise,

    $$
    \tilde K u_j = \theta_j u_j , \qquad z_j(x) = u_j^\top \kappa(x) / \sqrt{\theta_j} .
    $$

    The fit is nested. Features past the rank are zero.

    Args:
        data: Samples in rows, shape (n, m). Images are flattened. For a precomputed kernel it is
            the (n, n) matrix, and `transform` then takes the (new, n) matrix.
        k: How many components to find, at most n or `landmarks`.
        kernel: "gaussian" is exp(-gamma ‖x - y‖²), "polynomial" is (gamma x·y + coef0)^degree and
            "linear" is x·y. "precomputed" takes the values from `data`.
        gamma: By default 1 / the median squared distance between samples for the Gaussian kernel,
            and 1 / their mean squared norm for the polynomial. `model.kernel.gamma` is the value.
        degree: The polynomial kernel's degree.
        coef0: The polynomial kernel's constant.
        landmarks: Evaluate the kernel against only this many samples, by Nyström's approximation.
            More than 20,000 samples need it.
        key: Draws the landmarks. Without one the draw is always the same.

    Returns:
        A model whose `info.objective` holds the θⱼ. It reconstructs by the least-squares map from
        features back to samples, which a precomputed kernel does not have.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> rjax.transform(rjax.kpca(images, 3), images).shape
        (20, 3)

    References:
        Schölkopf, Smola and Müller, "Nonlinear component analysis as a kernel eigenvalue problem",
        1998.
    """
    return _fit_plain(*check_kernel(data, k, **kernel))


@method(nested=True, takes="vectors")
@forwards_options(check_kernel)
def rwkpca(
    data: ArrayLike,
    k: int,
    *,
    tolerance: ArrayLike = 1e-4,
    max_iterations: int = 100,
    **kernel: Any,
) -> KernelModel:
    r"""A stand-in for robust weighted kernel PCA: samples far from the mean get little weight.

    The paper was not available, so all of this is reconstructed. Do not cite its results as those
    of the published RWKPCA. With the distance $\delta_i$ of sample i from the weighted mean in the
    kernel's feature space, it repeats Tukey's biweight from equal weights:

    $$
    t_i = \operatorname{clip}\Big(
    \frac{\delta_i - \operatorname{median} \delta}{3 \cdot 1.4826 \operatorname{MAD} \delta}, 0, 1
    \Big) , \qquad w_i = (1 - t_i^2)^2 ,
    $$

    where MAD is the median absolute deviation. After eight steps the weights move by half steps, so
    that they do not cycle. `kpca` with these weights follows, and the fit is nested. The method
    breaks down as the outliers near half of the samples.

    Args:
        data: Samples in rows, shape (n, m), or a kernel matrix, as for `kpca`.
        k: How many components to find, at most n or `landmarks`.
        tolerance: The weights are final when a step changes none by this much.
        max_iterations: The most steps.
        **kernel: The options of `kpca`.

    Returns:
        A model with w as `info.weights`, and each component's weighted sum of squares as
        `info.objective`.

    Example:
        >>> import rjax
        >>> rjax.rwkpca(rjax.datasets.views(4, 5, 16).data, 3).info.weights.shape
        (20,)

    References:
        It stands in for the rival called RWKPCA in the paper of `weighted_kpca`.
    """
    samples, options, components = check_kernel(data, k, **kernel)
    tolerance = checks.stopping(tolerance, max_iterations, samples)
    return _fit_robust(samples, options, components, tolerance, max_iterations=max_iterations)


@fitter
def _fit_plain(samples: Array, options: KernelOptions, k: Components) -> Solved:
    return _decompose(KernelSpace.of(samples, options), jnp.ones_like(samples[:, 0]), k)


class _State(NamedTuple):
    weights: Array
    steps: Array


@fitter
def _fit_robust(
    samples: Array, options: KernelOptions, k: Components, tolerance: Array, *, max_iterations: int
) -> Solved:
    space = KernelSpace.of(samples, options)
    distances_from_mean = _distances_from_mean(space)

    def step(state: _State) -> tuple[_State, Array, Array]:
        weights, cutoff = _biweights(distances_from_mean(state.weights), space.rounding)
        done = (cutoff <= space.rounding) | (abs(weights - state.weights).max() < tolerance)
        whole = done | (state.steps < _WHOLE_STEPS)
        weights = jnp.where(whole, weights, (state.weights + weights) / 2)
        return _State(weights, state.steps + 1), cutoff, done

    equal = _State(jnp.ones_like(samples[:, 0]), jnp.int32(0))
    end, progress = iterate(step, equal, max_iterations, record=False)
    model, found = _decompose(space, end.weights, k)
    info = replace(
        model.info,
        converged=model.info.converged & progress.converged,
        iterations=jnp.full(k.width, progress.iterations),
        weights=end.weights,
    )
    return Solved(replace(model, info=info), found)


def _biweights(distances: Array, rounding: float) -> tuple[Array, Array]:
    """Tukey's weights, and how far past the median distance they reach zero."""
    excess = distances - median(distances)
    cutoff = _CUTOFF * median(abs(excess))
    t = jnp.clip(safe_divide(excess, cutoff), 0, 1)
    # If half of the samples are equally far, there is no spread to judge by.
    return jnp.where(cutoff <= rounding, 1, (1 - t**2) ** 2), cutoff


def _distances_from_mean(space: KernelSpace) -> Callable[[Array], Array]:
    """From weights to each sample's distance from the weighted mean, in feature space."""
    features = None if space.whitening is None else space.columns @ space.whitening

    def distances(weights: Array) -> Array:
        if features is None:
            shares = weights / weights.sum()
            with_mean = matvec(space.columns, shares)
            squares = jnp.diag(space.columns) - 2 * with_mean + shares @ with_mean
        else:
            squares = jnp.sum((features - average(features, weights)[None]) ** 2, 1)
        return safe_sqrt(squares - space.rounding)

    return distances


class _Found(NamedTuple):
    """The factorisations that a derivative starts from."""

    axes: Eigenpairs
    whitening: Array | None


def _decompose(space: KernelSpace, weights: Array, k: Components) -> Solved:
    solve = leading_eigenpairs if space.whitening is None else principal_axes
    axes = solve(_centred_and_weighted(space, weights), k)
    return Solved(_model(space, weights, axes, k), _Found(axes, space.whitening))


def _centred_and_weighted(space: KernelSpace, weights: Array) -> Array:
    """The kernel matrix, on both of its sides. With landmarks, the features in its place."""
    shares, centred = weights / weights.sum(), space.centred(weights)
    roots = safe_sqrt(shares)[:, None]
    if space.whitening is None:
        return roots * (centred - matvec(centred, shares)[:, None]) * roots.T
    return roots * (centred @ space.whitening)


def _model(space: KernelSpace, weights: Array, axes: Eigenpairs, k: Components) -> KernelModel:
    variances, shares = axes.values, (weights / weights.sum())[:, None]
    if space.whitening is None:
        basis = safe_divide(safe_sqrt(shares) * axes.vectors, safe_sqrt(variances)[None])
        basis -= shares * basis.sum(0, keepdims=True)  # it centres a new sample's kernel values
    else:
        basis = space.whitening @ axes.vectors
    rounding = space.averaged_rounding * (len(weights) ** -0.5 + variances[0])
    real = k.live & (variances > rounding)
    squares = jnp.where(real, variances, 0) * space.true_units * weights.sum()
    info = Info.of_spectrum(squares, jnp.sum(real, dtype=jnp.int32), axes.converged)
    basis = jnp.where(real[None], basis, 0)
    return space.model(basis, safe_sqrt(space.true_units), weights, weights, info)


@_fit_plain.derivative
def _follow_plain(
    solved: Solved, samples: Array, options: KernelOptions, k: Components
) -> KernelModel:
    space = KernelSpace.of(samples, options, solved.state.whitening)
    return _follow_axes(
        solved.state.axes, solved.model.info, space, jnp.ones_like(samples[:, 0]), k
    )


@_fit_robust.derivative
def _follow_robust(
    solved: Solved, samples: Array, options: KernelOptions, k: Components, *_: Array, **__: int
) -> KernelModel:
    space = KernelSpace.of(samples, options, solved.state.whitening)
    distances_from_mean = _distances_from_mean(space)
    weights = implicit.fixed_point(
        lambda w: _biweights(distances_from_mean(w), space.rounding)[0], solved.model.info.weights
    )
    info = replace(solved.model.info, weights=weights)
    return _follow_axes(solved.state.axes, info, space, weights, k)


def _follow_axes(
    axes: Eigenpairs, info: Info, space: KernelSpace, weights: Array, k: Components
) -> KernelModel:
    matrix = _centred_and_weighted(space, weights)
    if space.whitening is None:
        values, vectors = implicit.eigh((matrix + matrix.T) / 2)
        values = values[: k.width]
        vectors = implicit.turning_with(vectors[:, : k.width], axes.vectors)
    else:
        values, vectors = implicit.principal_axes(matrix, axes.vectors)
    model = _model(space, weights, axes._replace(values=values, vectors=vectors), k)
    objective = model.info.objective  # type: ignore[union-attr]
    return replace(model, info=replace(info, objective=objective))

"""Entropy-weighted kernel PCA. Equation numbers are the paper's."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from rjax.core.components import Components
from rjax.core.contract import Solved, fitter, forwards_options, method
from rjax.core.linalg import eigh, gram
from rjax.core.models import Info, KernelModel
from rjax.core.numerics import centre, safe_divide, safe_sqrt
from rjax.methods.wpca import (
    Start,
    check_options,
    entropy_pca,
    first_weights,
    follow_entropy_pca,
    warn_of_collapse,
)
from rjax.solvers.kernel_matrix import KernelOptions, KernelSpace, check_kernel


@method(takes="vectors")
@forwards_options(check_kernel)
def weighted_kpca(
    data: ArrayLike,
    k: int,
    *,
    temperature: ArrayLike = 1.0,
    start: Start = "robust",
    tolerance: ArrayLike = 1e-6,
    max_iterations: int = 200,
    **kernel: Any,
) -> KernelModel:
    r"""Entropy-weighted kernel PCA: a sample's weight falls exponentially with its squared error.

    It is `wpca` on the columns $\kappa_i$ of the kernel matrix $\tilde K$, which is centred once on
    both sides. With $r_i = \lVert \kappa_i - \alpha \alpha^\top \kappa_i \rVert^2$ and weights γ
    that sum to 1,

    $$
    \min_{\alpha^\top \alpha = I,\, \gamma} \;
    \sum_i \gamma_i r_i + \lambda \sum_i \gamma_i \ln \gamma_i .
    $$

    An iteration takes the k leading eigenvectors as α, and then new weights:

    $$
    \alpha = \operatorname{top}_k \big(\tilde K \operatorname{diag}(\gamma) \tilde K\big) , \qquad
    \gamma_i = \frac{\exp(-r_i / \lambda)}{\sum_j \exp(-r_j / \lambda)} .
    $$

    The iteration is the authors'. Their text is inconsistent about squaring r, and only the square
    descends. A fragment of the paper was available, so the objective, the rule for λ and the
    features $\alpha^\top \kappa(x)$ of a new sample are reconstructed. This is linear PCA on kernel
    columns, so even at equal weights its features are scaled differently from those of `kpca`.

    Args:
        data: Samples in rows, shape (n, m), or a kernel matrix, as for `kpca`.
        k: How many components to find, at most n or `landmarks`.
        temperature: λ, as a multiple of the median r of the first iteration. A small one puts all
            the weight on about k samples, and the fit then warns.
        start: "robust" begins with little weight on samples far from the coordinate-wise median.
            "uniform" is the paper's, from which a few gross outliers keep their weight.
        tolerance: The fit ends when an iteration changes the objective by this share of it.
        max_iterations: The most iterations.
        **kernel: The options of `kpca`. Their `gamma` is the kernel's, and not the weights γ.

    Returns:
        A model with γ as `info.weights`. `info.objective` is the objective plus λ ln n, which is
        not negative. Features past the rank are zero.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> rjax.transform(rjax.weighted_kpca(images, 3), images).shape
        (20, 3)

    References:
        "A robust weighted kernel principal component analysis algorithm"
        (一种鲁棒的加权核主成分分析算法).
    """
    samples, options, components = check_kernel(data, k, **kernel)
    numbers = check_options(samples, temperature, start, tolerance, max_iterations)
    model = _fit(samples, options, components, *numbers, start=start, max_iterations=max_iterations)
    warn_of_collapse(model.info, k)
    return model


class _Root(NamedTuple):
    """A square root `axes * lengths` of the scatter of Nyström's features.

    Times it, the features are as far apart as the columns of the approximate kernel matrix.
    """

    axes: Array
    lengths: Array


class _Found(NamedTuple):
    """The factorisations that a derivative starts from."""

    alpha: Array
    whitening: Array | None
    root: _Root | None


@fitter
def _fit(
    samples: Array,
    options: KernelOptions,
    k: Components,
    temperature: Array,
    tolerance: Array,
    *,
    start: Start,
    max_iterations: int,
) -> Solved:
    space, root, frame = KernelSpace.of(samples, options), None, None
    if space.whitening is not None:
        values, axes = eigh(gram(space.centred() @ space.whitening))
        root = _Root(axes, safe_sqrt(values))
        frame = space.whitening @ root.axes * root.lengths[None]
    columns, weights = _columns(space, frame), first_weights(centre(samples).deviations, start)
    fit = entropy_pca(columns, weights, temperature, tolerance, k, max_iterations, False)
    rank = jnp.minimum(fit.rank(len(samples) * space.averaged_rounding**2), k.k)
    info = Info.of_loop(fit.progress, rank, space.true_units**2, weights=fit.weights)
    return Solved(_model(space, frame, fit.basis, info), _Found(fit.basis, space.whitening, root))


def _columns(space: KernelSpace, frame: Array | None) -> Array:
    """The κᵢ of eq. 7 as rows. With landmarks, their coordinates in a `frame`."""
    centred = space.centred()
    return centred - centred.mean(1, keepdims=True) if frame is None else centred @ frame


def _model(space: KernelSpace, frame: Array | None, alpha: Array, info: Info) -> KernelModel:
    """Features αᵀκ(x). The basis takes over what `_columns` does after its first centring."""
    basis = alpha - alpha.mean(0, keepdims=True) if frame is None else frame @ alpha
    basis = jnp.where(jnp.arange(basis.shape[1])[None] < info.rank, basis, 0)
    return space.model(basis, space.true_units, None, info.weights, info)  # type: ignore[arg-type]


@_fit.derivative
def _follow(
    solved: Solved,
    samples: Array,
    options: KernelOptions,
    _: Components,
    temperature: Array,
    *__: Array,
    start: Start,
    max_iterations: int,
) -> KernelModel:
    alpha, whitening, root = solved.state
    space, frame = KernelSpace.of(samples, options, whitening), None
    if space.whitening is not None:
        scatter = gram(space.centred() @ space.whitening @ root.axes)
        sums = root.lengths[:, None] + root.lengths[None]
        change = safe_divide(scatter - lax.stop_gradient(scatter), sums)  # of its square root
        frame = space.whitening @ root.axes @ (jnp.diag(root.lengths) + change)
    weights = first_weights(centre(samples).deviations, start)
    fit = follow_entropy_pca(_columns(space, frame), weights, temperature, alpha)
    objective = fit.objective * space.true_units**2
    info = replace(solved.model.info, objective=objective, weights=fit.weights)
    return _model(space, frame, fit.basis, info)

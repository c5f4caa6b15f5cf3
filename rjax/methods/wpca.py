"""Entropy-weighted PCA, and its rule, which weighted kernel PCA applies to kernel columns."""

from __future__ import annotations

from functools import partial
from typing import Literal

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.components import Components
from rjax.core.contract import method
from rjax.core.models import VectorModel
from rjax.core.numerics import centre, typical
from rjax.methods.reweighted import Scheme, fit
from rjax.methods.reweighted import warn_of_collapse as warn_of_collapse
from rjax.solvers.reweighting import Followed, Reweighted, follow, reweight, robust_start
from rjax.solvers.tracking import padded

Start = Literal["robust", "uniform"]


@method(takes="vectors")
def wpca(
    data: ArrayLike,
    k: int,
    *,
    temperature: ArrayLike = 1.0,
    start: Start = "robust",
    optimal_mean: bool = True,
    tolerance: ArrayLike = 1e-6,
    max_iterations: int = 200,
) -> VectorModel:
    r"""Entropy-weighted PCA (WPCA): a sample's weight falls exponentially with its squared error.

    With $r_i = \lVert (I - V V^\top)(x_i - b) \rVert^2$ and weights γ that sum to 1,

    $$
    \min_{V^\top V = I, \, \gamma} \sum_i \gamma_i r_i + \lambda \sum_i \gamma_i \ln \gamma_i ,
    \qquad \gamma_i \leftarrow \frac{\exp(-r_i / \lambda)}{\sum_j \exp(-r_j / \lambda)} .
    $$

    Each step takes V from the weighted PCA, which lowers the objective. The model is reconstructed
    from equations 9 and 11 of its kernel form, `weighted_kpca`. The choice of λ, the robust start
    and the moving mean b are this library's.

    Args:
        data: Samples in rows, shape (n, m). Images are flattened.
        k: How many components to find, at most m.
        temperature: λ, as a multiple of the median r of the first step. A small one puts all the
            weight on about k samples, and the fit then warns.
        start: "robust" begins with little weight on samples far from the coordinate-wise median.
            From "uniform", each gross outlier can get a component of its own, and so no error.
        optimal_mean: Move b to the weighted mean at each step. Otherwise it is the plain mean.
        tolerance: The fit ends when a step changes the objective by this share of it.
        max_iterations: The most steps.

    Returns:
        A model with an orthonormal (m, k) basis. `info.weights` holds γ, and `info.objective` the
        objective plus λ ln n, which is not negative.

    Example:
        >>> import rjax
        >>> rjax.wpca(rjax.datasets.views(4, 5, 16).data, 3).info.weights.shape
        (20,)

    References:
        The linear model of "A robust weighted kernel principal component analysis algorithm".
    """
    data = checks.vectors(data, k)
    temperature, tolerance = check_options(data, temperature, start, tolerance, max_iterations)
    model = fit(
        data,
        temperature,
        padded(k, data),
        tolerance,
        scheme=_scheme,
        max_iterations=max_iterations,
        start=start,
        move_mean=bool(optimal_mean),
    )
    warn_of_collapse(model.info, k)
    return model


def _rule(temperature: Array, errors: Array, first_median: Array) -> tuple[Array, Array]:
    lam, least = temperature * first_median, errors.min()
    gamma = jnp.exp((least - errors) / lam)  # eq. 11
    return gamma, least - lam * jnp.log(gamma.mean())  # eq. 9 at that γ, plus λ ln n


def _scheme(samples: Array, temperature: Array, start: Start, move_mean: bool) -> Scheme:
    data = centre(samples)
    weights = first_weights(data.deviations, start)
    return Scheme(data, data.scale**2, weights, partial(_rule, temperature), typical, move_mean)


def first_weights(samples: Array, start: Start) -> Array:
    """The γ to start from, up to a factor."""
    return robust_start(samples)[0] ** 4 if start == "robust" else jnp.ones_like(samples[:, 0])


def entropy_pca(
    samples: Array,
    weights: Array,
    temperature: Array,
    tolerance: Array,
    k: Components | int,
    max_iterations: int,
    move_mean: bool,
) -> Reweighted:
    """The iteration on samples that are ready for it, from the first `weights`."""
    rule = partial(_rule, temperature)
    return reweight(
        samples, k, rule, weights, tolerance, max_iterations, move_mean=move_mean, summary=typical
    )


def follow_entropy_pca(
    samples: Array, weights: Array, temperature: Array, basis: Array
) -> Followed:
    """The `basis` that `entropy_pca` found about a fixed mean, with its derivative."""
    return follow(samples, basis, partial(_rule, temperature), weights, mean=None, summary=typical)


def check_options(
    samples: Array, temperature: ArrayLike, start: Start, tolerance: ArrayLike, max_iterations: int
) -> tuple[Array, Array]:
    """Check the options, and return the temperature and the tolerance as arrays."""
    checks.choice(start, "start", ("robust", "uniform"))
    temperature = checks.number(temperature, "temperature", samples.dtype, positive=True)
    return temperature, checks.stopping(tolerance, max_iterations, samples)

"""Greedy 2-D methods with a gain of their own: G2DPCA, joint-norm and Tℓ1 2DPCA."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.components import Components
from rjax.core.contract import fitter, method
from rjax.core.models import ImageModel, ObliqueModel
from rjax.core.numerics import Centred, centre, safe_divide, safe_sqrt, saturating_exp
from rjax.solvers import greedy_ascent
from rjax.solvers.ascent import SOLVERS, Solver
from rjax.solvers.greedy_ascent import Objective

_INFINITE_NORM = 1e30  # a p at which every power has reached its limit


@method(nested=True)
def g2dpca(
    images: ArrayLike,
    k: int,
    s: ArrayLike = 1.0,
    p: ArrayLike = 2.0,
    *,
    solver: Solver = "fast",
    tolerance: ArrayLike = 1e-4,
    max_iterations: int = 1000,
) -> ImageModel:
    r"""Generalised 2DPCA (G2DPCA): one norm sets its robustness, and another its sparsity.

    Each component maximises, over the rows r of the centred images times $I - W W^\top$,

    $$
    \sum_r \lvert r \cdot w \rvert^s , \qquad \lVert w \rVert_p = 1 .
    $$

    With g the gradient, the next w is $\lvert g \rvert^{1/(p-1)} \circ \operatorname{sign} g$ for
    p > 1, the signed axis of g's largest entry for p = 1, and $\lvert w \rvert^{2-p} \circ g$ for
    p < 1, each at unit p-norm. Objective and step follow the author's code.

    Only p = 2 gives an orthonormal basis, so images are reconstructed by least squares. For p > 2
    that deflation can lead back to earlier components, and `info.rank` counts the independent ones.

    Args:
        images: A stack of shape (n, h, w).
        k: How many components to find, at most w.
        s: At least 1. A smaller one is more robust.
        p: Above 0, and may be `inf`. A smaller one is sparser.
        solver: "paper" starts from 2DPCA and takes the steps literally. "fast" adds momentum.
        tolerance: A component is found when a plain step changes the objective by this share of it.
        max_iterations: The most steps for one component.

    Returns:
        A nested model with a (w, k) basis.

    Example:
        >>> import rjax
        >>> rjax.g2dpca(rjax.datasets.views(4, 5, 16).data, 3, s=1.0, p=1.2).basis.shape
        (16, 3)

    References:
        Wang, "Generalized 2-D principal component analysis by Lp-norm for image analysis", 2016.
    """
    return _lp_model(_g2dpca, images, k, s, p, solver, tolerance, max_iterations)


@method(nested=True)
def joint_norm_2dpca(
    images: ArrayLike,
    k: int,
    s: ArrayLike = 1.5,
    p: ArrayLike = 2.0,
    *,
    solver: Solver = "fast",
    tolerance: ArrayLike = 1e-4,
    max_iterations: int = 1000,
) -> ImageModel:
    r"""Joint-norm 2DPCA: `g2dpca` on rows that are scaled to unit length.

    Each component maximises, over the deflated rows r of the centred images,

    $$
    \sum_r \left( \frac{\lvert r \cdot w \rvert}{\lVert r \rVert} \right)^s , \qquad
    \lVert w \rVert_p = 1 .
    $$

    At s = 1 and p = 2 this is the objective of `gc2dpca` at S = 1. The objective is from a public
    implementation; the step, which is that of `g2dpca`, and the defaults are reconstructed.

    Args:
        images: A stack of shape (n, h, w).
        k: How many components to find, at most w.
        s: As in `g2dpca`.
        p: As in `g2dpca`.
        solver: "paper" takes plain steps, and "fast" adds momentum.
        tolerance: A component is found when a plain step changes the objective by this share of it.
        max_iterations: The most steps for one component.

    Returns:
        A nested model with a (w, k) basis, which is orthonormal at p = 2.

    Example:
        >>> import rjax
        >>> rjax.joint_norm_2dpca(rjax.datasets.views(4, 5, 16).data, 3).basis.shape
        (16, 3)

    References:
        Zhang, Bi, Wang and Zhang, 2023. The paper was not read.
    """
    return _lp_model(_joint_norm, images, k, s, p, solver, tolerance, max_iterations)


@method(nested=True)
def tl1_2dpca(
    images: ArrayLike,
    k: int,
    a: ArrayLike = 1.0,
    *,
    solver: Solver = "fast",
    tolerance: ArrayLike = 1e-4,
    max_iterations: int = 1000,
) -> ImageModel:
    r"""Tℓ1 2DPCA: each row's gain is bounded, however long the row.

    Each component maximises, over the deflated rows r of the centred images,

    $$
    \sum_r \frac{(a + 1) \lvert r \cdot v \rvert}{a + \lvert r \cdot v \rvert} , \qquad
    \lVert v \rVert = 1 .
    $$

    The objective is from a public implementation. The rest is reconstructed: pixels are measured in
    units of their root mean square deviation, and v moves to the normalised gradient, or part of
    the way if the whole step would lose.

    Args:
        images: A stack of shape (n, h, w).
        k: How many components to find, at most w.
        a: Above 0: the projection at which the gain is half its bound. A large one gives 2DPCA-L1.
        solver: "paper" takes plain steps, and "fast" adds momentum.
        tolerance: A component is found when a plain step changes the objective by this share of it.
        max_iterations: The most steps for one component.

    Returns:
        A nested model with an orthonormal (w, k) basis.

    Example:
        >>> import rjax
        >>> rjax.tl1_2dpca(rjax.datasets.views(4, 5, 16).data, 3).basis.shape
        (16, 3)

    References:
        Yang et al., 2021. The paper was not read.
    """
    images = checks.images(images, k)
    a = checks.number(a, "a", images.dtype, positive=True)
    return _model(_tl1, images, k, (a,), solver, tolerance, max_iterations)


def _g2dpca(data: Centred, s: Array, p: Array) -> Objective:
    return Objective(partial(_lp_terms, s), p, units=saturating_exp(s * jnp.log(data.scale)))


def _joint_norm(_: Centred, s: Array, p: Array) -> Objective:
    return Objective(partial(_lp_terms, s), p, unit_rows=True)


def _tl1(data: Centred, a: Array) -> Objective:
    half = a * safe_sqrt(jnp.mean(data.deviations**2))

    def terms(scores: Array) -> tuple[Array, Array]:
        inverse = safe_divide(1, half + abs(scores))
        return (a + 1) * jnp.sum(abs(scores) * inverse), jnp.sign(scores) * (half * inverse) ** 2

    return Objective(terms, 2.0, convex=False)


def _lp_terms(s: Array, scores: Array) -> tuple[Array, Array]:
    slopes = jnp.sign(scores) * _power(abs(scores), s - 1)
    return slopes @ scores, slopes


@jax.custom_jvp
def _power(x: Array, exponent: Array) -> Array:
    """`safe_power`, which the usual exponent 0 does not pay for."""
    return lax.cond(exponent == 0, jnp.sign, lambda x: _by_logarithm(x, exponent), x)


def _by_logarithm(x: Array, exponent: Array) -> Array:
    """XLA vectorises exp and log, but not pow, which takes ten times as long."""
    return jnp.where(x > 0, jnp.exp(exponent * jnp.log(jnp.where(x > 0, x, 1))), 0)


_power.defjvp(partial(jax.jvp, _by_logarithm))


def _lp_model(
    objective: Callable[..., Objective], images: ArrayLike, k: int, s: Any, p: Any, *solving: Any
) -> ImageModel:
    images = checks.images(images, k)
    p = _INFINITE_NORM if isinstance(p, float) and p == jnp.inf else p
    s = checks.number(s, "s", images.dtype, least=1)
    p = checks.number(p, "p", images.dtype, positive=True)
    return ObliqueModel.of(_model(objective, images, k, (s, p), *solving))


def _model(
    objective: Callable[..., Objective],
    images: Array,
    k: int,
    options: tuple[Array, ...],
    solver: Solver,
    tolerance: ArrayLike,
    max_iterations: int,
) -> ImageModel:
    checks.choice(solver, "solver", SOLVERS)
    return _fit(
        images,
        options,
        checks.stopping(tolerance, max_iterations, images),
        Components.of(k, images, job=1),  # the loop stops at k, so padding is free
        objective=objective,
        solver=solver,
        max_iterations=max_iterations,
    )


@fitter
def _fit(
    images: Array,
    options: tuple[Array, ...],
    tolerance: Array,
    k: Components,
    *,
    objective: Callable[..., Objective],
    solver: Solver,
    max_iterations: int,
) -> ImageModel:
    data = centre(images)
    rows = data.deviations
    if solver == "fast":
        # Near its maximum, a gain that grows like ‖r‖ᵍ curves like Σ ‖r‖ᵍ⁻² r rᵀ.
        growth = options[0] if objective is _g2dpca else 0
        squares = jnp.sum(rows**2, 2, keepdims=True)
        rows *= jnp.maximum(safe_divide(squares, squares.mean()), 1) ** jnp.minimum(
            (growth - 2) / 4, 0
        )
    return greedy_ascent.fit(
        data,
        objective(data, *options),
        rows,
        k,
        tolerance,
        max_iterations,
        accelerate=solver == "fast",
    )


@_fit.derivative
def _follow(
    model: ImageModel,
    images: Array,
    options: tuple[Array, ...],
    *_: Any,
    objective: Callable[..., Objective],
    **__: Any,
) -> ImageModel:
    data = centre(images)
    return greedy_ascent.follow(model, data, objective(data, *options))

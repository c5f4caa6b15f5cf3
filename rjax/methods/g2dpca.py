"""G2DPCA: 2DPCA with one Lp norm in the objective and another in the constraint (Wang 2016)."""

from functools import partial

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.contract import fitter, method
from rjax.core.linalg import count_rank, orient, principal_axes
from rjax.core.loop import Progress
from rjax.core.models import ImageModel, Info
from rjax.core.numerics import centre, matvec, safe_divide, saturating_exp
from rjax.solvers.ascent import SOLVERS, Solver, ascend
from rjax.solvers.row_blocks import Rows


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
    """Maximise Σ |r·w|ˢ over the centred rows r subject to ‖w‖ₚ = 1, one component at a time.

    `s` ≥ 1 sets the robustness. `p` > 0, which may be `inf`, sets the sparsity; only p = 2 gives an
    orthonormal basis. `solver="paper"` starts from 2DPCA and takes the author's steps literally.
    """
    images = checks.images(images, k)
    checks.choice(solver, "solver", SOLVERS)
    p = 1e30 if isinstance(p, float) and p == jnp.inf else p
    return _fit(
        images,
        checks.number(s, "s", images.dtype, least=1),
        checks.number(p, "p", images.dtype, positive=True),
        checks.stopping(tolerance, max_iterations, images),
        k=k,
        solver=solver,
        steps=max_iterations,
    )


def _constrained(p: Array, gradient: Array, w: Array) -> Array:
    """The next w, of unit p-norm."""
    sizes = safe_divide(abs(gradient), abs(gradient).max())  # or the power overflows as p nears 1
    largest = (jnp.arange(len(w)) == sizes.argmax()).astype(w.dtype)
    sizes = jnp.select(
        [p < 1, p == 1], [abs(w) ** (2 - p) * sizes, largest], sizes ** (1 / (p - 1))
    )
    following = jnp.sign(gradient) * sizes
    return jnp.where(following.any(), _at_unit_norm(following, p), w)


def _at_unit_norm(w: Array, p: Array) -> Array:
    w = safe_divide(w, abs(w).max())
    # Rounding can leave the largest entry just off 1, which a huge p would make zero or infinite.
    return w / jnp.maximum(jnp.sum(jnp.minimum(abs(w), 1) ** p), 1) ** (1 / p)


@fitter
def _fit(
    images: Array, s: Array, p: Array, tolerance: Array, *, k: int, solver: Solver, steps: int
) -> ImageModel:
    data = centre(images)
    rows = Rows.of(data.deviations)
    weighted = data.deviations
    if solver == "fast":  # near its maximum, the objective curves like Σ ‖r‖ˢ⁻² r rᵀ
        squares = jnp.sum(weighted**2, 2, keepdims=True)
        weighted *= jnp.maximum(safe_divide(squares, squares.mean()), 1) ** jnp.minimum(
            (s - 2) / 4, 0
        )
    spectrum, starts = principal_axes(weighted, k)
    rank = count_rank(spectrum, len(images) * data.rounding)

    def component(basis: Array, j: Array) -> tuple[Array, Progress]:
        def deflate(x: Array) -> Array:  # R = R₀(I - WWᵀ)
            return x - matvec(basis, matvec(x, basis))

        def evaluate(w: Array) -> tuple[Array, Array]:
            scores = rows.scores(deflate(w)) * (j < rank)
            signs = jnp.sign(scores)
            slopes = lax.cond(s == 1, lambda: signs, lambda: signs * abs(scores) ** (s - 1))
            direction = deflate(rows.combine(slopes))
            return direction @ w, direction

        start = _at_unit_norm(starts[:, j], p)
        w, progress = ascend(evaluate, partial(_constrained, p), start, tolerance, steps, solver)
        return basis.at[:, j].set(w), progress

    basis, progress = lax.scan(component, jnp.zeros_like(starts), jnp.arange(k))
    info = Info.of_loop(progress, rank, saturating_exp(s * jnp.log(data.scale)), nested=True)
    return ImageModel(orient(basis), data.mean, info)

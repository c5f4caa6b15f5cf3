"""G2DPCA: 2DPCA with one Lp norm in the objective and another in the constraint (Wang 2016)."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.contract import fitter, method
from rjax.core.linalg import count_rank, orient, principal_axes
from rjax.core.loop import Progress, iterate, settled
from rjax.core.models import ImageModel, Info
from rjax.core.numerics import centre, divide, matvec, saturating_exp
from rjax.solvers.rows import Rows


@method(nested=True)
def g2dpca(
    images: ArrayLike,
    k: int,
    s: ArrayLike = 1.0,
    p: ArrayLike = 2.0,
    *,
    tolerance: ArrayLike = 1e-4,
    max_iterations: int = 1000,
) -> ImageModel:
    """Maximise Σ |r·w|ˢ over the centred rows r subject to ‖w‖ₚ = 1, one component at a time.

    `s` ≥ 1 sets the robustness. `p` > 0, which may be `inf`, sets the sparsity; only p = 2 gives an
    orthonormal basis.
    """
    images = checks.images(images, k)
    p = 1e30 if isinstance(p, float) and p == jnp.inf else p
    return _fit(
        images,
        checks.number(s, "s", images.dtype, least=1),
        checks.number(p, "p", images.dtype, positive=True),
        checks.stopping(tolerance, max_iterations, images),
        k=k,
        steps=max_iterations,
    )


def _constrained(gradient: Array, w: Array, p: Array) -> Array:
    """The next w, of unit p-norm."""
    sizes = divide(abs(gradient), abs(gradient).max())  # or the power overflows as p nears 1
    largest = (jnp.arange(len(w)) == sizes.argmax()).astype(w.dtype)
    sizes = jnp.select(
        [p < 1, p == 1], [abs(w) ** (2 - p) * sizes, largest], sizes ** (1 / (p - 1))
    )
    sizes = divide(sizes, sizes.max())
    return jnp.where(sizes.any(), jnp.sign(gradient) * sizes / jnp.sum(sizes**p) ** (1 / p), w)


@fitter
def _fit(images: Array, s: Array, p: Array, tolerance: Array, *, k: int, steps: int) -> ImageModel:
    data = centre(images)
    rows = Rows.of(data.deviations)
    spectrum, starts = principal_axes(data.deviations, k)
    rank = count_rank(spectrum, len(images) * data.rounding)

    def component(basis: Array, j: Array) -> tuple[Array, Progress]:
        def deflate(x: Array) -> Array:  # R = R₀(I - WWᵀ)
            return x - matvec(basis, matvec(x, basis))

        def step(state: tuple[Array, Array, Array]) -> tuple[tuple[Array, ...], Array, Array]:
            _, w, previous = state
            scores = rows.scores(deflate(w))
            signs = jnp.sign(scores)
            slopes = lax.cond(s == 1, lambda: signs, lambda: signs * abs(scores) ** (s - 1))
            objective, following = (
                slopes @ scores,
                _constrained(deflate(rows.combine(slopes)), w, p),
            )
            done = settled(previous, objective, tolerance) | (j >= rank)
            return (w, following, objective), objective, done

        start = starts[:, j]
        largest = abs(start).max()
        start = start / (largest * jnp.sum((abs(start) / largest) ** p) ** (1 / p))
        (w, _, _), progress = iterate(step, (start, start, jnp.inf + s), steps)
        return basis.at[:, j].set(w), progress

    basis, progress = lax.scan(component, jnp.zeros_like(starts), jnp.arange(k))
    info = Info.of_loop(progress, rank, saturating_exp(s * jnp.log(data.scale)), nested=True)
    return ImageModel(orient(basis), data.mean, info)

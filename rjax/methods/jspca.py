"""JSPCA: joint sparse PCA (Yi et al. 2017), which mutes bad features rather than bad samples."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.contract import fitter, method
from rjax.core.eigen import count_rank, principal_axes
from rjax.core.linalg import combine, gram, orientation, polar, short_factor
from rjax.core.loop import iterate
from rjax.core.models import Info, VectorModel
from rjax.core.numerics import centre, norm, safe_divide, typical, unit
from rjax.solvers.row_sparse import row_lengths, shrink_rows


@method(takes="vectors")
def jspca(
    data: ArrayLike,
    k: int,
    *,
    sparsity: ArrayLike = 0.1,
    tolerance: ArrayLike = 1e-2,
    max_iterations: int = 500,
) -> VectorModel:
    """Minimise ‖X - PQᵀX‖₂,₁ + λ‖Q‖₂,₁, both norms summing over features.

    The objective need not fall at every sweep, so the iteration ends when Q moves by less than
    `tolerance` of its norm. `sparsity` is λ, for data scaled to features of mean square norm 1.
    """
    data = checks.vectors(data, k)
    sparsity = checks.number(sparsity, "sparsity", data.dtype)
    tolerance = checks.stopping(tolerance, max_iterations, data)
    return _fit(data, sparsity, tolerance, k=k, steps=max_iterations)


@fitter
def _fit(samples: Array, sparsity: Array, tolerance: Array, *, k: int, steps: int) -> VectorModel:
    data = centre(samples)
    x = short_factor(data.deviations)
    size = norm(x) / x.shape[1] ** 0.5
    x = safe_divide(x, size)
    scatter = gram(x) if len(x) == x.shape[1] else None
    floor = 1e-3 * typical(norm(x, 0))

    def sweep(state: tuple[Array, ...]) -> tuple[tuple[Array, ...], Array, Array]:
        previous, _, rotated, root_d1, lengths = state
        q, features = shrink_rows(x, root_d1 * rotated, lengths, sparsity, scatter)
        rotated = polar(root_d1 * combine(x, features))
        p = rotated / root_d1
        errors = jnp.sqrt(jnp.sum((x - features @ p.T) ** 2, 0) + floor**2)
        lengths = row_lengths(q)
        objective = errors.sum() + sparsity * lengths.sum()
        done = norm(q - previous) <= tolerance * norm(q)
        return (q, p, rotated, (2 * errors[:, None]) ** -0.5, lengths), objective, done

    spectrum, start, _ = principal_axes(x, k)
    ones = jnp.ones_like(x[0])
    state = (jnp.zeros_like(start), start, start, ones[:, None], ones / 2)
    (q, p, *_), progress = iterate(sweep, state, steps)
    rank = count_rank(spectrum * size**2, len(samples) * data.rounding)
    signs = orientation(q)[None]
    info = Info.of_loop(progress, rank, size * data.scale)
    return VectorModel(unit(q) * signs, data.mean, info, p * norm(q, 0)[None] * signs)

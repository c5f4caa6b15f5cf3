"""Principal component pursuit: data as a low-rank part plus a sparse part."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float

from rjax.core import checks
from rjax.core.contract import fitter, warn
from rjax.core.errors import InputError
from rjax.core.linalg import pairwise
from rjax.core.loop import iterate
from rjax.core.models import Info
from rjax.core.numerics import epsilon, matvec, norm, safe_divide, safe_sqrt, unit

# Gaps slow the iteration, and a μ that outruns it freezes it short of the optimum. These factors
# were slow enough, on random low-rank matrices, at these shares of observed cells.
_OBSERVED_SHARES, _GROWTHS = (0.3, 0.5, 0.7, 0.9, 1.0), (1.03, 1.04, 1.08, 1.25, 1.5)
# Past this share of full rank, and under this relative residual, the steps that remain only divide
# the data's noise between the parts. μ then grows faster.
_NOISY_RANK, _NOISY_RESIDUAL = 0.25, 0.01
_ROUNDING = 4  # rounding units of the largest singular value, which no residual gets under
# A singular pair with this share of the squares is found, to rounding, in that many power steps.
_DOMINANT_SHARE, _POWER_STEPS = 0.8, 16


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Decomposition:
    """What `pcp` returns: two parts in the shape of the data, which add up to it.

    Attributes:
        low_rank: What the samples share, such as a video's background. It fills the gaps.
        sparse: What is left, such as moving objects or wrong cells. It is zero in the gaps.
        info: How the iteration went. `rank` is the rank of `low_rank`.

    Example:
        >>> import numpy as np
        >>> import rjax
        >>> rjax.pcp(np.ones((40, 30))).low_rank.shape
        (40, 30)
    """

    low_rank: Float[Array, "n ..."]
    sparse: Float[Array, "n ..."]
    info: Info


def pcp(
    data: ArrayLike,
    *,
    penalty: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    growth: ArrayLike | None = None,
    tolerance: ArrayLike = 5e-5,
    max_iterations: int = 500,
) -> Decomposition:
    r"""Split data into a low-rank part and a sparse part, by principal component pursuit.

    It takes moving objects out of a still camera's video, and gross errors out of a matrix whose
    cells share one unit. With the n samples flattened to the m columns of X, it solves

    $$
    \min_{L, S} \|L\|_* + \lambda \|S\|_1 \quad \text{with } L + S = X \text{ on the observed cells}
    $$

    by the inexact augmented Lagrangian method. Each step soft-thresholds singular values (D) and
    cells (T), moves the multiplier Y, and multiplies μ by `growth`:

    $$
    L = D_{1/\mu}(X - S + Y/\mu), \quad S = T_{\lambda/\mu}(X - L + Y/\mu), \quad
    Y \leftarrow Y + \mu (X - L - S).
    $$

    The objective and the steps are the authors'. The start and the stopping test are rjax's, and
    so is taking D from the Gram matrix of the shorter side, at O(nm min(n, m)) a step.

    Args:
        data: A table (n, m), or samples of any shape, such as frames (n, h, w) or (n, h, w, c).
            NaN and masked entries are gaps.
        penalty: λ. A larger one leaves less in `sparse`. The default is 1 / √(p max(n, m)), where
            p is the share of cells observed.
        mask: More gaps, as booleans in the shape of `data`.
        growth: μ's factor. Nearer 1 takes more steps and ends nearer the optimum. The default is
            1.5, less with gaps, and more once only noise is left to divide.
        tolerance: Stop when ‖X − L − S‖ is at most this share of ‖L‖. A dominant component of L,
            such as a video's brightness, is not counted.
        max_iterations: The most steps.

    Returns:
        The two parts. They have no derivative.

    Example:
        >>> import numpy as np
        >>> import rjax
        >>> table = np.outer(np.linspace(1, 2, 40), np.linspace(1, 3, 30))
        >>> table[3, 4] += 50
        >>> parts = rjax.pcp(table)
        >>> np.argwhere(abs(parts.sparse) > 0.1).tolist(), int(parts.info.rank)
        ([[3, 4]], 1)

    References:
        Candès, Li, Ma and Wright (2011), Robust principal component analysis?, JACM 58(3).

        Lin, Chen and Ma (2010), The augmented Lagrange multiplier method for exact recovery of
        corrupted low-rank matrices, arXiv:1009.5055.
    """
    samples = _with_gaps(data, mask)
    if penalty is not None:
        penalty = checks.number(penalty, "penalty", samples.dtype, positive=True)
    if growth is not None:
        growth = checks.number(growth, "growth", samples.dtype, least=1)
    tolerance = checks.stopping(tolerance, max_iterations, samples)
    parts = _separate(samples, penalty, growth, tolerance, steps=max_iterations)
    if not checks.is_traced(parts) and not parts.info.converged:
        cause = "needs a larger max_iterations" if parts.info.finite else "met NaN or infinity"
        warn(f"pcp did not converge: it {cause}")
    return parts


def _with_gaps(data: ArrayLike, mask: ArrayLike | None) -> Array:
    """The samples, with NaN in every gap."""
    samples = checks.floats(data, "data", finite=False)
    if samples.ndim < 2:
        raise InputError(f"data must have shape (n, features) or (n, h, w), not {samples.shape}")
    for gaps in (mask, np.ma.getmaskarray(data) if isinstance(data, np.ma.MaskedArray) else None):
        if gaps is not None:
            xp = jnp if checks.is_traced((samples, gaps)) else np
            samples = xp.where(checks.mask(gaps, "mask", samples.shape), np.nan, samples)
    if not checks.is_traced(samples):
        values = np.asarray(samples).reshape(len(samples), -1)
        if (infinite := np.isinf(values).any(1)).any():
            raise InputError(f"data: sample {infinite.argmax()} holds infinity; a gap is NaN")
        if np.isnan(values).all():
            raise InputError("data holds nothing but gaps")
    return samples


class _State(NamedTuple):
    """The iterate. It holds X - S in place of S, so that no gross error is ever added in."""

    dense: Float[Array, "r c"]  # X - S
    multiplier: Float[Array, "r c"]  # Y
    threshold: Array  # 1/μ
    leading_axis: Float[Array, " r"]
    nuclear_norm: Array
    rank: Array


@fitter
def _separate(
    samples: Array, penalty: Array | None, growth: Array | None, tolerance: Array, *, steps: int
) -> Decomposition:
    x = samples.reshape(len(samples), -1)
    counts = jnp.sum(~jnp.isnan(x), 0, x.dtype)
    mean = jnp.broadcast_to(jnp.nansum(x * safe_divide(1, counts)[None], 0), x.shape)
    if tall := x.shape[0] > x.shape[1]:
        x, mean = x.T, mean.T
    observed = counts.sum() / x.size
    weight = lax.rsqrt(observed * x.shape[1]) if penalty is None else penalty
    factor = growth
    if factor is None:
        factor = jnp.interp(observed, *jnp.array([_OBSERVED_SHARES, _GROWTHS], x.dtype))

    def step(state: _State) -> tuple[_State, Array, Array]:
        # In units of the threshold, squares stay in range whatever the data's scale.
        mu = 1 / state.threshold
        shrunk = _shrink(mu * state.dense + state.multiplier, state.leading_axis)
        shifted = state.dense - state.threshold * shrunk.removed  # L - Y/μ
        multiplier = jnp.where(jnp.isnan(x), 0, jnp.clip(mu * (x - shifted), -weight, weight))

        residual, size = norm(multiplier - state.multiplier), norm(shrunk.other_values)
        allowed = tolerance * size + _ROUNDING * epsilon(x) * shrunk.dominant_value
        values = jnp.append(shrunk.other_values, shrunk.dominant_value)
        rank = jnp.sum(values > allowed, dtype=jnp.int32)
        only_noise = (rank > _NOISY_RANK * len(x)) & (residual < _NOISY_RESIDUAL * size)
        after = _State(
            shifted + state.threshold * multiplier,
            multiplier,
            state.threshold / jnp.where(only_noise & (growth is None), factor**3, factor),
            shrunk.leading_axis,
            state.threshold * values.sum(),
            rank,
        )
        return after, residual, residual <= allowed

    # Start at the mean sample, with a threshold that the largest deviation only just passes.
    reach = jnp.nanmax(jnp.maximum(abs(x - mean), epsilon(x) ** 0.5 * abs(x)))
    threshold = jnp.where(reach > 0, reach, 1) / (factor * weight)
    even = jnp.full(len(x), len(x) ** -0.5, x.dtype)
    start = _State(mean, jnp.zeros_like(x), threshold, even, 0 * reach, jnp.int32(0))
    end, progress = iterate(step, start, steps, record=False)

    sparse = jnp.where(abs(end.multiplier) < weight, 0, x - end.dense)
    progress = progress._replace(objective=end.nuclear_norm + weight * abs(sparse).sum())
    parts = [(part.T if tall else part).reshape(samples.shape) for part in (end.dense, sparse)]
    return Decomposition(parts[0], parts[1], Info.of_loop(progress, end.rank, 1.0))


@_separate.derivative
def _refuse(*_: object, **__: object) -> NoReturn:
    raise TypeError("pcp has no derivative: apply jax.lax.stop_gradient to its data")


class _Shrinkage(NamedTuple):
    """What soft thresholding takes from a matrix, and the singular values that it leaves."""

    removed: Float[Array, "r c"]
    dominant_value: Array  # zero where none dominates
    other_values: Float[Array, " r"]
    leading_axis: Float[Array, " r"]


def _shrink(matrix: Float[Array, "r c"], guess: Float[Array, " r"]) -> _Shrinkage:
    """Lower the singular values of a wide matrix by 1, through its Gram matrix.

    A dominant singular value would drown the others in the Gram matrix's rounding. So the part
    along `guess`, a unit vector near the leading axis, is held apart until that axis is removed.
    """
    along = matvec(guess, matrix)
    rest = matrix - jnp.outer(guess, along)
    products, coupling, square = pairwise(rest), matvec(rest, along), along @ along

    def gram(products: Array, coupling: Array, guess: Array) -> Array:
        cross = jnp.outer(guess, coupling + square / 2 * guess)
        return products + cross + cross.T

    total = jnp.trace(products) + square
    shares = safe_divide(gram(products, coupling, guess), total)
    axis = lax.fori_loop(0, _POWER_STEPS, lambda _, u: unit(matvec(shares, u)), guess)
    share = axis @ shares @ axis
    dominant = jnp.where(share > _DOMINANT_SHARE, axis, 0)
    value = jnp.where(share > _DOMINANT_SHARE, safe_sqrt(share * total), 0)

    def deflate(x: Array) -> Array:
        return x - jnp.tensordot(dominant, dominant @ x, 0)

    others = gram(deflate(deflate(products).T), deflate(coupling), deflate(guess))
    squares, axes = jnp.linalg.eigh(others)
    values, axes = safe_sqrt(squares), deflate(axes)
    removal = (axes / jnp.maximum(values, 1)[None]) @ axes.T
    removal += jnp.outer(dominant, dominant) / jnp.maximum(value, 1)
    return _Shrinkage(
        removal @ rest + jnp.outer(removal @ guess, along),
        jnp.maximum(value - 1, 0),
        jnp.maximum(values - 1, 0),
        jnp.where(axis.any(), axis, guess),
    )

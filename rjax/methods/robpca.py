"""ROBPCA: principal axes of the samples that lie with the majority."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float
from scipy.special import chdtr, chdtri, stdtrit

from rjax.core import checks
from rjax.core.bulk import MAD_TO_SD, bulk, cutoff
from rjax.core.components import Components, first
from rjax.core.contract import Solved, fitter, method
from rjax.core.eigen import Eigenpairs, count_rank, principal_axes
from rjax.core.linalg import eigh, gram, orient, pairwise
from rjax.core.loop import Progress, iterate
from rjax.core.models import Info, VectorModel
from rjax.core.numerics import (
    average,
    centre,
    epsilon,
    median,
    safe_divide,
    safe_sqrt,
    sample_norms,
    typical,
)
from rjax.core.stored import stored
from rjax.solvers import implicit

_DIRECTIONS = 250  # as in the paper
_QUANTILE = 0.975  # of both reweightings, as in the paper
_REFINEMENTS = 2  # a few outliers left in the core can lead a whole cluster back in
_ROUNDING = 16  # rounding units of a sample's length, under which a distance is no distance
_MOST_LEVERAGE = 0.9  # a sample that a component merely passes through would have 1


@stored("RobpcaModel", "basis mean info recovery columns spreads orthogonal_bulk")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RobpcaModel(VectorModel):
    """A `VectorModel` that also holds what `distances` needs to judge new samples.

    Attributes:
        basis: (d, k) the robust principal axes, as orthonormal columns.
        mean: (d,) the robust centre.
        info: How the fit went.
        recovery: As in `VectorModel`.
        columns: The titles of the table's columns, if it had any.
        spreads: The robust standard deviation along each axis.
        orthogonal_bulk: The robust mean and standard deviation of the training samples'
            (orthogonal distance)^(2/3).

    Example:
        >>> import numpy as np
        >>> import rjax
        >>> table = np.random.default_rng(0).normal(size=(40, 3)) * [5, 2, 0.1]
        >>> rjax.robpca(table, 2).spreads.shape
        (2,)
    """

    spreads: Float[Array, " k"] = field(kw_only=True)
    orthogonal_bulk: Float[Array, " 2"] = field(kw_only=True)

    def first(self, k: int) -> Self:
        """The first `k` columns, with their spreads."""
        return replace(super().first(k), spreads=first(self.spreads, k))


@method(takes="vectors")
def robpca(
    data: ArrayLike, k: int, *, support: ArrayLike = 0.75, max_iterations: int = 100
) -> RobpcaModel:
    r"""ROBPCA: the principal axes of a table in which whole samples may be wrong.

    It withstands outliers that lie together, which draw the L1 and reweighted methods towards them.
    With h = `support` · n, it takes four steps.

    1. Keep the h samples of least outlyingness, over 250 directions v through pairs of samples:

    $$
    \operatorname{out}(x) = \max_v \frac{|v^\top x - \operatorname{med}_j v^\top x_j|}
    {\operatorname{MAD}_j\, v^\top x_j}.
    $$

    2. Take their principal subspace of k dimensions. Twice, choose anew the h samples that lie
       deepest within both of its cutoffs, and take theirs.
    3. Take it again, from all the samples whose orthogonal distance is under its cutoff.
    4. Within it, seek the h samples whose covariance has the least determinant (MCD), and then keep
       those of step 3 whose score distance is under its cutoff. These give the centre and the axes.

    The steps and the cutoffs (see `distances`) are the authors', with these differences. Step 1
    uses the median and MAD where they use a univariate MCD. The new choices in step 2 are rjax's.
    The MCD has one start, the subset of step 1. And a kept sample's orthogonal distance is divided
    by 1 − leverage, as if it had been left out: without that, a wide table's new samples would lie
    beyond the cutoff.

    Args:
        data: Samples in rows, shape (n, m), tall or wide. Images are flattened.
        k: How many components to find, at most m. The fit is not nested.
        support: The share of the samples that are surely right, from 0.5 to 1. Less withstands more
            outliers, and more is more precise.
        max_iterations: The most concentration steps of the MCD.

    Returns:
        A model with an orthonormal (m, k) basis. `info.weights` is 1 for the samples kept in steps
        3 and 4, and `info.objective` is the sum of the robust variances along the axes. The
        derivative holds the kept samples fixed.

    Example:
        >>> import numpy as np
        >>> import rjax
        >>> table = np.random.default_rng(0).normal(size=(40, 3)) * [5, 2, 0.1]
        >>> table[:6, 2] += 30
        >>> bool(rjax.distances(rjax.robpca(table, 2), table).flagged[:6].all())
        True

    References:
        Hubert, Rousseeuw and Vanden Branden (2005), ROBPCA: a new approach to robust principal
        component analysis, Technometrics 47(1).
    """
    samples = checks.vectors(data, k)
    support = checks.number(support, "support", samples.dtype, least=0.5, most=1)
    checks.count(max_iterations, "max_iterations")
    limit = chdtri(k, 1 - _QUANTILE)
    normal = np.array([chdtri(k, 0.5), limit, _QUANTILE / chdtr(k + 2, limit)], samples.dtype)
    return _fit(samples, support, _Normal(*normal), Components.of(k, samples), steps=max_iterations)


class _Normal(NamedTuple):
    """Squared score distances of normal data, and what undoes its trimming at the limit."""

    median: Array
    limit: Array
    consistency: Array


class _Subspace(NamedTuple):
    """The principal subspace of the `kept` samples, and where every sample lies by it."""

    kept: Bool[Array, " n"]
    mean: Float[Array, " m"]
    scale: Array  # the unit of the fields below
    axes: Eigenpairs
    rank: Array
    scores: Float[Array, "n k"]
    orthogonal: Float[Array, " n"]
    rounding: Array  # of an orthogonal distance


class _Subsets(NamedTuple):
    """The samples that give the subspace, and those that give the axes within it."""

    h: Array
    subspace: Bool[Array, " n"]
    axes: Bool[Array, " n"]


@fitter
def _fit(samples: Array, support: Array, normal: _Normal, k: Components, *, steps: int) -> Solved:
    n = len(samples)
    h = jnp.clip(jnp.round(support * n).astype(jnp.int32), (n + k.k + 1) // 2, n)
    # How far a new sample may lie, in deviations that were estimated from n others.
    reach = float(stdtrit(max(n - 1, 1), _QUANTILE) * (1 + 1 / n) ** 0.5)
    core = _least(_outlyingness(samples), h)

    def refit(step: Array, previous: _Subspace) -> _Subspace:
        limit = cutoff(bulk(previous.orthogonal, h), reach)
        orthogonal = safe_divide(previous.orthogonal, jnp.maximum(limit, previous.rounding))
        deviations = abs(previous.scores - median(previous.scores)[None])
        spreads = MAD_TO_SD * median(deviations) * (jnp.arange(k.width) < previous.rank)
        score = sample_norms(safe_divide(deviations, spreads[None])) / jnp.sqrt(normal.limit)
        central = jnp.where(step == 0, core, _least(jnp.maximum(score, orthogonal), h))
        return _subspace(samples, jnp.where(step <= _REFINEMENTS, central, orthogonal <= 1), k)

    # Steps 2 and 3 are turns of one loop, so that they are compiled once.
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(_subspace, samples, core, k))
    space = lax.fori_loop(0, _REFINEMENTS + 2, refit, blank)

    live = k.live & (jnp.arange(k.width) < space.rank)
    scores = jnp.where(live[None], space.scores, 0)
    standardised = safe_divide(scores, safe_sqrt(space.axes.values)[None])
    squares, progress = _concentrate(standardised, live, core, h, steps)
    usual = space.kept & (squares * normal.median <= normal.limit * median(squares))

    weights = usual.astype(samples.dtype)
    scatter = _covariance(scores, weights)
    # Negative variances keep the padding behind the components.
    behind = ~live * (1 + jnp.arange(k.width, dtype=scores.dtype)) * jnp.trace(scatter) / k.width
    turn = eigh(scatter - jnp.diag(behind))[1]
    subsets = _Subsets(h, space.kept, usual)
    model = _model(space._replace(scores=scores), turn, subsets, normal)
    converged = progress.converged & space.axes.converged
    info = Info(
        converged,
        progress.iterations,
        jnp.sum(model.spreads**2),
        jnp.minimum(space.rank, k.k),
        weights=weights,
    )
    return Solved(replace(model, info=info), subsets)


@_fit.derivative
def _follow(
    solved: Solved, samples: Array, _: Array, normal: _Normal, k: Components, *, steps: int
) -> RobpcaModel:
    fitted, subsets = solved
    space = _subspace(samples, subsets.subspace, k, fitted.basis)
    weights = subsets.axes.astype(samples.dtype)
    turn = implicit.eigh(_covariance(space.scores, weights))[1]
    model = _model(space, turn, subsets, normal)
    info = replace(fitted.info, objective=jnp.sum(model.spreads**2))
    return replace(model, basis=implicit.turning_with(model.basis, fitted.basis), info=info)


def _model(space: _Subspace, turn: Array, subsets: _Subsets, normal: _Normal) -> RobpcaModel:
    """The model in the data's units. `turn` takes the subspace's axes to the final ones."""
    weights = subsets.axes.astype(turn.dtype)
    variances = normal.consistency * jnp.diag(_covariance(space.scores @ turn, weights))
    return RobpcaModel(
        orient(space.axes.vectors @ turn),
        space.mean + space.scale * (space.axes.vectors @ average(space.scores, weights)),
        spreads=space.scale * safe_sqrt(variances),
        orthogonal_bulk=bulk(space.scale * space.orthogonal, subsets.h),
    )


def _least(sizes: Array, count: Array) -> Array:
    return sizes <= jnp.sort(sizes)[count - 1]


def _covariance(x: Array, weights: Array) -> Array:
    rows = (x - average(x, weights)[None]) * weights[:, None]
    return gram(rows) / jnp.maximum(weights.sum() - 1, 1)


def _outlyingness(samples: Float[Array, "n m"]) -> Float[Array, " n"]:
    """The Stahel-Donoho outlyingness, over fixed pairs of samples."""
    n, m = samples.shape
    rng = np.random.default_rng(0)
    ones = rng.integers(n, size=_DIRECTIONS)
    others = (ones + rng.integers(1, max(n, 2), _DIRECTIONS)) % n
    x = samples - median(samples)[None]
    # Far samples are drawn in along their own directions, so that squares stay in range.
    reach = abs(x).max(1)
    x = safe_divide(x, jnp.maximum(typical(reach), epsilon(x) * reach)[:, None])
    if n < min(m, _DIRECTIONS):
        products = pairwise(x)
        projections = products[:, ones] - products[:, others]
    else:
        projections = x @ (x[ones] - x[others]).T
    deviations = abs(projections - median(projections)[None])
    spreads = jnp.maximum(median(deviations), epsilon(x) * deviations.max(0))
    return safe_divide(deviations, spreads[None]).max(1)


def _subspace(samples: Array, kept: Array, k: Components, basis: Array | None = None) -> _Subspace:
    """Steps 2 and 3. A `basis` that is known to span the subspace is only given its derivative."""
    weights = kept.astype(samples.dtype)
    data = centre(samples, weights)
    if basis is None:
        axes = principal_axes(data.deviations, k)
    else:
        values, basis = implicit.principal_axes(data.deviations, basis)
        own_axes = implicit.eigh(gram(data.deviations @ basis))[1]
        axes = Eigenpairs(values, basis @ own_axes, jnp.bool_(True))
    rank = count_rank(axes.values, weights.sum() * data.rounding)

    farthest = 1 / epsilon(samples)
    x = jnp.clip((samples - data.mean[None]) / data.scale, -farthest, farthest)
    x -= average(x, weights)[None]  # what rounding took from the mean
    scores = k.mask(x @ axes.vectors)
    own = scores * weights[:, None]
    squares = jnp.where(jnp.arange(k.width) < rank, jnp.sum(own**2, 0), 0)
    leverage = safe_divide(own**2, squares[None]).sum(1)
    leverage = jnp.minimum(leverage + weights / weights.sum(), _MOST_LEVERAGE)
    orthogonal = sample_norms(x - scores @ axes.vectors.T) / (1 - leverage)
    rounding = _ROUNDING * epsilon(x) * sample_norms(data.deviations).max()
    return _Subspace(kept, data.mean, data.scale, axes, rank, scores, orthogonal, rounding)


class _Concentration(NamedTuple):
    kept: Bool[Array, " n"]
    squares: Float[Array, " n"]
    volume: Array  # the log determinant


def _concentrate(
    scores: Array, live: Array, start: Array, h: Array, steps: int
) -> tuple[Array, Progress]:
    """Concentration steps, each of which lowers the determinant. Gives the squared distances."""

    def step(state: _Concentration) -> tuple[_Concentration, Array, Array]:
        weights = state.kept.astype(scores.dtype)
        values, axes = eigh(_covariance(scores, weights))
        values = jnp.maximum(
            values, jnp.maximum(epsilon(values) ** 0.5 * values[0], epsilon(values) ** 2)
        )
        squares = jnp.sum(((scores - average(scores, weights)[None]) @ axes) ** 2 / values[None], 1)
        kept, volume = _least(squares, h), jnp.sum(jnp.log(values), where=live)
        done = (kept == state.kept).all() | (volume >= state.volume)
        return _Concentration(kept, squares, volume), volume, done

    zeros = jnp.zeros(len(scores), scores.dtype)
    end, progress = iterate(
        step, _Concentration(start, zeros, zeros[0] + jnp.inf), steps, record=False
    )
    return end.squares, progress

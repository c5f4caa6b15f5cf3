"""How well a linear model describes data: variance by component, and distances by sample."""

from __future__ import annotations

from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float
from scipy.special import chdtri, ndtri

from rjax.core import checks
from rjax.core.bulk import MAD_TO_SD, bulk, cutoff
from rjax.core.errors import InputError
from rjax.core.jit import compiled
from rjax.core.linalg import gram
from rjax.core.models import ImageModel, KernelModel, TwoSidedModel, VectorModel
from rjax.core.numerics import epsilon, median, power_of_two_scale, safe_divide, sample_norms
from rjax.core.projection import basis_inputs, inverse_transform, transform
from rjax.methods.robpca import RobpcaModel

LinearModel = ImageModel | VectorModel | TwoSidedModel

_LEAST_SAMPLES = 5  # to tell what is usual
_GROSS = 3.5  # standard deviations above the bulk: such a sample does not shape the scatter
_ROUNDING = 16  # rounding units of a sample's length, under which a distance is no distance


class ExplainedVariance(NamedTuple):
    """The variance along each component: (k,), or (j, k) for a two-sided model.

    Attributes:
        variance: In the data's units squared, with n − 1 degrees of freedom.
        ratio: As a share of the data's whole variance.
    """

    variance: Array | np.ndarray
    ratio: Array | np.ndarray


def explained_variance(
    model: LinearModel, x: ArrayLike, *, weights: ArrayLike | None = None
) -> ExplainedVariance:
    """How much of the variance of `x` lies along each of a linear model's components.

    For `pca` on its training data these are scikit-learn's figures. Components that are not
    orthonormal are made so, in order: each is credited only with the direction that it adds, and
    the ratios never sum to more than 1. Outliers in `x` count in full, so a robust model explains
    less of them: give it clean samples, or `weights`.

    Args:
        model: The result of any method but a kernel one.
        x: Samples (n, ...), as `transform` takes them.
        weights: How many times each sample counts, (n,).

    Returns:
        The variances, and their shares of the whole.

    Example:
        >>> import rjax
        >>> table = [[-2, 0], [2, 0], [0, -1], [0, 1]]
        >>> ratio = rjax.explained_variance(rjax.pca(table, 2), table).ratio
        >>> [round(float(share), 3) for share in ratio]
        [0.8, 0.2]
    """
    samples = _stack(model, x, "x")
    counts = checks.weights(weights, samples)
    # A first call is quicker without compiling, so only traced input goes through JAX.
    xp = jnp if checks.is_traced((model, samples, counts)) else np
    with jax.default_matmul_precision("highest"):
        counts = xp.ones(len(samples), samples.dtype) if counts is None else xp.asarray(counts)
        deviations = xp.asarray(samples) - xp.asarray(samples)[:1]
        scale = xp.maximum(abs(deviations).max(), np.finfo(samples.dtype).tiny)
        deviations /= scale
        deviations -= xp.tensordot(counts / counts.sum(), deviations, 1)[None]
        if isinstance(model, TwoSidedModel):
            left, right = _directions(xp, model.left.basis), _directions(xp, model.right.basis)
            along = left.T[None] @ (deviations @ right)
            squares = xp.tensordot(counts, along**2, 1)
        else:
            along = deviations @ _directions(xp, model.basis)
            squares = xp.tensordot(counts, along**2, 1).reshape(-1, along.shape[-1]).sum(0)
        total = xp.tensordot(counts, deviations**2, 1).sum()
    # Weights that sum to at most 1 are shares, not counts.
    freedom = xp.where(counts.sum() > 1, counts.sum() - 1, counts.sum())
    return ExplainedVariance(squares / freedom * scale**2, squares / xp.where(total > 0, total, 1))


def _directions(xp: ModuleType, basis: Array) -> Array:
    """Gram-Schmidt, with zeros for a column that adds no direction."""
    # QR gives an empty column a direction of its own, which a later one may need: so those go last.
    order = xp.argsort(~xp.asarray(basis).any(0), stable=True)
    axes, triangle = xp.linalg.qr(xp.asarray(basis)[:, order])
    adds = abs(xp.diagonal(triangle)) > epsilon(basis) ** 0.5 * xp.linalg.norm(triangle, axis=0)
    return (axes * adds[None])[:, xp.argsort(order)]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Distances:
    """The two distances of an outlier map.

    Attributes:
        score: (n,) how far each sample lies from the centre within the model's subspace, in
            standard deviations.
        orthogonal: (n,) how far it lies from the subspace, in the data's units.
        score_cutoff: The largest usual score distance.
        orthogonal_cutoff: The largest usual orthogonal distance.
        flagged: (n,) where either distance passes its cutoff.

    Example:
        >>> import numpy as np
        >>> import rjax
        >>> table = np.random.default_rng(0).normal(size=(40, 3)) * [5, 2, 0.1]
        >>> round(float(rjax.distances(rjax.pca(table, 2), table).score_cutoff), 2)
        2.72
    """

    score: Float[Array, " n"]
    orthogonal: Float[Array, " n"]
    score_cutoff: Float[Array, ""]
    orthogonal_cutoff: Float[Array, ""]
    flagged: Bool[Array, " n"]


def distances(
    model: LinearModel,
    x: ArrayLike,
    *,
    reference: ArrayLike | None = None,
    quantile: float = 0.975,
) -> Distances:
    r"""Each sample's distance within a linear model's subspace and from it, with their cutoffs.

    For a sample x with features t and reconstruction x̂, and the features' scatter Σ,

    $$
    \text{score} = \sqrt{t^\top \Sigma^{-1} t}, \qquad \text{orthogonal} = \|x - \hat x\|.
    $$

    The score's cutoff is √χ²(`quantile`, k). The orthogonal cutoff takes distance^(2/3) as normal,
    with a robust mean and standard deviation. An image has a row of features for each of its rows:
    their squared scores are added, and the cutoff is found as the orthogonal one is.

    A `robpca` model holds Σ and the cutoffs from its fit, so it judges new samples one by one. For
    other models they are estimated from `reference`, leaving out its gross outliers.

    Args:
        model: The result of any method but a kernel one.
        x: Samples (n, ...), as `transform` takes them.
        reference: The samples that say what is usual, most often the training data. The default is
            `x` itself, or a `robpca` model's own fit.
        quantile: The share of clean Gaussian samples under each cutoff. With two cutoffs, the
            default flags about 5% of them.

    Returns:
        The distances, their cutoffs, and which samples pass either.

    Example:
        >>> import numpy as np
        >>> import rjax
        >>> table = np.random.default_rng(0).normal(size=(40, 3)) * [5, 2, 0.1]
        >>> model = rjax.pca(table, 2)
        >>> rjax.distances(model, [[1, 1, 0], [1, 1, 3]], reference=table).flagged.tolist()
        [False, True]

    References:
        Hubert, Rousseeuw and Vanden Branden (2005), ROBPCA: a new approach to robust principal
        component analysis, Technometrics 47(1).
    """
    samples = _stack(model, x, "x")
    quantile = float(checks.number(quantile, "quantile", float, least=0.5, most=1 - 1e-9))
    usual = None if reference is None else _stack(model, reference, "reference")
    n = len(samples if usual is None else usual)
    if n < _LEAST_SAMPLES and not (usual is None and isinstance(model, RobpcaModel)):
        raise InputError(
            f"{n} samples cannot show what is usual: give at least {_LEAST_SAMPLES}, or the "
            "training data as reference="
        )
    k = (model.right if isinstance(model, TwoSidedModel) else model).basis.shape[1]
    limits = np.array([np.sqrt(chdtri(k, 1 - quantile)), ndtri(quantile)], samples.dtype)
    return _distances(model, samples, usual, *limits)


@compiled
def _distances(
    model: LinearModel, x: Array, reference: Array | None, chi: Array, deviations: Array
) -> Distances:
    features, orthogonal = _split(model, x)
    if isinstance(model, RobpcaModel) and reference is None:
        whitening, moments = jnp.diag(safe_divide(1, model.spreads)), model.orthogonal_bulk
        score_cutoff, length = chi, model.spreads.max()
    else:
        usual, errors = (features, orthogonal) if reference is None else _split(model, reference)
        whitening, moments = _whitening(usual), bulk(errors)
        scores = sample_norms(usual @ whitening)
        score_cutoff = chi if usual.ndim == 2 else cutoff(bulk(scores), deviations)
        length = median(_lengths(usual))
    rounding = _ROUNDING * epsilon(x) * (_lengths(model.mean[None])[0] + chi * length)
    orthogonal_cutoff = jnp.maximum(cutoff(moments, deviations), rounding)
    score = sample_norms(features @ whitening)
    flagged = (score > score_cutoff) | (orthogonal > orthogonal_cutoff)
    return Distances(score, orthogonal, score_cutoff, orthogonal_cutoff, flagged)


def _split(model: LinearModel, x: Array) -> tuple[Array, Array]:
    """The samples' features, and the lengths of what those leave out."""
    features = transform(model, x)
    return features, _lengths(x - inverse_transform(model, features))


def _lengths(x: Array) -> Array:
    scales = jax.vmap(power_of_two_scale)(x)
    return scales * sample_norms(x.reshape(len(x), -1) / scales[:, None])


def _whitening(features: Float[Array, "n ... k"]) -> Float[Array, "k k"]:
    """The map that gives the features unit scatter about the model's centre, outliers apart."""
    n, k = len(features), features.shape[-1]
    rows = features.reshape(n, -1, k)
    sizes = abs(rows).mean(1)
    spreads = MAD_TO_SD * jnp.where(median(sizes) > 0, median(sizes), sizes.mean(0))
    scaling = safe_divide(
        1, jnp.where(spreads > _ROUNDING * epsilon(rows) * spreads.max(), spreads, 0)
    )
    rows = rows * scaling[None, None]
    # Correlations from few rows are mostly chance, so they are drawn towards zero.
    trust = jnp.where(jnp.eye(k, dtype=bool), 1, max(1 - k / (n * rows.shape[1]), 0))

    def reweight(_: int, whitening: Array) -> Array:
        scores = sample_norms(rows @ whitening)
        kept = scores <= cutoff(bulk(scores), _GROSS)
        count = jnp.maximum(kept.sum(dtype=rows.dtype) * rows.shape[1] - 1, 1)
        values, axes = jnp.linalg.eigh(
            trust * gram(jnp.where(kept[:, None, None], rows, 0)) / count
        )
        return axes * lax.rsqrt(jnp.maximum(values, epsilon(rows) ** 0.5))[None]

    return scaling[:, None] * lax.fori_loop(0, 3, reweight, jnp.eye(k, dtype=rows.dtype))


def _stack(model: LinearModel, x: ArrayLike, name: str) -> Array:
    """`x`, checked against the model, with one leading axis of samples."""
    if isinstance(model, KernelModel):
        raise InputError("a kernel model has no subspace in the data's space: use a linear method")
    samples = basis_inputs(model, checks.floats(x, name))
    return samples.reshape(
        -1, *((model.mean.size,) if isinstance(model, VectorModel) else model.mean.shape)
    )

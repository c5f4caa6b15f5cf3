"""A normal law for rows, which predicts each cell from the visible cells of its row.

A wide table is dealt into blocks of columns, each with a law of its own, so that the cost grows
only linearly with the width.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy import ndarray

_BLOCK = 170  # columns at most: plenty to predict from, and still quick to invert
_BATCH = 2**21  # values in a temporary array
# Shares of each column's variance that may be added to steady the inverse.
RIDGES = np.array([1e-3, 3e-3, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1, 2, 5, 20])
_LEAST_VARIANCE = 0.02  # of a standardised column


class Gaussian(NamedTuple):
    """The law of each of n rows, which for a training row is the one fitted without it.

    Row i has mean `means[i]` and inverse covariance `precision + outer(own[i], own[i])`.
    """

    means: ndarray
    precision: ndarray
    own: ndarray

    @classmethod
    def for_new_rows(cls, n: int, mean: ndarray, precision: ndarray) -> "Gaussian":
        """The same law for all."""
        shape = n, len(mean)
        return cls(np.broadcast_to(mean, shape), precision[:, : len(mean)], np.zeros(shape))

    def of(self, rows: ndarray) -> "Gaussian":
        """The laws of some of the rows."""
        return Gaussian(self.means[rows], self.precision, self.own[rows])


class Prediction(NamedTuple):
    """Each cell's mean and variance given the other visible ones, and the rows' distances."""

    expected: ndarray
    variance: ndarray
    distance: ndarray  # squared Mahalanobis, over the visible cells


def blocks(width: int) -> list[slice]:
    """Every so-manyth column, so that a run of gaps or errors is shared among the blocks."""
    count = math.ceil(width / _BLOCK)
    return [slice(first, None, count) for first in range(count)]


def stack_precisions(laws: list[Gaussian]) -> ndarray:
    """The blocks' precisions in one array, of which `[block]` gives that block's again."""
    sizes = [len(law.precision) for law in laws]
    stacked = np.zeros((sum(sizes), max(sizes)))
    for block, law in zip(blocks(sum(sizes)), laws, strict=True):
        stacked[block, : len(law.precision)] = law.precision
    return stacked


def estimate(
    filled: ndarray, weights: ndarray, unseen: ndarray, tied: ndarray, ridges: ndarray = RIDGES
) -> Gaussian:
    """Fit rows whose hidden cells are filled in, with the ridge that best predicts each left out.

    Args:
        filled: The rows, (n, p).
        weights: (n,), which sum to 1.
        unseen: The covariance that filling in left out, (p, p).
        tied: Columns whose variance is raised to 1, so that a rare level is no surprise.
        ridges: Those to choose among.
    """
    mean = weights @ filled
    x = filled - mean
    scatter = (x.T * weights) @ x + unseen
    scatter += np.diag(np.maximum(np.where(tied, 1, _LEAST_VARIANCE) - np.diag(scatter), 0))
    spreads = np.sqrt(np.diag(scatter))
    values, axes = np.linalg.eigh(scatter / np.outer(spreads, spreads))
    axes /= spreads[:, None]

    # Leaving a row out changes the covariance by rank one, so no ridge needs a fit of its own.
    spectra = (np.maximum(values, 0)[:, None] + ridges) / (1 + ridges)
    distances = (x @ axes) ** 2 @ (1 / spectra)
    pulls = (weights / (1 - weights))[:, None] / (1 + ridges)
    left = np.maximum(1 - pulls * distances, 1e-9)
    hidden = np.sum(axes * (unseen @ axes), 0) @ (1 / spectra)
    surprise = np.log(left) + (distances / (1 - weights[:, None]) + hidden) / left
    best = np.argmin(np.log(spectra).sum(0) + weights @ surprise)

    precision = (axes / spectra[:, best]) @ axes.T
    own = x @ precision * np.sqrt(pulls[:, best] / left[:, best])[:, None]
    return Gaussian(mean - x * (weights / (1 - weights))[:, None], precision, own)


def predict(law: Gaussian, z: ndarray, hidden: ndarray) -> Prediction:
    """Condition on the cells that are not `hidden`.

    Rows that hide the same cells share one inverse, and `own` then corrects it by rank one.
    """
    precision, x = law.precision, np.where(hidden, 0, z - law.means)
    sides = np.stack([x @ precision, law.own], 2)
    solved, variance = np.zeros_like(sides), np.tile(1 / np.diag(precision), (len(z), 1))
    for rows, cells, pattern, covariance in _patterns(precision, hidden):
        coupling = precision[cells]
        curvature = np.diag(precision) - np.einsum("rmp,rmp->rp", covariance @ coupling, coupling)
        np.put_along_axis(curvature, cells, 1 / np.diagonal(covariance, 0, 1, 2), 1)
        at = rows[:, None], cells[pattern]
        variance[rows], solved[at] = 1 / curvature[pattern], covariance[pattern] @ sides[at]

    x -= solved[..., 0]
    own_hidden = np.ascontiguousarray(solved[..., 1])
    own_visible = law.own - own_hidden @ precision
    damping = 1 + np.vecdot(law.own, own_hidden)[:, None]
    along = np.vecdot(law.own, x)[:, None] / damping
    gradient = x @ precision + own_visible * along
    x -= own_hidden * along
    variance = 1 / (1 / variance + own_visible**2 / damping) - own_hidden**2 / damping
    return Prediction(law.means + x - gradient * variance, variance, np.vecdot(x, gradient))


def unseen_covariance(precision: ndarray, hidden: ndarray, weights: ndarray) -> ndarray:
    """The weighted sum of the hidden cells' covariances, given the visible ones."""
    size = len(precision)
    total = np.zeros(size * size)
    for rows, cells, pattern, covariance in _patterns(precision, hidden & (weights > 0)[:, None]):
        shares = np.bincount(pattern, weights[rows])[:, None, None]
        pairs = cells[:, :, None] * size + cells[:, None]
        total += np.bincount(pairs.ravel(), (shares * covariance).ravel(), size * size)
    return total.reshape(size, size)


def _patterns(
    precision: ndarray, hidden: ndarray
) -> Iterator[tuple[ndarray, ndarray, ndarray, ndarray]]:
    """Batches of rows that hide equally many cells.

    Each comes with its distinct sets of cells, the set of each row, and each set's covariance.
    """
    counts = hidden.sum(1)
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike, math.ceil(len(alike) * count * len(precision) / _BATCH)):
            bits = np.packbits(np.ascontiguousarray(hidden[rows]), axis=1)
            keys = bits.view(f"V{bits.shape[1]}")[:, 0]
            _, firsts, pattern = np.unique(keys, return_index=True, return_inverse=True)
            cells = np.nonzero(hidden[rows[firsts]])[1].reshape(-1, count)
            yield rows, cells, pattern, np.linalg.inv(precision[cells[:, :, None], cells[:, None]])

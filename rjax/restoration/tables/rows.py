"""Odd rows: those far from the cloud of the others, and from their nearest neighbours in it."""

from dataclasses import dataclass

import jax
import numpy as np
from numpy import ndarray

from rjax.core.stored import stored
from rjax.restoration.tables import gaussian, tails
from rjax.restoration.tables.columns import CORE
from rjax.restoration.tables.gaussian import Gaussian, blocks

_RIDGES = np.array([0.05, 0.1, 0.2, 0.4, 1, 3, 20])  # less would make every slight bend an outlier
_CONCENTRATIONS, _SETTLED = 4, 0.02  # a wide table's end once so few rows enter or leave the core
# Rows shape the cloud, or serve as examples, up to so many deviations of the log distance, which
# count as lying between these bounds.
_READMITTED, _EXEMPLARY, _LOG_SPREADS = 2, 6, (0.2, 0.6)
_MOST_ISOLATION = 1.15  # see `_combined`
_MOST_EXAMPLES = 500
_NEIGHBOURS, _LEAST_NEIGHBOURS = 0.02, 3  # as a share of the examples, and as a count
_NEAREST = 0.5  # squared standard deviations: nearer neighbours than that say nothing more


@stored("TableRowModel", "mean precision examples proportion distances")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RowModel:
    """Where usual rows lie, on the scale of `Columns.for_rows`.

    Attributes:
        mean: (d,)
        precision: The blocks' inverse covariances, stacked.
        examples: Some usual rows, among which a row's neighbours are sought.
        proportion: The usual ratio of the distance to neighbours to the Mahalanobis distance.
        distances: The law of a usual row's distance.
    """

    mean: ndarray
    precision: ndarray
    examples: ndarray
    proportion: ndarray
    distances: tails.DistanceLaw

    def laws(self, n: int) -> list[Gaussian]:
        """Each block's law for `n` new rows."""
        parts = blocks(len(self.mean))
        return [Gaussian.for_new_rows(n, self.mean[part], self.precision[part]) for part in parts]

    def distances_of(self, laws: list[Gaussian], z: ndarray, chosen: ndarray | None) -> ndarray:
        """The rows' squared distances. `chosen` says which of them are the examples themselves."""
        return _combined(_mahalanobis(laws, z), _nearby(self.examples, z, chosen), self.proportion)


def fit_rows(z: ndarray, gaps: ndarray, tied: ndarray) -> tuple[RowModel, list[Gaussian], ndarray]:
    """Learn from rows in random order, whose `gaps` and wrong cells have been filled in.

    Returns the model, each block's law for these same rows, and which of them are its examples.
    """
    parts, cells = blocks(z.shape[1]), measured(gaps, tied)

    def fit(kept: ndarray) -> list[Gaussian]:
        weights = kept / kept.sum()
        # Filled-in cells vary less than the values that they stand for.
        unseen = np.maximum(
            np.average(z**2, 0, weights[:, None] * ~gaps + 1e-12) - weights @ z**2, 0
        )
        return [
            gaussian.estimate(z[:, p], weights, np.diag(unseen[p]), tied[p], _RIDGES) for p in parts
        ]

    sizes, core = np.vecdot(z, z) / cells, np.zeros(len(z), bool)
    for _ in range(_CONCENTRATIONS):
        previous, core = core, sizes <= np.quantile(sizes, CORE)
        if len(parts) > 1 and np.mean(core != previous) <= _SETTLED:
            break
        sizes = _mahalanobis(fit(core), z) / cells
    kept = sizes <= max(tails.log_limit(sizes, _READMITTED, _LOG_SPREADS), np.median(sizes))
    exemplary = kept | (sizes <= tails.log_limit(sizes, _EXEMPLARY, _LOG_SPREADS))
    laws, chosen = fit(kept), np.flatnonzero(exemplary)[:_MOST_EXAMPLES]
    mahalanobis, nearby = _mahalanobis(laws, z), _nearby(z[chosen], z, chosen)
    proportion = np.asarray(np.median(nearby) / max(np.median(mahalanobis), tails.LEAST_SCALE))
    distances = tails.fit_distances(_combined(mahalanobis, nearby, proportion), cells)
    precision = gaussian.stack_precisions(laws)
    model = RowModel(z[kept].mean(0), precision, z[chosen], proportion, distances)
    return model, laws, chosen


def measured(gaps: ndarray, tied: ndarray) -> ndarray:
    """How many cells a row's distance owes its size to. Levels add little, so they do not count."""
    return np.maximum(np.sum(~gaps & ~tied, 1), 1)


def _combined(mahalanobis: ndarray, nearby: ndarray, proportion: ndarray) -> ndarray:
    """The geometric mean of the two squared distances.

    Near neighbours spare a small group that lies far out. Far ones add only a little, because the
    fringe of any cloud has few neighbours.
    """
    return np.sqrt(mahalanobis * np.minimum(nearby, _MOST_ISOLATION * proportion * mahalanobis))


def _nearby(examples: ndarray, z: ndarray, chosen: ndarray | None) -> ndarray:
    """Each row's mean squared distance to its nearest examples."""
    squares = np.vecdot(examples, examples) - 2 * z @ examples.T
    if chosen is not None:
        squares[chosen, np.arange(len(chosen))] = np.inf
    count = min(max(round(_NEIGHBOURS * len(examples)), _LEAST_NEIGHBOURS), len(examples) - 1)
    squares.partition(count - 1, axis=1)
    return np.maximum(squares[:, :count].mean(1) + np.vecdot(z, z), 0) + _NEAREST


def _mahalanobis(laws: list[Gaussian], z: ndarray) -> ndarray:
    total = np.zeros(len(z))
    for part, law in zip(blocks(z.shape[1]), laws, strict=True):
        x = z[:, part] - law.means
        total += np.vecdot(x @ law.precision, x) + np.vecdot(x, law.own) ** 2
    return total

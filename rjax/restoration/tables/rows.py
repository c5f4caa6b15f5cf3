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
_CONCENTRATIONS = 4
_READMITTED, _LOG_SPREADS = 2, (0.2, 0.6)  # see `tails.log_limit`
_MOST_EXAMPLES = 500
_NEIGHBOURS, _LEAST_NEIGHBOURS = 0.02, 3  # as a share of the examples, and as a count
_NEAREST = 0.5  # squared standard deviations: nearer neighbours than that say nothing more
_LEAST_SCALE = 0.1  # of distances: in a table of levels most are nearly zero


@stored("TableRowModel", "mean precision examples distances")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RowModel:
    """Where usual rows lie, on the scale of `Columns.for_rows`.

    Attributes:
        mean: (d,)
        precision: The blocks' inverse covariances, stacked.
        examples: Some usual rows, among which a row's neighbours are sought.
        distances: The law of a usual row's distance.
    """

    mean: ndarray
    precision: ndarray
    examples: ndarray
    distances: tails.DistanceLaw

    def laws(self, n: int) -> list[Gaussian]:
        """Each block's law for `n` new rows."""
        parts = blocks(len(self.mean))
        return [Gaussian.for_new_rows(n, self.mean[part], self.precision[part]) for part in parts]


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

    sizes = np.vecdot(z, z) / cells
    for _ in range(_CONCENTRATIONS):
        sizes = _mahalanobis(fit(sizes <= np.quantile(sizes, CORE)), z) / cells
    kept = sizes <= max(tails.log_limit(sizes, _READMITTED, _LOG_SPREADS), np.median(sizes))
    laws, chosen = fit(kept), np.flatnonzero(kept)[:_MOST_EXAMPLES]
    distances = tails.fit_distances(row_distances(laws, z[chosen], z, chosen), cells, _LEAST_SCALE)
    model = RowModel(z[kept].mean(0), gaussian.stack_precisions(laws), z[chosen], distances)
    return model, laws, chosen


def measured(gaps: ndarray, tied: ndarray) -> ndarray:
    """How many cells a row's distance owes its size to. Levels add little, so they do not count."""
    return np.maximum(np.sum(~gaps & ~tied, 1), 1)


def row_distances(
    laws: list[Gaussian], examples: ndarray, z: ndarray, chosen: ndarray | None
) -> ndarray:
    """The geometric mean of the squared Mahalanobis distance and that to the nearest examples.

    The first sees a row that breaks the columns' relations. The second sees one that lies between
    groups, and spares a small group far out. `chosen` says which rows are examples themselves.
    """
    squares = np.vecdot(examples, examples) - 2 * z @ examples.T
    if chosen is not None:
        squares[chosen, np.arange(len(chosen))] = np.inf
    count = min(max(round(_NEIGHBOURS * len(examples)), _LEAST_NEIGHBOURS), len(examples) - 1)
    squares.partition(count - 1, axis=1)
    nearby = np.maximum(squares[:, :count].mean(1) + np.vecdot(z, z), 0) + _NEAREST
    return np.sqrt(_mahalanobis(laws, z) * nearby)


def _mahalanobis(laws: list[Gaussian], z: ndarray) -> ndarray:
    total = np.zeros(len(z))
    for part, law in zip(blocks(z.shape[1]), laws, strict=True):
        x = z[:, part] - law.means
        total += np.vecdot(x @ law.precision, x) + np.vecdot(x, law.own) ** 2
    return total

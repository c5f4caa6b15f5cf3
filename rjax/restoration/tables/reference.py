"""A table's reference: fitting it, and judging rows by it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from numpy import ndarray

from rjax.core.stored import stored
from rjax.restoration.tables.cells import CellModel, expect, fit_cells, judge_cells
from rjax.restoration.tables.clusters import Clusters, fit_clusters
from rjax.restoration.tables.columns import Columns, fit_columns
from rjax.restoration.tables.gaussian import Gaussian
from rjax.restoration.tables.rows import RowModel, fit_rows, measured

_MOST_ROWS = 3000  # are enough to learn from
_BATCH = 2**16  # cells judged at once, which keeps the work in the cache
_LEAST_BATCH_ROWS = 512
_CELL_SHARE = 0.5  # of the false alarms goes to the test of cells, and the rest to that of rows
_CLEANING_SHARE = 0.005  # of right rows may lose a cell before the rows' cloud is fitted
_MOST_WRONG, _ALWAYS_MENDED = 1 / 3, 2  # cells in a row that is not lost: a share, or a count
_MISLEADING = 0.01  # this share of wrong cells can change a column's skew
_MOST_PASSES = 3
_CLUSTER_SLOPE = 0.1  # a cluster is lifted just past the limit, and its rows keep their order
_MARGIN = 0.25  # of a column's range: how far beyond it a prediction may lie


@stored("TableReference", "scales row_scales cells rows clusters bounds steps false_alarms columns")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TableReference:
    """What `fit_repair` learns from a table. It holds up to 1,500 of the table's rows.

    Attributes:
        scales: The columns' maps to a common scale, for judging cells.
        row_scales: Their maps for judging rows.
        cells: What predicts a cell from its row, and how well.
        rows: Where usual rows lie.
        clusters: Where odd rows lie together.
        bounds: (2, d) the least and the greatest value that a cell may be filled with. They are
            NaN for a column that held nothing.
        steps: (d,) the spacing of a column of whole numbers or of two values, and otherwise 0.
        false_alarms: The share of clean rows to flag, unless a call gives another.
        columns: The titles by which a DataFrame's columns are matched.

    Example:
        >>> import numpy as np
        >>> import rjax
        >>> reference = rjax.fit_repair(np.random.default_rng(0).normal(size=(100, 2)))
        >>> rjax.outliers([[0, 0], [0, 9]], model=reference).flagged.tolist()
        [False, True]
    """

    scales: Columns
    row_scales: Columns
    cells: CellModel
    rows: RowModel
    clusters: Clusters
    bounds: ndarray
    steps: ndarray
    false_alarms: float = jax.tree.static()
    columns: tuple[str, ...] | None = jax.tree.static(default=None)

    def predictions(self, z: ndarray) -> ndarray:
        """Values on the common scale, as the nearest that their columns admit."""
        values, lowest = self.scales.restore(z), self.bounds[0]
        counts = np.round((values - lowest) / np.where(self.steps > 0, self.steps, 1))
        return np.clip(np.where(self.steps > 0, lowest + counts * self.steps, values), *self.bounds)


class Training(NamedTuple):
    """A reference's own rows, and the laws that judge each as if it had been left out."""

    rows: ndarray
    cell_laws: list[Gaussian]
    row_laws: list[Gaussian]
    examples: ndarray


class Assessment(NamedTuple):
    """What a reference says of n rows."""

    expected: ndarray  # (n, d) in the table's units
    wrong: ndarray  # (n, d)
    probability: ndarray  # (n, d)
    score: ndarray  # (n,)
    lost: ndarray  # (n,)


def fit_reference(table: ndarray, false_alarms: float) -> tuple[TableReference, Training]:
    """Learn from a table with NaN in its gaps."""
    rows = _sample(table)
    sample, trusted = table[rows], table
    for _ in range(_MOST_PASSES):
        scales = fit_columns(trusted).with_groups(trusted)
        z = scales.standardise(sample)
        cells, cell_laws = fit_cells(z, scales)
        verdict = judge_cells(cells, cell_laws, z, scales, _CLEANING_SHARE)
        wrong = verdict.suspect & (verdict.excess.max(1) > 1)[:, None]
        # Many wrong cells on one side pass for a skew, so the scales are chosen again without them.
        if wrong[:, scales.skew != 0].sum() <= _MISLEADING * z.size:
            break
        trusted = np.where(verdict.suspect, np.nan, sample)
    right = np.where(wrong, np.nan, sample)
    if len(table) > len(sample):  # a rare level, or a column that is nearly all gaps, may be missed
        missed = scales.tied | np.isnan(right).all(0)
        right = np.vstack([right, np.where(missed, _ends(table), np.nan)])
    bounds, steps = _admissible(right, scales.tied)
    wrong[_beyond_repair(wrong, z)] = False
    row_scales = scales.for_rows(np.where(wrong, np.nan, sample))
    expected = np.clip(scales.restore(verdict.expected), *bounds)
    filled = np.where(np.isnan(sample), expected, sample)
    cleaned, clusters = np.where(wrong, expected, filled), fit_clusters(filled, scales)
    cloud, row_laws, examples = fit_rows(
        np.nan_to_num(row_scales.standardise(cleaned)), np.isnan(sample), scales.tied
    )
    reference = TableReference(
        scales, row_scales, cells, cloud, clusters, bounds, steps, false_alarms
    )
    return reference, Training(rows, cell_laws, row_laws, examples)


def _sample(table: ndarray) -> ndarray:
    """Rows in a fixed random order, all or enough. Those with nothing in them are left out."""
    order = np.random.default_rng(0).permutation(len(table))
    return order[~np.isnan(table).all(1)[order]][:_MOST_ROWS]


def _ends(table: ndarray) -> ndarray:
    return np.stack([np.fmin.reduce(table), np.fmax.reduce(table)])


def _admissible(right: ndarray, tied: ndarray) -> tuple[ndarray, ndarray]:
    """The bounds and the steps of the values that a column may be filled with.

    Bounds lie a little beyond the right values, but not across zero, nor beyond a column's levels.
    """
    ends, gaps = _ends(right), np.isnan(right)
    whole = np.all(gaps | (right == np.round(right)), 0)
    two_valued = np.all(gaps | (right == ends[0]) | (right == ends[1]), 0)
    widened = ends + np.outer([-_MARGIN, _MARGIN], ends[1] - ends[0])
    widened = np.where(whole, np.round(widened), widened)
    bounds = np.where(tied | two_valued | (np.sign(widened) != np.sign(ends)), ends, widened)
    return bounds, np.where(two_valued, ends[1] - ends[0], whole)


def _beyond_repair(wrong: ndarray, z: ndarray) -> ndarray:
    return wrong.sum(1) > np.maximum(_MOST_WRONG * np.sum(~np.isnan(z), 1), _ALWAYS_MENDED)


def assess(
    reference: TableReference,
    table: ndarray,
    false_alarms: float,
    training: Training | None = None,
    *,
    seek: bool = True,
) -> Assessment:
    """Judge and predict every row. Unless wrong cells are sought, all observed ones are trusted."""
    n, d = table.shape
    found = Assessment(
        np.empty((n, d)), np.empty((n, d), bool), np.empty((n, d)), np.empty(n), np.empty(n, bool)
    )

    def fill(rows: ndarray, *laws: list[Gaussian], examples: ndarray | None = None) -> None:
        part = _assess(reference, table[rows], false_alarms, *laws, examples=examples, seek=seek)
        for whole, new in zip(found, part, strict=True):
            whole[rows] = new

    new = np.arange(n)
    if training is not None:
        fill(training.rows, training.cell_laws, training.row_laws, examples=training.examples)
        new = np.delete(new, training.rows)
    # Rows with like gaps go together, because they share their inverses.
    new = new[np.lexsort(np.packbits(np.isnan(table[new]), axis=1).T)]
    size = max(math.ceil(_BATCH / d), _LEAST_BATCH_ROWS)
    for start in range(0, len(new), size):
        rows = new[start : start + size]
        fill(rows, reference.cells.laws(len(rows)), reference.rows.laws(len(rows)))
    return found


def _assess(
    reference: TableReference,
    table: ndarray,
    false_alarms: float,
    cell_laws: list[Gaussian],
    row_laws: list[Gaussian],
    *,
    examples: ndarray | None,
    seek: bool,
) -> Assessment:
    scales, cloud = reference.scales, reference.rows
    table = np.where(np.isnan(reference.bounds[0]), np.nan, table)
    z, gaps = scales.standardise(table), np.isnan(table)
    verdict = judge_cells(reference.cells, cell_laws, z, scales, _CELL_SHARE * false_alarms)
    expected = reference.predictions(verdict.expected)

    whole = np.where(gaps, expected, table)
    filled = np.nan_to_num(reference.row_scales.standardise(whole))
    limits = cloud.distances.limit(measured(gaps, scales.tied), (1 - _CELL_SHARE) * false_alarms)
    score = np.sqrt(cloud.distances_of(row_laws, filled, examples) / limits)
    # A residual within its limit says little about a row, and would only blur the ranking.
    excess = verdict.excess.max(1)
    score = np.where(excess > 1, np.maximum(score, excess), score)
    clustered = reference.clusters.holds(whole, scales)
    score = np.where(clustered, np.maximum(score, 1 + _CLUSTER_SLOPE * score), score)

    wrong = verdict.suspect & (score > 1)[:, None] & seek
    lost = (score > 1) & (_beyond_repair(wrong, z) | ~wrong.any(1)) & seek
    wrong[lost] = False
    # A cell that stays is trusted, so it helps to fill its row's gaps.
    again = np.flatnonzero((verdict.suspect & ~wrong).any(1) & ~_beyond_repair(verdict.suspect, z))
    trusted = np.where(wrong, np.nan, z)[again]
    expected[again] = reference.predictions(expect([law.of(again) for law in cell_laws], trusted))
    return Assessment(expected, wrong, verdict.probability, score, lost)

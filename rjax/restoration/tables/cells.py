"""Wrong cells: those that the rest of their row does not predict."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from numpy import ndarray
from scipy.special import bdtrc, expit, ndtri

from rjax.core.stored import stored
from rjax.restoration.tables import gaussian, tails
from rjax.restoration.tables.columns import CORE, Columns, core_spread, wrong_density
from rjax.restoration.tables.gaussian import Gaussian, Prediction, blocks

_FIRST_SUSPECTS = 2.5  # standard deviations from a column's centre: such cells start hidden
_HIDDEN_IN_FIT = 3.0  # a standardised residual beyond this keeps its cell out of the fit
_CANDIDATE = 3.5  # and one beyond this makes it a candidate in the verdict
_FIT_STEPS = 5
_FEW_HIDDEN = 0.015  # of the cells: with fewer to fill in, a wide table's costly steps end early
_FIT_ROUNDS, _ROUNDS = 2, 12  # of hiding and showing cells, in each of those steps and at the end
_FIRST_UNSEEN = 0.3  # the variance that a hidden cell is taken to have at the start
_FULL_WEIGHT = 4  # times the median squared distance: a row's weight falls from there
_ANY_WEIGHT = 3  # deviations of the log distance: beyond them it has none
_FIT_FREEDOM = 8  # of the rows' law, until it has been fitted
_LEAST_RATIO = np.log(2)  # a smaller one is no slipped digit
# A placeholder fills so many cells, lies so many deviations from the next value, and has this |t|.
_LEAST_HOLDERS, _APART, _BELIED = 3, 0.5, 4
_PLAINLY_APART = 0.1  # the same without logarithms, which set any detection limit apart
_LIKELY = 0.3  # under a half: to miss a wrong cell costs more than to refill a right one
_POSITIVE = 0.9  # the share of a column that must be so, for ratios to mean anything
_MOST_WITNESSES, _NEIGHBOURS = 1000, 10  # the rows that are kept, and those asked about a suspect
_BY_CHANCE = 1e-3  # the share of wrong cells that they may vouch for


@stored(
    "TableCellModel",
    "mean precision distances residuals ratio_spreads placeholders witnesses witness_errors",
)
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CellModel:
    """What right cells look like, on the columns' common scale.

    Attributes:
        mean: (d,)
        precision: The blocks' inverse covariances, stacked.
        distances: The law of a row's distance within a block.
        residuals: The law of a cell's standardised residual.
        ratio_spreads: (d,) the standard deviation of log(cell / prediction), in the table's units.
            It is infinite where values are not positive as a rule.
        placeholders: (2, d) each column's least and greatest value if it stands for "unknown",
            and otherwise NaN.
        witnesses: Some of the rows, with their hidden cells filled in.
        witness_errors: Their cells less the predictions.
    """

    mean: ndarray
    precision: ndarray
    distances: tails.DistanceLaw
    residuals: tails.ResidualLaw
    ratio_spreads: ndarray
    placeholders: ndarray
    witnesses: ndarray
    witness_errors: ndarray

    def laws(self, n: int) -> list[Gaussian]:
        """Each block's law for `n` new rows."""
        parts = blocks(len(self.mean))
        return [Gaussian.for_new_rows(n, self.mean[part], self.precision[part]) for part in parts]


class Verdict(NamedTuple):
    """What the model says of each cell: all fields are (n, d)."""

    suspect: ndarray  # likely to be wrong, or beyond the limit
    expected: ndarray  # given the cells of its row that are not suspect
    excess: ndarray  # its |t| as a multiple of the limit
    probability: ndarray


class _Block(NamedTuple):
    """Some rows of a block of columns, and what their cells that are not suspect predict."""

    z: ndarray
    suspect: ndarray
    prediction: Prediction

    @classmethod
    def of(cls, law: Gaussian, z: ndarray, suspect: ndarray) -> "_Block":
        return cls(z, suspect, gaussian.predict(law, z, np.isnan(z) | suspect))

    @property
    def visible(self) -> ndarray:
        return ~np.isnan(self.z) & ~self.suspect

    def residuals(self, spread: ndarray | None = None) -> ndarray:
        """In units of `spread`, or else of the normal law's. Zero in the gaps."""
        spread = np.sqrt(self.prediction.variance) if spread is None else spread
        return np.where(np.isnan(self.z), 0, abs(self.z - self.prediction.expected) / spread)

    def spread(self, distances: tails.DistanceLaw, tied: ndarray) -> ndarray:
        """Each cell's standard deviation, which is larger where the row's other cells stray."""
        counted = self.visible & ~tied
        distance = self.prediction.distance[:, None] - self.visible * self.residuals() ** 2
        others = counted.sum(1, keepdims=True) - counted
        variance = distances.row_variance(distance, others)
        return np.sqrt(self.prediction.variance * np.where(tied, np.maximum(variance, 1), variance))


def _search(
    law: Gaussian, block: _Block, strength: Callable[[_Block], ndarray], rounds: int
) -> _Block:
    """Show again the suspects whose `strength` is at most 1, and hide each row's worst other cell.

    Only one is hidden at a time, because a wrong cell makes those that it helps to predict look
    wrong too. `block` is updated in place.
    """
    rows, part = np.arange(len(block.z)), block
    for _ in range(rounds):
        strengths = strength(part)
        suspect = part.suspect & (strengths > 1)
        others = np.where(part.visible, strengths, 0)
        room = part.suspect.sum(1) < part.visible.sum(1)
        suspect[np.arange(len(rows)), others.argmax(1)] |= room & (others.max(1) > 1)
        changed = (suspect != part.suspect).any(1)
        if not changed.any():
            break
        rows = rows[changed]
        part = _Block.of(law.of(rows), block.z[rows], suspect[changed])
        block.suspect[rows] = part.suspect
        for whole, new in zip(block.prediction, part.prediction, strict=True):
            whole[rows] = new
    return block


def fit_cells(z: ndarray, scales: Columns) -> tuple[CellModel, list[Gaussian]]:
    """Learn from standardised rows, by expectation-maximisation with the suspect cells hidden.

    Returns the model, and each block's law for these same rows.
    """
    tied = scales.tied
    parts, gaps, suspect = blocks(z.shape[1]), np.isnan(z), abs(z) > _FIRST_SUSPECTS
    seen = np.maximum(np.sum(~gaps, 1), 1)
    distance = np.nansum(np.minimum(z**2, _HIDDEN_IN_FIT**2), 1)
    filled, laws = np.where(gaps | suspect, 0, z), dict[int, Gaussian]()
    settled = False
    for step in range(_FIT_STEPS + 1):
        last, before = settled or step == _FIT_STEPS, suspect.copy()
        weights, distance = _weights(distance / seen), np.zeros(len(z))
        for i, part in enumerate(parts):
            hidden = gaps[:, part] | suspect[:, part]
            if step == 0:
                unseen = np.diag(_FIRST_UNSEEN * weights @ hidden)
            else:
                unseen = gaussian.unseen_covariance(laws[i].precision, hidden, weights)
            laws[i] = gaussian.estimate(filled[:, part], weights, unseen, tied[part])
            if not last:
                block = _revise(laws[i], z[:, part], suspect[:, part], tied[part])
                suspect[:, part] = block.suspect
                filled[:, part] = np.where(block.visible, block.z, block.prediction.expected)
                distance += block.prediction.distance + _HIDDEN_IN_FIT**2 * block.suspect.sum(1)
        if last:
            break
        # The first step's law is too narrow, since it was fitted without any far cell.
        settled = len(parts) > 1 and step > 0 and np.mean(gaps | suspect | before) < _FEW_HIDDEN

    found = [_candidates(laws[i], z[:, part]) for i, part in enumerate(parts)]
    cells = np.sum(found[0].visible & ~tied[parts[0]], 1)
    distances = tails.fit_distances(found[0].prediction.distance, np.maximum(cells, 1))
    errors, spread = np.empty_like(z), np.empty_like(z)
    for part, block in zip(parts, found, strict=True):
        spread[:, part] = block.spread(distances, tied[part])
        errors[:, part] = block.z - block.prediction.expected
    residuals = abs(errors) / spread
    law = tails.fit_residuals(residuals, wrong_density(z) * spread, tied)
    precision = gaussian.stack_precisions(list(laws.values()))
    positive = ~tied & (np.sum(scales.restore(z) > 0, 0) >= _POSITIVE * np.sum(~gaps, 0))
    ratios = np.where(positive, core_spread(_log_ratios(scales, z, z - errors)), np.inf)
    witnesses = filled[:_MOST_WITNESSES], errors[:_MOST_WITNESSES]
    return CellModel(
        weights @ filled,
        precision,
        distances,
        law,
        ratios,
        _placeholders(z, residuals / law.spreads, scales),
        *witnesses,
    ), list(laws.values())


def _weights(sizes: ndarray) -> ndarray:
    """Full up to a multiple of the median distance, then falling, and none for a gross outlier."""
    kept = sizes <= max(tails.log_limit(sizes, _ANY_WEIGHT), np.quantile(sizes, CORE))
    weights = kept / np.maximum(sizes, _FULL_WEIGHT * max(np.median(sizes), tails.LEAST_SCALE))
    return weights / weights.sum()


def _revise(law: Gaussian, z: ndarray, suspect: ndarray, tied: ndarray) -> _Block:
    """The cells to keep out of the fit's next step."""
    block = _Block.of(law, z, suspect.copy())
    usual = np.median(block.prediction.distance / np.maximum(block.visible.sum(1), 1))
    rough = tails.DistanceLaw(np.maximum(usual, 1), np.asarray(_FIT_FREEDOM))
    return _search(
        law, block, lambda b: b.residuals(b.spread(rough, tied)) / _HIDDEN_IN_FIT, _FIT_ROUNDS
    )


def _candidates(law: Gaussian, z: ndarray) -> _Block:
    """Cells that may be wrong. The normal law picks them, so they cannot mask each other."""
    block = _Block.of(law, z, abs(z) > _HIDDEN_IN_FIT)
    return _search(law, block, lambda b: b.residuals() / _CANDIDATE, _ROUNDS)


def _log_ratios(scales: Columns, z: ndarray, expected: ndarray) -> ndarray:
    """log(prediction / cell) in the table's units, for positive predictions."""
    values, predictions = scales.restore(z), scales.restore(expected)
    return np.log(
        np.where(predictions > 0, predictions, np.nan)
        / np.where(values > 1e-9 * predictions, values, np.nan)
    )


def _placeholders(z: ndarray, residuals: ndarray, scales: Columns) -> ndarray:
    """Lone extreme values, such as 0 or 999, held by several cells whose rows belie them."""
    ends = np.stack([np.fmin.reduce(z), np.fmax.reduce(z)])
    holders = z == ends[:, None]
    inner = np.where(holders, np.nan, z)
    nearest, tied = np.stack([np.fmin.reduce(inner[0]), np.fmax.reduce(inner[1])]), scales.tied
    stretch = abs(scales.restore(nearest) - scales.restore(ends)) / scales.unit
    apart = (abs(nearest - ends) > _APART) & (stretch > _PLAINLY_APART)
    belied = np.sum(holders & (residuals > _BELIED), 1)
    # Rows that are extreme in several columns at once are a group, not errors.
    shared = np.sum(holders & ((holders & apart[:, None] & ~tied).sum((0, 2)) > 1)[:, None], 1)
    most = (2 * belied > holders.sum(1)) & (2 * shared < holders.sum(1))
    return np.where(~tied & apart & most & (belied >= _LEAST_HOLDERS), ends, np.nan)


def judge_cells(
    model: CellModel, laws: list[Gaussian], z: ndarray, scales: Columns, share: float
) -> Verdict:
    """Judge standardised rows, with a limit that a right cell passes in `share` of the rows."""
    share /= max(np.sum(~scales.tied), 1)
    limit, normal_limit = model.residuals.limit(share), -ndtri(share / 2)

    def weigh(part: slice, block: _Block) -> tuple[ndarray, ndarray]:
        spread = block.spread(model.distances, scales.tied[part]) * model.residuals.spreads[part]
        t = block.residuals(spread)
        # Heavy tails do not excuse a value that is also a mere fraction of its prediction.
        rows = np.flatnonzero(t.max(1) > normal_limit)
        own = jax.tree.map(lambda field: field[part], scales)
        ratios = _log_ratios(own, block.z[rows], block.prediction.expected[rows])
        ratios = (
            ratios
            * ((ratios > _LEAST_RATIO) & (block.z[rows] < -_FIRST_SUSPECTS))
            / np.maximum(model.ratio_spreads[part], 1e-3)
        )
        t[rows] = np.fmax(t[rows], np.minimum(t[rows] * limit / normal_limit, ratios))
        t[(block.z == model.placeholders[:, None, part]).any(0)] += 2 * limit
        log_odds = model.residuals.log_odds(t, wrong_density(block.z) * spread)
        return t / limit, np.nan_to_num(expit(log_odds))

    def strength(part: slice, block: _Block) -> ndarray:
        excess, probability = weigh(part, block)
        return np.maximum(excess, probability / _LIKELY)

    verdict = Verdict(np.empty(z.shape, bool), *np.empty((3, *z.shape)))
    for part, law in zip(blocks(z.shape[1]), laws, strict=True):
        block = _search(law, _candidates(law, z[:, part]), partial(strength, part), _ROUNDS)
        found = block.suspect, block.prediction.expected, *weigh(part, block)
        for whole, new in zip(verdict, found, strict=True):
            whole[:, part] = new
    rows = np.flatnonzero(verdict.suspect.any(1))
    vouched = np.zeros(z.shape, bool)
    vouched[rows] = _vouched(model, z[rows], verdict.suspect[rows], verdict.expected[rows])
    verdict.suspect[vouched], verdict.excess[vouched], verdict.probability[vouched] = False, 0, 0
    return verdict


def _vouched(model: CellModel, z: ndarray, suspect: ndarray, expected: ndarray) -> ndarray:
    """The suspect cells that are right after all, since rows like theirs stray the same way.

    Errors strike rows at random, whereas a group or a bend that the normal law misses does not.
    """
    visible = ~np.isnan(z) & ~suspect
    squares = visible @ model.witnesses.T**2 - 2 * np.where(visible, z, 0) @ model.witnesses.T
    count = min(_NEIGHBOURS, len(model.witnesses) - 1)
    # The nearest of all may be the row itself.
    neighbours = np.argpartition(squares, [0, count], axis=1)[:, 1 : count + 1]
    vouched = np.zeros_like(suspect)
    for column in np.flatnonzero(suspect.any(0)):
        rows = np.flatnonzero(suspect[:, column])
        alike = model.witness_errors[:, column] / (z - expected)[rows, column, None] > 0.5
        support = np.take_along_axis(alike, neighbours[rows], 1).sum(1)
        chance = bdtrc(np.maximum(support - 1, 0), count, alike.mean(1))
        vouched[rows, column] = (support >= 2) & (chance < _BY_CHANCE)
    return vouched


def expect(laws: list[Gaussian], z: ndarray) -> ndarray:
    """Each cell's prediction from all the other observed cells of its row."""
    expected = np.empty_like(z)
    for part, law in zip(blocks(z.shape[1]), laws, strict=True):
        expected[:, part] = gaussian.predict(law, z[:, part], np.isnan(z[:, part])).expected
    return expected

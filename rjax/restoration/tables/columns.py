"""Each column on a common scale, on which its usual values are about standard normal."""

from dataclasses import dataclass, replace

import jax
import numpy as np
from numpy import ndarray
from scipy.special import ndtri

from rjax.core.bulk import MAD_TO_SD
from rjax.core.stored import stored
from rjax.restoration.tables.gaussian import blocks

CORE = 0.75  # the share of a column, and of the rows, that must be right
_TIED = 1 / 3  # a value that fills this share of a column makes it one of levels, such as yes/no
_SKEWS = np.array([0, 0.15, 0.3, 0.45, 0.6, 0.8, 1, 1.3, 1.6, 2, 2.5])  # σ of a log-normal
_EVIDENCE = 4  # the log-likelihood that a skew must gain, or it is put down to chance
_KNEE = 2.0  # standard deviations down the short tail, where the logarithm becomes its tangent
_LOG_KNEE = 5.0  # the same for a plain logarithm, whose pole at zero is not a guess
_MOST_STRETCH = 1.5  # of the short tail, where the pole is a guess and may lie among right values
_POINTS = 64  # quantiles that stand in for a column while its skew is chosen
_WRONG_WIDTH = 5  # of the Cauchy law that wrong values are taken to follow, in standard deviations
_SHIFTED = 3  # standard deviations, beyond which values may be a cluster of wrong ones
_LONG_TAIL = 3  # standard deviations, where a normal's 95% point lies at 1.6
_WIDE_SHARE, _MOST_WIDENING = 0.9, 5  # see `Columns.for_rows`
# A group has so many values so many deviations out, and is then drawn in to `_GROUP_PLACE`.
_LEAST_GROUP, _FAR, _GROUP_PLACE = 5, 4, 2
# Its median in some other column is shifted by so many deviations, and so many standard errors.
_GROUP_SHIFT, _GROUP_EVIDENCE = 0.5, 5
_FARTHEST = 1e6  # standard deviations: beyond that one wrong value is like another
_FINEST = 1e-6  # of a constant column's value: float32 rounding is no change


@stored("TableColumns", "centre unit skew knee spread tied")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Columns:
    """A rising map for each column. Every field has shape (d,).

    With x = (value - centre) / unit, a measured column maps to log(1 + skew x) / (skew spread),
    which is x / spread where there is no skew. A tied one maps to ±log₂(1 + |x|).

    Attributes:
        centre: The median, or a tied column's commonest value.
        unit: The robust standard deviation, or a tied column's usual step from its centre.
        skew: Positive for a long upper tail, and negative for a long lower one.
        knee: How far the logarithm holds on the side of the short tail.
        spread: What brings the result to unit variance.
        tied: Whether one value fills so much of the column that it has no spread of its own.
    """

    centre: ndarray
    unit: ndarray
    skew: ndarray
    knee: ndarray
    spread: ndarray
    tied: ndarray

    def standardise(self, table: ndarray) -> ndarray:
        """Values on the common scale. Gaps stay NaN."""
        x = np.clip(table - self.centre, -_FARTHEST * self.unit, _FARTHEST * self.unit) / self.unit
        z = _unskew(x, self.skew, self.knee)[0] / self.spread
        z[:, self.tied] = np.sign(x[:, self.tied]) * np.log2(1 + abs(x[:, self.tied]))
        return z

    def restore(self, z: ndarray) -> ndarray:
        """The inverse of `standardise`."""
        y, farthest = z * self.spread, np.log(_FARTHEST)
        logs, knee = self.skew * y, -self.knee * abs(self.skew)
        grown = np.exp(np.clip(logs, knee, farthest)) * (1 + np.minimum(logs - knee, 0))
        x = np.where(self.skew == 0, y, (grown - 1) / np.where(self.skew == 0, 1, self.skew))
        levels = z[:, self.tied]
        x[:, self.tied] = np.sign(levels) * np.expm1(np.minimum(np.log(2) * abs(levels), farthest))
        return self.centre + self.unit * x

    def with_groups(self, table: ndarray) -> "Columns":
        """Widen the columns whose far values belong to a group of rows, and so are no errors.

        Errors strike rows at random. The rows of a group stand apart in other columns as well.
        """
        z, widening = np.nan_to_num(self.standardise(table)), np.ones(table.shape[1])
        for block in blocks(len(widening)):
            part = z[:, block]
            others = np.clip(part, -_GROUP_PLACE, _GROUP_PLACE)
            for side in (part > _FAR, part < -_FAR):
                for j in np.flatnonzero((side.sum(0) >= _LEAST_GROUP) & ~self.tied[block]):
                    shifts = np.delete(abs(np.median(others[side[:, j]], 0)), j)
                    least = max(_GROUP_SHIFT, _GROUP_EVIDENCE / np.sqrt(side[:, j].sum()))
                    if np.any(shifts > least):
                        place = np.median(abs(part[side[:, j], j]))
                        widening[block][j] = max(widening[block][j], place / _GROUP_PLACE)
        return replace(self, spread=self.spread * widening)

    def for_rows(self, table: ndarray) -> "Columns":
        """Gentler maps, for distances between rows: they only shorten tails that are really long.

        Stretching a short tail, or a column whose values mostly crowd together, would set ordinary
        groups of rows far apart. So the spread is read further out, too.
        """
        x = (table - self.centre) / self.unit
        long = quantiles(x * np.sign(self.skew), 0.95) > _LONG_TAIL
        gentle = replace(
            self, skew=self.skew * long, knee=0 * self.knee, spread=1 + 0 * self.spread
        )
        reach = quantiles(abs(gentle.standardise(table)), _WIDE_SHARE) / _normal_reach(_WIDE_SHARE)
        spread = np.clip(np.nan_to_num(reach), 1 / _MOST_WIDENING, _MOST_WIDENING)
        return replace(gentle, spread=spread)


def fit_columns(table: ndarray) -> Columns:
    """Choose each column's map from its own values."""
    counts = np.sum(~np.isnan(table), 0)
    # A value that fills a third of a column lies at one of its quartiles.
    quartiles = np.nan_to_num(quantiles(table, np.array([0.5, 0.25, 0.75])))
    ties = np.sum(table == quartiles[:, None], 1)
    tied = ties.max(0) >= np.maximum(_TIED * counts, np.minimum(counts, 3))
    centre = np.where(tied, np.choose(ties.argmax(0), quartiles), quartiles[0])
    sizes = abs(table - centre)
    step = quantiles(np.where(sizes > 0, sizes, np.nan), 0.5)
    least = _FINEST * np.where(centre == 0, _FINEST, abs(centre))
    unit = np.where(np.isnan(step), least, np.where(tied, step, MAD_TO_SD * step))

    shares = (np.arange(_POINTS) + 0.5) / _POINTS
    points = np.clip(quantiles((table - centre) / unit, shares)[:, ~tied], -_FARTHEST, _FARTHEST)
    skew, knee, spread = np.zeros(len(unit)), np.zeros(len(unit)), np.ones(len(unit))
    skew[~tied], knee[~tied] = _choose_skew(points, counts[~tied], (-centre / unit)[~tied])
    spread[~tied] = core_spread(_unskew(points, skew[~tied], knee[~tied])[0])
    return Columns(centre, unit, skew, knee, spread, tied)


def quantiles(table: ndarray, shares: ndarray | float) -> ndarray:
    """`np.nanquantile` down the columns, without its loop over them. An empty one gives NaN."""
    places = np.multiply.outer(shares, np.maximum(np.sum(~np.isnan(table), 0) - 1, 0))
    ordered, columns = np.sort(table, 0), np.arange(table.shape[1])
    low, high = (ordered[end(places).astype(int), columns] for end in (np.floor, np.ceil))
    return low + (high - low) * (places % 1)


def core_spread(deviations: ndarray) -> ndarray:
    """Each column's standard deviation about zero, going by its core alone."""
    return quantiles(abs(deviations), CORE) / _normal_reach(CORE)


def wrong_density(z: ndarray) -> ndarray:
    """The density of wrong values on the common scale."""
    return 1 / (np.pi * _WRONG_WIDTH * (1 + (z / _WRONG_WIDTH) ** 2))


def _normal_reach(share: float) -> float:
    return ndtri((1 + share) / 2)


def _unskew(x: ndarray, skew: ndarray, knee: ndarray | float) -> tuple[ndarray, ndarray]:
    """log(1 + skew x) / skew, continued along its tangent past the knee; and its slope."""
    grown = 1 + skew * x
    held = np.maximum(grown, np.exp(-knee * abs(skew)))
    logs = np.log(held) + grown / held - 1
    return np.where(skew == 0, x, logs / np.where(skew == 0, 1, skew)), 1 / held


def _cluster_density(points: ndarray) -> ndarray:
    """That of wrong values which share one shift, so that they form a copy of the column."""
    place = quantiles(np.where(points > _SHIFTED, points, np.nan), 0.5)
    return np.nan_to_num(np.exp(-((points - place) ** 2) / 2) / np.sqrt(2 * np.pi))


def _choose_skew(points: ndarray, counts: ndarray, zero: ndarray) -> tuple[ndarray, ndarray]:
    """The skew and knee that make each column likeliest, as a normal plus wrong values.

    The mixture tells a long tail, which thins out, from wrong values beyond an empty stretch.
    A column on one side of its `zero` may also take the plain logarithm, as sizes and prices do.
    """
    side = np.where(points.mean(0) < 0, -1, 1)
    one_sided = (zero < points[_POINTS // 16]) | (zero > points[-1 - _POINTS // 16])
    skews = np.vstack([np.outer(_SKEWS, side), -1 / np.where(one_sided, zero, np.inf)])
    knees = np.append(np.full(len(_SKEWS), _KNEE), _LOG_KNEE)
    wrong, fits = (wrong_density(points) + _cluster_density(side * points)) / 2, []
    for skew, knee in zip(skews, knees, strict=True):
        y, slope = _unskew(points, skew, knee)
        variance = (MAD_TO_SD * np.median(abs(y), 0)) ** 2
        least, squares, share = variance / 2, y**2, np.full(len(side), 0.05)
        for _ in range(5):  # expectation-maximisation
            right = slope * np.exp(-squares / (2 * variance)) / np.sqrt(2 * np.pi * variance)
            density = (1 - share) * right + share * wrong
            weights = (1 - share) * right / density
            share = np.clip(1 - weights.mean(0), 1e-3, 1 - CORE)
            weights /= weights.sum(0)
            squares = (y - np.sum(weights * y, 0)) ** 2
            variance = np.maximum(np.sum(weights * squares, 0), least)
        fits.append(counts * np.log(density).mean(0) - _EVIDENCE * (skew != 0) * (knee == _KNEE))
    best = np.argmax(fits, 0)
    skew, knee = np.choose(best, skews), knees[best]
    gentle = np.minimum(knee, np.log(_MOST_STRETCH) / np.maximum(abs(skew), 1e-9))
    return skew, np.where(best < len(_SKEWS), gentle, knee)

"""How large the distances and residuals of clean data get, allowing for heavy tails."""

from dataclasses import dataclass

import jax
import numpy as np
from numpy import ndarray
from scipy.special import betaln, expit, fdtr, fdtri, logit, stdtrit

from rjax.core.bulk import MAD_TO_SD
from rjax.core.stored import stored
from rjax.restoration.tables.columns import core_spread

# Degrees of freedom to choose among. Fewer would take the outliers themselves for a tail.
_FREEDOMS = np.array([8, 11, 15, 20, 30, 50, 100, 200, 500, 1500, 1e4])
_CELL_FREEDOMS = np.array([4, 5, 6, 8, 11, 15, 20, 30, 50, 100, 500])
LEAST_SCALE = 0.1  # of squared distances per cell: in a table of levels most are nearly zero
_USUAL = 3.5  # robust standard deviations of the log distance, up to which a law is fitted
_MOST_RESIDUALS = 20_000  # are enough to fit three numbers
_WRONG_SHARES = 1e-4, 0.3  # the least and the most
_LEAST_SPREAD = 0.3  # of a column's residuals, beside what the covariance says


@stored("TableDistanceLaw", "scale freedom")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DistanceLaw:
    """A squared distance over p cells is `scale` p F(p, `freedom`), as for Student's t rows."""

    scale: ndarray
    freedom: ndarray

    def limit(self, cells: ndarray, share: float) -> ndarray:
        """The squared distance that `share` of the rows with so many cells pass."""
        counts, which = np.unique(cells, return_inverse=True)
        return (self.scale * counts / fdtri(self.freedom, counts, share))[which]

    def row_variance(self, distance: ndarray, cells: ndarray) -> ndarray:
        """How much more than usual a row varies, given its distance over so many cells."""
        return (self.freedom * self.scale + np.maximum(distance, 0)) / (self.freedom + cells)


def log_limit(
    sizes: ndarray, deviations: float, bounds: tuple[float, float] = (0.01, np.inf)
) -> float:
    """The size whose logarithm lies so many robust standard deviations above the median's."""
    logs = np.log(np.maximum(sizes, 1e-12))
    spread = MAD_TO_SD * np.median(abs(logs - np.median(logs)))
    return np.exp(np.median(logs) + deviations * np.clip(spread, *bounds))


def fit_distances(distances: ndarray, cells: ndarray) -> DistanceLaw:
    """The likeliest law of the usual distances, allowing for the others' being cut off."""
    sizes = np.maximum(distances / cells, 1e-12)
    top = log_limit(sizes, _USUAL)
    sizes, cells = sizes[sizes <= top], cells[sizes <= top]
    counts, which, rows = np.unique(cells, return_inverse=True, return_counts=True)
    fits = []
    for freedom in _FREEDOMS:
        middle = np.median(sizes / fdtri(counts, freedom, 0.5)[which])
        width = np.sqrt(2 / cells.mean() + 2 / freedom)  # of log F
        for scale in middle * np.exp(width * np.linspace(-0.3, 0.3, 7)):
            odds = cells * sizes / (scale * freedom)
            fit = cells @ np.log(odds) / 2 - (cells + freedom) @ np.log1p(odds) / 2
            kept = fdtr(counts, freedom, top / scale)
            fits.append(
                (fit - rows @ (betaln(counts / 2, freedom / 2) + np.log(kept)), scale, freedom)
            )
    _, scale, freedom = max(fits)
    return DistanceLaw(np.asarray(max(scale, LEAST_SCALE)), np.asarray(freedom))


@stored("TableResidualLaw", "spreads freedom wrong_share")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ResidualLaw:
    """Standardised residuals are `spreads` (d,) times Student's t, but `wrong_share` are wrong."""

    spreads: ndarray
    freedom: ndarray
    wrong_share: ndarray

    def limit(self, share: float) -> float:
        """The |t| that `share` of the right cells pass."""
        return -stdtrit(self.freedom, share / 2)

    def log_odds(self, t: ndarray, wrong_density: ndarray) -> ndarray:
        """That a cell is wrong, given the density of wrong cells at its t."""
        return logit(self.wrong_share) + np.log(wrong_density) - _log_student(t, self.freedom)


def fit_residuals(residuals: ndarray, wrong_density: ndarray, tied: ndarray) -> ResidualLaw:
    """Fit standardised residuals (n, d), NaN in the gaps, as a mixture of right and wrong ones."""
    counts = np.maximum(np.sum(~np.isnan(residuals), 0), 1)
    logs = np.log(np.maximum(np.nan_to_num(core_spread(residuals), nan=1), _LEAST_SPREAD))[~tied]
    spreads = np.ones(len(tied))
    if tied.all():
        return ResidualLaw(spreads, np.asarray(_CELL_FREEDOMS[-1]), np.asarray(_WRONG_SHARES[0]))
    # A log spread from n rows has a variance of about 1/n by chance: only the excess is believed.
    chance = 1 / counts[~tied]
    excess = max(logs.var() - chance.mean(), 0)
    spreads[~tied] = np.exp(logs.mean() + (logs - logs.mean()) * excess / (excess + chance))

    seen = ~np.isnan(residuals) & ~tied
    step = 1 + seen.sum() // _MOST_RESIDUALS
    order = seen.T.nonzero()[::-1]  # by column, so that a stride reaches them all
    sizes = abs(residuals / spreads)[order][::step]
    wrong = np.log(wrong_density * spreads)[order][::step]
    fits = []
    # A variance from n rows alone gives tails as heavy as t's with n - 2 degrees of freedom.
    for freedom in _CELL_FREEDOMS[: max(np.searchsorted(_CELL_FREEDOMS, len(residuals)), 1)]:
        middle = max(np.median(sizes) / stdtrit(freedom, 0.75), _LEAST_SPREAD)
        for scale in middle * np.array([0.92, 0.96, 1, 1.04, 1.08]):
            right, share = _log_student(sizes / scale, freedom) - np.log(scale), 0.02
            for _ in range(4):  # expectation-maximisation
                share = np.clip(expit(logit(share) + wrong - right).mean(), *_WRONG_SHARES)
            fit = np.logaddexp(np.log(share) + wrong, np.log1p(-share) + right).sum()
            fits.append((fit, scale, freedom, share))
    _, scale, freedom, share = max(fits)
    spreads = np.where(tied, max(scale, 1), scale * spreads)
    return ResidualLaw(spreads, np.asarray(freedom), np.asarray(share))


def _log_student(t: ndarray, freedom: ndarray | float) -> ndarray:
    peak = -betaln(0.5, freedom / 2) - np.log(freedom) / 2
    return peak - (freedom + 1) / 2 * np.log1p(t**2 / freedom)

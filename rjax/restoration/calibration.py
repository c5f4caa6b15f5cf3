"""The one decision: whether an image's evidence of damage exceeds what clean images show.

These are a few numbers for each image, so outside `jit` they are worked out in NumPy.
"""

from typing import NamedTuple

import numpy as np
from jax import Array

from rjax.restoration.inference import SEAM_WINDOWS, SURPRISE_WINDOWS, Evidence
from rjax.restoration.settings import Settings
from rjax.restoration.stacks import namespace

_CLEAN_SHARE = 0.25  # the search for clean images starts from this quantile
_TRIMMINGS = 10
_PRIOR_IMAGES = 3  # the weight of a prior guess, which steadies small sets
_LEAST_SPREAD = 0.05
_TAIL_SHARE = 0.1  # of the scores, to which an exponential tail is fitted
_INDEPENDENT = 4  # the statistics overlap, and raise false alarms as about this many would
_BLANK_CONTRAST = 0.005  # of a typical image's structure
_BLANK_SCORE = 100.0
_SEAMS = len(SURPRISE_WINDOWS) + np.arange(len(SEAM_WINDOWS))  # their places among the statistics
_SOFT = np.r_[: len(SURPRISE_WINDOWS), -1]  # surprise and tone
_SHARP = slice(len(SURPRISE_WINDOWS), -1)  # seams, grain and speckle


class Cutoffs(NamedTuple):
    """Each statistic's cutoff, the power that gives it the usual spread, and typical structure."""

    statistics: Array
    powers: Array
    structure: Array

    def blank(self, evidence: Evidence) -> Array:
        """Which images are flat or pure noise, where the typical one clearly shows a scene."""
        featureless = evidence.structure < _BLANK_CONTRAST * self.structure
        return featureless & (self.structure > evidence.chance)

    def score(self, evidence: Evidence) -> Array:
        """Each image's strongest statistic, as a multiple of its cutoff."""
        xp, score = namespace((self, evidence)), self._multiples(evidence).max(1)
        return xp.where(self.blank(evidence), xp.maximum(score, _BLANK_SCORE), score)

    def soft(self, evidence: Evidence) -> Array:
        """Which images are flagged, and most of all for residuals that are not abrupt."""
        multiples = self._multiples(evidence)
        return multiples[:, _SOFT].max(1) > multiples[:, _SHARP].max(1, initial=1)

    def _multiples(self, evidence: Evidence) -> Array:
        return (evidence.statistics / self.statistics[None]) ** self.powers[None]


def calibrate(
    statistics: Array,
    structure: Array,
    false_alarms: Array | float,
    settings: Settings,
    *,
    against_median: bool = False,
) -> Cutoffs:
    """Cutoffs that about `false_alarms` of clean images pass, from a set that may be damaged."""
    xp = namespace((statistics, false_alarms))
    gross = _gross_logs(settings)
    lowest, highest = settings.cutoff_range
    # A few images cannot show that a low level is unusual.
    doubt = _PRIOR_IMAGES / (len(statistics) + _PRIOR_IMAGES)
    least = gross + np.log(lowest + (1 - lowest) * doubt)
    most = gross + np.log(highest)
    logs = xp.log(statistics + lowest / 10 * np.exp(gross)[None])

    # Where even the cleanest images show gross damage, as in a busy video, none sets the standard.
    mean = xp.quantile(logs, _CLEAN_SHARE, axis=0)
    most = xp.where(mean < gross, most, gross + np.log(settings.busy_cutoff))
    mean, spread = _clean_moments(logs, mean, least, most, settings)
    deviations = settings.tail[0] - settings.tail[1] * xp.log(false_alarms)
    # Damage can only raise the set's own quantiles, so where they are lower they hold.
    own = _upper_quantile(logs, false_alarms / _INDEPENDENT, settings)
    cutoffs = xp.clip(xp.minimum(mean + deviations * spread, own), least, most)

    powers = settings.usual_spread / spread
    excess = _upper_quantile((powers[None] * (logs - cutoffs[None])).max(1), false_alarms, settings)
    if against_median:  # from which a small class differs too: only seams and gross errors count
        residuals = np.delete(np.arange(len(gross)), _SEAMS)
        least[residuals] = gross[residuals]
    cutoffs = xp.minimum(xp.maximum(cutoffs + xp.minimum(excess, 0) / powers, least), most)
    structure = xp.quantile(structure, 1 - _CLEAN_SHARE)
    return Cutoffs(xp.exp(cutoffs).astype(np.float32), powers.astype(np.float32), structure)


def _clean_moments(
    logs: Array, mean: Array, least: np.ndarray, most: Array, settings: Settings
) -> tuple[Array, Array]:
    """The mean and s.d. over clean images, which are gathered outwards from a low first `mean`."""
    xp = namespace(logs)
    spread = xp.full_like(mean, settings.usual_spread)
    for _ in range(_TRIMMINGS):
        clean = (logs < xp.clip(mean + settings.trim * spread, least, most)[None]).all(1)[:, None]
        # A missing or twice-saved image shows next to nothing, which must not widen the spread.
        clean = clean & (logs > (mean - 2 * settings.trim * spread)[None])
        count = clean.sum(0)
        mean = xp.where(count > 0, xp.sum(clean * logs, 0) / xp.maximum(count, 1), mean)
        squares = (
            xp.sum(clean * (logs - mean[None]) ** 2, 0) + _PRIOR_IMAGES * settings.usual_spread**2
        )
        spread = xp.sqrt(squares / (xp.maximum(count - 1, 0) + _PRIOR_IMAGES))
        spread = xp.maximum(spread, _LEAST_SPREAD)
    return mean, spread


def _gross_logs(settings: Settings) -> np.ndarray:
    """For each statistic, the log of a level that a typical clean image of any set stays under."""

    def by_window(first: float, factor: float, windows: tuple[tuple[int, int], ...]) -> np.ndarray:
        return first * factor ** np.mean(windows, 1)

    surprise = by_window(*settings.gross_surprise, SURPRISE_WINDOWS)
    seam = by_window(*settings.gross_seam, SEAM_WINDOWS)
    return np.log([*surprise, *seam, *2 * [settings.gross_grain], settings.gross_tone])


def _upper_quantile(values: Array, share: Array | float, settings: Settings) -> Array:
    """The value that `share` of such values exceed, from an exponential fit to their tail."""
    xp = namespace((values, share))
    tail = xp.maximum(share, _TAIL_SHARE)
    threshold = xp.quantile(values, 1 - tail, axis=0)
    total = xp.maximum(values - threshold[None], 0).sum(0) + _PRIOR_IMAGES * settings.usual_spread
    return threshold + total / (tail * len(values) + _PRIOR_IMAGES) * xp.log(tail / share)

"""Clusters of odd rows, which lie together and so hide each other from any distance.

They are sought along directions instead: one on which a minority lies far out, beyond an almost
empty stretch. A long tail has no such stretch.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from numpy import ndarray
from scipy.special import bdtr

from rjax.core.stored import stored
from rjax.restoration.tables.columns import Columns, core_spread

_LEAST_SHARE, _MOST_SHARE = 0.04, 0.3  # of the rows. Fewer cannot hide, and more are a population
_LEAST_ROWS = 5
_MOST_AXES, _ROWS_PER_AXIS = 12, 8  # with more axes, some direction would part any rows by chance
_POWER_STEPS = 3
_FULL_LENGTH = 0.9  # rows longer than this quantile are shortened while directions are sought
_REFINEMENTS = 3
_RIDGE = 0.02  # of a standardised column's variance
_APART = 5  # standard deviations of the other rows, from their median to the cluster's
_VALLEY = 0.25  # rows in the stretch between, at most, for each in an equal one at the cluster
_BY_CHANCE = 0.02  # that a flat tail leaves the stretch so empty
_FARTHEST = 1e3  # standard deviations


@stored("TableClusters", "directions offsets")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Clusters:
    """For each of c clusters, a linear score that is 0 amid the usual rows and 2 amid its own.

    Attributes:
        directions: (d, c)
        offsets: (c,)
    """

    directions: ndarray
    offsets: ndarray

    def holds(self, table: ndarray, scales: Columns) -> ndarray:
        """Which rows are over halfway to some cluster."""
        return np.any(_linear(table, scales) @ self.directions - self.offsets > 1, 1)


class _Cluster(NamedTuple):
    apart: float
    members: ndarray
    direction: ndarray
    offset: float


def fit_clusters(table: ndarray, scales: Columns) -> Clusters:
    """Search rows whose gaps are filled in, starting from each end of each principal axis."""
    x = _linear(table, scales)
    lengths = np.maximum(np.linalg.norm(x, axis=1), 1e-12)
    short = x * np.minimum(np.quantile(lengths, _FULL_LENGTH) / lengths, 1)[:, None]
    axes = _principal_axes(short - short.mean(0))
    scores, short = x @ axes, short @ axes
    starts = np.hstack([short, -short]).T if len(x) * _MOST_SHARE >= _LEAST_ROWS else ()
    found = [_cluster(scores, _discriminant(short, start)) for start in starts]

    kept, taken = list[_Cluster](), np.zeros(len(x), bool)
    for cluster in sorted(filter(None, found), key=lambda cluster: -cluster.apart):
        both = taken | cluster.members
        if both.sum() - taken.sum() >= _LEAST_ROWS and both.mean() <= _MOST_SHARE:
            kept, taken = [*kept, cluster], both
    directions = np.reshape([cluster.direction for cluster in kept], (len(kept), axes.shape[1]))
    return Clusters(axes @ directions.T, np.array([cluster.offset for cluster in kept]))


def _linear(table: ndarray, scales: Columns) -> ndarray:
    """No logarithms, which would draw a cluster in, and no levels: a rare yes is no cluster."""
    x = np.clip((table - scales.centre) / scales.unit, -_FARTHEST, _FARTHEST)
    return np.where(scales.tied | np.isnan(x), 0, x)


def _principal_axes(x: ndarray) -> ndarray:
    """The leading ones, (d, k), by subspace iteration."""
    count = min(_MOST_AXES, max(len(x) // _ROWS_PER_AXIS, 1))
    span = x[: 2 * count].T
    for _ in range(_POWER_STEPS):
        span = np.linalg.qr(x.T @ (x @ span)).Q
    return span @ np.linalg.svd(x @ span, full_matrices=False).Vh[:count].T


def _upper_part(values: ndarray) -> ndarray:
    """The minority of greatest values that leaves the least variance within the two parts."""
    n, ordered = len(values), np.sort(values)[::-1]
    sizes = np.arange(max(_LEAST_ROWS, int(_LEAST_SHARE * n)), int(_MOST_SHARE * n) + 1)
    between = np.cumsum(ordered - ordered.mean())[sizes - 1] ** 2 / (sizes * (n - sizes))
    return np.argsort(np.argsort(-values)) < sizes[between.argmax()]


def _discriminant(x: ndarray, values: ndarray) -> ndarray:
    """Alternate between splitting the rows, and Fisher's direction for that split."""
    for _ in range(_REFINEMENTS):
        upper = _upper_part(values)
        means = np.stack([x[~upper].mean(0), x[upper].mean(0)])
        within = x - means[upper.astype(int)]
        covariance = within.T @ within / len(x) + _RIDGE * np.eye(x.shape[1])
        direction = np.linalg.solve(covariance, means[1] - means[0])
        values = x @ direction
    return direction


def _cluster(x: ndarray, direction: ndarray) -> _Cluster | None:
    """The cluster at the upper end of a direction, if there is one."""
    values = x @ direction
    upper = _upper_part(np.minimum(values, np.quantile(values, 1 - _LEAST_SHARE)))
    centre = np.median(values[~upper])
    half = (np.median(values[upper]) - centre) / 2
    spread = core_spread(values[~upper, None] - centre)[0]
    if not 2 * half > _APART * spread > 0:
        return None
    score = (values - centre) / half
    between, amid = np.sum(abs(score - 1.1) < 1 / 3), np.sum(abs(score - 2) < 1 / 3)
    if between > _VALLEY * amid or bdtr(between, between + amid, 0.5) > _BY_CHANCE:
        return None
    return _Cluster(2 * half / spread, score > 1, direction / half, centre / half)

"""The scree plot and the outlier map."""

from collections.abc import Sequence

import numpy as np
from jax.typing import ArrayLike
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import Bbox

from rjax.core.errors import InputError
from rjax.diagnostics import LinearModel, distances, explained_variance
from rjax.plots.canvas import SMALL, Figure, add_legend, fitted, panels, whole_ticks

# Where a point's name may stand, in points from it, in order of preference.
_OFFSETS = [(side * 5, up) for up in (3, -9, 13, -19) for side in (1, -1)]


def scree(model: LinearModel, x: ArrayLike) -> Figure:
    """Draw the share of the variance that each component explains, and the running total.

    The shares are those of `explained_variance`. A two-sided model's pairs of components are drawn
    from the largest down.

    Args:
        model: A linear model.
        x: Samples, usually those that it was fitted to.

    Returns:
        The figure.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> figure = rjax.plots.scree(rjax.pca2d(images, 3), images)
    """
    shares = np.asarray(explained_variance(model, x).ratio)
    paired = shares.ndim == 2
    shares = -np.sort(-shares.ravel()) if paired else shares
    numbers = np.arange(1, len(shares) + 1)
    figure, (ax,) = panels(1, 1, 5.2, 3.4)
    bars = ax.bar(numbers, shares)
    (total,) = ax.plot(numbers, shares.cumsum(), ".-", color="C1")
    ax.set(xlabel="pair of components" if paired else "component", ylabel="variance explained")
    ax.set(xlim=(0.4, len(shares) + 0.6), ylim=(0, max(1, shares.sum()) + 0.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    whole_ticks(ax.xaxis, 10)
    add_legend(figure, {"each": bars[0], "running total": total})
    return figure


def outlier_map(
    model: LinearModel,
    x: ArrayLike,
    names: Sequence[object] | None = None,
    *,
    reference: ArrayLike | None = None,
    quantile: float = 0.975,
    most: int = 10,
) -> Figure:
    """Draw each sample's distance from a model's subspace against its distance within it.

    The dashed lines are the cutoffs of `distances`. Samples above the level one do not fit the
    model. Those to the right of the upright one are extreme along its components. Samples that are
    both do most to tilt a plain PCA.

    Args:
        model: A linear model, best a robust one such as `robpca`'s.
        x: The samples.
        names: One for each sample; by default its position, from 0.
        reference: As for `distances`.
        quantile: As for `distances`.
        most: How many of the flagged samples to name, from the farthest. A name that finds no
            free place beside its point is left out.

    Returns:
        The figure.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> figure = rjax.plots.outlier_map(rjax.pca2d(images, 3), images)

    References:
        Hubert, Rousseeuw and Vanden Branden, "ROBPCA: a new approach to robust principal component
        analysis", Technometrics 47, 2005.
    """
    found = distances(model, x, reference=reference, quantile=quantile)
    points = np.stack([found.score, found.orthogonal], 1)
    cutoffs = np.array([found.score_cutoff, found.orthogonal_cutoff], float)
    flagged = np.asarray(found.flagged)
    names = list(range(len(points)) if names is None else names)
    if len(names) != len(points):
        raise InputError(f"there are {len(points)} samples, but {len(names)} names")

    figure, (ax,) = panels(1, 1, 5.6, 4.2)
    size = 18 if len(points) < 1000 else 5
    regular = ax.scatter(points[~flagged, 0], points[~flagged, 1], s=size, c="0.55", linewidths=0)
    outlying = ax.scatter(points[flagged, 0], points[flagged, 1], s=size, c="tab:red", linewidths=0)
    ax.axvline(cutoffs[0], color="0.3", linestyle="--", linewidth=1)
    cutoff = ax.axhline(cutoffs[1], color="0.3", linestyle="--", linewidth=1)
    ax.margins(0.1)
    ax.set(xlabel="score distance", ylabel="orthogonal distance", xlim=(0, None), ylim=(0, None))
    ax.locator_params(nbins=6)
    add_legend(
        figure, {"regular": regular, f"flagged ({flagged.sum()})": outlying, "cutoff": cutoff}
    )

    beyond = (points / np.where(cutoffs > 0, cutoffs, np.inf)).max(1)
    farthest = [i for i in np.argsort(-beyond) if flagged[i]][:most]
    figure.draw_without_rendering()  # the layout decides where names have room
    _name_points(ax, points[farthest], [fitted(names[i], 2, SMALL) for i in farthest])
    return figure


def _name_points(ax: Axes, points: np.ndarray, names: list[str]) -> None:
    """Write each name at the first place beside its point where it covers no other."""
    taken = [Bbox([pixel - 2, pixel + 2]) for pixel in ax.transData.transform(points)]
    for point, name in zip(points, names, strict=True):
        for offset in _OFFSETS:
            side = "left" if offset[0] > 0 else "right"
            text = ax.annotate(name, point, offset, textcoords="offset points", ha=side)
            text.set(fontsize=SMALL, in_layout=False)
            box = text.get_window_extent()
            inside = ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max)
            if inside and not box.count_overlaps(taken):
                taken.append(box.padded(1))
                break
            text.remove()

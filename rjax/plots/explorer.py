"""The picture of an exploration."""

from typing import TYPE_CHECKING

import numpy as np
from jax.typing import ArrayLike
from matplotlib.artist import Artist

from rjax.plots.canvas import Figure, add_legend, panels

if TYPE_CHECKING:
    from rjax.explorer.search import Exploration

_NAMED_STARTS = 8


def landscape(
    found: "Exploration", s: ArrayLike | None = None, values: ArrayLike | None = None
) -> Figure:
    """Draw the explorer's steps from each start, over the curve of its criterion.

    One S per component is shown by its mean.

    Args:
        found: What `explore_s` returned.
        s: A grid of S on which you have computed the criterion. Without one, the curve joins the
            points that were visited.
        values: The criterion on that grid.

    Returns:
        The figure.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> figure = rjax.plots.landscape(rjax.explore_s(images, 3))
    """
    paths = found.trajectories
    heights, steps = np.asarray(paths.value), np.asarray(paths.steps)
    places = np.asarray(paths.s).reshape(*heights.shape, -1).mean(2)
    figure, (ax,) = panels(1, 1, 5.6, 3.8)
    if s is None or values is None:
        s, first = np.unique(places, return_index=True)
        values = heights.ravel()[first]
    ax.plot(s, values, color="0.75", linewidth=3)
    entries: dict[str, Artist] = {}
    for start, (x, y, taken) in enumerate(zip(places, heights, steps, strict=True)):
        (dots,) = ax.plot(x[:taken], y[:taken], "o")
        arrow = {"arrowstyle": "->", "color": dots.get_color(), "connectionstyle": "arc3,rad=0.15"}
        for t in range(1, taken):
            ax.annotate("", (x[t], y[t]), (x[t - 1], y[t - 1]), arrowprops=arrow)
        if start < _NAMED_STARTS:
            entries[f"from S = {x[0]:.2f}"] = dots
    if found.flat_range is not None:
        entries["within 0.2%"] = ax.axvspan(*np.asarray(found.flat_range), color="0.93", zorder=0)
    best = float(np.mean(found.s))
    (entries[f"best: S = {best:.2f}"],) = ax.plot(best, found.value, "k*", markersize=13)
    ax.set(xlabel="S", ylabel="criterion")
    add_legend(figure, entries)
    return figure

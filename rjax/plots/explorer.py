"""The picture of an exploration."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from jax.typing import ArrayLike
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from rjax.core.errors import InputError
from rjax.plots.canvas import Figure, add_legend, fitted, panels

if TYPE_CHECKING:
    from rjax.explorer.search import Exploration

_NAMED_STARTS = 8


def landscape(
    found: "Exploration", s: ArrayLike | None = None, values: ArrayLike | None = None
) -> Figure:
    """Draw the explorer's steps from each start, with a panel for each option.

    A single option's steps lie over the curve of the criterion. An option with a value for each
    component is shown by its mean.

    Args:
        found: What `explore` or `explore_s` returned.
        s: A grid of a single option's values on which you have computed the criterion. Without
            one, the curve joins the points that were visited.
        values: The criterion on that grid.

    Returns:
        The figure.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> figure = rjax.plots.landscape(rjax.explore_s(images, 3))
    """
    paths, single = found.trajectories, len(found.options) == 1
    if (s is None) != (values is None) or (s is not None and not single):
        raise InputError("a grid needs both s and values, and an exploration of a single option")
    heights, steps = np.asarray(paths.value), np.asarray(paths.steps)
    figure, axes = panels(len(found.options), 3, 5.6 if single else 4.2, 3.8)
    entries: dict[str, Artist] = {}
    best = []
    for ax, (option, chosen) in zip(axes, found.options.items(), strict=True):
        name, place = "S" if option == "s" else option, np.mean(np.asarray(chosen))
        places = np.asarray(paths.options[option]).reshape(*heights.shape, -1).mean(2)
        if single:
            visited, first = np.unique(places, return_index=True)
            curve = (visited, heights.ravel()[first]) if s is None else (s, np.asarray(values))
            ax.plot(*curve, color="0.75", linewidth=3)
        for start, (x, y, taken) in enumerate(zip(places, heights, steps, strict=True)):
            dots = _draw_steps(ax, x[:taken], y[:taken])
            if start < _NAMED_STARTS:
                entries[f"from {name} = {x[0]:.3g}" if single else f"start {start + 1}"] = dots
        if found.flat_range is not None:
            low, high = np.asarray(found.flat_range)
            entries["within 0.2%"] = ax.axvspan(low, high, color="0.93", zorder=0)
        (star,) = ax.plot(place, found.value, "k*", markersize=13)
        ax.set(xlabel=fitted(name, 3), ylabel="criterion")
        ax.locator_params(nbins=6)
        best.append(f"{name} = {place:.3g}")
    add_legend(figure, entries | {f"best: {', '.join(best)}": star})
    return figure


def _draw_steps(ax: Axes, x: np.ndarray, y: np.ndarray) -> Line2D:
    (dots,) = ax.plot(x, y, "o")
    arrow = {"arrowstyle": "->", "color": dots.get_color(), "connectionstyle": "arc3,rad=0.15"}
    for t in range(1, len(x)):
        ax.annotate("", (x[t], y[t]), (x[t - 1], y[t - 1]), arrowprops=arrow)
    return dots

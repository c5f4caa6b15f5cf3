"""Pictures of a sweep's table."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from rjax.core.errors import InputError
from rjax.plots.canvas import (
    SMALL,
    Figure,
    add_legend,
    fitted,
    height_of,
    name_ticks,
    panels,
    whole_ticks,
)
from rjax.report.design import describe, design_of, grouped, positions, text_of, title
from rjax.report.summaries import by_condition, summary_of
from rjax.report.tables import decimal_places

_MOST_PANELS = 60
_LOGARITHMIC_RANGE = 100  # an option that spans this factor gets a logarithmic axis
_NUMBERED_SIDE = 16  # a heat map with more cells along a side has no room for their values


def curves(
    table: pd.DataFrame, metric: str = "accuracy", x: str = "k", *, math: bool = False
) -> Figure:
    """Draw a measure against a setting, with a curve per method and a band of one s.d.

    Every other condition gets a panel for each of its values. A method that lacks the setting, or
    for which it was chosen, is a level dashed line.

    Args:
        table: A sweep's table.
        metric: The column to draw.
        x: "k", an option such as "s", or a condition such as "noise" or "train_per_class".
        math: Render what stands between dollar signs in a name as mathematics.

    Returns:
        The figure.

    Example:
        >>> import pandas as pd, rjax
        >>> table = pd.DataFrame({"method": [*"aabb"], "k": [5, 10, 5, 10], "arce": [9, 5, 8, 6]})
        >>> rjax.plots.curves(table, "arce").savefig("curves.png")
    """
    design = design_of(table, metric, [x])
    summary, x = summary_of(design, metric), design.conditions[-1]
    names = list(summary["method"].unique())
    groups = by_condition(summary, design.conditions[:-1])
    figure, axes = _titled_panels([settings for settings, _ in groups], 4.2, 3.2, math)

    numbers = pd.to_numeric(summary[x], errors="coerce")
    words = summary[x][numbers.isna()].dropna()
    numeric = numbers.notna().any() and words.isin(["chosen", "auto"]).all()
    values = _in_order(summary[x].dropna())
    places = numbers if numeric else summary[x].map({v: i for i, v in enumerate(values)})

    lines: dict[str, Artist] = {}
    for ax, (_, rows) in zip(axes, groups, strict=True):
        for name, own in rows.assign(place=places).groupby("method", sort=False):
            lines[name] = _draw_method(ax, own, names.index(name))
        ax.set(xlabel=fitted(title(x), 3), ylabel=fitted(title(metric), 2.4))
        if not numeric:
            name_ticks(ax, [text_of(value) for value in values], 3.4)
        elif numbers.min() > 0 and numbers.max() >= _LOGARITHMIC_RANGE * numbers.min() and x != "k":
            ax.set_xscale("log")
        elif (numbers.dropna() % 1 == 0).all():
            whole_ticks(ax.xaxis)
    add_legend(figure, {name: lines[name] for name in names}, mathematics=math)
    return figure


def heatmap(
    table: pd.DataFrame, metric: str = "accuracy", *, x: str, y: str, math: bool = False
) -> Figure:
    """Draw a measure's mean over a grid of two settings, to show how much they matter.

    Each method that has both settings gets a panel under each other condition.

    Args:
        table: A sweep's table.
        metric: The column to draw.
        x: The setting along the bottom: an option, or a condition such as "k".
        y: The setting up the side.
        math: Render what stands between dollar signs in a name as mathematics.

    Returns:
        The figure.

    Example:
        >>> import pandas as pd, rjax
        >>> table = pd.DataFrame({"method": "GC2DPCA", "s": [0, 0, 1, 1], "k": [5, 10, 5, 10]})
        >>> figure = rjax.plots.heatmap(table.assign(arce=[9, 7, 8, 5]), "arce", x="k", y="s")
    """
    if x == y:
        raise InputError("x and y must be two settings")
    design = design_of(table, metric, [y, x])
    y, x = design.conditions[-2:]
    summary = summary_of(design, metric).dropna(subset=[x, y, "mean"])
    if summary.empty:
        raise InputError(f"no method has a {metric} with both {x} and {y}")
    groups = grouped(summary, ["method", *design.conditions[:-2]])
    across, up = (max(rows[name].nunique() for _, rows in groups) for name in (x, y))
    numbered = max(across, up) <= _NUMBERED_SIDE
    cell_width, cell_height = (0.62, 0.36) if numbered else (0.2, 0.2)
    width, height = max(2.0, cell_width * across), max(1.6, cell_height * up)
    figure, axes = _titled_panels([s for s, _ in groups], width + 2, height + 0.9, math)
    for ax, (_, rows) in zip(axes, groups, strict=True):
        xs, ys = _in_order(rows[x]), _in_order(rows[y])
        means = np.full((len(ys), len(xs)), np.nan)
        means[positions(rows[y]), positions(rows[x])] = rows["mean"]
        shown = ax.imshow(means, origin="lower", aspect="auto")
        bar = figure.colorbar(shown, label=fitted(title(metric), height))
        bar.ax.ticklabel_format(useOffset=False, scilimits=(-9, 9))
        name_ticks(ax, [text_of(value) for value in xs], width)
        ax.set_yticks(range(len(ys)), [fitted(text_of(v), 1.4, SMALL) for v in ys], fontsize=SMALL)
        ax.set(xlabel=fitted(title(x), width), ylabel=fitted(title(y), height))
        if numbered:
            digits = decimal_places(rows["mean"])
            for i, j in np.argwhere(np.isfinite(means)):
                mean = means[i, j]
                text = f"{mean:.{digits}f}" if 1e-3 <= abs(mean) < 1e5 else f"{mean:.2g}"
                colour = "black" if mean > np.mean(shown.get_clim()) else "white"
                ax.text(j, i, text, ha="center", va="center", fontsize=SMALL, color=colour)
    return figure


def _in_order(values: pd.Series) -> list[object]:
    return list(values.iloc[np.argsort(positions(values), kind="stable")].unique())


def _titled_panels(
    settings: list[dict[str, object]], width: float, height: float, math: bool
) -> tuple[Figure, list[Axes]]:
    if len(settings) > _MOST_PANELS:
        raise InputError(f"this would take {len(settings)} panels: draw a part of the table")
    titles = [fitted(describe(one), width - 1, mathematics=math) for one in settings]
    figure, axes = panels(
        len(titles), 2 if len(titles) == 4 else 3, width, height + height_of(titles)
    )
    for ax, text in zip(axes, titles, strict=True):
        ax.set_title(text, fontsize=10)
    return figure, axes


def _draw_method(ax: Axes, summary: pd.DataFrame, number: int) -> Artist:
    """One method's curve. Its number picks a look that no other of 50 methods has."""
    colour, level = f"C{number % 10}", summary["place"].isna()
    for mean in summary["mean"][level].dropna():
        ax.axhline(mean, color=colour, linestyle="--", linewidth=1.2)
    if level.all():
        return ax.plot([], [], color=colour, linestyle="--", linewidth=1.2)[0]
    along = summary[~level].sort_values("place")
    place, mean, sd = (along[name].to_numpy(float) for name in ("place", "mean", "sd"))
    marker, style = "osD^v"[(number + number // 10) % 5], ["-", ":", "-."][number // 10 % 3]
    (line,) = ax.plot(place, mean, color=colour, linestyle=style, marker=marker, markersize=4)
    if len(place) == 1:
        ax.vlines(place, mean - sd, mean + sd, color=colour, alpha=0.5)
    else:
        ax.fill_between(place, mean - sd, mean + sd, color=colour, alpha=0.12, linewidth=0)
    return line

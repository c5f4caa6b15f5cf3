"""Pictures of sweeps, bases, reconstructions and explorations. Each function returns its figure.

A figure shows itself as the last line of a notebook cell, and `savefig` writes it. None of them
touches pyplot's state.
"""

import io
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import matplotlib.figure
import numpy as np
from jax.typing import ArrayLike
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rjax import metrics
from rjax.core.errors import InputError
from rjax.core.models import ImageModel, Model, VectorModel
from rjax.core.projection import reconstruct

if TYPE_CHECKING:
    import pandas as pd

    from rjax.explorer.search import Exploration

__all__ = ["basis", "correlations", "curves", "grid", "landscape", "reconstructions", "suspects"]

_PLAIN: dict[str, Any] = {"parse_math": False}  # a user's "$" is not mathematics
_ROUND = [1, 2, 5, 10]


class Figure(matplotlib.figure.Figure):
    """A figure that Jupyter can show without pyplot."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), dpi=110, layout="constrained")

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def curves(table: "pd.DataFrame", metric: str = "accuracy", x: str = "k") -> Figure:
    """A sweep's metric against k or an option such as "s", with bands of one standard deviation.

    Methods without that option are level lines. Each noise, and each k unless it is x, has a panel.
    """
    from rjax.report import label

    for name in (metric, x):
        if name not in table:
            raise InputError(f"the table has no column {name!r}")
    table = table.assign(method=label(table, without=[x]))
    by = [column for column in ("noise", "k") if column in table and column != x]
    panels = list(table.groupby(by, sort=False)) if by else [((), table)]
    names = list(table.method.unique())
    figure, axes = _panels(len(panels), 2 if len(panels) == 4 else 3, 4.2, 3.4, margin=2.4)
    lines = {}
    for ax, (values, rows) in zip(axes, panels, strict=False):
        for name, own in rows.groupby("method", sort=False):
            i = names.index(name)
            style: dict[str, Any] = {
                "color": colormaps["tab10"](i % 10),
                "linestyle": ["-", "--", ":"][i // 10 % 3],
            }
            if own[x].isna().all():
                lines[name] = ax.axhline(own[metric].mean(), color=style["color"], linestyle="--")
                continue
            band = own.groupby(x)[metric].agg(["mean", "std"])
            (lines[name],) = ax.plot(band["mean"], marker="osD^v"[i % 5], markersize=4, **style)
            low, high = band["mean"] - band["std"], band["mean"] + band["std"]
            ax.fill_between(band.index, low, high, color=style["color"], alpha=0.13, linewidth=0)
        title = ", ".join(
            f"k = {v}" if c == "k" else str(v) for c, v in zip(by, values, strict=True)
        )
        ax.set_title(title, **_PLAIN)
        ax.set_xlabel("S" if x == "s" else x, **_PLAIN)
        ax.set_ylabel(metric.replace("arce", "ARCE").replace("_", " "), **_PLAIN)
        if x == "k":
            ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=_ROUND))
    legend = figure.legend(
        list(lines.values()), ["-"] * len(lines), loc="outside right upper", frameon=False
    )
    for text, name in zip(legend.get_texts(), lines, strict=True):
        text.set(text=name, **_PLAIN)
    return figure


def correlations(pairs: Mapping[str, tuple[Model, Model]]) -> Figure:
    """|V_trueᵀV| for each named pair of a reference model and a fitted one."""
    figure, axes = _panels(len(pairs), 5, 2.4, 2.5, margin=0.7)
    for ax, (name, (reference, model)) in zip(axes, pairs.items(), strict=True):
        z = metrics.correlation(reference, model)
        shown = ax.imshow(z, vmin=0, vmax=1, extent=(0.5, z.shape[1] + 0.5, z.shape[0] + 0.5, 0.5))
        ax.set_title(name, fontsize=9, **_PLAIN)
        ax.set_xlabel("fitted component")
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(MaxNLocator(5, integer=True, steps=_ROUND))
    axes[0].set_ylabel("reference component")
    figure.colorbar(shown, ax=axes, shrink=0.8)
    return figure


def basis(
    model: ImageModel | VectorModel, image_shape: tuple[int, int] | None = None, most: int = 10
) -> Figure:
    """The first components: as curves, or as pictures for a vector model with an `image_shape`."""
    components = np.asarray(model.basis).T[:most]
    figure, axes = _panels(len(components), 5, 2.0, 1.5 if image_shape is None else 2.1)
    for number, (ax, component) in enumerate(zip(axes, components, strict=True), 1):
        ax.set_title(f"component {number}", fontsize=9)
        if image_shape is None:
            ax.plot(component)
        else:
            _show(
                ax,
                component.reshape(image_shape),
                -abs(component).max(),
                abs(component).max(),
                "RdBu_r",
            )
    return figure


def grid(rows: Mapping[str, ArrayLike], titles: Sequence[str] = (), most: int = 8) -> Figure:
    """A named row for each stack of images or masks, all on the first one's grey scale."""
    stacks = [np.asarray(stack)[:most] for stack in rows.values()]
    count, height, width = stacks[0].shape[:3]
    figure = Figure(
        1.15 * count + 0.4, 1.15 * len(rows) * height / width + 0.3 * bool(titles) + 0.1
    )
    axes = figure.subplots(len(rows), count, squeeze=False)
    for line, name, stack in zip(axes, rows, stacks, strict=True):
        ends = (0, 1) if stack.dtype == bool else (np.nanmin(stacks[0]), np.nanmax(stacks[0]))
        for ax, image in zip(line, stack, strict=True):
            _show(ax, image, *ends)
        line[0].set_ylabel(name, **_PLAIN)
    for ax, title in zip(axes[0], titles, strict=False):
        ax.set_title(title, fontsize=8, **_PLAIN)
    return figure


def reconstructions(models: Mapping[str, Model], images: ArrayLike, most: int = 8) -> Figure:
    """The images, and under them each named model's reconstructions."""
    images = np.asarray(images)[:most]
    return grid(
        {"input": images} | {name: reconstruct(m, images) for name, m in models.items()}, most=most
    )


def suspects(images: ArrayLike, residuals: ArrayLike, captions: Sequence[str]) -> Figure:
    """A contact sheet: each image beside the size of its residual."""
    images, sizes = np.asarray(images), abs(np.asarray(residuals))
    sizes = sizes.mean(3) if sizes.ndim == 4 else sizes
    figure, axes = _panels(2 * len(images), 8, 1.4, 1.4 * images.shape[1] / images.shape[2] + 0.4)
    for i, caption in enumerate(captions):
        _show(axes[2 * i], images[i], images.min(), images.max())
        _show(axes[2 * i + 1], sizes[i], 0, np.ptp(images) / 2, "magma")
        axes[2 * i].set_title(caption, fontsize=8, loc="left", **_PLAIN)
    return figure


def landscape(
    found: "Exploration", s: ArrayLike | None = None, values: ArrayLike | None = None
) -> Figure:
    """The explorer's trajectories, over the criterion's `values` on a grid `s` if that is given.

    Otherwise the curve joins the points visited. One S per component is shown by its mean.
    """
    paths = found.trajectories
    places, heights = (
        np.asarray(paths.s).reshape(*paths.value.shape, -1).mean(2),
        np.asarray(paths.value),
    )
    figure, (ax,) = _panels(1, 1, 6, 3.8)
    if s is None or values is None:
        s, first = np.unique(places, return_index=True)
        values = heights.ravel()[first]
    ax.plot(s, values, color="0.75", linewidth=3)
    for start, (x, y, steps) in enumerate(
        zip(places, heights, np.asarray(paths.steps), strict=True)
    ):
        (dots,) = ax.plot(
            x[:steps], y[:steps], "o", label=f"from S = {x[0]:.2f}" if start < 8 else None
        )
        for t in range(1, steps):
            arrow = {
                "arrowstyle": "->",
                "color": dots.get_color(),
                "connectionstyle": "arc3,rad=0.15",
            }
            ax.annotate("", (x[t], y[t]), (x[t - 1], y[t - 1]), arrowprops=arrow)
    if found.flat_range is not None:
        ax.axvspan(*np.asarray(found.flat_range), color="0.93", zorder=0, label="within 0.2%")
    best = float(np.mean(found.s))
    ax.plot(best, found.value, "k*", markersize=13, label=f"best: S = {best:.2f}")
    ax.set(xlabel="S", ylabel="criterion")
    ax.legend(frameon=False)
    return figure


def _panels(
    count: int, columns: int, width: float, height: float, margin: float = 0
) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure(width * columns + margin, height * rows)
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def _show(ax: Axes, image: np.ndarray, low: float, high: float, colours: str = "gray") -> None:
    scaled = np.clip((image.astype(float) - low) / (float(high) - float(low) or 1), 0, 1)
    ax.imshow(scaled, colours, vmin=0, vmax=1, interpolation="antialiased")
    ax.set(xticks=[], yticks=[])

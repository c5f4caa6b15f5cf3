"""What all figures share: the figure itself, its panels, and labels that stay text and fit."""

import io
import math
import re
import textwrap
from collections.abc import Mapping, Sequence

import matplotlib.figure
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from rjax.core.errors import InputError

SMALL = 8  # points, for captions
CHARACTER = 0.0092  # inches that a fairly wide character takes, per point of its font
LINE = 0.018  # inches that a line of text takes, per point of its font


class Figure(matplotlib.figure.Figure):
    """A Matplotlib figure that lays itself out, and that Jupyter shows without pyplot.

    Args:
        width: In inches.
        height: In inches.

    Example:
        >>> import rjax
        >>> figure = rjax.plots.Figure(4, 3)
        >>> lines = figure.subplots().plot([1, 2, 4])
    """

    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), dpi=110, layout="constrained")

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def panels(count: int, columns: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels of this size in inches, at most `columns` in a row."""
    if count < 1:
        raise InputError("there is nothing to draw")
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure(width * columns, height * rows)
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def fitted(text: object, inches: float, points: float = 10, *, mathematics: bool = False) -> str:
    """A user's text, wrapped to a width. Its dollar signs are plain unless it holds mathematics."""
    text = str(text)
    if mathematics and re.search(r"\$.+\$", text):
        return text
    width = max(1, int(inches / (CHARACTER * points)))
    lines = [textwrap.fill(line, width) for line in text.splitlines()]
    return "\n".join(lines).replace("$", r"\$")


def height_of(texts: Sequence[str], points: float = 10) -> float:
    """The inches that the tallest of these texts takes."""
    return LINE * points * max((text.count("\n") + 1 for text in texts), default=0)


def add_legend(figure: Figure, entries: Mapping[str, Artist], *, mathematics: bool = False) -> None:
    """Put a legend to the right of the panels, and enlarge the figure to hold it."""
    handles = list(entries.values())
    # Matplotlib would drop a name that begins with an underscore.
    legend = figure.legend(handles, ["-"] * len(handles), loc="outside right upper", frameon=False)
    for text, name in zip(legend.get_texts(), entries, strict=True):
        text.set_text(fitted(name, 3.2, mathematics=mathematics))
    needed = np.array(legend.get_window_extent().size) / figure.dpi + (0.2, 0.5)
    width, height = figure.get_size_inches()
    figure.set_size_inches(width + needed[0], max(height, needed[1]))


def whole_ticks(axis: Axis, most: int = 6) -> None:
    """Tick an axis that counts at round whole numbers."""
    axis.set_major_locator(MaxNLocator(most, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def name_ticks(ax: Axes, names: Sequence[str], inches: float) -> None:
    """Name the places 0, 1, ... along x, and turn the names where they would touch."""
    texts = [fitted(name, 1.6, SMALL) for name in names]
    longest = max(len(line) for text in texts for line in text.split("\n"))
    crowded = (longest + 1) * CHARACTER * SMALL > inches / len(texts)
    ax.set_xticks(range(len(texts)), texts, fontsize=SMALL, rotation=90 if crowded else 0)


def show(ax: Axes, image: np.ndarray, low: float, high: float, colours: str = "gray") -> None:
    """Draw a grey or colour image whose values run from `low` to `high`."""
    scaled = np.clip((image.astype(float) - low) / (float(high) - float(low) or 1), 0, 1)
    if scaled.ndim == 3 and scaled.shape[2] not in (3, 4):
        scaled = scaled.mean(2)
    ax.imshow(scaled, colours, vmin=0, vmax=1, interpolation="antialiased")
    ax.set(xticks=[], yticks=[])

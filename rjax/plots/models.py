"""Pictures of fitted models: their components, and how their fits went."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
from jax.typing import ArrayLike
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from rjax import metrics
from rjax.core import checks
from rjax.core.errors import InputError
from rjax.core.models import ImageModel, KernelModel, Model, TwoSidedModel
from rjax.plots.canvas import (
    SMALL,
    Figure,
    add_legend,
    fitted,
    height_of,
    name_ticks,
    panels,
    show,
    whole_ticks,
)

_NAMED_COLUMNS = 30  # more titles than this cannot be read


def basis(
    model: Model,
    image_shape: tuple[int, ...] | None = None,
    most: int = 10,
    *,
    image: ArrayLike | None = None,
) -> Figure:
    """Draw a model's first components. Red is positive and blue negative.

    A 2-D model's component v is a curve across the image. Above it stands the part A v vᵀ of an
    image A that it carries. A two-sided model's components are the pictures u vᵀ. A vector model's
    are curves, bars if it has column titles, or pictures if `image_shape` is given. For a kernel
    model they are the directions of its reconstruction.

    Args:
        model: Any fitted model.
        image_shape: The shape (h, w) of the images that a vector or kernel model flattened.
        most: The most components to draw.
        image: The image (h, w) that a 2-D model's components split up; by default the mean.

    Returns:
        The figure.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> figure = rjax.plots.basis(rjax.pca2d(images, 3), image=images[0])
    """
    checks.count(most, "most")
    if isinstance(model, TwoSidedModel):
        return _outer_products(_columns(model.left.basis), _columns(model.right.basis), most)
    if isinstance(model, ImageModel):
        whole = np.asarray(model.mean if image is None else image, float)
        if whole.shape != model.mean.shape[-2:]:
            raise InputError(f"image must have shape {model.mean.shape}, not {whole.shape}")
        return _image_parts(_columns(model.basis)[:most], whole)
    has_pre_image = isinstance(model, KernelModel) and model.recovery is not None
    components = _columns(model.recovery if has_pre_image else model.basis)[:most]
    size, titles = components.shape[1], model.columns
    if image_shape is not None:
        if math.prod(image_shape) != size:
            raise InputError(f"image_shape {image_shape} does not hold the model's {size} values")
        figure, axes = panels(len(components), 5, 2.0, 2.0 * _aspect(image_shape) + 0.3)
        for ax, component in zip(axes, components, strict=True):
            _show_signed(ax, component.reshape(image_shape))
    elif titles is not None and len(titles) == size <= _NAMED_COLUMNS:
        width = max(3.0, 1 + 0.3 * size)
        figure, axes = panels(len(components), max(1, int(12 / width)), width, 3.4)
        for ax, component in zip(axes, components, strict=True):
            ax.bar(range(size), component, color=np.where(component > 0, "tab:red", "tab:blue"))
            name_ticks(ax, titles, width - 0.8)
    else:
        figure, axes = panels(len(components), 5, 2.3, 1.7)
        for ax, component in zip(axes, components, strict=True):
            _curve(ax, component)
    for number, ax in enumerate(axes, 1):
        ax.set_title(f"component {number}", fontsize=9)
    return figure


def correlations(pairs: Mapping[str, tuple[Model, Model]]) -> Figure:
    """Draw how closely fitted components match a reference's, as `metrics.correlation` gives it.

    A bright diagonal means that the reference's components were found, in order.

    Args:
        pairs: By name, a reference model, usually of clean data, and a fitted one.

    Returns:
        The figure.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> pair = rjax.pca2d(images, 3), rjax.gc2dpca(images, 3)
        >>> figure = rjax.plots.correlations({"GC2DPCA": pair})
    """
    titles = [fitted(name, 1.9, 9) for name in pairs]
    figure, axes = panels(len(pairs), 5, 2.4, 2.5 + height_of(titles, 9))
    figure.set_figwidth(figure.get_figwidth() + 0.9)
    for number, (ax, title, pair) in enumerate(zip(axes, titles, pairs.values(), strict=True)):
        z = np.asarray(metrics.correlation(*pair))
        shown = ax.imshow(
            z, vmin=0, vmax=1, aspect="auto", extent=(0.5, z.shape[1] + 0.5, z.shape[0] + 0.5, 0.5)
        )
        ax.set_title(title, fontsize=9)
        ax.set(xlabel="fitted component", ylabel="" if number % 5 else "reference component")
        whole_ticks(ax.xaxis, 4)
        whole_ticks(ax.yaxis, 4)
    figure.colorbar(shown, ax=axes, shrink=0.8)
    return figure


def convergence(models: Mapping[str, Model], most: int = 5, *, math: bool = False) -> Figure:
    """Draw each fit's objective against its steps, in a panel of its own.

    A method that finds one component at a time has a curve for each.

    Args:
        models: Models of iterative methods, by name.
        most: The most curves in a panel.
        math: Render what stands between dollar signs in a name as mathematics.

    Returns:
        The figure.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> figure = rjax.plots.convergence({"OMF-2DPCA": rjax.omf_2dpca(images, 3)})
    """
    titles = [fitted(name, 2.6, mathematics=math) for name in models]
    figure, axes = panels(len(models), 2 if len(models) == 4 else 3, 3.6, 2.7 + height_of(titles))
    lines: dict[str, Artist] = {}
    for ax, title, (name, model) in zip(axes, titles, models.items(), strict=True):
        histories = _histories(model)
        if not histories:
            raise InputError(f"{name} has no history: it was found in one step, or not recorded")
        for part, values in list(histories.items())[:most]:
            colour = lines[part].get_color() if part in lines else f"C{len(lines)}"  # type: ignore[attr-defined]
            steps = np.arange(1, len(values) + 1)
            (line,) = ax.plot(steps, values, ".-", color=colour if part else "black")
            if part:
                lines[part] = line
        ax.set_title(title, fontsize=10)
        ax.set(xlabel="step", ylabel="objective")
        ax.ticklabel_format(axis="y", useOffset=False, scilimits=(-9, 9))
        whole_ticks(ax.xaxis, 5)
    if lines:
        add_legend(figure, lines)
    return figure


def _histories(model: Model) -> dict[str, np.ndarray]:
    """The objective at each step that was taken, by the name of the part that it belongs to."""
    if model.info is None or model.info.history is None:
        if not isinstance(model, TwoSidedModel):
            return {}
        sides = {"left": _histories(model.left), "right": _histories(model.right)}
        return {
            f"{side} {part}".strip(): values
            for side, parts in sides.items()
            for part, values in parts.items()
        }
    history, steps = np.asarray(model.info.history), np.asarray(model.info.iterations)
    if history.ndim == 1:
        return {"": history[: max(1, steps.max())]}
    rows = zip(history, steps, strict=True)
    return {f"component {j}": row[: max(1, taken)] for j, (row, taken) in enumerate(rows, 1)}


def _columns(matrix: ArrayLike | None) -> np.ndarray:
    values = np.asarray(matrix)
    if values.ndim != 2:
        raise InputError("this is a batch of models: draw one of them")
    return values.T


def _aspect(shape: tuple[int, ...]) -> float:
    return min(shape[0] / shape[1], 3)


def _show_signed(ax: Axes, picture: np.ndarray) -> None:
    show(ax, picture, -abs(picture).max(), abs(picture).max(), "RdBu_r")


def _curve(ax: Axes, component: np.ndarray) -> None:
    ax.axhline(0, color="0.8", linewidth=0.8)
    ax.plot(component, linewidth=1)
    ax.set_xlim(-0.5, len(component) - 0.5)
    ax.tick_params(labelsize=SMALL)
    whole_ticks(ax.xaxis, 3)


def _image_parts(components: np.ndarray, image: np.ndarray) -> Figure:
    columns = min(len(components), 5)
    rows, heights = math.ceil(len(components) / columns), [1.7 * _aspect(image.shape), 0.8]
    figure = Figure(2.2 * columns, (sum(heights) + 0.7) * rows)
    places = figure.add_gridspec(2 * rows, columns, height_ratios=heights * rows)
    for number, component in enumerate(components):
        row, column = divmod(number, columns)
        above, below = (figure.add_subplot(places[2 * row + i, column]) for i in (0, 1))
        _show_signed(above, np.outer(image @ component, component))
        above.set_aspect("auto")  # so that its columns line up with the curve
        above.set_title(f"component {number + 1}", fontsize=9)
        _curve(below, component)
    return figure


def _outer_products(left: np.ndarray, right: np.ndarray, most: int) -> Figure:
    left = left[: max(math.isqrt(most), most // len(right))]
    right = right[: most // len(left)]
    height = 1.8 * _aspect((left.shape[1], right.shape[1])) + 0.3
    figure, axes = panels(len(left) * len(right), len(right), 1.8, height)
    for ax, (i, j) in zip(axes, np.ndindex(len(left), len(right)), strict=True):
        _show_signed(ax, np.outer(left[i], right[j]))
        ax.set_title(f"left {i + 1}, right {j + 1}", fontsize=9)
    return figure

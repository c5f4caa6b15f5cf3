"""Sheets of images."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from jax.typing import ArrayLike

from rjax.core.errors import InputError
from rjax.core.models import Model
from rjax.core.projection import reconstruct
from rjax.plots.canvas import SMALL, Figure, fitted, height_of, panels, show

_SIDE = 1.15  # inches across an image


def grid(rows: Mapping[str, ArrayLike], titles: Sequence[str] = (), most: int = 8) -> Figure:
    """Draw a named row for each stack of images or masks, all on the first one's grey scale.

    Args:
        rows: Stacks (n, h, w), or (n, h, w, 3) in colour, by name.
        titles: A title for each column.
        most: How many images of each stack to draw.

    Returns:
        The figure.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> len(rjax.plots.grid({"as taken": images, "bright": images > 128}, most=4).axes)
        8
    """
    stacks = [_stack(stack, name)[:most] for name, stack in rows.items()]
    if not stacks:
        raise InputError("there is nothing to draw")
    count, (height, width) = max(map(len, stacks)), stacks[0].shape[1:3]
    names = [fitted(name, 1.2, 9) for name in rows]
    titles = [fitted(title, _SIDE, SMALL) for title in titles]
    margin = 0.3 + 0.08 * max(len(line) for name in names for line in name.split("\n"))
    row_height = max(_SIDE * min(height / width, 3), height_of(names, 9))
    figure = Figure(_SIDE * count + margin, row_height * len(rows) + height_of(titles, SMALL) + 0.2)
    axes = figure.subplots(len(rows), count, squeeze=False)
    grey_scale = np.nanmin(stacks[0]), np.nanmax(stacks[0])
    for line, name, stack in zip(axes, names, stacks, strict=True):
        for ax, image in zip(line, stack, strict=False):
            show(ax, image, *((0, 1) if stack.dtype == bool else grey_scale))
        for ax in line[len(stack) :]:
            ax.set_axis_off()
        line[0].set_ylabel(name, rotation=0, ha="right", va="center", fontsize=9)
    for ax, title in zip(axes[0], titles, strict=False):
        ax.set_title(title, fontsize=SMALL)
    return figure


def reconstructions(models: Mapping[str, Model], images: ArrayLike, most: int = 8) -> Figure:
    """Draw images, and under them each model's reconstructions.

    Args:
        models: Fitted models by name.
        images: A stack (n, h, w).
        most: How many of the images to draw.

    Returns:
        The figure.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> figure = rjax.plots.reconstructions({"2DPCA": rjax.pca2d(images, 3)}, images)
    """
    shown = np.asarray(images)[:most]
    rebuilt = {name: reconstruct(model, shown) for name, model in models.items()}
    return grid({"input": shown, **rebuilt}, most=most)


def suspects(images: ArrayLike, residuals: ArrayLike, captions: Sequence[str]) -> Figure:
    """Draw a contact sheet, with each image beside the size of its residual.

    Args:
        images: A stack (n, h, w), or (n, h, w, 3) in colour.
        residuals: What a model leaves of each image, in the same shape.
        captions: One for each image.

    Returns:
        The figure.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data[:2]
        >>> figure = rjax.plots.suspects(images, images - images.mean(0), ["first", "second"])
    """
    stack, sizes = _stack(images, "images"), abs(_stack(residuals, "residuals"))
    if not len(stack) == len(sizes) == len(captions):
        raise InputError("images, residuals and captions must be equally many")
    sizes = sizes.mean(3) if sizes.ndim == 4 else sizes
    width = 2.8
    titles = [fitted(caption, width - 0.2, SMALL) for caption in captions]
    height = width / 2 * min(stack.shape[1] / stack.shape[2], 3) + height_of(titles, SMALL) + 0.15
    figure, axes = panels(len(stack), 4, width, height)
    low, high = float(np.nanmin(stack)), float(np.nanmax(stack))
    for ax, image, size, title in zip(axes, stack, sizes, titles, strict=True):
        ax.set_axis_off()
        ax.set_title(title, fontsize=SMALL, loc="left")
        show(ax.inset_axes((0, 0, 0.49, 1), anchor="NW"), image, low, high)
        show(ax.inset_axes((0.5, 0, 0.49, 1), anchor="NW"), size, 0, (high - low) / 2, "magma")
    return figure


def _stack(images: ArrayLike, name: str) -> np.ndarray:
    stack = np.asarray(images)
    if stack.ndim not in (3, 4) or not stack.size:
        raise InputError(f"{name} must be a stack of images (n, h, w), but has shape {stack.shape}")
    return stack

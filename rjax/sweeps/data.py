"""A sweep's data sets, checked once and kept on the host."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from rjax.core import checks
from rjax.core.errors import InputError


@runtime_checkable
class Labelled(Protocol):
    """What `load_data` returns."""

    @property
    def data(self) -> ArrayLike:
        """The samples."""

    @property
    def labels(self) -> np.ndarray | None:
        """A label for each sample."""


Source = ArrayLike | Labelled | tuple[ArrayLike, ArrayLike | None]


class Data(NamedTuple):
    """One data set.

    Attributes:
        name: Its name in the table, or None if the sweep has only this one.
        samples: Floats, along the first axis.
        labels: As the user gave them.
        classes: The labels as numbers from 0.
        peak: The peak value in PSNR.
    """

    name: str | None
    samples: np.ndarray
    labels: np.ndarray | None
    classes: np.ndarray | None
    peak: float


def data_sets(images: Source | Mapping[str, Source], labels: ArrayLike | None) -> list[Data]:
    """The one data set, or each of several named ones."""
    if not isinstance(images, Mapping) or isinstance(images, Labelled):
        return [_checked(None, images, labels)]
    if not images:
        raise InputError("the dict of data sets is empty")
    if labels is not None:
        raise InputError("with named data sets, give each its own labels: {name: (data, labels)}")
    return [
        _checked(str(name), *(source if isinstance(source, tuple) else (source, None)))
        for name, source in images.items()
    ]


def _checked(name: str | None, source: Source, labels: ArrayLike | None) -> Data:
    if isinstance(source, Labelled):
        labels = source.labels if labels is None else labels
        source = source.data
    samples = np.asarray(checks.floats(source, name or "images"))
    is_bytes = getattr(source, "dtype", None) == np.uint8
    peak = 255.0 if is_bytes else float(samples.max()) - float(samples.min())
    if labels is None:
        return Data(name, samples, None, None, peak)
    (classes,) = checks.classes(labels=(labels, len(samples)))
    return Data(name, samples, np.asarray(labels), np.asarray(classes), peak)

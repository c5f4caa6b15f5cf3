"""What every reader returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

# What people call a column or a variable of labels.
LABEL_NAMES = {"label", "labels", "class", "classes", "target", "category", "y", "gnd", "truth"}


@dataclass(frozen=True)
class Dataset:
    """Samples along the first axis, a label for each (or None), and a name for each."""

    data: Any
    labels: np.ndarray | None
    names: list[str]

    @classmethod
    def numbered(cls, data: Any, labels: np.ndarray | None) -> "Dataset":
        """A data set whose samples are named by their index."""
        return cls(data, labels, [str(i) for i in range(len(data))])

    def __repr__(self) -> str:
        classes = "no labels" if self.labels is None else f"{len(np.unique(self.labels))} classes"
        return f"Dataset(shape {self.data.shape}, {classes})"

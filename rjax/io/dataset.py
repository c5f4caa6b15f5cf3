"""What every reader returns."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from rjax.io.cells import tidy

# What people call a column or an array of labels, as `words` spells it.
LABEL_TITLE = re.compile(
    r"(true |class |ground )?(labels?|class(es)?|target|category|species|gnd|truth)( id| name)?"
)


@functools.lru_cache(2**15)
def words(title: str) -> str:
    """A title in lower-case words: both `SampleID` and `sample_id` give "sample id"."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).lower()))


class Cells(NamedTuple):
    """Where a table came from: `data[i, j]` is field `columns[j]` of the file's row `rows[i]`."""

    rows: np.ndarray
    columns: list[int]
    delimiter: str
    decimal: str
    encoding: str
    sheet: str | None


class Variable(NamedTuple):
    """The array that samples came from, their axis in it, and the order of flattened pixels."""

    name: str
    shape: tuple[int, ...]
    sample_axis: int
    order: Literal["C", "F"]


class Page(NamedTuple):
    """The file that a picture came from, and which of its pages or frames it is."""

    file: str
    index: int  # type: ignore[assignment]


class _Names:
    """A list of text that is spelled out on first use: for a long table it outweighs the data."""

    def __set__(self, dataset: "Dataset", names: Iterable[object] | None) -> None:
        vars(dataset)["names"] = names

    def __get__(self, dataset: "Dataset | None", owner: type) -> list[str]:
        if dataset is None:
            return None  # type: ignore[return-value]  # the field's default
        if not isinstance(names := vars(dataset)["names"], list):
            names = range(len(dataset.data)) if names is None else names
            vars(dataset)["names"] = [tidy(str(name)) for name in names]
        return vars(dataset)["names"]


@dataclass(frozen=True)
class Dataset:
    """Samples with their labels and names, and an account of what their file held besides.

    Attributes:
        data: A table (n, d) with NaN for gaps, or images (n, h, w) or (n, h, w, 3).
        labels: The class of each sample (n,), or None.
        names: A name for each sample: its file, its identifier, or else its index.
        columns: The d titles of a table's features, or None if it has no header.
        set_aside: Each column, line, array or file that was not used, with the reason.
        source: Where in the file each sample lies, for writing it back.
        notes: What was assumed where the file does not say, with the option that changes it.

    Example:
        >>> import rjax
        >>> rjax.datasets.views(4, 5, 16)
        Dataset(shape (20, 16, 16), 4 classes)
    """

    data: np.ndarray
    labels: np.ndarray | None
    names: _Names = _Names()
    columns: list[str] | None = None
    set_aside: dict[str, str] = field(default_factory=dict)
    source: Cells | Variable | list[Page] | None = None
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        classes = "no labels" if self.labels is None else f"{len(np.unique(self.labels))} classes"
        aside = ", ".join([*self.set_aside][:5]) + (", ..." if len(self.set_aside) > 5 else "")
        said = "; ".join(filter(None, [classes, aside and f"set aside: {aside}", *self.notes]))
        return f"Dataset(shape {self.data.shape}, {said})"

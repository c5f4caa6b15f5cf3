"""Which columns of a table are features, labels and names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rjax.core.errors import InputError
from rjax.io.cells import DATE
from rjax.io.dataset import LABEL_TITLE, words

_THING = "sample|patient|subject|participant|respondent|specimen|record|row|obs|observation|serial"
IDENTIFIER_TITLE = re.compile(
    rf"(.* )?(id|uid|uuid|identifier)|id .*|unnamed 0|rownames|(file ?)?name|({_THING})( ?name)?"
    rf"|({_THING}|case|user|customer|item|run|lot|part|order) ?(id|no|nr|num|number|code|#)"
)
_FIRST_TITLES = {"", "#", "no", "nr", "index", "idx"}  # identifiers in the first column only
_DATE_TITLE = re.compile(r"(.* )?(date|datum|datetime|timestamp|time stamp)|date of .*")
TYPICAL_CELLS = 1000  # enough to tell what kind of text a column holds
_MOST_CLASSES = 100  # whole numbers that span more are not taken for classes
_SHORTEST_COUNT = 8  # fewer rows may count up by chance


@dataclass(eq=False)
class Column:
    """A column's cells as text, if they were read so, and its values, if it holds numbers."""

    index: int
    title: str | None
    text: np.ndarray | None
    values: np.ndarray | None
    problem: InputError | None = None

    @property
    def key(self) -> str | int:
        """What the options call it."""
        return self.title or self.index

    @property
    def cells(self) -> np.ndarray:
        return np.asarray(self.values if self.text is None else self.text)

    @property
    def names(self) -> np.ndarray:
        """Its cells. A blank line would otherwise turn 7 into 7.0."""
        return self.cells.astype(int) if self.text is None and self.is_whole else self.cells

    @cached_property
    def is_unique(self) -> bool:
        return pd.Index(self.cells, self.cells.dtype).is_unique

    @property
    def is_whole(self) -> bool:
        return self.values is not None and bool((self.values % 1 == 0).all())

    @property
    def is_label(self) -> bool:
        return bool(LABEL_TITLE.fullmatch(words(self.title or "")))

    @property
    def is_identifier(self) -> bool:
        titled = has_identifier_title(self.title, self.index)
        return titled and (self.values is None or self.is_whole or not self.title)

    @property
    def is_date(self) -> bool:
        if _DATE_TITLE.fullmatch(words(self.title or "")):
            return True
        if self.values is None:
            return all(DATE.fullmatch(cell) for cell in self.cells[:TYPICAL_CELLS] if cell)
        if not 19000101 <= self.values[0] <= 20991231:
            return False
        return bool(pd.to_datetime(self.values, format="%Y%m%d", errors="coerce").notna().all())


def has_identifier_title(title: str | None, index: int) -> bool:
    """Whether a title says that its column names the samples."""
    if title is None:
        return False
    return bool(IDENTIFIER_TITLE.fullmatch(words(title))) or (
        index == 0 and words(title) in _FIRST_TITLES
    )


def find(key: str | int, titles: Sequence[str | None]) -> int:
    """The index of the column with this title, in any letter case, or else with this index."""
    for spell in (str, str.casefold):
        matches = [i for i, title in enumerate(titles) if title and spell(title) == spell(str(key))]
        if matches and not (isinstance(key, int) and key < len(titles)):
            return matches[0]
    if not re.fullmatch(r"-?\d+", str(key)) or not -len(titles) <= int(key) < len(titles):
        known = ", ".join(filter(None, titles[:30])) or f"0 to {len(titles) - 1}"
        raise InputError(f"there is no column {key!r}; the columns are {known}")
    return int(key) % len(titles)


def guess_labels(columns: list[Column], titled: bool) -> Column | None:
    """The column that a title calls labels, or else the one column of classes."""
    if by_title := [column for column in columns if column.is_label]:
        return _only(by_title, sure=len(by_title) == 1)
    text = [c for c in columns if c.values is None and not c.is_date and not c.is_unique]
    if len(text) == 1 and all(text[0].cells):
        classes = set(text[0].cells)
        misspelt = (
            len({words(name) for name in classes}) < len(classes) and min(map(len, classes)) > 1
        )
        return _only(text, sure=not misspelt)
    if titled:
        titles = [words(column.title or "") for column in columns]
        lone_y = titles[-1:] == ["y"] and "x" not in titles
        return _only([c for c in columns[-1:] if lone_y and _may_be_classes(c)], sure=False)
    if text or len(columns) < 2:
        return None
    ends = [column for column in (columns[0], columns[-1]) if _may_be_classes(column)]
    # Codes that count up from 0 or 1 in blocks, beside measurements, are nothing but classes.
    in_blocks = (
        len(ends) == 1
        and (ends[0].cells[0] in (0, 1))
        and np.isin(np.diff(np.asarray(ends[0].values)), (0, 1)).all()
    )
    return _only(ends, sure=in_blocks and not all(column.is_whole for column in columns))


def _may_be_classes(column: Column) -> bool:
    return (
        column.is_whole
        and 0 < np.ptp(np.asarray(column.values)) < _MOST_CLASSES
        and not column.is_unique
    )


def _only(columns: list[Column], sure: bool) -> Column | None:
    if columns and not sure:
        shown = " or ".join(
            f"{c.key!r} ({', '.join(map(str, pd.unique(c.cells)[:4]))})" for c in columns
        )
        raise InputError(
            f"the labels may be in column {shown}, or there may be none (labels=False)",
            labels=columns[-1].key,
        )
    return columns[0] if columns else None


def guess_names(columns: list[Column], label: Column | None) -> Column | None:
    """The identifier, or else the first column of text or dates that tells all samples apart."""
    candidates = [
        c
        for c in columns
        if c is not label and (c.is_identifier or ((c.values is None or c.is_date) and c.is_unique))
    ]
    return min(
        candidates,
        key=lambda c: (
            not c.is_unique,
            c.is_date,
            c.values is not None,
            not c.is_identifier,
            not c.title,
        ),
        default=None,
    )


def why_not_a_feature(column: Column) -> str | None:
    """The reason to set a column aside, if there is one."""
    if column.values is not None and np.isnan(column.values).all() and not column.problem:
        return "empty"
    if column.is_date:
        return "dates"
    if column.is_identifier:
        return "an identifier"
    return "text" if column.values is None else None


def refuse_a_count(features: list[Column]) -> None:
    """A first column that counts the rows is an identifier more often than a measurement."""
    first = features[0]
    if (
        len(first.cells) >= _SHORTEST_COUNT
        and len(features) > 1
        and (np.diff(np.asarray(first.values)) == 1).all()
    ):
        keys = [column.key for column in features]
        kept = {"columns": keys} if len(keys) <= 12 else {}
        raise InputError(
            f"column {first.key!r} counts the rows; drop it, or list it among the columns",
            drop=[first.key],
            **kept,
        )

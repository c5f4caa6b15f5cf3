"""Which columns of a table are features, labels and names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rjax.core.errors import InputError
from rjax.io.cells import DATE, TYPICAL_CELLS
from rjax.io.dataset import LABEL_TITLE, words

_THING = "sample|patient|subject|participant|respondent|specimen|record|row|obs|observation|serial"
_THING += "|proband|muestra|amostra|[ée]chantillon|campione|paciente|paziente"
_NUMBERING = r"n[or°º]|num|number|code|key|#|\w*nummer|n[uú]m[eé]ro|c[oó]digo|номер|\w*[编序番]号"
IDENTIFIER_TITLE = re.compile(
    rf"(\D* )?((u|uu|u?subj|pat)?id|identifier|barcode|accession)|id \D+|unnamed 0( 1)?"
    rf"|rownames|({_THING}|file)? ?name|{_THING}"
    rf"|({_THING}|case|user|customer|item|run|lot|part|order) ?(id|{_NUMBERING})"
)
_FIRST_TITLE = re.compile(r"|#|no|nr|index|idx")  # identifiers in the first column only
_NUMBERING_TITLE = re.compile(
    rf"(.* )?({_NUMBERING})|({_NUMBERING}) (?!of ).*|index|case|pid|id ?\d"
)
_TIME_TITLE = re.compile(r"(.* )?(time|zeit|temps|tiempo|epoch)( .*)?")
_DATE_TITLE = re.compile(r"(.* )?(date|datum|fecha|datetime|time ?stamp)|date of .*")
_NOTE_TITLE = re.compile(r"(note|comment|remark|unit)s?")
_MOST_CLASSES = 100  # whole numbers that span more are not taken for classes
_SHORTEST_COUNT = 8  # fewer rows may count up by chance
_EXPECTED_TIES = 4  # measurements that should tie so often do tie, 49 times in 50


@dataclass(eq=False)
class Column:
    """Its cells, as text or as numbers, and its values if it holds numbers.

    `problem` is what to raise if it is used as a feature.
    """

    index: int
    title: str | None
    cells: np.ndarray
    values: np.ndarray | None
    problem: InputError | None = None

    @property
    def key(self) -> str | int:
        """What the options call it."""
        return self.title or self.index

    def is_titled(self, pattern: re.Pattern[str]) -> bool:
        return self.title is not None and bool(pattern.fullmatch(words(self.title)))

    @cached_property
    def repeats(self) -> float:
        """The share of its cells that equal another."""
        return pd.Index(self.cells, self.cells.dtype).duplicated(keep=False).mean()

    @cached_property
    def is_whole(self) -> bool:
        if self.values is None:
            return False
        parts = self.values[:TYPICAL_CELLS], self.values  # the first cells mostly settle it
        return not any(((np.floor(part) < part) | np.isinf(part)).any() for part in parts)

    @cached_property
    def is_coded(self) -> bool:
        """Whether its whole numbers are written as codes are: some as 007, or all as 1E2."""
        if self.cells.dtype != object or not self.is_whole:
            return False
        typical = set(self.cells[:TYPICAL_CELLS]) - {""}
        return any(re.fullmatch(r"0\d+", cell) for cell in typical) or all(
            re.fullmatch(r"\d+[eE]\d+", cell) for cell in typical
        )

    @cached_property
    def is_identifier(self) -> bool:
        if not (
            self.is_titled(IDENTIFIER_TITLE) or (self.index == 0 and self.is_titled(_FIRST_TITLE))
        ):
            return False
        return self.values is None or self.is_whole or not self.title

    @cached_property
    def is_date(self) -> bool:
        typical = (str(cell).removesuffix(".0") for cell in self.cells[:TYPICAL_CELLS])
        filled = (cell for cell in typical if cell not in ("", "nan"))
        return self.is_titled(_DATE_TITLE) or all(map(DATE.fullmatch, filled))

    @cached_property
    def why_not_a_feature(self) -> str | None:
        gap_first = self.values is not None and np.isnan(self.values[0]) and not self.problem
        if gap_first and np.isnan(np.asarray(self.values)).all():
            return "empty"
        if self.is_date or self.is_identifier:
            return "dates" if self.is_date else "an identifier"
        return "text" if self.values is None else None


def assign(
    table: list[Column], labels: object, columns: Sequence[object], drop: Sequence[object]
) -> tuple[list[Column], Column | None, Column | None, dict[str, str]]:
    """The features, the labels, the names, and why each other column is set aside."""
    chosen, dropped = ([_find(key, table) for key in keys] for keys in (columns, drop))
    claimed = {*chosen, *dropped}
    free = [column for column in table if column not in claimed]
    if labels is None:
        label = _guess_labels(
            [c for c in free if c.why_not_a_feature != "empty"], numbers=not chosen
        )
    else:
        label = None if labels is False else _find(labels, table)
    name = _guess_names([column for column in free if column is not label])
    reasons = {column: "not chosen" if chosen else column.why_not_a_feature for column in free}
    reasons |= dict.fromkeys(dropped, "dropped")
    features = [c for c in chosen or table if c is not label and not reasons.get(c)]
    if not features:
        raise InputError("it holds no column of numbers to use as a feature")
    for problem in filter(None, (column.problem for column in features)):
        raise problem
    doubtful = [] if chosen else [c.key for c in features if _may_number_rows(c, features)]
    if doubtful:
        keys = [column.key for column in features]
        raise InputError(
            f"column {doubtful[0]!r} may only number the rows; drop it, or list it as a feature",
            drop=[*drop, *doubtful],
            **({"columns": keys} if len(keys) < 20 else {}),
        )
    unused = {
        f"column {c.key!r}": why for c, why in reasons.items() if why and c not in (label, name)
    }
    return features, label, name, unused


def _find(key: object, table: Sequence[Column]) -> Column:
    """The column with this index or title. A title may be in another letter case."""
    is_index = re.fullmatch(r"-?\d+", str(key)) and -len(table) <= int(str(key)) < len(table)
    titled = [c for c in table if c.title and c.title.casefold() == str(key).casefold()]
    if titled and not (is_index and isinstance(key, int)):
        return next((column for column in titled if column.title == key), titled[0])
    if not is_index:
        known = ", ".join(str(column.key) for column in table[:40]) + ", ..." * (len(table) > 40)
        raise InputError(f"there is no column {key!r}, only {known}")
    return table[int(str(key))]


def _guess_labels(columns: list[Column], numbers: bool) -> Column | None:
    """The column that a title calls labels, or else the one of classes, in words or `numbers`."""
    if titled := [column for column in columns if column.is_titled(LABEL_TITLE)]:
        return _settled(titled, sure=len(titled) == 1)
    text = [c for c in columns if c.values is None and not (c.is_date or c.is_titled(_NOTE_TITLE))]
    text = [column for column in text if column.repeats >= 0.5 and (column.cells != "").all()]
    if len(text) == 1:
        classes = pd.unique(text[0].cells)
        spellings = {name.casefold().rstrip(".") if name[1:] else name for name in classes}
        return _settled(text, sure=len(spellings) == len(classes))
    if text or not numbers or len(columns) < 2:
        return None
    if columns[0].title is not None:  # y is a coordinate beside x, and may be classes otherwise
        titles = [words(column.title or "") for column in columns]
        lone_y = titles[-1] == "y" and "x" not in titles and _may_be_classes(columns[-1])
        return _settled(columns[-1:] if lone_y else [], sure=False)
    ends = [column for column in (columns[0], columns[-1]) if _may_be_classes(column)]
    # Codes that count up from 0 or 1 in blocks, beside measurements, are nothing but classes.
    steps = [np.diff(np.asarray(column.values), prepend=0) for column in ends]
    in_blocks = len(ends) == 1 and bool(np.isin(steps, (0, 1)).all())
    return _settled(ends, sure=in_blocks and not all(column.is_whole for column in columns))


def _may_be_classes(column: Column) -> bool:
    return (
        column.is_whole
        and 0 < np.ptp(np.asarray(column.values)) < _MOST_CLASSES
        and column.repeats > 0
    )


def _settled(candidates: list[Column], sure: bool) -> Column | None:
    if candidates and not sure:
        shown = " or ".join(f"{c.key!r} {pd.unique(c.cells)[:5].tolist()}" for c in candidates)
        cause = f"the labels may be in column {shown}; name it, or say that there are none"
        raise InputError(cause, labels=candidates[-1].key)
    return candidates[0] if candidates else None


def _guess_names(columns: list[Column]) -> Column | None:
    """Of the identifiers, text and dates, the column that best tells the samples apart."""
    candidates = [
        c
        for c in columns
        if c.is_identifier or (c.why_not_a_feature in ("text", "dates") and c.repeats < 0.5)
    ]
    if len(candidates) < 2:
        return next(iter(candidates), None)
    return min(
        candidates,
        key=lambda c: (
            c.is_date,
            c.repeats,
            c.values is not None,
            not c.is_identifier,
            not c.title,
        ),
    )


def _may_number_rows(column: Column, features: list[Column]) -> bool:
    """Whether a feature may be a code, a serial number or a clock, and so no measurement."""
    if len(features) == 1 or len(column.cells) < _SHORTEST_COUNT:
        return False
    named = column.is_titled(_NUMBERING_TITLE) and column.is_whole
    if column is not features[0]:
        return (named or column.is_coded) and not column.repeats
    values = np.asarray(column.values)
    rises = (np.diff(values) > 0).all()
    if named or column.is_coded or (rises and column.is_titled(_TIME_TITLE)):
        return True
    if not column.is_whole or column.repeats:
        return False
    serial = column.index == 0 and values.min() >= max(100_000, values.max() / 10)
    crowded = len(values) ** 2 / 2 > _EXPECTED_TIES * np.ptp(values)
    return bool(serial or crowded or (rises and not features[1].is_whole))

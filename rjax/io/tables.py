"""From a table's file to samples. pandas parses it; only columns that hold text take longer."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from rjax.core.errors import InputError
from rjax.io import cells
from rjax.io.columns import Column, assign
from rjax.io.dataset import LABEL_TITLE, Cells, Dataset, words
from rjax.io.formats import decoding
from rjax.io.layout import Layout, find_layout, split
from rjax.io.summaries import summary_rows
from rjax.io.text import Text, open_text

_TOTALS = ("Total", "TOTAL", "Subtotal", "SUBTOTAL", "Mean", "MEAN")
_STAND_INS = (-999, -9999)  # what loggers and surveys write for a gap


def read_table(
    path: Path,
    *,
    labels: str | int | bool | None,
    columns: Sequence[str | int],
    drop: Sequence[str | int],
    missing: Sequence[str | float],
    header: bool | None,
    decimal: str | None,
    sheet: str | None,
    encoding: str | None,
) -> Dataset:
    """Samples in float64. The options are those of `load_data`."""
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}")
    gaps = cells.GAPS | {cells.plain(str(cell)) for cell in missing}
    with decoding():
        text = open_text(path, sheet, encoding, newline=None)
    with text.stream as stream:
        layout = find_layout(text, header, decimal, gaps)
        frame = _parse(text, layout, gaps, labels)
        fields = [column.to_numpy() for _, column in frame.items()]
        keep, below = _sample_rows(fields, stream, layout, gaps)
    aside = {f"sheet {name!r}": "another sheet" for name in text.other_sheets}
    aside |= layout.set_aside | below
    rows = np.arange(layout.start, layout.start + len(keep))
    if not keep.all():
        rows, fields, frame = rows[keep], [field[keep] for field in fields], None
    if not len(rows):
        raise InputError("it holds no rows of numbers")
    typed = (cell for field in fields if field.dtype == object for cell in field)
    decimal = layout.decimal or cells.decimal_mark(typed, layout.delimiter == ";") or "."
    titles: Sequence[str | None] = layout.titles or [None for _ in fields]
    used = [c for c, field in enumerate(fields) if titles[c] or _filled(field).any()]
    table = [_column(i, titles[c], fields[c], rows, decimal, gaps) for i, c in enumerate(used)]
    features, label, name, unused = assign(table, labels, columns, drop)
    places = [used[column.index] for column in features]
    if frame is not None and all(fields[c].dtype == float for c in places):
        data = frame.iloc[:, places].to_numpy()  # no copy, where pandas holds them side by side
        data.flags.writeable = True
    else:
        data = np.array([column.values for column in features], float).T
    return Dataset(
        data,
        None if label is None else _classes(label, rows),
        None if name is None else _names(name),
        layout.titles and [column.title or str(column.index) for column in features],
        aside | unused,
        Cells(rows, places, layout.delimiter, decimal, text.encoding, text.sheet),
        [
            f"{lowest:g} was read as a number; if it marks a gap, pass missing=[{lowest:g}]"
            for lowest in np.intersect1d(np.fmin.reduce(data), _STAND_INS)
        ],
    )


def _parse(text: Text, layout: Layout, gaps: set[str], labels: object) -> pd.DataFrame:
    """Each column from the first sample on, as numbers or else as text."""
    width = layout.head.shape[1]
    decimal = layout.decimal or ("," if layout.delimiter == ";" else ".")
    # Labels stay as typed, as do words, dates and padded numbers: 01 and 1 may differ.
    unlike_numbers = re.compile(rf"[^-+\deE{decimal}\n]|\d-|^0\d|^\d*[eE]", re.MULTILINE)
    as_text = {
        c
        for c, title in enumerate(layout.titles or [""] * width)
        if LABEL_TITLE.fullmatch(words(title))
        or title.casefold() == str(labels).casefold()
        or unlike_numbers.search("\n".join(set(layout.head[:, c]) - gaps))
    }
    # A word such as None is a class, and no gap, if only the columns of text use it.
    in_text = set(layout.head[:, list(as_text)].flat)
    classes = in_text - set(np.delete(layout.head, list(as_text), axis=1).flat) - {""}

    def parse(as_text: set[int]) -> pd.DataFrame:
        text.stream.seek(0)
        # pandas warns of columns that turn to text late. They are parsed again below.
        with decoding(), warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                text.plain_file or text.stream,
                encoding=text.encoding if text.plain_file else None,
                sep=r"\s+" if layout.delimiter == " " else layout.delimiter,
                names=range(width),
                skiprows=layout.start,
                skip_blank_lines=False,
                skipinitialspace=layout.padded,
                decimal=decimal,
                na_values=gaps - classes,
                keep_default_na=False,
                dtype=dict.fromkeys(as_text, object) or None,
            )
        for c in as_text:
            frame[c] = pd.Series(frame[c].to_numpy(na_value=""), dtype=object, copy=False)
        return frame

    frame = parse(as_text)
    late = {c for c, dtype in enumerate(frame.dtypes) if dtype.kind not in "if"} - as_text
    return parse(as_text | late) if late else frame


def _filled(field: np.ndarray) -> np.ndarray:
    return field != "" if field.dtype == object else ~np.isnan(field)


def _sample_rows(
    fields: list[np.ndarray], stream: IO[str], layout: Layout, gaps: set[str]
) -> tuple[np.ndarray, dict[str, str]]:
    """Which rows are samples, and what the others are, unless they are blank."""
    counts = np.zeros(len(fields[0]), np.int32)
    for field in fields:
        counts += _filled(field)
    keep, others = counts > 0, _interruptions(fields, layout.titles)
    keep[list(others)] = False
    for row in np.flatnonzero(counts == 1).tolist() if fields[0].dtype == object else ():
        keep[row] &= not fields[0][row].isspace()
    others |= summary_rows(fields, keep, (counts == 1) & (counts.max(initial=0) > 1))
    keep[list(others)] = False
    # Only its text tells a row of gaps from a blank line, or from one that lacks cells.
    least = np.count_nonzero(layout.head[:1]) if layout.delimiter == " " else 1
    if doubtful := set(np.flatnonzero(counts < least).tolist()) - set(others):
        stream.seek(0)
        lines = (pair for pair in enumerate(stream, -layout.start) if pair[0] in doubtful)
        for row, line in lines:
            typed = [cell for cell in split([line], layout.delimiter)[0] if cell]
            keep[row] |= bool(typed) and set(typed) <= gaps
            if not typed and len(fields) == 1 and keep[row:].any():
                others[row] = "blank"  # in one column, that may have been a gap
            if 0 < len(typed) < least:
                raise InputError(f"line {layout.start + row + 1} lacks cells; write NA for a gap")
    return keep, {f"line {layout.start + row + 1}": others[row] for row in sorted(others)}


def _interruptions(fields: list[np.ndarray], titles: list[str] | None) -> dict[int, str]:
    """Comments, totals and repeats of the header, which all show in a row's first cell."""
    if fields[0].dtype != object:
        return {}
    first = pd.Index(fields[0], object)
    found = dict.fromkeys(np.flatnonzero(np.isin(fields[0].astype("U2"), ("#", "# "))), "a comment")
    marked = first.isin([*_TOTALS, *(titles or [])[:1]])
    # A Total that recurs among words that also do is one of the classes.
    no_class = marked.any() and (marked.sum() == 1 or first[~marked & (first != "")].is_unique)
    for row in np.flatnonzero(marked):
        if [str(field[row]).strip() for field in fields] == titles:
            found[row] = "the header again"
        elif first[row].lower() == "subtotal" or (no_class and first[row] in _TOTALS):
            found[row] = "a summary"
    return {int(row): why for row, why in found.items()}


def _column(
    index: int, title: str | None, field: np.ndarray, rows: np.ndarray, decimal: str, gaps: set[str]
) -> Column:
    """A column holds numbers if half its distinct cells do. Any other cell is then a problem."""
    if field.dtype != object:
        return Column(index, title, field, field)
    # The first cells stand for a column in which they all differ. Names then need no more work.
    typical = pd.unique(field[: cells.TYPICAL_CELLS])
    if len(typical) < cells.TYPICAL_CELLS:
        codes, distinct = pd.factorize(field)
        typical, field = (
            distinct[: cells.TYPICAL_CELLS],
            np.array([*map(cells.tidy, distinct)], object)[codes],
        )
    kinds = [
        cells.is_number(c) or (cells.is_quantity(c) and not cells.DATE.fullmatch(c))
        for c in {*map(cells.plain, typical)} - gaps
    ]
    is_text = 2 * sum(kinds) < len(kinds)
    codes, distinct = pd.factorize(field[: cells.TYPICAL_CELLS] if is_text else field)
    plain = [*map(cells.plain, distinct)]
    filled = [i for i, cell in enumerate(plain) if cell not in gaps]
    values = np.full(len(distinct), np.nan)
    values[filled] = cells.numbers([plain[i] for i in filled], decimal)
    column = Column(index, title, field, None if is_text else values[codes])
    if odd := [i for i in filled if np.isnan(values[i])]:
        cell, line = plain[odd[0]], rows[np.argmax(codes == odd[0])] + 1
        remedy: dict[str, object] = {"missing": [plain[i] for i in odd]} if len(odd) < 4 else {}
        if cell == cells.bare(cell) and cells.is_number(cell):
            remedy = {"decimal": "," if decimal == "." else "."}
        cause = f"line {line}, column {column.key!r}: {cell!r} is not a number"
        column.problem = InputError(cause, **remedy, drop=[column.key])
    return column


def _classes(column: Column, rows: np.ndarray) -> np.ndarray:
    if not (filled := _filled(column.cells)).all():
        line = rows[filled.argmin()] + 1
        raise InputError(f"line {line} has no label in column {column.key!r}", drop=[column.key])
    codes, classes = pd.factorize(column.cells)
    if column.is_whole and _filled(numbers := np.asarray(column.values)).all():
        merged = column.is_coded and len(pd.unique(numbers)) < len(classes)
        if not merged:
            return numbers.astype(int)
    return classes.astype(str)[codes]


def _names(column: Column) -> np.ndarray:
    """Its cells, of which 7 stays 7 even where a blank line made pandas read floats."""
    whole = column.cells.dtype == float and column.is_whole and _filled(column.cells).all()
    return column.cells.astype(int) if whole else column.cells

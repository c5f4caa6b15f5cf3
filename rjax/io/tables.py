"""From a table's file to samples. pandas parses it; only columns that hold text take longer."""

import re
import warnings
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from rjax.core.errors import InputError
from rjax.io import cells
from rjax.io import columns as roles
from rjax.io.columns import Column
from rjax.io.dataset import LABEL_TITLE, Cells, Dataset, words
from rjax.io.formats import decoding
from rjax.io.layout import Layout, find_layout, split
from rjax.io.text import open_text

_SUMMARY = re.compile(r"(grand |sub ?)?totals?|sum|mean|average|avg|median|std( ?dev)?|sd|min|max")


def read_table(
    path: Path,
    *,
    labels: str | int | bool | None,
    columns: Sequence[str | int] | None,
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
        text = open_text(path, sheet, encoding)
    with text.stream as stream:
        layout = find_layout(text, header, decimal, gaps)
        fields = _parse(stream, layout, gaps, labels)
        keep, below = _sample_rows(fields, stream, layout, gaps)
    aside = {f"sheet {name!r}": "another sheet" for name in text.other_sheets}
    aside |= layout.set_aside | below
    rows = layout.start + np.flatnonzero(keep)
    if not keep.all():
        for c, field in enumerate(fields):
            fields[c] = field[keep]
    marked = (c for f in fields if f.dtype == object for c in f if "," in c or "." in c)
    typed = map(cells.plain, islice(marked, roles.TYPICAL_CELLS))
    decimal = layout.decimal or cells.decimal_mark(typed, layout.delimiter) or "."
    titles = layout.titles or [None] * len(fields)
    used = [c for c, field in enumerate(fields) if titles[c] or _filled(field).any()]
    table = [_column(i, titles[c], fields[c], rows, decimal, gaps) for i, c in enumerate(used)]

    def named(keys: Sequence[str | int]) -> list[Column]:
        return [table[roles.find(key, [column.title for column in table])] for key in keys]

    chosen, dropped = named(columns or ()), named(drop)
    free = [column for column in table if column not in {*chosen, *dropped}]
    label = None
    if labels is None:
        label = roles.guess_labels(
            [c for c in free if not columns or c.values is None or c.is_label],
            layout.titles is not None,
        )
    elif labels is not False:
        (label,) = named([labels])
    name = roles.guess_names(free, label)
    reasons = {c: "not chosen" if columns else roles.why_not_a_feature(c) for c in free}
    reasons |= dict.fromkeys(dropped, "dropped")
    features = [c for c in chosen or table if c is not label and not reasons.get(c)]
    aside |= {
        f"column {c.key!r}": why for c, why in reasons.items() if why and c not in (label, name)
    }
    if not features or not len(rows):
        raise InputError("it holds no column of numbers to use as a feature")
    data = np.empty((len(rows), len(features)))
    for j, column in enumerate(features):
        if column.problem:
            raise column.problem
        data[:, j] = column.values
    if not columns and features[0].index == 0:
        roles.refuse_a_count(features)
    return Dataset(
        data,
        None if label is None else _classes(label, rows),
        None if name is None else name.names,
        layout.titles and [column.title or str(column.index) for column in features],
        aside,
        Cells(
            rows,
            [used[c.index] for c in features],
            layout.delimiter,
            decimal,
            text.encoding,
            text.sheet,
        ),
    )


def _parse(stream: IO[str], layout: Layout, gaps: set[str], labels: object) -> list[np.ndarray]:
    """Each column from the first sample on, as numbers or else as text."""
    width = layout.head.shape[1]
    decimal = layout.decimal or ("," if layout.delimiter == ";" else ".")

    def parse(as_text: set[int]) -> list[np.ndarray]:
        stream.seek(0)
        # pandas warns of columns that turn to text late. They are parsed again below.
        with decoding(), warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                stream,
                sep=r"\s+" if layout.delimiter == " " else layout.delimiter,
                names=range(width),
                skiprows=layout.start,
                skip_blank_lines=False,
                skipinitialspace=True,
                decimal=decimal,
                na_values={c: gaps for c in range(width) if c not in as_text},
                keep_default_na=False,
                dtype=dict.fromkeys(as_text, object),
            )
        return [column.to_numpy() for _, column in frame.items()]

    # Labels stay as typed, as do words, dates and padded numbers: 01 and 1 may differ.
    unlike_numbers = re.compile(rf"[^-+\deE{decimal}]|\d-|^0\d|^[eE]")
    as_text = {
        c
        for c, title in enumerate(layout.titles or [""] * width)
        if LABEL_TITLE.fullmatch(words(title))
        or title.casefold() == str(labels).casefold()
        or any(map(unlike_numbers.search, set(layout.head[:20, c]) - gaps))
    }
    fields = parse(as_text)
    late = {c for c, field in enumerate(fields) if field.dtype.kind not in "if"} - as_text
    return parse(as_text | late) if late else fields


def _filled(field: np.ndarray) -> np.ndarray:
    return field != "" if field.dtype == object else ~np.isnan(field)


def _sample_rows(
    fields: list[np.ndarray], stream: IO[str], layout: Layout, gaps: set[str]
) -> tuple[np.ndarray, dict[str, str]]:
    """Which rows are samples, and what the others are, unless they are blank."""
    counts = np.zeros(len(fields[0]), np.int32)
    for field in fields:
        counts += _filled(field)
    keep, others = counts > 0, {}
    if fields[0].dtype == object:
        comments = [cell for cell in pd.unique(fields[0]) if cell[:2] in ("#", "# ")]
        others = dict.fromkeys(np.flatnonzero(np.isin(fields[0], comments)), "a comment")
        keep[list(others)] = False
    for row in np.flatnonzero(keep)[:0:-1]:
        if not (why := _footer(fields, row, keep, counts[row] == 1 < counts.max())):
            break
        others[row], keep[row] = why, False
    # Only its text tells a row of gaps from a blank line, or from one that lacks cells.
    least = np.count_nonzero(layout.head[:1]) if layout.delimiter == " " else 1
    if doubtful := set(np.flatnonzero(counts < least).tolist()) - set(others):
        stream.seek(0)
        lines = (pair for pair in enumerate(stream, -layout.start) if pair[0] in doubtful)
        for row, line in lines:
            typed = [cell for cell in split([line], layout.delimiter)[0] if cell]
            keep[row] |= bool(typed) and set(typed) <= gaps
            if 0 < len(typed) < least:
                raise InputError(f"line {layout.start + row + 1} lacks cells; write NA for a gap")
    return keep, {f"line {layout.start + row + 1}": others[row] for row in sorted(others)}


def _footer(fields: list[np.ndarray], row: int, keep: np.ndarray, alone: bool) -> str | None:
    """Why the last row is no sample, if it is none."""
    text = [f[row] for f in fields if f.dtype == object and f[row] and (f == f[row]).sum() == 1]
    text = [cell for cell in text if not cells.is_number(cells.plain(cell))]
    if text and alone:
        return "a note"
    numeric = [field for field in fields if field.dtype != object and not np.isnan(field[row])]
    sums = (np.isclose(np.nansum(f[keep]), 2 * f[row], rtol=1e-3, atol=0) for f in numeric)
    adds_up = keep.sum() > 4 and sum(field[row] != 0 for field in numeric) > 1 and all(sums)
    return "a summary" if adds_up or (text and _SUMMARY.fullmatch(words(text[0]))) else None


def _column(
    index: int, title: str | None, field: np.ndarray, rows: np.ndarray, decimal: str, gaps: set[str]
) -> Column:
    """A column holds numbers if half its distinct cells do. Any other cell is then a problem."""
    if field.dtype != object:
        return Column(index, title, None, field)
    codes, distinct = pd.factorize(field)
    column = Column(index, title, np.array([*map(cells.tidy, distinct)], object)[codes], None)
    typical = {*map(cells.plain, distinct[: roles.TYPICAL_CELLS])} - gaps
    numeric = [c for c in typical if cells.QUANTITY.fullmatch(c) and not cells.DATE.fullmatch(c)]
    is_text = 2 * len(numeric) < len(typical)
    plain = [*map(cells.plain, distinct[: roles.TYPICAL_CELLS] if is_text else distinct)]
    filled = [i for i, cell in enumerate(plain) if cell not in gaps]
    values = np.full(len(distinct), np.nan)
    values[filled] = cells.numbers([plain[i] for i in filled], decimal)
    column.values = None if is_text else values[codes]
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
    padded = any(re.match(r"0\d", str(name)) for name in classes)
    if column.is_whole and not (padded and len(pd.unique(column.values)) < len(classes)):
        return np.asarray(column.values, int)
    return classes.astype(str)[codes]

"""The cells of a delimited text file or an ARFF file, as text."""

import csv
import io
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import arff

MOST_BYTES = 2**29
_DELIMITERS = "\t;|, "  # a comma comes late, since it may be a decimal mark


def read_cells(path: Path) -> pd.DataFrame:
    """The table's cells, indexed by line number, without titles, blank lines or empty columns."""
    lines = io.StringIO(_text(path)).readlines()
    tail = [line for line in lines[-50:] if line.strip()]
    delimiter = max(_DELIMITERS, key=lambda mark: round(_evenness(_split(tail, mark)), 1))
    rows = _split(lines, delimiter)
    while rows and sum(map(bool, rows[first := next(iter(rows))])) < 2:
        del rows[first]
    if not rows:
        raise ValueError(f"{path} holds no table of two or more columns")
    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    for line, row in list(rows.items()):
        if len(row) >= width or any(cell[:1].isdigit() for cell in row):
            break
        if len(row) == width - 1:  # R writes no title above the row names
            rows[line] = ["", *row]
            break
        del rows[line]
    for line, row in rows.items():
        if any(row[width:]):
            raise ValueError(f"line {line} of {path} has {len(row)} cells, and most have {width}")
    filled = [(row + [""] * width)[:width] for row in rows.values()]
    cells = np.array(filled, object)
    return pd.DataFrame(cells[:, [*map(any, cells.T)]], list(rows), dtype=object)


def read_arff_cells(path: Path) -> pd.DataFrame:
    """The same for ARFF, with the attribute names as the first row."""
    try:
        records, _ = arff.loadarff(io.StringIO(_text(path)))
    except (arff.ArffError, ValueError, IndexError, NotImplementedError, StopIteration) as error:
        raise ValueError(f"{path} cannot be read as ARFF: {error!r}") from None
    rows = [[c.decode() if isinstance(c, bytes) else repr(c) for c in r] for r in records.tolist()]
    return pd.DataFrame([list(records.dtype.names), *rows], dtype=object)


def _text(path: Path) -> str:
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path} is over {MOST_BYTES >> 20} MB of text: save it as .npy")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is not UTF-8 text (byte {error.start}): save it as CSV UTF-8"
        ) from None
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text (it holds NUL bytes): save it as CSV UTF-8")
    return text


def _split(lines: list[str], delimiter: str) -> dict[int, list[str]]:
    reader = csv.reader(
        (line.strip(" \n") + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True
    )
    try:
        rows = [(reader.line_num, [*map(str.strip, row)]) for row in reader]
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num} cannot be split into cells: {error}") from None
    return {line: row for line, row in rows if any(row)}


def _evenness(rows: dict[int, list[str]]) -> float:
    """The share of rows that a delimiter cuts into two or more cells."""
    return sum(len(row) > 1 for row in rows.values()) / max(len(rows), 1)

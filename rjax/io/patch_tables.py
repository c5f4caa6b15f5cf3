"""A copy of a table's file in which some cells are new, and all else is as it was typed."""

import bz2
import csv
import gzip
import lzma
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from rjax.core.errors import InputError
from rjax.io.dataset import Cells
from rjax.io.formats import TEXTS, inner_suffix
from rjax.io.text import open_text

_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
}
_WORKBOOKS = (".xlsx", ".xlsm")
_TYPED_NUMBER = r"([%$€£¥]? ?)[-+−]?[\d {group}'’]*(?:{decimal}(\d*))?([eE][-+]?\d+)?( ?[%$€£¥]?)"
_EXAMPLES = 100  # cells are enough to show how a column is typed


def require_table_suffix(source: Path, out: Path) -> None:
    """Refuse a name for the copy that promises a format in which it will not be."""
    if out.suffix.lower() in _WORKBOOKS and out.suffix.lower() == source.suffix.lower():
        return
    allowed = (TEXTS | {""}) - {".arff"}
    if out.suffix.lower() == ".zip" or inner_suffix(out) not in allowed:
        same = f" or {source.suffix}" if source.suffix.lower() in _WORKBOOKS else ""
        raise InputError(f"{out} must end in .csv{same}")


def patch_table(source: Path, out: Path, cells: Cells, data: np.ndarray, mask: np.ndarray) -> None:
    """Copy `source` to `out`, with the cells under `mask` taken from `data`."""
    changes: dict[int, dict[int, float]] = {}
    for i, j in np.argwhere(mask):
        changes.setdefault(int(cells.rows[i]), {})[cells.columns[j]] = float(data[i, j])
    if out.suffix.lower() in _WORKBOOKS:
        _patch_workbook(source, out, cells, changes)
    else:
        content = _patched_text(source, cells, changes, ~mask).encode(cells.encoding)
        out.write_bytes(_COMPRESSORS.get(out.suffix.lower(), bytes)(content))


def _patch_workbook(
    source: Path, out: Path, cells: Cells, changes: dict[int, dict[int, float]]
) -> None:
    import openpyxl

    book = openpyxl.load_workbook(source, keep_vba=out.suffix.lower() == ".xlsm", rich_text=True)
    for row, values in changes.items():
        for column, value in values.items():
            book[cells.sheet].cell(row + 1, column + 1, value)
    if any(cell.data_type == "f" for sheet in book for row in sheet for cell in row):
        message = "the copy's formulas have no values until a spreadsheet program saves it"
        warnings.warn(message, stacklevel=2)
    book.save(out)


def _patched_text(
    source: Path, cells: Cells, changes: dict[int, dict[int, float]], kept: np.ndarray
) -> str:
    with open_text(source, cells.sheet, cells.encoding).stream as stream:
        records = list(_records(stream, cells.delimiter))
    styles = {}
    for j in np.flatnonzero(~kept.all(0)):
        rows, column = cells.rows[kept[:, j]], cells.columns[j]
        spread = rows[:: max(1, len(rows) // _EXAMPLES)]
        fields = (_fields(records[row], cells.delimiter, column + 1) for row in spread)
        styles[column] = _style([parts[2 * column + 1] for parts in fields], cells.decimal)
    for row, values in changes.items():
        parts = _fields(records[row], cells.delimiter, max(values) + 1)
        for column, value in values.items():
            text = styles[column].format(value).replace(".", cells.decimal)
            quoted = parts[2 * column + 1].startswith('"') or cells.delimiter in text
            parts[2 * column + 1] = f'"{text}"' if quoted else text
        records[row] = "".join(parts)
    return "".join(records)


def _records(lines: Iterable[str], delimiter: str) -> Iterator[str]:
    """The text of each row, with its line end. A quoted cell may run over several lines."""
    consumed: list[str] = []

    def watched() -> Iterator[str]:
        for line in lines:
            consumed.append(line)
            yield line

    for _ in csv.reader(watched(), delimiter=delimiter, skipinitialspace=True):
        yield "".join(consumed)
        consumed.clear()


def _fields(record: str, delimiter: str, count: int) -> list[str]:
    """A record cut into what precedes a cell, the cell, and so on, for at least `count` cells."""
    quoted, mark = r'"(?:[^"]|"")*"', re.escape(delimiter)
    if delimiter == " ":
        body, cell = record.rstrip(), rf"(\s+)({quoted}|\S+)"
    else:
        body, cell = record.rstrip("\r\n"), rf"( *{mark} *)((?:{quoted})?(?: *[^ {mark}])*)"
    # With a delimiter before it, the first cell is found as any other is.
    parts = [part for pair in re.findall(cell, delimiter + body) for part in pair]
    parts[0] = parts[0].removeprefix(delimiter)
    rest = record[len("".join(parts)) :]
    return [*parts, *[delimiter, ""] * (count - len(parts) // 2), rest]


def _style(typed: Sequence[str], decimal: str) -> str:
    """A format for a column's numbers: its most decimals, its notation, and its unit's sign."""
    pattern = _TYPED_NUMBER.format(decimal=re.escape(decimal), group="," if decimal == "." else ".")
    texts = (cell.strip('"').replace("\N{NO-BREAK SPACE}", " ") for cell in typed)
    numbers = [m for text in texts if re.search(r"\d", text) and (m := re.fullmatch(pattern, text))]
    if not numbers:
        return "{}"
    decimals = max(len(number[2] or "") for number in numbers)
    notation = "e" if any(number[3] for number in numbers) else "f"
    return f"{numbers[0][1]}{{:z.{decimals}{notation}}}{numbers[0][4]}"

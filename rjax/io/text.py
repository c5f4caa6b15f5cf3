"""Any file of a table as delimited text: plain, compressed, a spreadsheet or ARFF."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import warnings
import zipfile
from pathlib import Path
from typing import IO, NamedTuple

import chardet
import pandas as pd

from rjax.core.errors import InputError
from rjax.io.formats import SPREADSHEETS, inner_suffix, zipped_table

MOST_BYTES = 2**32
_SAMPLE_BYTES = 2**20  # to judge the encoding by all of a large file would take as long as parsing
# A table has too few letters to tell one national code page from another.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


class Text(NamedTuple):
    """A seekable stream, and the sheets that were passed over."""

    stream: IO[str]
    encoding: str = "utf-8"
    delimiter: str | None = ","
    sheet: str | None = None
    other_sheets: tuple[str, ...] = ()
    plain_file: Path | None = None  # the same text, which pandas parses faster than a stream


def open_text(
    path: Path, sheet: str | None = None, encoding: str | None = None, newline: str | None = ""
) -> Text:
    """Open a table, with `newline` as for `open`. The caller closes the stream."""
    if path.suffix.lower() in SPREADSHEETS:
        return _sheet(path, sheet)
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"it is over {MOST_BYTES >> 30} GB of text; save it as .npy")
    with _open_bytes(path) as file:
        start = file.read(_SAMPLE_BYTES)
    found = (
        encoding
        or chardet.detect(start, max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS)["encoding"]
    )
    if found is None:
        raise InputError("it is not text")
    found = codecs.lookup(found).name.replace("ascii", "utf-8")  # of which ASCII is a part
    stream = io.TextIOWrapper(_open_bytes(path), found, newline=newline)
    if inner_suffix(path) != ".arff":
        # pandas miscounts the lines that it skips if a carriage return alone ends them.
        plain = type(stream.buffer) is io.BufferedReader and not re.search(b"\r[^\n]", start)
        return Text(stream, found, None, plain_file=path if plain else None)
    from scipy.io.arff import loadarff

    with stream:
        table = pd.DataFrame(loadarff(stream)[0])
    table = table.map(lambda cell: cell.decode() if isinstance(cell, bytes) else cell)
    return Text(io.StringIO(table.to_csv(index=False)))


def _open_bytes(path: Path) -> IO[bytes]:
    if member := zipped_table(path):
        return zipfile.Path(path, member).open("rb")
    opener = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}.get(path.suffix.lower(), open)
    return opener(path, "rb")  # type: ignore[operator]


def _sheet(path: Path, name: str | None) -> Text:
    # pandas calls calamine in a way that its newer versions warn of.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    if name is None:
        numbers = {k: s.apply(pd.to_numeric, errors="coerce").notna() for k, s in sheets.items()}
        name, *more = [k for k in sheets if numbers[k].any(axis=1).sum() > 1] or sheets
        if more:
            raise InputError(f"the table could be on any of the sheets {[name, *more]}", sheet=name)
    if name not in sheets:
        raise InputError(f"there is no sheet {name!r}, only {list(sheets)}")
    text = sheets.pop(name).to_csv(index=False, header=False)
    return Text(io.StringIO(text), sheet=name, other_sheets=tuple(sheets))

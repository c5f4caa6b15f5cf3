"""How the top of a text table is laid out: its delimiter, its header and its first sample."""

import csv
from collections import Counter
from itertools import islice
from typing import NamedTuple

import numpy as np

from rjax.core.errors import InputError
from rjax.io import cells
from rjax.io.columns import IDENTIFIER_TITLE
from rjax.io.dataset import LABEL_TITLE, words
from rjax.io.formats import decoding
from rjax.io.text import Text

_HEAD_CHARACTERS = 2**17  # far more than any instrument writes above its table
_TYPICAL_ROWS = 20  # the last rows of the head stand for the samples


class Layout(NamedTuple):
    """Titles are None without a header. `head` is the first samples, which begin at row `start`."""

    delimiter: str
    decimal: str | None
    titles: list[str] | None
    start: int
    head: np.ndarray
    set_aside: dict[str, str]


def find_layout(text: Text, header: bool | None, decimal: str | None, gaps: set[str]) -> Layout:
    """Read the top of a table, and raise where it can be read in two ways."""
    with decoding():
        lines = [*text.stream.readlines(_HEAD_CHARACTERS), *islice(text.stream, 3)]
    delimiter = text.delimiter or _delimiter(lines, decimal)
    rows = {i: row for i, row in enumerate(split(lines, delimiter)) if any(row)}
    comments = {i for i in rows if lines[i].startswith("# ")}
    filled = [row for i, row in rows.items() if i not in comments and len(set(row) - {""}) > 1]
    typical = (filled or list(rows.values()))[-_TYPICAL_ROWS:]
    usual = Counter(map(len, typical)).most_common(1)[0][0] if rows else 0
    numeric = [c for c in range(usual) if _mostly_numbers([r[c:][:1] for r in typical], gaps)]

    def kinds(i: int) -> set[bool]:
        """True for a number and False for a word, in the columns that hold numbers."""
        row = [cells.plain(rows[i][c]) for c in numeric if c < len(rows[i])]
        return {cells.is_number(cell) and i not in comments for cell in row if cell not in gaps}

    used = sum(any(r[c:][:1] != [""] for r in typical) for c in range(usual))
    whole = (i for i in rows if kinds(i) == {True} and sum(map(bool, rows[i])) >= min(used, 3))
    end = next(whole, len(lines))
    wordy = [i for i in rows if i < end and kinds(i) == {False}]
    titled = [
        i for i in wordy if sum(map(bool, rows[i])) > used / 2 and not any(rows[i][2 * usual :])
    ]
    # Group names above the titles and units below them repeat more than titles do.
    title = max(
        titled,
        key=lambda i: (min(len(set(rows[i]) - {""}), used), not any(rows[i][usual:])),
        default=None,
    )
    first = next((i for i in rows if True in kinds(i) and i > max(wordy, default=-1)), None)
    if first is None:
        raise InputError(
            "it holds no rows of numbers"
            + "".join(f", but rows like {r[:8]}" for r in typical[-1:])
        )
    body = [[cells.plain(cell) for cell in row] for i, row in rows.items() if i >= first]
    decimal = decimal or cells.decimal_mark(
        (r[c] for r in body[1:] or body for c in numeric if c < len(r)), delimiter
    )
    if header is False:
        title = None
    elif title is None and (header or _is_header(body, numeric, decimal or ".", first, gaps)):
        title = first
    start = first if title is None else max([title, *wordy]) + 1

    titles = None if title is None else [cells.tidy(cell) for cell in rows[title]]
    if titles and len(titles) == usual - 1 and any(row[-1] for row in typical):
        titles = ["", *titles]  # R writes no title above the row names
    if titles and delimiter == " " and len(titles) != usual:
        titles = title = None  # the words of a comment, or of titles that hold spaces
    width = max(usual, len(titles or ()))
    head = [(i, row) for i, row in rows.items() if i >= start and i not in comments]
    for i, row in head:
        if any(row[width:]) and any(map(cells.is_number, row)):
            raise InputError(f"line {i + 1} has {len(row)} cells, and most have {width}")
    width = max([width, *(len(row) for i, row in rows.items() if i >= start)])
    return Layout(
        delimiter,
        decimal,
        titles and titles + [""] * (width - len(titles)),
        start,
        np.array([row + [""] * (width - len(row)) for _, row in head], object).reshape(-1, width),
        {f"line {i + 1}": "above the data" for i in rows if i < start and i != title},
    )


def split(lines: list[str], delimiter: str) -> list[list[str]]:
    lines = [line.removeprefix("# ").strip(" \r\n") for line in lines]
    with decoding():
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    return [[cell.strip() for cell in row] for row in rows]


def _delimiter(lines: list[str], decimal: str | None) -> str:
    """The first mark that cuts a number out of about as many lines as any other does."""
    typical = [line for line in lines if any(map(str.isdigit, line))][-_TYPICAL_ROWS:]
    single = sum(bool(cells.QUANTITY.fullmatch(cells.plain(line))) for line in typical)
    scores = {
        mark: sum(
            len(row) > 1 and any(cells.QUANTITY.fullmatch(cells.plain(cell)) for cell in row)
            for row in split(typical, mark)
        )
        for mark in "\t;|, "  # a comma comes late, since it may be a decimal mark
    }
    pairs = all(line.count(",") <= 1 and "." not in line for line in typical)
    if pairs and single == len(typical) and (decimal == "," or "," not in "".join(lines[:1])):
        scores[","] = 0  # one column with decimal commas
    best = max(single, *scores.values())
    return next((mark for mark, score in scores.items() if score > 0.75 * best), "\t")


def _mostly_numbers(column: list[list[str]], gaps: set[str]) -> bool:
    filled = {cells.plain(cell) for row in column for cell in row} - gaps
    return 2 * sum(map(cells.is_number, filled)) >= max(len(filled), 1)


def _is_header(
    rows: list[list[str]], numeric: list[int], decimal: str, line: int, gaps: set[str]
) -> bool:
    """Whether a first row that holds numbers is titles, such as wavelengths, and not a sample."""
    first, rest = rows[0], [row for row in rows[1:][:_TYPICAL_ROWS] if len(row) > numeric[-1]]
    unique = [words(cell) for c, cell in enumerate(first) if all(r[c:][:1] != [cell] for r in rest)]
    if any(t and (LABEL_TITLE.fullmatch(t) or IDENTIFIER_TITLE.fullmatch(t)) for t in unique):
        return True
    for cell in (first[c] for c in numeric if c < len(first)):
        if cell not in gaps and not cells.is_number(cell):
            raise InputError(
                f"line {line + 1} mixes {cell!r} with numbers; mend it, or if it holds titles",
                header=True,
            )
    numeric = [c for c in numeric if c < len(first) and first[c] not in gaps]
    values = np.array(
        [[cells.number(cells.bare(r[c]), decimal) for c in numeric] for r in (first, *rest)]
    )
    values = values[np.isfinite(values).all(axis=1)]
    if len(values) < 2 or len(set(values[0])) < max(len(numeric), 2):
        return False
    steps, width = np.diff(values), len(numeric)
    whole = (values % 1 == 0).all(axis=1)
    even = np.isclose(steps, steps[:, :1]).all(axis=1) & (width >= 3)
    ordered = ((steps > 0).all(axis=1) | (steps < 0).all(axis=1)) & (width >= 5)
    low, high = values[1:].min(axis=0), values[1:].max(axis=0)
    apart = len(values) > 3 and (np.abs(2 * values[0] - low - high) > 3 * (high - low)).all()
    if not apart and not any(like[0] and like[1:].mean() < 0.25 for like in (whole, even, ordered)):
        return False
    counting = (values[0] == np.arange(width)).all()  # what pandas writes for unnamed columns
    if counting and (width > 8 or (width > 2 and not whole[1:].any())):
        return True
    if not first[0] and all(row[0] for row in rest) and (steps[0] > 0).all():
        return True  # the empty corner above an index
    raise InputError(
        f"line {line + 1} is unlike the rest, and may be a sample or titles; say whether there "
        "is a header",
        header=True,
    )

"""How the top of a text table is laid out: its delimiter, its header and its first sample."""

import csv
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

import numpy as np

from rjax.core.errors import InputError
from rjax.io.cells import bare, decimal_mark, is_number, is_quantity, number, plain, tidy
from rjax.io.columns import IDENTIFIER_TITLE
from rjax.io.dataset import LABEL_TITLE, words
from rjax.io.formats import decoding
from rjax.io.text import Text

Rows = dict[int, list[str]]  # cells by their row in the file

_HEAD_CHARACTERS = 2**15  # far more than instruments write above their tables
_TYPICAL_ROWS = 20  # so many rows stand for the samples


class Layout(NamedTuple):
    """`head` holds the first samples' cells. They begin at the file's row `start`, from 0."""

    delimiter: str
    decimal: str | None
    titles: list[str] | None
    start: int
    head: np.ndarray
    set_aside: dict[str, str]
    padded: bool  # whether spaces follow delimiters; to look for them slows pandas by a third


def split(lines: list[str], delimiter: str) -> list[list[str]]:
    """Lines as rows of cells. A comment loses its mark, since NumPy writes titles as one."""
    lines = [line.removeprefix("# ").strip(" \r\n") for line in lines]
    with decoding():
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    return [[cell.strip() for cell in row] for row in rows]


def find_layout(text: Text, header: bool | None, decimal: str | None, gaps: set[str]) -> Layout:
    """Read the top of a table, and raise where it can be read in two ways."""
    with decoding():
        lines = [*text.stream.readlines(_HEAD_CHARACTERS), *islice(text.stream, 3)]
    delimiter = text.delimiter or _delimiter(lines, decimal)
    rows = {i: row for i, row in enumerate(split(lines, delimiter)) if any(row)}
    comments = {i for i in rows if lines[i].startswith("# ")}
    holding = [i for i in rows if i not in comments and any(is_number(plain(c)) for c in rows[i])]
    typical = (holding or list(rows))[-_TYPICAL_ROWS:]
    width = max(Counter(len(rows[i]) for i in typical).most_common(1), default=(0,))[0]
    grid = {i: [*map(plain, (row + [""] * width)[:width])] for i, row in rows.items()}
    columns = [set(column) - gaps for column in zip(*(grid[i] for i in typical), strict=True)]
    numeric = [c for c, col in enumerate(columns) if 2 * sum(map(is_number, col)) >= len(col) > 0]
    used = sum(any(grid[i][c] for i in typical) for c in range(width))

    numbers = {i: [row[c] for c in numeric if row[c] not in gaps] for i, row in grid.items()}
    wordy, first = _top_rows(grid, numbers, comments, used)
    if first is None:
        example = "".join(f", only rows like {rows[i][:8]}" for i in typical[-1:])
        raise InputError(f"it holds no rows of numbers{example}")

    title = _title_row(rows, wordy, first, width, used)
    body = [row for i, row in grid.items() if i >= first and i not in comments]
    # Where 1.200 means 1,200, cells are parted by semicolons, or by tabs with 950 among them.
    mixed = any(len({"." in cell for cell in columns[c] if is_number(cell)}) > 1 for c in numeric)
    points_may_group = delimiter == ";" or (delimiter == "\t" and mixed)
    typed = (row[c] for row in body[1:] or body for c in numeric)
    decimal = decimal or decimal_mark(typed, points_may_group)
    if header is False or (delimiter == " " and title is not None and len(rows[title]) > width):
        title = None  # words that spaces alone set apart may outnumber the columns
    elif title is None and (header or _is_header(body, numeric, decimal, gaps, first + 1)):
        title = first
    start = first if title is None else max([title, *wordy]) + 1

    titles = [] if title is None else [*map(tidy, rows[title])]
    if len(titles) == width - 1 > 0 and any(grid[i][-1] for i in typical):
        titles = ["", *titles]  # R writes no title above the row names
    if delimiter == " " and 0 < len(titles) < width and width - len(numeric) > 1:
        cause = f"line {title + 1} has {len(titles)} titles for {width} cells"  # type: ignore[operator]
        raise InputError(f"{cause}: text with spaces needs quotes, or commas or tabs between cells")
    width = max(width, len(titles))
    head = {i: row for i, row in rows.items() if i >= start and i not in comments}
    for i, row in head.items():
        if any(row[width:]) and i in holding:
            raise InputError(f"line {i + 1} has {len(row)} cells, and most have {width}")
    width = max([width, *(len(row) for i, row in rows.items() if i >= start)])
    cells = np.array([row + [""] * (width - len(row)) for row in head.values()], object)
    above = {f"line {i + 1}": "above the data" for i in rows if i < start and i != title}
    all_titles = titles + [""] * (width - len(titles)) if titles else None
    padded = any(f"{delimiter} " in line for line in lines)
    return Layout(delimiter, decimal, all_titles, start, cells.reshape(-1, width), above, padded)


def _top_rows(
    grid: Rows, numbers: Rows, comments: set[int], used: int
) -> tuple[list[int], int | None]:
    """The rows of words above the data (notes, titles, units), and the row after them.

    `numbers` holds what each row has in the columns of numbers, and `used` counts the columns.
    """
    wordy: list[int] = []
    first = None
    for i, row in grid.items():
        count = 0 if i in comments else sum(map(is_number, numbers[i]))
        # Below the titles, "about 5.1" is a faulty sample, and dashes are units or a rule.
        faulty = wordy and i not in comments and re.search(r"\d[.,]\d", " ".join(numbers[i]))
        dashes = wordy and re.fullmatch("[-:]+", "".join(row))
        if dashes or (numbers[i] and not count and not faulty):
            wordy, first = [*wordy, i], None
        elif numbers[i] and first is None:
            first = i
        if 0 < count == len(numbers[i]) and sum(map(bool, row)) >= min(used, 3):
            break  # plainly a sample, and not a note such as "Points,30"
    return wordy, first


def _title_row(rows: Rows, wordy: list[int], first: int, width: int, used: int) -> int | None:
    """Group names and units repeat more than titles do, and notes stand apart from the data."""

    def merit(i: int) -> tuple[int, bool, bool]:
        is_note = any(rows[i][width:]) or re.search(": |^sep=|^`", rows[i][0])
        touches = all(j in rows for j in range(i, first))
        return min(len(set(rows[i]) - {""}), used), not is_note, touches

    return max((i for i in wordy if sum(map(bool, rows[i])) > used / 2), key=merit, default=None)


def _delimiter(lines: list[str], decimal: str | None) -> str:
    """The first mark that cuts out numbers, and about as many lines as any other."""
    lines = [line[:2000] for line in lines]  # csv refuses a long line that the mark leaves whole
    scores = {}
    for mark in "\t;|, ":  # a comma comes late, since it may be a decimal mark
        rows = [
            row
            for row in split(lines[-10 * _TYPICAL_ROWS :], mark)
            if re.search(r"\d", "".join(row))
        ]
        cut = [row for row in rows[-_TYPICAL_ROWS:] if len(row) > 1]
        numbers = any(is_quantity(plain(cell)) for row in cut for cell in row)
        scores[mark] = len(cut) / len(rows[-_TYPICAL_ROWS:]) if numbers else 0
    typical = [line for line in lines if re.search(r"\d", line)][-_TYPICAL_ROWS:]
    uncut = sum(is_number(plain(line)) for line in typical) / max(len(typical), 1)
    pairs = uncut == 1 and not any("." in line for line in typical)
    if pairs and (decimal == "," or "," not in "".join(lines[:1])):
        scores[","] = 0  # one column with decimal commas
    best = max(uncut, *scores.values())
    return next((mark for mark, score in scores.items() if score > 0.75 * best), "\t")


def _is_header(
    rows: list[list[str]], numeric: list[int], decimal: str | None, gaps: set[str], line: int
) -> bool:
    """Whether a first row that holds numbers is titles, such as wavelengths, and not a sample."""
    first, *rest = rows[: _TYPICAL_ROWS + 1]
    usual_titles = {
        c
        for c, cell in enumerate(first)
        if (LABEL_TITLE.fullmatch(words(cell)) or IDENTIFIER_TITLE.fullmatch(words(cell)))
        and all(row[c] != cell for row in rest)
    }
    if usual_titles.intersection(numeric):
        return True
    numeric = [c for c in numeric if first[c] not in gaps]
    for cell in (first[c] for c in numeric if not is_number(first[c])):
        cause = f"line {line} mixes {cell!r} with numbers; mend it, unless it holds titles"
        raise InputError(cause, header=True)
    values = np.array(
        [[number(bare(r[c]), decimal or ".") for c in numeric] for r in (first, *rest)]
    )
    values[np.isinf(values)] = np.nan
    odd = _unlike_the_rest(values)
    counts = (values[0] == np.arange(len(numeric))).all()  # pandas' titles for unnamed columns
    by_chance = len(numeric) <= (8 if (values[1:] % 1 == 0).all(axis=1).any() else 2)
    corner = not first[0] and all(row[0] for row in rest)  # the empty title above an index
    if odd and (usual_titles or (counts and not by_chance) or (corner and _rises(values[0]))):
        return True
    if odd or usual_titles:
        cause = f"line {line} may be a sample or titles; say whether there is a header"
        raise InputError(cause, header=True)
    return False


def _rises(values: np.ndarray) -> np.ndarray:
    return np.asarray((np.diff(values) > 0).all(axis=-1))


def _unlike_the_rest(values: np.ndarray) -> bool:
    """Whether the first row is whole, evenly spaced or in order as few others are, or far off."""
    first, rest = values[0], values[1:][np.isfinite(values[1:]).any(axis=1)]
    if not len(rest) or not np.isfinite(first).all() or len(set(first)) < max(len(first), 2):
        return False
    rows = np.vstack([first, rest])
    whole = ~(rows % 1 > 0).any(axis=1)
    # Fewer cells than these fall into step or into order by chance.
    even = np.isclose(np.diff(rows), np.diff(rows)[:, :1]).all(axis=1) & (len(first) >= 3)
    ordered = (_rises(rows) | _rises(-rows)) & (len(first) >= 5)
    low, high = np.fmin.reduce(rows[1:]), np.fmax.reduce(rows[1:])
    far = len(rest) > 2 and ((first > 2 * high - low) | (first < 2 * low - high)).all()
    traits = np.array([whole, even, ordered])
    return bool(far or (traits[:, 0] & (traits[:, 1:].mean(axis=1) < 0.25)).any())

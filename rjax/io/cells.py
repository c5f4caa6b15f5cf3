"""What a cell of a table holds: a number as people write it, a gap, or a date."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import islice

from rjax.core.errors import InputError

TYPICAL_CELLS = 1000  # enough to tell what kind of cells a column holds
GAPS = {"", "?", ".", "-", "--", "---", "–", "—", "NA", "na", "N/A", "n/a", "n.a.", "<NA>"}
GAPS |= {"NaN", "nan", "NAN", "-nan", "NULL", "null", "None", "missing"}
GAPS |= {"#N/A", "#NA", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"}
_SYMBOLS = "%$€£¥"
_SIGN = re.compile(f" ?[<>{_SYMBOLS}] ?")
_NUMBER = {
    decimal: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}([{group} '’]\d{{3}})+)(\{decimal}\d*)?|\{decimal}\d+)"
        r"([eE][-+]?\d+)?|[-+]?(?i:inf|infinity)"
    )
    for decimal, group in (".,", ",.")
}
_QUANTITY = re.compile(
    rf"[-+<>=≤≥~≈({_SYMBOLS} ]*[.,]?\d+([.,'’ ]\d+)*([eE][-+]?\d+)?\.?( ?[^\d.,;|\t-]{{1,7}}[23]?)?"
)
DATE = re.compile(
    r"\d{1,4}([-./])\d\d?\1\d{1,4}([ T].*)?|\d\d?:\d\d.*|\d{4}[-/](\d\d|[QW]\d+)"
    r"|(19|20)\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?)?"
    r"|(\d\d?[-. ]*)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-., ]+\d[-\d:, ]*",
    re.IGNORECASE,
)


def tidy(cell: str) -> str:
    """A title, name or label, spelled one way."""
    return unicodedata.normalize("NFC", cell).strip()


def plain(cell: str) -> str:
    """A cell with ordinary digits, spaces and minus signs."""
    if cell.isascii():
        return cell.strip()
    return unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-").strip()


def number(cell: str, decimal: str) -> float:
    """The value of a plain cell, or NaN if it is not a number."""
    if not _NUMBER[decimal].fullmatch(cell):
        return float("nan")
    return float(re.sub("[, '’]" if decimal == "." else "[. '’]", "", cell).replace(",", "."))


def bare(cell: str) -> str:
    """A plain cell without a bound, a per cent sign or a currency."""
    return _SIGN.sub("", cell)


def is_number(cell: str) -> bool:
    """Whether a plain cell is a number, with either decimal mark."""
    return bool(_NUMBER["."].fullmatch(cell := bare(cell)) or _NUMBER[","].fullmatch(cell))


def is_quantity(cell: str) -> bool:
    """Whether a plain cell is a number, or one with a bound or a unit, such as <0.01 or 5 kg."""
    return is_number(cell) or bool(_QUANTITY.fullmatch(cell))


def decimal_mark(cells: Iterable[str], points_may_group: bool) -> str | None:
    """The mark that these plain cells show to be the decimal one, or None if they show none."""
    votes: Counter[str] = Counter()
    doubtful = None
    for cell in islice((bare(c) for c in cells if "," in c or "." in c), TYPICAL_CELLS):
        marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
        if len(marks) == 1:
            votes.update(marks)
        elif marks and ("," in cell or points_may_group):
            doubtful = cell
    if doubtful and not votes:
        raise InputError(
            f"the mark in {doubtful!r} may be decimal or may group thousands; say which mark, "
            "'.' or ',', is the decimal one",
            decimal="." if "," in doubtful and not points_may_group else ",",
        )
    return max(votes, key=votes.__getitem__, default=None)


def numbers(cells: list[str], decimal: str) -> list[float]:
    """Plain cells as values. A per cent sign or a currency is left out if all of them have it."""
    for symbol in _SYMBOLS:
        if all(symbol in cell for cell in cells):
            cells = [cell.replace(symbol, "").strip() for cell in cells]
    return [number(cell, decimal) for cell in cells]

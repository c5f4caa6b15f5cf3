"""Which rows at the ends of a table are totals, means or notes, by their names or their numbers."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from rjax.io import cells
from rjax.io.dataset import words

Statistic = Callable[[np.ndarray], float | np.floating]

_NAME = re.compile(
    r"(grand |overall |column |sub ?)?(totals?|sum|mean|average|avg|median|count|std ?(dev)?)"
    r"( n \d+)?"
)
_SHORT_NAME = re.compile(r"n|sd|sem?|cv|rsd|var|range|(min|max)(imum)?|25|50|75")  # or a sample's
_QUARTILES = [partial(np.quantile, q=q) for q in (0, 0.25, 0.5, 0.75, 1)]
_STATISTICS: list[Statistic] = [np.mean, np.sum, len, np.std, partial(np.std, ddof=1), *_QUARTILES]
_LONGEST_BLOCK = 12  # pandas' describe() gives 8 rows
_FEWEST_SAMPLES = 4  # fewer add up by chance
_BY_CHANCE = 1e-4  # a sample may lie as near the mean as a row of means does, but this seldom


def summary_rows(fields: list[np.ndarray], keep: np.ndarray, alone: np.ndarray) -> dict[int, str]:
    """Those of the rows to `keep` that are no samples, and why. Rows `alone` fill one cell."""
    rows, samples = np.flatnonzero(keep), keep.copy()
    numeric = [field for field in fields if field.dtype != object]
    tail = rows[1:][-_LONGEST_BLOCK:].tolist()
    found: dict[int, str] = {}

    def pairs(row: int, others: slice) -> Iterator[tuple[float, np.ndarray]]:
        """Each number of a row, with its column's numbers in the other samples."""
        for field in (field for field in numeric if np.isfinite(field[row])):
            column = field[others]
            used = samples[others] & np.isfinite(column)
            yield float(field[row]), column if used.all() else column[used]

    def gives(row: int, *statistics: Statistic) -> bool:
        return any(_matches(pairs(row, slice(row)), statistic) for statistic in statistics)

    def is_named(row: int, pattern: re.Pattern[str]) -> bool:
        named = (f for f in fields if f.dtype == object and pattern.fullmatch(words(f[row])))
        return any(np.count_nonzero(f == f[row]) == 1 for f in named)  # a class "average" recurs

    def follows_summary(row: int) -> bool:
        return any(r in found or is_named(r, _NAME) for r in range(row)[-_LONGEST_BLOCK:])

    for row in tail:
        above = partial(pairs, others=slice(row))
        if (
            _is_total(above(row))
            or _is_mean(above(row))
            or (follows_summary(row) and gives(row, *_STATISTICS))
            or (row < tail[-1] and gives(row, len) and _is_mean(above(row + 1)))
        ):
            found[row], samples[row] = "a summary", False
    for row in filter(samples.__getitem__, map(int, rows[:0:-1])):
        text = [f for f in fields if f.dtype == object and f[row]]
        if alone[row] and any(
            not cells.is_number(cells.plain(f[row])) and np.count_nonzero(f == f[row]) == 1
            for f in text
        ):
            found[row] = "a note"
        elif is_named(row, _NAME) or (
            is_named(row, _SHORT_NAME)
            and (
                follows_summary(row)
                or (is_named(row, re.compile(r"\D+")) and gives(row, *_STATISTICS))
            )
        ):
            found[row] = "a summary"
        else:
            break
        samples[row] = False
    if tail and _is_total(pairs(rows[0], slice(rows[0] + 1, None))):
        found[int(rows[0])] = "a summary"
    return found


def _rounding(value: float) -> float:
    """How far a value may lie from the one that was rounded to give it."""
    decimals = len(np.format_float_positional(value).partition(".")[2])
    return max(0.51 * 10.0**-decimals, 1e-6 * abs(value))


def _matches(pairs: Iterator[tuple[float, np.ndarray]], statistic: Statistic) -> bool:
    value = None
    for value, column in pairs:
        if len(column) < _FEWEST_SAMPLES or abs(float(statistic(column)) - value) > _rounding(
            value
        ):
            return False
    return value is not None


def _is_total(pairs: Iterator[tuple[float, np.ndarray]]) -> bool:
    sums = 0
    for value, column in pairs:
        if not np.isclose(column.sum(), value, rtol=2e-3, atol=0):
            return False
        sums += bool(value and np.count_nonzero(column) >= _FEWEST_SAMPLES)
    return sums > 1


def _is_mean(pairs: Iterator[tuple[float, np.ndarray]]) -> bool:
    """Whether each value is its column's mean, more closely than a sample's would be."""
    chance = 1.0
    for value, column in pairs:
        if not _matches(iter([(value, column)]), np.mean):
            return False
        if (abs(column - value) <= _rounding(value)).mean() < 0.1:  # a usual value proves nothing
            chance *= _rounding(value) / max(column.std(), _rounding(value))
    return chance < _BY_CHANCE

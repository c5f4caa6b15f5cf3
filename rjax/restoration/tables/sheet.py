"""A user's table as float64 numbers, and repaired cells put back into a copy of the original."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from rjax.core.checks import column_titles
from rjax.core.errors import InputError

_HUGE = 1e100  # stands in for infinity, which is a wrong value like any other


class Sheet(NamedTuple):
    """An array, a masked array or a DataFrame, with the columns of it that are examined."""

    source: Any
    used: ndarray  # their positions
    values: ndarray  # (n, len(used)), with NaN in the gaps

    @classmethod
    def of(cls, table: Any, wanted: tuple[str, ...] | None = None) -> "Sheet":
        """Take the columns of numbers, or those of a DataFrame that have the `wanted` titles."""
        keeps_kind = hasattr(table, "iloc") or np.ma.isMaskedArray(table)
        source: Any = table if keeps_kind else _array(table)
        if source.ndim != 2 or 0 in source.shape:
            raise InputError(f"a table must have shape (rows, columns), not {source.shape}")
        try:
            if hasattr(source, "iloc"):
                source = source.infer_objects()
                used = _used_columns(source, wanted)
                values = source.iloc[:, used].to_numpy(float, na_value=np.nan)
            else:
                used = np.arange(source.shape[1])
                values = np.ma.filled(source.astype(float, casting="same_kind"), np.nan)
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(f"the table must hold real numbers: {error}") from None
        return cls(source, used, np.ascontiguousarray(np.clip(values, -_HUGE, _HUGE)))

    @property
    def titles(self) -> tuple[str, ...] | None:
        """Those of the examined columns."""
        titles = column_titles(self.source)
        return titles and tuple(titles[j] for j in self.used)

    def widen(self, cells: ndarray) -> ndarray:
        """Figures for the examined columns, with zeros for the others."""
        wide = np.zeros(self.source.shape, cells.dtype)
        wide[:, self.used] = cells
        return wide

    def refilled(self, mask: ndarray, values: ndarray) -> Any:
        """A copy of the source, of the same kind and dtypes, with `values` under `mask`."""
        copy = self.source.copy()
        if not hasattr(copy, "iloc"):
            copy[mask] = _cast(values[mask], copy.dtype)
            return copy
        for j in np.flatnonzero(mask.any(0)):
            column = copy.iloc[:, self.used[j]].array.copy()
            dtype = getattr(column.dtype, "numpy_dtype", column.dtype)
            column[mask[:, j]] = _cast(values[mask[:, j], j], np.dtype(dtype))
            copy.isetitem(self.used[j], column)
        return copy


def _array(table: Any) -> ndarray:
    try:
        array = np.asarray(table)
        return array.astype(float) if array.dtype.kind in "OSUV" else array
    except (TypeError, ValueError) as error:
        raise InputError(f"the table must hold numbers, or be a DataFrame: {error}") from None


def _used_columns(frame: Any, wanted: tuple[str, ...] | None) -> ndarray:
    titles = column_titles(frame)
    if wanted is None or titles is None or titles == wanted:
        used = np.flatnonzero([dtype.kind in "biuf" for dtype in frame.dtypes])
        if not len(used):
            raise InputError("the table has no column of numbers")
        return used
    counts = Counter(titles)
    if missing := [title for title in wanted if not counts[title]]:
        raise InputError(f"the table lacks the reference's columns {missing}")
    if repeated := [title for title in wanted if counts[title] > 1]:
        raise InputError(f"columns are matched by title, but several are called {repeated[0]!r}")
    return np.array([titles.index(title) for title in wanted])


def _cast(values: ndarray, dtype: np.dtype) -> ndarray:
    if dtype.kind in "iu":
        values = np.clip(np.round(values), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values > 0.5 if dtype.kind == "b" else values.astype(dtype)

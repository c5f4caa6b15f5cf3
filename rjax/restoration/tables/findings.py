"""What `fit_repair`, `outliers` and `repair` do with a table."""

from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import jax
import numpy as np
from jax.typing import ArrayLike
from numpy import ndarray

from rjax.core import checks
from rjax.core.errors import InputError
from rjax.restoration.results import Outliers, Repair
from rjax.restoration.tables.reference import TableReference, Training, assess, fit_reference
from rjax.restoration.tables.sheet import Sheet

_FALSE_ALARMS = 0.01
_LEAST_ROWS = 5


class Findings(NamedTuple):
    """The fields of `Outliers` and `Repair` for a table. Cells cover all its columns.

    They are NumPy arrays, but for a traced call's.
    """

    data: Any
    mask: Any
    gaps: Any
    probability: Any
    residual: Any
    score: Any
    flagged: Any
    lost: Any
    columns: tuple[str, ...] | None = None

    def as_outliers(self) -> Outliers:
        """A gap is no fault of its row, so only wrong cells are marked."""
        wrong, probability = self.mask & ~self.gaps, self.probability * ~self.gaps
        return Outliers(
            self.score, self.flagged, self.residual, wrong, probability, columns=self.columns
        )

    def as_repair(self) -> Repair:
        """Gaps and wrong cells are both marked."""
        fields = self.data, self.mask, self.probability, self.score, self.flagged, self.lost
        return Repair(*fields, gaps=self.gaps, columns=self.columns)


def takes(data: ArrayLike, model: object = None) -> bool:
    """Whether a call is about a table: its reference says so, or else the data's shape."""
    return len(np.shape(data)) == 2 if model is None else isinstance(model, TableReference)


def learn(
    table: ArrayLike, *, mask: ArrayLike | None = None, false_alarms: float | None = None
) -> TableReference:
    """Fit a reference. The cells under `mask` count as gaps."""
    if checks.is_traced((table, mask)):
        raise TypeError("a table's reference has no fixed size, so fit it outside jit and vmap")
    sheet = Sheet.of(table)
    reference, _ = _fit(_masked(sheet, mask), _share(false_alarms, None))
    return replace(reference, columns=sheet.titles)


def examine(
    table: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    model: TableReference | None = None,
    false_alarms: float | None = None,
) -> Findings:
    """Judge rows against `model`, or each other. With a `mask`, no other cell is taken as wrong."""
    if checks.is_traced((table, mask, model, false_alarms)):
        return _on_the_host(table, mask, model, false_alarms)
    sheet, share = (
        Sheet.of(table, None if model is None else model.columns),
        _share(false_alarms, model),
    )
    values, training = _masked(sheet, mask), None
    if model is None:
        model, training = _fit(values, share)
    elif values.shape[1] != len(model.steps):
        raise InputError(f"the reference is for {len(model.steps)} columns, not {values.shape[1]}")
    found = assess(jax.tree.map(np.asarray, model), values, share, training, seek=mask is None)

    gaps = np.isnan(values) & ~np.isnan(found.expected)
    changed = gaps | found.wrong
    return Findings(
        sheet.refilled(changed, found.expected),
        sheet.widen(changed),
        sheet.widen(gaps),
        sheet.widen(np.where(gaps, 1, found.probability)),
        sheet.widen(np.nan_to_num(sheet.values - found.expected)),
        found.score,
        found.score > 1,
        found.lost,
        columns=checks.column_titles(table),
    )


def _fit(values: ndarray, share: float) -> tuple[TableReference, Training]:
    rows = int(np.sum(~np.isnan(values).all(1)))
    checks.count(
        rows, "the number of rows", least=_LEAST_ROWS, limit="each is judged by the others"
    )
    return fit_reference(values, share)


def _share(false_alarms: float | None, model: TableReference | None) -> float:
    if false_alarms is None:
        return _FALSE_ALARMS if model is None else model.false_alarms
    return float(checks.number(false_alarms, "false_alarms", float, positive=True, most=0.5))


def _masked(sheet: Sheet, mask: ArrayLike | None) -> ndarray:
    if mask is None:
        return sheet.values
    known = np.asarray(checks.mask(mask, "mask", sheet.source.shape))
    return np.where(known[:, sheet.used], np.nan, sheet.values)


def _on_the_host(table: Any, mask: Any, model: Any, false_alarms: Any) -> Findings:
    """`examine` from within a traced program. Members of a `vmap` run in turn."""
    table = checks.floats(table, "the table", finite=False)
    if checks.is_traced(model):
        raise TypeError("a table's reference is in float64: close over it, and do not trace it")
    cells, rows = (
        jax.ShapeDtypeStruct(shape, table.dtype) for shape in (table.shape, (len(table),))
    )
    cell_flags, row_flags = cells.update(dtype=bool), rows.update(dtype=bool)
    like = Findings(cells, cell_flags, cell_flags, cells, cells, rows, row_flags, row_flags)

    def run(*arrays: Any) -> Findings:
        table, mask, share = jax.tree.map(np.asarray, arrays)
        found = examine(table, mask=mask, model=model, false_alarms=share)
        return jax.tree.map(lambda new, old: new.astype(old.dtype), found, like)

    def refuse(*_: object) -> NoReturn:
        raise TypeError("a table's repair has no derivative: apply jax.lax.stop_gradient to it")

    call = jax.custom_jvp(lambda *xs: jax.pure_callback(run, like, *xs, vmap_method="sequential"))
    call.defjvp(refuse)
    return call(table, mask, false_alarms)

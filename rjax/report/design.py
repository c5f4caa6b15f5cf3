"""The design of an experiment, read from its table: what was compared, and under which conditions.

A setting is an *option* if it belongs to some methods, and then joins their labels. It is a
*condition* if all methods share it, and then methods are only ever compared at one value of it.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from rjax.core.errors import InputError
from rjax.sweeps import columns

Better = Literal["higher", "lower"]

_ALWAYS_OPTIONS = ("s", "repair", "select")
_ALWAYS_SHOWN = ("noise", "k")
_PER_CENT = ("accuracy", "cluster_accuracy")
# Columns that reports add. A condition of the same name gets an underscore after it.
_OURS = ("mean", "sd", "n", "difference", "p", "rank", "own", "theirs", "text", "mark", "place")
_TITLES = {
    "arce": "ARCE",
    "test_arce": "test ARCE",
    "psnr": "PSNR (dB)",
    "test_psnr": "test PSNR (dB)",
    "nmi": "NMI",
    "s": "S",
}


class Design(NamedTuple):
    """A table's rows with labels in `method`, in the order of display, and its columns' roles."""

    rows: pd.DataFrame
    conditions: list[str]
    repeats: list[str]


def label(table: pd.DataFrame, without: Sequence[str] = ()) -> pd.Series:
    """Name each row by its method and that method's options.

    Args:
        table: A sweep's table.
        without: Options to leave out of the names.

    Returns:
        A name for each row, as tests, tables and figures show it.

    Example:
        >>> import pandas as pd, rjax
        >>> table = pd.DataFrame({"method": ["2DPCA", "GC2DPCA"], "s": [None, 0.5], "k": 10})
        >>> rjax.report.label(table).tolist()
        ['2DPCA', 'GC2DPCA s=0.5']
    """
    rows = tidy(table)
    options, _ = _roles(rows)
    return _labels(rows, [name for name in options if name not in without]).set_axis(table.index)


def design_of(table: pd.DataFrame, metric: str, axes: Sequence[str] = ()) -> Design:
    """Read a table's design, and refuse repeated rows. The `axes` become the last conditions."""
    rows = tidy(table)
    if metric not in rows or rows[metric].dtype.kind not in "biuf":
        raise InputError(f"metric must be a numeric column of the table, not {metric!r}")
    for name in axes:
        if name not in rows or name == "method":
            raise InputError(f"the table has no setting {name!r}")
    options, conditions = _roles(rows, but=[metric, *axes])
    conditions += axes
    repeats = [name for name in columns.REPEATS if name in rows and name not in axes]
    rows = rows.assign(method=_labels(rows, options), **{metric: rows[metric].astype(float)})
    keys = ["method", *conditions]
    _refuse_repeats(rows, keys, repeats)
    order = np.lexsort([positions(rows[name]) for name in reversed(keys)])
    renamed = {name: f"{name}_" for name in conditions if name in _OURS}
    conditions = [renamed.get(name, name) for name in conditions]
    return Design(rows.iloc[order].rename(columns=renamed), conditions, repeats)


def grouped(rows: pd.DataFrame, by: Sequence[str]) -> list[tuple[dict[str, object], pd.DataFrame]]:
    """The rows at each combination of values, in their order. A gap is a value like any other."""
    if not by:
        return [({}, rows)]
    groups = rows.groupby(list(by), sort=False, dropna=False)
    return [(dict(zip(by, values, strict=True)), group) for values, group in groups]


def positions(values: pd.Series) -> np.ndarray:
    """Each value's place in the order of display: numbers rising, then text as it first appears."""
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    sizes = [v if isinstance(v, int | float) and pd.notna(v) else np.inf for v in distinct.tolist()]
    return np.argsort(np.argsort(sizes, kind="stable"))[codes]


def sign_of_better(metric: str, better: Better | None) -> int:
    """1 where a higher value is better, and -1 where a lower one is."""
    if better is None and metric in columns.MEASURES:
        return -1 if metric in columns.LOWER_IS_BETTER else 1
    if better not in ("higher", "lower"):
        raise InputError(f"say whether a 'higher' or 'lower' {metric} is better", better="lower")
    return 1 if better == "higher" else -1


def display_factor(metric: str) -> int:
    """100 for a share that papers give in per cent."""
    return 100 if metric in _PER_CENT else 1


def title(column: str) -> str:
    """A column's name as a heading."""
    return _TITLES.get(column, str(column).replace("_", " ").strip())


def text_of(value: object) -> str:
    """A setting's value, as briefly as is exact. Binary rounding, of float32 too, is not shown."""
    if pd.isna(value):
        return ""
    return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)


def describe(settings: dict[str, object]) -> str:
    """Values of conditions as a heading: "ORL, occluded, k = 10"."""
    parts = [
        text_of(value)
        if name in ("dataset", "noise", "method")
        else f"{title(name)} = {text_of(value)}"
        for name, value in settings.items()
        if pd.notna(value) and (name, value) != ("k", columns.CHOSEN_K)
    ]
    return ", ".join(parts)


def as_list(names: str | Iterable[str]) -> list[str]:
    """One column's name, or several."""
    return [names] if isinstance(names, str) else list(names)


def tidy(table: pd.DataFrame) -> pd.DataFrame:
    """Undo what `pd.concat(names=...)` and a CSV file do to a table."""
    named = [name for name in table.index.names if name is not None and name not in table]
    rows = (table.reset_index(named) if named else table).reset_index(drop=True)
    if "method" not in rows or rows.empty:
        raise InputError("the table must have a column 'method' and at least one row")
    rows = rows.drop(columns=rows.filter(regex=r"^(Unnamed: \d+|index)$").columns)
    for name in columns.settings(rows):
        if name == "k" or rows[name].dtype.kind == "O":
            codes, distinct = pd.factorize(rows[name])
            values = np.array([*map(_as_number, distinct), np.nan], object)  # a gap's code is -1
            rows[name] = pd.Series(values[codes]).infer_objects()
    return rows


def _as_number(value: object) -> object:
    """Beside "5x3" or "auto", a CSV file's "5" and "5.0" are the number 5."""
    if not re.fullmatch(r"-?(0|[1-9]\d*)(\.\d*[1-9]|\.0)?(e-\d\d)?", str(value)):
        return value
    number = float(str(value))
    return int(number) if number.is_integer() else number


def _roles(rows: pd.DataFrame, but: Sequence[str] = ()) -> tuple[list[str], list[str]]:
    """The options, and the conditions that are worth showing."""
    settings = [
        name
        for name in columns.settings(rows)
        if name not in ("method", *but) and rows[name].notna().any()
    ]
    others = [n for n in settings if n not in columns.CONDITIONS and not _is_measured(rows, n)]
    shared = sorted(name for name in others if _is_shared(rows, name))
    order = ["dataset", *shared, *(n for n in columns.CONDITIONS if n not in ("dataset", "k")), "k"]
    conditions = [
        name
        for name in order
        if name in settings and (name in _ALWAYS_SHOWN or rows[name].nunique(dropna=False) > 1)
    ]
    return [name for name in others if name not in shared], conditions


def _is_measured(rows: pd.DataFrame, name: str) -> bool:
    """Whether a column that the table does not declare holds results, such as 1 - accuracy."""
    if name in _ALWAYS_OPTIONS or rows[name].dtype.kind not in "iuf":
        return False
    order = list(rows.columns)
    if "test_arce" in order and "converged" in order and "trial" not in order:
        # Format 1 declared no measure of the user's, but put them all here.
        between = order[order.index("test_arce") : order.index("converged")]
        if between[:2] == ["test_arce", "accuracy"] and name in between:
            return True
    # A setting's values come back in every run, while results change from one run to the next.
    runs = [column for column in (*columns.CONDITIONS, *columns.REPEATS) if column in rows]
    for _, own in grouped(rows[rows[name].notna()], ["method"]):
        counts = own[name].value_counts()
        if runs and counts.min() == 1:
            fullest = own.groupby(runs, dropna=False)[name].nunique().max()
            if fullest < len(counts):
                return True
    return False


def _is_shared(rows: pd.DataFrame, name: str) -> bool:
    """Whether every method has this setting, and at some value meets another method."""
    present = rows[rows[name].notna()]
    everyone = present["method"].nunique() == rows["method"].nunique()
    meet = present.groupby(name, sort=False)["method"].nunique().max() > 1
    return name not in _ALWAYS_OPTIONS and everyone and meet


def _labels(rows: pd.DataFrame, options: list[str]) -> pd.Series:
    names = rows["method"].astype(object).map(text_of)
    for option in options:
        if option == "repair" or (option == "select" and not _tells_apart(rows, option)):
            continue
        values = rows[option].astype(object)
        texts = values.map(text_of)
        if texts.nunique() < values.nunique(dropna=False):
            texts = values.map(str)  # close values must not share a label
        names = names.where(values.isna(), names + f" {option}=" + texts)
    if "repair" in options:
        names = names.where(~rows["repair"].isin([True, "True"]), names + " after repair")
    return names


def _tells_apart(rows: pd.DataFrame, option: str) -> bool:
    return rows.groupby("method", sort=False)[option].nunique(dropna=False).max() > 1


def _refuse_repeats(rows: pd.DataFrame, keys: list[str], repeats: list[str]) -> None:
    again = rows[rows.duplicated([*keys, *repeats])]
    if len(again):
        raise InputError(
            f"the table holds {describe(again.iloc[0][[*keys, *repeats]].to_dict())} more than "
            "once: drop the copies, or add a text column, such as dataset, that tells them apart"
        )
    if "fold" in repeats:
        for settings, group in grouped(rows, keys):
            if group["fold"].isna().nunique() > 1:
                raise InputError(
                    f"the table mixes cross-validation with other splits for {describe(settings)}: "
                    "add a text column that tells them apart"
                )

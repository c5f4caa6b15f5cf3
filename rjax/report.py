"""Summaries, tests and text renderings of a sweep's table."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rjax.core.errors import InputError

__all__ = ["label", "paired_tests", "summarise", "to_csv", "to_latex", "to_markdown", "wide"]

_LATEX = {c: "\\" + c for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
}


def label(table: pd.DataFrame, without: Sequence[str] = ()) -> pd.Series:
    """For each row, its method's name and options: "GC2DPCA s=0.5"."""
    options = [
        c
        for c in table.columns[: table.columns.get_loc("k")]
        if c not in ("method", "noise", *without)
    ]

    def describe(row: pd.Series) -> str:
        values = {name: row[name] for name in options if name != "repair" and pd.notna(row[name])}
        parts = [
            f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in values.items()
        ]
        return " ".join(
            [row.method, *parts, *["after repair"] * bool("repair" in options and row["repair"])]
        )

    return table.apply(describe, axis=1)


def summarise(table: pd.DataFrame, metric: str = "accuracy") -> pd.DataFrame:
    """The `mean`, `sd` and count `n` of a metric over seeds and folds, by method, noise and k."""
    groups = _labelled(table, metric).groupby(["method", *_conditions(table)], sort=False)[metric]
    return groups.agg(mean="mean", sd="std", n="count").reset_index()


def wide(table: pd.DataFrame, metric: str = "accuracy", digits: int | None = None) -> pd.DataFrame:
    """Cells of "mean ± s.d.", a row per k and a column per method. Accuracy is in per cent."""
    summary, factor = summarise(table, metric), 100 if metric == "accuracy" else 1
    if digits is None:
        size = factor * summary["mean"].abs().max()
        digits = max(1, 2 - int(np.floor(np.log10(size)))) if 0 < size < 10 else 1
    summary["cell"] = [
        "" if n == 0 else f"{factor * mean:.{digits}f}" + f" ± {factor * sd:.{digits}f}" * (n > 1)
        for mean, sd, n in zip(summary["mean"], summary.sd, summary.n, strict=True)
    ]
    cells = summary.pivot(index=_conditions(table), columns="method", values="cell")
    return cells[summary.method.unique()].fillna("").rename_axis(columns=None).reset_index()


def paired_tests(table: pd.DataFrame, against: str, metric: str = "accuracy") -> pd.DataFrame:
    """Paired t-tests of every method against one, at each noise and k, with Holm's correction.

    `against` is a label such as "GC2DPCA s=1". Pairs share a seed and fold. Splits of one data set
    overlap, so a p-value speaks of that data set only.
    """
    from scipy import stats

    rows, conditions = _labelled(table, metric), _conditions(table)
    if against not in set(rows.method):
        raise InputError(f"against must be one of {list(rows.method.unique())}, not {against!r}")
    pairing = conditions + [c for c in ("seed", "fold") if c in table]
    pairs = rows[rows.method != against].merge(
        rows[rows.method == against], on=pairing, suffixes=("", "_0")
    )
    pairs["difference"] = pairs[metric] - pairs[f"{metric}_0"]
    groups = pairs.groupby(["method", *conditions], sort=False).difference
    tests = groups.agg(difference="mean", error="sem", n="count").reset_index()
    t = (tests.difference.abs() / tests.pop("error")).mask(
        (tests.difference == 0) & (tests.n > 1), 0
    )
    tests["p"] = 2 * stats.t.sf(t, tests.n - 1)
    rising = tests.p.dropna().sort_values()
    tests["p_holm"] = (rising * np.arange(len(rising), 0, -1)).cummax().clip(upper=1)
    return tests


def to_markdown(frame: pd.DataFrame) -> str:
    """A Markdown table, in which text stays text."""
    head, *body = _texts(frame, lambda text: re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", text))
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *body])


def to_latex(frame: pd.DataFrame) -> str:
    """A LaTeX `tabular`, in which text stays text."""
    head, *body = (
        " & ".join(row) + r" \\"
        for row in _texts(frame, lambda text: text.translate(str.maketrans(_LATEX)))
    )
    columns = "l" + "r" * (frame.shape[1] - 1)
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{columns}}}",
            r"\hline",
            head,
            r"\hline",
            *body,
            r"\hline",
            r"\end{tabular}",
            "",
        ]
    )


def to_csv(frame: pd.DataFrame, header: bool = True) -> str:
    """CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(value: Any) -> Any:
        risky = isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value)
        return f"'{value}" if risky and not re.fullmatch(r"-[\d.]+( ± [\d.]+)?", value) else value

    frame = frame.apply(lambda column: column if column.dtype.kind in "biuf" else column.map(inert))
    return (
        frame.rename(columns=inert)
        .to_csv(index=False, header=header, lineterminator="\r\n")
        .replace("\r\n", "\n")
    )


def _labelled(table: pd.DataFrame, metric: str) -> pd.DataFrame:
    if metric not in table or table[metric].dtype.kind not in "biuf":
        raise InputError(f"metric must be a numeric column of the table, not {metric!r}")
    return table.assign(method=label(table))


def _conditions(table: pd.DataFrame) -> list[str]:
    return [column for column in ("noise", "k") if column in table]


def _texts(frame: pd.DataFrame, escape: Callable[[str], str]) -> list[list[str]]:
    def text(value: Any) -> str:
        plain = "" if pd.isna(value) else f"{value:.4g}" if isinstance(value, float) else str(value)
        return escape(" ".join(plain.split()))

    return [
        [text(value) for value in row] for row in [frame.columns, *frame.itertuples(index=False)]
    ]

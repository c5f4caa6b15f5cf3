"""Tables of mean ± s.d., laid out as papers print them."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from rjax.core.errors import InputError
from rjax.report.design import (
    Better,
    Design,
    describe,
    design_of,
    display_factor,
    grouped,
    sign_of_better,
    text_of,
    title,
)
from rjax.report.formats import Cell, PaperTable
from rjax.report.significance import paired_tests
from rjax.report.summaries import by_condition, summary_of
from rjax.sweeps import columns

_CHOSEN_K = columns.CHOSEN + "k"


def wide(table: pd.DataFrame, metric: str = "accuracy", digits: int | None = None) -> pd.DataFrame:
    """Lay a measure out as "mean ± s.d.", with a row per condition and a column per method.

    Accuracy is in per cent. Where k was chosen, its most frequent value follows in brackets.

    Args:
        table: A sweep's table.
        metric: The column to show.
        digits: Decimal places; by default at least one, and three significant digits.

    Returns:
        The conditions, then a column of text for each method.

    Example:
        >>> import pandas as pd, rjax
        >>> table = pd.DataFrame({"method": [*"aabb"], "k": 5, "seed": [0, 1, 0, 1]})
        >>> rjax.report.wide(table.assign(accuracy=[0.80, 0.82, 0.90, 0.94]))
           k           a           b
        0  5  81.0 ± 1.4  92.0 ± 2.8
    """
    design = design_of(table, metric)
    summary = _with_texts(design, metric, digits)
    names = list(summary["method"].unique())
    rows = []
    for settings, group in by_condition(summary, design.conditions):
        texts = dict(zip(group["method"], group["text"], strict=True))
        rows.append([*settings.values(), *(texts.get(name, "") for name in names)])
    return pd.DataFrame(rows, columns=[*design.conditions, *names])


def paper_table(
    table: pd.DataFrame,
    metric: str = "accuracy",
    *,
    methods: Literal["columns", "rows"] = "columns",
    against: str | None = None,
    family: str | Sequence[str] = (),
    test_ratio: float | None = None,
    level: float = 0.05,
    better: Better | None = None,
    digits: int | None = None,
) -> PaperTable:
    """Make a table for a paper: the cells of `wide`, the best in bold, and significance marks.

    Args:
        table: A sweep's table.
        metric: The column to show.
        methods: Whether each method has a column or a row.
        against: A method's label. Results that are significantly higher or lower than its own, by
            `paired_tests` with Holm's correction, are marked ↑ or ↓.
        family: As for `paired_tests`.
        test_ratio: As for `paired_tests`.
        level: The significance level.
        better: "higher" or "lower", for a measure of your own.
        digits: Decimal places, as for `wide`. Means that tie at these are all bold.

    Returns:
        The table, which shows itself in a notebook. `to_latex` and `to_markdown` write it.

    Example:
        >>> import pandas as pd, rjax
        >>> table = pd.DataFrame({"method": [*"aabb"], "k": [5, 10, 5, 10], "arce": [9, 5, 8, 6]})
        >>> print(rjax.report.to_markdown(rjax.report.paper_table(table, "arce", methods="rows")))
        | method | k = 5 | k = 10 |
        | --- | --- | --- |
        | a | 9.00 | **5.00** |
        | b | **8.00** | 6.00 |
    """
    if methods not in ("columns", "rows"):
        raise InputError(f"methods must be 'columns' or 'rows', not {methods!r}")
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, not {level!r}")
    design, sign = design_of(table, metric), sign_of_better(metric, better)
    summary = _with_texts(design, metric, digits).assign(mark="")
    varying = [name for name in design.conditions if summary[name].nunique(dropna=False) > 1]
    caption = _caption(design, summary, metric, varying)
    if against is not None:
        tests = paired_tests(table, against, metric, family=family, test_ratio=test_ratio)
        summary["mark"] = _marks(summary, tests, ["method", *design.conditions], level)
        caption += (
            f" ↑ and ↓ mark results significantly higher and lower than those of {against} "
            f"(corrected paired t-test with Holm's correction, p < {level:g})."
        )

    names = list(summary["method"].unique())
    conditions, results = [], []
    for settings, group in by_condition(summary, varying):
        scores = sign * group["shown"]
        marked = zip(group["text"], scores == scores.max(), group["mark"], strict=True)
        cells = dict(zip(group["method"], map(Cell._make, marked), strict=True))
        conditions.append(settings)
        results.append([cells.get(name, Cell("")) for name in names])

    if methods == "columns":
        labels = [[Cell(text_of(value)) for value in settings.values()] for settings in conditions]
        body = [start + rest for start, rest in zip(labels, results, strict=True)]
        return PaperTable([[*map(title, varying), *names]], body, len(varying), caption)
    header = [["", *(describe({name: one[name]}) for one in conditions)] for name in varying]
    header = header or [["", title(metric)]]
    header[-1][0] = "method"
    body = [[Cell(name), *cells] for name, *cells in zip(names, *results, strict=True)]
    return PaperTable(header, body, 1, caption)


def decimal_places(values: pd.Series) -> int:
    """Enough for three significant digits of the largest value, and at least one."""
    size = values[np.isfinite(values)].abs().max()
    return 2 - math.floor(math.log10(size)) if 0 < size < 10 else 1


def _with_texts(design: Design, metric: str, digits: int | None) -> pd.DataFrame:
    """The summary, with each cell's `text` and the mean as `shown` there."""
    summary, factor = summary_of(design, metric), display_factor(metric)
    summary = summary.assign(text="", shown=math.nan)
    # Errors on two data sets can differ by orders of magnitude.
    for _, part in grouped(
        summary[summary["n"] > 0], list(summary.columns.intersection(["dataset"]))
    ):
        places = decimal_places(factor * part["mean"]) if digits is None else digits
        means = [f"{factor * mean:.{places}f}" for mean in part["mean"]]
        spreads = ["" if pd.isna(sd) else f" ± {factor * sd:.{places}f}" for sd in part["sd"]]
        summary.loc[part.index, "text"] = [m + s for m, s in zip(means, spreads, strict=True)]
        summary.loc[part.index, "shown"] = [float(mean) for mean in means]
    if _CHOSEN_K in design.rows:
        groups = grouped(design.rows, ["method", *design.conditions])
        summary["text"] += [
            _usual_k(group[_CHOSEN_K][group[metric].notna()]) for _, group in groups
        ]
    return summary


def _usual_k(chosen: pd.Series) -> str:
    counts = chosen.value_counts(sort=False)
    return f" ({text_of(counts.idxmax())})" if len(counts) else ""


def _marks(summary: pd.DataFrame, tests: pd.DataFrame, keys: list[str], level: float) -> np.ndarray:
    both = (
        summary[keys].astype(object).merge(tests.astype(dict.fromkeys(keys, object)), "left", keys)
    )
    return np.where(both["p_holm"] < level, np.where(both["difference"] > 0, "↑", "↓"), "")


def _caption(design: Design, summary: pd.DataFrame, metric: str, varying: list[str]) -> str:
    fixed = describe({c: summary[c].iloc[0] for c in design.conditions if c not in varying})
    name = title(metric)
    text = name[0].upper() + name[1:] + (" in per cent" if display_factor(metric) == 100 else "")
    if fixed:
        text += f" ({fixed})"
    counts = summary["n"][summary["n"] > 0]
    if counts.max() > 1:
        runs = " to ".join(map(str, sorted({counts.min(), counts.max()})))
        text += f": mean ± s.d. of {runs} runs"
    if _CHOSEN_K in design.rows:
        text += ", with the chosen k in brackets"
    return text + ". The best is in bold."

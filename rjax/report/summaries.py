"""A measure's mean and spread for each method and condition."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rjax.report.design import (
    Better,
    Design,
    as_list,
    design_of,
    grouped,
    positions,
    sign_of_better,
    tidy,
)
from rjax.sweeps import columns

# Values that agree this far differ only by the rounding of float32.
_SIGNIFICANT_DIGITS = 6


def summarise(table: pd.DataFrame, metric: str = "accuracy") -> pd.DataFrame:
    """Average a measure over seeds and folds, for each method and condition.

    A condition is a setting that the methods share, such as the data set, the noise or k. Failed
    fits are left out, and seeds that repeat the same samples and result count once.

    Args:
        table: A sweep's table, or several joined by `pd.concat`.
        metric: The column to average.

    Returns:
        A row per method and condition, with the `mean`, the standard deviation `sd` and the number
        `n` of runs.

    Example:
        >>> import pandas as pd, rjax
        >>> table = pd.DataFrame({"method": "pca", "k": 5, "seed": [0, 1, 2], "arce": [4, 5, 6]})
        >>> rjax.report.summarise(table, "arce")
          method  k  mean   sd  n
        0    pca  5   5.0  1.0  3
    """
    return summary_of(design_of(table, metric), metric)


def at_best(
    table: pd.DataFrame,
    metric: str = "accuracy",
    *,
    over: str | Sequence[str] = "k",
    better: Better | None = None,
) -> pd.DataFrame:
    """Keep each method's rows at its best k, for the papers' "best accuracy (k)" tables.

    The choice is made on the very results that are then reported, which flatters every method, and
    most of all those with many values to choose from. `sweep(select=...)` chooses fairly.

    Args:
        table: A sweep's table.
        metric: The measure whose mean decides.
        over: The setting to choose, or several, such as `["k", "s"]`.
        better: "higher" or "lower", for a measure of your own.

    Returns:
        A table like a sweep's, with the choice in `chosen_k`, or `chosen_` and the option's name.
        It is empty where all values do equally well, as for the raw samples.

    Example:
        >>> import pandas as pd, rjax
        >>> table = pd.DataFrame({"method": "pca", "k": [5, 10], "accuracy": [0.9, 0.8]})
        >>> rjax.report.at_best(table)
          method       k  accuracy  chosen_k
        0    pca  chosen       0.9         5
    """
    over, sign = as_list(over), sign_of_better(metric, better)
    rows, conditions, _ = design_of(table, metric, over)
    kept, indifferent = [], []
    for _, own in grouped(rows, ["method", *conditions[: -len(over)]]):
        candidates = [group for _, group in grouped(own, conditions[-len(over) :])]
        means = np.array([sign * group[metric].mean() for group in candidates])
        kept.append(candidates[np.argmax(np.where(np.isnan(means), -np.inf, means))])
        if len(means) > 1 and (means == means[0]).all():
            indifferent += list(own.index)
    best = tidy(table).loc[pd.concat(kept).index.sort_values()].copy()
    for name in over:
        values, chosen = best[name].mask(best.index.isin(indifferent)), columns.CHOSEN + name
        if chosen in best:  # the sweep has already chosen for some methods
            values = values.where(best[chosen].isna(), best[chosen])
        best[chosen] = values
        best[name] = columns.CHOSEN_K if name == "k" else np.nan
    return best.reset_index(drop=True)


def summary_of(design: Design, metric: str) -> pd.DataFrame:
    """What `summarise` returns, for a design that is already read."""
    keys = ["method", *design.conditions]
    rows = without_copies(design.rows, keys, [metric])
    groups = rows.groupby(keys, sort=False, dropna=False)[metric]
    return groups.agg(mean="mean", sd="std", n="count").reset_index()


def by_condition(
    summary: pd.DataFrame, conditions: list[str]
) -> list[tuple[dict[str, object], pd.DataFrame]]:
    """A summary's rows under each combination of conditions, in the order of display."""
    if conditions:
        summary = summary.iloc[np.lexsort([positions(summary[c]) for c in reversed(conditions)])]
    return grouped(summary, conditions)


def without_copies(rows: pd.DataFrame, keys: list[str], measures: list[str]) -> pd.DataFrame:
    """Count once the runs of one setting that saw the same samples and gave the same result."""
    if "trial" not in rows:
        return rows
    compared = rows[[*keys, "trial"]].assign(**{name: rounded(rows[name]) for name in measures})
    return rows[~compared.duplicated() | rows["trial"].isna()]


def rounded(values: pd.Series) -> pd.Series:
    """The values without the digits that rounding decides."""
    return values.map(lambda value: float(f"{value:.{_SIGNIFICANT_DIGITS}g}"))

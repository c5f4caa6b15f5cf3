"""Whether a difference between methods is more than chance: on one data set, and across several."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rjax.core.errors import InputError
from rjax.report.design import (
    Better,
    Design,
    as_list,
    describe,
    design_of,
    grouped,
    sign_of_better,
)
from rjax.report.summaries import rounded, summary_of, without_copies

_ROUNDING = 1e-6  # of float32 results, relative to their size
_HALVES = 1.0  # the test ratio assumed where a table has no sizes: the papers split ORL in halves
# Where small test sets are reused, the published test finds up to 13% of equivalent 1-NN
# classifiers different at 0.05. This many degrees of freedom brought that to about 6%.
_SMALL_TEST_RATIO = 0.3
_CALIBRATED_DF = 6


def paired_tests(
    table: pd.DataFrame,
    against: str,
    metric: str = "accuracy",
    *,
    family: str | Sequence[str] = (),
    test_ratio: float | None = None,
) -> pd.DataFrame:
    r"""Test every method against one, under each condition, allowing for overlapping splits.

    Runs are paired by every condition, the seed and the fold. Splits of one data set share most of
    their samples, so a plain t-test finds a difference between equivalent methods once it has
    enough seeds. This is the corrected test: for $n$ differences $d$ with variance $s^2$,

    $$
    t = \frac{\bar d}{s \sqrt{1/n + n_\text{test} / n_\text{train}}},
    $$

    with $n - 1$ degrees of freedom. That is still too eager for nearest-neighbour accuracy where
    small test sets (a ratio under 0.3) reuse samples, as in repeated 10-fold cross-validation.
    There we allow at most 6 degrees of freedom, a limit of our own that was set by simulation.

    Seeds that are copies of each other count once. Where one pair is left, or the difference never
    varies, there is no test and `p` is NaN.

    Args:
        table: A sweep's table, or several joined by `pd.concat`.
        against: The method to compare with, as `label` names it: "GC2DPCA s=1".
        metric: The column to compare.
        family: Holm's correction covers all tests together. Name columns, such as "dataset" or
            `["dataset", "k"]`, to correct at each of their values apart.
        test_ratio: Test samples per training sample; 0 gives the plain t-test. By default it comes
            from the table's `n_test` and `n_train`, or its folds, and is 1 if it has neither.

    Returns:
        A row per method and condition: its mean `difference` from `against`, the number `n` of
        pairs, the `test_ratio` used, the two-sided `p`, and `p_holm`.

    Example:
        >>> import pandas as pd, rjax
        >>> table = pd.DataFrame({"method": [*"aaabbb"], "seed": [0, 1, 2] * 2, "n_train": 80})
        >>> table = table.assign(n_test=20, accuracy=[0.80, 0.84, 0.82, 0.90, 0.93, 0.93])
        >>> rjax.report.paired_tests(table, against="a").round(3)
          method  difference  n  test_ratio      p  p_holm
        0      b         0.1  3        0.25  0.006   0.006

    References:
        Nadeau and Bengio, "Inference for the generalization error", Machine Learning 52, 2003.
    """
    if test_ratio is not None and not 0 <= test_ratio < math.inf:
        raise InputError(f"test_ratio must be 0 or more, not {test_ratio!r}")
    design = design_of(table, metric)
    keys = ["method", *design.conditions]
    pairs = _pairs(design.rows, against, [*design.conditions, *design.repeats], metric)
    _refuse_other_samples(pairs, against, keys)
    tests = []
    for settings, group in grouped(pairs, keys):
        runs = _distinct_runs(group.dropna(subset=["own", "theirs"]))
        ratio = _test_ratio(group) if test_ratio is None else test_ratio
        difference, p = (runs["own"] - runs["theirs"]).mean(), _corrected_t_test(runs, ratio)
        tests.append([*settings.values(), difference, len(runs), ratio, p])
    frame = pd.DataFrame(tests, columns=[*keys, "difference", "n", "test_ratio", "p"])
    return _with_holm(frame, as_list(family), design.rows)


def mean_ranks(
    table: pd.DataFrame,
    metric: str = "accuracy",
    *,
    across: str | Sequence[str] = "dataset",
    better: Better | None = None,
) -> pd.DataFrame:
    """Rank the methods on each data set by their mean result, and average the ranks.

    Args:
        table: A sweep's table with several data sets.
        metric: The column to rank by.
        across: The column that names the data sets, or several that do so together.
        better: "higher" or "lower", for a measure of your own.

    Returns:
        A row per method and remaining condition, with its mean `rank` over `n` data sets. The best
        has rank 1 and comes first. Ties share their ranks.

    Example:
        >>> import pandas as pd, rjax
        >>> table = pd.DataFrame({"dataset": [*"xyz"] * 2, "method": [*"aaabbb"]})
        >>> rjax.report.mean_ranks(table.assign(arce=[5, 6, 7, 4, 5, 7]), "arce").round(2)
          method  rank  n
        0      b  1.17  3
        1      a  1.83  3
    """
    sign, rows = sign_of_better(metric, better), []
    for settings, means in _means_by_dataset(table, metric, as_list(across)):
        ranks = (-sign * means).rank(axis=1).mean().sort_values(kind="stable")
        rows += [{"method": m, **settings, "rank": r, "n": len(means)} for m, r in ranks.items()]
    return pd.DataFrame(rows)


def friedman_test(
    table: pd.DataFrame, metric: str = "accuracy", *, across: str | Sequence[str] = "dataset"
) -> pd.DataFrame:
    """Test whether three or more methods rank alike across data sets.

    The p-value is SciPy's χ² approximation, which is rough below about ten data sets.

    Args:
        table: A sweep's table with several data sets.
        metric: The column to rank by.
        across: The column that names the data sets, or several that do so together.

    Returns:
        A row per remaining condition, with the number `n` of data sets, the `statistic` and `p`.

    Example:
        >>> import pandas as pd, rjax
        >>> table = pd.DataFrame({"dataset": [*"wxyz"] * 3, "method": [*"aaaabbbbcccc"]})
        >>> rjax.report.friedman_test(table.assign(arce=range(12)), "arce").round(3)
           n  statistic      p
        0  4        8.0  0.018

    References:
        Demšar, "Statistical comparisons of classifiers over multiple data sets", JMLR 7, 2006.
    """
    from scipy import stats

    rows = []
    for settings, means in _means_by_dataset(table, metric, as_list(across)):
        if means.shape[1] < 3:
            raise InputError("Friedman's test needs three methods: for two, use wilcoxon_tests")
        if len(means) < 2:
            statistic, p = math.nan, math.nan
        elif (means.nunique(axis=1) == 1).all():
            statistic, p = 0.0, 1.0
        else:
            statistic, p = stats.friedmanchisquare(*means.to_numpy().T)
        rows.append({**settings, "n": len(means), "statistic": statistic, "p": p})
    return pd.DataFrame(rows)


def wilcoxon_tests(
    table: pd.DataFrame,
    against: str,
    metric: str = "accuracy",
    *,
    across: str | Sequence[str] = "dataset",
    family: str | Sequence[str] = (),
) -> pd.DataFrame:
    """Test every method against one across data sets, by Wilcoxon's signed ranks.

    Each data set gives one difference of means, so fewer than six cannot reach p < 0.05.

    Args:
        table: A sweep's table with several data sets.
        against: The method to compare with, as `label` names it.
        metric: The column to compare. Its values should be comparable between data sets.
        across: The column that names the data sets, or several that do so together.
        family: Columns at each of whose values Holm's correction is made apart.

    Returns:
        A row per method and remaining condition: the mean `difference` from `against`, on how many
        of the `n` data sets it is `higher` and `lower`, the two-sided `p`, and `p_holm`.

    Example:
        >>> import pandas as pd, rjax
        >>> table = pd.DataFrame({"dataset": [*"uvwxyz"] * 2, "method": [*"aaaaaabbbbbb"]})
        >>> table["arce"] = [9, 9, 9, 9, 9, 9, 8, 7, 6, 5, 4, 3]
        >>> rjax.report.wilcoxon_tests(table, "a", "arce")
          method  difference  n  higher  lower        p   p_holm
        0      b        -3.5  6       0      6  0.03125  0.03125

    References:
        Demšar, "Statistical comparisons of classifiers over multiple data sets", JMLR 7, 2006.
    """
    from scipy import stats

    design, others = _across(table, metric, as_list(across))
    pairs = _pairs(summary_of(design, metric), against, design.conditions, "mean")
    tests = []
    for settings, group in grouped(pairs, ["method", *others]):
        # Rounding must neither break a tie nor make a difference.
        d = rounded(rounded(group["own"]) - rounded(group["theirs"])).dropna()
        p = math.nan if len(d) < 2 else stats.wilcoxon(d).pvalue if d.any() else 1.0
        tests.append([*settings.values(), d.mean(), len(d), (d > 0).sum(), (d < 0).sum(), p])
    names = ["method", *others, "difference", "n", "higher", "lower", "p"]
    return _with_holm(pd.DataFrame(tests, columns=names), as_list(family), design.rows)


def _pairs(rows: pd.DataFrame, against: str, on: list[str], metric: str) -> pd.DataFrame:
    """Each other method's rows, with its `own` result beside `theirs`."""
    is_base = rows["method"] == against
    if not is_base.any():
        raise InputError(f"against must be one of {list(rows['method'].unique())}, not {against!r}")
    base = rows.loc[is_base, [*on, *rows.columns.intersection(["trial"])]]
    base = base.rename(columns={"trial": "their_trial"}).assign(theirs=rows[metric])
    others = rows[~is_base].assign(own=rows[metric][~is_base])
    pairs = others.merge(base, on=on) if on else others.merge(base, how="cross")
    if pairs.empty and len(others):
        raise InputError(f"no method was run with the same {', '.join(on)} as {against}")
    return pairs


def _refuse_other_samples(pairs: pd.DataFrame, against: str, keys: list[str]) -> None:
    if "trial" not in pairs:
        return
    known = pairs.dropna(subset=["trial", "their_trial"])
    unlike = known[known["trial"] != known["their_trial"]]
    if len(unlike):
        raise InputError(
            f"{describe(unlike.iloc[0][keys].to_dict())} saw other samples or noise than "
            f"{against}: run both in one sweep, or drop the column 'trial' to pair them anyway"
        )


def _distinct_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """The pairs without copies. With no record of their samples, copies show in the results."""
    if "trial" in runs and runs["trial"].notna().all():
        return without_copies(runs, [], ["own", "theirs"])
    if "seed" not in runs or runs.empty:
        return runs
    seeds = [group for _, group in grouped(runs, ["seed"])]
    results = [np.sort(group[["own", "theirs"]].to_numpy(), axis=0) for group in seeds]
    first = results[0]
    alike = (r.shape == first.shape and np.allclose(r, first, _ROUNDING, 0) for r in results)
    return seeds[0] if all(alike) else runs


def _test_ratio(runs: pd.DataFrame) -> float:
    """Test samples per training sample, from the best record that the rows hold."""
    known = runs.dropna(axis=1, how="all")
    if "n_test" in known and "n_train" in known:
        return known["n_test"].mean() / known["n_train"].mean()
    if "fold" in known and known["fold"].nunique() > 1:
        return 1 / (known["fold"].nunique() - 1)
    if "test_arce" in runs and "test_arce" not in known and "accuracy" not in known:
        return 0.0  # nothing was held out, so the seeds are independent draws of the noise
    return _HALVES


def _corrected_t_test(runs: pd.DataFrame, ratio: float) -> float:
    from scipy import stats

    results = runs[["own", "theirs"]].to_numpy()
    if len(results) < 2 or not np.isfinite(results).all():
        return math.nan
    d, rounding = results[:, 0] - results[:, 1], _ROUNDING * abs(results).max()
    if np.ptp(d) <= rounding:
        return 1.0 if abs(d.mean()) <= rounding else math.nan
    t = d.mean() / (d.std(ddof=1) * math.sqrt(1 / len(d) + ratio))
    tests_per_sample = round(len(d) * ratio / (1 + ratio), 1)
    limited = ratio < _SMALL_TEST_RATIO and tests_per_sample > 1
    return 2 * stats.t.sf(abs(t), min(len(d) - 1, _CALIBRATED_DF) if limited else len(d) - 1)


def _with_holm(tests: pd.DataFrame, family: list[str], rows: pd.DataFrame) -> pd.DataFrame:
    family = [f"{name}_" if f"{name}_" in tests else name for name in family]
    for name in family:
        if name not in tests and (name not in rows or rows[name].nunique() > 1):
            raise InputError(f"family must name the method or conditions, not {name!r}")
    tests["p_holm"] = math.nan
    for _, members in grouped(tests, [name for name in family if name in tests]):
        rising = members["p"].dropna().sort_values().astype(float)
        corrected = (rising * np.arange(len(rising), 0, -1)).cummax().clip(upper=1)
        tests.loc[rising.index, "p_holm"] = corrected
    return tests


def _across(table: pd.DataFrame, metric: str, across: list[str]) -> tuple[Design, list[str]]:
    """The design, and the conditions that are left when the data sets are taken together."""
    if not across:
        raise InputError("across must name a column", across="dataset")
    design = design_of(table, metric, across)
    return design, design.conditions[: -len(across)]


def _means_by_dataset(
    table: pd.DataFrame, metric: str, across: list[str]
) -> list[tuple[dict[str, object], pd.DataFrame]]:
    """For each remaining condition, the means with a row per data set and a column per method."""
    design, others = _across(table, metric, across)
    blocks = []
    for settings, summary in grouped(summary_of(design, metric), others):
        summary = summary.assign(mean=rounded(summary["mean"]))
        means = summary.pivot(
            index=design.conditions[len(others) :], columns="method", values="mean"
        )
        means = means[summary["method"].unique()]
        if means.isna().any(axis=None):
            dataset, method = means.isna().stack().loc[lambda gap: gap].index[0][-2:]
            raise InputError(f"{method} has no {metric} on {dataset}: leave one of the two out")
        blocks.append((settings, means))
    return blocks

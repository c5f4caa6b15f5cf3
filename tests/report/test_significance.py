import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import rjax
from rjax import report
from tests.report.tables import runs, study

SAMPLES = 100


@pytest.fixture
def pair():
    return pd.concat([runs("old"), runs("new", 0.003, stream=1)])


def corrected(table, ratio):
    """Nadeau and Bengio's p, from SciPy's plain test."""
    old, new = table.accuracy.to_numpy().reshape(2, -1)
    t = stats.ttest_rel(new, old).statistic / np.sqrt(1 + len(old) * ratio)
    return pytest.approx(2 * stats.t.sf(abs(t), len(old) - 1))


def test_the_correction_follows_the_split(pair):
    def p(table, **options):
        return report.paired_tests(table, "old", **options).p[0]

    assert p(pair) == corrected(pair, 20 / 80)
    assert p(pair, test_ratio=0) == p(pair.assign(n_test=0)) == corrected(pair, 0)
    unsized = pair.drop(columns=["n_train", "n_test"])
    assert p(unsized) == corrected(pair, 1)
    assert p(unsized.assign(fold=pair.seed % 3, seed=pair.seed // 3)) == corrected(pair, 1 / 2)
    unsplit = unsized.assign(arce=pair.accuracy, accuracy=np.nan, test_arce=np.nan)
    assert p(unsplit, metric="arce") == corrected(pair, 0)


@pytest.mark.parametrize(
    ("count", "n_test", "df"), [(10, 80 / 9, 9), (20, 80 / 9, 6), (20, 80, 19)]
)
def test_only_reused_small_test_sets_limit_the_degrees_of_freedom(count, n_test, df):
    old, new = (runs(name, seeds=count, stream=i, n_test=n_test) for i, name in enumerate("ab"))
    t = stats.ttest_rel(old.accuracy, new.accuracy).statistic / np.sqrt(1 + count * n_test / 80)
    p = report.paired_tests(pd.concat([old, new]), "a").p[0]
    assert p == pytest.approx(2 * stats.t.sf(abs(t), df))


@pytest.mark.parametrize("recorded", [{}, {"trial": "same"}])
def test_seeds_that_are_copies_give_no_test(pair, recorded):
    jitter = 1e-9 * np.arange(12) ** 2
    copies = pair.assign(accuracy=np.repeat([0.8, 0.9], 6) + jitter, **recorded)
    (test,) = report.paired_tests(copies, "old").itertuples()
    assert (test.n, test.difference) == (1, pytest.approx(0.1, abs=1e-6))
    assert np.isnan([test.p, test.p_holm]).all()


@pytest.mark.parametrize("recorded", [False, True])
def test_repeating_the_same_folds_adds_nothing(pair, recorded):
    once = pair.assign(fold=pair.seed, seed=0)
    once = once.assign(trial="split" + once.fold.astype(str)) if recorded else once
    again = pd.concat(once.assign(seed=seed) for seed in range(5))
    pd.testing.assert_frame_equal(
        report.paired_tests(again, "old"), report.paired_tests(once, "old")
    )


def test_a_difference_that_never_varies_is_not_certain():
    same, shifted = runs("same"), runs("shifted", 0.01)
    tests = report.paired_tests(pd.concat([runs("old"), same, shifted]), "old")
    np.testing.assert_array_equal(tests.p, [1, np.nan])


def test_runs_on_other_samples_are_not_pairs(pair):
    with pytest.raises(rjax.InputError, match="new, k = 10 saw other samples"):
        report.paired_tests(pair.assign(trial=pair.method + pair.seed.astype(str)), "old")


def test_failed_fits_are_left_out(pair):
    failed = pair.assign(accuracy=pair.accuracy.mask((pair.method == "new") & (pair.seed > 3)))
    (test,) = report.paired_tests(failed, "old").itertuples()
    assert (test.n, test.p) == (4, corrected(pair[pair.seed <= 3], 0.25))
    broken = pd.concat([pair, runs("broken").assign(accuracy=np.nan)])
    assert report.paired_tests(broken, "old").n.tolist() == [6, 0]


@pytest.mark.parametrize(("family", "size"), [((), 24), ("dataset", 12), (["noise", "k"], 4)])
def test_holms_family(family, size):
    tests = report.paired_tests(study(), "old", family=family)
    for _, members in tests.groupby(family) if family else [(None, tests)]:
        expected = np.maximum.accumulate(np.sort(members.p) * np.arange(size, 0, -1))
        np.testing.assert_allclose(members.sort_values("p").p_holm, expected)
    with pytest.raises(rjax.InputError, match="family"):
        report.paired_tests(study(), "old", family="datset")


def equivalent_methods(problems, seeds, train_fraction=None):
    """Accuracies of 1-NN on two equally informative sets of features, on independent data sets."""
    random, labels, parts = np.random.default_rng(0), np.arange(SAMPLES) % 2, []
    for _ in range(problems):
        places = random.permuted(np.tile(np.arange(SAMPLES), (seeds, 1)), axis=1)
        if train_fraction is None:
            tested = places[:, None] % 10 == np.arange(10)[:, None]  # (seed, fold, sample)
        else:
            tested = places[:, None] >= train_fraction * SAMPLES
        for _ in "ab":
            x = random.normal(size=(SAMPLES, 5)) + 0.6 * labels[:, None]
            nearest = np.where(tested[:, :, None], np.inf, cdist(x, x)).argmin(3)
            parts.append((labels[nearest] == labels).mean(2, where=tested).ravel())
    levels = [range(problems), "ab", range(seeds), range(tested.shape[1])]
    index = pd.MultiIndex.from_product(
        map(list, levels), names=["dataset", "method", "seed", "fold"]
    )
    n_test = tested[0, 0].sum()
    sizes = {"n_train": SAMPLES - n_test, "n_test": n_test}
    return pd.DataFrame({"accuracy": np.concatenate(parts), **sizes}, index)


def share_significant(table, **options):
    return (report.paired_tests(table, "a", **options).p < 0.05).mean()


def test_the_correction_is_what_stops_false_findings():
    table = equivalent_methods(100, 5)
    assert share_significant(table) <= 0.08
    assert share_significant(table, test_ratio=0) > 0.25


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seeds", "train_fraction"), [(1, None), (5, None), (20, None), (5, 0.7), (20, 0.7), (20, 0.5)]
)
def test_equivalent_methods_seldom_differ(seeds, train_fraction):
    table = equivalent_methods(1000, seeds, train_fraction)
    share, plain = share_significant(table), share_significant(table, test_ratio=0)
    print(f"{seeds=}, {train_fraction=}: {share:.1%}, and {plain:.1%} by the plain t-test")
    assert 0.005 < share <= 0.08


@pytest.fixture
def means():
    values = np.random.default_rng(0).normal(0.7, 0.02, (8, 3)) + np.array([0, 0.01, 0.08])
    return pd.DataFrame(values.round(4), columns=[*"abc"])


def across(means):
    table = means.rename_axis("dataset").reset_index().melt("dataset", None, "method", "accuracy")
    return pd.concat(
        table.assign(seed=i, accuracy=table.accuracy + d) for i, d in enumerate([-0.1, 0.1])
    )


def test_across_data_sets_each_one_counts_once(means):
    table = across(means)
    ranks = report.mean_ranks(table).set_index("method")
    assert ranks["rank"].to_dict() == dict(
        zip("abc", stats.rankdata(-means, axis=1).mean(0), strict=True)
    )
    assert ranks.index[0] == "c"
    assert report.mean_ranks(table, better="lower").method.iloc[-1] == "c"
    expected = stats.friedmanchisquare(means.a, means.b, means.c)
    assert report.friedman_test(table).iloc[0].tolist() == pytest.approx([8, *expected])
    expected = [stats.wilcoxon((means[name] - means.a).round(4)).pvalue for name in "bc"]
    assert report.wilcoxon_tests(table, "a").p.tolist() == pytest.approx(expected)


def test_other_conditions_are_not_taken_for_data_sets():
    assert report.friedman_test(study()).n.tolist() == [2] * 6
    assert report.friedman_test(study(), across=["dataset", "noise"]).n.tolist() == [6] * 2


def test_ties_and_gaps_across_data_sets(means):
    tied = across(means.assign(b=means.a + 1e-9, c=means.a))
    assert report.friedman_test(tied).p[0] == 1
    assert report.wilcoxon_tests(tied, "a").p.tolist() == [1, 1]
    with pytest.raises(rjax.InputError, match="b has no accuracy on 3"):
        report.mean_ranks(across(means).query("not (method == 'b' and dataset == 3)"))
    with pytest.raises(rjax.InputError, match="three methods"):
        report.friedman_test(across(means[["a", "b"]]))

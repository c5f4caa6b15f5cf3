"""A table is grouped and paired by every setting that it holds, however it was put together."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import rjax
from rjax import report
from tests.report.tables import NOISES, runs, study, through_csv


@pytest.mark.parametrize("option", ["s", "scale"])
@pytest.mark.parametrize("seeds", [1, 6])
def test_an_option_that_only_the_later_sweep_has_is_not_pooled(option, seeds):
    good = runs("new", 0.03, seeds=seeds, stream=1, **{option: 1.0})
    bad = runs("new", -0.1, seeds=seeds, stream=2, **{option: 8.0})
    tests = report.paired_tests(pd.concat([runs("old", seeds=seeds), good, bad]), "old")
    assert tests.method.tolist() == [f"new {option}=1", f"new {option}=8"]
    np.testing.assert_allclose(tests.difference, [0.03, -0.1], atol=0.005)
    assert tests.n.tolist() == [seeds, seeds]
    assert (tests.p < 0.003).all() if seeds > 1 else tests.p.isna().all()


@pytest.mark.parametrize(
    ("column", "values"),
    [("dataset", "AB"), ("faces", "AB"), ("size", [14, 20]), ("p", [0.1, 0.2])],
)
def test_methods_are_paired_within_each_data_set_or_other_condition(column, values):
    parts = {
        value: pd.concat([runs("old", base, stream=i), runs("new", base + 0.01, stream=5 + i)])
        for i, (value, base) in enumerate(zip(values, (0, 0.2), strict=True))
    }
    apart = [report.paired_tests(part, "old").p[0] for part in parts.values()]
    as_column = pd.concat(part.assign(**{column: value}) for value, part in parts.items())
    for table in (as_column, pd.concat(parts, names=[column])):
        tests = report.paired_tests(table, "old")
        assert tests.iloc[:, 1].tolist() == list(values)
        assert tests.p.tolist() == apart


@pytest.mark.parametrize(
    "call",
    [report.summarise, report.wide, rjax.plots.curves, lambda t: report.paired_tests(t, "old")],
)
def test_repeated_rows_raise(call):
    halves = [pd.concat([runs("old"), runs(name, stream=1)]) for name in ("a", "b")]
    with pytest.raises(rjax.InputError, match="old, k = 10, seed = 0 more than once"):
        call(pd.concat(halves))


def test_folds_are_not_pooled_with_other_splits():
    with pytest.raises(rjax.InputError, match="mixes cross-validation"):
        report.summarise(pd.concat([runs("old"), runs("old").assign(fold=0)]))


@pytest.mark.parametrize("seed", range(3))
def test_the_columns_order_and_a_csv_file_change_nothing(seed):
    table = study().assign(
        worst=lambda t: t.accuracy**2
    )  # a result that the table does not declare
    shuffled = through_csv(table.sample(frac=1, axis=1, random_state=seed))
    assert set(report.label(shuffled)) == {"old", "new s=1", "new s=8"}
    assert_frame_equal(report.paired_tests(shuffled, "old"), report.paired_tests(table, "old"))
    assert_frame_equal(report.wide(shuffled, "worst"), report.wide(table, "worst"))


def test_text_keeps_the_order_given_and_numbers_rise():
    cells = report.wide(pd.concat([study().query("k == 10"), study().query("k == 5")]))
    assert cells.noise[:6:2].tolist() == NOISES
    assert cells.k[:2].tolist() == [5, 10]
    assert list(cells.columns) == ["dataset", "noise", "k", "old", "new s=1", "new s=8"]


def test_numbers_among_text_survive_a_csv_file():
    later = pd.concat([runs("two", k=["5x3"]), runs("new", s=1.0), runs("new", s="auto")])
    table = pd.concat([runs("old", stream=1), through_csv(later)])
    assert report.paired_tests(table, "old").method.tolist() == ["new s=1", "new s=auto"]
    assert report.wide(pd.concat([later, runs("old", k=[3])])).k.tolist() == [3, 10, "5x3"]


def test_gaps_in_a_setting_are_neither_lost_nor_true():
    table = pd.concat([runs("old"), runs("old", repair=True, noise="blocks")])
    for form in (table, through_csv(table)):
        summary = report.summarise(form)
        assert summary.method.tolist() == ["old", "old after repair"]
        assert summary.n.tolist() == [6, 6]


def test_how_options_were_chosen_is_named_only_where_it_differs():
    chosen = pd.concat([runs("old"), runs("new", select="accuracy")])
    assert set(report.label(chosen)) == {"old", "new"}
    both = pd.concat([chosen, runs("new", select="arce")])
    assert set(report.label(both)) == {"old", "new select=accuracy", "new select=arce"}


def test_close_options_keep_labels_of_their_own():
    table = pd.concat([runs("new", s=1.0000001), runs("new", s=1.0000002)])
    assert report.label(table).nunique() == 2


def test_a_table_of_format_1():
    table = rjax.load_results(Path(__file__).parents[1] / "stored" / "sweep.jsonl")
    assert report.wide(table, "arce").to_dict("list") == {"k": [1, 2], "pca2d": ["0.880", "0.558"]}
    # Its CSV file does not say which columns are the user's measures.
    names = ["method", "k", "seed", "arce", "test_arce", "accuracy", "worst", "converged", "error"]
    old = through_csv(table.assign(worst=0.5)[names])
    assert report.label(old).tolist() == ["pca2d", "pca2d"]


def test_what_is_missing_is_named():
    with pytest.raises(rjax.InputError, match="numeric column"):
        report.summarise(study(), "noise")
    with pytest.raises(rjax.InputError, match="at least one row"):
        report.summarise(study()[:0])
    with pytest.raises(rjax.InputError, match="'new s=1'"):
        report.paired_tests(study(), "new")
    with pytest.raises(rjax.InputError, match="same k, seed"):
        report.paired_tests(pd.concat([runs("old"), runs("new", k=[3])]), "old")

"""Reports of tables that sweeps really made."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import rjax
from rjax import report
from tests.report.tables import through_csv

NOISE = partial(rjax.noise.occlude, fraction=0.4, size=8)


@pytest.fixture(scope="module")
def sweep():
    return partial(rjax.sweep, rjax.datasets.views(4, 5, 16), k=3, seeds=3, progress=False)


def test_seeds_without_noise_or_split_are_one_observation(sweep):
    table = sweep(methods=["pca2d", "gc2dpca"])
    (test,) = report.paired_tests(table, "pca2d", "arce").itertuples()
    assert test.n == 1
    assert np.isnan(test.p)


def test_two_sweeps_joined_are_one_sweep(sweep):
    run = partial(sweep, train_per_class=3, noise=NOISE)
    baselines, grid = {"2DPCA": "pca2d"}, {"GC": ("gc2dpca", {"s": [1.0, 8.0]})}
    own = {"spread": lambda model, trial: model.mean.std()}
    joined = pd.concat([through_csv(run(methods=baselines)), run(methods=grid, metrics=own)])
    expected = report.paired_tests(run(methods=baselines | grid), "2DPCA", "test_arce")
    assert expected.method.tolist() == ["GC s=1", "GC s=8"]
    assert expected.test_ratio.tolist() == [8 / 12] * 2
    assert_frame_equal(report.paired_tests(joined, "2DPCA", "test_arce"), expected)
    with pytest.raises(rjax.InputError, match="other samples or noise"):
        report.paired_tests(
            pd.concat([run(methods=baselines, noise=None), run(methods=grid)]), "2DPCA"
        )


@pytest.mark.slow
def test_chosen_options_and_k(sweep):
    methods = {"raw": "raw", "2DPCA": "pca2d", "GC": ("gc2dpca", {"s": [0.5, 1.0]})}
    table = sweep(
        methods=methods, k=[2, 3], train_per_class=3, noise=NOISE, select="accuracy", select_k=True
    )
    for form in (table, through_csv(table)):
        paper = report.paper_table(form, against="GC")
        assert paper.header == [list(methods)]
        (row,) = paper.body
        assert [cell.text[-3:] in ("(2)", "(3)") for cell in row] == [False, True, True]

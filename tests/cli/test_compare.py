from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.cli.helpers import refusal, run
from tests.helpers import stack


@pytest.fixture(autouse=True)
def _data(_in_scratch):
    np.savez("x.npz", x=stack(), y=np.arange(40) % 4)


def compare(arguments):
    output = run("compare", "x.npz", *arguments.split())
    return output, pd.read_csv("comparison/rows.csv")


def test_compare_writes_tables_and_plots_and_resumes():
    arguments = "--methods pca2d,gc2dpca --s 0.5,1 -k 2,3 --seeds 2 --noise occlude"
    output, rows = compare(arguments)
    assert "gc2dpca s=0.5" in output
    assert len(rows) == 12
    written = {path.name for path in Path("comparison").iterdir()}
    assert {f"accuracy{end}" for end in (".md", ".tex", ".csv", ".png", "-tests.csv")} < written
    results = Path("comparison/results.jsonl")
    lines = len(results.read_text().splitlines())
    pd.testing.assert_frame_equal(compare(arguments)[1], rows)
    assert len(results.read_text().splitlines()) == lines + 1  # the plan, and no fit


def test_compare_selects_options_and_k_on_several_data_sets():
    np.savez("other.npz", x=stack(1), y=np.arange(40) % 4)
    output, rows = compare(
        "other.npz --methods raw,gc2dpca -o gc2dpca.s=0.5,1 -k 2,3 --seeds 2"
        " --select accuracy --select-k --metrics SVC"
    )
    assert rows.dataset.unique().tolist() == ["x", "other"]
    assert len(rows) == 8
    assert rows[rows.method == "gc2dpca"].chosen_s.isin([0.5, 1]).all()
    assert rows.SVC.between(0, 1).all()
    assert "SVC, mean" in output
    assert len(pd.read_csv("comparison/accuracy-ranks.csv")) == 2


def test_compare_takes_given_splits_and_noise_on_the_test_samples():
    np.savez("split.npz", train=np.arange(20), test=np.arange(20, 30))
    output, rows = compare(
        "--methods pca2d -k 2 --seeds 2 --split split.npz --noise gaussian,occlude --fraction 0.5,1"
        " --min-size 1 --sigma 0.5 --noise-on test"
    )
    assert rows.noise.unique().tolist() == [
        f"{name} {share}%" for name in ("gaussian", "occlude") for share in (50, 100)
    ]
    assert rows[["n_train", "n_test"]].drop_duplicates().values.tolist() == [[20, 10]]
    assert rows.arce.nunique() == 1
    assert "test_clean_error" in output


def test_compare_takes_several_training_sizes():
    rows = compare("--methods pca2d -k 2 --seeds 1 --train-fraction 0.5,0.7")[1]
    assert rows.n_train.tolist() == [20, 28]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--density 0.1 --noise occlude", "--density does not apply"),
        ("-o s=1", "METHOD.NAME=VALUES"),
        ("-o pca2d.s=1", "has no option s"),
        ("--metrics Oracle", "neither a scikit-learn classifier"),
        ("--split x.npz", "arrays train and test"),
        ("--select-k", "pass --select accuracy"),
        ("--folds 3 --train-fraction 0.5", "not both"),
    ],
)
def test_mistakes_end_in_one_line_and_write_nothing(arguments, message):
    assert message in refusal("compare", "x.npz", *arguments.split())
    assert not Path("comparison").exists()


def test_compare_replaces_neither_an_input_nor_a_strangers_file():
    Path("comparison").mkdir()
    Path("comparison/rows.csv").write_text("a,b\n1,2\n")
    assert "part of the input" in refusal("compare", "comparison/rows.csv")
    assert "not from a comparison" in refusal("compare", "x.npz")
    assert Path("comparison/rows.csv").read_text() == "a,b\n1,2\n"

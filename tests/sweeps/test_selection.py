import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier

import rjax
from rjax.sweeps.splits import validation_splits
from tests.sweeps.helpers import IMAGES, LABELS, numpy_2dpca, sweep

pytestmark = pytest.mark.xdist_group("sweep")
CHOICE = {"mine": (numpy_2dpca, {"skip": [2, 0, 1]})}


@pytest.mark.parametrize("select", ["arce", "test_clean_error", "psnr"])
def test_the_best_option_is_refitted_on_all_training_samples(select):
    table = sweep(CHOICE | {"fixed": numpy_2dpca}, select=select, noise=None)
    chosen, fixed = (table[table.method == name] for name in ("mine", "fixed"))
    assert chosen[["k", "seed"]].values.tolist() == [[2, 0], [2, 1], [3, 0], [3, 1]]
    assert chosen.chosen_skip.tolist() == [0] * 4
    assert "skip" not in table
    for column in ("test_arce", "accuracy", "trial", "n_train"):
        assert chosen[column].tolist() == fixed[column].tolist()


@pytest.mark.parametrize("noise_on", ["train", "test"])
def test_no_test_sample_reaches_the_choice(noise_on):
    split, seen = (np.arange(24), np.arange(24, 40)), []

    def score(model, trial):
        seen.append(np.concatenate([trial.original, trial.test_original]).max())
        return -rjax.metrics.arce(model, trial.test)

    other = IMAGES.copy()
    other[24:] = 1000 + 50 * IMAGES[24:, :, ::-1]
    options = {"split": split, "select": "score", "metrics": {"score": score}, "noise_on": noise_on}
    tables = [sweep(CHOICE, images=x, k=2, seeds=1, **options) for x in (IMAGES, other)]
    assert tables[0].chosen_skip[0] == tables[1].chosen_skip[0]
    assert [top > 500 for top in seen[10:]] == [False] * 9 + [True]


def test_choosing_among_equivalent_options_gains_nothing():
    def random_axes(images, k, draw):
        return rjax.ImageModel(np.random.default_rng(draw).normal(size=(6, k)), images.mean(0))

    methods = {"mine": (random_axes, {"draw": range(8)})}
    scores = {"chosen": [], "best on the test samples": []}
    for seed in range(25):
        options = {"images": np.random.default_rng(seed).normal(size=(40, 8, 6)), "noise": None}
        options |= {"k": 1, "seeds": 1}
        scores["chosen"].append(sweep(methods, select="accuracy", **options).accuracy[0])
        scores["best on the test samples"].append(sweep(methods, **options).accuracy.max())
    assert abs(np.mean(scores["chosen"]) - 0.25) < 0.05
    assert np.mean(scores["best on the test samples"]) > 0.35


def test_k_is_chosen_if_asked_and_ties_go_to_the_smallest():
    apart = IMAGES + 30 * LABELS[:, None, None]
    methods = {"ours": rjax.pca2d, "raw": "raw"}
    for select, k in (("accuracy", 2), ("1nn", 2), ("test_arce", 3)):
        options = {"images": apart, "noise": None, "metrics": {"1nn": KNeighborsClassifier(1)}}
        table = sweep(methods, select=select, select_k=True, **options)
        assert table.k.tolist() == ["chosen"] * 4
        assert table.chosen_k[:2].tolist() == [k, k]
        assert table.accuracy.tolist() == [1] * 4


def test_an_option_that_fails_is_not_chosen_and_if_all_fail_the_row_says_why():
    table = sweep({"GC": (rjax.gc2dpca, {"s": [-1.0, 1.0]})}, select="accuracy", k=2)
    assert table.chosen_s.tolist() == [1, 1]
    with pytest.warns(UserWarning, match="nothing could be selected: InputError: s must be"):
        sweep({"GC": (rjax.gc2dpca, {"s": [-1.0, -2.0]})}, select="accuracy", k=2)
    with pytest.warns(UserWarning, match="test_arce is undefined on the validation samples"):
        sweep(CHOICE, select="test_arce", noise=rjax.noise.gaussian)


def test_accuracy_cannot_be_validated_on_one_sample_a_class():
    with pytest.raises(rjax.InputError, match="two training samples of a class"):
        sweep(CHOICE, select="accuracy", train_per_class=1)
    assert len(sweep(CHOICE, select="test_arce", train_per_class=1, noise=None)) == 4


@given(st.lists(st.integers(1, 9), min_size=1, max_size=8), st.integers(2, 5), st.integers(0, 99))
def test_validation_folds_are_equal_and_disjoint_and_leave_each_class_in_training(
    sizes, folds, seed
):
    classes = np.repeat(np.arange(len(sizes) + 1), [*sizes, 2])
    splits = validation_splits(classes, len(classes), folds, seed)
    held_out = np.concatenate([split.test for split in splits])
    assert len({len(split.test) for split in splits}) == 1
    assert len(set(held_out)) == len(held_out) > 0
    assert all(set(classes[split.train]) == set(classes) for split in splits)

"""Data sets, splits and where the noise falls."""

from functools import partial

import numpy as np
import pytest
from sklearn.model_selection import KFold, StratifiedShuffleSplit

import rjax
from rjax.sweeps import sweep as module
from tests.sweeps.helpers import IMAGES, LABELS, NOISE, numpy_2dpca, seen_by_metric, sweep

pytestmark = pytest.mark.xdist_group("sweep")
MINE = {"mine": numpy_2dpca}
NUMBERED = IMAGES.copy()
NUMBERED[:, 0, 0] = np.arange(40)


def indices(**options):
    """The table, and each row's training and test samples by number."""
    table, seen = seen_by_metric(images=NUMBERED, k=2, noise=None, **options)
    parts = ((trial.train, trial.test) for _, trial in seen)
    return table, [[np.asarray(x)[:, 0, 0].astype(int).tolist() for x in both] for both in parts]


def test_folds_are_stratified_and_cover_every_sample():
    table, splits = indices(folds=5, seeds=1)
    assert table.fold.tolist() == list(range(5))
    assert sorted(i for _, test in splits for i in test) == list(range(40))
    assert all(np.bincount(LABELS[test]).tolist() == [2] * 4 for _, test in splits)


def test_a_fraction_is_taken_of_each_class_and_leaves_some_on_both_sides():
    labels = np.repeat([0, 1, 2], [28, 10, 2])
    table, splits = indices(labels=labels, train_fraction=[0.1, 0.7, 0.99], seeds=1)
    counts = [np.bincount(labels[train]).tolist() for train, _ in splits]
    assert counts == [[3, 1, 1], [20, 7, 1], [27, 9, 1]]
    assert table.train_fraction.tolist() == [0.1, 0.7, 0.99]
    assert indices(labels=None, train_fraction=0.7, seeds=1)[0].n_train[0] == 28


def test_a_larger_training_set_holds_the_smaller():
    table, splits = indices(train_per_class=[2, 5], seeds=1)
    assert table[["train_per_class", "n_train", "n_test"]].values.tolist() == [
        [2, 8, 32],
        [5, 20, 20],
    ]
    assert set(splits[0][0]) < set(splits[1][0])


def test_given_splits_are_used_as_they_are():
    train, test = [5, 1, 2, 3], [9, 30]
    table, splits = indices(split=(train, test))
    assert splits == [[train, test]] * 2
    assert table.trial.nunique() == 1  # the seeds are copies
    assert indices(split=(LABELS < 2, LABELS == 3), seeds=1)[0].n_test[0] == 10
    pairs = [[a.tolist(), b.tolist()] for a, b in KFold(2).split(IMAGES)]
    assert indices(split=KFold(2).split(IMAGES), seeds=1)[1] == pairs
    assert indices(split=KFold(2), seeds=1)[1] == pairs


def test_a_splitter_without_a_random_state_gets_each_seed():
    splitter = StratifiedShuffleSplit(1, test_size=8)
    table, splits = indices(split=splitter, seeds=[3, 4])
    expected = next(StratifiedShuffleSplit(1, test_size=8, random_state=4).split(IMAGES, LABELS))
    assert splits[1] == [part.tolist() for part in expected]
    assert table.trial.nunique() == 2
    assert splitter.random_state is None


def test_named_data_sets_give_the_rows_of_separate_sweeps(monkeypatch):
    monkeypatch.setattr(module, "_TRIAL_BYTES", 1)  # one trial at a time
    other = rjax.Dataset(2 * IMAGES[:32], np.array(list("abcd") * 8), list(map(str, range(32))))
    table = sweep(MINE, images={"z": (IMAGES, LABELS), "a": other}, k=2)
    assert table.dataset.tolist() == ["z", "z", "a", "a"]
    alone = [sweep(MINE, k=2), sweep(MINE, images=other, labels=None, k=2)]
    assert table.test_arce.tolist() == [value for each in alone for value in each.test_arce]


def test_named_noises_keep_their_order_and_need_no_split():
    noises = {
        "5%": None,
        "10%": rjax.noise.add_dummies,
        "20%": partial(rjax.noise.replace, per_class=2),
    }
    table, seen = seen_by_metric(noise=noises, train_per_class=None, k=2, seeds=1)
    assert table.noise.tolist() == ["5%", "10%", "20%"]
    assert [(int(t.corrupted.sum()), len(t.train)) for _, t in seen] == [(0, 40), (16, 56), (8, 40)]
    assert table[["n_train", "n_test"]].values.tolist() == [[40, 0]] * 3
    assert table[["accuracy", "test_arce"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("noise_on", "hit"), [("train", [True, False]), ("test", [False, True]), ("all", [True, True])]
)
def test_noise_falls_where_it_is_asked_to(noise_on, hit):
    table, [(_, trial)] = seen_by_metric(noise=rjax.noise.gaussian, noise_on=noise_on, k=2, seeds=1)
    pairs = [(trial.train, trial.original), (trial.test, trial.test_original)]
    assert [not np.array_equal(*pair) for pair in pairs] == hit
    assert table[["arce", "test_arce"]].isna().values.tolist() == [hit]
    assert table[["accuracy", "clean_error", "test_psnr"]].notna().all(axis=None)


def test_seeds_are_copies_only_without_split_and_noise():
    assert sweep(MINE, train_per_class=None, noise=None).trial.nunique() == 1
    assert sweep(MINE, train_per_class=None, noise=NOISE).trial.nunique() == 2


def test_repair_is_a_step_before_a_method(views):
    noise = partial(rjax.noise.occlude, fraction=0.6, size=28)
    table = rjax.sweep(
        views,
        methods=["pca2d"],
        k=10,
        seeds=1,
        train_per_class=6,
        noise=noise,
        repair=[False, True],
    )
    assert table.repair.tolist() == [False, True]
    assert table.trial.nunique() == 1
    assert table.test_arce[1] < 0.9 * table.test_arce[0]
    assert table.psnr[1] > table.psnr[0] + 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_per_class": 10}, "left to test"),
        ({"folds": 3, "train_per_class": 2}, "not both"),
        ({"train_fraction": 70}, "between 0 and 1"),
        ({"split": ([0, 1, 2], [2, 3])}, "sample 2 in both"),
        ({"split": ([0, 1], [40])}, "indices from 0 to 39"),
        ({"split": 0.7}, "split must be"),
        ({"split": KFold(50)}, "splitter refused"),
        ({"train_per_class": None, "noise_on": "test"}, "needs test samples"),
        ({"images": {"a": IMAGES}, "labels": LABELS}, "its own labels"),
    ],
)
def test_bad_protocols_are_named(options, message):
    with pytest.raises(rjax.InputError, match=message):
        sweep(MINE, **options)

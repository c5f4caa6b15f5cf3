import time
from functools import partial

import jax
import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import rjax
from rjax.sweeps import measures
from tests.helpers import close_to, compilations
from tests.sweeps.helpers import IMAGES, LABELS, numpy_2dpca, seen_by_metric, sweep

pytestmark = pytest.mark.xdist_group("sweep")
MINE = {"mine": numpy_2dpca}


def touches_all(key, images):
    """Like a repair, it changes samples that are not marked as corrupted."""
    return np.asarray(images) + np.linspace(0, 0.2, 6), np.arange(len(images)) % 3 == 0


def oblique(images, k):
    model, mixing = numpy_2dpca(images, k), np.triu(np.ones((k, k)))
    basis = model.basis @ mixing
    return rjax.ImageModel(basis, model.mean, recovery=np.linalg.pinv(basis).T)


@pytest.mark.parametrize("small", [2**23, 0], ids=["host", "device"])
@pytest.mark.parametrize("noise", [partial(rjax.noise.occlude, size=3), touches_all])
def test_measures_follow_their_definitions(monkeypatch, small, noise):
    monkeypatch.setattr(measures, "_SMALL", small)
    both = partial(rjax.two_sided, rjax.pca2d)
    methods = {"2d": rjax.pca2d, "pca": rjax.pca, "kernel": rjax.kpca, "both": both, "o": oblique}
    table, seen = seen_by_metric(methods, seeds=1, noise=noise, noise_on="all")
    for row, (model, trial) in zip(table.itertuples(), seen, strict=True):
        trial = jax.tree.map(np.asarray, trial)
        sides = {
            "": (trial.train, trial.original, trial.corrupted),
            "test_": (trial.test, trial.test_original, trial.test_corrupted),
        }
        for side, (noisy, clean, hit) in sides.items():
            squares = np.square(np.asarray(rjax.reconstruct(model, noisy)) - clean)
            expected = {
                "arce": rjax.metrics.arce(model, clean, ~hit),
                "clean_error": np.sqrt(squares.sum((1, 2))).mean(),
                "psnr": np.mean(10 * np.log10(np.ptp(IMAGES) ** 2 / squares.mean((1, 2)))),
            }
            for name, value in expected.items():
                assert getattr(row, side + name) == close_to(value, rel=1e-4), (row, side, name)
        features = [np.reshape(rjax.transform(model, x), (20, -1)) for x, _, _ in sides.values()]
        neighbour = KNeighborsClassifier(1).fit(features[0], trial.train_labels)
        assert row.accuracy == neighbour.score(features[1], trial.test_labels)


def test_a_new_k_does_not_compile_the_measures_of_large_data(monkeypatch):
    monkeypatch.setattr(measures, "_SMALL", 0)
    sweep(MINE, k=1, seeds=1)
    with compilations() as seen:
        sweep(MINE, k=[2, 3, 4, 5], seeds=1)
    assert seen == []


@pytest.mark.parametrize(("scale", "offset"), [(1e-25, 0), (1e25, 0), (1, 1e4)])
def test_measures_are_free_of_scale_and_offset(scale, offset):
    def mine(images, k):
        return numpy_2dpca(images.astype(float), k)

    plain, moved = (
        sweep({"mine": mine}, images=x, noise=None) for x in (IMAGES, IMAGES * scale + offset)
    )
    np.testing.assert_allclose(moved.test_arce / scale, plain.test_arce, rtol=2e-3)
    np.testing.assert_allclose(moved.psnr, plain.psnr, rtol=2e-3)
    assert moved.accuracy.tolist() == plain.accuracy.tolist()


def test_the_peak_of_bytes_is_255():
    pixels = np.clip(100 + 10 * IMAGES, 0, 255).astype(np.uint8)
    as_bytes, as_floats = (sweep(MINE, images=x).psnr for x in (pixels, 1.0 * pixels))
    np.testing.assert_allclose(as_bytes - as_floats, 20 * np.log10(255 / np.ptp(pixels)))


def test_the_raw_baseline_classifies_the_pixels_at_every_k():
    table = sweep(
        ["raw"], noise=None, split=(range(24), range(24, 40)), seeds=1, metrics={"svm": SVC()}
    )
    rows = IMAGES.reshape(40, -1)
    for column, classifier in (("accuracy", KNeighborsClassifier(1)), ("svm", SVC())):
        expected = classifier.fit(rows[:24], LABELS[:24]).score(rows[24:], LABELS[24:])
        assert table[column].tolist() == [expected] * 2
    assert table.arce.isna().all()


def test_a_classifier_sees_the_features_without_dummies():
    table = sweep(MINE, noise=rjax.noise.add_dummies, metrics={"1nn": KNeighborsClassifier(1)})
    assert table["1nn"].tolist() == table.accuracy.tolist()


def test_the_angle_is_to_the_axes_of_the_clean_training_samples():
    _, [(model, trial)] = seen_by_metric(k=2, seeds=1)
    clean = numpy_2dpca(np.array(trial.original), 2)
    expected = np.degrees(subspace_angles(model.basis, clean.basis).max())
    assert sweep(MINE, k=2, seeds=1, metrics=["angle"]).angle[0] == close_to(expected, rel=1e-3)
    methods = {"2d": rjax.pca2d, "pca": rjax.pca, "both": partial(rjax.two_sided, rjax.pca2d)}
    assert expected > 1 > 0.1 > sweep(methods, noise=None, metrics=["angle"]).angle.max()


def test_clustering_finds_classes_that_are_apart():
    apart = IMAGES + 30 * LABELS[:, None, None]
    options = {"k": 2, "seeds": 1, "noise": None, "metrics": ["cluster_accuracy", "nmi"]}
    found = sweep(MINE, images=apart, train_per_class=None, **options)
    assert found[["cluster_accuracy", "nmi"]].values.tolist() == [[1, close_to(1)]]
    assert 0.25 <= sweep(MINE, **options).cluster_accuracy[0] < 0.7


def test_seconds_leave_out_the_first_call_and_belong_to_each_k(monkeypatch):
    clock, compiled = [0.0], set()

    @rjax.method(nested=True, traceable=False)
    def slow_at_first(images, k):
        clock[0] += k if k in compiled else 100
        compiled.add(k)
        return numpy_2dpca(images, k)

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    assert sweep({"mine": slow_at_first}, metrics=["seconds"]).seconds.tolist() == [2, 2, 3, 3]


def test_an_own_metric_replaces_a_built_in_one_and_its_error_spares_the_others():
    assert sweep(MINE, metrics={"psnr": lambda *_: 5}).psnr.tolist() == [5] * 4
    with pytest.warns(UserWarning, match="ZeroDivisionError"):
        table = sweep(MINE, metrics={"bad": lambda *_: 1 / 0})
    assert table.accuracy.notna().all()

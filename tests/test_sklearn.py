import pickle

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_estimator,
    check_sample_weight_equivalence_on_dense_data,
)

import rjax
from rjax.sklearn import ESTIMATORS, GC2DPCA, PCA, TwoSided
from tests.helpers import stack

# Checks that an estimator may fail, and why. docs/estimators.md lists the same.
WEIGHTED = ("gc2dpca", "pca2d", "pca2d_l1", "pca", "pca_l1")
EXCEPTIONS = {
    name: {"check_sample_weight_equivalence_on_dense_data": "its k exceeds its data's rank"}
    for name in WEIGHTED
}
EXCEPTIONS["gc2dpca"]["check_fit_score_takes_y"] = "partial_fit cannot go on from fit"


def test_every_method_has_an_estimator():
    assert set(ESTIMATORS) == {*rjax.METHODS, "two_sided"}


@pytest.mark.filterwarnings("ignore::rjax.ConvergenceWarning")
@pytest.mark.parametrize(
    "name", [n if n == "pca2d" else pytest.param(n, marks=pytest.mark.slow) for n in ESTIMATORS]
)
def test_scikit_learns_own_checks(name):
    results = check_estimator(ESTIMATORS[name](), on_skip=None, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert len(results) > 40
    assert failed.keys() == EXCEPTIONS.get(name, {}).keys(), failed


@pytest.mark.parametrize("name", ["pca", "pca2d"])
def test_weights_are_repeats_while_k_is_within_the_rank(name):
    check_sample_weight_equivalence_on_dense_data(name, ESTIMATORS[name](3))


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in rjax.METHODS]
)
def test_an_estimator_gives_its_methods_features_after_pickling(name):
    estimator = pickle.loads(pickle.dumps(ESTIMATORS[name](3).fit(stack())))
    model = rjax.METHODS[name](stack(), 3)
    features = estimator.transform(stack())
    np.testing.assert_allclose(features, rjax.transform(model, stack()).reshape(40, -1), atol=1e-6)
    np.testing.assert_allclose(
        estimator.inverse_transform(features), rjax.reconstruct(model, stack()), atol=1e-5
    )


def test_grid_search_over_flat_rows(views):
    rows = views.data[:48].reshape(48, -1)
    pipeline = make_pipeline(GC2DPCA(4, image_shape=(48, 48)), KNeighborsClassifier(1))
    search = GridSearchCV(pipeline, {"gc2dpca__s": [0.5, 1.0]}, cv=2).fit(rows, views.labels[:48])
    assert search.best_score_ > 0.9
    assert search.best_estimator_[0].components_.shape == (4, 48)
    with pytest.raises(ValueError, match="image_shape"):
        GC2DPCA(image_shape=(40, 48)).fit(rows)


def test_float64_stays_float64():
    data = 1e9 + stack(dtype=float)
    estimator = PCA(48 - 9).fit(data)
    np.testing.assert_allclose(
        estimator.inverse_transform(estimator.transform(data)), data, 0, 1e-5
    )


def test_two_sided():
    assert TwoSided((4, 3), base="pca2d").fit_transform(stack()).shape == (40, 12)


def test_partial_fit_is_the_stream():
    estimator, state = GC2DPCA(3, capacity=100), rjax.stream.init((8, 6), 3, capacity=100)
    for batch in np.split(stack(), 4):
        estimator = pickle.loads(pickle.dumps(estimator.partial_fit(batch)))
        state = rjax.stream.update(state, batch)
        np.testing.assert_array_equal(estimator.components_.T, rjax.stream.model(state).basis)


@pytest.mark.xdist_group("explorer")
def test_automatic_exponent(views):
    assert GC2DPCA(10, s="auto").fit(views.data).s_ == rjax.explore_s(views.data, 10).s

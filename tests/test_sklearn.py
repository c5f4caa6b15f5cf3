import functools
import pickle
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn import decomposition, exceptions
from sklearn.base import clone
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


def test_a_tpu_is_not_asked_for_float64(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    data = stack(dtype=float)
    fitted = PCA(3).fit(data)
    assert fitted.components_.dtype == np.float32
    assert fitted.transform(data).dtype == np.float64
    assert GC2DPCA(3, capacity=100).partial_fit(data[:10]).stream_.rows.dtype == np.float32


def test_two_sided_components_give_its_features():
    fitted = TwoSided((4, 3), base=rjax.pca2d).fit(stack())
    assert fitted.components_.shape == (fitted.n_components_, 48) == (12, 48)
    centred = (stack() - fitted.mean_).reshape(40, -1)
    features = fitted.transform(stack())
    np.testing.assert_allclose(centred @ fitted.components_.T, features, atol=1e-5)
    np.testing.assert_allclose(fitted.explained_variance_, features.var(0, ddof=1), 1e-4)


def test_explained_variance_is_scikit_learns():
    rows = stack().reshape(40, -1)
    ours, theirs = PCA(3).fit(rows), decomposition.PCA(3).fit(rows)
    for name in ("explained_variance_", "explained_variance_ratio_", "n_components_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-4)
    weights = np.arange(40) % 3
    theirs = decomposition.PCA(3).fit(rows.repeat(weights, 0))
    ours = PCA(3).fit(rows, sample_weight=weights)
    np.testing.assert_allclose(ours.explained_variance_, theirs.explained_variance_, 1e-4)


@pytest.mark.parametrize("kind", [exceptions.ConvergenceWarning, rjax.ConvergenceWarning])
def test_a_failed_fit_warns_once_in_both_libraries_kind(kind):
    with pytest.warns(kind) as caught:
        GC2DPCA(3, solver="paper", max_iterations=1).fit(stack())
    assert len(caught) == 1


def test_functions_keep_their_own_warning_after_an_estimator():
    PCA(3).fit(stack())
    with warnings.catch_warnings(record=True, action="always") as caught:
        rjax.gc2dpca(stack(), 3, solver="paper", max_iterations=1)
    assert [warning.category for warning in caught] == [rjax.ConvergenceWarning]


def test_masked_values_are_never_used():
    masked = np.ma.masked_greater(stack(), 2)
    fitted = PCA(3).fit(np.ma.masked_array(stack(), False))
    for use in (PCA(3).fit, GC2DPCA(3).partial_fit, fitted.transform, fitted.inverse_transform):
        for data in (masked, list(masked)):
            with pytest.raises(rjax.InputError, match="masked values"):
                use(data)


def cauchy_loss(error, scale=1.0):
    return jnp.log1p((error / scale) ** 2)


def scaled_pca(images, k, factor):
    return rjax.pca2d(images * factor, k)


class Named(rjax.sklearn.estimator(scaled_pca)):
    pass


def test_a_loss_becomes_an_estimator():
    method = rjax.from_loss(cauchy_loss, per="row")
    fitted = clone(rjax.sklearn.estimator(method)(3).set_params(scale=2.0)).fit(stack())
    restored = pickle.loads(pickle.dumps(fitted))
    expected = rjax.transform(method(stack(), 3, scale=2.0), stack()).reshape(40, -1)
    np.testing.assert_allclose(restored.transform(stack()), expected, atol=1e-6)
    assert clone(restored).get_params() == fitted.get_params()


def test_any_function_becomes_an_estimator():
    assert rjax.sklearn.estimator(rjax.pca) is PCA
    for kind in (rjax.sklearn.estimator(scaled_pca), Named):
        restored = pickle.loads(pickle.dumps(clone(kind(3, factor=2.0)).fit(stack())))
        assert type(restored) is kind
        np.testing.assert_allclose(restored.mean_, 2 * stack().mean(0), atol=1e-5)
    assert rjax.sklearn.estimator(functools.partial(rjax.gc2dpca, s=2.0))().s == 2
    with pytest.raises(rjax.InputError, match="rename the option"):
        rjax.sklearn.estimator(lambda images, k, transform=None: None)


def test_partial_fit_is_the_stream():
    estimator, state = GC2DPCA(3, capacity=100), rjax.stream.init((8, 6), 3, capacity=100)
    for batch in np.split(stack(), 4):
        estimator = pickle.loads(pickle.dumps(estimator.partial_fit(batch)))
        state = rjax.stream.update(state, batch)
        np.testing.assert_array_equal(estimator.components_.T, rjax.stream.model(state).basis)


def test_partial_fit_honours_or_refuses_each_parameter():
    first, second = np.split(stack(), 2)
    changed = GC2DPCA(2, capacity=320).partial_fit(first)
    changed.set_params(s=2.0, n_components=3, smoothing=0.5).partial_fit(second)
    batch = GC2DPCA(3, s=2.0, smoothing=0.5).fit(stack())
    assert changed.s_ == 2
    for name in ("components_", "explained_variance_", "explained_variance_ratio_"):
        np.testing.assert_allclose(getattr(changed, name), getattr(batch, name), 1e-3, 1e-3)
    changed.set_params(max_iterations=1, half_life=5.0).partial_fit(second)
    assert changed.stream_.mass < 20
    with pytest.warns(exceptions.ConvergenceWarning):
        assert changed.n_iter_ == 1
    with pytest.raises(rjax.InputError, match="capacity=320"):
        changed.set_params(capacity=100).partial_fit(second)


@pytest.mark.xdist_group("explorer")
def test_automatic_exponent(views):
    assert GC2DPCA(10, s="auto").fit(views.data).s_ == rjax.explore_s(views.data, 10).s

import jax
import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

import rjax
from rjax import metrics
from tests.helpers import close_to, compilations, stack

IMAGES = np.random.default_rng(0).integers(200, 256, (20, 12, 10)).astype(np.uint8)


def test_arce_is_the_mean_unsquared_error_of_the_clean_images():
    model, clean = rjax.pca2d(IMAGES, 3), np.arange(20) % 2 == 0
    centred, basis = IMAGES[clean] - np.asarray(model.mean), np.asarray(model.basis)
    expected = np.linalg.norm(centred - centred @ basis @ basis.T, axis=(1, 2)).mean()
    assert metrics.arce(model, IMAGES[clean]) == close_to(expected, rel=1e-5)
    assert jax.jit(metrics.arce)(model, IMAGES, clean) == close_to(expected, rel=1e-5)


def test_correlation_ignores_signs():
    model = rjax.pca2d(stack(), 3)
    z = jax.jit(metrics.correlation)(model, -model.basis[:, ::-1])
    np.testing.assert_allclose(z, np.eye(3)[::-1], atol=1e-6)


def test_accuracy_is_that_of_the_nearest_neighbour():
    train, test = (
        stack(0) + 1e4,
        stack(0) + 1e4 + np.random.default_rng(0).normal(0, 0.4, (40, 8, 6)),
    )
    model, labels = rjax.pca2d(train, 3), np.arange(40) % 7
    known, new = (np.asarray(rjax.transform(model, x)).reshape(40, -1) for x in (train, test))
    expected = KNeighborsClassifier(1).fit(known, labels).score(new, labels)
    assert 0.3 < expected < 1
    names = labels.astype(str)
    assert metrics.accuracy(model, train, names, test, names) == close_to(expected)
    assert jax.jit(metrics.accuracy)(model, train, labels, test, labels) == close_to(expected)


@pytest.mark.parametrize("method", [rjax.pca2d, rjax.pca, rjax.kpca])
def test_one_sample_has_the_error_of_a_stack_of_one(method):
    x = stack() if method is rjax.pca2d else stack().reshape(40, -1)
    model = method(x, 3)
    assert metrics.arce(model, x[0]) == close_to(metrics.arce(model, x[:1]), rel=1e-5)
    assert metrics.errors(model, x[0]).shape == ()


def test_each_image_of_a_grid_has_its_own_error():
    model = rjax.pca2d(stack(), 3)
    errors = metrics.errors(model, stack().reshape(4, 10, 8, 6))
    np.testing.assert_allclose(errors.ravel(), metrics.errors(model, stack()), rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_nearest_neighbour_is_free_of_scale(scale):
    train, test = stack(0), stack(1)
    expected = np.square(test[:, None] - train[None]).sum((2, 3)).argmin(1)
    for nearest in (metrics.nearest, jax.jit(metrics.nearest)):
        np.testing.assert_array_equal(nearest(scale * train, scale * test), expected)


def test_a_new_k_compiles_no_measure():
    x, labels = stack(), np.arange(40) % 4

    def measure(k):
        model = rjax.ImageModel(np.eye(6, k, dtype=np.float32), x[0])
        metrics.arce(model, x), metrics.correlation(model, model)
        metrics.accuracy(model, x, labels, x, labels)

    measure(1)
    with compilations() as seen:
        for k in range(2, 7):
            measure(k)
    assert seen == []

import jax
import numpy as np
import pytest
from sklearn.decomposition import PCA

import rjax
from experiments import reference
from rjax.core import eigen
from tests.helpers import assert_same_columns, close_to, stack

TALL, WIDE = (90, 8), (32, 70)


@pytest.mark.parametrize("shape", [TALL, WIDE, (300, 200), (700, 600)])
def test_pca_agrees_with_scikit_learn(x64, shape):
    data = stack(0, shape, float)
    model, peer = rjax.pca(data, 3), PCA(3, svd_solver="full").fit(data)
    assert_same_columns(model.basis, peer.components_.T, 1e-8)
    np.testing.assert_allclose(model.info.objective, peer.singular_values_**2)


def test_pca2d_and_two_sided_are_pca_of_rows_and_columns(x64):
    images = stack(dtype=float)
    model = rjax.two_sided(rjax.pca2d, images, (4, 3))
    for side, stacked in ((model.right, images), (model.left, images.mT)):
        peer = PCA(side.basis.shape[1], svd_solver="full").fit(reference.centred_rows(stacked))
        assert_same_columns(side.basis, peer.components_.T, 1e-9)
    u, v, mean = map(np.asarray, (model.left.basis, model.right.basis, model.mean))
    features = u.T @ (images - mean) @ v
    np.testing.assert_allclose(rjax.transform(model, images), features, atol=1e-12)
    np.testing.assert_allclose(rjax.reconstruct(model, images), u @ features @ v.T + mean)


@pytest.mark.parametrize("shape", [(200, 6), (8, 40)])
def test_small_components_survive_a_huge_one_in_float32(shape):
    data = np.random.default_rng(0).standard_normal(shape) * 0.5 ** np.arange(shape[1])
    data[:, 0] *= 3e3
    exact = PCA(4, svd_solver="full").fit(data).components_.T
    assert_same_columns(rjax.pca(data.astype(np.float32), 4).basis, exact, 2e-3)
    assert rjax.omrpca(data.astype(np.float32), 4).info.rank == 4


def noise_for_lanczos():
    return np.random.default_rng(0).standard_normal((700, 750), np.float32)


@pytest.mark.filterwarnings("ignore::rjax.ConvergenceWarning")
def test_lanczos_that_stops_early_says_so(monkeypatch):
    assert rjax.pca(noise_for_lanczos(), 2).info.converged
    monkeypatch.setattr(eigen, "_MOST_RESTARTS", 1)
    assert not rjax.pca(noise_for_lanczos()[1:], 2).info.converged


@pytest.mark.slow
def test_gradient_through_lanczos(x64):
    data, direction = noise_for_lanczos().astype(float), stack(1, (700, 750), float)

    def error(t):
        return rjax.metrics.arce(rjax.pca(data + t * direction, 2), data[:9])

    assert jax.grad(error)(0.0) == close_to((error(1e-5) - error(-1e-5)) / 2e-5, rel=1e-3)


@pytest.mark.slow
def test_a_batch_of_gradients_does_not_deadlock():
    members = np.random.default_rng(0).standard_normal((4, 200, 28, 23), np.float32)
    gradient = jax.grad(lambda x: rjax.metrics.arce(rjax.pca(x, 5), x))
    np.testing.assert_allclose(
        jax.jit(jax.vmap(gradient))(members)[3], gradient(members[3]), atol=1e-4
    )

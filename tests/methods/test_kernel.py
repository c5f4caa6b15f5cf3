"""The kernel methods against NumPy and scikit-learn, with each kind of kernel."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.datasets import load_sample_image
from sklearn.decomposition import KernelPCA
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel

import rjax
from experiments import reference
from rjax.core import eigen
from tests.helpers import KERNEL, assert_finite, assert_same_columns, close_to, stack

TALL = (90, 8)


def test_weighted_kpca_agrees_with_numpy_step_for_step_and_descends(x64):
    data = stack(0, TALL, float)
    data[:3] *= 3
    model, (features, history) = rjax.weighted_kpca(data, 3), reference.weighted_kpca(data, 3)
    assert model.basis.dtype == np.float64
    assert_same_columns(rjax.transform(model, data), features, 1e-6)
    recorded = np.asarray(model.info.history)
    assert model.info.iterations == len(history)
    np.testing.assert_allclose(recorded[: len(history)], history, rtol=1e-7)
    assert np.diff(recorded).max() <= 1e-10 * recorded.max()
    assert recorded[-1] < recorded[0]


def test_rwkpca_agrees_with_numpy(x64):
    data = stack(0, TALL, float)
    data[:5] += 4
    model, (features, weights, _) = rjax.rwkpca(data, 3), reference.rwkpca(data, 3)
    assert_same_columns(rjax.transform(model, data), features, 1e-8)
    np.testing.assert_allclose(model.info.weights, weights, atol=1e-8)
    assert weights[:5].max() < 0.1


@pytest.mark.parametrize(
    ("ours", "theirs", "n"),
    [
        ("gaussian", "rbf", 90),
        ("gaussian", "rbf", 740),
        ("polynomial", "poly", 90),
        ("linear", "linear", 90),
    ],
)
def test_kpca_agrees_with_scikit_learn_on_new_points(x64, ours, theirs, n):
    data, new = np.split(stack(0, (n + 10, 8), float), [n])
    model = rjax.kpca(data, 3, kernel=ours, gamma=0.2)
    peer = KernelPCA(3, kernel=theirs, gamma=0.2, eigen_solver="dense").fit(data)
    assert_same_columns(rjax.transform(model, new), peer.transform(new), 1e-8)
    np.testing.assert_allclose(model.info.objective, peer.eigenvalues_)


@pytest.mark.parametrize("name", KERNEL)
def test_precomputed_kernels_and_landmarks_give_the_same_features(x64, name):
    method, (data, new) = rjax.METHODS[name], np.split(stack(0, (100, 8), float), [90])
    expected = rjax.transform(method(data, 3, gamma=0.2), new)
    assert_same_columns(
        rjax.transform(method(data, 3, gamma=0.2, landmarks=90), new), expected, 1e-5
    )
    options = {"start": "uniform"} if name == "weighted_kpca" else {}
    expected = rjax.transform(method(data, 3, gamma=0.2, **options), new)
    model = method(rbf_kernel(data, gamma=0.2), 3, kernel="precomputed", **options)
    assert_same_columns(rjax.transform(model, rbf_kernel(new, data, gamma=0.2)), expected, 1e-8)
    with pytest.raises(ValueError, match="no pre-image"):
        rjax.reconstruct(model, rbf_kernel(new, data))


def test_the_pre_image_of_a_linear_kernel_is_the_pca_reconstruction():
    data = stack(0, TALL)
    restored = rjax.reconstruct(rjax.kpca(data, 3, kernel="linear"), data)
    np.testing.assert_allclose(restored, rjax.reconstruct(rjax.pca(data, 3), data), atol=1e-4)


@pytest.mark.parametrize("kernel", ["polynomial", "linear"])
def test_kernels_keep_their_axes_around_an_offset(kernel):
    data = (np.random.default_rng(0).standard_normal((90, 3)) * [3, 1, 0.3] + 1e4).astype("f4")
    single = np.asarray(rjax.transform(rjax.kpca(data, 3, kernel=kernel), data))
    with jax.enable_x64(True):
        double = np.asarray(rjax.transform(rjax.kpca(data.astype(float), 3, kernel=kernel), data))
    assert_same_columns(single / single.std(0), double / double.std(0), 1e-2)


@pytest.mark.parametrize("name", KERNEL)
def test_surplus_kernel_features_are_zero(name):
    points = np.tile(stack(0, (3, 4)), (4, 1))
    model = rjax.METHODS[name](points, 6)
    assert model.info.rank == 2
    for samples in (points, stack(1, (12, 4))):
        features = np.asarray(rjax.transform(model, samples))
        assert features[:, :2].any(0).all()
        assert not features[:, 2:].any()


@pytest.mark.filterwarnings("ignore::rjax.ConvergenceWarning")
@pytest.mark.parametrize("name", KERNEL)
def test_an_indefinite_kernel_stays_finite(name):
    points = stack(0, (12, 4))
    kernel = np.tanh(points @ points.T - 3) - np.eye(12, dtype="f4")
    model = rjax.METHODS[name](kernel, 11, kernel="precomputed")
    features = np.asarray(rjax.transform(model, kernel))
    assert_finite((model, features))
    assert not features[:, int(model.info.rank) :].any()


@pytest.mark.parametrize("name", KERNEL)
def test_too_many_samples_for_a_kernel_matrix_are_refused(name):
    with pytest.raises(ValueError, match=r"80,000 samples would take 25\.6 GB.*landmarks"):
        rjax.METHODS[name](np.zeros((80_000, 2), np.float32), 2)


@pytest.mark.parametrize("n", [90, 91])
def test_the_default_gamma_is_one_over_the_median_squared_distance(x64, n):
    data = 255 * stack(0, (n, 8), float)
    between = euclidean_distances(data, squared=True)[np.triu_indices(n, 1)]
    assert rjax.kpca(data, 3).kernel.gamma == close_to(1 / np.median(between), rel=1e-10)


@pytest.mark.parametrize("kernel", ["gaussian", "polynomial"])
def test_a_models_gamma_gives_the_same_fit(kernel):
    data = 255 * stack(0, TALL)
    model = rjax.kpca(data, 3, kernel=kernel)
    again = rjax.kpca(data, 3, kernel=kernel, gamma=model.kernel.gamma)
    chex.assert_trees_all_close(again, model, rtol=1e-3, atol=1e-5)


def test_a_kernel_that_overflows_is_reported():
    with pytest.warns(rjax.ConvergenceWarning, match="NaN or infinity"):
        rjax.kpca(stack(0, TALL), 3, kernel="polynomial", gamma=1e20)


def test_eigenvectors_that_did_not_converge_are_reported(monkeypatch):
    monkeypatch.setattr(eigen, "_MOST_RESTARTS", 1)
    flat_spectrum = np.random.default_rng(0).standard_normal((741, 300), np.float32)
    with pytest.warns(rjax.ConvergenceWarning, match="did not converge"):
        assert not rjax.kpca(flat_spectrum, 3).info.converged


@pytest.fixture(scope="module")
def strips():
    photo = load_sample_image("china.jpg").mean(2, dtype=np.float32)
    corners = np.random.default_rng(0).integers(0, np.subtract(photo.shape, (27, 150)), (700, 2))
    clean = np.stack([photo[y : y + 27, x : x + 150] for y, x in corners])
    return np.array(rjax.noise.occlude(jax.random.key(0), clean, 0.4, 12)[0]).reshape(700, -1)


def test_robust_kernel_weights_do_not_cycle(strips):
    model = rjax.rwkpca(strips, 12)
    assert model.info.converged
    np.testing.assert_allclose(model.info.weights, reference.rwkpca(strips, 12)[1], atol=1e-3)


def test_axes_are_tracked_through_a_steep_spectrum(strips):
    exact = reference.weighted_kpca(strips.astype(float), 12)[1][-1]
    assert rjax.weighted_kpca(strips, 12).info.objective == close_to(exact, rel=1e-3)


def test_the_default_gamma_has_its_derivative():
    data = stack(0, TALL)

    def variance(c):
        return jnp.sum(rjax.transform(rjax.kpca(c * data, 3), c * data) ** 2)

    assert jax.jit(jax.grad(variance))(1.0) == close_to(0, abs=1e-4 * float(variance(1.0)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::rjax.ConvergenceWarning")
@pytest.mark.parametrize("form", ["landmarks", "precomputed", "polynomial", "low rank"])
@pytest.mark.parametrize("name", KERNEL)
def test_derivative_of_features_matches_finite_differences(x64, name, form):
    data, direction = stack(0, (40, 5), float), stack(1, (40, 5), float)
    data[:3] *= 2
    probe = np.random.default_rng(2).standard_normal((40, 3))
    options = {
        "landmarks": {"landmarks": 12},
        "precomputed": {"kernel": "precomputed"},
        "polynomial": {"kernel": "polynomial"},
        "low rank": {"kernel": "linear", "landmarks": 12},
    }[form] | ({} if name == "kpca" else {"tolerance": 1e-15, "max_iterations": 2000})

    def measure(t):
        x = data + t * direction
        if form == "precomputed":
            x = jnp.exp(-0.2 * jnp.sum((x[:, None] - x[None]) ** 2, -1))
        model = rjax.METHODS[name](x, 3, **options)
        return jnp.vdot(rjax.transform(model, x), probe) + model.info.objective.sum()

    # With a shorter step, where the fits happen to stop would show in the difference.
    difference = (measure(1e-4) - measure(-1e-4)) / 2e-4
    assert jax.jit(jax.grad(measure))(0.0) == close_to(difference, rel=2e-3)

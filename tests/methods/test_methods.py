"""Each method against its NumPy transcription or scikit-learn, and what it is meant to achieve."""

import jax
import numpy as np
import pytest
from sklearn.decomposition import PCA, KernelPCA
from sklearn.metrics.pairwise import rbf_kernel

import rjax
from experiments import reference
from experiments.benchmark.inputs import inputs
from rjax.core.jit import compiled
from rjax.core.linalg import pairwise
from tests.helpers import (
    KERNEL,
    ON_IMAGES,
    assert_finite,
    assert_same_columns,
    close_to,
    skew,
    stack,
)

TALL, WIDE = (90, 8), (32, 70)
ASCENDING = ["pca2d_l1_nongreedy", "pca_l1_nongreedy", "fnorm_2dpca"]
POLAR = [*ASCENDING, "angle_2dpca"]
CASES = [
    (name, (40, 8, 6)) for name in ("pca2d_l1_nongreedy", "angle_2dpca", "fnorm_2dpca", "omf_2dpca")
]
CASES += [("fnorm_2dpca", (40, 2, 6)), ("weighted_kpca", TALL)]
CASES += [
    (name, shape)
    for name in ("pca_l1_nongreedy", "omrpca", "wpca", "spl_omspca", "jspca", "spca")
    for shape in (TALL, WIDE)
]


@pytest.mark.parametrize(("name", "shape"), CASES)
def test_agrees_with_numpy_step_for_step_and_is_monotone(x64, name, shape):
    data = stack(0, shape, float)
    data[:3] *= 3
    model = rjax.METHODS[name](data, 3, **({"solver": "paper"} if name in POLAR else {}))
    basis, history = getattr(reference, name)(data, 3)
    assert model.basis.dtype == np.float64
    assert_same_columns(rjax.transform(model, data) if name in KERNEL else model.basis, basis, 1e-6)
    recorded = np.asarray(model.info.history)
    if history is not None:
        assert model.info.iterations == len(history)
        np.testing.assert_allclose(recorded[: len(history)], history, rtol=1e-7)
    if name != "jspca":  # whose constraint moves with its weights
        gains = np.diff(recorded) * (1 if name in ASCENDING else -1)
        assert gains.min() >= -1e-10 * abs(recorded).max()
        assert gains.sum() > 0


@pytest.mark.parametrize("name", POLAR)
def test_momentum_reaches_as_good_an_objective(name):
    data = np.random.default_rng(0).laplace(size=(200, 12, 10)).astype(np.float32)
    data = data if name in ON_IMAGES else data.reshape(-1, 10)
    model, direction = rjax.METHODS[name](data, 3), 1 if name in ASCENDING else -1
    literal = getattr(reference, name)(data.astype(float), 3)[1]
    assert direction * (model.info.objective / literal[-1] - 1) > -2e-3
    assert (direction * np.diff(model.info.history)).min() >= -1e-6 * model.info.objective
    assert skew(model.basis) < 1e-5


@pytest.mark.parametrize(("s", "p"), [(1, 2), (1.5, 1.5), (2, 0.7), (1, 3), (2, 1), (1, np.inf)])
def test_g2dpca_agrees_with_numpy_and_ascends(x64, s, p):
    model = rjax.g2dpca(stack(dtype=float), 3, s, p, solver="paper")
    assert_same_columns(model.basis, reference.g2dpca(stack(dtype=float), 3, s, p)[0], 1e-8)
    assert np.diff(model.info.history).min() >= -1e-9 * model.info.objective.max()


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_pca_l1_is_the_literal_iteration_at_zero(x64, shape):
    data, start = stack(0, shape, float), np.random.default_rng(1).standard_normal((shape[1], 3))
    model = rjax.pca_l1(data, 3, start=start, solver="paper")
    assert_same_columns(model.basis, reference.gc2dpca_literal(data[:, None], 0, start)[0], 1e-9)


def test_rwkpca_agrees_with_numpy(x64):
    data = stack(0, TALL, float)
    data[:5] += 4
    model, (features, weights, _) = rjax.rwkpca(data, 3), reference.rwkpca(data, 3)
    assert_same_columns(rjax.transform(model, data), features, 1e-8)
    np.testing.assert_allclose(model.info.weights, weights, atol=1e-8)
    assert weights[:5].max() < 0.1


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


@pytest.mark.parametrize(
    ("ours", "theirs", "n"),
    [
        ("gaussian", "rbf", 90),
        ("gaussian", "rbf", 300),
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


@pytest.mark.parametrize("name", ["spca", "jspca", "spl_omspca"])
def test_sparse_methods_select_the_informative_features(name):
    rng = np.random.default_rng(0)
    data = 0.01 * rng.standard_normal((150, 12))
    data[:, :6] += (
        rng.standard_normal((150, 2)) @ rng.uniform(0.5, 1, (2, 6)) * [1, 1, 1, -1, -1, 1]
    )
    data[:, :3] += rng.standard_normal((150, 1))
    selected = rjax.METHODS[name](
        data, 2, **({"tolerance": 1e-5} if name == "spl_omspca" else {})
    ).selected
    assert selected[:6].any()
    assert not selected[6:].any()


def test_collapsed_weights_and_a_vanished_projection_warn():
    with pytest.warns(rjax.ConvergenceWarning, match="raise temperature"):
        rjax.wpca(stack(), 3, temperature=0.01)
    with pytest.warns(rjax.ConvergenceWarning, match="lower sparsity"):
        rjax.spl_omspca(stack(), 3, sparsity=5)


@pytest.mark.parametrize("scale", [1, 255, 1 / 255])
@pytest.mark.parametrize(("each", "gain"), [(5, 0.2), (3, 0.15)])
def test_noise_images_get_no_weight_and_no_component(real_data, each, gain, scale):
    faces = rjax.load_data(real_data / "mat" / "ORL_32x32.mat").data * np.float32(scale)
    training = (
        np.random.default_rng(0).permuted(np.tile(np.arange(10), (40, 1)), axis=1).ravel() < each
    )
    train, noise = rjax.noise.add_dummies(jax.random.key(0), faces[training], 0.2, kind="uniform")
    plain = rjax.metrics.arce(rjax.pca(train, 30), faces[~training])
    for method in (rjax.spl_omspca, rjax.wpca, rjax.weighted_kpca):
        model = method(train, 30)
        assert model.info.weights[noise].sum() < 0.005 * model.info.weights.sum()
        if method is not rjax.weighted_kpca:
            assert rjax.metrics.arce(model, faces[~training]) <= (1 - gain) * plain


@pytest.mark.parametrize("outlier", [1, 1e3, 1e5])
def test_scatter_matrices_give_way_where_they_would_cancel(outlier):
    images = stack()
    images[0] *= outlier
    exact = reference.omf_2dpca(images.astype(float), 3)[1][-1]
    assert rjax.omf_2dpca(images, 3).info.objective == close_to(exact, rel=1e-3)


def test_inner_products_in_blocks():
    rows = np.random.default_rng(0).standard_normal((515, 2100), np.float32)
    np.testing.assert_allclose(compiled(pairwise)(rows), rows @ rows.T, atol=2e-2)


@pytest.fixture(scope="module")
def strips():
    return inputs(None)["strips"]().noisy.reshape(700, -1)


def test_robust_kernel_weights_do_not_cycle(strips):
    model = rjax.rwkpca(strips, 12)
    assert model.info.converged
    np.testing.assert_allclose(model.info.weights, reference.rwkpca(strips, 12)[1], atol=1e-3)


def test_axes_are_tracked_through_a_steep_spectrum(strips):
    exact = reference.weighted_kpca(strips.astype(float), 12)[1][-1]
    assert rjax.weighted_kpca(strips, 12).info.objective == close_to(exact, rel=1e-3)

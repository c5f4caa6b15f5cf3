"""The reweighted methods against their NumPy transcriptions, and what they are meant to achieve."""

import jax
import numpy as np
import pytest

import rjax
from experiments import reference, reference_losses
from experiments.benchmark.inputs import inputs
from rjax.core.jit import compiled
from rjax.solvers.reweighting import median_sample
from rjax.solvers.tracking import is_tracked
from tests.helpers import assert_same_columns, close_to, skew, stack

TALL, WIDE, IMAGES = (90, 8), (32, 70), (40, 8, 6)
CASES = [(name, shape) for name in ("omrpca", "wpca") for shape in (TALL, WIDE)]
CASES += [
    (name, IMAGES)
    for name in (
        "omf_2dpca",
        "l2p_2dpca",
        "capped_2dpca",
        "capped_bilateral_2dpca",
        "nuclear_2dpca",
    )
]
CASES += [("capped_2dpca", (10, 2, 50)), ("nuclear_2dpca", (40, 2, 6))]


def transcription(name):
    return getattr(reference, name, None) or getattr(reference_losses, name)


@pytest.mark.parametrize(("name", "shape"), CASES)
def test_agrees_with_numpy_step_for_step_and_descends(x64, name, shape):
    data = stack(0, shape, float)
    data[:3] *= 3
    model = getattr(rjax, name)(data, 3, **({"solver": "paper"} if "nuclear" in name else {}))
    basis, history = transcription(name)(data, 3)
    assert_same_columns(getattr(model, "right", model).basis, basis, 1e-6)
    recorded = np.asarray(model.info.history)
    assert recorded.dtype == np.float64
    assert model.info.iterations == len(history)
    np.testing.assert_allclose(recorded[: len(history)], history, rtol=1e-7)
    assert np.diff(recorded).max() <= 1e-10 * recorded[0]
    assert recorded[-1] < recorded[0]


def test_momentum_reaches_the_nuclear_optimum_in_fewer_steps():
    model, history = rjax.nuclear_2dpca(stack(), 3), transcription("nuclear_2dpca")(stack(), 3)[1]
    assert model.info.objective <= history[-1] * (1 + 1e-5)
    assert model.info.iterations < len(history)


def test_a_pair_of_counts_gives_the_bilateral_objective_that_it_reports():
    model = rjax.capped_bilateral_2dpca(stack(), (5, 2), cap=1e3)
    assert rjax.transform(model, stack()).shape == (40, 5, 2)
    assert max(skew(model.left.basis), skew(model.right.basis)) < 1e-5
    apart = rjax.two_sided(rjax.pca2d, stack(), (5, 2))
    assert rjax.metrics.arce(model, stack()) < rjax.metrics.arce(apart, stack())
    errors = np.asarray(rjax.metrics.errors(model, stack()))
    np.testing.assert_allclose(model.info.weights, 1 / errors / (1 / errors).sum(), rtol=1e-3)
    with pytest.raises(rjax.InputError, match="the image height"):
        rjax.capped_bilateral_2dpca(stack(), (9, 2))


@pytest.mark.parametrize("name", ["omrpca", "wpca"])
def test_tracked_axes_give_the_fit_of_exact_ones(views, name):
    data = rjax.noise.occlude(jax.random.key(0), views.data[:, ::3, ::3], 0.4, 8)[0]
    data = np.asarray(data).reshape(len(data), -1)
    assert is_tracked(data.shape, 24)
    for k in (2, 12):
        model, (basis, history) = (
            getattr(rjax, name)(data, k),
            transcription(name)(data.astype(float), k),
        )
        assert model.info.objective == close_to(history[-1], rel=1e-4)
        assert np.linalg.svd(basis.T @ np.asarray(model.basis), compute_uv=False).min() > 0.999


@pytest.mark.slow
def test_axes_are_tracked_through_a_steep_spectrum():
    strips = inputs(None)["strips"]().noisy.reshape(700, -1)
    exact = reference.weighted_kpca(strips.astype(float), 12)[1][-1]
    assert rjax.weighted_kpca(strips, 12).info.objective == close_to(exact, rel=1e-3)


@pytest.mark.parametrize("shape", [(200, 6), (8, 40), (144, 100)])
def test_small_components_survive_a_huge_one_in_float32(shape):
    data = np.random.default_rng(0).standard_normal(shape) * 0.5 ** np.arange(shape[1])
    data[:, 0] *= 3e3
    model, (basis, _) = rjax.omrpca(data.astype(np.float32), 4), reference.omrpca(data, 4)
    assert model.info.rank == 4
    assert_same_columns(model.basis, basis, 5e-3)


@pytest.mark.parametrize("outlier", [1, 1e3, 1e5])
def test_scatter_matrices_give_way_where_they_would_cancel(outlier):
    images = stack()
    images[0] *= outlier
    exact = reference.omf_2dpca(images.astype(float), 3)[1][-1]
    assert rjax.omf_2dpca(images, 3).info.objective == close_to(exact, rel=1e-3)


def test_collapsed_weights_warn():
    with pytest.warns(rjax.ConvergenceWarning, match="raise temperature"):
        rjax.wpca(stack(), 3, temperature=0.01)


@pytest.mark.parametrize("scale", [1, 255, 1 / 255])
@pytest.mark.parametrize(("each", "gain"), [(5, 0.2), (3, 0.15)])
def test_noise_images_get_no_weight_and_no_component(real_data, each, gain, scale):
    faces = rjax.load_data(real_data / "mat" / "ORL_32x32.mat").data * np.float32(scale)
    places = np.random.default_rng(0).permuted(np.tile(np.arange(10), (40, 1)), axis=1)
    training = places.ravel() < each
    train, noise = rjax.noise.add_dummies(jax.random.key(0), faces[training], 0.2, kind="uniform")
    model, plain = rjax.wpca(train, 30), rjax.metrics.arce(rjax.pca(train, 30), faces[~training])
    assert np.asarray(model.info.weights)[np.asarray(noise)].sum() < 0.005
    assert rjax.metrics.arce(model, faces[~training]) <= (1 - gain) * plain


def test_capped_rows_recognise_faces_that_were_all_occluded(real_data):
    faces = rjax.load_data(real_data / "mat" / "ORL_whole_32x32.mat")
    table = rjax.sweep(
        faces.data,
        faces.labels,
        methods={"capped": rjax.capped_2dpca},
        k=[10],
        train_per_class=7,
        noise=lambda key, images: rjax.noise.occlude(key, images, 1.0, 16, value_range=(0, 255)),
        seeds=10,
        progress=False,
    )
    assert table.accuracy.mean() >= 0.83


def test_the_median_of_wide_data_is_found_in_blocks():
    data = np.random.default_rng(0).standard_normal((512, 11, 100), np.float32)
    np.testing.assert_allclose(compiled(median_sample)(data), np.median(data, 0), atol=1e-7)

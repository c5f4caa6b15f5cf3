"""SPL-OMSPCA, JSPCA and SPCA against their NumPy transcriptions, and what they are for."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rjax
from experiments import reference
from tests.helpers import SPARSE, assert_same_columns, close_to, stack

TALL, WIDE = (90, 8), (32, 70)


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("name", SPARSE)
def test_agrees_with_numpy_step_for_step_and_descends(x64, name, shape):
    data = stack(0, shape, float)
    data[:3] *= 3
    model = rjax.METHODS[name](data, 3)
    basis, history = getattr(reference, name)(data, 3)
    assert model.basis.dtype == np.float64
    assert_same_columns(model.basis, basis, 1e-6)
    recorded = np.asarray(model.info.history)
    assert model.info.iterations == len(history)
    np.testing.assert_allclose(recorded[: len(history)], history, rtol=1e-7)
    if name != "jspca":  # whose constraint moves with its weights
        assert np.diff(recorded).max() <= 1e-10 * abs(recorded).max()
        assert recorded[-1] < recorded[0]


@pytest.mark.parametrize("name", SPARSE)
def test_selects_the_informative_features(name):
    rng = np.random.default_rng(0)
    data = 0.01 * rng.standard_normal((150, 12))
    data[:, :6] += (
        rng.standard_normal((150, 2)) @ rng.uniform(0.5, 1, (2, 6)) * [1, 1, 1, -1, -1, 1]
    )
    data[:, :3] += rng.standard_normal((150, 1))
    options = {"tolerance": 1e-5} if name == "spl_omspca" else {}
    selected = rjax.METHODS[name](data, 2, **options).selected
    assert selected[:6].any()
    assert not selected[6:].any()


def test_each_component_can_have_its_own_sparsity():
    used = np.count_nonzero(rjax.spca(stack(), 3, sparsity=[0.0, 0.3, 0.3]).basis, axis=0)
    assert used[0] == 48 > used[1:].max()


def test_a_vanished_projection_warns():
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
    sparse = rjax.spl_omspca(train, 30)
    assert rjax.metrics.arce(sparse, faces[~training]) <= (1 - gain) * plain
    for model in (sparse, rjax.weighted_kpca(train, 30)):
        weights = np.asarray(model.info.weights)
        assert weights[np.asarray(noise)].sum() < 0.005 * weights.sum()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::rjax.ConvergenceWarning")
@pytest.mark.parametrize("name", SPARSE)
def test_derivative_on_tall_data(x64, name):
    data, direction, probe = (stack(seed, TALL, float) for seed in range(3))
    data[:3] *= 3
    ridge = name == "spca"

    def measure(t):
        options = {"ridge": 0.01 * (1 + t)} if ridge else {}
        model = rjax.METHODS[name](
            data + t * direction, 3, tolerance=1e-15, max_iterations=5000, **options
        )
        return jnp.vdot(rjax.reconstruct(model, data), probe) + model.info.objective

    difference = (measure(1e-4) - measure(-1e-4)) / 2e-4
    assert jax.jit(jax.grad(measure))(0.0) == close_to(difference, rel=1e-3)

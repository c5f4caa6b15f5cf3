import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rjax
from experiments import reference_losses
from rjax.core.contract import option_defaults
from tests.helpers import assert_same_columns, close_to, stack


def cauchy(error, scale=1.0):
    return jnp.log1p((error / scale) ** 2)


@pytest.mark.parametrize("per", ["sample", "row"])
def test_automatic_weights_equal_those_derived_by_hand(x64, per):
    images = stack(dtype=float)
    images[:5, 2:4] *= 5
    model = rjax.from_loss(cauchy, per=per)(images, 3, scale=2.0)
    basis, history = reference_losses.reweighted(
        images, 3, lambda e: np.log1p(e**2 / 4), lambda e: e / (4 + e**2), per, 1e-5
    )
    assert_same_columns(model.basis, basis, 1e-7)
    np.testing.assert_allclose(model.info.history[: len(history)], history, rtol=1e-9)
    assert model.info.weights.shape == (40,)
    assert model.info.weights.sum() == close_to(1)


def test_the_square_gives_pca_of_images_tables_and_flattened_images():
    def square(error):
        return error**2

    table = stack().reshape(40, -1)
    for ours, peer in [
        (rjax.from_loss(square)(stack(), 3), rjax.pca2d(stack(), 3)),
        (rjax.from_loss(square, per="row")(table, 3), rjax.pca(table, 3)),
        (rjax.from_loss(square, takes="vectors")(stack(), 3), rjax.pca(table, 3)),
    ]:
        assert type(ours) is type(peer)
        np.testing.assert_allclose(ours.basis, peer.basis, atol=1e-4)
        np.testing.assert_allclose(ours.mean, peer.mean, atol=1e-5)


def test_options_of_every_kind_reach_the_loss():
    def either(error, power=2, kind="power", knots=(1.0, 2.0)):
        return error**power if kind == "power" else jnp.minimum(error, knots[1])

    method = rjax.from_loss(either)
    assert list(option_defaults(method)) == [
        "power",
        "kind",
        "knots",
        "tolerance",
        "max_iterations",
    ]
    halved = method(stack(), 3, power=0.5)
    np.testing.assert_allclose(halved.basis, rjax.l2p_2dpca(stack(), 3, 0.5).basis, atol=1e-6)
    capped = method(stack(), 3, kind="cap", knots=np.array([0, 1.1]))
    assert 0 < np.count_nonzero(capped.info.weights) < 40
    with pytest.raises(TypeError, match="either has no option 'pwoer', only power, kind"):
        method(stack(), 3, pwoer=1)
    with pytest.raises(rjax.InputError, match="power must be finite"):
        method(stack(), 3, power=np.nan)
    with pytest.warns(rjax.ConvergenceWarning, match="either did not converge"):
        method(stack(), 3, max_iterations=1)


def test_a_loss_that_is_not_concave_is_damped_to_a_stationary_point():
    images = stack()
    images[:2] *= 3
    model = rjax.from_loss(lambda error: error**8)(images, 2, tolerance=1e-6)
    assert np.diff(model.info.history).max() > 0
    weighted = rjax.pca2d(images, 2, weights=np.asarray(rjax.metrics.errors(model, images)) ** 6)
    assert_same_columns(model.basis, weighted.basis, 0.02)


@pytest.mark.parametrize("sentinel", [1e12, -3e38])
def test_a_sentinel_value_costs_no_precision(sentinel):
    images, models = stack(), []
    for value in (1e7, sentinel):
        images[0, 0, 0] = value
        models.append(rjax.from_loss(cauchy, per="row")(images, 3))
    assert_same_columns(models[1].basis, models[0].basis, 1e-4)
    np.testing.assert_allclose(models[1].mean, models[0].mean, atol=1e-3)


def test_a_row_that_is_capped_in_every_image_keeps_a_finite_mean():
    images = stack()
    images[:, 0] = 1e3 * np.random.default_rng(0).standard_normal((40, 6))
    model = rjax.capped_2dpca(images, 3)
    assert model.info.converged
    np.testing.assert_allclose(model.mean[0], images[:, 0].mean(0), atol=1e-2)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda e: e * jnp.exp(-e), "falls as the error grows past 1.0"),
        (lambda e: jnp.log(e - 1), "not finite at an error of 0.001"),
        (lambda e: jnp.minimum(e, 1e-4), "flat or not finite"),
        (lambda e: np.log1p(e), "written with jax.numpy"),
        (lambda e: jnp.sum(e), "a value for each error"),
        (lambda e, scale: e, "'scale' needs a default"),
        (lambda e, k=1.0: e, "every method has a 'k'"),
        (lambda: 1.0, "its first argument"),
        ("cauchy", "must be a function"),
    ],
)
def test_a_faulty_loss_is_named(loss, message):
    with pytest.raises(rjax.InputError, match=message):
        rjax.from_loss(loss)(stack(), 3)


def test_under_vmap_a_faulty_member_fails_alone():
    method = rjax.from_loss(lambda error, sign=1.0: sign * error)
    batch = jax.vmap(lambda sign: method(stack(), 3, sign=sign))(np.float32([1, -1]))
    assert batch.info.converged.tolist() == [True, False]


def test_a_method_survives_pickling():
    method = rjax.from_loss(cauchy, per="row")
    copy = pickle.loads(pickle.dumps(method))
    assert copy.__name__ == "cauchy"
    np.testing.assert_array_equal(copy(stack(), 3).basis, method(stack(), 3).basis)

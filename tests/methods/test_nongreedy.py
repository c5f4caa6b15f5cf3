import numpy as np
import pytest

import rjax
from experiments import reference
from tests.helpers import ON_IMAGES, assert_same_columns, skew, stack

TALL, WIDE = (90, 8), (32, 70)
ASCENDING = ["pca2d_l1_nongreedy", "pca_l1_nongreedy", "fnorm_2dpca"]
POLAR = [*ASCENDING, "angle_2dpca"]
CASES = [(name, (40, 8, 6)) for name in ("pca2d_l1_nongreedy", "angle_2dpca", "fnorm_2dpca")]
CASES += [("fnorm_2dpca", (40, 2, 6)), ("pca_l1_nongreedy", TALL), ("pca_l1_nongreedy", WIDE)]


@pytest.mark.parametrize(("name", "shape"), CASES)
def test_agrees_with_numpy_step_for_step_and_is_monotone(x64, name, shape):
    data = stack(0, shape, float)
    data[:3] *= 3
    model = rjax.METHODS[name](data, 3, solver="paper")
    basis, history = getattr(reference, name)(data, 3)
    assert model.basis.dtype == np.float64
    assert_same_columns(model.basis, basis, 1e-6)
    recorded = np.asarray(model.info.history)
    assert model.info.iterations == len(history)
    np.testing.assert_allclose(recorded[: len(history)], history, rtol=1e-7)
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


@pytest.mark.parametrize("method", [rjax.angle_2dpca, rjax.fnorm_2dpca])
def test_every_step_of_the_default_solver_is_counted(method):
    images = stack()
    images[:3] = 5 * stack(1)[:3]
    info = method(images, 3).info
    assert info.iterations > 2
    assert info.history[0] != info.history[1]
    with pytest.warns(rjax.ConvergenceWarning):
        assert method(images, 3, max_iterations=2).info.objective == info.history[1]


def test_the_columns_of_angle_2dpca_do_not_depend_on_rounding():
    """A tolerance under the objective's own rounding makes the steps ever more damped."""
    plain = rjax.angle_2dpca(stack(), 3).basis
    for scale in (3, 7, 11, 1e8):
        model = rjax.angle_2dpca(stack() * np.float32(scale), 3, tolerance=0.0)
        np.testing.assert_allclose(model.basis, plain, atol=5e-3)

import jax
import jax.numpy as jnp
import numpy as np

from rjax.explorer.descent import Stopping, descend
from rjax.explorer.optimizers import BRACKETING, QUASI_NEWTON


def lowest(function, starts, bounds, optimizer):
    """The best point visited, and how many steps all starts took."""
    paths, converged = jax.jit(
        lambda *given: descend(
            lambda _, x: function(x), (), *given, Stopping(0.01, 1e-5), optimizer, 80
        )
    )(np.float32(starts), np.float32(bounds))
    assert converged
    values = np.asarray(paths.value)
    return np.asarray(paths.x)[
        np.unravel_index(np.nanargmin(values), values.shape)
    ], paths.steps.sum()


def test_a_rise_in_the_value_turns_the_descent_where_the_slope_does_not():
    best, _ = lowest(lambda x: 10 - x + 5.0 * (x > 0.6), [0.1], [0, 3], BRACKETING)
    assert 0.5 < best <= 0.6


def test_a_descent_backs_out_of_where_the_value_is_not_finite():
    best, _ = lowest(lambda x: jnp.where(x > 1, jnp.nan, 10 - x), [0.1], [0, 3], BRACKETING)
    assert 0.9 < best <= 1


def test_differences_stand_in_for_a_slope_that_is_zero():
    def stairs(x):
        return 1 + (jnp.round(50 * x[0]) / 50 - 2) ** 2 + (x[1] - 1) ** 2

    best, _ = lowest(stairs, [[0.2, 2.5]], [[0, 0], [3, 3]], QUASI_NEWTON)
    np.testing.assert_allclose(best, [2, 1], atol=0.15)


def test_quasi_newton_steps_follow_a_narrow_valley():
    def valley(x):
        return 1 + 100 * (x[0] - x[1]) ** 2 + (x[0] + x[1] - 4) ** 2

    best, steps = lowest(valley, [[0.2, 0.9]], [[0, 0], [3, 3]], QUASI_NEWTON)
    np.testing.assert_allclose(best, [2, 2], atol=0.02)
    assert steps < 20

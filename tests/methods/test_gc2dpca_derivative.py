import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rjax
from tests.helpers import assert_finite, close_to, stack

PROBE = np.random.default_rng(1).standard_normal((6, 6))


def smooth(images, s, weights):
    model = rjax.gc2dpca(images, 3, s, weights=weights, smoothing=0.5)
    return (
        jnp.vdot(model.basis @ model.basis.T, PROBE)
        + model.mean[0, 0]
        + model.info.log_objective.sum()
    )


def test_smoothed_gradients_match_finite_differences(x64):
    rng = np.random.default_rng(0)
    point = [stack(dtype=float), np.array([0.5, 1.0, 1.5]), rng.uniform(0.5, 2, 40)]
    gradients = jax.jit(jax.grad(smooth, (0, 1, 2)))(*point)
    for i, gradient in enumerate(gradients):
        direction = 1e-6 * rng.standard_normal(gradient.shape)
        ahead, behind = (
            smooth(*point[:i], point[i] + d, *point[i + 1 :]) for d in (direction, -direction)
        )
        assert np.vdot(gradient, direction) == close_to((ahead - behind) / 2, rel=1e-5)


def test_forward_mode_under_vmap_gives_the_same_slope_and_the_exact_fit():
    def error(s):
        return rjax.metrics.arce(rjax.gc2dpca(stack(), 3, s), stack(1))

    values, slopes = jax.vmap(lambda s: jax.jvp(error, (s,), (1.0,)))(jnp.array([0.5, 2.0]))
    assert values[1] == close_to(error(2.0), rel=1e-6)
    assert slopes[1] == close_to(jax.grad(error)(2.0), rel=1e-2)
    assert slopes[1] != 0


def test_degenerate_data_has_finite_gradients():
    equal_axes = np.concatenate([np.eye(6), -np.eye(6), np.zeros((4, 6))]).reshape(8, 2, 6)
    low_rank = np.random.default_rng(0).standard_normal((8, 2, 1)) * np.ones(6)
    gradient = jax.jit(jax.grad(lambda x, s: rjax.metrics.arce(rjax.gc2dpca(x, 3, s), x), (0, 1)))
    for images in (equal_axes, low_rank, np.ones((8, 2, 6))):
        assert_finite(gradient(images.astype(np.float32), 1.0))


def test_gradient_memory_does_not_grow_with_the_steps():
    def memory(steps):
        def loss(s, images):
            return rjax.gc2dpca(images, 3, s, max_iterations=steps).basis[0, 0]

        return (
            jax.jit(jax.grad(loss))
            .lower(1.0, stack())
            .compile()
            .memory_analysis()
            .temp_size_in_bytes
        )

    assert memory(100_000) == memory(10)


def test_gradient_of_the_error_follows_the_trend_on_faces(orl):
    images, corrupted = rjax.noise.occlude(jax.random.key(0), orl.data, 0.6, 60)

    def error(s):
        return rjax.metrics.arce(rjax.gc2dpca(images, 20, s), images, ~corrupted)

    for s in (0.25, 0.5, 1.0, 2.0, 3.0):
        trend = (error(s + 0.15) - error(s - 0.15)) / 0.3
        assert jax.grad(error)(s) == close_to(trend, rel=0.3, abs=3)


def test_a_second_derivative_is_refused():
    with pytest.raises(rjax.InputError, match="only a first derivative"):
        jax.eval_shape(jax.hessian(lambda s: rjax.gc2dpca(stack(), 2, s).basis[0, 0]), 1.0)

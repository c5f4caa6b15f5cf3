"""Every method's derivative, in its data and its continuous options, against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rjax
from rjax.core.contract import option_defaults
from tests.helpers import METHODS, assert_finite, close_to, stack

K, STEP = 3, 1e-5
# These stop on their objective, which fixes a component to about 1e-7: a short step sees noise.
# A step in an option, unlike one in the data, can be longer still without crossing a kink.
STEPS = dict.fromkeys(["g2dpca", "joint_norm_2dpca", "tl1_2dpca"], (1e-4, 1e-3))
# Where the exact problem has kinks at the solution, the smoothed one is checked.
SMOOTHED = {name: {"smoothing": 0.5} for name in ("gc2dpca", "pca2d_l1", "pca_l1")}
SMOOTHED["nuclear_2dpca"] = {"smoothing": 0.5}
# Options that are not checked at their default, because that lies on a bound or has none.
INTERIOR = {"g2dpca": {"s": 1.5, "p": 1.8}}

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::rjax.ConvergenceWarning")]


def measure_for(name):
    """A number that depends on all of the fit, and the point at which to differentiate it."""
    method = METHODS[name]
    defaults = option_defaults(method)
    # SPL-OMSPCA's objective is level to rounding while its basis is still on the move.
    exact = {"tolerance": 0.0 if name == "spl_omspca" else 1e-15, "max_iterations": 5000}
    exact = {key: value for key, value in exact.items() if key in defaults}
    options = {key: value for key, value in defaults.items() if isinstance(value, float)}
    options = {key: value for key, value in options.items() if key not in exact}
    new, probe = stack(1, dtype=float), np.random.default_rng(2).standard_normal((40, 8, 6))

    def measure(point):
        model = method(point["data"], K, **point["options"], **exact)
        return jnp.stack(
            [jnp.vdot(rjax.reconstruct(model, new), probe), model.info.objective.sum()]
        )

    options |= SMOOTHED.get(name, {}) | INTERIOR.get(name, {})
    return measure, {"data": stack(dtype=float), "options": options}


@pytest.mark.parametrize("name", METHODS)
def test_derivative_matches_finite_differences(x64, name):
    measure, point = measure_for(name)
    jacobian = jax.jit(jax.jacrev(measure))(point)
    leaves, structure = jax.tree.flatten(point)
    rng, (in_data, in_option) = np.random.default_rng(0), STEPS.get(name, (STEP, STEP))
    for i, (leaf, slopes) in enumerate(zip(leaves, jax.tree.leaves(jacobian), strict=True)):
        direction = rng.standard_normal(np.shape(leaf)) if np.ndim(leaf) else leaf
        step = in_data if np.ndim(leaf) else in_option
        ahead, behind = (
            measure(structure.unflatten([*leaves[:i], leaf + h * direction, *leaves[i + 1 :]]))
            for h in (step, -step)
        )
        for slope, difference in zip(slopes, (ahead - behind) / (2 * step), strict=True):
            assert np.vdot(slope, direction) == close_to(difference, rel=1e-2, abs=2e-3)


@pytest.mark.parametrize("name", METHODS)
def test_gradient_is_finite_for_constant_columns_and_under_vmap(name):
    members = np.stack([stack(0), stack(1)])
    members[0, :, :, :2] = 7

    def error(images):
        return rjax.metrics.arce(METHODS[name](images, K), stack(2))

    gradients = jax.jit(jax.vmap(jax.grad(error)))(members)
    assert_finite(gradients)
    assert np.asarray(gradients).any((1, 2, 3)).all()

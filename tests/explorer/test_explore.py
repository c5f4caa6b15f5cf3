import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rjax
from tests.helpers import close_to, compilations, stack

K = 4
cauchy = rjax.from_loss(lambda error, scale=1.0: jnp.log1p((error / scale) ** 2), per="row")


@pytest.fixture(scope="module")
def faces():
    """Occluded training images, and clean ones that are held out."""
    images = rjax.datasets.views(10, 8, 16).data
    return np.asarray(rjax.noise.occlude(jax.random.key(0), images[::2], 0.6, 8)[0]), images[1::2]


@pytest.mark.parametrize(
    ("method", "name", "bounds"),
    [
        (cauchy, "scale", (0.1, 50)),
        pytest.param(rjax.wpca, "temperature", (0.5, 50), marks=pytest.mark.slow),
        pytest.param(rjax.capped_2dpca, "cap", (0.5, 30), marks=pytest.mark.slow),  # has no slope
    ],
)
@pytest.mark.filterwarnings("ignore:the weights rest on")
def test_one_option_ends_within_half_a_per_cent_of_a_fine_grid(faces, method, name, bounds):
    train, held_out = faces

    def error(value):
        return float(rjax.metrics.arce(method(train, K, **{name: value}), held_out))

    found = rjax.explore(method, train, K, {name: bounds}, validation=held_out)
    grid = [error(value) for value in np.geomspace(*bounds, 60)]
    assert found.value <= 1.005 * min(grid) < max(grid)
    assert found.value == close_to(error(found.options[name]), rel=1e-3)
    assert found.value == close_to(rjax.metrics.arce(found.model, held_out), rel=1e-3)
    assert found.flat_range[0] <= found.options[name] <= found.flat_range[1]
    with compilations() as seen:
        rjax.explore(method, 2 * train, K, {name: (1, 5)}, validation=held_out, tolerance=0.1)
    assert not seen


def toy(data, k, rate=1.0, shift=0.0, pair=(0.0, 0.0), target=2.0, kind="plain"):
    """A method whose mean is a known bowl in its options."""
    offsets = jnp.stack([jnp.log(rate / 0.03), shift - target, pair[0] - shift, pair[1] + 5.0])
    bowl = 1 + jnp.sum(offsets**2) + (kind == "raised")
    return rjax.VectorModel(jnp.eye(data.shape[1], k), jnp.full(data.shape[1], bowl))


def height(model, _):
    return model.mean[0]


def test_several_options_with_arrays_logarithms_bounds_and_fixed_ones():
    bounds = {"shift": (-3, 3), "rate": (1e-3, 10), "pair": (np.full(2, -2), 2)}
    found = rjax.explore(
        toy, stack(0, (5, 2)), 1, bounds, criterion=height, target=-1.0, kind="raised"
    )
    assert list(found.options) == list(bounds)
    assert found.options["rate"] == close_to(0.03, rel=0.1)
    assert found.options["shift"] == close_to(-1, abs=0.1)
    assert found.options["pair"][1] == -2
    assert found.value == close_to(11, rel=1e-3)
    assert (found.on_bound, found.converged, found.flat_range) == (True, True, None)
    paths = found.trajectories
    assert paths.options["pair"].shape == paths.gradients["pair"].shape == (3, 100, 2)
    rates = np.asarray(paths.options["rate"])
    np.testing.assert_allclose(
        paths.gradients["rate"], 2 * np.log(rates / 0.03) / rates, 1e-3, 1e-3
    )
    assert not hasattr(found, "s")


def test_given_starts_and_a_search_under_jit():
    def search(data):
        starts = {"shift": [-2.5, 2.5]}
        return rjax.explore(toy, data, 1, {"shift": (-3, 3)}, criterion=height, starts=starts)

    found = jax.jit(search)(stack(0, (5, 2)))
    assert found.trajectories.options["shift"][:, 0].tolist() == [-2.5, 2.5]
    assert found.options["shift"] == close_to(1, abs=0.1)


@pytest.mark.slow
def test_a_table_is_judged_on_its_nearer_half():
    table = stack(0, (90, 8))
    table[:20, 5:] += 30 * np.random.default_rng(0).standard_normal((20, 3), np.float32)
    found = rjax.explore(cauchy, table, 3, {"scale": (0.5, 1e3)})
    ours, plain = (
        rjax.metrics.arce(model, table[20:]) for model in (found.model, rjax.pca(table, 3))
    )
    assert ours < 0.7 * plain


def in_numpy(data, k, shift=0.0):
    return rjax.pca(np.asarray(data) + shift, k)


@pytest.mark.parametrize(
    ("method", "bounds", "options", "message"),
    [
        (toy, (0, 1), {}, "must map options"),
        (toy, {"shift": (1, 0)}, {}, "low, high"),
        (toy, {"shift": [0, 1, 2]}, {}, "low, high"),
        (toy, {"shift": (0, np.inf)}, {}, "must be finite"),
        (toy, {"shift": (0, 1)}, {"shift": 1.0}, "both searched and fixed"),
        (toy, {"shift": (0, 1)}, {"starts": {"rate": [1]}}, "for each of"),
        (toy, {"shift": (0, 1)}, {"starts": {"shift": [2]}}, "within the bounds"),
        (toy, {"shift": (0, 1)}, {"validation": np.ones((3, 9))}, "samples of shape"),
        (toy, {"shift": (0, 1)}, {"criterion": "phi"}, "needs that method"),
        (toy, {"shift": (0, 1)}, {"criterion": lambda model, _: model.mean}, "one number"),
        (rjax.wpca, {"temperature": (0, 1)}, {}, "temperature must be finite and above 0"),
        (in_numpy, {"shift": (0, 1)}, {}, "written in JAX"),
    ],
)
def test_bad_arguments_are_named(method, bounds, options, message):
    with pytest.raises(rjax.InputError, match=message):
        rjax.explore(method, stack(0, (5, 2)), 1, bounds, **options)


@pytest.mark.slow
def test_data_on_one_of_two_devices_stays_there():
    program = """
import jax
jax.config.update("jax_num_cpu_devices", 2)
import rjax
from tests.helpers import stack
second = jax.devices("cpu")[1]
found = rjax.explore_s(jax.device_put(stack(), second), 3)
assert found.converged and found.model.basis.devices() == found.value.devices() == {second}
"""
    subprocess.run([sys.executable, "-c", program], check=True)

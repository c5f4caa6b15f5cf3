from functools import partial

import jax
import numpy as np
import optax
import pytest

import rjax
from tests.helpers import assert_lowers_at_full_precision, close_to

K, GRID = 10, np.arange(31) / 10


@pytest.fixture(scope="module")
def occluded(views):
    images, corrupted = rjax.noise.occlude(jax.random.key(0), views.data, 0.6, 28)
    return np.asarray(images), ~np.asarray(corrupted)


def error(occluded, s):
    images, clean = occluded
    return float(rjax.metrics.arce(rjax.gc2dpca(images, K, s), images, clean))


@pytest.mark.xdist_group("explorer")
@pytest.mark.parametrize("starts", [[0.1], [2.5], 3])
def test_descent_matches_the_grid(occluded, starts):
    found = rjax.explore_s(occluded[0], K, clean=occluded[1], starts=starts)
    assert found.value <= 1.002 * min(error(occluded, s) for s in GRID)
    assert found.value == close_to(error(occluded, found.s), rel=1e-4)
    assert found.value == close_to(rjax.metrics.arce(found.model, *occluded), rel=1e-4)
    assert found.flat_range[0] <= found.s <= found.flat_range[1]
    assert found.trajectories.steps.max() < 10


@pytest.mark.xdist_group("explorer")
def test_default_criterion_finds_the_clean_images_at_any_scale(occluded, tmp_path):
    found = rjax.explore_s(occluded[0], K)
    assert error(occluded, found.s) <= 1.005 * min(error(occluded, s) for s in GRID)
    assert rjax.explore_s(256 * occluded[0], K).s == found.s
    assert rjax.plots.landscape(found)._repr_png_().startswith(b"\x89PNG")


def test_the_papers_objective_runs_to_whichever_bound_the_units_favour(occluded):
    for scale, bound in ((1, 0), (1e-5, 3)):
        found = rjax.explore_s(scale * occluded[0], K, criterion="phi", starts=[1.5])
        assert (found.s, found.on_bound) == (bound, True)


@pytest.mark.slow
def test_own_criterion_and_optimiser_and_one_exponent_per_component(occluded):
    images = occluded[0][:40, ::2, ::2]
    target = rjax.gc2dpca(images, 2, [0.5, 1.5]).basis

    def distance(model, _):
        return 2 - ((model.basis * target).sum(0) ** 2).sum()

    optimizer = optax.adam(optax.exponential_decay(0.3, 1, 0.85))
    found = rjax.explore_s(
        images,
        2,
        criterion=distance,
        starts=[2.5],
        per_component=True,
        optimizer=optimizer,
        tolerance=0.01,
    )
    assert found.s.shape == (2,)
    assert found.trajectories.s[0, 1] == close_to(2.2, abs=0.01)  # Adam's first step
    assert found.value < 0.2 * found.trajectories.value[0, 0]


@pytest.mark.slow
def test_labels_and_noise_seeds(views):
    images, noise = views.data[:48, ::2, ::2], partial(rjax.noise.occlude, fraction=0.6, size=12)
    found = rjax.explore_s(images, 3, labels=views.labels[:48], noise=noise, seeds=2, starts=[0.0])
    assert 0 < found.value < found.trajectories.value[0, 0]
    np.testing.assert_array_equal(found.model.basis, rjax.gc2dpca(images, 3, found.s).basis)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (2, 1)}, "low, high"),
        ({"criterion": "phi", "starts": [4.0]}, "starts must be"),
        ({"criterion": "best"}, "criterion must be"),
        ({"clean": np.zeros(144, bool)}, "no image is clean"),
        ({"clean": [0, 1]}, "clean must be booleans"),
        ({"clean": np.ones(144, bool), "labels": np.ones(144)}, "only one of"),
    ],
)
def test_bad_options_are_named(views, options, message):
    with pytest.raises(ValueError, match=message):
        rjax.explore_s(views.data, K, **options)


def test_lowers_for_accelerators_at_full_precision(views):
    assert_lowers_at_full_precision(lambda images: rjax.explore_s(images, 3).s, views.data[:12])

"""Repair of varied images, with the synthetic noises, and its contract."""

from functools import partial

import jax
import numpy as np
import pytest

import rjax
from rjax import noise
from rjax.restoration.screening import look_clean
from tests.helpers import assert_lowers_at_full_precision

KEY = jax.random.key(7)
DAMAGE = {
    "speckle": partial(noise.occlude, fraction=0.6, size=28),
    "white disc": partial(
        noise.occlude, fraction=0.3, size=20, kind="white", shape="disc", sigma=3
    ),
    "black square": partial(noise.occlude, fraction=0.3, size=20, kind="black", sigma=3),
    "salt and pepper": partial(noise.salt_and_pepper, fraction=1.0),
    "dead lines": partial(noise.dead_lines, fraction=0.3),
}
pytestmark = pytest.mark.xdist_group("repair")


def rmse(a, b):
    return np.sqrt(np.mean((np.asarray(a) - b) ** 2))


@pytest.fixture(scope="module")
def speckled(views):
    noisy = np.asarray(DAMAGE["speckle"](KEY, views.data)[0])
    return noisy, rjax.repair(noisy)


def test_grainy_images_are_flagged(views):
    noisy, corrupted = map(np.asarray, noise.gaussian(KEY, views.data, fraction=0.2, sigma=40))
    assert np.mean(rjax.outliers(noisy).flagged == corrupted) >= 0.97


def test_a_missing_image_does_not_raise_the_cutoffs(views):
    noisy, corrupted = map(np.array, noise.occlude(KEY, views.data, 0.3, 12))
    usual = rjax.outliers(noisy).flagged[corrupted].mean()
    noisy[np.argmin(corrupted)] = np.nan
    assert rjax.outliers(noisy).flagged[corrupted].mean() >= usual - 0.1 > 0.6


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_found_and_refilled_and_nothing_else_changes(views, kind):
    noisy, corrupted = map(np.asarray, DAMAGE[kind](KEY, views.data))
    fixed = rjax.repair(noisy)
    np.testing.assert_array_equal(fixed.data[~fixed.mask], noisy[~fixed.mask])
    np.testing.assert_array_equal(fixed.mask, fixed.probability > 0.5)
    # These views have black shadows and crisp pillars of their own, which set a high cutoff.
    recall, left = {"black square": (0.8, 0.35), "dead lines": (0.6, 0.45)}.get(kind, (0.95, 0.35))
    assert fixed.flagged[corrupted].mean() >= recall
    assert corrupted[fixed.flagged].mean() >= 0.95
    assert rmse(fixed.data, views.data) < left * rmse(noisy, views.data)
    assert fixed.info.converged


def test_outliers_and_a_reference_make_the_same_inference(speckled):
    noisy, fixed = speckled
    for found in (rjax.outliers(noisy), rjax.repair(noisy, model=rjax.fit_repair(images=noisy))):
        np.testing.assert_array_equal(found.score, fixed.score)
        np.testing.assert_array_equal(found.mask, fixed.mask)


def test_false_alarms_is_the_share_of_clean_images_flagged(views):
    reference = rjax.fit_repair(views.data, false_alarms=0.2)
    new = rjax.datasets.views(seed=1).data
    assert 0.1 < rjax.outliers(new, model=reference).flagged.mean() < 0.3
    assert rjax.outliers(new, model=reference, false_alarms=0.01).flagged.mean() <= 0.03
    with pytest.raises(rjax.InputError, match="false_alarms"):
        rjax.outliers(new, false_alarms=5)


def test_the_same_damage_in_the_same_place_is_not_learned(views):
    images = views.data.copy()
    images[::3, 10:30, 10:30] = 255
    assert np.sum(rjax.outliers(images).flagged != (np.arange(144) % 3 == 0)) <= 1


@pytest.mark.parametrize("kind", ["binary", "uniform", "black"])
def test_an_image_with_no_scene_is_flagged_and_not_invented(views, kind):
    noisy, corrupted = map(np.asarray, noise.replace(KEY, views.data, 0.3, kind=kind))
    fixed = rjax.repair(noisy)
    np.testing.assert_array_equal(fixed.lost, corrupted)
    np.testing.assert_array_equal(fixed.data[corrupted], noisy[corrupted])
    assert fixed.flagged[corrupted].all()


def test_scale_and_offset_do_not_matter(speckled):
    noisy, fixed = speckled
    for changed in (noisy * 1e-8, noisy * 1e8, noisy.astype(float) + 1e12):
        assert np.mean(rjax.repair(changed).mask != fixed.mask) < 1e-3


def test_float64_pixels_outside_the_mask_are_exactly_as_they_were(speckled):
    noisy = speckled[0].astype(float) * np.pi
    fixed = rjax.repair(images=noisy)
    assert fixed.images.dtype == np.float64
    assert fixed.mask.any()
    np.testing.assert_array_equal(fixed.images[~fixed.mask], noisy[~fixed.mask])


def test_a_known_mask_may_cover_nan_and_the_same_pixels_everywhere(views):
    mask = np.random.default_rng(0).random(views.data.shape) < 0.2
    mask[:, :, 20], mask[::4, 5:25, 5:25] = True, True
    fixed = rjax.repair(np.where(mask, np.nan, views.data), mask=mask)
    np.testing.assert_array_equal(fixed.mask, mask)
    np.testing.assert_array_equal(fixed.data[~mask], views.data[~mask])
    # The blocks of 20 by 20 hold texture that no other view has, so the bound is the mean image's.
    by_mean = np.broadcast_to(views.data.mean(0), mask.shape)
    assert rmse(fixed.data[mask], views.data[mask]) < 0.3 * rmse(by_mean[mask], views.data[mask])
    assert rmse(fixed.data[..., 20], views.data[..., 20]) < 0.5 * views.data.std()


def test_nan_and_masked_values_are_gaps(views, speckled):
    gaps = np.zeros(views.data.shape, bool)
    gaps[::5, 2:8, 2:12], gaps[7] = True, True
    fixed = rjax.repair(np.ma.array(speckled[0], mask=gaps))
    np.testing.assert_array_equal(fixed.data, rjax.repair(np.where(gaps, np.nan, speckled[0])).data)
    np.testing.assert_array_equal(np.flatnonzero(fixed.lost), [7])
    assert fixed.mask[::5, 2:8, 2:12].all()
    assert rmse(fixed.data[8:], views.data[8:]) < 1.1 * rmse(speckled[1].data, views.data)


def test_a_saved_reference_repairs_new_images(speckled, tmp_path):
    rjax.save_model(tmp_path / "reference.npz", rjax.fit_repair(speckled[0]))
    reference = rjax.load_model(tmp_path / "reference.npz")
    new = rjax.datasets.views(each=2, seed=1).data
    noisy, corrupted = DAMAGE["speckle"](KEY, new)
    fixed = rjax.repair(noisy, model=reference)
    np.testing.assert_array_equal(fixed.flagged, corrupted)
    assert rmse(fixed.data, new) < 0.25 * rmse(noisy, new)
    np.testing.assert_allclose(
        rjax.repair(noisy[5:6], model=reference).data, fixed.data[5:6], atol=0.1
    )
    with pytest.raises(rjax.InputError, match="the reference is for images of"):
        rjax.repair(new[:, :20], model=reference)


def test_identical_images(views):
    same = np.tile(views.data[:1], (144, 1, 1))
    assert not rjax.outliers(same).flagged.any()
    assert not rjax.outliers(0 * same).flagged.any()
    same[5, 10:30, 10:30] = 255
    assert rmse(rjax.repair(same).data[5], same[0]) < 2


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.ones((2, 8, 8)), {}, "at least 3"),
        (np.ones(8), {}, "must have shape"),
        (np.ones((4, 8, 8), complex), {}, "real numbers"),
        (np.ones((4, 8, 8)), {"mask": np.ones((8, 8), bool)}, "nothing to repair from"),
        (np.ones((4, 8, 8)), {"mask": np.ones((8, 7), bool)}, "mask must be booleans"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises(rjax.InputError, match=message):
        rjax.repair(data, **options)


@pytest.mark.slow
def test_it_works_under_jit_and_lowers_at_full_precision(speckled):
    noisy, fixed = speckled
    assert np.mean(jax.jit(rjax.repair)(noisy).mask != fixed.mask) < 1e-3
    assert_lowers_at_full_precision(lambda images: rjax.repair(images).data, noisy[:12])


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(3, 1, 9), (4, 2, 1, 3), (5, 300, 7)])
def test_thin_images_with_float64_on(x64, shape):
    images = np.random.default_rng(0).normal(size=shape)
    images[0, 0, 0] = np.nan
    assert np.isfinite(rjax.repair(images).data).all()


def test_a_quick_look_leaves_out_gross_damage(views):
    noisy, corrupted = map(np.asarray, DAMAGE["speckle"](KEY, views.data))
    clean = np.asarray(look_clean(noisy))
    assert not clean[corrupted].any()
    assert clean[~corrupted].mean() > 0.7

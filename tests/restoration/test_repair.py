from functools import partial

import jax
import numpy as np
import pytest

import rjax
from rjax import noise
from rjax.restoration.filters import blur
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


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_found_and_refilled_and_nothing_else_changes(views, kind):
    noisy, corrupted = map(np.asarray, DAMAGE[kind](KEY, views.data))
    fixed, report = jax.device_get((rjax.repair(noisy), rjax.outliers(noisy)))
    np.testing.assert_array_equal(fixed.images[~fixed.mask], noisy[~fixed.mask])
    np.testing.assert_array_equal(report.flagged, fixed.flagged)
    assert report.flagged[corrupted].mean() >= 0.9
    assert corrupted[report.flagged].mean() >= 0.95
    assert rmse(fixed.images, views.data) < 0.35 * rmse(noisy, views.data)


def test_clean_images_are_left_alone(views):
    np.testing.assert_array_equal(rjax.repair(views.data).images, views.data)


def test_the_same_damage_in_the_same_place_is_not_learned(views):
    images = views.data.copy()
    images[::3, 10:30, 10:30] = 255
    np.testing.assert_array_equal(rjax.outliers(images).flagged, np.arange(144) % 3 == 0)


@pytest.mark.parametrize("kind", ["binary", "uniform", "black"])
def test_an_image_with_no_scene_is_flagged_and_not_invented(views, kind):
    noisy, corrupted = noise.replace(KEY, views.data, 0.3, kind=kind)
    fixed = rjax.repair(noisy)
    np.testing.assert_array_equal(fixed.lost, corrupted)
    np.testing.assert_array_equal(fixed.images, noisy)


def test_scale_and_offset_do_not_matter(views):
    noisy = np.asarray(DAMAGE["speckle"](KEY, views.data)[0])
    mask = rjax.repair(noisy).mask
    for changed in (noisy * 1e-8, noisy * 1e8, noisy + 1e4):
        assert np.mean(rjax.repair(changed).mask != mask) < 1e-3


def test_a_known_mask_may_cover_nan_and_the_same_pixels_everywhere(views):
    mask = np.random.default_rng(0).random(views.data.shape) < 0.2
    mask[:, :, 20], mask[::4, 5:25, 5:25] = True, True
    holed = np.where(mask, np.nan, views.data)
    fixed = jax.device_get(rjax.repair(holed, mask=mask))
    np.testing.assert_array_equal(fixed.mask, mask)
    np.testing.assert_array_equal(fixed.images[~mask], views.data[~mask])
    by_mean = np.broadcast_to(views.data.mean(0), mask.shape)
    assert rmse(fixed.images[mask], views.data[mask]) < 0.3 * rmse(by_mean[mask], views.data[mask])
    assert rmse(fixed.images[..., 20], views.data[..., 20]) < 0.5 * views.data.std()
    with pytest.raises(ValueError, match="outside the mask: sample 0"):
        rjax.repair(holed, mask=mask[1])


def test_colour_images_share_one_mask(views):
    colour = views.data[:60, ..., None] * np.float32([1, 0.8, 0.6])
    noisy = np.asarray(DAMAGE["speckle"](KEY, colour)[0])
    fixed = jax.device_get(rjax.repair(noisy))
    assert fixed.mask.shape == colour.shape[:3]
    np.testing.assert_array_equal(fixed.images[~fixed.mask], noisy[~fixed.mask])
    assert rmse(fixed.images, colour) < 0.25 * rmse(noisy, colour)


def test_a_saved_reference_repairs_new_images(views, tmp_path):
    rjax.save_model(
        tmp_path / "reference.npz", rjax.fit_repair(DAMAGE["speckle"](KEY, views.data)[0])
    )
    reference, new = (
        rjax.load_model(tmp_path / "reference.npz"),
        rjax.datasets.views(each=2, seed=1).data,
    )
    noisy, corrupted = DAMAGE["speckle"](KEY, new)
    np.testing.assert_array_equal(rjax.outliers(noisy, model=reference).flagged, corrupted)
    assert rmse(rjax.repair(noisy, model=reference).images, new) < 0.35 * rmse(noisy, new)
    with pytest.raises(ValueError, match="the reference is for images of"):
        rjax.repair(new[:, :20], model=reference)


def test_identical_images_and_too_few(views):
    same = np.tile(views.data[:1], (144, 1, 1))
    assert not rjax.outliers(same).flagged.any()
    same[5, 10:30, 10:30] = 255
    assert rmse(rjax.repair(same).images[5], same[0]) < 2
    with pytest.raises(ValueError, match="at least 3"):
        rjax.repair(same[:2])


def test_lowers_for_accelerators_at_full_precision(views):
    assert_lowers_at_full_precision(lambda images: rjax.repair(images).images, views.data[:12])


def test_faces(orl):
    faces = orl.data[::2]
    noisy, corrupted = map(np.asarray, noise.occlude(KEY, faces, 0.6, 60))
    fixed = jax.device_get(rjax.repair(noisy))
    assert np.mean(fixed.flagged == corrupted) >= 0.97
    assert rmse(fixed.images[corrupted], faces[corrupted]) <= 20
    assert rjax.repair(faces).flagged.mean() <= 0.03


def test_pasted_pieces_are_found_by_their_outline(orl):
    faces = orl.data[::2]
    noisy, corrupted = map(np.asarray, noise.paste(KEY, faces, 0.3, 40))
    fixed = jax.device_get(rjax.repair(noisy))
    assert fixed.flagged[corrupted].mean() >= 0.9
    assert corrupted[fixed.flagged].mean() >= 0.9
    assert rmse(fixed.images, faces) < 0.75 * rmse(noisy, faces)


def test_a_patch_of_the_scenes_own_grey_is_found_by_its_outline():
    clean = blur(np.random.default_rng(0).normal(size=(60, 48, 48)).astype(np.float32), 6)
    noisy, corrupted = noise.occlude(KEY, clean, 0.2, 24, kind="grey", shape="disc")
    fixed = rjax.repair(noisy)
    assert fixed.flagged[corrupted].mean() >= 0.75
    assert not fixed.flagged[~corrupted].any()


def test_large_textured_images_are_not_flagged_for_their_area():
    assert not rjax.outliers(rjax.datasets.views(12, 5, 160).data).flagged.any()

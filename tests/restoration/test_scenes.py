"""Still scenes and detector frames: damage with soft edges, in every frame, at any range."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import rjax
from rjax.restoration import filters, reference, stacks

ROWS, COLUMNS = np.mgrid[:48, :48]
STAR = 100 + 5000 * np.exp(-((ROWS - 24) ** 2 + (COLUMNS - 24) ** 2) / 8)
N = 40  # frames in every scene, so that the tests share their compiled programs
pytestmark = pytest.mark.xdist_group("repair")


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def filmed(scene, n=N):
    return scene + np.random.default_rng(0).normal(0, 2, (n, *scene.shape))


@pytest.fixture
def stars():
    return np.random.default_rng(0).poisson(STAR, (N, 48, 48)).astype(np.uint16)


def test_a_bright_peak_is_refilled(stars):
    mask = np.zeros(stars.shape, bool)
    mask[3, 23:26, 23:26] = True
    assert rjax.repair(stars, mask=mask).data[3, 24, 24] == pytest.approx(5100, rel=0.02)


@pytest.mark.parametrize(("side", "corner"), [(1, 5), (2, 5), (4, 5), (1, 24), (4, 22)])
def test_a_cosmic_ray_is_refilled_and_the_star_is_kept(stars, side, corner):
    stars[3, corner : corner + side, corner : corner + side] = 60_000
    fixed = rjax.repair(stars)
    np.testing.assert_array_equal(fixed.mask, stars == 60_000)
    np.testing.assert_allclose(fixed.data[3][fixed.mask[3]], STAR[fixed.mask[3]], rtol=0.1)


def test_a_sentinel_value_does_not_blind_the_search(stars):
    frames = stars.astype(np.float32)
    frames[3, 5, 5], frames[4, 9, 9] = 1e30, 2000
    np.testing.assert_array_equal(rjax.repair(frames).mask, frames != stars)


def test_a_block_that_creeps_through_every_frame_is_removed(views):
    frames = filmed(views.data[0] / 2)
    for i, frame in enumerate(frames):
        frame[16:28, i : i + 10] = 255
    assert (
        rmse(
            rjax.repair(frames).data[frames == 255],
            np.broadcast_to(views.data[0] / 2, frames.shape)[frames == 255],
        )
        < 2
    )


def test_a_soft_occluder_of_ordinary_values_leaves_no_ghost(views):
    scene = views.data[0]
    frames, covered = filmed(scene), np.zeros((N, 48, 48), bool)
    for i, frame in enumerate(frames):
        covered[i] = np.hypot(ROWS - 24, COLUMNS - 1.2 * i) < 7
        frame += gaussian_filter(1.0 * covered[i], 1) * (scene.mean() - frame)
    fixed = rjax.repair(frames)
    assert fixed.mask[covered].mean() > 0.9
    assert rmse(fixed.data, scene) < 2.2  # the camera's own noise is 2


def test_a_change_of_light_is_not_damage(views):
    frames = filmed(views.data[0])
    frames[:10] *= 0.6
    assert rjax.repair(frames).mask.mean() < 0.002


def test_flicker_of_one_grey_level_is_not_damage(views):
    flicker = np.random.default_rng(0).random((N, 48, 48)) < 0.05
    assert not rjax.repair(np.round(views.data[0]) + flicker).mask.any()


def test_a_long_set_is_judged_alike_in_any_order(views, monkeypatch):
    monkeypatch.setattr(reference, "_MOST_IMAGES", N)
    frames = np.stack([filmed(views.data[0], 2 * N), filmed(views.data[20], 2 * N)[::-1]], 1)
    frames = frames.reshape(4 * N, 48, 48)  # two views, saved in turn
    model = rjax.fit_repair(frames)
    found = rjax.outliers(frames)
    assert found.flagged.mean() <= 0.03
    np.testing.assert_allclose(
        rjax.outliers(frames[::-1], model=model).score[::-1], found.score, rtol=1e-3
    )
    member = np.isin(np.arange(4 * N), stacks.even_sample(4 * N, N))
    errors = found.residual.std((1, 2))
    assert errors[member].mean() == pytest.approx(errors[~member].mean(), rel=0.02)


def test_a_lazy_stack_is_read_in_bounded_chunks(stars):
    class Lazy:
        shape, dtype, longest = (400, 48, 48), stars.dtype, 0

        def __getitem__(self, span):
            self.longest = max(self.longest, span.stop - span.start)
            return stars[np.arange(400)[span] % N]

    lazy = Lazy()
    fixed = rjax.repair(lazy, model=rjax.fit_repair(stars))
    np.testing.assert_array_equal(fixed.data[-N:], stars)
    assert lazy.longest <= 64


def test_colour_frames_share_one_mask(views):
    scene = views.data[0, ..., None] * np.float32([[[1, 0.8, 0.6]]])
    frames = filmed(scene)
    frames[::4, 10:20, 10:20, 2] += 60
    fixed = rjax.repair(frames)
    assert fixed.mask[::4, 10:20, 10:20].all()
    assert fixed.mask.sum() < 1.1 * 100 * N / 4
    assert rmse(fixed.data, scene) < 2.1


def test_large_and_small_images_are_blurred_alike(monkeypatch):
    image = np.random.default_rng(0).normal(size=(2, 9, 5)).astype(np.float32)
    banded = filters.blur(image, 4)
    monkeypatch.setattr(filters, "_BANDED_SIDE", 0)
    np.testing.assert_allclose(filters.blur(image, 4), banded, atol=1e-6)

import zlib
from functools import partial

import jax
import numpy as np
import pytest

from rjax import noise
from tests.helpers import close_to, compilations

KEY = jax.random.key(0)
IMAGES = np.random.default_rng(0).integers(200, 256, (20, 12, 10)).astype(np.uint8)
NOISES = {
    "occlude": partial(noise.occlude, size=5),
    "paste": partial(noise.paste, size=5),
    "salt_and_pepper": noise.salt_and_pepper,
    "dead_lines": noise.dead_lines,
    "replace": noise.replace,
    "add_dummies": noise.add_dummies,
}


@pytest.mark.parametrize("name", NOISES)
def test_noise_touches_the_stated_share_alike_for_bytes_and_under_vmap(name):
    corrupt = partial(NOISES[name], fraction=0.4)
    noisy, corrupted = map(np.asarray, corrupt(KEY, IMAGES))
    assert corrupted.sum() == 8
    np.testing.assert_array_equal((noisy[:20] != IMAGES).any((1, 2)), corrupted[:20])
    assert noisy.min() >= 200
    assert noisy.max() <= 255
    keys = jax.numpy.stack([KEY, jax.random.key(1)])
    batch, _ = jax.jit(jax.vmap(corrupt, (0, None)))(keys, IMAGES.astype(np.float32))
    np.testing.assert_allclose(batch[0], noisy, rtol=1e-6)
    assert not np.array_equal(batch[0], batch[1])


def test_patches_have_their_size_shape_and_values_and_reach_every_place():
    blank = np.full((400, 12, 10, 3), 0.5)
    noisy = np.asarray(noise.occlude(KEY, blank, 1.0, (4, 3), value_range=(0, 1))[0])
    covered = (noisy != 0.5).all(3)
    assert (covered.sum((1, 2)) == 12).all()
    assert covered.any(0).all()
    assert set(np.unique(noisy)) == {0, 0.5, 1}
    discs = noise.occlude(KEY, blank, 1.0, 10, kind="white", shape="disc", value_range=(0, 1))[0]
    assert ((discs[..., 0] == 1).sum((1, 2)) == 80).all()


def test_salt_and_pepper_has_its_density():
    noisy, _ = noise.salt_and_pepper(KEY, np.full((50, 20, 20), 5), value_range=(0, 9))
    assert np.mean(noisy == 0) == close_to(0.05, abs=0.005)
    assert np.mean(noisy == 9) == close_to(0.05, abs=0.005)


def test_replace_works_per_class():
    labels = np.array(list("ab") * 5 + ["c"] * 10)
    for options, expected in [({"per_class": 3}, [3, 3, 3]), ({"fraction": 0.4}, [2, 2, 4])]:
        corrupted = np.asarray(noise.replace(KEY, IMAGES, labels=labels, **options)[1])
        assert [corrupted[labels == c].sum() for c in "abc"] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 11}, "size must be a whole number from 1 to 10"),
        ({"size": 3, "fraction": 40}, "fraction must be"),
        ({"size": 3, "min_size": 4}, "min_size must be a whole number from 1 to 3"),
        ({"size": 3, "kind": "pink"}, "kind must be one of"),
        ({"size": 3, "value_range": (1, 0)}, "low, high"),
    ],
)
def test_bad_noise_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        noise.occlude(KEY, IMAGES, **options)


@pytest.mark.parametrize(
    ("corrupt", "checksum"),
    [
        (NOISES["occlude"], 3247926323),
        (partial(noise.occlude, size=(7, 4), shape="disc", kind="grey", sigma=3), 2313043758),
        (NOISES["paste"], 3340264368),
        (noise.salt_and_pepper, 448417397),
        (noise.dead_lines, 2259849407),
        (noise.replace, 1111541807),
        (partial(noise.replace, labels=np.arange(20) % 3, per_class=2), 3735175746),
        (partial(noise.replace, labels=np.arange(20) % 3, fraction=0.5), 3398538682),
        (noise.add_dummies, 1062766258),
    ],
)
def test_a_key_gives_the_noise_that_it_gave_in_release_0_1(corrupt, checksum):
    noisy = np.asarray(corrupt(KEY, IMAGES)[0])
    assert zlib.crc32(noisy.round().astype(np.uint8).tobytes()) == checksum


def test_a_corruption_is_one_program_whatever_its_fraction_and_size():
    images = IMAGES[:, :11]
    with compilations() as seen:
        for fraction, size in [(0.4, 5), (0.6, 3), (0.1, (2, 7))]:
            noise.occlude(KEY, images, fraction, size)
    assert len(seen) == 1


def test_blocks_of_random_size_take_every_size_and_lie_inside():
    blank = np.zeros((400, 12, 10))
    noisy, _ = noise.occlude(KEY, blank, 1.0, 7, min_size=4, kind="white", value_range=(0, 1))
    areas, counts = np.unique(np.asarray(noisy).sum((1, 2)), return_counts=True)
    assert areas.tolist() == [16, 25, 36, 49]
    assert counts.min() > 70


def test_gaussian_noise_has_its_deviation_and_can_be_clipped():
    noisy, corrupted = map(np.asarray, noise.gaussian(KEY, IMAGES, 0.5))
    assert (noisy - IMAGES)[corrupted].std() == close_to(5.5, rel=0.1)
    np.testing.assert_array_equal(noisy[~corrupted], IMAGES[~corrupted])
    assert noisy.max() > 255 == noise.gaussian(KEY, IMAGES, sigma=20, clip=True)[0].max()

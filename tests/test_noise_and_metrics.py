from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier

import rjax
from rjax import metrics, noise
from rjax.core.numerics import median
from tests.helpers import close_to, stack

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
        ({"size": 3, "kind": "pink"}, "kind must be one of"),
        ({"size": 3, "value_range": (1, 0)}, "low, high"),
    ],
)
def test_bad_noise_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        noise.occlude(KEY, IMAGES, **options)


def test_arce_is_the_mean_unsquared_error_of_the_clean_images():
    model, clean = rjax.pca2d(IMAGES, 3), np.arange(20) % 2 == 0
    centred, basis = IMAGES[clean] - np.asarray(model.mean), np.asarray(model.basis)
    expected = np.linalg.norm(centred - centred @ basis @ basis.T, axis=(1, 2)).mean()
    assert metrics.arce(model, IMAGES[clean]) == close_to(expected, rel=1e-5)
    assert jax.jit(metrics.arce)(model, IMAGES, clean) == close_to(expected, rel=1e-5)


def test_correlation_ignores_signs():
    model = rjax.pca2d(stack(), 3)
    z = jax.jit(metrics.correlation)(model, -model.basis[:, ::-1])
    np.testing.assert_allclose(z, np.eye(3)[::-1], atol=1e-6)


def test_accuracy_is_that_of_the_nearest_neighbour():
    train, test = (
        stack(0) + 1e4,
        stack(0) + 1e4 + np.random.default_rng(0).normal(0, 0.4, (40, 8, 6)),
    )
    model, labels = rjax.pca2d(train, 3), np.arange(40) % 7
    known, new = (np.asarray(rjax.transform(model, x)).reshape(40, -1) for x in (train, test))
    expected = KNeighborsClassifier(1).fit(known, labels).score(new, labels)
    assert 0.3 < expected < 1
    names = labels.astype(str)
    assert metrics.accuracy(model, train, names, test, names) == close_to(expected)
    assert jax.jit(metrics.accuracy)(model, train, labels, test, labels) == close_to(expected)


@given(st.integers(0, 2**31), st.sampled_from([1, 2, 7, 8]))
def test_median_by_bisection_is_the_median(seed, n):
    values = np.random.default_rng(seed).integers(-3, 4, (n, 50)).astype(np.float32) * 1.3
    np.testing.assert_allclose(jax.jit(median)(values), np.median(values, 0), atol=1e-6)

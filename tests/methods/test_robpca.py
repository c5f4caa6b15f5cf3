import jax
import numpy as np
import pytest
from scipy.linalg import subspace_angles

import rjax
from tests.helpers import compilations

SPREADS = [5, 3, 2]


def planted(seed=0, n=200, m=10, noise=0.3):
    """Samples near a subspace that all seeds share, and a basis of the whole space."""
    axes = np.linalg.qr(np.random.default_rng(m).normal(size=(m, 4)))[0]
    rng = np.random.default_rng([seed, 1])
    x = rng.normal(size=(n, 3)) * SPREADS @ axes[:, :3].T + noise * rng.normal(size=(n, m)) + 7
    return x, axes


def degrees(basis, axes):
    return np.degrees(subspace_angles(np.asarray(basis, float), axes).max())


@pytest.mark.parametrize("shape", [(200, 10), (50, 300)])
@pytest.mark.parametrize("distance", [25, 1e12])
def test_a_cluster_of_a_fifth_of_the_samples_does_not_move_the_axes(shape, distance):
    (x, axes), odd = planted(0, *shape, noise=0.1), np.arange(shape[0]) % 5 == 0
    x[odd] += distance * (axes[:, 3] + axes[:, 0] / 2)
    model = rjax.robpca(x, 3)
    assert degrees(model.basis, rjax.pca(x[~odd], 3).basis) < 5
    assert not model.info.weights[odd].any()
    assert rjax.distances(model, x).flagged[odd].all()
    np.testing.assert_allclose(model.spreads, SPREADS, rtol=0.35)


def test_outliers_within_the_subspace_do_not_turn_the_axes():
    x, axes = planted()
    x[:30] += 40 * axes[:, 2]
    model = rjax.robpca(x, 3)
    found = rjax.distances(model, x)
    assert degrees(model.basis[:, :1], axes[:, :1]) < 15
    assert (found.score > found.score_cutoff)[:30].all()
    assert np.linalg.norm(model.mean - 7) < 1


def test_less_support_withstands_more_outliers():
    x, axes = planted()
    x[:80] += 25 * axes[:, 3]
    assert degrees(rjax.robpca(x, 3, support=0.5).basis, axes[:, :3]) < 5
    assert degrees(rjax.robpca(x, 3).basis, axes[:, :3]) > 45


@pytest.mark.parametrize("shape", [(200, 10), (50, 300)])
def test_new_samples_are_judged_by_the_fits_cutoffs(shape, tmp_path):
    (x, axes), new = planted(0, *shape), planted(1, *shape)[0]
    rjax.save_model(tmp_path / "model.npz", rjax.robpca(x, 3))
    model = rjax.load_model(tmp_path / "model.npz")
    assert rjax.distances(model, x).flagged.mean() < 0.12
    assert rjax.distances(model, new).flagged.mean() < 0.15
    shifted = rjax.distances(model, new + 9 * axes[:, 3])
    assert shifted.flagged.all()
    assert shifted.orthogonal_cutoff == rjax.distances(model, x).orthogonal_cutoff


def test_another_k_does_not_compile_and_equals_the_unpadded_fit():
    x = planted()[0].astype("f4")
    rjax.robpca(x, 3)
    with compilations() as seen:
        model = rjax.robpca(x, 2)
    assert not seen
    traced = jax.jit(rjax.robpca, static_argnums=1)(x, 2)
    np.testing.assert_allclose(model.basis, traced.basis, atol=1e-4)
    np.testing.assert_allclose(model.spreads, traced.spreads, rtol=1e-4)


@pytest.mark.slow
def test_derivatives_of_the_cutoffs_hold_the_subsets_fixed(x64):
    x, direction = planted(n=40)[0], np.random.default_rng(0).normal(size=(40, 10))

    @jax.jit
    def fields(x):
        model = rjax.robpca(x, 3)
        return model.basis, model.mean, model.spreads, model.orthogonal_bulk

    slopes = jax.jvp(fields, (x,), (direction,))[1]
    ahead, behind = fields(x + 1e-6 * direction), fields(x - 1e-6 * direction)
    for slope, high, low in zip(slopes, ahead, behind, strict=True):
        np.testing.assert_allclose(slope, (high - low) / 2e-6, atol=1e-5)


@pytest.mark.parametrize(("name", "k", "others"), [("octane", 2, 2), ("glass_spectra", 4, 30)])
def test_known_outliers_among_spectra(real_data, name, k, others):
    with np.load(real_data / "real" / "tables" / f"{name}.npz") as arrays:
        x, outlier = arrays["table"], arrays["outlier"]
    flagged = np.asarray(rjax.distances(rjax.robpca(x, k), x).flagged)
    assert flagged[outlier].all()
    assert flagged[~outlier].sum() <= others

import jax
import numpy as np
import pytest
from scipy.stats import chi2
from sklearn.decomposition import PCA

import rjax
from tests.helpers import stack


def gaussian(seed=0, n=2000):
    return (np.random.default_rng(seed).normal(size=(n, 12)) * 0.7 ** np.arange(12) + 5).astype(
        "f4"
    )


def test_explained_variance_of_pca_is_scikit_learns():
    x = stack()
    model, theirs = rjax.pca(x, 3), PCA(3).fit(x.reshape(40, -1))
    for found in (rjax.explained_variance(model, x), jax.jit(rjax.explained_variance)(model, x)):
        np.testing.assert_allclose(found.variance, theirs.explained_variance_, rtol=1e-4)
        np.testing.assert_allclose(found.ratio, theirs.explained_variance_ratio_, rtol=1e-4)


def test_a_weight_counts_a_sample_so_many_times():
    x, counts = stack(), np.arange(40) % 3
    model = rjax.pca(x, 3)
    weighted = rjax.explained_variance(model, x, weights=counts)
    np.testing.assert_allclose(weighted, rjax.explained_variance(model, x.repeat(counts, 0)), 1e-4)


@pytest.mark.parametrize("two_sided", [False, True])
def test_image_models_explain_what_they_reconstruct(two_sided):
    x = stack()
    model = rjax.two_sided(rjax.pca2d, x, (3, 3)) if two_sided else rjax.pca2d(x, 3)
    ratio = rjax.explained_variance(model, x).ratio
    left = np.sum((x - rjax.reconstruct(model, x)) ** 2) / np.sum((x - x.mean(0)) ** 2)
    assert ratio.shape == ((3, 3) if two_sided else (3,))
    assert ratio.sum() == pytest.approx(1 - float(left), abs=1e-5)


def test_a_component_is_credited_only_with_the_direction_that_it_adds():
    x = gaussian()[:, :4]
    basis = np.array([[2, 0, 1, 1], [0, 0, 1, -1], [0, 0, 0, 0], [0, 0, 0, 0]], "f4")
    found = rjax.explained_variance(rjax.VectorModel(basis, x.mean(0)), x)
    first, second = x.var(0, ddof=1)[:2]
    np.testing.assert_allclose(found.variance, [first, 0, second, 0], rtol=1e-4)


def test_distances_of_clean_data_are_the_classical_ones():
    x = gaussian()
    found, theirs = rjax.distances(rjax.pca(x, 3), x), PCA(3, whiten=True).fit(x)
    features = theirs.transform(x)
    errors = np.linalg.norm(x - theirs.inverse_transform(features), axis=1)
    np.testing.assert_allclose(found.score, np.linalg.norm(features, axis=1), rtol=0.02)
    np.testing.assert_allclose(found.orthogonal, errors, rtol=1e-3)
    assert float(found.score_cutoff) == pytest.approx(chi2.ppf(0.975, 3) ** 0.5)
    assert 0.015 < np.mean(found.score > found.score_cutoff) < 0.035
    assert 0.015 < np.mean(found.orthogonal > found.orthogonal_cutoff) < 0.06
    assert rjax.distances(rjax.pca(x, 3), x, quantile=0.9999).flagged.mean() < 0.005


@pytest.mark.parametrize("scale", [1e-20, 1, 1e15])
def test_outliers_do_not_hide_by_moving_the_cutoffs(scale):
    x = gaussian() * np.float32(scale)
    model = rjax.pca(x, 3)
    x[:300, 0] += 15 * scale
    x[300:600, 11] += 5 * scale
    found = rjax.distances(model, x)
    assert (found.score > found.score_cutoff)[:300].all()
    assert (found.orthogonal > found.orthogonal_cutoff)[300:600].all()
    assert found.flagged[600:].mean() < 0.09


def test_new_images_are_judged_by_the_reference():
    x, new = stack(), stack()[:2]
    new[1, 2:5, 1:4] += 9
    model = rjax.pca2d(x, 3)
    found = rjax.distances(model, new, reference=x)
    assert found.flagged.tolist() == [False, True]
    np.testing.assert_allclose(found.score_cutoff, rjax.distances(model, x).score_cutoff, 1e-5)
    with pytest.raises(rjax.InputError, match="reference="):
        rjax.distances(model, new)


def test_rounding_is_no_orthogonal_distance():
    x = gaussian()
    x[:, 3:] = x[:, :3] @ np.random.default_rng(0).normal(size=(3, 9))
    found = rjax.distances(rjax.pca(x, 3), x)
    assert (found.orthogonal <= found.orthogonal_cutoff).all()


@pytest.mark.parametrize("diagnostic", [rjax.distances, rjax.explained_variance])
def test_kernel_models_are_refused(diagnostic):
    model = rjax.KernelModel(np.eye(3), np.zeros(3), None, None)
    with pytest.raises(rjax.InputError, match="linear method"):
        diagnostic(model, np.eye(3))

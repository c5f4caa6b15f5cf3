"""Third-party data, with damage that nobody simulated or with none."""

import jax
import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import rjax
from experiments.repair import VEILS, veiled
from rjax import noise

pytestmark = pytest.mark.slow


@pytest.fixture
def real(real_data):
    def load(name):
        with np.load(real_data / "real" / f"{name}.npz") as arrays:
            return dict(arrays)

    return load


def test_cars_on_a_highway(real):
    clip = real("highway")
    mask = rjax.outliers(clip["images"]).mask
    assert f1_score(clip["mask"][clip["scored"]], mask[clip["scored"]]) >= 0.88


@pytest.mark.parametrize("good_in_reference", [0, 45])
def test_defective_toothbrushes(real, good_in_reference):
    parts = real("toothbrush")
    model = rjax.fit_repair(parts["images"][:good_in_reference]) if good_in_reference else None
    images, damaged, mask = (
        parts[key][good_in_reference:] for key in ("images", "damaged", "mask")
    )
    found = rjax.outliers(images, model=model)
    assert roc_auc_score(damaged, found.score) >= 0.98
    assert found.flagged[damaged].sum() >= 24
    assert found.flagged[~damaged].sum() <= 3
    assert f1_score(mask.ravel(), found.mask.ravel()) >= 0.5


def test_cosmic_rays_go_and_emission_lines_stay(real):
    darks, spectra = real("ccd_darks"), real("ccd_spectra")["images"]
    assert rjax.repair(darks["images"]).mask[darks["mask"]].mean() >= 0.9
    background, lines = np.median(spectra), np.s_[:, 30:110, 335:355]
    before, after = (frames[lines] - background for frames in (spectra, rjax.repair(spectra).data))
    assert np.minimum(before, after).sum() >= 0.95 * before.sum()


@pytest.mark.parametrize("path", ["orl", "mat/Yale.mat", "mat/Coil20_32X32.mat"])
def test_clean_sets_are_left_alone(real_data, path):
    fixed = rjax.repair(rjax.load_data(real_data / path).data)
    assert fixed.flagged.mean() <= 0.03
    assert fixed.mask.mean() <= 0.002


def test_soft_scarves_against_clean_faces(orl):
    reference, new = rjax.fit_repair(orl.data[::2]), orl.data[1::2]
    worn = veiled(new, *VEILS["scarf"], seed=0)
    fixed = rjax.repair(worn, model=reference)
    assert fixed.flagged.mean() >= 0.6
    assert np.linalg.norm(fixed.data - new) <= 0.75 * np.linalg.norm(worn - new)
    assert rjax.outliers(new, model=reference).flagged.mean() <= 0.03


def test_speckled_faces(orl):
    faces = orl.data[::2]
    noisy, corrupted = map(np.asarray, noise.occlude(jax.random.key(7), faces, 0.6, 60))
    fixed = rjax.repair(noisy)
    assert np.mean(fixed.flagged == corrupted) >= 0.97
    assert np.sqrt(np.mean((fixed.data - faces)[corrupted] ** 2)) <= 19.5

import dataclasses
import json
from pathlib import Path

import chex
import jax
import numpy as np
import pytest

import rjax
from rjax.core.stored import BY_TAG
from tests.helpers import stack

STORED = Path(__file__).parents[1] / "stored"


def test_float64_survives_with_float64_off_and_the_name_is_kept(tmp_path):
    with jax.enable_x64(True):
        model = jax.device_get(rjax.two_sided(rjax.pca2d, stack(dtype=float), (2, 3)))
    rjax.save_model(tmp_path / "model", model)
    chex.assert_trees_all_equal(rjax.load_model(tmp_path / "model"), model, strict=True)
    with np.load(tmp_path / "model", allow_pickle=False) as arrays:
        assert all(array.dtype != object for array in arrays.values())


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.npz"
    path.write_text("old")
    with pytest.raises(ValueError, match="Object arrays"):
        rjax.save_model(path, rjax.ImageModel(np.eye(2), np.array([None])))
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("model.npz", "old")]


def test_foreign_cut_and_newer_files_are_named(tmp_path):
    rjax.save_model(tmp_path / "cut.npz", rjax.ImageModel(np.eye(2), np.eye(2)))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "cut.npz").read_bytes()[:-30])
    np.savez(tmp_path / "foreign.npz", x=np.eye(2))
    np.savez(tmp_path / "newer.npz", rjax=json.dumps({"format_version": 99}))
    unknown = {"format_version": 1, "model": {"type": "Tensor", "fields": {}}}
    np.savez(tmp_path / "unknown.npz", rjax=json.dumps(unknown))
    damaged, newer = ["cut", "foreign"], ["newer", "unknown"]
    for name in damaged + newer:
        with pytest.raises(rjax.InputError, match="upgrade" if name in newer else "not a whole"):
            rjax.load_model(tmp_path / f"{name}.npz")


def test_files_of_format_1_still_open():
    """tests/stored was written once, from `stack()`, and is never regenerated."""
    with np.load(STORED / "expected.npz") as expected:
        for name in ("image", "vector", "kernel", "two_sided"):
            features = rjax.transform(rjax.load_model(STORED / f"{name}.npz"), expected["images"])
            np.testing.assert_allclose(features, expected[name], atol=1e-5)
        reference = rjax.load_model(STORED / "reference.npz")
        assert not rjax.outliers(expected["images"], model=reference).flagged.any()
        assert (
            rjax.stream.update(rjax.load_model(STORED / "stream.npz"), expected["images"]).seen
            == 16
        )
        np.testing.assert_allclose(rjax.load_results(STORED / "sweep.jsonl").arce, expected["arce"])


def test_files_of_format_2_still_open():
    def load(name):
        return rjax.load_model(STORED / "2" / f"{name}.npz")

    with np.load(STORED / "2" / "expected.npz") as expected:
        images, table = expected["images"], expected["table"]
        for name in ("image", "oblique", "two_sided", "vector", "kernel", "robpca"):
            samples = table if hasattr(load(name), "columns") else images
            restored = rjax.reconstruct(load(name), samples)
            np.testing.assert_allclose(restored, expected[name], atol=1e-4)
        assert load("vector").columns == tuple("abcde")
        distances = rjax.distances(load("robpca"), table)
        np.testing.assert_allclose(distances.score, expected["distances"], rtol=1e-3)
        for name, samples in (("reference", images), ("table_reference", table)):
            found = rjax.outliers(samples, model=load(name))
            np.testing.assert_allclose(found.score, expected[name], rtol=1e-2)
        assert rjax.stream.update(load("stream"), images).seen == 24


def test_every_field_has_a_tag():
    assert rjax.load_model
    kinds = [stored for stored in BY_TAG.values() if dataclasses.is_dataclass(stored.build)]
    assert len(kinds) >= 8
    for kind, tags in kinds:
        assert {field.name for field in dataclasses.fields(kind)} == set(tags.values())

import subprocess
import sys

import imagecodecs
import jax
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

import rjax
from rjax.cli import rjax as commands
from tests.cli.helpers import run
from tests.helpers import close_to, stack


def test_help_does_not_load_jax():
    code = (
        "import sys; from rjax.cli import rjax; rjax(['--help'], standalone_mode=False); "
        "assert not {'jax', 'numpy'} & set(sys.modules)"
    )
    assert "repair" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_demo_shows_the_gain():
    errors = {words[0]: words[-1] for words in map(str.split, run("demo").splitlines())}
    assert float(errors["GC2DPCA"]) < 0.9 * float(errors["2DPCA"])
    with Image.open("demo.png") as picture:
        assert picture.width > 500


@pytest.mark.xdist_group("explorer")
def test_fit_transform_and_explore(folder, views):
    run("fit", folder, "-k", 10, "--s", 0.5)
    expected = np.asarray(rjax.transform(rjax.gc2dpca(views.data, 10, 0.5), views.data))
    for suffix in ("npy", "npz", "csv"):
        run("transform", "model.npz", folder, "--out", f"z.{suffix}")
    np.testing.assert_array_equal(np.load("z.npy"), expected)
    np.testing.assert_array_equal(rjax.load_data("z.npz").data, expected)
    np.testing.assert_allclose(pd.read_csv("z.csv").iloc[:, 2:], expected.reshape(144, -1), 1e-6)
    best = f"S = {rjax.explore_s(views.data, 10).s:.3f}"
    assert best in run("explore", folder)
    assert best in run("fit", folder, "-k", 10, "--s", "auto")


def test_float64_stays_float64():
    np.save("x.npy", stack(dtype=float))
    run("fit", "x.npy", "-k", 3, "--method", "pca")
    run("transform", "model.npz", "x.npy")
    assert rjax.load_model("model.npz").basis.dtype == np.load("features.npy").dtype == np.float64


def test_data_larger_than_memory_is_read_in_chunks(folder, views, monkeypatch):
    monkeypatch.setattr("rjax.cli.common.CHUNK_BYTES", 48**3 * 4)
    monkeypatch.setattr("rjax.io.folders._KEPT_BYTES", 10_000)
    assert "larger than --memory" in run("fit", folder, "-k", 10, "--memory", 1e-4)
    batch = rjax.metrics.arce(rjax.gc2dpca(views.data, 10), views.data)
    model = rjax.load_model("model.npz")
    assert rjax.metrics.arce(model, views.data) == close_to(batch, rel=0.01)
    run("transform", "model.npz", folder)
    np.testing.assert_allclose(
        np.load("features.npy"), rjax.transform(model, views.data), atol=1e-3
    )


@pytest.mark.xdist_group("repair")
def test_outliers_ranks_by_name_and_names_stay_text(folder, views):
    damaged = rjax.noise.salt_and_pepper(jax.random.key(0), views.data[:1])[0][0]
    (folder / "place1/1.png").unlink()
    Image.fromarray(np.uint8(damaged)).save(folder / "=$a_{$.png")
    assert "1 of 144 samples flagged" in run("outliers", folder)
    ranking = pd.read_csv("outliers.csv")
    assert ranking.name[0] == "'=$a_{$.png"
    assert ranking.score.is_monotonic_decreasing
    assert (folder.parent / "outliers.png").exists()


def test_repair_keeps_all_that_is_not_damage(views, tmp_path):
    colour = views.data[:24, ..., None] * np.array([1, 0.9, 0.8])
    alpha = np.full((48, 48, 1), 99)
    (source := tmp_path / "in" / "sub").mkdir(parents=True)
    (source / "notes.txt").write_text("kept")
    for i, image in enumerate(colour):
        if i < 4:
            image[8:28, 8:28] = 255 * np.random.default_rng(i).integers(0, 2, (20, 20, 1))
        if i == 0:
            imagecodecs.imwrite(source / "0.png", (image * 257).astype(np.uint16))
        else:
            pixels = np.dstack([image, alpha]) if i == 1 else image
            name = {2: "4.jpg", 3: "3.bmp"}.get(i, f"{i}.png")
            Image.fromarray(pixels.astype(np.uint8)).save(source / name, quality=98)
    before = {path.name: path.read_bytes() for path in source.iterdir()}
    assert "repaired 4 of 24" in run("repair", "in", "--out", "out")
    after = {path.name: path.read_bytes() for path in (tmp_path / "out" / "sub").iterdir()}
    assert {path.name: path.read_bytes() for path in source.iterdir()} == before
    assert {name for name in after if after[name] != before.get(name)} == {
        "0.png",
        "1.png",
        "3.bmp",
        "4.jpg.png",
    }
    for name in ("0.png", "1.png"):
        old, new = (imagecodecs.png_decode(files[name]) for files in (before, after))
        assert (old.shape, old.dtype) == (new.shape, new.dtype)
        changed = (old != new).any(2)
        assert changed[8:28, 8:28].mean() > 0.95
        assert changed.sum() < 450
        np.testing.assert_array_equal(old[..., 3:], new[..., 3:])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit missing -k 3", "does not exist"),
        ("fit views -k 99", "from 1 to 48"),
        ("fit views -k 3 --s much", "s must be"),
        ("fit views -k 3 --method best", "--method must be one of"),
        ("fit views -k 3 --method pca --s 1", "pca has no option s"),
        ("fit views -k 3 --method pca --memory 1e-6", "raise --memory"),
        ("fit views -k 3 --out views/place1/1.png", "part of the input"),
        ("transform views/place1/1.png views", "not a whole rjax model"),
        ("repair views --out views/fixed", "outside the input"),
        ("repair views --out .", "not empty"),
    ],
)
def test_a_mistake_ends_in_one_line(folder, arguments, message):
    result = CliRunner().invoke(commands, arguments.split(), catch_exceptions=False)
    assert result.exit_code != 0
    (line,) = result.output.splitlines()
    assert message in line

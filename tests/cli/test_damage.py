import os
import shutil
import sys
from pathlib import Path

import h5py
import imagecodecs
import numpy as np
import pandas as pd
import pytest
import scipy.io
import tifffile
from PIL import Image

import rjax
from tests.cli.helpers import contents, refusal, run

pytestmark = pytest.mark.xdist_group("repair")
FEW_ALARMS = ("--false-alarms", 0.001)  # the default allows about one among 80 rows


def assert_repaired(images, scene, tolerance=5):
    """The blocks are filled, and the images that have none are exactly as they were."""
    errors = (np.asarray(images, float) - scene.clean)[scene.mask]
    assert np.sqrt(np.mean(errors**2)) < tolerance
    np.testing.assert_array_equal(images[3:], scene.clean[3:])


def test_outliers_ranks_by_name_and_names_stay_text(frames):
    (frames / "1.png").rename(frames / "=$a_{$.png")
    output = run("outliers", frames)
    assert "3 of 24 samples flagged" in output
    assert "\n2.png: score" in output
    ranking = pd.read_csv("outliers.csv")
    assert set(ranking.name[:3]) == {"0.png", "2.png", "'=$a_{$.png"}
    assert ranking.score.is_monotonic_decreasing
    assert Path("outliers.png").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_unicode(frames):
    (frames / "1.png").rename(frames / os.fsdecode(b"caf\xe9.png"))
    assert "caf\ufffd.png: score" in run("outliers", frames)
    assert b"caf\xe9.png," in Path("outliers.csv").read_bytes()
    assert "repaired 3 of 24" in run("repair", frames, "--out", "fixed")


def test_inspection_against_a_reference(frames, scene):
    np.save("good.npy", np.float32(scene.clean))
    run("reference", "good.npy", "--false-alarms", 0.001)
    for i in range(1, 23):
        (frames / f"{i}.png").unlink()
    output = run("outliers", frames, "--reference", "reference.npz", "--write-masks", "masks")
    assert "1 of 2 samples flagged" in output
    masks = rjax.load_data("masks")
    assert masks.names == ["0.png", "23.png"]
    assert np.mean((masks.data == 255) == scene.mask[[0, 23]]) > 0.98
    assert "repaired 1 of 2" in run("repair", frames, "--model", "reference.npz", "--out", "fixed")


def test_false_alarms_reach_the_detector(frames, monkeypatch):
    rates, outliers = [], rjax.outliers

    def watched(data, false_alarms, **options):
        rates.append(false_alarms)
        return outliers(data, false_alarms=false_alarms, **options)

    monkeypatch.setattr(rjax, "outliers", watched)
    run("outliers", frames, "--false-alarms", 0.2)
    assert rates == [0.2]


def test_repair_lists_its_changes_and_a_dry_run_makes_none(frames, scene):
    before = contents(".")
    dry = run("repair", frames, "--dry-run", "--out", "fixed")
    assert contents(".") == before
    output = run("repair", frames, "--out", "fixed", "--report", "changes.csv")
    assert dry.replace("would repair", "repaired") in output
    fixed, changes = rjax.load_data("fixed").data, pd.read_csv("changes.csv")
    assert_repaired(fixed, scene)
    assert list(changes.name) == ["0.png", "1.png", "2.png"]
    squares = ((fixed - scene.damaged) ** 2).sum((1, 2))[:3]
    np.testing.assert_allclose(changes.rms, np.sqrt(squares / changes.pixels), 0.01)
    assert f"1.png: {changes.pixels[1]} pixels" in output


def test_repair_keeps_all_that_is_not_damage(frames, scene):
    for name in ("0.png", "1.png", "2.png"):
        (frames / name).unlink()
    (sub := frames / "private").mkdir(0o700)
    imagecodecs.imwrite(sub / "0.png", scene.damaged[0] * np.uint16(257))
    Image.fromarray(scene.damaged[1]).save(sub / "1.tif", compression="tiff_lzw", dpi=(600, 600))
    Image.fromarray(scene.damaged[2]).save(frames / "3.jpg", quality=100)
    (frames / ".notes").write_text("kept")
    for file in (sub / "1.tif", frames / "3.jpg", frames / "4.png"):
        file.chmod(0o400)
    before = contents(frames)
    assert "written as 3.jpg.png" in run("repair", frames, "--out", "out")
    after = contents("out")
    assert contents(frames) == before
    changed = {name for name in before | after if after.get(name) != before.get(name)}
    assert changed == {"private/0.png", "private/1.tif", "3.jpg", "3.jpg.png"}
    modes = {"private": 0o700, "private/1.tif": 0o400, "3.jpg.png": 0o400, "4.png": 0o400}
    assert {name: Path("out", name).stat().st_mode & 0o777 for name in modes} == modes
    assert imagecodecs.png_decode(after["private/0.png"]).dtype == np.uint16
    with Image.open("out/private/1.tif") as picture:
        assert (picture.info["compression"], picture.info["dpi"]) == ("tiff_lzw", (600, 600))


def test_a_long_set_is_repaired_in_chunks(frames, scene, monkeypatch):
    monkeypatch.setattr("rjax.cli.reading.CHUNK_BYTES", 4 * scene.clean[:2].size)
    monkeypatch.setattr("rjax.io.folders._KEPT_BYTES", 0)
    shutil.make_archive("frames", "zip", frames)
    run("repair", "frames.zip", "--out", "fixed.zip", "--write-masks", "masks.npy")
    assert_repaired(rjax.load_data("fixed.zip").data, scene)
    assert np.mean(np.load("masks.npy") == scene.mask) > 0.99


@pytest.mark.parametrize("mask", ["masks", "masks.npy", "masks.npz", "masks.tif"])
def test_a_known_mask_is_all_that_changes(frames, scene, mask):
    np.save("masks.npy", scene.mask)
    np.savez("masks.npz", mask=scene.mask, other=scene.clean)
    tifffile.imwrite("masks.tif", np.uint8(scene.mask))
    Path("masks").mkdir()
    for i in range(3):
        Image.fromarray(scene.mask[i]).convert("L").save(f"masks/{i}.jpg")
    run("repair", frames, "--mask", mask, "--out", "fixed.npy")
    assert_repaired(fixed := np.load("fixed.npy"), scene)
    np.testing.assert_array_equal(fixed[~scene.mask], scene.damaged[~scene.mask])


def test_a_mask_must_suit_the_data(frames, scene):
    Path("masks").mkdir()
    Image.fromarray(scene.mask[0]).save("masks/first.png")
    Image.fromarray(scene.mask[0].T).save("turned.png")
    assert "first.png" in refusal("repair", frames, "--dry-run", "--mask", "masks")
    assert "(40, 32)" in refusal("repair", frames, "--dry-run", "--mask", "turned.png")


def test_an_array_file_keeps_its_layout_and_its_other_arrays(scene):
    labels, rows = np.arange(24) % 2, scene.damaged.reshape(24, -1, order="F")
    np.save("a.npy", np.moveaxis(scene.damaged, 0, -1))
    np.savez_compressed("a.npz", images=scene.damaged, labels=labels)
    scipy.io.savemat("a.mat", {"fea": rows.T, "gnd": labels, "about": {"note": "kept"}})
    with h5py.File("b.mat", "w", userblock_size=512) as file:
        file["fea"] = rows
        file["fea"].attrs["MATLAB_class"] = np.bytes_("uint8")
    with Path("b.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    run("repair", "a.npy", "--sample-axis", -1, "--out", "fixed.npy")
    run("repair", "a.npz", "--out", "fixed.npz")
    for name in ("a.mat", "b.mat"):
        run("repair", name, "--image-shape", "32x40", "--out", f"fixed-{name}")
        assert_repaired(rjax.load_data(f"fixed-{name}", image_shape=(32, 40)).data, scene)
    assert_repaired(np.moveaxis(np.load("fixed.npy"), -1, 0), scene)
    with np.load("fixed.npz") as arrays:
        assert_repaired(arrays["images"], scene)
        assert (arrays["images"].dtype, list(arrays["labels"])) == (np.uint8, list(labels))
    fixed = scipy.io.loadmat("fixed-a.mat", simplify_cells=True)
    assert (fixed["fea"].shape, fixed["about"]) == ((1280, 24), {"note": "kept"})


def test_a_tiff_stack_keeps_its_calibration(scene):
    tifffile.imwrite("a.tif", scene.damaged, imagej=True, metadata={"axes": "TYX", "fps": 7})
    assert "a.tif#2: " in run("repair", "a.tif", "--out", "fixed.tif")
    with tifffile.TiffFile("fixed.tif") as file:
        assert_repaired(file.asarray(), scene)
        assert file.imagej_metadata["fps"] == 7


def test_a_video_is_repaired(frames, scene):
    pytest.importorskip("av")
    np.save("none.npy", np.zeros((32, 40), bool))
    run("repair", frames, "--mask", "none.npy", "--out", "clip.mkv")
    run("repair", "clip.mkv", "--out", "fixed.mkv")
    assert_repaired(rjax.load_data("fixed.mkv").data, scene)


def test_a_tables_wrong_cells_are_named(cars):
    output = run("outliers", "cars.csv")
    assert "car 7 (line 9): score" in output
    worst = pd.read_csv("outliers.csv").iloc[0]
    assert (worst["name"], worst.line, worst.cells) == ("car 7", 9, "weight")


def test_a_repaired_table_is_otherwise_as_typed(cars):
    output = run("repair", "cars.csv", *FEW_ALARMS, "--out", "fixed.csv", "--report", "changes.csv")
    assert "row car 7 (line 9), weight: 21 -> " in output
    old, new = (pd.read_csv(name, dtype=str, na_filter=False) for name in ("cars.csv", "fixed.csv"))
    assert np.argwhere(old != new).tolist() == [[7, 1], [9, 2]]
    assert float(new.weight[7]) == pytest.approx(cars.weight[7], rel=0.1)
    assert float(new.power[9]) == pytest.approx(cars.power[9], rel=0.1)
    assert list(pd.read_csv("changes.csv").column) == ["weight", "power"]


def test_a_tables_mask_can_be_written_and_read(cars):
    run("outliers", "cars.csv", "--write-masks", "mask.csv")
    assert pd.read_csv("mask.csv").weight[7] == 1
    output = run("repair", "good.csv", "--mask", "mask.csv", "--dry-run")
    assert "row car 7 (line 9), weight: " in output


def test_new_rows_meet_their_reference_by_title(cars, frames):
    run("reference", "good.csv")
    pd.read_csv("cars.csv").iloc[6:10, ::-1].to_csv("new.csv", index=False)
    output = run("repair", "new.csv", "--reference", "reference.npz", "--out", "fixed.csv")
    assert "1 wrong cells and 1 gaps" in output
    fixed = pd.read_csv("fixed.csv")
    np.testing.assert_allclose(fixed[["weight", "power"]], cars[["weight", "power"]][6:10], 0.1)
    assert "from a table" in refusal("outliers", frames, "--reference", "reference.npz")

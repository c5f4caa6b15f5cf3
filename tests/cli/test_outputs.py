"""No command replaces a file that the user did not name, or an input, or leaves half an output."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import rjax
from rjax.io.files import building, replacing
from tests.cli.helpers import contents, refusal, run

pytestmark = pytest.mark.xdist_group("repair")


def test_a_picture_beside_the_ranking_is_kept(frames):
    Image.new("L", (4, 4)).save("figure.png")
    mine = Path("figure.png").read_bytes()
    assert "wrote figure-2.png" in run("outliers", frames, "--out", "figure.csv")
    assert Path("figure.png").read_bytes() == mine


@pytest.mark.parametrize("out", [(), ("--out", "outliers.csv")])
def test_the_contact_sheet_never_becomes_data(frames, monkeypatch, out):
    monkeypatch.chdir(frames)
    before = contents(".")
    for _ in range(2):
        assert "of 24 samples flagged" in run("outliers", ".", *out)
    stems = ["outliers"] if out else ["outliers", "outliers-2"]
    new = contents(".").keys() - before.keys()
    assert new == {stem + suffix for stem in stems for suffix in (".csv", ".png")}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("outliers frames --out frames/metadata.csv", "part of the input"),
        ("outliers frames --out linked.csv", "part of the input"),
        ("outliers frames --plot frames/1.png", "part of the input"),
        ("outliers frames --plot frames/sheet.jpg", "would become data"),
        ("outliers frames --write-masks frames/masks", "would become data"),
        ("outliers frames --out a.csv --write-masks a.csv", "overlap"),
        ("outliers cars.csv --out cars.csv", "part of the input"),
        ("fit frames -k 3 --out frames/1.png", "part of the input"),
        ("fit frames -k 3", "pass --out model.npz"),
        ("reference frames", "pass --out reference.npz"),
        ("transform model.npz frames", "pass --out features.npy"),
        ("transform model.npz frames --out model.npz", "part of the input"),
        ("repair cars.csv --out ./cars.csv", "part of the input"),
        ("repair cars.csv --dry-run --report cars.csv", "part of the input"),
        ("repair frames --mask features.npy --out features.npy", "part of the input"),
        ("repair frames --out frames/fixed", "outside the input"),
        ("repair frames --out frames/v1.0", "outside the input"),
        ("repair frames --out frames/fixed.tif", "outside the input"),
        ("repair frames --out fixed --write-masks fixed/masks", "overlap"),
        ("repair frames --out .", "not empty"),
        ("separate frames --out .", "not empty"),
    ],
)
def test_nothing_is_lost(frames, cars, arguments, message):
    for name in ("frames/metadata.csv", "model.npz", "reference.npz", "features.npy"):
        Path(name).write_text("mine")
    Path("linked.csv").hardlink_to("frames/metadata.csv")
    before = contents(".")
    assert message in refusal(*arguments.split())
    assert contents(".") == before


@pytest.mark.parametrize("out", ["fixed", "fixed.npy", "fixed.tif"])
def test_a_failed_repair_leaves_nothing(frames, monkeypatch, out):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(rjax, "repair", interrupted)
    run("repair", frames, "--out", out, "--write-masks", "masks", status=1)
    assert [path.name for path in Path().iterdir()] == ["frames"]


@pytest.mark.parametrize("existing", [False, True])
def test_a_killed_writer_leaves_no_folder_and_blocks_no_rerun(frames, scene, existing):
    code = (
        "import os; from rjax.io.files import building\n"
        "with building('fixed') as folder: (folder / 'half.png').touch(); os.kill(os.getpid(), 9)"
    )
    if existing:
        Path("fixed").mkdir()
    assert subprocess.call([sys.executable, "-c", code]) == -signal.SIGKILL
    assert not list(Path().glob("fixed/[!.]*"))
    run("repair", frames, "--out", "fixed")
    assert contents("fixed").keys() == contents(frames).keys()
    assert sorted(path.name for path in Path().iterdir()) == ["fixed", "frames"]


def test_two_runs_do_not_share_a_folder():
    with building("out") as folder:
        (folder / "a").touch()
        with pytest.raises(rjax.InputError, match="another process"), building("out"):
            pass
    assert contents(".") == {"out/a": b""}


def test_a_replaced_file_keeps_its_permissions():
    Path("secret").touch(0o640)
    with replacing("secret") as temporary:
        temporary.write_text("new")
    assert Path("secret").stat().st_mode & 0o777 == 0o640

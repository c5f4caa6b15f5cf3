"""What holds for every format, and the real files."""

import hashlib
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from rjax import InputError, load_data


@pytest.mark.parametrize(
    "name",
    [
        "x.mat",
        "x.npy",
        "x.npz",
        "x.zip",
        "x-idx3-ubyte.gz",
        "x.csv",
        "x.arff",
        "x.xlsx",
        "x.csv.gz",
        "x.csv.xz",
        "x.tif",
        "x.mp4",
        "x.docx",
    ],
)
@pytest.mark.parametrize("content", [b"", b"rubbish"])
def test_a_damaged_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        load_data(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "option"),
    [("t.csv", {"resize": (4, 4)}), ("t.csv", {"frame_step": 2}), ("x.npy", {"drop": [0]})],
)
def test_an_option_of_another_format_is_refused(tmp_path, name, option):
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=f"{next(iter(option))} applies to"):
        load_data(tmp_path / name, **option)


def test_a_format_imports_only_what_it_needs(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(3))
    Image.new("L", (4, 4)).save(tmp_path / "x.bmp")
    (tmp_path / "x.csv").write_text("a,b\n1.5,2\n")
    script = """
import sys, rjax
for name in ("x.npy", "x.bmp", "x.csv"):
    rjax.load_data(f"{sys.argv[1]}/{name}")
    print(*sorted({"jax", "pandas", "scipy", "PIL", "tifffile", "av"} & set(sys.modules)))
"""
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert output.splitlines() == ["", "PIL", "PIL pandas"]


def test_the_real_files(real_data, orl, yale):
    digest = hashlib.sha256(orl.data.astype(np.uint8).tobytes()).hexdigest()
    assert digest == "2e4844a9f4fa4397058f69d6208047170f2e9d399cda18b55c1e8d28f0a83431"
    np.testing.assert_array_equal(load_data(real_data / "yale/cropped_100x100.zip").data, yale.data)
    assert {x.tobytes() for x in load_data(real_data / "mat/Yale.mat").data} == {
        x.tobytes() for x in yale.data
    }
    assert load_data(real_data / "yale/original_3_subjects").data.shape == (33, 243, 320)
    for name, shape, classes in [
        ("mat/ORL_32x32.mat", (400, 32, 32), 40),
        ("mat/Coil20_32X32.mat", (1440, 32, 32), 20),
        ("mnist/t10k-images-idx3-ubyte.gz", (10000, 28, 28), 10),
        ("uci/iris.data", (150, 4), 3),
        ("uci/iris.arff", (150, 4), 3),
        ("uci/wine.data", (178, 13), 3),
        ("uci/sonar.all-data", (208, 60), 2),
        ("uci/ionosphere.data", (351, 34), 2),
        ("uci/ionosphere.arff", (351, 34), 2),
    ]:
        dataset = load_data(real_data / name)
        assert (dataset.data.shape, len(set(dataset.labels))) == (shape, classes), name


def test_the_real_files_with_damage(real_data):
    cars = load_data(real_data / "real/tables/topgear.csv")
    assert cars.data.shape == (297, 13)
    assert cars.names[1] == "MiTo 1.4 TB MultiAir 105 Distinctive 3d"
    assert (cars.columns[0], cars.data[0, 0], cars.labels) == ("Price", 21250, None)
    assert np.isnan(cars.data).any()
    assert len(cars.set_aside) == 18
    for path in (real_data / "real").rglob("*.npz"):
        with np.load(path) as stored:
            samples = stored["images" if "images" in stored else "table"]
        np.testing.assert_array_equal(load_data(path).data, samples)

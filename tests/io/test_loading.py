import functools
import gzip
import hashlib
import http.server
import shutil
import threading

import imagecodecs
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from PIL import Image

import rjax
from rjax import datasets, load_data

PICTURE = np.random.default_rng(0).integers(0, 256, (12, 10), np.uint8)
CUBE = np.random.default_rng(1).integers(0, 256, (6, 9, 9)).astype(np.uint8)
CLASSES = np.array([0, 0, 1, 1, 2, 2])
TABLE = np.array([[1.5, 20.25, -3], [2.5, 1000.5, 4e-3], [0.125, 7, 8], [9, 1.75, 2]])
CSV = "1.5,20.25,-3,a\n2.5,1000.5,4e-3,b\n0.125,7,8,a\n9,1.75,2,b\n"


def test_a_mixed_folder_loads_alike_in_natural_order_and_from_a_zip(tmp_path):
    folder, grey = tmp_path / "set", Image.fromarray(PICTURE)
    for name in ("p2", "p10", "__MACOSX"):
        (folder / name).mkdir(parents=True)
    grey.save(folder / "p2/1.png")
    Image.fromarray(PICTURE.astype(np.uint16) * 257).save(folder / "p2/2.png")
    imagecodecs.imwrite(folder / "p2/3.png", np.dstack([PICTURE.astype(np.uint16) * 257] * 3))
    grey.convert("RGB").save(folder / "p2/10.bmp")
    grey.convert("RGBA").save(folder / "p10/1.png")
    grey.convert("P").save(folder / "p10/2.png")
    grey.save(folder / "p10/3.jpg", "GIF")
    (orientation := Image.Exif())[274] = 6
    grey.rotate(90, expand=True).save(folder / "p10/4.png", exif=orientation)
    for name in ("README", ".DS_Store", "__MACOSX/1.png"):
        (folder / name).write_text("not a picture")
    for path in (folder, shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set")):
        dataset = load_data(path)
        assert dataset.names[:5] == ["p2/1.png", "p2/2.png", "p2/3.png", "p2/10.bmp", "p10/1.png"]
        assert dataset.labels.tolist() == ["p2"] * 4 + ["p10"] * 4
        np.testing.assert_array_equal(dataset.data, [PICTURE] * 8)
    assert load_data(folder, colour=True).data.shape == (8, 12, 10, 3)
    assert load_data(folder, labels=r"\.(\w+)$").labels[3] == "bmp"


def test_every_bad_picture_is_listed_and_none_is_dropped_silently(tmp_path):
    for name in ("a.png", "b.png", "cut.jpg"):
        Image.fromarray(PICTURE).save(tmp_path / name)
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:-40])
    (tmp_path / "empty.png").touch()
    Image.fromarray(PICTURE[:6]).save(tmp_path / "odd.png")
    with pytest.raises(
        ValueError,
        match=r"cut.jpg \(.*truncated.*empty.png \(.*empty.*odd.png \(it is 6x10.*skip_bad.*resize",
    ):
        load_data(tmp_path)
    with pytest.warns(UserWarning, match="skipped 3"):
        assert load_data(tmp_path, skip_bad=True).names == ["a.png", "b.png"]
    with pytest.warns(UserWarning, match="skipped 2"):
        assert load_data(tmp_path, skip_bad=True, resize=(8, 8)).data.shape == (3, 8, 8)


FLAT = CUBE.transpose(0, 2, 1).reshape(6, -1)


@pytest.mark.parametrize(
    "variables",
    [
        {"x": CUBE.transpose(1, 2, 0), "label": CLASSES[None]},
        {"fea": FLAT.astype(float), "gnd": CLASSES[:, None].astype(float)},
        {"DAT": FLAT.T.astype(np.int16), "who": CLASSES, "size": [9, 9]},
        {"A": FLAT.T, "H": scipy.sparse.csc_array(np.eye(3)[CLASSES].T)},
        {"set": {"images": FLAT, "Y": np.eye(3)[CLASSES]}},
    ],
)
def test_mat_layouts(tmp_path, variables):
    scipy.io.savemat(tmp_path / "faces.mat", variables)
    dataset = load_data(tmp_path / "faces.mat")
    np.testing.assert_array_equal(dataset.data, CUBE)
    np.testing.assert_array_equal(dataset.labels, CLASSES)


@pytest.mark.parametrize(
    ("variables", "options"),
    [
        ({"train": FLAT, "test": FLAT[:3]}, {"variable": "train"}),
        ({"x": FLAT, "person": CLASSES, "pose": CLASSES}, {"labels": "pose"}),
        ({"x": FLAT[:, :80]}, {"sample_axis": 0}),
    ],
)
def test_an_ambiguous_mat_names_the_option_that_settles_it(tmp_path, variables, options):
    scipy.io.savemat(tmp_path / "faces.mat", variables)
    with pytest.raises(ValueError, match=f"{next(iter(options))}="):
        load_data(tmp_path / "faces.mat")
    assert len(load_data(tmp_path / "faces.mat", **options).data) == 6


def test_numpy_and_idx_files(tmp_path):
    np.save(tmp_path / "x.npy", CUBE.reshape(6, -1))
    np.savez(tmp_path / "x.npz", images=CUBE, y=CLASSES)
    for name, array in (("t-images-idx3-ubyte.gz", CUBE), ("t-labels-idx1-ubyte.gz", CLASSES)):
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (tmp_path / name).write_bytes(gzip.compress(header + array.astype("u1").tobytes()))
    np.testing.assert_array_equal(load_data(tmp_path / "x.npy", image_shape=(9, 9)).data, CUBE)
    for name in ("x.npz", "t-images-idx3-ubyte.gz"):
        np.testing.assert_array_equal(load_data(tmp_path / name).data, CUBE)
        np.testing.assert_array_equal(load_data(tmp_path / name).labels, CLASSES)


@pytest.mark.parametrize(
    "name", ["x.mat", "x.npy", "x.npz", "x.zip", "x-idx3-ubyte.gz", "x.csv", "x.arff", "x.xlsx"]
)
@pytest.mark.parametrize("content", [b"", b"rubbish"])
def test_a_damaged_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=name):
        load_data(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeffu,v,w,kind\r\n" + CSV.replace("\n", "\r\n"),
        CSV.replace(",", ";").replace(".", ","),
        "u;v;w;kind\n" + CSV.replace(",", ";").replace(".", ",").replace("1000,5", "1.000,5"),
        "Results, January\n\nu,v,w,kind\n" + CSV.replace("b\n", "b\n\n,,,\n"),
        "Results;;;\n" + CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        CSV.replace(",", "   "),
        CSV.replace("1.5,20.25", '"1.5", 20.25').replace("\n", ",\n"),
        ",u,v,w,kind\n" + "".join(f"{i},{line}\n" for i, line in enumerate(CSV.split())),
        "u,v,w,kind\n" + "".join(f"{i},{line}\n" for i, line in enumerate(CSV.split(), 1)),
        "400,410,420,class\n" + CSV,
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    dataset = load_data(tmp_path / "t.csv")
    np.testing.assert_array_equal(dataset.data, TABLE)
    assert dataset.labels.tolist() == list("abab")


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


@pytest.fixture
def mirror(tmp_path):
    (served := tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield served, f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_fetch_verifies_and_caches(mirror, tmp_path, monkeypatch):
    served, address = mirror
    source = datasets.Source(address, {"t.csv": hashlib.sha256(CSV.encode()).hexdigest()}, "")
    monkeypatch.setitem(datasets.SOURCES, "tiny", source)
    (served / "t.csv").write_text(CSV + "tampered")
    with pytest.raises(ValueError, match="hash"):
        datasets.fetch("tiny", cache=tmp_path)
    (served / "t.csv").write_text(CSV)
    datasets.fetch("tiny", cache=tmp_path)
    (served / "t.csv").unlink()
    np.testing.assert_array_equal(datasets.fetch("tiny", cache=tmp_path).data, TABLE)


def test_the_recorded_checksums_are_those_of_the_real_files(real_data, mirror, tmp_path):
    for file in [*(real_data / "uci").iterdir(), *(real_data / "mnist").iterdir()]:
        shutil.copy(file, mirror[0])
    for name, n in {
        "iris": 150,
        "wine": 178,
        "sonar": 208,
        "ionosphere": 351,
        "mnist": 10000,
    }.items():
        assert len(rjax.datasets.fetch(name, cache=tmp_path, mirror=mirror[1]).labels) == n

import gzip

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from rjax import InputError, load_data

CUBE = np.random.default_rng(1).integers(0, 256, (6, 9, 9)).astype(np.uint8)
CLASSES = np.array([0, 0, 1, 1, 2, 2])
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
    with pytest.raises(InputError, match=f"{next(iter(options))}="):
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


@pytest.mark.parametrize("shape", [(400, 12), (100, 5), (64, 100)])
def test_a_square_count_of_rows_is_no_reason_to_transpose(tmp_path, shape):
    table = np.random.default_rng(0).normal(size=shape)
    scipy.io.savemat(tmp_path / "t.mat", {"X": table})
    with pytest.raises(InputError, match="sample_axis=0"):
        load_data(tmp_path / "t.mat")
    loaded = load_data(tmp_path / "t.mat", sample_axis=0, image_shape=False)
    np.testing.assert_array_equal(loaded.data, table)


def test_the_shape_of_the_images_tells_the_axis(tmp_path):
    scipy.io.savemat(tmp_path / "t.mat", {"X": FLAT.T})
    np.testing.assert_array_equal(load_data(tmp_path / "t.mat", image_shape=(9, 9)).data, CUBE)


@pytest.mark.parametrize("shape", [(30, 200), (200, 200)])
@pytest.mark.parametrize("dtype", [int, float])
def test_wavelengths_are_not_labels(tmp_path, shape, dtype):
    spectra = np.random.default_rng(0).random(shape)
    np.savez(tmp_path / "s.npz", spectra=spectra, wavelength=np.arange(400, 600, dtype=dtype))
    loaded = load_data(tmp_path / "s.npz")
    np.testing.assert_array_equal(loaded.data, spectra)
    assert (loaded.labels, list(loaded.set_aside)) == (None, ["array 'wavelength'"])


def test_groups_of_columns_do_not_transpose_a_table(tmp_path):
    np.savez(tmp_path / "s.npz", table=np.ones((30, 6)) / 2, band=CLASSES)
    with pytest.raises(InputError, match="sample_axis=0"):
        load_data(tmp_path / "s.npz")
    assert load_data(tmp_path / "s.npz", sample_axis=0).labels is None


def test_masks_are_set_aside(tmp_path):
    np.savez(tmp_path / "x.npz", frames=CUBE, scored=CUBE > 9, true_mask=CUBE // 200)
    loaded = load_data(tmp_path / "x.npz")
    np.testing.assert_array_equal(loaded.data, CUBE)
    assert len(loaded.set_aside) == 2


def test_distinct_words_are_names(tmp_path):
    np.savez(tmp_path / "x.npz", X=CUBE, y=CLASSES, files=list("abcdef"))
    assert load_data(tmp_path / "x.npz").names == list("abcdef")


def test_a_row_of_structs_loads_and_a_grid_of_them_is_refused(tmp_path):
    structs = np.array([*zip(CUBE, CLASSES, strict=True)], [("image", object), ("label", object)])
    scipy.io.savemat(tmp_path / "x.mat", {"faces": structs})
    np.testing.assert_array_equal(load_data(tmp_path / "x.mat").data, CUBE)
    scipy.io.savemat(tmp_path / "x.mat", {"faces": structs.reshape(2, 3)})
    with pytest.raises(InputError, match="grid of structs"):
        load_data(tmp_path / "x.mat")


class Unpicklable:
    def __reduce__(self):
        return pytest.fail, ("an object was unpickled",)


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "x.npz", X=CUBE, y=np.array([Unpicklable()] * 6))
    with pytest.raises(InputError, match=r"y holds objects.*labels=False"):
        load_data(tmp_path / "x.npz")
    np.testing.assert_array_equal(load_data(tmp_path / "x.npz", labels=False).data, CUBE)


def save_v73(path, variables):
    """HDF5 behind MATLAB's header, with axes reversed, and cells as references."""

    def write(group, name, array):
        kind = {"float64": "double", "object": "cell"}.get(array.dtype.name, array.dtype.name)
        if kind == "cell":
            store = group.file.require_group("#refs#")
            refs = [write(store, f"{name}{i}", cell).ref for i, cell in enumerate(array.flat)]
            array = np.array(refs, h5py.ref_dtype).reshape(array.shape)
        dataset = group.create_dataset(name, data=np.atleast_2d(array).T.copy())
        dataset.attrs["MATLAB_class"] = np.bytes_(kind)
        return dataset

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in variables.items():
            write(file, name, array)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.mark.parametrize("save", [scipy.io.savemat, save_v73])
def test_every_version_of_mat(tmp_path, save):
    images = CUBE[:, :7]
    save(tmp_path / "x.mat", {"X": images.transpose(1, 2, 0), "y": CLASSES.astype(float)})
    loaded = load_data(tmp_path / "x.mat")
    np.testing.assert_array_equal(loaded.data, images)
    np.testing.assert_array_equal(loaded.labels, CLASSES)


@pytest.mark.parametrize("save", [scipy.io.savemat, save_v73])
@pytest.mark.parametrize("grid", [(3, 4), (12, 1), (2, 3, 2)])
@pytest.mark.parametrize("flat_labels", [True, False])
def test_cells_are_counted_as_matlab_counts_them(tmp_path, save, grid, flat_labels):
    order = np.arange(12.0).reshape(grid, order="F")
    cells = np.empty(grid, object)
    for place, number in np.ndenumerate(order):
        cells[place] = np.full((12, 5), number)
    save(tmp_path / "x.mat", {"faces": cells, "gnd": np.arange(12.0) if flat_labels else order})
    loaded = load_data(tmp_path / "x.mat")
    assert loaded.data.shape == (12, 12, 5)
    assert loaded.data[:, 0, 0].tolist() == loaded.labels.tolist() == list(range(12))


@given(
    st.tuples(st.integers(2, 5), st.integers(6, 9), st.integers(2, 9)),
    st.sampled_from(["u1", "i2", "f4", "f8"]),
    st.sampled_from([".mat", ".npz"]),
    st.booleans(),
    st.booleans(),
)
def test_any_layout_of_images_loads_alike(tmp_path_factory, shape, dtype, suffix, flat, last):
    n, *size = shape
    images = np.random.default_rng(0).integers(2, 99, shape).astype(dtype)
    stored = images.reshape(n, -1, order="F" if suffix == ".mat" else "C") if flat else images
    variables = {"x": np.moveaxis(stored, 0, -1) if last else stored, "label": np.arange(n) % 2}
    path = tmp_path_factory.mktemp("layout") / f"x{suffix}"
    scipy.io.savemat(path, variables) if suffix == ".mat" else np.savez(path, **variables)
    loaded = load_data(path, sample_axis=-last, image_shape=tuple(size))
    np.testing.assert_array_equal(loaded.data, images)
    assert loaded.data.dtype == (np.float64 if dtype == "f8" else np.float32)


def test_what_was_assumed_is_noted(tmp_path):
    scipy.io.savemat(path := tmp_path / "t.mat", {"X": np.ones((30, 64)), "age": np.arange(30) % 9})
    assert "pass labels=False" in repr(load_data(path))
    assert "pass image_shape=False" in repr(load_data(path))
    assert not load_data(path, labels="age", image_shape=False).notes


@pytest.mark.parametrize("kind", ["measurements", "spectra"])
def test_a_matlab_table_of_square_width_is_not_taken_for_images(tmp_path, kind):
    rng = np.random.default_rng(0)
    peaks = np.exp(-(((np.arange(400) - rng.uniform(0, 400, (39, 1))) / 60) ** 2))
    table = peaks if kind == "spectra" else rng.normal(50, 10, (300, 64))
    scipy.io.savemat(path := tmp_path / "table.mat", {"X": table})
    with pytest.raises(InputError, match="image_shape=False"):
        load_data(path)
    np.testing.assert_array_equal(load_data(path, image_shape=False).data, table)


def test_standardised_images_in_rows_are_still_images(tmp_path, views):
    images = (views.data[:30] - views.data.mean()) / views.data.std()
    scipy.io.savemat(path := tmp_path / "faces.mat", {"fea": images.reshape(30, -1, order="F")})
    np.testing.assert_array_equal(load_data(path).data, images)

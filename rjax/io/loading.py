"""`load_data`: one call for every kind of data file."""

import math
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from rjax.io.arrays import read_arrays, read_idx, square_side
from rjax.io.dataset import Dataset
from rjax.io.files import PathLike
from rjax.io.folders import read_folder

_TABLES = (".csv", ".tsv", ".txt", ".data", ".all-data", ".dat", ".arff", "")


def load_data(
    path: PathLike,
    *,
    labels: str | int | bool | None = None,
    colour: bool = False,
    resize: tuple[int, int] | None = None,
    skip_bad: bool = False,
    variable: str | None = None,
    sample_axis: int | None = None,
    image_shape: tuple[int, int] | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    lazy: bool = False,
) -> Dataset:
    """Read a folder or zip of pictures, or a .mat, .npy, .npz, IDX, CSV or ARFF file.

    Args:
        path: The folder or file.
        labels: Where the labels are: a table's column (title or index), an array's name, or a
            regular expression on the pictures' names. False means that there are none.
        colour: Give (n, h, w, 3) if any picture is in colour, rather than grey.
        resize: The (h, w) to bring every picture to.
        skip_bad: Leave out unreadable and odd-sized pictures, with a warning that lists them.
        variable: The array that holds the samples, in a .mat or .npz file.
        sample_axis: The axis that they lie along.
        image_shape: The (h, w) of flattened images: column-major in .mat, otherwise row-major.
        header: Whether a table's first row holds titles.
        decimal: A table's decimal mark.
        lazy: Leave a .npy file or a large folder on disk; `data` is then read by slicing it.
    """
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    resize, image_shape = _size(resize, "resize"), _size(image_shape, "image_shape")
    if path.is_dir() or suffix == ".zip":
        try:
            return read_folder(path, labels, colour, resize, skip_bad, lazy)
        except zipfile.BadZipFile:
            raise ValueError(f"{path} is not a whole zip file") from None
    if resize is not None:
        raise ValueError(f"resize applies to folders of pictures, which {path} is not")
    if suffix in (".mat", ".npy", ".npz"):
        dataset = read_arrays(path, variable, labels, sample_axis)
    elif re.search(r"idx\d|\.idx$|ubyte", path.name):
        dataset = read_idx(path, labels)
    elif suffix in _TABLES:
        from rjax.io import cells, tables  # pandas is slow to import

        arff = suffix == ".arff"
        table = cells.read_arff_cells(path) if arff else cells.read_cells(path)
        dataset = tables.interpret(table, labels, True if arff else header, decimal)
    else:
        raise ValueError(
            f"{path} is not a folder, nor a .zip, .mat, .npy, .npz, IDX, CSV or ARFF file"
        )
    data = _unflatten(dataset.data, image_shape, suffix == ".mat")
    return replace(dataset, data=data if lazy else np.array(data, float_type(data), order="C"))


def float_type(data: np.ndarray) -> type[np.floating]:
    """Float64 data stays so; anything else is worked on in float32."""
    return np.float64 if data.dtype.kind == "f" and data.dtype.itemsize >= 8 else np.float32


def _size(size: tuple[int, int] | None, name: str) -> tuple[int, int] | None:
    if size is None:
        return None
    if np.shape(size) != (2,) or np.asarray(size).dtype.kind not in "iu" or min(size) < 1:
        raise ValueError(f"{name} must be (height, width) in pixels, not {size!r}")
    return int(size[0]), int(size[1])


def _unflatten(data: np.ndarray, shape: tuple[int, int] | None, matlab: bool) -> np.ndarray:
    if shape is None and matlab and data.ndim == 2 and (side := square_side(data.shape[1])):
        shape = (side, side)
    if shape is None or data.shape[1:] == shape:
        return data
    if data.shape[1:] != (math.prod(shape),):
        raise ValueError(f"image_shape={shape} does not suit samples of shape {data.shape[1:]}")
    return data.reshape(-1, *shape[::-1]).swapaxes(1, 2) if matlab else data.reshape(-1, *shape)

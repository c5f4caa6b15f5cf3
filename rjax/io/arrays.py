"""Array files: .npy, .npz, MATLAB's .mat and MNIST's IDX."""

import gzip
import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from rjax.io.dataset import LABEL_NAMES, Dataset

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_DAMAGED = (ValueError, TypeError, IndexError, EOFError, OSError, zipfile.BadZipFile, zlib.error)


def read_arrays(
    path: Path, variable: str | None, labels: str | int | bool | None, axis: int | None
) -> Dataset:
    """Find the samples, their axis and their labels among a file's arrays."""
    matlab = path.suffix.lower() == ".mat"
    try:
        arrays = _mat(path) if matlab else _numpy(path)
    except _DAMAGED as error:
        raise ValueError(f"{path} cannot be read: {error}") from None
    if variable is None:
        variable = _the_samples(arrays)
    data = _named(arrays, variable, "variable")
    if data.dtype.kind not in "buif" or data.ndim == 0 or data.size == 0:
        raise ValueError(f"{path} must hold real numbers, not {data.dtype} of shape {data.shape}")
    others = {name: array for name, array in arrays.items() if name != variable}
    found = None if labels is False else _the_labels(others, labels, data.shape)
    if axis is None:
        axis = _sample_axis(data.shape, found, matlab)
    if not -data.ndim <= axis < data.ndim or (found is not None and len(found) != data.shape[axis]):
        raise ValueError(
            f"sample_axis={axis} does not suit data of shape {data.shape} and its labels"
        )
    return Dataset.numbered(np.moveaxis(data, axis, 0), found)


def read_idx(path: Path, labels: str | int | bool | None) -> Dataset:
    """An IDX file, with the labels that lie beside it under MNIST's naming."""
    beside = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
    labelled = labels is not False and beside != path and beside.exists()
    data, found = _idx(path), _idx(beside).astype(int) if labelled else None
    if found is not None and found.shape != data.shape[:1]:
        raise ValueError(f"{beside} holds {len(found)} labels for {len(data)} images")
    return Dataset.numbered(data, found)


def _idx(path: Path) -> np.ndarray:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        shape = np.frombuffer(content, ">u4", content[3], 4)
        return np.frombuffer(content, _IDX_TYPES[content[2]], offset=4 + shape.nbytes).reshape(
            shape
        )
    except (*_DAMAGED, KeyError) as error:
        raise ValueError(f"{path} is not a whole IDX file ({error})") from None


def _numpy(path: Path) -> dict[str, np.ndarray]:
    if path.suffix.lower() == ".npy":
        return {"data": np.lib.format.open_memmap(path, "r")}
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        return dict(archive)


def _mat(path: Path) -> dict[str, np.ndarray]:
    import scipy.io
    import scipy.sparse

    try:
        variables = scipy.io.loadmat(path, simplify_cells=True, spmatrix=False)
    except NotImplementedError:
        raise ValueError("it is a v7.3 file; in MATLAB, save it again with -v7") from None
    except scipy.io.matlab.MatReadError as error:
        raise ValueError(error) from None

    def flatten(fields: dict[str, Any], prefix: str) -> dict[str, np.ndarray]:
        arrays: dict[str, np.ndarray] = {}
        for name, value in fields.items():
            if isinstance(value, dict):
                arrays |= flatten(value, f"{prefix}{name}.")
            elif scipy.sparse.issparse(value):
                arrays[prefix + name] = value.toarray()
            elif isinstance(value, np.ndarray):
                cells = value.dtype == object and len({np.shape(c) for c in value.flat}) == 1
                arrays[prefix + name] = np.stack(list(value.flat), -1) if cells else value
        return arrays

    return flatten(variables, "")


def _named(arrays: dict[str, np.ndarray], name: Any, option: str) -> np.ndarray:
    if name not in arrays:
        raise ValueError(f"{option}={name!r} is not among the file's arrays: {', '.join(arrays)}")
    return arrays[name]


def _the_samples(arrays: dict[str, np.ndarray]) -> str:
    names = [
        name
        for name, array in arrays.items()
        if len(arrays) == 1 or (array.ndim > 1 and _as_labels(array) is None)
    ]
    if len(names) != 1:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise ValueError(f"pass variable=NAME to say which array holds the samples: {shapes}")
    return names[0]


def _as_labels(array: np.ndarray) -> np.ndarray | None:
    """A row, a column or a one-hot matrix as a vector."""
    array = array.squeeze()
    if array.ndim == 1:
        whole = array.dtype.kind in "uf" and np.isfinite(array).all() and not (array % 1).any()
        return array.astype(int) if whole else array
    if array.ndim == 2 and array.dtype.kind in "buif":
        for hot in sorted((array, array.T), key=len, reverse=True):
            if ((hot == 1).sum(1) == 1).all() and ((hot == 1) | (hot == hot.min())).all():
                return hot.argmax(1)
    return None


def _the_labels(
    arrays: dict[str, np.ndarray], name: Any, shape: tuple[int, ...]
) -> np.ndarray | None:
    if name is not None:
        arrays = {name: _named(arrays, name, "labels")}
    vectors = {key: _as_labels(array) for key, array in arrays.items()}
    fitting = {key: v for key, v in vectors.items() if v is not None and len(v) in shape}
    usual = [key for key in vectors if key == name or key.lower().split(".")[-1] in LABEL_NAMES]
    if len(usual) == 1 and usual[0] not in fitting:
        raise ValueError(
            f"{usual[0]} has no label for each sample of {shape}; pass labels=False to ignore it"
        )
    choices = usual or [key for key, vector in fitting.items() if vector.dtype.kind != "f"]
    if len(choices) > 1:
        raise ValueError(
            f"pass labels=NAME to say which array holds the labels: {', '.join(choices)}"
        )
    return fitting[choices[0]] if choices else None


def square_side(size: int) -> int | None:
    """The side of the square image that this many values would make, from 8 by 8 up."""
    side = math.isqrt(size)
    return side if side >= 8 and side * side == size else None


def _sample_axis(shape: tuple[int, ...], labels: np.ndarray | None, matlab: bool) -> int:
    axes = [a for a in sorted({0, len(shape) - 1}) if labels is None or shape[a] == len(labels)]
    if not matlab and 0 in axes:
        return 0
    if len(axes) == 2:  # go by which choice leaves square images
        rests = {axis: shape[:axis] + shape[axis + 1 :] for axis in axes}
        axes = [
            a
            for a, rest in rests.items()
            if (rest[0] == rest[1] if rest[1:] else square_side(rest[0]))
        ]
    if len(axes) != 1:
        raise ValueError(
            f"the samples could lie at either end of {shape}: pass sample_axis=0 or sample_axis=-1"
        )
    return axes[0]

"""Array files: .npy, .npz, MATLAB's .mat and MNIST's IDX."""

import gzip
import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np

from rjax.core.errors import InputError
from rjax.io.dataset import LABEL_TITLE, Dataset, Variable, words
from rjax.io.formats import decoding

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_SMALLEST_SIDE = 8  # shorter rows of square length are not taken for images
_GLANCED_ROWS = 64
_ALIKE = 0.9  # the ratio of two mean differences, under which one is clearly the smaller


class _Cell(np.ndarray):
    """A MATLAB cell array, stacked along its first axis."""


def read_arrays(
    path: Path,
    *,
    labels: str | int | bool | None,
    variable: str | None,
    sample_axis: int | None,
    image_shape: tuple[int, int] | Literal[False] | None,
) -> Dataset:
    """Find the samples, their axis and their labels. The options are those of `load_data`."""
    matlab = path.suffix.lower() == ".mat"
    with decoding():
        arrays = dict(
            {".mat": _mat, ".npy": _npy, ".npz": _npz}.get(path.suffix.lower(), _idx)(path)
        )
    variable = variable or _the_samples(arrays)
    data = _named(arrays, variable)
    if data.dtype.kind not in "buif" or data.ndim == 0 or data.size == 0:
        raise InputError(
            f"{variable} must hold real numbers, not {data.dtype} of shape {data.shape}"
        )
    del arrays[variable]
    if sample_axis is not None and not -data.ndim <= sample_axis < data.ndim:
        raise InputError(f"there is no axis {sample_axis} in data of shape {data.shape}")
    sample_axis = 0 if sample_axis is None and isinstance(data, _Cell) else sample_axis
    axes = sorted({0, data.ndim - 1}) if sample_axis is None else [sample_axis]
    label, classes = _the_labels(arrays, labels, [data.shape[axis] for axis in axes])
    if classes is not None:
        axes = [axis for axis in axes if data.shape[axis] == len(classes)]
    if not matlab and sample_axis is None and axes != [0] and not (labels or _is_label(label)):
        axes = [0] if 0 in axes else []  # a vector of another name may as well describe the columns
    axis = (
        axes[0]
        if len(axes) == 1 or (axes and not matlab)
        else _sample_axis(data.shape, image_shape, matlab)
    )
    source = Variable(variable, data.shape, axis, "F" if matlab else "C")
    data = np.moveaxis(data.view(np.ndarray), axis, 0)
    notes = []
    if label and not (labels or _is_label(label)):
        notes.append(f"array {label!r} was taken as the labels; if it is not, pass labels=False")
    if image_shape is None and matlab and data.ndim == 2 and _is_square(data.shape[1]):
        image_shape = (math.isqrt(data.shape[1]),) * 2
        if not _may_be_pixels(data, image_shape[0]):
            cause = f"the rows of {variable} could be images of {image_shape}, but do not look it"
            raise InputError(f"{cause}; give that shape, or keep the rows", image_shape=False)
        notes.append("rows were taken as square images; for a table, pass image_shape=False")
    data = unflatten(data, image_shape, source.order) if image_shape else data
    arrays.pop(label or "", None)
    texts = [n for n, a in arrays.items() if a.dtype.kind == "U" and a.shape == data.shape[:1]]
    names = arrays.pop(texts[0]) if len(texts) == 1 else None
    aside = {f"array {name!r}": "neither samples nor labels" for name in arrays}
    return Dataset(data, classes, names, set_aside=aside, source=source, notes=notes)


def unflatten(data: np.ndarray, shape: tuple[int, int], order: Literal["C", "F"]) -> np.ndarray:
    """Rows as images of this shape."""
    if data.shape[1:] not in (shape, (math.prod(shape),)):
        raise InputError(f"samples of shape {data.shape[1:]} are not images of {shape}")
    return data.reshape(-1, *shape, order=order)


def _npy(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    yield "data", np.lib.format.open_memmap(path, "r")


def _npz(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        for name in archive:
            try:
                yield name, np.asarray(archive[name])
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                yield name, np.array(None)  # to unpickle it would run code from the file


def _idx(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """An IDX file, and the labels that lie beside it under MNIST's naming."""
    beside = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
    for file, name in {beside: "labels", path: "images"}.items():
        if file.exists():
            content = (
                gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
            )
            shape = np.frombuffer(content, ">u4", content[3], 4)
            yield (
                name,
                np.frombuffer(content, _IDX_TYPES[content[2]], offset=4 + shape.nbytes).reshape(
                    shape
                ),
            )


def _mat(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    import pymatreader
    import scipy.sparse

    def flatten(name: str, value: object) -> Iterator[tuple[str, np.ndarray]]:
        if isinstance(value, dict):
            for key in sorted(key for key in value if not key.startswith(("__", "#"))):
                yield from flatten(f"{name}.{key}".lstrip("."), value[key])
        elif isinstance(value, list):
            yield name, _stacked(value)
        else:
            yield name, value.toarray() if scipy.sparse.issparse(value) else np.asarray(value)  # type: ignore[attr-defined]

    # pymatreader calls SciPy in a way that its newer versions warn of.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        variables = pymatreader.read_mat(path)
    for name, shape, kind in pymatreader.whosmat(path):
        if kind == "struct" and max(shape) < math.prod(shape):  # it would lose all but one row
            raise InputError(f"{name} is a grid of structs; in MATLAB, save {name}(:) instead")
    return flatten("", variables)


def _stacked(cells: list) -> np.ndarray:
    """Nested lists of like arrays as one, in the order in which MATLAB counts cells."""
    while cells and all(isinstance(row, list) and len(row) == len(cells[0]) for row in cells):
        cells = [cell for column in zip(*cells, strict=True) for cell in column]
    if any(isinstance(cell, list) for cell in cells) or len({*map(np.shape, cells)}) != 1:
        return np.array(None)
    return np.array(cells).view(_Cell)


def _named(arrays: dict[str, np.ndarray], name: object) -> np.ndarray:
    if name not in arrays:
        raise InputError(f"there is no array {name!r}, only {', '.join(arrays)}")
    return arrays[str(name)]


def _the_samples(arrays: dict[str, np.ndarray]) -> str:
    names = [
        n for n, a in arrays.items() if a.ndim > 1 and not _is_label(n) and _as_labels(a) is None
    ]
    names = [n for n in names if arrays[n].dtype != bool and "mask" not in words(n)] or names
    if len(names) != 1 and len(arrays) != 1:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        remedy = {"variable": max(names or arrays, key=lambda n: arrays[n].size)} if arrays else {}
        raise InputError(
            f"it is unclear which array holds the samples: {shapes or 'there is none'}", **remedy
        )
    return next(iter(names or arrays))


def _is_label(name: str | None) -> bool:
    title = words((name or "").split(".")[-1])
    return title == "y" or bool(LABEL_TITLE.fullmatch(title))


def _as_labels(array: np.ndarray) -> np.ndarray | None:
    """A row, a column or a one-hot matrix as a vector."""
    array = np.asarray(array).squeeze()
    if array.ndim == 1 and array.dtype != object:
        whole = array.dtype.kind in "uf" and np.isfinite(array).all() and not (array % 1).any()
        return array.astype(int) if whole else array
    if array.ndim == 2 and array.dtype.kind in "buif":
        for hot in sorted((array, array.T), key=len, reverse=True):
            if ((hot == 1).sum(1) == 1).all() and ((hot == 1) | (hot == hot.min())).all():
                return hot.argmax(1)
    return None


def _the_labels(
    arrays: dict[str, np.ndarray], given: object, lengths: list[int]
) -> tuple[str | None, np.ndarray | None]:
    """The array that is named as labels, or else the one whose whole numbers or words repeat."""
    if given is False:
        return None, None
    named = (
        {str(given): _named(arrays, given)}
        if given is not None
        else {n: a for n, a in arrays.items() if _is_label(n)}
    )
    found = {}
    for name, array in (named or arrays).items():
        grid = named and array.size in lengths  # as beside a cell array of the same shape
        vector = _as_labels(array.ravel("F") if grid else array)
        if vector is None or len(vector) not in lengths:
            continue
        if named or (vector.dtype.kind != "f" and len(np.unique(vector)) < len(vector)):
            found[name] = vector
    if named and not found:
        name, array = next(iter(named.items()))
        why = (
            "holds objects, which are never unpickled"
            if array.dtype == object
            else "has no label for each sample"
        )
        raise InputError(f"{name} {why}", labels=False)
    if len(found) > 1:
        raise InputError(f"the labels could be any of {', '.join(found)}", labels=next(iter(found)))
    return next(iter(found.items()), (None, None))


def _is_square(size: int) -> bool:
    return size >= _SMALLEST_SIDE**2 and math.isqrt(size) ** 2 == size


def _may_be_pixels(rows: np.ndarray, side: int) -> bool:
    """Whether rows hold grey levels, or else resemble their neighbours both down and across."""
    rows = np.nan_to_num(rows[:: math.ceil(len(rows) / _GLANCED_ROWS)].astype(float))
    down, apart, across = (abs(rows[:, n:] - rows[:, :-n]).mean() for n in (1, side // 2, side))
    if max(down, across) < _ALIKE * apart:
        return True
    like_spectra = apart < _ALIKE * across
    return rows.min() >= 0 and (not (rows % 1).any() or (rows.max() <= 1 and not like_spectra))


def _sample_axis(shape: tuple[int, ...], image_shape: object, matlab: bool) -> int:
    """The end of a MATLAB array that leaves images of the given shape, or else square ones."""
    rests = {0: shape[1:], len(shape) - 1: shape[:-1]}
    if isinstance(image_shape, tuple):
        axes = [axis for axis, rest in rests.items() if math.prod(rest) == math.prod(image_shape)]
    elif len(shape) > 2:
        axes = [axis for axis, rest in rests.items() if rest[0] == rest[1]]
    else:  # a square count of rows proves nothing: many tables have 100 or 400
        axes = [0] if _is_square(shape[-1]) and not _is_square(shape[0]) else []
    if len(axes) != 1 or not matlab:
        raise InputError(
            f"the samples could lie along the first (0) or last (-1) axis of {shape}", sample_axis=0
        )
    return axes[0]

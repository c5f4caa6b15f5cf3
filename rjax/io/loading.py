"""`load_data`: one call for every kind of data file."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from rjax.core.errors import InputError
from rjax.io import formats
from rjax.io.arrays import read_arrays, unflatten
from rjax.io.dataset import Dataset
from rjax.io.files import PathLike


def load_data(
    path: PathLike,
    *,
    labels: str | int | bool | None = None,
    columns: Sequence[str | int] | None = None,
    drop: Sequence[str | int] = (),
    missing: Sequence[str | float] = (),
    header: bool | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    variable: str | None = None,
    sample_axis: int | None = None,
    image_shape: tuple[int, int] | Literal[False] | None = None,
    colour: bool = False,
    resize: tuple[int, int] | None = None,
    frame_step: int = 1,
    skip_bad: bool = False,
    lazy: bool = False,
) -> Dataset:
    """Read a table, a file of arrays, a folder or zip of pictures, a multi-page TIFF or a video.

    It guesses only where a file can mean nothing else, and lists whatever it does not use in
    `Dataset.set_aside`.

    Args:
        path: The file or folder.
        labels: Where the classes are: a table's column (title or index), an array's name, or a
            regular expression on the pictures' names. False means that there are none.
        columns: A table's features, by title or index, in the order wanted.
        drop: Columns to set aside, by title or index.
        missing: Cells that mean a gap, such as "<0.01" or -999, besides the usual ones.
        header: Whether a table's first row holds titles.
        decimal: A table's decimal mark, "." or ",".
        sheet: The sheet of a spreadsheet that holds the table.
        encoding: That of a text table that is neither Unicode nor Western European, such as "gbk".
        variable: The array that holds the samples, in a .mat or .npz file.
        sample_axis: The axis that they lie along.
        image_shape: The (h, w) of flattened images: column-major in .mat, otherwise row-major.
            False keeps a .mat file's rows of square length as rows.
        colour: Give (n, h, w, 3) if any picture is in colour, rather than grey.
        resize: The (h, w) to bring every picture or frame to.
        frame_step: Keep the first of every so many frames, pages or pictures.
        skip_bad: Leave out pictures that are unreadable or unlike the rest, with a warning.
        lazy: Leave a .npy file or a large stack of pictures on disk; `data` is then read by
            slicing it. Arrays keep the dtype that they were stored in.

    Returns:
        A `Dataset`. Tables and float64 arrays are float64, and all else is float32.

    Raises:
        InputError: The file is damaged, or can be read in two ways. The error names the option
            that settles it.

    Example:
        >>> import pathlib, tempfile, rjax
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "blood.csv")
        ...     _ = path.write_text("id,iron,zinc,batch\\n7,1.5,,2\\n9,2.5,0.4,2\\n")
        ...     table = rjax.load_data(path, drop=["batch"])
        >>> table.data.tolist(), table.columns, table.names
        ([[1.5, nan], [2.5, 0.4]], ['iron', 'zinc'], ['7', '9'])
        >>> table.set_aside
        {"column 'batch'": 'dropped'}
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    resize, image_shape = _size(resize, "resize"), image_shape and _size(image_shape, "image_shape")
    if not isinstance(frame_step, int | np.integer) or frame_step < 1:
        raise InputError(f"frame_step must be a whole number from 1 up, not {frame_step!r}")
    try:
        kind = _kind(path)
        for option, given, applies_to in [
            ("resize", resize, "pictures"),
            ("frame_step", frame_step > 1, "pictures"),
            ("columns", columns is not None, "a table"),
            ("drop", _listed(drop), "a table"),
            ("missing", _listed(missing), "a table"),
        ]:
            if given and kind != applies_to:
                raise InputError(f"{option} applies to {applies_to}, and this holds {kind}")
        # Each reader is imported when it is needed, since pandas and Pillow are slow to import.
        if kind == "pictures":
            from rjax.io.folders import read_stack

            return read_stack(
                path,
                labels=labels,
                colour=colour,
                resize=resize,
                frame_step=frame_step,
                skip_bad=skip_bad,
                lazy=lazy,
            )
        if kind == "a table":
            from rjax.io.tables import read_table

            dataset = read_table(
                path,
                labels=labels,
                columns=_listed(columns),
                drop=_listed(drop),
                missing=_listed(missing),
                header=header,
                decimal=decimal,
                sheet=sheet,
                encoding=encoding,
            )
            return (
                replace(dataset, data=unflatten(dataset.data, image_shape, "C"), columns=None)
                if image_shape
                else dataset
            )
        dataset = read_arrays(
            path, labels=labels, variable=variable, sample_axis=sample_axis, image_shape=image_shape
        )
    except InputError as error:
        raise InputError(f"{path}: {error.cause}", **error.options) from error.__cause__
    return (
        dataset
        if lazy
        else replace(dataset, data=np.array(dataset.data, float_type(dataset.data), order="C"))
    )


def float_type(data: np.ndarray) -> type[np.floating]:
    """Float64 data stays so; anything else is worked on in float32."""
    return np.float64 if data.dtype.kind == "f" and data.dtype.itemsize >= 8 else np.float32


def _kind(path: Path) -> str:
    suffix = formats.inner_suffix(path)
    if path.is_dir():
        return "pictures"
    if suffix in formats.TEXTS or path.suffix.lower() in formats.SPREADSHEETS:
        return "a table"
    if suffix in {".zip", *formats.PICTURES, *formats.VIDEOS, *formats.UNSUPPORTED}:
        return "pictures"
    if path.suffix.lower() in formats.ARRAYS or re.search(r"idx\d|\.idx$|ubyte", path.name):
        return "arrays"
    if suffix:
        raise InputError(f"rjax does not read {suffix} files; save it as CSV, .npy or TIFF")
    return "a table"


def _listed(keys: object) -> list:
    """One title or value counts as a list of one."""
    return [] if keys is None else np.array(keys, object, ndmin=1).tolist()


def _size(size: tuple[int, int] | None, name: str) -> tuple[int, int] | None:
    if size is None:
        return None
    if np.shape(size) != (2,) or np.asarray(size).dtype.kind not in "iu" or min(size) < 1:
        raise InputError(f"{name} must be (height, width) in pixels, not {size!r}")
    return int(size[0]), int(size[1])

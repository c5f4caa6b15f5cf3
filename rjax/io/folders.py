"""A folder of pictures, or a zip of one."""

import os
import posixpath
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from natsort import natsorted
from PIL import Image, UnidentifiedImageError
from tqdm import tqdm

from rjax.io.dataset import Dataset
from rjax.io.pictures import Picture

MOST_BYTES = 8 * 2**30  # of float32 pixels held at once
_KEPT_BYTES = 2**28  # a lazy read keeps no more decoded pictures than this
_PICTURE_SUFFIXES = {
    ".png",
    ".jpg",
    ".jpeg",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".pgm",
    ".ppm",
    ".pbm",
    ".webp",
    ".avif",
    ".heic",
    ".jp2",
    ".tga",
}
_UNREADABLE = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    zipfile.BadZipFile,
    Image.DecompressionBombError,
)


@dataclass(frozen=True)
class PictureStack:
    """Pictures that are decoded when they are indexed."""

    path: Path
    names: list[str]
    shape: tuple[int, ...]
    dtype = np.dtype(np.float32)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: slice) -> np.ndarray:
        colour, size = len(self.shape) == 4, (self.shape[1], self.shape[2])
        with open_files(self.path) as (_, read):
            return np.stack(
                [Picture.decode(read(n)).values(colour, size) for n in self.names[index]]
            )


@contextmanager
def open_files(path: Path) -> Iterator[tuple[list[str], Callable[[str], bytes]]]:
    """The names of the visible files, in natural order, and a function that reads one."""
    if path.is_dir():
        walk = os.walk(path, followlinks=True, onerror=_raise)
        folders = [(Path(top).relative_to(path).parts, files) for top, _, files in walk]
        names = ["/".join((*parts, file)) for parts, files in folders for file in files]
        yield _visible(names), lambda name: (path / name).read_bytes()
        return
    with zipfile.ZipFile(path) as archive:
        names = _visible([entry.filename for entry in archive.infolist() if not entry.is_dir()])
        if climbing := [
            name for name in names if name.startswith("/") or "..\\" in name or ":" in name[:2]
        ]:
            raise ValueError(f"{path} holds a name that points outside it: {climbing[0]}")
        common = posixpath.commonpath([posixpath.dirname(name) for name in names] or [""])
        wrapper = common + "/" * bool(common)
        yield [n.removeprefix(wrapper) for n in names], lambda name: archive.read(wrapper + name)


def _raise(error: OSError) -> None:
    raise error


def _visible(names: list[str]) -> list[str]:
    shown = [name for name in names if not re.search(r"(^|/)(\.|__MACOSX/)", name)]
    return natsorted(sorted(shown), key=lambda name: name.split("/"))


def read_folder(
    path: Path,
    labels: str | int | bool | None,
    colour: bool,
    resize: tuple[int, int] | None,
    skip_bad: bool,
    lazy: bool,
) -> Dataset:
    """Every picture under `path`. Other files, such as a README, are passed over."""
    values: dict[str, np.ndarray] = {}
    sizes: dict[str, tuple[int, ...]] = {}
    problems: dict[str, str] = {}
    any_colour, total = False, 0
    with open_files(path) as (names, read):
        for name in tqdm(names, "reading", unit="file", delay=2, leave=False):
            try:
                picture = _picture(name, read(name))
            except _UNREADABLE as error:
                problems[name] = str(error)
                continue
            if picture is None:
                continue
            pixels = picture.values(colour, resize)
            sizes[name], total = pixels.shape[:2], total + pixels.nbytes
            any_colour |= picture.channels == 3
            if (
                not lazy
                and max(total, len(names) * total / len(sizes) * (len(sizes) > 9)) > MOST_BYTES
            ):
                raise ValueError(
                    f"{path} holds over {MOST_BYTES >> 30} GB of pixels: pass resize or lazy"
                )
            if not lazy or total <= _KEPT_BYTES:
                values[name] = pixels
    usual = Counter(sizes.values()).most_common(1)[0][0] if sizes else ()
    for name, size in sizes.items():
        if size != usual:
            problems[name] = "it is {}x{}, and most are {}x{}".format(*size, *usual)
    names = [name for name in sizes if name not in problems]
    _report(path, problems, skip_bad and bool(names))
    if not names:
        raise ValueError(f"{path} holds no pictures; to read a table or an array, name its file")
    colour &= any_colour
    if len(values) < len(sizes):
        return Dataset(
            PictureStack(path, names, (len(names), *usual) + (3,) * colour),
            _labels(names, labels),
            names,
        )
    data = np.stack(
        [values[n] if colour or values[n].ndim == 2 else values[n][..., 0] for n in names]
    )
    return Dataset(data, _labels(names, labels), names)


def _picture(name: str, content: bytes) -> Picture | None:
    if not content:
        raise ValueError("the file is empty")
    try:
        return Picture.decode(content)
    except UnidentifiedImageError:
        if PurePosixPath(name).suffix.lower() in _PICTURE_SUFFIXES:
            raise ValueError("it is not in a picture format that can be read") from None
        return None


def _report(path: Path, problems: dict[str, str], skip: bool) -> None:
    listing = "; ".join(f"{name} ({why})" for name, why in problems.items())
    if problems and not skip:
        raise ValueError(
            f"{len(problems)} file(s) in {path} cannot be used: {listing}. Pass skip_bad=True to "
            "leave them out, or resize=(h, w) to bring all pictures to one size"
        )
    if problems:
        warnings.warn(f"skipped {len(problems)} file(s): {listing}", stacklevel=4)


def _labels(names: list[str], pattern: str | int | bool | None) -> np.ndarray | None:
    if pattern is False:
        return None
    if pattern is None:
        folders = [name.rpartition("/")[0] for name in names]
        return np.array(folders) if len(set(folders)) > 1 else None
    try:
        matches = [re.search(str(pattern), name) for name in names]
    except re.error as error:
        raise ValueError(f"labels={pattern!r} is not a regular expression: {error}") from None
    if None in matches:
        raise ValueError(f"labels={pattern!r} does not match {names[matches.index(None)]}")
    return np.array([match[match.lastindex or 0] for match in matches if match])

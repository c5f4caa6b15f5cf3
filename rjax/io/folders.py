"""A stack of pictures: a folder, a zip of one, or a single file of pages or frames."""

import itertools
import math
import os
import posixpath
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from natsort import natsorted
from tqdm import tqdm

from rjax.core.errors import InputError
from rjax.io.dataset import Dataset, Page
from rjax.io.formats import HIDDEN, VIDEOS, decoding
from rjax.io.pictures import File, NotAPicture, Picture, read_pictures

MOST_BYTES = 8 * 2**30  # of float32 pixels held at once
_KEPT_BYTES = 2**28  # a lazy read keeps no more decoded pictures than this
_SPLIT = re.compile(r"(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval)[-_ ]?(set|data)?", re.I)


class PictureStack:
    """Pictures that are decoded when they are sliced."""

    dtype = np.dtype(np.float32)

    def __init__(self, files: dict[str, File], pages: list[Page], shape: tuple[int, ...]) -> None:
        self.files, self.pages, self.shape = files, pages, shape
        self._place = Page("", 0)
        self._wanted = [0]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return len(self.pages)

    def __getitem__(self, index: slice) -> np.ndarray:
        pages, size = self.pages[index], (self.shape[1], self.shape[2])
        data = np.empty((len(pages), *self.shape[1:]), self.dtype)
        for i, page in enumerate(pages):
            # The last file stays open, or each slice of a video would be decoded from its start.
            if page.file != self._place.file or page.index <= self._place.index:
                self._reader = read_pictures(self.files[page.file], self._wanted)
            self._place, self._wanted[0] = page, page.index
            data[i] = next(self._reader)[1].values(len(self.shape) == 4, size)
        return data


def list_files(path: Path) -> dict[str, File]:
    """The files of a folder or a zip, hidden ones too, by their names there in natural order."""
    files: dict[str, File] = {path.name: path}
    if path.is_dir():
        walk = os.walk(path, followlinks=True, onerror=_raise)
        folders = [(Path(top), Path(top).relative_to(path).parts, names) for top, _, names in walk]
        files = {"/".join((*parts, n)): top / n for top, parts, names in folders for n in names}
    elif path.suffix.lower() == ".zip":
        root = zipfile.Path(path)
        names = [name for name in root.root.namelist() if not name.endswith("/")]
        for name in filter(re.compile(r"^[/\\]|^.:|(^|[/\\])\.\.[/\\]").search, names):
            raise InputError(f"it holds a name that points outside it: {name}")
        shown = [posixpath.dirname(name) for name in names if not HIDDEN.search(name)]
        wrapper = posixpath.commonpath(shown or [""]) + "/"
        files = {name.removeprefix(wrapper): root / name for name in names}
    return {name: files[name] for name in natsorted(sorted(files), key=lambda n: n.split("/"))}


def _raise(error: OSError) -> None:
    raise error


def read_stack(
    path: Path,
    *,
    labels: str | int | bool | None,
    colour: bool,
    resize: tuple[int, int] | None,
    frame_step: int,
    skip_bad: bool,
    lazy: bool,
) -> Dataset:
    """Every picture in `path`. The options are those of `load_data`."""
    files = list_files(path)
    aside: dict[str, str] = {}
    problems: dict[str, str] = {}
    kinds: dict[Page, tuple[tuple[int, ...], str]] = {}
    kept, total, any_colour = bytearray(), 0, False  # grows in place, where stacking would copy

    def pictures() -> Iterator[tuple[Page, Picture]]:
        for name, file in files.items():
            if file != path and (hidden := HIDDEN.search(name)):
                aside[name[: hidden.end()]] = "hidden"
            elif file != path and file.suffix.lower() in VIDEOS:
                aside[name] = "a video, which is read only when it is named"
            else:
                try:
                    with decoding():
                        yield from ((Page(name, i), picture) for i, picture in read_pictures(file))
                except NotAPicture as error:
                    aside[name] = error.cause
                except InputError as error:
                    problems[name] = error.cause

    chosen = itertools.islice(pictures(), 0, None, frame_step)
    expected = len(files) // frame_step if len(files) > 1 else None
    for page, picture in tqdm(chosen, "reading", expected, unit="picture", delay=2, leave=False):
        values = picture.values(colour and picture.channels == 3, resize)
        kinds[page], total = (values.shape[:2], picture.scale), total + values.nbytes
        any_colour |= values.ndim == 3
        left = (
            len(files) - len(kinds) * frame_step - len(aside) if len(kinds) > 9 and not aside else 0
        )
        if not lazy and total * (1 + max(left, 0) / frame_step / len(kinds)) > MOST_BYTES:
            cause = f"it holds over {MOST_BYTES >> 30} GB of pixels"
            half = (len(values) // 2, values.shape[1] // 2)
            raise InputError(cause, resize=half, frame_step=2 * frame_step, lazy=True)
        if not lazy or total <= _KEPT_BYTES:
            kept += np.ascontiguousarray(values).data

    counts = Counter(page.file for page in kinds)
    names = {p: p.file if counts[p.file] == 1 else f"{p.file}#{p.index}" for p in kinds}
    ((size, scale), _), *_ = Counter(kinds.values()).most_common(1) or [(((), ""), 0)]
    remedies: dict[str, object] = {"skip_bad": True}
    for page, (own_size, own_scale) in kinds.items():
        if own_scale != scale:
            problems[names[page]] = (
                f"its {own_scale} pixels have another scale than the {scale} ones"
            )
        elif own_size != size:
            problems[names[page]] = "it is {}x{}, and most are {}x{}".format(*own_size, *size)
            remedies["resize"] = size
    pages = [page for page in kinds if names[page] not in problems]
    if problems:
        listing = "; ".join(f"{name} ({why})" for name, why in problems.items())
        if not skip_bad or not pages:
            raise InputError(
                f"{len(problems)} picture(s) cannot be used: {listing}", **remedies if pages else {}
            )
        warnings.warn(f"skipped {len(problems)} picture(s): {listing}", stacklevel=3)
    if not pages:
        raise InputError(
            "it holds no pictures; to read a table, an array or a video, name its file"
        )

    stack = PictureStack(files, pages, (len(pages), *size) + (3,) * any_colour)
    if len(pages) == len(kinds) and len(kept) == math.prod(stack.shape) * stack.dtype.itemsize:
        data = np.frombuffer(kept, stack.dtype).reshape(stack.shape)
    else:  # some were left out, or are grey among colour ones
        kept.clear()
        data = stack if lazy else stack[:]  # type: ignore[assignment]
    classes = _labels([page.file for page in pages], labels)
    return Dataset(data, classes, [names[page] for page in pages], None, aside | problems, pages)


def _labels(names: list[str], pattern: str | int | bool | None) -> np.ndarray | None:
    if pattern is None:
        return _classes(names)
    if pattern is False:
        return None
    try:
        matches = [re.search(str(pattern), name) for name in names]
    except re.error as error:
        raise InputError(
            f"the labels' pattern {pattern!r} is not a regular expression: {error}"
        ) from None
    if None in matches:
        raise InputError(
            f"the labels' pattern {pattern!r} does not match {names[matches.index(None)]}"
        )
    return np.array([match[match.lastindex or 0] for match in matches if match])


def _classes(names: list[str]) -> np.ndarray | None:
    """The folders that pictures lie in, less those that split them for training and testing."""
    paths = [name.split("/")[:-1] for name in names]
    if all(any(map(_SPLIT.fullmatch, path)) for path in paths):
        paths = [[folder for folder in path if not _SPLIT.fullmatch(folder)] for path in paths]
    folders = ["/".join(path) for path in paths]
    if 1 < len({path[-1] for path in paths if path}) < len(set(folders) - {""}):
        raise InputError(
            "the classes may be the outer or the inner folders; give a pattern for their names, "
            "such as this one for the inner",
            labels="([^/]+)/[^/]+$",
        )
    if "" in folders and len(set(folders)) > 2:
        stray = names[folders.index("")]
        raise InputError(f"{stray} lies in no class's folder; move it, or do without", labels=False)
    return np.array(folders) if len(set(folders)) > 1 else None

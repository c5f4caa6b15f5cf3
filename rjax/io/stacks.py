"""Writing samples a chunk at a time, in the format that a path's suffix names."""

import importlib.util
import itertools
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING

import numpy as np
from PIL import Image

from rjax.core.errors import InputError
from rjax.io.files import building, replacing

if TYPE_CHECKING:
    import tifffile

Append = Callable[[np.ndarray], object]

_CODECS = {".mp4": "libx264", ".mov": "libx264", ".mkv": "ffv1", ".avi": "ffv1"}
SUFFIXES = (".npy", ".npz", ".csv", ".tif", ".tiff", *_CODECS)
_CLASSIC_TIFF_BYTES = 2**32 - 2**25  # its offsets have 32 bits, and the tags need some room


@dataclass(frozen=True)
class Stack:
    """What is known of the samples before the first is written.

    Attributes:
        shape: Of all the samples together.
        dtype: What arrays hold.
        names: One for each sample.
        labels: One for each sample, or None.
        columns: The titles in a CSV. By default z0, z1 and so on.
        variable: The array's name in a .npz file.
        depth: What pictures hold.
        step: A picture's stored units to one of the samples'.
        frame_rate: Of a video.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    names: Sequence[str]
    labels: np.ndarray | None = None
    columns: Sequence[str] | None = None
    variable: str = "data"
    depth: np.dtype = np.dtype(np.uint8)  # noqa: RUF009
    step: float = 1
    frame_rate: Fraction = Fraction(25)

    def pixels(self, chunk: np.ndarray) -> np.ndarray:
        """Samples as a picture stores them."""
        return cast_like(chunk * self.step, self.depth)


def cast_like(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`values` in `dtype`: rounded and clipped, where a plain cast would cut off and wrap."""
    if dtype.kind in "ui" and values.dtype.kind == "f":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values > 0.5 if dtype.kind == "b" else values.astype(dtype, copy=False)


def free_name(name: str, suffix: str, taken: set[str]) -> str:
    """`name` with this suffix, and unlike all that are `taken`, in any case. It joins them."""
    path = PurePosixPath(name)
    has_suffix = path.suffix.lower() in Image.registered_extensions()
    usual = name if path.suffix.lower() == suffix else f"{name.removesuffix(path.suffix)}{suffix}"
    longer = (name + suffix * count for count in itertools.count(1))
    choices = itertools.chain([usual] if has_suffix else [], longer)
    free = next(choice for choice in choices if choice.lower() not in taken)
    taken.add(free.lower())
    return free


def writing(path: Path, stack: Stack) -> AbstractContextManager[Append]:
    """A context that gives a function to append samples with. The output appears at its end.

    A path with no suffix is a new folder, with a picture for each sample.
    """
    suffix = path.suffix.lower()
    writers = {".npy": _npy, ".npz": _npz, ".csv": _csv}
    if len(stack.shape) == 3 or stack.shape[3:] == (3,):
        if not suffix or path.is_dir():
            return _folder(path, stack)
        writers |= {".tif": _tiff, ".tiff": _tiff} | dict.fromkeys(_CODECS, _video)
    if suffix not in writers:
        folder = ", or be a folder with no dot in its name" if ".tif" in writers else ""
        raise InputError(f"{path} must end in {', '.join(writers)}{folder}")
    return _file(path, writers[suffix], stack)


@contextmanager
def _file(
    path: Path, writer: Callable[[Path, Stack], AbstractContextManager[Append]], stack: Stack
) -> Iterator[Append]:
    with replacing(path) as temporary, writer(temporary, stack) as append:
        yield append


def _array_entry(file: IO[bytes], stack: Stack) -> Append:
    header = {"descr": stack.dtype.str, "fortran_order": False, "shape": stack.shape}
    np.lib.format.write_array_header_1_0(file, header)
    return lambda chunk: file.write(cast_like(chunk, stack.dtype).tobytes())


@contextmanager
def _npy(path: Path, stack: Stack) -> Iterator[Append]:
    with path.open("wb") as file:
        yield _array_entry(file, stack)


@contextmanager
def _npz(path: Path, stack: Stack) -> Iterator[Append]:
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open(f"{stack.variable}.npy", "w", force_zip64=True) as entry:
            yield _array_entry(entry, stack)
        for name, values in (("names", stack.names), ("labels", stack.labels)):
            if values is not None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, np.asarray(values), allow_pickle=False)


@contextmanager
def _csv(path: Path, stack: Stack) -> Iterator[Append]:
    import pandas as pd

    from rjax.report import to_csv

    written = 0

    def append(chunk: np.ndarray) -> None:
        nonlocal written
        rows = slice(written, written + len(chunk))
        values = cast_like(chunk, stack.dtype).reshape(len(chunk), -1)
        titles = stack.columns or [f"z{j}" for j in range(values.shape[1])]
        frame = pd.DataFrame(
            values.view(np.uint8) if values.dtype == bool else values, None, titles
        )
        if stack.labels is not None:
            frame.insert(0, "label", stack.labels[rows], allow_duplicates=True)
        frame.insert(0, "name", stack.names[rows], allow_duplicates=True)
        file.write(to_csv(frame, header=written == 0).encode(errors="surrogateescape"))
        written = rows.stop

    with path.open("wb") as file:
        yield append


def write_tiff_page(tiff: "tifffile.TiffWriter", pixels: np.ndarray) -> None:
    """Add a page of grey (h, w), or of (h, w, channels) with any alpha last."""
    planes = np.atleast_3d(pixels).shape[2]
    tiff.write(
        pixels.reshape(pixels.shape[:2]) if planes == 1 else pixels,
        photometric="rgb" if planes > 2 else "minisblack",
        extrasamples=None if planes % 2 else ["unassalpha"],
        compression="zlib",
        metadata=None,
    )


@contextmanager
def _tiff(path: Path, stack: Stack) -> Iterator[Append]:
    import tifffile

    def append(chunk: np.ndarray) -> None:
        for pixels in stack.pixels(chunk):
            write_tiff_page(tiff, pixels)

    big = int(np.prod(stack.shape)) * stack.depth.itemsize > _CLASSIC_TIFF_BYTES
    with tifffile.TiffWriter(path, bigtiff=big) as tiff:
        yield append


def picture_names(names: Sequence[str], suffix: str) -> list[str]:
    """The file in a folder that each sample is written to."""
    taken: set[str] = set()
    return [free_name(name, suffix, taken) for name in names]


@contextmanager
def _folder(path: Path, stack: Stack) -> Iterator[Append]:
    import imagecodecs
    import tifffile

    as_png = stack.depth in (np.uint8, np.uint16)
    names = iter(picture_names(stack.names, ".png" if as_png else ".tif"))

    def append(chunk: np.ndarray) -> None:
        for pixels in stack.pixels(chunk):
            (file := folder / next(names)).parent.mkdir(parents=True, exist_ok=True)
            if as_png:
                file.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels), level=1))
            else:
                with tifffile.TiffWriter(file) as tiff:
                    write_tiff_page(tiff, pixels)

    with building(path) as folder:
        yield append


@contextmanager
def _video(path: Path, stack: Stack) -> Iterator[Append]:
    """H.264 at a quality that the eye cannot fault, or FFV1, which loses nothing."""
    if stack.depth != np.uint8:
        raise InputError(f"a video holds 8 bits, and these samples are {stack.depth}: write .tif")
    if importlib.util.find_spec("av") is None:
        raise InputError("writing a video needs PyAV: pip install 'rjax[video]'")
    import av

    codec, grey = _CODECS[path.suffix.lower()], len(stack.shape) == 3
    height, width = stack.shape[1:3]

    def append(chunk: np.ndarray) -> None:
        for pixels in np.ascontiguousarray(stack.pixels(chunk)):
            frame = av.VideoFrame.from_ndarray(pixels, "gray" if grey else "rgb24")
            container.mux(video.encode(frame))

    if codec == "ffv1":
        planes, options = "gray" if grey else "bgr0", {}
    else:  # players like halved colour planes best, but those need even sides
        planes, options = "yuv444p" if height % 2 or width % 2 else "yuv420p", {"crf": "17"}
    with av.open(path, "w") as container:
        video: av.VideoStream = container.add_stream(  # type: ignore[assignment]
            codec, stack.frame_rate, options, width=width, height=height, pix_fmt=planes
        )
        yield append
        container.mux(video.encode())

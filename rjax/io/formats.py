"""Which names of files mean which formats, and what a file that is not of its format raises."""

import re
import traceback
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rjax.core.errors import InputError

ARRAYS = {".mat", ".npy", ".npz"}
TEXTS = {".csv", ".tsv", ".tab", ".txt", ".data", ".all-data", ".dat", ".arff"}
SPREADSHEETS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
VIDEOS = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".ogv", ".mts"}
PICTURES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".jp2"}
PICTURES |= {".pgm", ".ppm", ".pbm", ".pnm", ".tga"}
UNSUPPORTED = {
    suffix: name
    for name, suffixes in {
        "FITS": ".fits .fit .fts .fz",
        "HEIF": ".heic .heif .hif",
        "JPEG XL": ".jxl",
        "DICOM": ".dcm",
        "OpenEXR": ".exr",
        "camera raw": ".dng .cr2 .cr3 .nef .arw .orf .raf .rw2",
    }.items()
    for suffix in suffixes.split()
}
# What operating systems, archivers and network drives leave among people's files.
HIDDEN = re.compile(r"(^|/)(\.[^/]*|__MACOSX|@eaDir|@__thumb|[#@$](?i:recycle)(\.BIN)?)(?=/|$)")
# Raised by our own lines, these are our mistakes and not the file's.
_BUGS = (AssertionError, AttributeError, NameError, TypeError)


def inner_suffix(path: Path) -> str:
    """The suffix under any compression, in lower case."""
    name = zipped_table(path) or path.name
    return Path(re.sub(r"\.(gz|bz2|xz)$", "", name.lower())).suffix


def zipped_table(path: Path) -> str | None:
    """The name of the table in a zip file that holds nothing else."""
    if path.suffix.lower() != ".zip" or path.is_dir():
        return None
    with decoding(), zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and not HIDDEN.search(n)]
    return names[0] if len(names) == 1 and Path(names[0]).suffix.lower() in TEXTS else None


@contextmanager
def decoding() -> Iterator[None]:
    """Blame the file for what a library raises on reading it: each has errors of its own kinds."""
    try:
        yield
    except (InputError, MemoryError, Warning):
        raise
    except UnicodeError as error:
        raise InputError(
            f"its encoding is unknown ({error}); name it", encoding="cp1252"
        ) from error
    except Exception as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if isinstance(error, _BUGS) and frame.f_globals.get("__package__") == __package__:
            raise
        raise InputError(
            f"it cannot be read ({str(error).strip() or type(error).__name__})"
        ) from error

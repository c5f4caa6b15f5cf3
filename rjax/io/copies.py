"""A copy of a data set in its own format, in which only the repaired values are new."""

import shutil
import stat
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tqdm import tqdm

from rjax.core.errors import InputError
from rjax.io.dataset import Cells, Dataset, Page, Variable
from rjax.io.files import building, replacing
from rjax.io.folders import list_files
from rjax.io.formats import PICTURES
from rjax.io.patch_pictures import Patch, lossless_twin, patch_pictures
from rjax.io.stacks import SUFFIXES, cast_like, free_name

# Takes a slice of the samples, their repaired values, and the mask of those that changed.
Change = Callable[[slice, np.ndarray, np.ndarray], object]

_MAT_HEADER_BYTES = 128  # the last four are the version and the byte order
_TIFF = (".tif", ".tiff")


def copying(
    source: Path, dataset: Dataset, out: Path, renamed: dict[str, str]
) -> AbstractContextManager[Change] | None:
    """A context for making the copy, or None if `out` names another format than the source's.

    Pictures that have to change their format are entered in `renamed`.
    """
    place, suffix = dataset.source, out.suffix.lower()
    if isinstance(place, Cells) and (suffix == ".csv" or suffix not in SUFFIXES):
        return _table(source, place, out)
    if isinstance(place, Variable) and suffix == source.suffix.lower() and suffix in _EDITORS:
        return _array(source, place, dataset.data.shape, out)
    if isinstance(place, list):
        if source.is_dir() or source.suffix.lower() == ".zip":
            return None if suffix in SUFFIXES else _folder(source, place, out, renamed)
        same = suffix == source.suffix.lower() or {suffix, source.suffix.lower()} <= set(_TIFF)
        if (same and suffix in _TIFF) or (len(place) == 1 and suffix in PICTURES):
            return _one_file(source, place, out, same)
    return None


@contextmanager
def _table(source: Path, cells: Cells, out: Path) -> Iterator[Change]:
    from rjax.io.patch_tables import patch_table, require_table_suffix

    require_table_suffix(source, out)
    with replacing(out, like=source) as copy:
        yield lambda _, data, mask: patch_table(  # which gets all the samples at once
            source, copy, cells, data.reshape(len(data), -1), mask.reshape(len(mask), -1)
        )


@contextmanager
def _array(source: Path, variable: Variable, shape: tuple[int, ...], out: Path) -> Iterator[Change]:
    edit = _EDITORS[out.suffix.lower()]
    with replacing(out, like=source) as copy, edit(source, copy, variable.name) as stored:
        view = np.moveaxis(stored.reshape(variable.shape), variable.sample_axis, 0)
        view = view.reshape(shape, order=variable.order)  # this only splits an axis: it is no copy

        def change(samples: slice, data: np.ndarray, mask: np.ndarray) -> None:
            view[samples][mask] = cast_like(data[mask], stored.dtype)

        yield change


@contextmanager
def _editing_npy(source: Path, copy: Path, _: str) -> Iterator[np.ndarray]:
    shutil.copyfile(source, copy)
    yield (stored := np.load(copy, "r+"))
    stored.flush()


@contextmanager
def _editing_npz(source: Path, copy: Path, name: str) -> Iterator[np.ndarray]:
    with np.load(source) as arrays:
        stored = arrays[name]
    yield stored
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(copy, "w") as new:
        for entry in old.infolist():
            with old.open(entry) as reader, new.open(entry, "w", force_zip64=True) as writer:
                if entry.filename == f"{name}.npy":
                    np.save(writer, stored)
                else:
                    shutil.copyfileobj(reader, writer)


@contextmanager
def _editing_mat(source: Path, copy: Path, name: str) -> Iterator[np.ndarray]:
    from scipy.io import loadmat, matlab, savemat

    unwritable = InputError(
        f"{name} is not a plain array in a current .mat file, so its copy needs another format",
        out=f"{source.stem}-repaired.npz",
    )
    with source.open("rb") as file:
        version = file.read(_MAT_HEADER_BYTES)[-4:]
    if version == b"\0\2IM":  # MATLAB 7.3 writes HDF5, with the axes reversed
        import h5py

        shutil.copyfile(source, copy)
        with h5py.File(copy, "r+") as tree:
            entry = tree.get(name.replace(".", "/"))
            if not isinstance(entry, h5py.Dataset) or entry.dtype == object:
                raise unwritable
            yield (stored := entry[...]).T
            entry[...] = stored
        return
    stored = loadmat(source, variable_names=[name], mat_dtype=True).get(name)
    if version != b"\0\1IM" or not isinstance(stored, np.ndarray) or stored.dtype == object:
        raise unwritable
    yield stored
    with source.open("rb") as old, copy.open("wb") as new:
        savemat(new, {name: stored}, do_compression=True)
        for other, content in matlab.varmats_from_mat(old):
            if other != name:
                new.write(content.getvalue()[_MAT_HEADER_BYTES:])


_EDITORS = {".npy": _editing_npy, ".npz": _editing_npz, ".mat": _editing_mat}


def _patches(pages: list[Page], data: np.ndarray, mask: np.ndarray) -> dict[str, dict[int, Patch]]:
    """The patches of each file that has any, by page."""
    by_file: dict[str, dict[int, Patch]] = {}
    for page, patch in zip(pages, map(Patch, data, mask), strict=True):
        if patch.mask.any():
            by_file.setdefault(page.file, {})[page.index] = patch
    return by_file


@contextmanager
def _one_file(source: Path, pages: list[Page], out: Path, same: bool) -> Iterator[Change]:
    def change(samples: slice, data: np.ndarray, mask: np.ndarray) -> None:
        for patches in _patches(pages[samples], data, mask).values():
            patch_pictures(copy, patches)

    twin = lossless_twin(source)
    if not (out.suffix.lower() == twin.suffix if twin else same):
        raise InputError(f"{out} must end in {(twin or source).suffix}, to keep every other pixel")
    with replacing(out, like=source) as copy:
        if twin:
            copy.write_bytes(twin.content)
        else:
            shutil.copyfile(source, copy)
        yield change


@contextmanager
def _folder(
    source: Path, pages: list[Page], out: Path, renamed: dict[str, str]
) -> Iterator[Change]:
    # What is no file, such as a link to nothing or a socket, has no content to copy.
    files = {name: file for name, file in list_files(source).items() if file.is_file()}
    taken = {name.lower() for name in files}
    changed: set[str] = set()

    def change(samples: slice, data: np.ndarray, mask: np.ndarray) -> None:
        for name, patches in _patches(pages[samples], data, mask).items():
            if name not in changed and (twin := lossless_twin(folder / name)):
                (folder / name).unlink()
                taken.remove(name.lower())
                renamed[name] = free_name(name, twin.suffix, taken)
                (folder / renamed[name]).write_bytes(twin.content)
            changed.add(name)
            patch_pictures(folder / renamed.get(name, name), patches)

    like = source if source.is_dir() else None
    with _zipping(out) if out.suffix.lower() == ".zip" else building(out, like=like) as folder:
        for name, file in tqdm(files.items(), "copying", unit="file", delay=2, leave=False):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with file.open("rb") as reader, (folder / name).open("wb") as writer:
                shutil.copyfileobj(reader, writer)
        yield change
        if source.is_dir():
            _copy_permissions(source, folder, {n: renamed.get(n, n) for n in files}, changed)


@contextmanager
def _zipping(out: Path) -> Iterator[Path]:
    """Yield a folder, whose files become the zip file `out`."""
    with replacing(out) as copy, TemporaryDirectory(prefix=copy.stem, dir=copy.parent) as folder:
        yield Path(folder)
        with zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for name in list_files(Path(folder)):
                archive.write(Path(folder, name), name)


def _copy_permissions(
    source: Path, copy: Path, names: Mapping[str, str], changed: set[str]
) -> None:
    """Files that are as they were keep their times too. Folders stay open to their owner."""
    for name, new in names.items():
        (shutil.copymode if name in changed else shutil.copystat)(source / name, copy / new)
    for folder in {parent for name in names for parent in Path(name).parents[:-1]}:
        (copy / folder).chmod((source / folder).stat().st_mode | stat.S_IRWXU)

"""Where a command may write. It replaces only a file that the user named, and never an input."""

import itertools
import os
import re
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from rjax.core.errors import InputError
from rjax.io.files import is_vacant, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A parameter's type says whether it is an input or an output.
EXISTING = click.Path(exists=True, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
NEW_FOLDER = click.Path(file_okay=False, path_type=Path)
NEW_PATH = click.Path(readable=False, path_type=Path)

_FIGURE_MARK = {"rjax": "figure"}  # a PNG text chunk, by which readers pass over the file
_FIGURE_SUFFIXES = (".png", ".svg", ".pdf", ".eps", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")
_NEVER_DATA = _FIGURE_SUFFIXES[:4]
_OWN_TITLES = re.compile(rb"name,(score,flagged|(label,)?z0|pixels,share,rms|column,old,new)\b")


def _paths(*types: click.ParamType) -> list[Path]:
    context = click.get_current_context()
    values = (context.params[p.name or ""] for p in context.command.params if p.type in types)
    several = (value if isinstance(value, tuple) else (value,) for value in values)
    return [path for paths in several for path in paths if path is not None]


def _is_named(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) is not ParameterSource.DEFAULT


def protect(*outputs: Path) -> None:
    """Refuse, before any work is done, outputs that are inputs or that cannot be written."""
    for output, source in itertools.product(outputs, _paths(EXISTING)):
        if output.is_file() and _holds(source, output):
            raise InputError(f"{output} is part of the input: choose another place to write")
    for output in outputs:
        folder = next(parent for parent in output.resolve().parents if parent.exists())
        if not output.is_dir() and not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"cannot write {output}: {folder} is not a folder open to writing")
    for first, second in itertools.permutations(outputs, 2):
        if first.resolve().is_relative_to(second.resolve()):
            raise InputError(f"the outputs {first} and {second} overlap: give each its own place")


def protect_options() -> None:
    """`protect` the files that the command's options name."""
    context = click.get_current_context()
    options = [p.name or "" for p in context.command.params if p.type in (NEW_FILE, NEW_PATH)]
    protect(*(context.params[name] for name in options if _is_named(name)))


def _holds(source: Path, file: Path) -> bool:
    """Whether `file` is the input `source`, or one of its files under any name."""
    if not source.is_dir():
        return file.samefile(source)
    if is_own_output(file):
        return False
    from rjax.io.folders import list_files

    members = (source / name for name in list_files(source))
    return is_inside(file, source) or any(m.exists() and file.samefile(m) for m in members)


def is_inside(path: Path, folder: Path) -> bool:
    """Whether `path` lies in `folder`, directly or by way of a link."""
    typed = Path(os.path.normpath(path.absolute()))
    return any(place.resolve().is_relative_to(folder.resolve()) for place in (path, *typed.parents))


def is_own_output(path: Path) -> bool:
    """Whether a file is a figure, a model or a list that a command wrote, and so is no input."""
    from PIL import Image

    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"\x89PNG"):
        with Image.open(path) as picture:
            return _FIGURE_MARK.items() <= picture.info.items()
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return "rjax.npy" in archive.namelist()
    return bool(_OWN_TITLES.match(start))


def require_free(option: str, path: Path) -> None:
    """Refuse a default name that is taken. For results that later commands read by name."""
    if not _is_named(option) and os.path.lexists(path):
        raise InputError(
            f"{path} exists; name another file, or this to replace it", **{option: path}
        )
    protect(path)


def named_or_free(option: str, path: Path) -> Path:
    """The path that the user named, or else the first free one after the default."""
    if not _is_named(option):
        return first_free(path)
    protect(path)
    return path


def first_free(path: Path) -> Path:
    """The first of name.png, name-2.png, name-3.png … that does not exist."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    free = next(p for p in itertools.chain([path], numbered) if not os.path.lexists(p))
    if free != path:
        note(f"{path} exists and is kept: writing {free}")
    protect(free)
    return free


def figure_beside(listing: Path) -> Path:
    """Where a list's figure goes. It replaces only the figure of an earlier list of that name."""
    path = listing.with_suffix(".png")
    return path if _is_named("out") and path.is_file() and is_own_output(path) else first_free(path)


def require_outside_inputs(path: Path) -> None:
    """Refuse an output that the next run would read as data."""
    for source in _paths(EXISTING):
        if source.is_dir() and is_inside(path, source):
            raise InputError(f"{path} would become data: write outside the input {source}")


def require_new_folder(folder: Path) -> None:
    """Refuse a folder that holds anything, or that lies in an input."""
    require_outside_inputs(folder)
    if folder.is_file():
        raise InputError(f"{folder} is a file: choose a new folder")
    if not is_vacant(folder):
        raise InputError(f"{folder} is not empty: choose a new folder")
    protect(folder)


def require_suffix(path: Path, *suffixes: str) -> None:
    """Refuse a file of a kind that the command does not write."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in {' or '.join(suffixes)}")


def require_figure(path: Path) -> None:
    """Refuse a figure in an unknown format, or one that would be read as a sample."""
    if path.suffix:
        require_suffix(path, *_FIGURE_SUFFIXES)
        if path.suffix.lower() not in _NEVER_DATA:
            require_outside_inputs(path)


def note(message: str) -> None:
    """Say what is going on, apart from the results."""
    click.echo(message, err=True)


def say_written(*paths: Path | None) -> None:
    """Name the outputs that there are."""
    for path in filter(None, paths):
        click.echo(f"wrote {path}")


def use_cache() -> None:
    """Keep compiled programs between runs, where there is a place for them."""
    import rjax

    try:
        rjax.enable_cache()
    except OSError as error:
        note(f"compiled programs will not be kept: {error}")


def write_text(path: Path, text: str) -> None:
    """Write a text file whole or not at all."""
    protect(path)
    with replacing(path) as temporary:
        temporary.write_text(text, "utf-8", "surrogateescape")


def write_figure(path: Path, figure: "Figure") -> None:
    """Write a figure whole or not at all."""
    protect(path)
    kind = path.suffix[1:].lower() or "png"
    with replacing(path) as temporary:
        figure.savefig(temporary, format=kind, metadata=_FIGURE_MARK if kind == "png" else None)

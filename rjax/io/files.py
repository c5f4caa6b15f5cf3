"""Writing a file or a folder so that it appears whole or not at all."""

import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rjax.core.errors import InputError

PathLike = str | os.PathLike[str]

_STAGING = ".rjax-partial"  # hidden, so no reader takes it for data


@contextmanager
def replacing(path: PathLike, *, like: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` if the block succeeds.

    A file that is replaced keeps its permissions. A new one gets those of the file it is `like`.
    """
    path = Path(path).expanduser().resolve()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder: name a file to write")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a device or a pipe: name a file to write")
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{_STAGING}-{uuid.uuid4().hex}{path.suffix}")
    like = path if path.exists() else like
    mode = None if like is None else stat.S_IMODE(like.stat().st_mode)
    try:
        temporary.touch(0o666 if mode is None else 0o600)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if mode is not None:
            temporary.chmod(mode)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def is_vacant(folder: Path) -> bool:
    """Whether `folder` is absent, or holds nothing but what a killed run left behind."""
    return not folder.exists() or all(entry.name == _STAGING for entry in folder.iterdir())


@contextmanager
def building(folder: PathLike, *, like: Path | None = None) -> Iterator[Path]:
    """Yield a hidden folder, whose contents become the new or empty `folder` if the block succeeds.

    What a killed run leaves behind is hidden, and the next run for the same folder clears it.
    A new folder gets the permissions of the one it is `like`, and is open to its owner.
    """
    from filelock import FileLock, Timeout  # slow to import, for the command line's help

    folder = Path(folder).expanduser().resolve()
    # A folder that exists is filled and not replaced: it may be a mount point, or the current one.
    exists = folder.exists()
    staging = folder / _STAGING if exists else folder.with_name(f"{_STAGING}-{folder.name}")
    contents = staging / "contents"
    staging.mkdir(0o700, parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        try:
            lock = cleanup.enter_context(FileLock(staging / "lock", timeout=0))
        except Timeout:
            raise InputError(f"another process is writing {folder}") from None
        cleanup.callback(shutil.rmtree, staging)
        cleanup.callback(lock.release)  # first, or Windows cannot remove its file
        if not is_vacant(folder):
            raise InputError(f"{folder} is not empty: choose a new folder")
        if contents.exists():
            shutil.rmtree(contents)
        contents.mkdir()
        yield contents
        if exists:
            for entry in list(contents.iterdir()):
                entry.rename(folder / entry.name)
        else:
            if like is not None:
                contents.chmod(like.stat().st_mode | stat.S_IRWXU)
            contents.rename(folder)

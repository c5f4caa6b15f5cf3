"""Models, repair references and stream states as .npz files, with no pickle.

The entry `rjax` is JSON: the format version and a tree of types, whose leaves name the arrays.
"""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

# Importing a type registers its tags.
import rjax.methods
import rjax.restoration.repair
import rjax.stream  # noqa: F401
from rjax.core.errors import InputError
from rjax.core.stored import BY_TAG
from rjax.io.files import PathLike, replacing

FORMAT_VERSION = 2


def save_model(path: PathLike, model: object) -> None:
    """Write a model, a repair reference or a stream state as a .npz file of plain arrays.

    Args:
        path: Exactly the file to write: no suffix is added. If writing fails, a file that was there
            stays whole.
        model: What a method, `fit_repair` or `stream.update` returned.

    Example:
        >>> import rjax
        >>> rjax.save_model("model.npz", rjax.pca2d(rjax.datasets.views(4, 5, 16).data, 3))
    """
    tags = {stored.build: tag for tag, stored in BY_TAG.items()}
    if type(model) not in tags:
        raise TypeError(f"save_model takes a path and then a model, not {type(model).__name__}")
    arrays: dict[str, Any] = {}

    def describe(value: Any, name: str) -> Any:
        if kind := tags.get(type(value)):
            parts = {
                tag: describe(getattr(value, field), f"{name}.{tag}")
                for tag, field in BY_TAG[kind].fields.items()
            }
            return {"type": kind, "fields": parts}
        if value is None or type(value) in (bool, int, float, str, tuple):
            return value
        arrays[name[1:]] = np.asarray(value)
        return {"array": name[1:]}

    header = json.dumps({"format_version": FORMAT_VERSION, "model": describe(model, "")})
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, rjax=np.array(header), **arrays)


def load_model(path: PathLike) -> Any:
    """Read what `save_model` wrote, in this release or an earlier one. Nothing is unpickled.

    Args:
        path: The file.

    Returns:
        The model, reference or stream state. Float64 arrays stay NumPy's while JAX has float64 off,
        so that no digit is lost.

    Example:
        >>> import numpy as np
        >>> import rjax
        >>> rjax.save_model("model.npz", rjax.VectorModel(np.eye(3, 2), np.zeros(3)))
        >>> rjax.load_model("model.npz").basis.shape
        (3, 2)
    """

    def build(entry: Any) -> Any:
        if not isinstance(entry, dict):
            return tuple(entry) if isinstance(entry, list) else entry
        if "array" in entry:
            if (array := arrays.get(entry["array"])) is None:
                raise InputError(f"{path} is not a whole rjax model file: no {entry['array']}")
            held = jax.dtypes.canonicalize_dtype(array.dtype) == array.dtype
            return jax.device_put(array) if held else array
        stored = BY_TAG.get(entry["type"])
        if stored is None or entry["fields"].keys() - stored.fields.keys():
            raise InputError(f"{path} holds a newer {entry['type']}: upgrade rjax to read it")
        parts = {stored.fields[tag]: build(part) for tag, part in entry["fields"].items()}
        return stored.build(**parts)

    tree, arrays = _read(Path(path).expanduser())
    return build(tree)


def _read(path: Path) -> tuple[object, dict[str, np.ndarray]]:
    """A file's tree of types, and its arrays."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            header = json.loads(str(arrays["rjax"]))
            if (version := header["format_version"]) <= FORMAT_VERSION:
                return header["model"], dict(arrays)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a whole rjax model file ({error})") from None
    raise InputError(f"{path} has format version {version}: upgrade rjax to read it")

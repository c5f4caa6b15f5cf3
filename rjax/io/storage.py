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
import rjax.restoration.repair
import rjax.stream  # noqa: F401
from rjax.core.errors import InputError
from rjax.core.stored import BY_TAG
from rjax.io.files import PathLike, replacing

FORMAT_VERSION = 2


def save_model(path: PathLike, model: Any) -> None:
    """Write a model, a repair reference or a stream state to exactly `path`, atomically."""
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
    """Read what `save_model` wrote. Float64 arrays stay NumPy's while JAX has float64 off."""

    def build(entry: Any) -> Any:
        if not isinstance(entry, dict):
            return tuple(entry) if isinstance(entry, list) else entry
        if "array" in entry:
            array = arrays[entry["array"]]
            held = jax.dtypes.canonicalize_dtype(array.dtype) == array.dtype
            return jax.device_put(array) if held else array
        stored = BY_TAG[entry["type"]]
        parts = {stored.fields[tag]: build(part) for tag, part in entry["fields"].items()}
        return stored.build(**parts)

    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            header = json.loads(str(arrays["rjax"]))
            if header["format_version"] <= FORMAT_VERSION:
                return build(header["model"])
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a whole rjax model file ({error})") from None
    raise InputError(
        f"{path} has format version {header['format_version']}: upgrade rjax to read it"
    )

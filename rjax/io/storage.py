"""Models, repair references and stream states as .npz files, with no pickle.

The entry `rjax` is JSON: the format version and a tree of types, whose leaves name the arrays.
"""

import json
import zipfile
import zlib
from dataclasses import fields
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rjax.core.kernels import Kernel
from rjax.core.models import ImageModel, Info, KernelModel, TwoSidedModel, VectorModel
from rjax.io.files import PathLike, replacing
from rjax.solvers.damage_field import Habits
from rjax.solvers.kriging import Kriging
from rjax.stream import StreamState
from rjax.studies.damage import Reference

FORMAT_VERSION = 1
_TYPES = {
    kind.__name__: kind
    for kind in (
        ImageModel,
        VectorModel,
        TwoSidedModel,
        KernelModel,
        Kernel,
        Info,
        Reference,
        Kriging,
        Habits,
        StreamState,
    )
}


def save_model(path: PathLike, model: Any) -> None:
    """Write a model, a repair reference or a stream state to exactly `path`, atomically."""
    if type(model) not in _TYPES.values():
        raise TypeError(f"save_model takes a path and then a model, not {type(model).__name__}")
    arrays: dict[str, Any] = {}

    def describe(value: Any, name: str) -> Any:
        if type(value) in _TYPES.values():
            parts = {
                f.name: describe(getattr(value, f.name), f"{name}.{f.name}") for f in fields(value)
            }
            return {"type": type(value).__name__, "fields": parts}
        if value is None or type(value) in (bool, int, float, str):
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
            return entry
        if "array" in entry:
            array = arrays[entry["array"]]
            held = jax.dtypes.canonicalize_dtype(array.dtype) == array.dtype
            return jax.device_put(array) if held else array
        return _TYPES[entry["type"]](
            **{name: build(part) for name, part in entry["fields"].items()}
        )

    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            header = json.loads(str(arrays["rjax"]))
            if header["format_version"] <= FORMAT_VERSION:
                return build(header["model"])
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a whole rjax model file ({error})") from None
    raise ValueError(
        f"{path} has format version {header['format_version']}: upgrade rjax to read it"
    )

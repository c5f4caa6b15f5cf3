"""A digest of data, options and code, so that stored rows are served only for the same ones.

It is the SHA-256 of what cloudpickle writes. That is a user's functions and classes by value, with
every global and attribute that they refer to, and installed code by name, to which its version is
added here. What cannot be pickled is never taken for the same.
"""

import contextlib
import dis
import functools
import hashlib
import importlib.util
import site
import sys
import sysconfig
import types
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cloudpickle
import jax
import numpy as np

_PACKAGE = Path(__file__).parents[1]
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_EDGES = ("cli", "io", "plots", "report")  # no result depends on them
_WRAPPERS = type(jax.jit(abs)), type(functools.cache(abs))


def fingerprint(*things: object) -> str:
    """Equal across processes for equal things."""
    digest = hashlib.sha256(own_code())
    try:
        with contextlib.ExitStack() as registrations:
            _Pickler(digest.update, registrations).dump(things)
    except Exception:  # in doubt, refit
        return uuid.uuid4().hex
    return digest.hexdigest()


@functools.cache
def own_code() -> bytes:
    """A digest of the source that computes results, and of what runs it."""
    digest = hashlib.sha256(f"{sys.version_info[:2]} {jax.__version__} {np.__version__}".encode())
    for path in sorted(_PACKAGE.rglob("*.py")):
        if path.relative_to(_PACKAGE).with_suffix("").parts[0] not in _EDGES:
            digest.update(path.read_bytes())
    return digest.digest()


class _Pickler(cloudpickle.Pickler):
    """Leaves out what differs between processes, such as file names and the order of a set."""

    def __init__(self, write: Callable[[Any], None], registrations: contextlib.ExitStack) -> None:
        super().__init__(types.SimpleNamespace(write=write))
        self._write, self._registrations = write, registrations

    def persistent_id(self, thing: Any) -> Any:
        if type(thing) is str:  # whether equal texts are one object is no matter
            return thing.encode(errors="surrogatepass")
        if type(thing) in (set, frozenset):
            return sorted(map(fingerprint, thing))
        if isinstance(thing, types.CodeType):
            bare = thing.replace(co_filename="", co_firstlineno=1, co_linetable=b"", co_consts=())
            return fingerprint(cloudpickle.dumps(bare), thing.co_consts, list(_imported(thing)))
        if isinstance(thing, jax.Array):
            is_key = jax.dtypes.issubdtype(thing.dtype, jax.dtypes.prng_key)
            return [np.asarray(jax.random.key_data(thing) if is_key else thing)]
        return None

    def reducer_override(self, thing: Any) -> Any:
        if _is_wrapper(thing):
            own = vars(thing) if isinstance(thing, types.FunctionType) else {}
            return _holding(thing.__wrapped__, own)
        if not isinstance(thing, types.FunctionType | type | types.ModuleType):
            return super().reducer_override(thing)
        is_module = isinstance(thing, types.ModuleType)
        name = thing.__name__ if is_module else thing.__module__ or "__main__"
        if (version := _version(name)) is not None:
            self._write(version.encode())
        elif isinstance(thing, type):  # cloudpickle would add a random number
            skipped = ("__dict__", "__weakref__", "_abc_impl", "__slotnames__", "__firstlineno__")
            parts = [item for item in vars(thing).items() if item[0] not in skipped]
            return _holding(thing.__bases__, parts)
        elif name in sys.modules and name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            self._registrations.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        reduced = super().reducer_override(thing)
        if isinstance(thing, types.FunctionType) and reduced is not NotImplemented:
            reduced[2][1].pop("_cloudpickle_submodules", None)  # whichever are loaded by now
        return reduced


def _holding(*parts: object) -> tuple[object, ...]:
    """Pickle's recipe for a list. Its items come last, so they may refer back to their owner."""
    return list, (), None, iter(parts)


def _is_wrapper(thing: Any) -> bool:
    """Whether this is a `jit`, a cache or rjax's own wrapper, and so acts as what it wraps."""
    if isinstance(thing, types.FunctionType):
        is_ours = Path(thing.__code__.co_filename).is_relative_to(_PACKAGE)
        return is_ours and hasattr(thing, "__wrapped__") and _version(thing.__module__) is None
    return isinstance(thing, _WRAPPERS)


def _imported(code: types.CodeType) -> Iterator[object]:
    """The source or version of each package that this code imports as it runs."""
    for step in dis.get_instructions(code):
        if step.opname == "IMPORT_NAME":
            spec = importlib.util.find_spec(step.argval.partition(".")[0])
            if spec is None or spec.origin is None:
                raise ImportError(step.argval)
            origin = Path(spec.origin)
            if spec.name == "rjax" or not spec.has_location:
                yield spec.name
            elif origin.name == "__init__.py" and not spec.origin.startswith(_INSTALLED):
                yield [path.read_bytes() for path in sorted(origin.parent.rglob("*.py"))]
            else:
                yield (
                    origin.read_bytes(),
                    origin.stat().st_mtime * spec.origin.startswith(_INSTALLED),
                )


def _version(module: str) -> str | None:
    """The version of installed code, or None for a user's own."""
    name = module.partition(".")[0]
    if name == "rjax" or (name in sys.stdlib_module_names and name != "__main__"):
        return name
    top = sys.modules.get(name)
    file = getattr(top, "__file__", None) or next(iter(getattr(top, "__path__", [])), "")
    if name == "__main__" or not file.startswith(_INSTALLED):
        return None
    return str(getattr(top, "__version__", None) or Path(file).stat().st_mtime)

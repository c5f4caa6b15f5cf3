"""A digest of data, options and code, so that stored rows are served only for the same ones."""

import dis
import functools
import hashlib
import importlib.util
import pickle
import sys
import sysconfig
import types
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

_PACKAGE = Path(__file__).parents[1]
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def fingerprint(*things: Any) -> str:
    """Equal across processes for equal things. A user's code counts with all that it refers to."""
    digest = hashlib.sha256()
    for part in _parts(things, {}):
        content = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(len(content).to_bytes(8) + content)
    return digest.hexdigest()


@functools.cache
def own_code() -> str:
    """The fingerprint of the source that computes results, and of JAX."""
    sources = sorted(p for p in _PACKAGE.rglob("*.py") if p.parent.name != "cli")
    return fingerprint(jax.__version__, [path.read_bytes() for path in sources])


def _parts(thing: Any, within: dict[int, Any]) -> Iterator[str | bytes]:
    if thing is None or isinstance(thing, bool | int | float | complex | str | bytes | np.generic):
        yield thing if isinstance(thing, bytes) else repr(thing)
    elif isinstance(thing, jax.Array) and jax.dtypes.issubdtype(thing.dtype, jax.dtypes.prng_key):
        yield np.asarray(jax.random.key_data(thing)).tobytes()
    elif isinstance(thing, np.ndarray | jax.Array) and thing.dtype != object:
        yield from (f"{thing.dtype}{thing.shape}", np.asarray(thing).tobytes())
    elif id(thing) in within:
        yield f"seen {list(within).index(id(thing))}"
    else:
        within[id(thing)] = thing
        contents = _contents(thing)
        yield f"{type(thing).__name__} of {len(contents)}"
        for item in contents:
            yield from _parts(item, within)
        if isinstance(thing, list | tuple | Mapping):  # whether two of these are one is no matter
            del within[id(thing)]


def _contents(thing: Any) -> list[Any]:
    if isinstance(thing, list | tuple):
        return list(thing)
    if isinstance(thing, Mapping):
        return [part for item in thing.items() for part in item]
    if isinstance(thing, set | frozenset):
        return sorted(map(fingerprint, thing))
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, types.MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, property):
        return [thing.fget]
    if isinstance(thing, types.CodeType):
        return [thing.co_code, thing.co_consts, thing.co_names]
    if isinstance(thing, types.ModuleType):
        return [thing.__name__, _version(thing.__name__)]
    if isinstance(thing, types.FunctionType):
        return _function(thing)
    if isinstance(thing, type):
        if (version := _version(thing.__module__)) is not None:
            return [thing.__module__, thing.__qualname__, version]
        return [
            thing.__bases__,
            {n: v for n, v in vars(thing).items() if callable(v) or n[:1] != "_"},
        ]
    if hasattr(thing, "__wrapped__"):
        return [thing.__wrapped__]
    if hasattr(thing, "__dict__") and _version(type(thing).__module__) is None:
        return [type(thing), vars(thing)]
    try:
        return [pickle.dumps(thing)]
    except Exception:  # what cannot be read is never taken for the same
        return [uuid.uuid4().hex]


def _function(function: types.FunctionType) -> list[Any]:
    home = function.__globals__.get("__name__", "")
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    if (version := _version(home)) is not None:
        return [
            home,
            function.__qualname__,
            version,
            cells if "<locals>" in function.__code__.co_qualname else [],
        ]
    steps = list(_instructions(function.__code__))
    names = sorted({step.argval for step in steps if step.opcode in dis.hasname})
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    modules = [m for m in (*used.values(), *cells) if isinstance(m, types.ModuleType)]
    for module in modules:  # grows as submodules turn up
        if _version(module.__name__) is None:
            found = {f"{module.__name__}.{n}": vars(module)[n] for n in names if n in vars(module)}
            used |= found
            modules += [
                m for m in found.values() if isinstance(m, types.ModuleType) and m not in modules
            ]
    imported = [_imported(step.argval) for step in steps if step.opname == "IMPORT_NAME"]
    return [
        function.__code__,
        function.__defaults__,
        function.__kwdefaults__,
        cells,
        used,
        imported,
    ]


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _imported(name: str) -> Any:
    """The source of a module that a function imports as it runs, or of its whole package."""
    spec = importlib.util.find_spec(name.partition(".")[0]) if name else None
    if spec is None or not spec.has_location or spec.origin is None:
        return name if spec is not None and spec.origin else uuid.uuid4().hex
    origin = Path(spec.origin)
    whole = origin.name == "__init__.py" and not spec.origin.startswith(_INSTALLED)
    return [
        path.read_bytes() for path in (sorted(origin.parent.rglob("*.py")) if whole else [origin])
    ]


def _version(module: str) -> str | None:
    """The version of installed code, or None for a user's own."""
    name = module.partition(".")[0]
    top = sys.modules.get(name)
    if name == "rjax":
        return own_code()
    if name in sys.stdlib_module_names and name != "__main__":
        return sys.version
    if name != "__main__" and str(getattr(top, "__file__", "")).startswith(_INSTALLED):
        return str(getattr(top, "__version__", None) or Path(str(top.__file__)).stat().st_mtime)  # type: ignore[union-attr]
    return None

"""What a sweep's arguments spell out: its methods with their options, its draws and its fits."""

import functools
import hashlib
import inspect
import itertools
import math
import numbers
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from rjax.core import checks
from rjax.core.contract import Traits, traits
from rjax.core.errors import InputError
from rjax.methods import METHODS
from rjax.methods.two_sided import two_sided
from rjax.noise import Noise
from rjax.sweeps import columns
from rjax.sweeps.columns import Row
from rjax.sweeps.data import Data
from rjax.sweeps.splits import Rule, splits
from rjax.sweeps.trials import Draw, NoiseOn

K = int | tuple[int, int]
Function = Callable[..., object]
Entry = str | Function | tuple[str | Function, Mapping[str, object]]
Methods = Entry | Sequence[Entry] | Mapping[str, Entry]
Digest = Callable[..., str]

RAW = "raw"  # the baseline whose features are the samples themselves
AUTO = "auto"


class Variant(NamedTuple):
    """A function with all its options fixed, but for the numbers in `grid`, which can be vmapped.

    Attributes:
        name: Equal only for equal code and options.
        function: None for the raw baseline.
        cells: The fixed options as the table shows them.
        supplied: Which of `key` and `labels` the sweep passes to it.
        explores: Whether the explorer chooses its S.
    """

    name: str
    function: Function | None
    options: dict[str, Any]
    cells: Row
    grid: list[dict[str, float]]
    supplied: tuple[str, ...]
    explores: bool
    traits: Traits


class Method(NamedTuple):
    """An entry of `methods`, with or without repair. `varied` names its options with a choice."""

    cells: Row
    repair: bool
    sizes: list[K]
    variants: list[Variant]
    varied: list[str]


class Fit(NamedTuple):
    """One fit, which serves each k in `sizes`. `cells` are its rows' settings, but for k."""

    name: str
    method: Method
    variant: Variant
    numbers: dict[str, float]
    sizes: list[K]
    draw: Draw
    cells: Row


def methods_of(
    given: Methods, k: object, repair: object, digest: Digest, *, timed: bool
) -> list[Method]:
    """Expand `methods`. A fit that is `timed` serves only its own k."""
    entries = {name: _entry(entry) for name, entry in _named(given).items()}
    takes_pairs = all(_is_two_sided(f) for f, _ in entries.values() if f is not None)
    found = []
    for name, (function, options) in entries.items():
        own_k = options.pop("k", None)
        sizes = _sizes(k, takes_pairs) if own_k is None else _sizes(own_k, _is_two_sided(function))
        repairs = dict.fromkeys(map(bool, _values("repair", options.pop("repair", repair))))
        lists = {option: _values(option, value) for option, value in options.items()}
        variants = _variants(function, lists, digest, timed)
        varied = [option for option, values in lists.items() if len(values) > 1]
        found += [Method({"method": name}, flag, sizes, variants, varied) for flag in repairs]
    if any(method.repair for method in found):
        return [m._replace(cells=m.cells | {"repair": m.repair}) for m in found]
    return found


def draws_of(
    data: Data,
    rules: list[Rule],
    noise: Noise | Mapping[str, Noise | None] | None,
    noise_on: NoiseOn,
    seeds: list[int],
    digest: Digest,
) -> list[Draw]:
    """Every trial of one data set."""
    noises = dict(noise) if isinstance(noise, Mapping) else {None: noise}
    if not noises or not all(each is None or callable(each) for each in noises.values()):
        raise InputError("noise must be a function f(key, images), or a dict of them by name")
    contents, draws = digest(data, noise_on), []
    noise_digests = {name: digest(function) for name, function in noises.items()}
    for noise_name, rule, seed in itertools.product(noises, rules, seeds):
        folds = splits(rule, data, seed)
        for fold, split in enumerate(folds):
            if noise_on == "test" and len(split.test) == 0:
                raise InputError("noise_on='test' needs test samples", train_fraction=0.5)
            shown = {"dataset": data.name, "noise": _cell(noise_name), "seed": seed}
            shown |= {rule.name: rule.value} if rule.name in columns.CONDITIONS else {}
            shown |= {"fold": fold} if len(folds) > 1 else {}
            cells = {name: cell for name, cell in shown.items() if cell is not None}
            name = digest(contents, noise_digests[noise_name], cells, split)
            draws.append(Draw(name, cells, data, split, noises[noise_name], noise_on, seed, fold))
    return draws


def fits_of(method: Method, draws: list[Draw]) -> list[Fit]:
    """A method's fits with every option, k and draw, in the order of the table."""
    fits = []
    for variant in method.variants:
        whole = variant.traits.nested and all(isinstance(k, int) for k in method.sizes)
        groups = [method.sizes] if whole else [[k] for k in method.sizes]
        for sizes, draw, values in itertools.product(groups, draws, variant.grid):
            shown = {columns.of_option(option): value for option, value in values.items()}
            cells = method.cells | variant.cells | shown
            name = name_of(variant.name, cells, sizes, draw.name)
            fits.append(Fit(name, method, variant, values, sizes, draw, cells))
    return fits


def name_of(*parts: object) -> str:
    """A name for what these digests, numbers and texts describe."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def k_cell(k: K) -> int | str:
    """A number of components as the table shows it: 5, or "5x3" for a pair."""
    return k if isinstance(k, int) else "{}x{}".format(*k)


def _named(given: Any) -> dict[str, Entry]:
    if isinstance(given, str) or callable(given) or _has_options(given):
        given = [given]
    if not isinstance(given, Mapping):
        listed = list(given)
        functions = (entry[0] if _has_options(entry) else entry for entry in listed)
        names = (f if isinstance(f, str) else getattr(f, "__name__", "") for f in functions)
        given = dict(zip(names, listed, strict=True))
        if len(given) < len(listed) or "" in given:
            raise InputError("give methods as a dict, so that each has a name of its own")
    if not given:
        raise InputError("methods must name at least one method")
    return {str(name): entry for name, entry in given.items()}


def _has_options(entry: object) -> bool:
    return isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[1], Mapping)


def _entry(entry: Any) -> tuple[Function | None, dict[str, Any]]:
    function, options = entry if _has_options(entry) else (entry, {})
    if not callable(function):
        function = METHODS.get(checks.choice(function, "a method", [*METHODS, RAW]))
    bound = getattr(function, "keywords", {})
    return function, {name: AUTO for name in bound if _is_auto(bound[name])} | dict(options)


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == AUTO


def _is_two_sided(function: Function | None) -> bool:
    return isinstance(function, functools.partial) and function.func is two_sided


def _sizes(k: Any, takes_pairs: bool) -> list[K]:
    """Sorted numbers of components. Where only pairs make sense, `k=(5, 3)` is one pair."""
    if isinstance(k, np.ndarray | jax.Array):
        k = k.tolist()
    is_pair = takes_pairs and isinstance(k, tuple) and len(k) == 2 and np.ndim(k[0]) == 0
    sizes: set[K] = set()
    for size in k if isinstance(k, Iterable) and not is_pair and not isinstance(k, str) else [k]:
        if np.ndim(size) == 0:
            sizes.add(checks.count(size, "k"))
        elif np.shape(size) == (2,):
            sizes.add((checks.count(size[0], "k"), checks.count(size[1], "k")))
        else:
            raise InputError(f"each k must be a number, or a pair for two_sided, not {size!r}")
    if not sizes:
        raise InputError("k must hold at least one value")
    return sorted(sizes, key=lambda size: (math.prod(np.atleast_1d(size)), str(size)))


def _variants(
    function: Function | None, lists: dict[str, list[Any]], digest: Digest, timed: bool
) -> list[Variant]:
    if function is None:
        if lists:
            raise InputError(f"the raw baseline has no options, but got {', '.join(lists)}")
        return [Variant(digest(RAW), None, {}, {}, [{}], (), False, Traits(nested=True))]
    continuous = {name: values for name, values in lists.items() if _is_continuous(name, values)}
    fixed = {name: _with_cells(v) for name, v in lists.items() if name not in continuous}
    grid = _product({name: map(_cell, values) for name, values in continuous.items()})
    variants = []
    for choice in _product(fixed):
        options = {name: value for name, (value, _) in choice.items()}
        cells = {columns.of_option(name): cell for name, (_, cell) in choice.items()}
        supplied = tuple(name for name in ("key", "labels") if _wants(function, options, name))
        explores = _is_auto(options.get("s")) and _fits_gc2dpca(function)
        promises = Traits() if explores else traits(function)
        promises = promises._replace(nested=promises.nested and not timed)
        name = digest(function, options, promises)
        variants.append(Variant(name, function, options, cells, grid, supplied, explores, promises))
    return variants


def _wants(function: Function, options: dict[str, Any], name: str) -> bool:
    if name in options:
        return _is_auto(options[name])
    parameter = inspect.signature(function).parameters.get(name)
    return parameter is not None and parameter.default is parameter.empty


def _fits_gc2dpca(function: Function) -> bool:
    inner = (function.func, *function.args) if isinstance(function, functools.partial) else ()
    return any(part is METHODS["gc2dpca"] for part in (function, *inner))


def _values(name: str, value: Any) -> list[Any]:
    """The values to try, each once."""
    if isinstance(value, np.ndarray | jax.Array) and value.ndim == 1:
        value = value.tolist()
    values = list(value) if isinstance(value, list | tuple | range) else [value]
    if not values:
        raise InputError(f"the option {name} has no values to try")
    return list({v if isinstance(v, numbers.Real | str) else id(v): v for v in values}.values())


def _is_continuous(name: str, values: list[Any]) -> bool:
    real = all(
        isinstance(v, numbers.Real) and not isinstance(v, bool) and math.isfinite(v) for v in values
    )
    fractional = name == "s" or any(isinstance(v, float | np.floating) for v in values)
    return real and fractional and len(values) > 1


def _with_cells(values: list[Any]) -> list[tuple[Any, Any]]:
    """Each value with its cell. Values that would look alike, such as lambdas, are numbered."""
    cells = [_cell(value) for value in values]
    counts = Counter(cells)
    return [
        (value, cell if counts[cell] == 1 else f"{cell} {number}")
        for number, (value, cell) in enumerate(zip(values, cells, strict=True), 1)
    ]


def _cell(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return getattr(value, "__name__", str(value))


def _product(lists: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]

"""What a sweep's `methods` argument spells out."""

import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from rjax.core import checks
from rjax.core.errors import InputError
from rjax.core.models import Model
from rjax.methods import METHODS


class Variant(NamedTuple):
    """A method with all its options fixed, but for the numbers in `grid`, which are vmapped."""

    name: str
    function: Callable[..., Model]
    options: dict[str, Any]
    grid: list[dict[str, float]]
    repair: bool


def variants(methods: Any, repair: Any) -> list[Variant]:
    """Expand `methods`. A list among a method's options is a list of values to try."""
    if isinstance(methods, str) or callable(methods):
        methods = [methods]
    if not isinstance(methods, Mapping):
        listed = list(methods)
        methods = {m if isinstance(m, str) else getattr(m, "__name__", ""): m for m in listed}
        if len(methods) < len(listed) or "" in methods:
            raise InputError("give methods as a dict, so that each has a name of its own")
    if not methods:
        raise InputError("methods must name at least one method")
    found = []
    for name, entry in methods.items():
        function, options = entry if isinstance(entry, tuple) else (entry, {})
        if not callable(function):
            function = METHODS[checks.choice(function, "a method", METHODS)]
        lists = {key: _values(key, value) for key, value in {"repair": repair, **options}.items()}
        continuous = {key: values for key, values in lists.items() if _is_continuous(key, values)}
        for fixed in _product({key: v for key, v in lists.items() if key not in continuous}):
            repaired = bool(fixed.pop("repair"))
            found.append(Variant(str(name), function, fixed, _product(continuous), repaired))
    return found


def _values(name: str, value: Any) -> list[Any]:
    is_array = isinstance(value, np.ndarray | jax.Array) and value.ndim == 1
    values = (
        value.tolist()
        if is_array
        else list(value)
        if isinstance(value, list | tuple | range)
        else [value]
    )
    if not values:
        raise InputError(f"the option {name} has no values to try")
    return values


def _is_continuous(name: str, values: list[Any]) -> bool:
    real = all(
        isinstance(v, numbers.Real) and not isinstance(v, bool) and math.isfinite(v) for v in values
    )
    return (
        real
        and len(values) > 1
        and (name == "s" or any(isinstance(v, float | np.floating) for v in values))
    )


def _product(lists: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]

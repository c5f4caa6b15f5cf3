"""Naming a method and its options."""

import json
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from rjax.core.errors import InputError

if TYPE_CHECKING:
    from rjax.core.models import Model


def settings(pairs: Collection[str]) -> dict[str, object]:
    """NAME=VALUE pairs, with numbers, lists and true or false read as such."""

    def value(text: str) -> object:
        try:
            return json.loads("Infinity" if text == "inf" else text.lower())
        except json.JSONDecodeError:
            return text

    for pair in pairs:
        if "=" not in pair:
            raise InputError(f"an option is NAME=VALUE, not {pair!r}")
    return {
        name.replace("-", "_"): value(text) for name, _, text in (p.partition("=") for p in pairs)
    }


def method_named(name: str, options: Collection[str]) -> Callable[..., "Model"]:
    """The method of this name, which must take these options."""
    from rjax.core.checks import choice
    from rjax.core.contract import option_defaults
    from rjax.methods import METHODS

    method = METHODS[choice(name, "--method", METHODS)]
    known = option_defaults(method)
    if unknown := [option for option in options if option not in known]:
        raise InputError(f"{name} has no option {unknown[0]}; it takes {', '.join(known)}")
    return method

"""The tags under which types and their fields are saved.

Tags are part of the file format. They stay as they are when a class or a field gets another name.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

Builder = TypeVar("Builder", bound=Callable[..., object])


class Stored(NamedTuple):
    """What builds a saved value, and the keyword that each of its fields' tags goes to."""

    build: Callable[..., object]
    fields: dict[str, str]


BY_TAG: dict[str, Stored] = {}


def stored(tag: str, fields: str, /, **renamed: str) -> Callable[[Builder], Builder]:
    """Give a dataclass its tag, and its `fields` theirs. `renamed` maps a tag to today's name.

    On a function, this declares the migration of a type that is no longer written.
    """

    def register(build: Builder) -> Builder:
        BY_TAG[tag] = Stored(build, {name: renamed.get(name, name) for name in fields.split()})
        return build

    return register

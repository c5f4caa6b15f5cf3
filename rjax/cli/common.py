"""What the commands share: reading DATA, parsing options, and reporting mistakes."""

import functools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from rjax.cli.outputs import EXISTING as EXISTING
from rjax.cli.outputs import NEW_FILE as NEW_FILE
from rjax.cli.outputs import NEW_FOLDER as NEW_FOLDER
from rjax.cli.outputs import note as note
from rjax.cli.outputs import protect as protect
from rjax.cli.outputs import protect_options
from rjax.cli.outputs import write_figure as write_figure
from rjax.cli.outputs import write_text as write_text
from rjax.core.errors import InputError

CHUNK_BYTES = 2**25


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)[x,](\d+)", text)):
        raise ValueError(f"{text!r} is not HxW, such as 112x92")
    return int(match[1]), int(match[2])


_READING = {
    "labels": {
        "metavar": "WHERE",
        "help": "A column, an array, a pattern in file names, or 'none'.",
    },
    "resize": {"type": _size, "metavar": "HxW", "help": "Bring all pictures to this size."},
    "skip_bad": {"is_flag": True, "help": "Leave out unreadable and odd-sized pictures."},
    "variable": {"metavar": "NAME", "help": "The array of samples in a .mat or .npz file."},
    "sample_axis": {"type": int, "help": "The axis that its samples lie along."},
    "image_shape": {"type": _size, "metavar": "HxW", "help": "The shape of flattened images."},
    "header": {"default": None, "help": "Whether a table starts with titles."},
    "decimal": {"type": click.Choice([".", ","]), "help": "A table's decimal mark."},
}


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `load_data`'s options, and in their place a function `load(**options)`."""

    @functools.wraps(command)
    def run(data: Path, **options: Any) -> None:
        reading = {name: options.pop(name) for name in _READING}
        reading["labels"] = False if reading["labels"] == "none" else reading["labels"]
        protect_options()

        def load(**more: Any) -> Any:
            import jax

            from rjax.io.loading import float_type, load_data

            dataset = load_data(data, **reading | more)
            if float_type(dataset.data).__name__ == "float64":
                click.get_current_context().with_resource(jax.enable_x64(True))
            return dataset

        command(load, **options)

    for name, settings in reversed(_READING.items()):
        flag = "--header/--no-header" if name == "header" else "--" + name.replace("_", "-")
        run = click.option(flag, **settings)(run)  # type: ignore[arg-type, assignment]
    return run


def settings(pairs: tuple[str, ...]) -> dict[str, Any]:
    """NAME=VALUE pairs, with numbers and true or false read as such."""

    def value(text: str) -> Any:
        try:
            return json.loads("Infinity" if text == "inf" else text.lower())
        except ValueError:
            return text

    for pair in pairs:
        if "=" not in pair:
            raise InputError(f"an option is NAME=VALUE, not {pair!r}")
    return {
        name.replace("-", "_"): value(text) for name, _, text in (p.partition("=") for p in pairs)
    }


def method_named(name: str, options: dict[str, Any]) -> Callable[..., Any]:
    """The method of this name, which must take these options."""
    from rjax.core.checks import choice
    from rjax.core.contract import option_defaults
    from rjax.methods import METHODS

    method = METHODS[choice(name, "--method", METHODS)]
    known = option_defaults(method)
    for option in options.keys() - known.keys():
        raise InputError(f"{name} has no option {option}; it takes {', '.join(known)}")
    return method


def chunks(dataset: Any, doing: str) -> Iterator[tuple[int, Any]]:
    """The samples a few at a time, as floats, each lot with its first index. Shows progress."""
    import math

    import numpy as np
    from tqdm import tqdm

    from rjax.io.loading import float_type

    data = dataset.data
    size = max(1, CHUNK_BYTES // (4 * math.prod(data.shape[1:])))
    with tqdm(desc=doing, total=len(data), unit="sample", delay=1, leave=False) as bar:
        for first in range(0, len(data), size):
            chunk = np.asarray(data[first : first + size], float_type(data))
            if not (valid := np.isfinite(chunk).reshape(len(chunk), -1).all(1)).all():
                raise InputError(
                    f"sample {dataset.names[first + valid.argmin()]} holds NaN or infinity"
                )
            yield first, chunk
            bar.update(len(chunk))

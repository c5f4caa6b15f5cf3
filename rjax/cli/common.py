"""What the commands share: reading DATA, parsing options, and reporting mistakes."""

import functools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

EXISTING = click.Path(exists=True, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
NEW_FOLDER = click.Path(file_okay=False, path_type=Path)
CHUNK_BYTES = 2**25
_AS_FLAGS = {
    "skip_bad=True": "--skip-bad",
    "resize=(h, w)": "--resize HxW",
    "labels=False": "--labels none",
    "header=True": "--header",
    "resize or lazy": "--resize HxW",
    "sample_axis=": "--sample-axis ",
    "image_shape=": "--image-shape ",
    "labels=": "--labels ",
    "variable=": "--variable ",
    "decimal=": "--decimal ",
}


class Commands(click.Group):
    """A group that ends a user's mistake with one line."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            error.ctx = None  # leaves out the usage text
            raise
        except (ValueError, OSError, MemoryError) as error:
            message = " ".join(str(error).split())
            for python, flag in _AS_FLAGS.items():
                message = message.replace(python, flag)
            raise click.ClickException(message) from None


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
        refuse_to_overwrite(data, *(options.get(name) for name in ("out", "plot")))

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


def refuse_to_overwrite(source: Path, *outputs: Path | None) -> None:
    """No output may be an input, or a file that is already in an input folder."""
    for output in outputs:
        if output is not None and output.exists():
            inside = output.resolve().is_relative_to(source.resolve()) and output.suffix not in (
                ".npz",
                ".csv",
                "",
            )
            if inside or output.samefile(source):
                raise ValueError(f"{output} is part of the input: choose another place to write")


def settings(pairs: tuple[str, ...]) -> dict[str, Any]:
    """NAME=VALUE pairs, with numbers and true or false read as such."""

    def value(text: str) -> Any:
        try:
            return json.loads("Infinity" if text == "inf" else text.lower())
        except ValueError:
            return text

    for pair in pairs:
        if "=" not in pair:
            raise ValueError(f"an option is NAME=VALUE, not {pair!r}")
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
        raise ValueError(f"{name} has no option {option}; it takes {', '.join(known)}")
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
                raise ValueError(
                    f"sample {dataset.names[first + valid.argmin()]} holds NaN or infinity"
                )
            yield first, chunk
            bar.update(len(chunk))


def note(message: str) -> None:
    """Say what is going on, apart from the results."""
    click.echo(message, err=True)


def write_text(path: Path, text: str) -> None:
    """Write a text file whole or not at all."""
    from rjax.io.files import replacing

    with replacing(path) as temporary:
        temporary.write_text(text, "utf-8", "surrogateescape")


def write_figure(path: Path, figure: Any) -> None:
    """Write a figure whole or not at all."""
    from rjax.io.files import replacing

    with replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:] or "png")

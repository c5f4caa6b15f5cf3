"""Reading DATA: `load_data`'s options as flags, and the samples a few at a time."""

import csv
import functools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rjax.cli.outputs import note, protect_options, use_cache
from rjax.core.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from rjax.io.dataset import Dataset

Load = Callable[..., "Dataset"]

CHUNK_BYTES = 2**25
_LISTED = 30  # names in one message: all of most tables' columns, and not all of a folder's files


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)[x,](\d+)", text)):
        raise click.BadParameter(f"{text!r} is not HxW, such as 112x92")
    return int(match[1]), int(match[2])


def _or_none(parse: Callable[[str], object]) -> Callable[[str], object]:
    return lambda text: False if text == "none" else parse(text)


def _joined(_: click.Context, __: click.Parameter, lists: tuple[str, ...]) -> list[str] | None:
    return [item for row in csv.reader(lists, skipinitialspace=True) for item in row] or None


_LIST = {"metavar": "A,B", "multiple": True, "callback": _joined}
_OPTIONS: dict[str, dict[str, Any]] = {
    "labels": {
        "type": _or_none(str),
        "metavar": "WHERE",
        "help": "A column, an array, a pattern in file names, or 'none'.",
    },
    "columns": _LIST | {"help": "The columns of a table to use."},
    "drop": _LIST | {"help": "The columns to leave out."},
    "missing": _LIST | {"help": "More texts that mean a gap."},
    "header": {"default": None, "help": "Whether a table starts with titles."},
    "decimal": {"type": click.Choice([".", ","]), "help": "A table's decimal mark."},
    "encoding": {"metavar": "NAME", "help": "A table's text encoding."},
    "sheet": {"metavar": "NAME", "help": "The sheet of a workbook."},
    "variable": {"metavar": "NAME", "help": "The array of samples in a .mat or .npz file."},
    "sample_axis": {"type": int, "help": "The axis that its samples lie along."},
    "image_shape": {
        "type": _or_none(_size),
        "metavar": "HxW",
        "help": "The shape of flattened images, or 'none' for a table.",
    },
    "resize": {"type": _size, "metavar": "HxW", "help": "Bring all pictures to this size."},
    "frame_step": {"type": int, "metavar": "N", "help": "Take every Nth frame."},
    "skip_bad": {"is_flag": True, "help": "Leave out unreadable and odd-sized pictures."},
}


class Command(click.Command):
    """A command whose help lists the reading options apart from its own."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = [p for p in self.get_params(ctx) if isinstance(p, click.Option)]
        for title, reading in (("Options", False), ("Reading DATA", True)):
            options = (p for p in flags if (p.name in _OPTIONS) == reading)
            with formatter.section(title):
                formatter.write_dl([row for p in options if (row := p.get_help_record(ctx))])


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `load_data`'s options, and in their place a function `load(**options)`.

    From `load` to the command's end, JAX works in the data's precision. `load(titles=...)` gives a
    table with the columns that a model was fitted to. `load(labelled=False)` asks nothing about
    the classes in a folder.
    """

    @functools.wraps(command)
    def run(data: Path, **options: Any) -> None:
        chosen = {name: value for name in _OPTIONS if (value := options.pop(name)) is not None}
        protect_options()
        use_cache()

        def load(
            path: Path = data,
            *,
            titles: Sequence[str] | None = None,
            labelled: bool = True,
            **more: Any,
        ) -> "Dataset":
            import rjax
            from rjax.core.precision import precision_of

            more |= {"labels": False} if path.is_dir() and not labelled else {}
            dataset = _with_titles(functools.partial(rjax.load_data, path, **more | chosen), titles)
            _say_what_was_set_aside(dataset)
            click.get_current_context().with_resource(precision_of(dataset.data.dtype))
            return dataset

        command(load, **options)

    for name, settings in reversed(_OPTIONS.items()):
        flag = "--header/--no-header" if name == "header" else "--" + name.replace("_", "-")
        run = click.option(flag, **settings)(run)  # type: ignore[assignment]
    return run


def given(name: str) -> Any:
    """The value of one of the running command's parameters."""
    return click.get_current_context().params[name]


def _with_titles(load: Load, titles: Sequence[str] | None) -> "Dataset":
    dataset = load()
    if titles is None or dataset.columns == list(titles):
        return dataset
    if dataset.columns is None:
        note(f"the data has no titles: taking its columns to be {listing(titles)}")
        return dataset
    if len(set(titles)) < len(titles):
        raise InputError(f"some titles repeat, so the columns must be exactly {', '.join(titles)}")
    ordered = load(columns=list(titles), drop=())
    # A title such as "3" would otherwise be taken for an index.
    for title, found in zip(titles, ordered.columns or (), strict=False):
        if title.casefold() != found.casefold():
            raise InputError(f"there is no column {title!r}, which the model was fitted to")
    return ordered


def _say_what_was_set_aside(dataset: "Dataset") -> None:
    by_reason = defaultdict(list)
    for what, why in dataset.set_aside.items():
        by_reason[why].append(what)
    for why, things in by_reason.items():
        note(f"set aside ({why}): {listing(things)}")
    for text in dataset.notes:
        note(text)


def listing(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(names[:_LISTED]) + more


def cell_name(dataset: "Dataset", row: int, column: int) -> str:
    """A cell of a table, by its row's name, its line in the file and its column's title."""
    from rjax.io.dataset import Cells

    title = dataset.columns[column] if dataset.columns else f"column {column}"
    line = f" (line {dataset.source.rows[row] + 1})" if isinstance(dataset.source, Cells) else ""
    return f"row {dataset.names[row]}{line}, {title}"


def floats(dataset: "Dataset", samples: slice = slice(None)) -> "np.ndarray":
    """Samples for a command that cannot take gaps."""
    import numpy as np

    from rjax.io.loading import float_type

    values = np.asarray(dataset.data[samples], float_type(dataset.data))
    if math.isfinite(values.min()) and math.isfinite(values.max()):
        return values
    index = np.unravel_index(np.isfinite(values).argmin(), values.shape)
    row = (samples.start or 0) + int(index[0])
    place = (
        cell_name(dataset, row, int(index[1]))
        if values.ndim == 2
        else f"image {dataset.names[row]}"
    )
    if np.isinf(values[index]):
        raise InputError(f"{place} holds infinity")
    remedy = "fill the gaps with `rjax repair` first"
    titles = dataset.columns or []
    gapped = [title for j, title in enumerate(titles) if np.isnan(values[:, j]).any()]
    if not 0 < len(gapped) <= min(len(titles) / 2, _LISTED):
        raise InputError(f"{place} has a gap: {remedy}")
    raise InputError(f"{place} has a gap; {remedy}, or leave out their columns", drop=gapped)


def chunk_length(dataset: "Dataset", times: int = 1) -> int:
    """How many samples fill so many times `CHUNK_BYTES`."""
    return max(1, times * CHUNK_BYTES // (4 * math.prod(dataset.data.shape[1:])))


def chunks(dataset: "Dataset", doing: str) -> Iterator[slice]:
    """Slices of the samples, each of `chunk_length`. Shows progress."""
    from tqdm import tqdm

    count, step = len(dataset.names), chunk_length(dataset)
    with tqdm(desc=doing, total=count, unit="sample", delay=1, leave=False) as bar:
        for first in range(0, count, step):
            yield slice(first, min(first + step, count))
            bar.update(min(step, count - first))

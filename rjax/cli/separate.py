"""`rjax separate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

import rjax
from rjax.cli import outputs, reading
from rjax.cli.outputs import EXISTING, NEW_FOLDER
from rjax.cli.reading import Command, Load, reads_data

if TYPE_CHECKING:
    from rjax.io.dataset import Dataset

_SIGNED = ("npy", "npz", "csv")  # pictures show the foreground's size instead


@click.command(cls=Command)
@click.argument("data", type=EXISTING)
@click.option(
    "--out", type=NEW_FOLDER, default="separated", show_default=True, help="A new folder."
)
@click.option(
    "--format",
    "kind",
    type=click.Choice(["pictures", "tif", "mp4", "mkv", *_SIGNED]),
    help="Of the two parts.  [default: like DATA]",
)
@click.option(
    "--penalty",
    type=click.FloatRange(0, min_open=True),
    help="A larger one leaves less in the foreground.  [default: as in rjax.pcp]",
)
@reads_data
def separate(load: Load, out: Path, kind: str | None, penalty: float | None) -> None:
    """Split DATA into a background and a sparse foreground.

    This is principal component pursuit. It holds all of DATA in memory several times over: make a
    long video smaller with --resize and --frame-step.
    """
    from contextlib import ExitStack

    import numpy as np

    from rjax.cli.samples import stack_like
    from rjax.io.files import building
    from rjax.io.stacks import writing

    outputs.require_new_folder(out)
    dataset, source = load(labelled=False, colour=True, lazy=True), reading.given("data")
    kind = kind or _format_like(dataset, source)
    names = [n if kind == "pictures" else f"{n}.{kind}" for n in ("background", "foreground")]
    stack = replace(stack_like(dataset, source), labels=None)
    with building(out) as folder, ExitStack() as writers:
        background, foreground = (writers.enter_context(writing(folder / n, stack)) for n in names)
        outputs.note(f"separating {len(dataset.names)} samples")
        parts = rjax.pcp(np.asarray(dataset.data[:], stack.dtype), penalty=penalty)
        low_rank, sparse = np.asarray(parts.low_rank), np.asarray(parts.sparse)
        for chunk in reading.chunks(dataset, "writing"):
            background(low_rank[chunk])
            foreground(sparse[chunk] if kind in _SIGNED else abs(sparse[chunk]))
    state = "converged" if parts.info.converged else "not converged"
    click.echo(
        f"{state} in {parts.info.iterations} steps: the background has rank {parts.info.rank}"
    )
    outputs.say_written(*(out / name for name in names))


def _format_like(dataset: "Dataset", source: Path) -> str:
    from rjax.io.dataset import Cells
    from rjax.io.formats import VIDEOS

    if isinstance(dataset.source, Cells):
        return "csv"
    if source.suffix.lower() in VIDEOS:
        return "mp4"
    if isinstance(dataset.source, list):
        return "tif" if source.suffix.lower() in (".tif", ".tiff") else "pictures"
    return "npy"

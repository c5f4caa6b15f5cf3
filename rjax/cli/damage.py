"""`rjax reference`, `rjax outliers` and `rjax repair`: their options, and the order of the work."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import rjax
from rjax.cli import outputs, reading
from rjax.cli.outputs import EXISTING, NEW_FILE, NEW_PATH
from rjax.cli.reading import Command, Load, reads_data
from rjax.core.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from rjax.io.copies import Change
    from rjax.io.dataset import Dataset

_CHUNKS_AT_ONCE = 4  # so that most sets are examined in one call, and only once

_reference = click.option(
    "--reference",
    "--model",
    type=EXISTING,
    help="A file from `rjax reference` to judge by, in place of the other samples.",
)
_false_alarms = click.option(
    "--false-alarms",
    type=click.FloatRange(0, 0.5, min_open=True),
    metavar="SHARE",
    help="The share of clean samples that may be flagged.  [default: 0.01, or the reference's]",
)
_mask = click.option(
    "--mask",
    type=EXISTING,
    help="Where the damage is known to be: a picture, a folder of them, or an array.",
)
_write_masks = click.option(
    "--write-masks", type=NEW_PATH, help="A new folder, or a file, for the masks of the damage."
)


@click.command(cls=Command)
@click.argument("data", type=EXISTING)
@click.option("--out", type=NEW_FILE, default="reference.npz", show_default=True)
@_false_alarms
@_mask
@reads_data
def reference(load: Load, out: Path, false_alarms: float | None, mask: Path | None) -> None:
    """Learn from DATA what good samples look like.

    `outliers` and `repair` can then judge new samples by the saved reference.
    """
    outputs.require_free("out", out)
    dataset = load(labelled=False, colour=True, lazy=True)
    rjax.save_model(out, _learn(dataset, _known(mask, dataset), false_alarms))
    count, *shape = dataset.data.shape
    click.echo(f"learned from {count} samples of {'x'.join(map(str, shape))}\nwrote {out}")


@click.command(cls=Command)
@click.argument("data", type=EXISTING)
@click.option(
    "--out", type=NEW_FILE, default="outliers.csv", show_default=True, help="The ranking."
)
@click.option(
    "--plot", type=NEW_FILE, help="The contact sheet of the worst images.  [default: beside --out]"
)
@_reference
@_false_alarms
@_write_masks
@reads_data
def outliers(
    load: Load,
    out: Path,
    plot: Path | None,
    reference: Path | None,
    false_alarms: float | None,
    write_masks: Path | None,
) -> None:
    """Rank the samples of DATA by how corrupted they look."""
    from rjax.cli.findings import Ranking

    outputs.require_suffix(out, ".csv")
    out = outputs.named_or_free("out", out)
    if plot is not None:
        outputs.require_figure(plot)
    model, dataset = _load(load, reference)
    if plot is not None and len(dataset.data.shape) == 2:
        raise InputError("--plot draws images, and this is a table")
    ranking = Ranking(dataset)
    with ExitStack() as writers:
        append_masks = _mask_writer(writers, write_masks, dataset)
        for samples, values, found in _examine(rjax.outliers, dataset, model, false_alarms):
            ranking.add(samples, values, found)
            append_masks(found.mask)
    outputs.write_text(out, rjax.report.to_csv(ranking.table()))
    click.echo(click.format_filename(ranking.summary()))
    if (sheet := ranking.contact_sheet()) is not None:
        plot = plot or outputs.figure_beside(out)
        outputs.write_figure(plot, sheet)
    outputs.say_written(out, plot, write_masks)


@click.command(cls=Command)
@click.argument("data", type=EXISTING)
@click.option("--out", type=NEW_PATH, help="A new folder, or a file, for the repaired copy.")
@click.option("--dry-run", is_flag=True, help="Only report what would change.")
@click.option("--report", type=NEW_FILE, help="A CSV file that lists the changes.")
@_reference
@_false_alarms
@_mask
@_write_masks
@reads_data
def repair(
    load: Load,
    out: Path | None,
    dry_run: bool,
    report: Path | None,
    reference: Path | None,
    false_alarms: float | None,
    mask: Path | None,
    write_masks: Path | None,
) -> None:
    """Copy DATA with its damage repaired and its gaps filled.

    The copy keeps the format of DATA, unless the suffix of --out names another. A repaired JPEG,
    GIF or WebP is written as PNG.
    """
    from rjax.cli import findings
    from rjax.cli.samples import require_new

    if dry_run:
        out = None
    elif out is None:
        raise InputError("say where the repaired copy goes, or only report", out=..., dry_run=True)
    else:
        require_new(out)
    if report is not None:
        outputs.require_suffix(report, ".csv")
    model, dataset = _load(load, reference)
    known = _known(mask, dataset)
    is_table = len(dataset.data.shape) == 2
    changes = findings.CellChanges(dataset) if is_table else findings.ImageChanges(dataset)
    with ExitStack() as writers:
        append_masks = _mask_writer(writers, write_masks, dataset)
        change = _copy_writer(writers, out, dataset, changes.renamed)
        for samples, values, fixed in _examine(rjax.repair, dataset, model, false_alarms, known):
            changes.add(samples, values, fixed)
            change(samples, fixed.data, fixed.mask)
            append_masks(fixed.mask)
    if report is not None:
        outputs.write_text(report, rjax.report.to_csv(changes.table()))
    click.echo(click.format_filename(changes.summary("would repair" if dry_run else "repaired")))
    outputs.say_written(out, report, write_masks)


def _load(load: Load, reference: Path | None) -> tuple[Any, "Dataset"]:
    """The saved reference, if there is one, and the data to match it."""
    from rjax.core.models import Model

    model = None if reference is None else rjax.load_model(reference)
    if isinstance(model, Model | rjax.stream.StreamState):
        raise InputError(f"{reference} is not a reference: make one with `rjax reference`")
    dataset = load(titles=getattr(model, "columns", None), labelled=False, colour=True, lazy=True)
    if model is not None and isinstance(model, rjax.Reference) == (len(dataset.data.shape) == 2):
        kind = "images" if isinstance(model, rjax.Reference) else "a table"
        raise InputError(f"{reference} was learned from {kind}, which this data is not")
    return model, dataset


def _known(mask: Path | None, dataset: "Dataset") -> "np.ndarray | None":
    from rjax.cli.samples import known_mask

    return None if mask is None else known_mask(mask, dataset)


def _learn(dataset: "Dataset", known: "np.ndarray | None", false_alarms: float | None) -> Any:
    from dataclasses import replace

    rate: dict[str, Any] = {} if false_alarms is None else {"false_alarms": false_alarms}
    model: Any = rjax.fit_repair(dataset.data, mask=known, **rate)
    if dataset.columns and len(dataset.data.shape) == 2:
        return replace(model, columns=tuple(dataset.columns))
    return model


def _examine(
    examine: Callable[..., Any],
    dataset: "Dataset",
    model: Any,
    false_alarms: float | None,
    known: "np.ndarray | None" = None,
) -> Iterator[tuple[slice, "np.ndarray", Any]]:
    """Apply `outliers` or `repair`: to all samples at once if they are few, or else in chunks."""
    import jax
    import numpy as np

    from rjax.io.dataset import Cells

    count = len(dataset.names)
    outputs.note(f"examining {count} samples")
    is_table = len(dataset.data.shape) == 2 or isinstance(dataset.source, Cells)
    whole = is_table or reading.chunk_length(dataset, _CHUNKS_AT_ONCE) >= count
    if model is None and not whole:
        model = _learn(dataset, known, false_alarms)
    for samples in [slice(0, count)] if whole else reading.chunks(dataset, "examining"):
        values = np.asarray(dataset.data[samples])
        options = {"model": model, "false_alarms": false_alarms, "progress": whole}
        options |= {} if known is None else {"mask": known[samples]}
        yield samples, values, jax.device_get(examine(values, **options))


def _mask_writer(
    writers: ExitStack, path: Path | None, dataset: "Dataset"
) -> Callable[["np.ndarray"], object]:
    from rjax.cli.samples import masks_like, require_new
    from rjax.io.stacks import writing

    if path is None:
        return lambda _: None
    require_new(path)
    return writers.enter_context(writing(path, masks_like(dataset)))


def _copy_writer(
    writers: ExitStack, out: Path | None, dataset: "Dataset", renamed: dict[str, str]
) -> "Change":
    from rjax.cli.samples import stack_like
    from rjax.io.copies import copying
    from rjax.io.stacks import writing

    if out is None:
        return lambda *_: None
    source = reading.given("data")
    if reading.given("resize"):
        outputs.note("writing the pictures at their new size, without their metadata")
    elif copy := copying(source, dataset, out, renamed):
        return writers.enter_context(copy)
    append = writers.enter_context(writing(out, stack_like(dataset, source)))
    return lambda _, values, __: append(values)

"""`rjax outliers` and `rjax repair`."""

from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import click

import rjax
from rjax.cli import common
from rjax.cli.common import EXISTING, NEW_FILE, NEW_FOLDER, reads_data

_ON_SHEET = 24
_reference = click.option(
    "--model", type=EXISTING, help="A saved reference to judge by, in place of the other pictures."
)


@click.command()
@click.argument("data", type=EXISTING)
@click.option(
    "--out",
    type=NEW_FILE,
    default="outliers.csv",
    show_default=True,
    help="The ranking. The contact sheet goes beside it, as .png.",
)
@_reference
@reads_data
def outliers(load: Callable[..., Any], out: Path, model: Path | None) -> None:
    """Rank the samples of DATA by how corrupted they look."""
    import numpy as np
    import pandas as pd

    if out.suffix.lower() != ".csv":
        raise rjax.InputError(f"--out must end in .csv, not {out.name}")
    common.protect(sheet := out.with_suffix(".png"))
    dataset = load(colour=True, lazy=True)
    scores: list[float] = []
    worst: list[tuple[float, str, Any, Any]] = []
    for first, images, found in _examine(dataset, model, rjax.outliers):
        scores += found.score.tolist()
        if found.residual is not None:
            top = np.argsort(-found.score)[:_ON_SHEET]
            worst += [
                (
                    scores[first + i],
                    dataset.names[first + i],
                    images[i].copy(),
                    found.residual[i].copy(),
                )
                for i in top
            ]
            worst = sorted(worst, key=lambda entry: -entry[0])[:_ON_SHEET]
    ranking = pd.DataFrame(
        {"name": dataset.names, "score": np.round(scores, 4), "flagged": np.greater(scores, 1)}
    )
    common.write_text(
        out, rjax.report.to_csv(ranking.sort_values("score", ascending=False, kind="stable"))
    )
    click.echo(f"{ranking.flagged.sum()} of {len(ranking)} samples flagged\nwrote {out}")
    if worst:
        captions = [
            f"{name[-26:]}\nscore {score:.1f}" + ", flagged" * (score > 1)
            for score, name, *_ in worst
        ]
        images, residuals = (np.stack([entry[i] for entry in worst]) for i in (2, 3))
        common.write_figure(sheet, rjax.plots.suspects(images, residuals, captions))
        click.echo(f"wrote {sheet}")


@click.command()
@click.argument("folder", type=EXISTING)
@click.option("--out", type=NEW_FOLDER, required=True, help="A new or empty folder for the copy.")
@click.option(
    "--skip-bad", is_flag=True, help="Copy unreadable and odd-sized pictures as they are."
)
@_reference
def repair(folder: Path, out: Path, skip_bad: bool, model: Path | None) -> None:
    """Copy FOLDER with its damaged pictures repaired.

    Every other file is copied byte for byte. A repaired JPEG, GIF or WebP is written as PNG.
    """
    from tqdm import tqdm

    from rjax.io.files import replacing
    from rjax.io.legacy import Picture, open_files

    if not folder.is_dir() and folder.suffix.lower() != ".zip":
        raise rjax.InputError(f"{folder} must be a folder of pictures, or a zip of one")
    if out.resolve().is_relative_to(folder.resolve()):
        raise rjax.InputError(f"--out must lie outside the input {folder}")
    if out.exists() and any(out.iterdir()):
        raise rjax.InputError(f"{out} is not empty: choose a new folder for --out")
    dataset = rjax.load_data(folder, labels=False, colour=True, skip_bad=skip_bad, lazy=True)
    repaired, lost = set(), []
    with open_files(folder) as (names, read):
        taken = {name.lower() for name in names}
        for first, _, fixed in _examine(dataset, model, rjax.repair):
            lost += [dataset.names[first + i] for i in fixed.lost.nonzero()[0]]
            for i in fixed.mask.any((1, 2)).nonzero()[0]:
                name = dataset.names[first + i]
                picture = Picture.decode(read(name)).patched(fixed.images[i], fixed.mask[i])
                picture.save(out / (name if picture.is_rewritable else _as_png(name, taken)))
                repaired.add(name)
        for name in tqdm([n for n in names if n not in repaired], "copying", delay=1, leave=False):
            with replacing(out / name) as copy:
                copy.write_bytes(read(name))
    click.echo(f"repaired {len(repaired)} of {len(dataset.names)} pictures into {out}")
    if lost:
        click.echo(f"{len(lost)} beyond repair, copied as they are: {', '.join(lost)}")


def _as_png(name: str, taken: set[str]) -> str:
    """A name ending in .png that no other file has."""
    new = name if name.lower().endswith(".png") else str(PurePosixPath(name).with_suffix(".png"))
    while new.lower() in taken and new != name:
        new = f"{name}.png" if not new.startswith(f"{name}.png") else f"{new}.png"
    taken.add(new.lower())
    return new


def _examine(
    dataset: Any, model: Path | None, examine: Callable[..., Any]
) -> Iterator[tuple[int, Any, Any]]:
    """Apply `outliers` or `repair` to all samples: together if they can be, or else in chunks."""
    import jax
    import numpy as np

    from rjax.io.loading import float_type
    from rjax.restoration.repair import reference_size

    data, most = dataset.data, reference_size(dataset.data.shape[1:])
    common.note(f"examining {len(data)} samples")
    if model is None and (len(data) <= most or len(data.shape) == 2):
        samples = np.asarray(data[:], float_type(data))
        yield 0, samples, jax.device_get(examine(samples))
        return
    if model is None:
        reference = rjax.fit_repair(np.asarray(data[:: -(-len(data) // most)], float_type(data)))
    elif not isinstance(reference := rjax.load_model(model), rjax.Reference):
        raise rjax.InputError(f"{model} is not a reference from rjax.fit_repair")
    for first, chunk in common.chunks(dataset, "examining"):
        yield first, chunk, jax.device_get(examine(chunk, model=reference))

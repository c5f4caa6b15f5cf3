"""`rjax demo` and `rjax explore`."""

from pathlib import Path
from typing import Any

import click

import rjax
from rjax.cli import outputs, reading
from rjax.cli.outputs import EXISTING, NEW_FILE
from rjax.cli.reading import Command, Load, reads_data


@click.command()
@click.option("--out", type=NEW_FILE, default="demo.png", show_default=True)
def demo(out: Path) -> None:
    """Compare 2DPCA and GC2DPCA on occluded sample images."""
    import jax
    import numpy as np

    outputs.require_figure(out)
    out = outputs.named_or_free("out", out)
    outputs.use_cache()
    clean, k = rjax.datasets.views().data, 20
    noisy, corrupted = map(np.asarray, rjax.noise.occlude(jax.random.key(0), clean, 0.6, 28))
    models = {"2DPCA": rjax.pca2d(noisy, k), "GC2DPCA": rjax.gc2dpca(noisy, k)}
    click.echo(f"{len(clean)} images of 48x48, {corrupted.sum()} occluded, {k} components")
    click.echo("reconstruction error (ARCE) of the others:")
    for name, model in models.items():
        click.echo(f"  {name:8}{rjax.metrics.arce(model, clean, ~corrupted):7.1f}")
    shown = clean[~corrupted][::7]
    rows = {"occluded": noisy[corrupted][::11], "clean": shown}
    rows |= {name: rjax.reconstruct(model, shown) for name, model in models.items()}
    outputs.write_figure(out, rjax.plots.grid(rows))
    click.echo(f"wrote {out} (photographs by danielbuechele and vultilion, CC BY 2.0)")


@click.command(cls=Command)
@click.argument("data", type=EXISTING)
@click.option("-k", type=int, default=10, show_default=True, help="The number of components.")
@click.option(
    "--criterion",
    type=click.Choice(["error", "labels", "phi"]),
    default="error",
    show_default=True,
    help="The error of images that look clean, a 1-NN loss, or the paper's own objective.",
)
@click.option("--starts", type=int, default=3, show_default=True)
@click.option("--bounds", type=(float, float), default=(0, 3), show_default=True)
@click.option("--out", type=NEW_FILE, help="Save the model at the best S.")
@click.option("--plot", type=NEW_FILE, default="explore.png", show_default=True)
@reads_data
def explore(
    load: Load,
    k: int,
    criterion: str,
    starts: int,
    bounds: tuple[float, float],
    out: Path | None,
    plot: Path,
) -> None:
    """Find the best exponent S for GC2DPCA on DATA."""
    outputs.require_figure(plot)
    plot = outputs.named_or_free("plot", plot)
    dataset = load()
    samples = reading.floats(dataset)
    if samples.ndim == 2:
        raise rjax.InputError("explore takes images, and this is a table", image_shape=...)
    if criterion == "labels" and dataset.labels is None:
        raise rjax.InputError("--criterion labels needs data with labels", labels=...)
    choices: dict[str, Any] = {
        "error": {},
        "labels": {"labels": dataset.labels},
        "phi": {"criterion": "phi"},
    }
    outputs.note(f"descending from {starts} starts")
    found = rjax.explore_s(samples, k, starts=starts, bounds=bounds, **choices[criterion])
    click.echo(
        f"S = {found.s:.3f}{', on a bound' if found.on_bound else ''}: criterion {found.value:.6g}"
    )
    if found.flat_range is not None:
        click.echo("within 0.2% from S = {:.2f} to {:.2f}".format(*found.flat_range))
    if out is not None:
        rjax.save_model(out, found.model)
        click.echo(f"wrote {out}")
    outputs.write_figure(plot, rjax.plots.landscape(found))
    click.echo(f"wrote {plot}")

"""`rjax compare`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

import rjax
from rjax.cli import common
from rjax.cli.common import EXISTING, NEW_FOLDER, reads_data

_NOISES = ("none", "occlude", "paste", "salt_and_pepper", "dead_lines", "replace", "add_dummies")


def _list_of(kind: type) -> Callable[[str], list[Any]]:
    return lambda text: [kind(part.strip()) for part in text.split(",")]


@click.command()
@click.argument("data", type=EXISTING)
@click.option(
    "--methods",
    type=_list_of(str),
    metavar="A,B",
    help="Names from rjax.METHODS; the rest are tested against the first.",
)
@click.option("-k", "sizes", type=_list_of(int), metavar="K,K", help="Numbers of components.")
@click.option(
    "--s",
    type=_list_of(float),
    default="1",
    show_default=True,
    metavar="S,S",
    help="Exponents for gc2dpca.",
)
@click.option("--seeds", type=int, default=5, show_default=True)
@click.option("--train-per-class", type=int, help="By default half of the smallest class.")
@click.option("--folds", type=int, help="Cross-validate instead.")
@click.option("--noise", type=click.Choice(_NOISES), default="none", show_default=True)
@click.option(
    "--fraction",
    type=float,
    default=0.4,
    show_default=True,
    help="The share of training samples that it hits.",
)
@click.option("--size", type=int, help="A patch's side; by default 40% of the image's.")
@click.option("--repair", is_flag=True, help="Add each method after repair.")
@click.option(
    "--out",
    type=NEW_FOLDER,
    default="comparison",
    show_default=True,
    help="Run again with the same folder to resume.",
)
@reads_data
def compare(
    load: Callable[..., Any],
    methods: list[str] | None,
    sizes: list[int] | None,
    s: list[float],
    noise: str,
    fraction: float,
    size: int | None,
    repair: bool,
    out: Path,
    **splitting: Any,
) -> None:
    """Compare methods on DATA, and write tables, tests and plots."""
    import numpy as np

    dataset = load()
    data, labels = dataset.data, dataset.labels
    names = methods or (
        ["pca2d", "pca2d_l1", "gc2dpca"] if data.ndim == 3 else ["pca", "pca_l1", "wpca"]
    )
    chosen = {
        name: (common.method_named(name, {}), {"s": s} if name == "gc2dpca" else {})
        for name in names
    }
    if labels is not None and splitting["folds"] is None and splitting["train_per_class"] is None:
        splitting["train_per_class"] = max(1, np.unique(labels, return_counts=True)[1].min() // 2)
    patch = (
        {"size": size or max(1, round(0.4 * min(data.shape[1:3])))}
        if noise in ("occlude", "paste")
        else {}
    )
    table = rjax.sweep(
        data,
        labels,
        methods=chosen,
        k=sizes or [max(1, min(30, data.shape[-1] // 2) * step // 3) for step in (1, 2, 3)],
        noise=None
        if noise == "none"
        else partial(getattr(rjax.noise, noise), fraction=fraction, **patch),
        repair=[False, True] if repair else False,
        out=out / "results.jsonl",
        **splitting,
    )
    if (table.error != "").all():
        raise ValueError(f"every fit failed: {table.error[0]}")
    _write_comparison(table, out)
    click.echo(f"wrote tables and plots to {out}")


def _write_comparison(table: Any, out: Path) -> None:
    report = rjax.report
    common.write_text(out / "rows.csv", report.to_csv(table))
    first = report.label(table)[0]
    for metric in ("accuracy", "arce", "test_arce"):
        if table[metric].isna().all():
            continue
        cells = report.wide(table, metric)
        click.echo(f"{metric}, mean ± s.d.\n{cells.to_string(index=False)}\n")
        common.write_text(out / f"{metric}.md", report.to_markdown(cells))
        common.write_text(out / f"{metric}.tex", report.to_latex(cells))
        common.write_text(out / f"{metric}.csv", report.to_csv(report.summarise(table, metric)))
        common.write_text(
            out / f"{metric}-tests.csv", report.to_csv(report.paired_tests(table, first, metric))
        )
        common.write_figure(out / f"{metric}.png", rjax.plots.curves(table, metric))

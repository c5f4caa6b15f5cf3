"""`rjax compare`: a sweep from the shell, with its tables, tests and plots."""

import inspect
import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

import rjax
from rjax.cli import common, outputs, reading
from rjax.cli.outputs import EXISTING, NEW_FOLDER
from rjax.core.errors import InputError
from rjax.sweeps import columns

if TYPE_CHECKING:
    import pandas as pd

_NOISES = (
    "none",
    "occlude",
    "paste",
    "salt_and_pepper",
    "gaussian",
    "dead_lines",
    "replace",
    "add_dummies",
)
_NOISE_OPTIONS = ("size", "min_size", "kind", "value_range", "density", "sigma", "lines")
_PATCH_SHARE = 0.4  # of the image's shorter side, as in the GC2DPCA paper
_RESULTS = "results.jsonl"
_ENDINGS = (".md", ".tex", ".csv", "-tests.csv", "-ranks.csv", ".png")


def _list_of(read: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: [read(part.strip()) for part in text.split(",")]


def _exponent(text: str) -> float | str:
    return text if text == "auto" else float(text)


@click.command(cls=reading.Command)
@click.argument("data", type=EXISTING)
@click.argument("more", type=EXISTING, nargs=-1)
@click.option(
    "--methods",
    type=_list_of(str),
    metavar="A,B",
    help="Names from rjax.METHODS, or raw for the pixels. The rest are tested against the first.",
)
@click.option("-k", "k", type=_list_of(int), metavar="K,K", help="Numbers of components.")
@click.option(
    "--s",
    type=_list_of(_exponent),
    default="1",
    show_default=True,
    metavar="S,S",
    help="Exponents for gc2dpca; auto runs the explorer.",
)
@click.option(
    "-o", "--option", "options", multiple=True, metavar="METHOD.NAME=V,V", help="Values to try."
)
@click.option("--select", metavar="MEASURE", help="Choose options by this on validation data.")
@click.option("--select-k", is_flag=True, help="Choose k in the same way.")
@click.option("--validation-folds", type=int, default=3, show_default=True)
@click.option("--seeds", type=int, default=5, show_default=True)
@click.option(
    "--train-per-class",
    type=_list_of(int),
    metavar="N,N",
    help="Training samples of each class. By default half of the smallest class.",
)
@click.option("--train-fraction", type=_list_of(float), metavar="F,F", help="Or a share of each.")
@click.option("--folds", type=int, help="Or cross-validate.")
@click.option("--split", type=EXISTING, help="Or an .npz with indices from 0, in train and test.")
@click.option(
    "--noise",
    type=_list_of(str),
    default="none",
    show_default=True,
    metavar="A,B",
    help=f"Any of {', '.join(_NOISES)}.",
)
@click.option(
    "--noise-on", type=click.Choice(["train", "test", "all"]), default="train", show_default=True
)
@click.option(
    "--fraction",
    type=_list_of(float),
    default="0.4",
    show_default=True,
    metavar="F,F",
    help="The share of samples that the noise hits.",
)
@click.option("--size", type=int, help="A patch's side; by default 40% of the image's.")
@click.option("--min-size", type=int, help="Draw each patch's side from this up to --size.")
@click.option(
    "--kind",
    type=click.Choice(["binary", "uniform", "black", "grey", "white"]),
    help="What fills the damage.",
)
@click.option("--value-range", type=(float, float), help="Black and white; by default the data's.")
@click.option("--density", type=float, help="The share of pixels, for salt_and_pepper.")
@click.option("--sigma", type=float, help="The standard deviation of Gaussian noise.")
@click.option("--lines", type=int, help="How many rows and columns, for dead_lines.")
@click.option(
    "--metrics",
    type=_list_of(str),
    metavar="A,B",
    help=f"Report these too: {', '.join(columns.MEASURES[3:])}, or a scikit-learn classifier: SVC.",
)
@click.option("--repair", is_flag=True, help="Add each method after repair.")
@click.option(
    "--out",
    type=NEW_FOLDER,
    default="comparison",
    show_default=True,
    help="Run again with the same folder to resume.",
)
@reading.reads_data
def compare(
    load: reading.Load,
    more: tuple[Path, ...],
    methods: list[str] | None,
    k: list[int] | None,
    s: list[float | str],
    options: tuple[str, ...],
    noise: list[str],
    fraction: list[float],
    metrics: list[str] | None,
    repair: bool,
    out: Path,
    **protocol: Any,
) -> None:
    """Compare methods on DATA, and on any MORE data sets. Write tables, tests and plots."""
    asked = [*(metrics or []), *filter(None, [protocol["select"]])]
    reported = list(dict.fromkeys(["accuracy", "arce", "test_arce", *asked]))
    measures = {name: name if name in columns.MEASURES else _classifier(name) for name in asked}
    _claim(out, reported)
    noises = _noises(noise, fraction, {name: protocol.pop(name) for name in _NOISE_OPTIONS})
    paths = [reading.given("data"), *more]
    datasets = [load(path) for path in paths]
    for dataset in datasets:
        reading.floats(dataset)  # a gap is refused here, by its cell
    shapes = [dataset.data.shape for dataset in datasets]
    if methods is None:
        on_images = all(len(shape) == 3 for shape in shapes)
        methods = ["pca2d", "pca2d_l1", "gc2dpca"] if on_images else ["pca", "pca_l1", "wpca"]
    most = min(30, *(shape[-1] // 2 for shape in shapes))
    table = rjax.sweep(
        dict(zip(_names(paths), datasets, strict=True)) if more else datasets[0],
        methods=_methods(methods, s, options),
        k=k or [max(1, most * step // 3) for step in (1, 2, 3)],
        noise=noises,
        metrics=measures,
        repair=[False, True] if repair else False,
        out=out / _RESULTS,
        **_with_split(protocol, datasets),
    )
    if (table.error != "").all():
        raise InputError(f"every fit failed: {table.error[0]}")
    # Where the noise hits every sample, no clean one is left for ARCE.
    for arce, error in (("arce", "clean_error"), ("test_arce", "test_clean_error")):
        if table[arce].isna().any() and table[arce].count() < table[error].count():
            reported += [] if error in reported else [error]
    _write(table, reported, out)
    click.echo(f"wrote tables and plots to {out}")


def _claim(out: Path, reported: list[str]) -> None:
    """Refuse, before the sweep, a folder in which a result would replace someone else's file."""
    stems = dict.fromkeys([*reported, *columns.ERRORS])
    files = [out / f"{stem}{ending}" for stem, ending in itertools.product(stems, _ENDINGS)]
    files += [out / "rows.csv"]
    outputs.require_outside_inputs(out)
    outputs.protect(out / _RESULTS, *files)
    if not (out / _RESULTS).exists():
        for file in filter(Path.exists, files):
            raise InputError(f"{file} exists and is not from a comparison: choose a new folder")


def _names(paths: list[Path]) -> list[str]:
    """The data sets' short names, or their paths where those would be the same."""
    for names in ([path.resolve().stem for path in paths], list(map(str, paths))):
        if len(set(names)) == len(paths):
            return names
    raise InputError("a data set is named twice")


def _methods(names: list[str], s: list[float | str], pairs: tuple[str, ...]) -> dict[str, Any]:
    options: dict[str, dict[str, Any]] = {name: {} for name in names}
    options.get("gc2dpca", {})["s"] = s
    for pair in pairs:
        target, _, values = pair.partition("=")
        method, _, option = target.partition(".")
        if method not in options or not option or not values:
            raise InputError(f"an option is METHOD.NAME=VALUES for one of {names}, not {pair!r}")
        tried = [common.settings((f"{option}={value}",)) for value in values.split(",")]
        options[method] |= {name: [each[name] for each in tried] for name in tried[0]}
    return {
        name: (name if name == "raw" else common.method_named(name, given), given)
        for name, given in options.items()
    }


def _classifier(name: str) -> Any:
    from sklearn.utils import all_estimators

    known = dict(all_estimators("classifier"))
    if name not in known:
        measures = ", ".join(columns.MEASURES)
        raise InputError(f"{name!r} is neither a scikit-learn classifier nor one of {measures}")
    try:
        return known[name]()
    except TypeError as error:
        raise InputError(f"{name} needs arguments, so use it from Python: {error}") from None


def _noises(names: list[str], fractions: list[float], options: dict[str, Any]) -> Any:
    """One noise, or a dict of them if several are asked for."""
    from rjax.core.checks import choice

    given = {option: value for option, value in options.items() if value is not None}
    noises: dict[str, Any] = {}
    unused = set(given)
    for name in names:
        if choice(name, "--noise", _NOISES) == "none":
            noises[name] = None
            continue
        noise = getattr(rjax.noise, name)
        takes = inspect.signature(noise).parameters
        own = {option: value for option, value in given.items() if option in takes}
        unused -= own.keys()
        if "size" in takes and "size" not in own:
            noise = partial(_with_patch, noise, share=_PATCH_SHARE)
        for fraction in fractions:
            title = name if len(fractions) == 1 else f"{name} {100 * fraction:g}%"
            noises[title] = partial(noise, fraction=fraction, **own)
    for option in sorted(unused):
        raise InputError(
            f"--{option.replace('_', '-')} does not apply to --noise {','.join(names)}"
        )
    return noises if len(noises) > 1 else next(iter(noises.values()))


def _with_patch(noise: Callable[..., Any], key: Any, images: Any, share: float, **own: Any) -> Any:
    return noise(key, images, size=max(1, round(share * min(images.shape[1:3]))), **own)


def _with_split(protocol: dict[str, Any], datasets: list[Any]) -> dict[str, Any]:
    """The protocol with its split file read, or with half of each class to train by default."""
    import numpy as np

    if (path := protocol["split"]) is not None:
        try:
            with np.load(path) as file:
                pairs = list(zip(*map(np.atleast_2d, (file["train"], file["test"])), strict=True))
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{path} must be an .npz file with the arrays train and test"
            ) from None
        return protocol | {"split": pairs}
    chosen = any(
        protocol[name] is not None for name in ("train_per_class", "train_fraction", "folds")
    )
    if chosen or all(dataset.labels is None for dataset in datasets):
        return protocol
    if len(datasets) > 1:
        return protocol | {"train_fraction": 0.5}
    smallest = np.unique(datasets[0].labels, return_counts=True)[1].min()
    return protocol | {"train_per_class": max(1, smallest // 2)}


def _write(table: "pd.DataFrame", reported: list[str], out: Path) -> None:
    report = rjax.report
    labels = report.label(table)
    outputs.write_text(out / "rows.csv", report.to_csv(table))
    for metric in reported:
        if table[metric].isna().all():
            continue
        first = labels[table[metric].notna()].iloc[0]
        cells = report.wide(table, metric)
        click.echo(f"{metric}, mean ± s.d.\n{cells.to_string(index=False)}\n")
        better: Literal["lower", "higher"] = (
            "lower" if metric in columns.LOWER_IS_BETTER else "higher"
        )
        paper = report.paper_table(table, metric, against=first, better=better)
        texts = {
            ".md": report.to_markdown(paper),
            ".tex": report.to_latex(paper),
            ".csv": report.to_csv(report.summarise(table, metric)),
            "-tests.csv": report.to_csv(report.paired_tests(table, first, metric)),
        }
        complete = table[table[metric].notna().groupby(labels).transform("all")]
        if "dataset" in table and len(complete):
            texts["-ranks.csv"] = report.to_csv(report.mean_ranks(complete, metric, better=better))
        for ending, text in texts.items():
            outputs.write_text(out / f"{metric}{ending}", text)
        outputs.write_figure(out / f"{metric}.png", rjax.plots.curves(table, metric))

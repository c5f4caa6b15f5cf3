"""`rjax fit` and `rjax transform`."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import rjax
from rjax.cli import common
from rjax.cli.common import EXISTING, NEW_FILE, reads_data

_RESERVOIR_BYTES = 2**26
_STREAMED_S = {"gc2dpca": 1.0, "pca2d_l1": 0.0, "pca_l1": 0.0}


@click.command()
@click.argument("data", type=EXISTING)
@click.option("-k", type=int, required=True, help="The number of components.")
@click.option("--method", default="gc2dpca", show_default=True, help="A name from rjax.METHODS.")
@click.option(
    "--s", metavar="S", help="GC2DPCA's exponent, or 'auto' to search for it.  [default: 1]"
)
@click.option(
    "--option",
    "-o",
    "pairs",
    multiple=True,
    metavar="NAME=VALUE",
    help="Another option of the method.",
)
@click.option("--out", type=NEW_FILE, default="model.npz", show_default=True)
@click.option(
    "--memory",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    show_default=True,
    metavar="GB",
    help="Larger data is read once, in chunks, and fitted from a sample of its rows.",
)
@reads_data
def fit(
    load: Callable[..., Any],
    k: int,
    method: str,
    s: str | None,
    pairs: tuple[str, ...],
    out: Path,
    memory: float,
) -> None:
    """Fit a method to DATA and save the model."""
    import numpy as np

    from rjax.io.loading import float_type

    options = common.settings(pairs if s is None else (*pairs, f"s={s}"))
    function = common.method_named(method, options)
    dataset = load(lazy=True)
    shape, dtype = dataset.data.shape, np.dtype(float_type(dataset.data))
    if math.prod(shape) * dtype.itemsize > memory * 2**30:
        model = _fit_in_chunks(dataset, k, method, options, dtype)
    else:
        samples = np.asarray(dataset.data[:], dtype)
        if method == "gc2dpca" and options.get("s") == "auto":
            options["s"] = float(rjax.explore_s(samples, k).s)
            click.echo(f"S = {options['s']:.3f}")
        model = function(samples, k, **options)
    rjax.save_model(out, model)
    size = "x".join(map(str, shape[1:]))
    state = "converged" if model.info.converged else "not converged"
    click.echo(
        f"{method}, k = {k}, on {shape[0]} samples of {size}: {state}, rank {model.info.rank}"
    )
    click.echo(f"wrote {out}")


def _fit_in_chunks(dataset: Any, k: int, method: str, options: dict[str, Any], dtype: Any) -> Any:
    from rjax.core.models import as_vector_model

    s = options.pop("s", _STREAMED_S.get(method))
    if method not in _STREAMED_S or options or s == "auto":
        raise rjax.InputError(
            f"the data is larger than --memory, and only {', '.join(_STREAMED_S)} with a fixed S "
            "and no other option fit in chunks: choose one of those, or raise --memory"
        )
    shape = dataset.data.shape[1:]
    shape = (1, math.prod(shape)) if method == "pca_l1" else shape
    rows = len(dataset.data) * shape[0]
    capacity = min(max(_RESERVOIR_BYTES // (dtype.itemsize * shape[-1]), 10 * k), rows)
    state = rjax.stream.init(shape, k, s, capacity=capacity, dtype=dtype)
    common.note(f"larger than --memory: fitting a sample of {capacity:,} of the {rows:,} rows")
    for _, chunk in common.chunks(dataset, "fitting"):
        state = rjax.stream.update(state, chunk.reshape(-1, *shape))
        state.mean.block_until_ready()  # or chunks queue up in memory
    model = rjax.stream.model(state)
    return as_vector_model(model) if method == "pca_l1" else model


@click.command()
@click.argument("model", type=EXISTING)
@click.argument("data", type=EXISTING)
@click.option(
    "--out",
    type=NEW_FILE,
    default="features.npy",
    show_default=True,
    help="A .npy file, or .csv or .npz with names and labels.",
)
@reads_data
def transform(load: Callable[..., Any], model: Path, out: Path) -> None:
    """Write the features of DATA under a saved MODEL."""
    import jax
    import numpy as np

    from rjax.core.models import Model
    from rjax.io.features import write_features

    fitted, dataset = rjax.load_model(model), load(lazy=True)
    if not isinstance(fitted, Model):
        raise rjax.InputError(f"{model} holds a {type(fitted).__name__}, which gives no features")
    double = np.float64 in [array.dtype for array in (dataset.data, *jax.tree.leaves(fitted))]
    with jax.enable_x64(double):
        lots = (
            np.asarray(rjax.transform(fitted, c)) for _, c in common.chunks(dataset, "transforming")
        )
        write_features(out, lots, dataset)
    click.echo(f"wrote the features of {len(dataset.names)} samples to {out}")

"""`rjax fit` and `rjax transform`."""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import rjax
from rjax.cli import common, outputs, reading
from rjax.cli.outputs import EXISTING, NEW_FILE
from rjax.cli.reading import Command, Load, reads_data
from rjax.core.errors import InputError

if TYPE_CHECKING:
    from rjax.core.models import Model
    from rjax.io.dataset import Dataset

_RESERVOIR_BYTES = 2**26
_STREAMED_S = {"gc2dpca": 1.0, "pca2d_l1": 0.0, "pca_l1": 0.0}


@click.command(cls=Command)
@click.argument("data", type=EXISTING)
@click.option("-k", type=int, required=True, help="The number of components.")
@click.option(
    "--method",
    metavar="NAME",
    help="One of rjax.METHODS.  [default: gc2dpca for images, robpca for a table]",
)
@click.option(
    "--s", metavar="S", help="GC2DPCA's exponent, or 'auto' to search for it.  [default: 1]"
)
@click.option(
    "--option", "-o", multiple=True, metavar="NAME=VALUE", help="Another option of the method."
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
    load: Load,
    k: int,
    method: str | None,
    s: str | None,
    option: tuple[str, ...],
    out: Path,
    memory: float,
) -> None:
    """Fit a method to DATA and save the model."""
    import numpy as np

    from rjax.core.models import ImageModel, KernelModel, VectorModel, as_vector_model
    from rjax.io.loading import float_type

    options = common.settings(option if s is None else (*option, f"s={s}"))
    outputs.require_free("out", out)
    dataset = load(labelled=False, lazy=True)
    shape = dataset.data.shape
    size = math.prod(shape) * np.dtype(float_type(dataset.data)).itemsize / 2**30
    if method is None and (len(shape) == 3 or "s" in options):
        method = "gc2dpca"
    method = method or ("pca_l1" if size > memory else "robpca")
    common.method_named(method, options)
    if size > memory:
        model = _fit_in_chunks(dataset, k, method, options, size)
    else:
        model = _fit_at_once(dataset, k, method, options)
    if isinstance(model, ImageModel) and (len(shape) == 2 or not _takes_images(method)):
        model = as_vector_model(model)
    if dataset.columns and isinstance(model, VectorModel | KernelModel) and len(shape) == 2:
        model = replace(model, columns=tuple(dataset.columns))
    rjax.save_model(out, model)
    assert model.info is not None  # every method in METHODS reports
    state = "converged" if model.info.converged else "not converged"
    samples = f"{shape[0]} samples of {'x'.join(map(str, shape[1:]))}"
    click.echo(f"{method}, k = {k}, on {samples}: {state}, rank {model.info.rank}")
    click.echo(f"wrote {out}")


def _takes_images(method: str) -> bool:
    from rjax.core.contract import traits

    return traits(rjax.METHODS[method]).takes == "images"


def _fit_at_once(dataset: "Dataset", k: int, method: str, options: dict[str, Any]) -> "Model":
    from rjax.core.contract import option_defaults

    function, samples = rjax.METHODS[method], reading.floats(dataset)
    if samples.ndim == 2 and _takes_images(method):
        samples = samples[:, None]  # a table's rows are images of one row
    if method == "gc2dpca" and options.get("s") == "auto":
        options = options | {"s": float(rjax.explore_s(samples, k).s)}
        click.echo(f"S = {options['s']:.3f}")
    try:
        return function(samples, k, **options)
    except InputError as error:
        for name in error.options.keys() & option_defaults(function).keys():
            raise InputError(error.cause, option=f"{name}={error.options[name]}") from None
        raise


def _fit_in_chunks(
    dataset: "Dataset", k: int, method: str, options: dict[str, Any], size: float
) -> "Model":
    import numpy as np

    from rjax.io.loading import float_type

    if method not in _STREAMED_S or options.keys() - {"s"} or options.get("s") == "auto":
        raise InputError(
            f"the data is larger than --memory, and only {', '.join(_STREAMED_S)} with a fixed S "
            "and no other option fit in chunks; choose one of those, or raise --memory",
            memory=math.ceil(size),
        )
    dtype, shape = np.dtype(float_type(dataset.data)), dataset.data.shape[1:]
    if len(shape) == 1 or not _takes_images(method):
        shape = (1, math.prod(shape))
    rows = len(dataset.data) * shape[0]
    capacity = min(max(_RESERVOIR_BYTES // (dtype.itemsize * shape[-1]), 10 * k), rows)
    s = options.get("s", _STREAMED_S[method])
    state = rjax.stream.init(shape, k, s, capacity=capacity, dtype=dtype)
    outputs.note(f"larger than --memory: fitting a sample of {capacity:,} of the {rows:,} rows")
    for chunk in reading.chunks(dataset, "fitting"):
        state = rjax.stream.update(state, reading.floats(dataset, chunk).reshape(-1, *shape))
        state.mean.block_until_ready()  # or chunks queue up in memory
    return rjax.stream.model(state)


@click.command(cls=Command)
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
def transform(load: Load, model: Path, out: Path) -> None:
    """Write the features of DATA under a saved MODEL.

    A table's columns are matched to the model's by their titles.
    """
    import jax
    import numpy as np

    from rjax.core.models import Model
    from rjax.core.precision import precision_of
    from rjax.core.projection import feature_shape
    from rjax.io.stacks import Stack, writing

    outputs.require_suffix(out, ".npy", ".npz", ".csv")
    outputs.require_free("out", out)
    if not isinstance(fitted := rjax.load_model(model), Model):
        raise InputError(f"{model} holds a {type(fitted).__name__}, which gives no features")
    dataset = load(titles=getattr(fitted, "columns", None), lazy=True)
    dtypes = [array.dtype for array in (dataset.data, *jax.tree.leaves(fitted))]
    with precision_of(*dtypes):
        shape = (len(dataset.names), *feature_shape(fitted))
        dtype = np.dtype(jax.dtypes.canonicalize_dtype(float))
        stack = Stack(shape, dtype, dataset.names, dataset.labels, variable="features")
        with writing(out, stack) as append:
            for chunk in reading.chunks(dataset, "transforming"):
                append(np.asarray(rjax.transform(fitted, reading.floats(dataset, chunk))))
    click.echo(f"wrote the features of {len(dataset.names)} samples to {out}")

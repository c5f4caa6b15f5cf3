"""The main paper's three measures. All work under `jit` and `vmap`."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.errors import InputError
from rjax.core.jit import compiled
from rjax.core.models import Model
from rjax.core.numerics import average, centre, power_of_two_scale, sample_norms
from rjax.core.projection import reconstruct, transform

__all__ = ["accuracy", "arce", "correlation", "errors", "nearest"]


def errors(model: Model, x: ArrayLike) -> Array:
    """The norm of each sample's reconstruction error."""
    x = checks.floats(x, "x", finite=False)
    return _distances(x, reconstruct(model, x))


def arce(model: Model, clean: ArrayLike, where: ArrayLike | None = None) -> Array:
    """The average reconstruction error of uncorrupted samples (eqs. 19 and 20).

    `where` marks them in a mixed stack; unlike indexing, that works under tracing.
    """
    norms = errors(model, clean)
    return jnp.mean(
        norms, where=None if where is None else checks.mask(where, "where", norms.shape)
    )


def correlation(reference: Model | ArrayLike, model: Model | ArrayLike) -> Array:
    """Z = |V_trueᵀ V| (eq. 21), for two models or two bases."""
    first, second = (checks.floats(getattr(m, "basis", m), "basis") for m in (reference, model))
    if first.ndim != 2 or second.ndim != 2 or len(first) != len(second):
        raise InputError(f"the bases must be equally tall, not {first.shape} and {second.shape}")
    return abs(jnp.matmul(first.T, second, precision="highest"))


def accuracy(
    model: Model | None, train: ArrayLike, train_labels: Any, test: ArrayLike, test_labels: Any
) -> Array:
    """The share of test samples whose nearest training sample, by features, has their label.

    With `model=None` the samples are the features. Labels may be text outside tracing.
    """
    if model is not None:
        train, test = transform(model, train), transform(model, test)
    train, test = checks.table(train, "train"), checks.table(test, "test")
    known, wanted = checks.classes(
        train_labels=(train_labels, len(train)), test_labels=(test_labels, len(test))
    )
    return jnp.mean(known[nearest(train, test)] == wanted, dtype=train.dtype)


def nearest(train: ArrayLike, test: ArrayLike) -> Array:
    """For each test sample, the index of the nearest training sample."""
    train, test = checks.table(train, "train"), checks.table(test, "test")
    if train.shape[1] != test.shape[1]:
        raise InputError(f"train has {train.shape[1]} features, but test has {test.shape[1]}")
    return _nearest(train, test)


@compiled
def _distances(x: Array, y: Array) -> Array:
    scale = power_of_two_scale(x)
    return scale * sample_norms((x - y) / scale)


@compiled
def _nearest(train: Array, test: Array) -> Array:
    train, middle, scale = centre(train, about=average(train))
    halves = jnp.sum(train * train, 1) / 2

    def closest(sample: Array) -> Array:
        return jnp.argmin(halves - train @ ((sample - middle) / scale))

    batch = max(1, 2**24 // len(train))  # bounds the distance matrix
    return (
        jax.vmap(closest)(test) if len(test) <= batch else lax.map(closest, test, batch_size=batch)
    )

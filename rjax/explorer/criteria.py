"""What the explorer minimises. Each criterion maps a model and its training data to a number."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rjax import metrics
from rjax.core import checks
from rjax.core.errors import InputError
from rjax.core.jit import compiled
from rjax.core.kernels import squared_distances
from rjax.core.linalg import pairwise
from rjax.core.models import Model
from rjax.core.numerics import centre, safe_divide
from rjax.core.projection import transform
from rjax.noise import Noise
from rjax.restoration.screening import look_clean
from rjax.solvers.reweighting import robust_start

_SHARPNESS = 5.0  # of the neighbour softmax, per typical squared distance to the nearest
_LEAST_CHANCE = 0.01  # bounds the loss of a sample that has no neighbour of its class

Criterion = Callable[..., Array]


class Cases(NamedTuple):
    """Training sets along the first axis, and whatever else the criterion takes for each."""

    train: Array
    side: tuple[Array, ...]


def choose(
    data: Array,
    *,
    clean: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    validation: ArrayLike | None = None,
    criterion: str | Criterion | None = None,
    noise: Noise | None = None,
    seeds: int = 3,
    key: Array | None = None,
) -> tuple[Criterion, Cases]:
    """The criterion that the explorer's arguments ask for, and the cases to average it over."""
    if sum(option is not None for option in (clean, labels, validation, criterion)) > 1:
        raise InputError("pass only one of clean, labels, validation and criterion")
    train, hit = _stacked([data]), None
    if noise is not None:
        keys = jax.random.split(
            jax.random.key(0) if key is None else key, checks.count(seeds, "seeds")
        )
        train, hit = map(_stacked, zip(*(noise(each, data) for each in keys), strict=True))
    if callable(criterion):
        return criterion, Cases(train, ())
    if criterion is not None:
        checks.choice(criterion, "criterion", ("phi",))
        return phi, Cases(train, ())
    if labels is not None:
        (classes,) = checks.classes(labels=(labels, len(data)))
        return neighbours, Cases(train, (_stacked([classes] * len(train)),))
    if validation is not None:
        held_out = checks.floats(validation, "validation")
        if held_out.shape[1:] != data.shape[1:]:
            raise InputError(
                f"validation must hold samples of shape {data.shape[1:]}, not {held_out.shape[1:]}"
            )
        return held_out_arce, Cases(train, (_stacked([held_out] * len(train)),))
    marks = _look_clean(data) if clean is None else checks.mask(clean, "clean", data.shape[:1])
    marks = _stacked([marks])
    if hit is not None:  # dummy samples come last
        marks = jnp.pad(marks, ((0, 0), (0, hit.shape[1] - len(data)))) & ~hit
    if not checks.is_traced(marks) and not marks.any(1).all():
        raise InputError("no image is clean, so there is no error to minimise")
    return arce, Cases(train, (marks,))


def _stacked(arrays: Any) -> Array:
    """On the host where that is safe, since JAX would compile it first."""
    placed = checks.is_traced(arrays) or is_placed(arrays)
    return (jnp if placed else np).stack(arrays)


def is_placed(tree: object) -> bool:
    """Whether the user has put any of these concrete arrays on particular devices."""
    return any(isinstance(leaf, jax.Array) and leaf.committed for leaf in jax.tree.leaves(tree))


def _look_clean(data: Array) -> Array:
    return look_clean(data) if data.ndim == 3 else _nearer_half(data)


@compiled
def _nearer_half(data: Array) -> Array:
    return robust_start(centre(data.reshape(len(data), -1)).deviations)[0] >= 1


def arce(model: Model, images: Array, clean: Array) -> Array:
    """The average reconstruction error of the images marked clean."""
    return metrics.arce(model, images, clean)


def held_out_arce(model: Model, _: Array, held_out: Array) -> Array:
    """The average reconstruction error of clean samples that the fit has not seen."""
    return metrics.arce(model, held_out)


def neighbours(model: Model, images: Array, classes: Array) -> Array:
    """A smooth leave-one-out 1-NN loss: -ln P(a softly chosen neighbour has the same class).

    Images past the last label are dummies, and stay out.
    """
    n = len(classes)
    features = centre(transform(model, images[:n]).reshape(n, -1)).deviations
    others = ~jnp.eye(n, dtype=bool)
    distances = squared_distances(features, features, pairwise(features))
    nearest = jnp.min(distances, 1, where=others, initial=jnp.inf).mean()
    chances = jax.nn.softmax(-_SHARPNESS * safe_divide(distances, nearest), 1, where=others)
    right = jnp.sum(chances, 1, where=classes[:, None] == classes[None])
    return -jnp.log((right + _LEAST_CHANCE) / (1 + _LEAST_CHANCE)).mean()


def phi(model: Model, images: Array) -> Array:
    """-ln Σφ: descending it ascends the paper's own objective, which runs to a bound of S."""
    if model.info is None or model.info.log_objective is None:
        raise InputError('criterion="phi" is the objective of GC2DPCA, and needs that method')
    return -jax.nn.logsumexp(model.info.log_objective)

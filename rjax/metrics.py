"""The main paper's three measures. All work under `jit` and `vmap`."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from numpy.typing import ArrayLike as Labels

from rjax.core import checks
from rjax.core.errors import InputError
from rjax.core.host import is_on_host
from rjax.core.jit import compiled
from rjax.core.models import ImageModel, Model, TwoSidedModel
from rjax.core.numerics import power_of_two_scale, safe_sqrt
from rjax.core.projection import reconstruct, transform

__all__ = ["accuracy", "arce", "correlation", "errors", "nearest"]

_MOST_DISTANCES = 2**24  # that are held at once


def errors(model: Model, x: ArrayLike) -> Array:
    """The norm of each sample's reconstruction error.

    Args:
        model: What a method returned.
        x: Samples shaped like those of the fit, or a single one.

    Returns:
        (n,) norms, or one number for a single sample.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> rjax.metrics.errors(rjax.pca2d(images, 3), images).shape
        (20,)
    """
    restored = reconstruct(model, x)
    if isinstance(model, ImageModel | TwoSidedModel):
        leading = restored.ndim - 2
    else:
        leading = int(math.prod(restored.shape[1:]) == np.size(model.mean))  # type: ignore[arg-type]
    return error_norms(checks.floats(x, "x", finite=False), restored, leading=leading)


def arce(model: Model, clean: ArrayLike, where: ArrayLike | None = None) -> Array:
    r"""The average reconstruction error (ARCE) of uncorrupted samples.

    This is eqs. 19 and 20 of the GC2DPCA paper, with $\hat A_i$ the reconstruction of $A_i$:

    $$\frac{1}{n} \sum_{i=1}^n \lVert A_i - \hat A_i \rVert_F$$

    Args:
        model: What a method returned.
        clean: Samples shaped like those of the fit, or a single one.
        where: (n,) booleans that mark the clean samples in a mixed stack. Unlike indexing, this
            works under tracing.

    Returns:
        One number, in the data's units. It is NaN if `where` marks no sample.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> few, many = (rjax.metrics.arce(rjax.pca2d(images, k), images) for k in (3, 8))
        >>> bool(many < few)
        True
    """
    norms = errors(model, clean)
    return _mean(norms, None if where is None else checks.mask(where, "where", norms.shape))


def correlation(reference: Model | ArrayLike, model: Model | ArrayLike) -> Array:
    r"""How well each component of one basis matches each of another.

    This is eq. 21 of the GC2DPCA paper: $$Z = \lvert V_\text{true}^\top V \rvert$$

    Args:
        reference: A model or a basis (w, j), usually fitted to clean data.
        model: A model or a basis (w, k).

    Returns:
        (j, k) absolute cosines. Equal orthonormal bases give the identity.

    Example:
        >>> import rjax
        >>> model = rjax.pca2d(rjax.datasets.views(4, 5, 16).data, 3)
        >>> round(float(rjax.metrics.correlation(model, model).trace()))
        3
    """
    first, second = (checks.floats(getattr(m, "basis", m), "basis") for m in (reference, model))
    if first.ndim != 2 or second.ndim != 2 or len(first) != len(second):
        raise InputError(f"the bases must be equally tall, not {first.shape} and {second.shape}")
    if is_on_host((first, second)):
        return jax.device_put(abs(np.asarray(first).T @ np.asarray(second)))
    return abs(jnp.matmul(first.T, second, precision="highest"))


def accuracy(
    model: Model | None,
    train: ArrayLike,
    train_labels: Labels,
    test: ArrayLike,
    test_labels: Labels,
) -> Array:
    """The share of test samples whose nearest training sample, by features, has their label.

    Args:
        model: What a method returned, or None to take the samples themselves as features.
        train: The labelled samples.
        train_labels: One for each. Labels may be text outside tracing.
        test: The samples to classify.
        test_labels: Their true labels.

    Returns:
        One number from 0 to 1.

    Example:
        >>> import rjax
        >>> views = rjax.datasets.views(4, 5, 16)
        >>> x, y = views.data, views.labels
        >>> float(rjax.metrics.accuracy(rjax.pca2d(x, 3), x, y, x, y))
        1.0
    """
    if model is not None:
        train, test = transform(model, train), transform(model, test)
    train, test = _rows(train, "train"), _rows(test, "test")
    known, wanted = checks.classes(
        train_labels=(train_labels, len(train)), test_labels=(test_labels, len(test))
    )
    return _share_right(known, wanted, nearest(train, test), dtype=train.dtype)


def nearest(train: ArrayLike, test: ArrayLike) -> Array:
    """For each test sample, the nearest training sample by Euclidean distance.

    Args:
        train: Samples or features along the first axis.
        test: Others of the same size.

    Returns:
        An index into `train` for each test sample.

    Example:
        >>> import rjax
        >>> rjax.metrics.nearest([[0.0], [10.0]], [[9.0], [1.0]]).tolist()
        [1, 0]
    """
    train, test = _rows(train, "train"), _rows(test, "test")
    if train.shape[1] != test.shape[1]:
        raise InputError(f"train has {train.shape[1]} features, but test has {test.shape[1]}")
    if is_on_host((train, test)):  # one product, which a new k would compile again
        return jax.device_put(_nearest(np.asarray(train), np.asarray(test)))
    return _compiled_nearest(train, test)


@compiled
def error_norms(x: Array, y: Array, *, leading: int = 1) -> Array:
    """‖x - y‖ over all but the `leading` axes."""
    scale = power_of_two_scale(x)
    return scale * safe_sqrt(jnp.sum(((x - y) / scale) ** 2, tuple(range(leading, x.ndim))))


def _rows(samples: ArrayLike, name: str) -> Array:
    is_local = isinstance(samples, Array) and is_on_host(samples)
    return checks.table(np.asarray(samples) if is_local else samples, name)


@compiled
def _mean(values: Array, where: Array | None) -> Array:
    return jnp.mean(values, where=where)


@compiled
def _share_right(known: Array, wanted: Array, neighbours: Array, *, dtype: np.dtype) -> Array:
    return jnp.mean(known[neighbours] == wanted, dtype=dtype)


def _nearest(train: Any, test: Any) -> Any:
    """In NumPy or in JAX. Centring and scaling keep the squares exact and finite."""
    xp = train.__array_namespace__()
    reach = abs(train).max()
    scale = xp.ldexp(xp.ones_like(reach), xp.frexp(reach)[1] - 1)
    middle = (train / scale).mean(0)
    train = train / scale - middle[None]
    halves = (train * train).sum(1) / 2

    def closest(samples: Any) -> Any:
        return (halves - (samples / scale - middle) @ train.T).argmin(-1)

    batch = max(1, _MOST_DISTANCES // len(train))
    if xp is np:
        return np.concatenate([closest(test[i : i + batch]) for i in range(0, len(test), batch)])
    return lax.map(closest, test, batch_size=min(batch, len(test)))


_compiled_nearest = compiled(_nearest)

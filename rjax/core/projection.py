"""Using a fitted model: features, reconstructions and fewer components."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.errors import InputError
from rjax.core.host import aligned_empty, is_on_host, reshaped
from rjax.core.jit import compiled
from rjax.core.kernels import Kernel
from rjax.core.models import ImageModel, KernelModel, Model, TwoSidedModel, VectorModel

Nested = TypeVar("Nested", ImageModel, VectorModel, KernelModel)

_BLOCK_VALUES = 2**17  # a block of samples and its temporaries stay in a core's cache


def transform(model: Model, x: ArrayLike) -> Array:
    """The features of samples.

    Args:
        model: What a method returned.
        x: Samples shaped like those of the fit, or a single one. A DataFrame's columns are matched
            by title if the model knows them.

    Returns:
        Shape (n, h, k) for a 2-D method, (n, k) for a vector or kernel method, and
        (n, rows kept, columns kept) for a two-sided one.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> rjax.transform(rjax.pca2d(images, 3), images).shape
        (20, 16, 3)
    """
    return _apply(_features, model, basis_inputs(model, _by_title(model, x)))


def inverse_transform(model: Model, features: ArrayLike) -> Array:
    """The samples that features stand for.

    Args:
        model: What a method returned.
        features: As `transform` gives them.

    Returns:
        Images (n, h, w) for a 2-D method, and otherwise flat rows (n, m).

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> model = rjax.pca2d(images, 3)
        >>> rjax.inverse_transform(model, rjax.transform(model, images)).shape
        (20, 16, 16)
    """
    features = checks.floats(features, "features")
    expected = feature_shape(model)
    if features.shape[-len(expected) :] != expected:
        raise InputError(f"features must end in shape {expected}, but have shape {features.shape}")
    return _apply(_restore, model, features)


def reconstruct(model: Model, x: ArrayLike) -> Array:
    """Samples as the model sees them: `inverse_transform` of their `transform`.

    Args:
        model: What a method returned.
        x: Samples shaped like those of the fit, or a single one.

    Returns:
        An array in the shape of `x`, with its columns in the order of `x`.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> rjax.reconstruct(rjax.pca(images, 3), images).shape
        (20, 16, 16)
    """
    titles, matched = checks.column_titles(x), _by_title(model, x)
    restored = _apply(_round_trip, model, basis_inputs(model, matched), np.shape(matched))
    if titles is None or titles == (own := checks.column_titles(matched) or ()):
        return restored
    if len(titles) > len(own):
        raise InputError(f"the model cannot reconstruct the columns {sorted({*titles} - {*own})}")
    return restored[:, np.array([own.index(title) for title in titles])]


def truncate(model: Nested, k: int) -> Nested:
    """The fit for a smaller k, from a nested model: one whose first components do not depend on k.

    Args:
        model: A nested method's model, or a batch of them from `vmap`.
        k: How many components to keep.

    Returns:
        A model of the same type.

    Example:
        >>> import rjax
        >>> model = rjax.gc2dpca(rjax.datasets.views(4, 5, 16).data, 8)
        >>> rjax.truncate(model, 3).basis.shape
        (16, 3)
    """
    if isinstance(model, TwoSidedModel) or (model.info is not None and not model.info.nested):
        raise InputError("this method finds its components together: fit it again with the new k")
    k = checks.count(k, "k", most=model.basis.shape[-1], limit="the model's components")
    return model.first(k)


def feature_shape(model: Model) -> tuple[int, ...]:
    """The shape of one sample's features."""
    if isinstance(model, TwoSidedModel):
        return model.left.basis.shape[1], model.right.basis.shape[1]
    return (model.mean.shape[:1] if isinstance(model, ImageModel) else ()) + model.basis.shape[1:]


def _by_title(model: Model, x: Any) -> Any:
    """A DataFrame's columns in the order of the fit."""
    known, titles = getattr(model, "columns", None), checks.column_titles(x)
    if known is None or titles is None or known == titles:
        return x
    if missing := [title for title in known if title not in titles]:
        raise InputError(
            f"x lacks the model's columns {missing}; to match by position, pass x.to_numpy()"
        )
    if len({*known}) < len(known) or len({*titles}) < len(titles):
        raise InputError("columns that share a title cannot be matched: pass x.to_numpy()")
    return x[list(known)]


def basis_inputs(model: Model, x: ArrayLike) -> Array:
    """What the basis applies to: `x` checked, flattened for vectors, and through any kernel."""
    if not isinstance(model, Model):
        raise TypeError(f"model must be what a fit returns, not {type(model).__name__}")
    if (model.right if isinstance(model, TwoSidedModel) else model).basis.ndim != 2:
        raise InputError("this is a batch of models: apply it with jax.vmap")
    x = checks.floats(x, "x")
    if isinstance(model, ImageModel | TwoSidedModel):
        if x.shape[-2:] != model.mean.shape:
            raise InputError(f"the model takes images of shape {model.mean.shape}, not {x.shape}")
        return x
    size = len(model.basis) if model.mean is None else model.mean.size
    if math.prod(x.shape[1:]) == size:
        x = reshaped(x, len(x), size)
    elif x.shape != (size,):
        raise InputError(f"the model takes samples of {size} values, but x has shape {x.shape}")
    if isinstance(model, KernelModel) and model.kernel is not None:
        return _kernel_values(model.kernel, x)
    return x


@compiled
def _kernel_values(kernel: Kernel, x: Array) -> Array:
    return kernel(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], -1)


def _apply(
    function: Callable[[Any, Any], Any], model: Model, x: Array, shape: tuple[int, ...] = ()
) -> Array:
    """`function(model, x)`. It is a product or two, which gain nothing from compiling on a CPU."""
    model = replace(model, info=None)
    if not is_on_host((model, x)):
        whole = _compiled(model, x, function=function)
        return whole.reshape(shape) if shape else whole
    dtypes = (leaf.dtype for leaf in jax.tree.leaves((model, x)))
    dtype = jax.dtypes.canonicalize_dtype(np.result_type(*dtypes))
    model, samples = jax.tree.map(lambda leaf: np.asarray(leaf, dtype), (model, x))
    sample_axes = 2 if isinstance(model, ImageModel | TwoSidedModel) else 1
    leading = samples.shape[:-sample_axes]
    samples = samples.reshape(-1, *samples.shape[-sample_axes:])
    with np.errstate(all="ignore"):  # as in JAX
        block = function(model, samples[: (step := math.ceil(_BLOCK_VALUES / samples[0].size))])
        result = aligned_empty((len(samples), *block.shape[1:]), dtype)
        result[:step] = block
        for start in range(step, len(samples), step):
            result[start : start + step] = function(model, samples[start : start + step])
    return jax.device_put(result.reshape(shape or leading + result.shape[1:]))


@compiled
def _compiled(model: Model, x: Array, *, function: Callable[[Model, Array], Array]) -> Array:
    return function(model, x)


# The rest uses only operators that NumPy and JAX share.


def _features(model: Model, x: Array) -> Array:
    if isinstance(model, TwoSidedModel):
        return _times(_features(model.right, x).mT, model.left.basis).mT
    centre = model.column_mean if isinstance(model, KernelModel) else model.mean
    return _times(x - _like(x, centre, model), model.basis)


def _restore(model: Model, features: Array) -> Array:
    if isinstance(model, TwoSidedModel):
        return _restore(model.right, _times(features.mT, _recovery(model.left).T).mT)
    if model.mean is None:
        raise InputError("a precomputed kernel has no pre-image: the samples were never seen")
    deviations = _times(features, _recovery(model).T)
    return deviations + _like(deviations, model.mean, model)


def _round_trip(model: Model, x: Array) -> Array:
    return _restore(model, _features(model, x))


def _recovery(model: ImageModel | VectorModel | KernelModel) -> Array:
    return model.basis if model.recovery is None else model.recovery


def _times(rows: Array, matrix: Array) -> Array:
    """`rows @ matrix` as one product, however the rows are stacked."""
    return (rows.reshape(-1, len(matrix)) @ matrix).reshape(*rows.shape[:-1], -1)


def _like(samples: Array, sample: Array, model: Model) -> Array:
    """One sample, with as many axes as `samples`."""
    shape = sample.shape if isinstance(model, ImageModel) else (sample.size,)
    return sample.reshape((1,) * (samples.ndim - len(shape)) + shape)

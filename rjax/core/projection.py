"""Using a fitted model: features, reconstructions and fewer components."""

import math
from dataclasses import replace
from typing import TypeVar

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.errors import InputError
from rjax.core.jit import compiled
from rjax.core.models import ImageModel, KernelModel, Model, TwoSidedModel, VectorModel

Nested = TypeVar("Nested", ImageModel, VectorModel, KernelModel)


def transform(model: Model, x: ArrayLike) -> Array:
    """The features of samples: (n, h, k) for images, (n, k) for a vector or kernel method."""
    return _features(model, _samples(model, x))


def inverse_transform(model: Model, features: ArrayLike) -> Array:
    """The samples that features stand for: (n, h, w) for images, flat rows otherwise."""
    features = checks.floats(features, "features")
    expected = feature_shape(model)
    if features.shape[-len(expected) :] != expected:
        raise InputError(f"features must end in shape {expected}, but have shape {features.shape}")
    return _restore(model, features)


def feature_shape(model: Model) -> tuple[int, ...]:
    """The shape of one sample's features."""
    if isinstance(model, TwoSidedModel):
        return model.left.basis.shape[1], model.right.basis.shape[1]
    return (model.mean.shape[:1] if isinstance(model, ImageModel) else ()) + model.basis.shape[1:]


def reconstruct(model: Model, x: ArrayLike) -> Array:
    """`x` as the model sees it, in the shape of `x`."""
    x = checks.floats(x, "x", finite=False)
    return _round_trip(model, _samples(model, x)).reshape(x.shape)


def truncate(model: Nested, k: int) -> Nested:
    """The first `k` components of a nested model, or of a batch of them."""
    if isinstance(model, TwoSidedModel) or (model.info is not None and not model.info.nested):
        raise InputError("this method finds its components together: fit it again with the new k")
    checks.count(k, "k", most=model.basis.shape[-1], limit="the model's components")
    info = model.info and replace(
        model.info,
        iterations=model.info.iterations[..., :k],
        objective=model.info.objective[..., :k],
        rank=jnp.minimum(model.info.rank, k),
        history=None if model.info.history is None else model.info.history[..., :k, :],
        log_objective=_first(model.info.log_objective, k),
    )
    return replace(model, basis=model.basis[..., :k], recovery=_first(model.recovery, k), info=info)


def _first(values: Array | None, k: int) -> Array | None:
    return None if values is None else values[..., :k]


def _samples(model: Model, x: ArrayLike) -> Array:
    """Check `x` against the model, and flatten it if the model takes vectors."""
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
        return x.reshape(len(x), size)
    if x.shape != (size,):
        raise InputError(f"the model takes samples of {size} values, but x has shape {x.shape}")
    return x


def _offset(mean: Array, like: Array) -> Array:
    return jnp.broadcast_to(mean, like.shape)


@compiled
def _features(model: Model, x: Array) -> Array:
    if isinstance(model, TwoSidedModel):
        return jnp.einsum("hj,...hk->...jk", model.left.basis, _features(model.right, x))
    if isinstance(model, KernelModel):
        if model.kernel is not None:
            x = model.kernel(jnp.atleast_2d(x)).reshape(*x.shape[:-1], -1)
        return (x - _offset(model.column_mean, x)) @ model.basis
    mean = model.mean.ravel() if isinstance(model, VectorModel) else model.mean
    return (x - _offset(mean, x)) @ model.basis


@compiled
def _restore(model: Model, features: Array) -> Array:
    if isinstance(model, TwoSidedModel):
        return _restore(model.right, jnp.einsum("hj,...jk->...hk", _way_back(model.left), features))
    if model.mean is None:
        raise InputError("a precomputed kernel has no pre-image: the samples were never seen")
    deviations = features @ _way_back(model).T
    mean = model.mean if isinstance(model, ImageModel) else model.mean.ravel()
    return deviations + _offset(mean, deviations)


def _way_back(model: ImageModel | VectorModel | KernelModel) -> Array:
    return model.basis if model.recovery is None else model.recovery


@compiled
def _round_trip(model: Model, x: Array) -> Array:
    return _restore(model, _features(model, x))

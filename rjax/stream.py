"""Incremental GC2DPCA: a running mean and a weighted sample of rows, in a state of fixed size.

The rows are kept raw, by priority sampling (Duffield, Lund and Thorup), and centred only when a
model is asked for, so that it does not matter what the mean was when they arrived.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Float, Int

from rjax.core import checks
from rjax.core.components import on_host
from rjax.core.errors import InputError
from rjax.core.jit import compiled
from rjax.core.loop import select
from rjax.core.models import ImageModel
from rjax.core.numerics import average, order_statistic
from rjax.core.stored import stored
from rjax.methods.gc2dpca import gc2dpca

__all__ = ["StreamState", "init", "model", "update"]

_SMOOTHED = {"smoothing": 0.5, "tolerance": 3e-3}  # finer than this is noise of the sample
_DEFAULT_KEY = np.array([4070199207, 4202968722], np.uint32)  # the bits that key 0 would draw
_GOLDEN = 2654435769  # 2³² over the golden ratio


@stored(
    "StreamState",
    "rows positions log_weights priorities threshold mean mass seen rejected key s decay",
)
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StreamState:
    """All that is remembered of a stream. Its size is fixed, and `save_model` stores it.

    Attributes:
        rows: The kept image rows, as they arrived: (capacity, w).
        positions: Each kept row's place in its image.
        log_weights: 0 for a new row, falling with age; -∞ in an empty slot.
        priorities: ln(weight / u), for u uniform on (0, 1). The rows of highest priority are kept.
        threshold: The highest priority that was ever dropped.
        mean: The mean of all images: (h, w).
        mass: How many images that mean stands for, discounted by age.
        seen: How many images have been taken in.
        rejected: How many were left out, under tracing, because their batch held NaN or infinity.
        key: Draws the sample.
        s: GC2DPCA's exponent for each component.
        decay: How much a log weight falls with each image.

    Example:
        >>> import rjax
        >>> rjax.stream.init((16, 16), 3, capacity=100).rows.shape
        (100, 16)
    """

    rows: Float[Array, "capacity w"]
    positions: Int[Array, " capacity"]
    log_weights: Float[Array, " capacity"]
    priorities: Float[Array, " capacity"]
    threshold: Array
    mean: Float[Array, "h w"]
    mass: Array
    seen: Array
    rejected: Array
    key: Array
    s: Float[Array, " k"]
    decay: Array


def init(
    shape: tuple[int, int],
    k: int,
    s: ArrayLike = 1.0,
    *,
    capacity: int = 10_000,
    half_life: ArrayLike | None = None,
    key: Array | None = None,
    dtype: DTypeLike = np.float32,
) -> StreamState:
    """An empty stream of images of `shape`.

    Args:
        shape: (h, w).
        k: How many components `model` finds.
        s: GC2DPCA's exponent.
        capacity: How many rows are kept.
        half_life: After this many more images an image counts half. By default none is forgotten.
        key: Draws the sample.
        dtype: The state's precision.

    Returns:
        The state to pass to `update`.

    Example:
        >>> import rjax
        >>> int(rjax.stream.init((16, 16), 3, capacity=100).seen)
        0
    """
    if np.shape(shape) != (2,):
        raise InputError(f"shape must be (h, w), not {shape}")
    h, w = (checks.count(side, "shape") for side in shape)
    checks.count(k, "k", most=w, limit="the image width")
    checks.count(capacity, "capacity", least=k, limit="k")
    dtype = jax.dtypes.canonicalize_dtype(dtype)
    zero = np.zeros((), dtype)
    decay: ArrayLike = zero
    if half_life is not None:
        decay = math.log(2) / checks.number(half_life, "half_life", dtype, positive=True)
    empty = np.full(capacity, -np.inf, dtype)
    fields: dict[str, Any] = {
        "rows": np.zeros((capacity, w), dtype),
        "positions": np.zeros(capacity, np.int32),
        "log_weights": empty,
        "priorities": empty,
        "threshold": empty[0],
        "mean": np.zeros((h, w), dtype),
        "mass": zero,
        "seen": np.uint32(0),
        "rejected": np.uint32(0),
        "key": _DEFAULT_KEY if key is None else jax.random.bits(key, (2,), jnp.uint32),
        "s": checks.number(s, "s", dtype, shape=(k,)),
        "decay": decay,
    }
    return StreamState(**jax.device_put(fields))


def update(state: StreamState, batch: ArrayLike) -> StreamState:
    """Take in a batch of images. The cost does not depend on how many came before.

    Args:
        state: From `init`, or from an earlier update.
        batch: A stack of shape (n, h, w).

    Returns:
        The new state. The one passed in is unchanged.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> int(rjax.stream.update(rjax.stream.init((16, 16), 3, capacity=100), images).seen)
        20
    """
    batch = checks.floats(batch, "batch")
    if batch.shape[1:] != state.mean.shape:
        raise InputError(
            f"batch must have shape (n, h, w) with (h, w) = {state.mean.shape}, not {batch.shape}"
        )
    return _update(state, batch)


def model(state: StreamState, **options: Any) -> ImageModel:
    """Fit GC2DPCA to the rows kept, each weighted to stand for those that were dropped.

    The kinks in a sample's objective are accidents of the draw. So once rows have been dropped they
    are smoothed, which brings the basis nearer to the fit of all rows.

    Args:
        state: A stream that has seen at least one image.
        **options: `gc2dpca`'s `start`, `solver`, `smoothing`, `tolerance` and `max_iterations`.

    Returns:
        A model with the mean of all the images.

    Example:
        >>> import rjax
        >>> state = rjax.stream.init((16, 16), 3, capacity=100)
        >>> state = rjax.stream.update(state, rjax.datasets.views(4, 5, 16).data)
        >>> rjax.stream.model(state).basis.shape
        (16, 3)
    """
    if not checks.is_traced(state) and int(state.seen) == 0:
        raise InputError("the stream has seen no images yet")
    rows, weights = sample(state)
    exact = partial(
        gc2dpca,
        rows,
        len(state.s),
        state.s,
        weights=weights,
        mean=np.zeros(rows.shape[1:], rows.dtype),
        **options,
    )
    literal = options.get("solver") == "paper"
    smooth = exact if literal else partial(exact, **(_SMOOTHED | options))
    dropped = on_host(lambda threshold: threshold > -np.inf, state.threshold)
    if checks.is_traced(dropped):
        return replace(lax.cond(dropped, smooth, exact), mean=state.mean)
    return replace(smooth() if dropped else exact(), mean=state.mean)


@compiled
def sample(state: StreamState) -> tuple[Array, Array]:
    """The kept rows, centred, as images of one row; and the weight of each."""
    logs = jnp.where(
        state.priorities > -jnp.inf, jnp.maximum(state.log_weights, state.threshold), -jnp.inf
    )
    return (state.rows - state.mean[state.positions])[:, None], jnp.exp(logs - logs.max())


@compiled
def _update(state: StreamState, batch: Array) -> StreamState:
    (n, h, w), dtype, capacity = batch.shape, state.mean.dtype, len(state.rows)
    batch, ageing = batch.astype(dtype), n * state.decay
    log_weights = state.decay * jnp.arange(1 - n, 1, dtype=dtype)
    weights = jnp.exp(log_weights)
    mass = state.mass * jnp.exp(-ageing) + weights.sum()
    mean = state.mean + average(batch - state.mean[None], weights) * (weights.sum() / mass)

    # Neighbouring rows are alike, so an image's draws are spread evenly rather than independent.
    key = jax.random.fold_in(jax.random.wrap_key_data(state.key, impl="threefry2x32"), state.seen)
    positions = jnp.tile(jnp.arange(h, dtype=jnp.int32), n)
    offsets = jnp.repeat(jax.random.bits(key, (n,), jnp.uint32), h)
    draws = offsets + positions.astype(jnp.uint32) * np.uint32(_GOLDEN)
    log_weights = jnp.repeat(log_weights, h)
    arrivals = log_weights - jnp.log((draws.astype(dtype) + 0.5) / 2.0**32)
    # A batch with NaN or infinity gets no slot, and leaves the rest as it was.
    valid = jnp.isfinite(mean).all()
    ageing, arrivals = jnp.where(valid, ageing, 0), jnp.where(valid, arrivals, -jnp.inf)

    priorities = state.priorities - ageing
    threshold = order_statistic(jnp.concatenate([priorities, arrivals]), n * h)
    most = min(capacity, n * h)
    (entering,) = jnp.nonzero(arrivals > threshold, size=most, fill_value=-1)
    (free,) = jnp.nonzero(priorities <= threshold, size=most, fill_value=capacity)
    slots = jnp.where(entering >= 0, free, capacity)

    def admit(kept: Array, new: Array) -> Array:
        return kept.at[slots].set(new[entering], mode="drop")

    mean, mass = select(valid, (mean, mass), (state.mean, state.mass))
    return replace(
        state,
        rows=admit(state.rows, batch.reshape(-1, w)),
        positions=admit(state.positions, positions),
        log_weights=admit(state.log_weights - ageing, log_weights),
        priorities=admit(priorities, arrivals),
        threshold=jnp.maximum(state.threshold - ageing, threshold),
        mean=mean,
        mass=mass,
        seen=state.seen + valid * np.uint32(n),
        rejected=state.rejected + ~valid * np.uint32(n),
    )

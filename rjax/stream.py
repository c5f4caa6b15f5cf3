"""Incremental GC2DPCA: a running mean and a weighted sample of rows, in a state of fixed size.

The rows are kept raw, by priority sampling (Duffield, Lund and Thorup), and centred only when a
model is asked for, so that it does not matter what the mean was when they arrived.
"""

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
from rjax.core.errors import InputError
from rjax.core.jit import compiled
from rjax.core.loop import select
from rjax.core.models import ImageModel
from rjax.core.numerics import average, order_statistic
from rjax.core.stored import stored
from rjax.methods.gc2dpca import gc2dpca

__all__ = ["StreamState", "init", "model", "update"]

_SMOOTHED = {"smoothing": 0.5, "tolerance": 3e-3}  # finer than this is noise of the sample
_GOLDEN = 2654435769  # 2³² over the golden ratio


@stored(
    "StreamState",
    "rows positions log_weights priorities threshold mean mass seen rejected key s decay",
)
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StreamState:
    """All that is remembered of a stream. `save_model` stores it."""

    rows: Float[Array, "capacity w"]
    positions: Int[Array, " capacity"]  # each row's place in its image
    log_weights: Float[Array, " capacity"]  # 0 for a new row, falling with age; -∞ in an empty slot
    priorities: Float[Array, " capacity"]  # ln(weight / u), for u uniform on (0, 1)
    threshold: Array  # the highest priority that was ever dropped
    mean: Float[Array, "h w"]
    mass: Array  # the images behind the mean, discounted by age
    seen: Array
    rejected: Array  # images in batches that held NaN or infinity, under tracing
    key: Array
    s: Float[Array, " k"]
    decay: Array  # of a log weight, per image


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
    """
    if np.shape(shape) != (2,):
        raise InputError(f"shape must be (h, w), not {shape}")
    h, w = (checks.count(side, "shape") for side in shape)
    checks.count(k, "k", most=w, limit="the image width")
    checks.count(capacity, "capacity", least=k, limit="k")
    zero = jnp.zeros((), jax.dtypes.canonicalize_dtype(dtype))
    decay = zero
    if half_life is not None:
        decay += 0.6931471805599453 / checks.number(
            half_life, "half_life", zero.dtype, positive=True
        )
    empty = jnp.full(capacity, -np.inf, zero.dtype)
    return StreamState(
        rows=jnp.zeros((capacity, w), zero.dtype),
        positions=jnp.zeros(capacity, jnp.int32),
        log_weights=empty,
        priorities=empty,
        threshold=empty[0],
        mean=jnp.zeros((h, w), zero.dtype),
        mass=zero,
        seen=jnp.uint32(0),
        rejected=jnp.uint32(0),
        key=jax.random.bits(jax.random.key(0) if key is None else key, (2,), jnp.uint32),
        s=jnp.asarray(checks.number(s, "s", zero.dtype, shape=(k,))),
        decay=decay,
    )


def update(state: StreamState, batch: ArrayLike) -> StreamState:
    """Take in a batch (n, h, w). Its cost does not depend on how many images came before."""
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
    """
    if not checks.is_traced(state) and state.seen == 0:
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
    dropped = state.threshold > -np.inf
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

"""Descent within bounds, from many starts at once. A point x is one number or a vector."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from rjax.core import batching
from rjax.core.loop import iterate, select
from rjax.core.sharding import spread
from rjax.explorer.optimizers import Optimizer

# Lengths are shares of the range between the bounds.
_JOINING = 0.05  # a start that comes this near a better one's path would only repeat it
_REACH = 1 / 3  # how far a tangent is trusted, until the slope has been seen to turn
_PROBE = 0.05  # the width of a difference, enough to span many of a fit's small jumps


class Paths(NamedTuple):
    """The point, value and gradient for each start and step, repeated after a start settles."""

    x: Array
    value: Array
    gradient: Array
    steps: Array


class Stopping(NamedTuple):
    """A start has settled when a step, or the share of the value left to gain, is under these."""

    step: Array
    gain: float


class _Start(NamedTuple):
    active: Array
    value: Array
    gradient: Array
    x: Array
    memory: Any  # the optimiser's


class _State(NamedTuple):
    paths: Paths
    starts: _Start
    steps: Array


def descend(
    loss: Callable[[Any, Array], Array],
    data: Any,
    starts: Array,
    bounds: Array,
    stopping: Stopping,
    optimizer: Optimizer,
    max_steps: int,
    across_devices: bool = False,
) -> tuple[Paths, Array]:
    """Minimise `loss(data, x)` within `bounds` from each start. Also says if all settled."""

    def advance(data: Any, start: _Start) -> _Start:
        at = partial(loss, data)
        value, gradient = _value_and_slope(at, start.x, bounds)
        change, memory = optimizer.update(
            gradient, start.memory, start.x, value=value, grad=gradient, value_fn=at, bounds=bounds
        )
        return _Start(start.active, value, gradient, jnp.clip(start.x + change, *bounds), memory)

    def advance_if_active(data: Any, start: _Start) -> _Start:
        return lax.cond(start.active, lambda: advance(data, start), lambda: start)

    def step(state: _State) -> tuple[_State, Array, Array]:
        paths, now, t = state
        if across_devices:
            after = spread(batching.sequential_vmap(advance_if_active), data, now)
        else:
            after = map_members(partial(advance_if_active, data), now)
        from_now_on = jax.vmap(partial(jax.vmap(select, (0, None, 0)), jnp.arange(max_steps) >= t))
        paths = Paths(
            from_now_on(now.x, paths.x),
            from_now_on(after.value, paths.value),
            from_now_on(after.gradient, paths.gradient),
            paths.steps + now.active,
        )
        settled = jax.vmap(partial(_settled, bounds, stopping, jnp.nanmin(paths.value)))(
            paths, after.x
        )
        active = now.active & ~settled & ~_joins(bounds, paths, after.x)
        after = after._replace(active=active, x=jax.vmap(select)(active, after.x, now.x))
        return _State(paths, after, t + 1), jnp.zeros(()), ~active.any()

    count = len(starts)
    places = jnp.zeros((count, max_steps, *starts.shape[1:]), starts.dtype)
    values = jnp.zeros((count, max_steps), starts.dtype)
    paths = Paths(places, values, places, jnp.zeros(count, jnp.int32))
    first = _Start(
        jnp.ones(count, bool), values[:, 0], starts, starts, jax.vmap(optimizer.init)(starts)
    )
    last, progress = iterate(step, _State(paths, first, jnp.int32(0)), max_steps, record=False)
    return last.paths, progress.converged


def map_members(function: Callable[[Any], Any], members: Any) -> Any:
    """`vmap` on an accelerator. On a CPU a loop, which also spares tracing the batched fit."""
    if jax.default_backend() in batching.IN_TURN_ON:
        return lax.map(function, members)
    return jax.vmap(function)(members)


class _Probing(NamedTuple):
    value: Array
    gradient: Array
    blind: Array  # the coordinates whose slope is still to be found


def _value_and_slope(at: Callable[[Array], Array], x: Array, bounds: Array) -> tuple[Array, Array]:
    """The gradient, with a difference in place of any entry that is zero or not finite.

    A hard cap, or a count as the criterion, changes only in jumps, which no derivative sees.
    """
    inwards = _PROBE * (bounds[1] - bounds[0]) * jnp.where(x < bounds.mean(0), 1, -1)

    def evaluate(state: _Probing) -> tuple[_Probing, Array, Array]:
        probed = state.blind & (jnp.cumsum(state.blind).reshape(x.shape) == 1)
        point = x + jnp.where(probed, inwards, 0)
        if x.ndim:
            value, gradient = jax.value_and_grad(at)(point)
        else:  # forward mode is the cheaper one for a single number
            value, gradient = jax.jvp(at, (point,), (jnp.ones_like(x),))
        slopes = jnp.where(probed, (value - state.value) / inwards, state.gradient)
        state = select(
            probed.any(),
            _Probing(state.value, slopes, state.blind & ~probed),
            _Probing(value, gradient, (gradient == 0) | ~jnp.isfinite(gradient)),
        )
        return state, state.value, ~state.blind.any()

    first = _Probing(jnp.zeros((), x.dtype), x, jnp.zeros(x.shape, bool))
    last, _ = iterate(evaluate, first, 1 + x.size, record=False)
    return last.value, last.gradient


def _settled(
    bounds: Array, stopping: Stopping, best: Array, path: Paths, following: Array
) -> Array:
    x, value, gradient = path.x[-1], path.value[-1], path.gradient[-1]
    pinned = jnp.where(gradient > 0, x <= bounds[0], x >= bounds[1])
    # A convex criterion falls no further than its tangent does.
    reach = _REACH * (bounds[1] - bounds[0])
    if x.ndim == 0:  # and along a line, only up to where its slope has turned
        reach = jnp.min(abs(path.x - x), where=path.gradient * gradient < 0, initial=reach)
    gain, rise = jnp.sum(jnp.where(pinned, 0, abs(gradient) * reach)), value - path.value.min()
    flat = jnp.maximum(gain, rise) <= stopping.gain * abs(value)
    outrun = (x.ndim > 0) & (path.value.min() - gain > best)
    move = abs(following - x)
    short = move.any() & (move < stopping.step).all()  # a schedule may begin with no step at all
    return flat | outrun | short | ~jnp.isfinite(move).all() | ~jnp.isfinite(path.value).any()


def _joins(bounds: Array, paths: Paths, following: Array) -> Array:
    """Whether each start's next point lies on or near the stretch that a better one has covered."""
    count, steps = paths.value.shape
    visited, ahead = paths.x.reshape(count, steps, -1), following.reshape(count, 1, -1)
    margin = _JOINING * (bounds[1] - bounds[0]).reshape(1, 1, -1)
    near = (ahead > visited.min(1)[None] - margin) & (ahead < visited.max(1)[None] + margin)
    best = jnp.nanmin(paths.value, 1)
    earlier = jnp.tri(count, k=-1, dtype=bool)
    better = (best[None] < best[:, None]) | ((best[None] == best[:, None]) & earlier)
    return jnp.any(near.all(2) & better, 1)

"""Descent on S from many starts at once."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from rjax.core.batching import sequential_vmap
from rjax.core.loop import iterate, select
from rjax.core.sharding import spread

_FLAT = 1e-3  # a gain, as a share of the criterion, that is not worth another step
_JOINING = 0.15  # a start that comes this near a better one's path would only repeat it


class Paths(NamedTuple):
    """S, the criterion and its gradient for each start and step, repeated after a start settles."""

    s: Array
    value: Array
    gradient: Array
    steps: Array


class _Start(NamedTuple):
    active: Array
    value: Array
    gradient: Array
    s: Array
    memory: Any  # the optimiser's


def bracketing(first_step: float = 0.6, growth: float = 1.2) -> optax.GradientTransformation:
    """Stride downhill, faster each time, until the slope turns; then bisect.

    Only the gradient's sign is used: its size spans two orders of magnitude over S, and follows the
    data's units. A rise in the value counts as a turn too, since the fit can jump between optima.
    """

    def init(s: Any) -> Any:
        size, best = jnp.full_like(s, first_step / growth), (jnp.full((), jnp.inf, s.dtype), s)
        return size, jnp.zeros_like(s), jnp.zeros(s.shape, bool), best

    def update(gradient: Any, state: Any, params: Any = None, **given: Any) -> tuple[Any, Any]:
        size, last_sign, turned, best = state
        rose = (given["value"] > best[0]) & (params.ndim == 0)
        sign = jnp.sign(jnp.where(rose, params - best[1], gradient))
        turned |= sign * last_sign < 0
        size *= jnp.where(turned, 0.5, growth)
        return -sign * size, (size, sign, turned, select(rose, best, (given["value"], params)))

    return optax.GradientTransformationExtraArgs(init, update)


def descend(
    loss: Callable[[Any, Array], Array],
    data: Any,
    starts: Array,
    bounds: Array,
    tolerance: Array,
    optimizer: optax.GradientTransformation,
    max_steps: int,
) -> tuple[Paths, Array]:
    """Minimise `loss(data, s)` within `bounds` from each start. Also says if all settled."""
    transformation = optax.with_extra_args_support(optimizer)

    def advance(data: Any, s: Array, memory: Any) -> tuple[Array, Array, Array, Any]:
        at = partial(loss, data)
        # Forward mode is the cheaper one for a single S.
        value, gradient = (
            jax.value_and_grad(at)(s) if s.ndim else jax.jvp(at, (s,), (jnp.ones_like(s),))
        )
        change, memory = transformation.update(
            gradient, memory, s, value=value, grad=gradient, value_fn=at
        )
        return value, gradient, s + change, memory

    @sequential_vmap
    def advance_if_active(data: Any, start: _Start) -> tuple[Array, Array, Array, Any]:
        active, *last = start
        return lax.cond(active, lambda: advance(data, start.s, start.memory), lambda: tuple(last))

    def step(state: tuple[Paths, Array, _Start]) -> tuple[tuple, Array, Array]:
        paths, t, now = state
        value, gradient, following, memory = spread(advance_if_active, data, now)
        following = jnp.clip(following, *bounds)
        from_now_on = jax.vmap(partial(jax.vmap(select, (0, None, 0)), jnp.arange(max_steps) >= t))
        paths = Paths(
            from_now_on(now.s, paths.s),
            from_now_on(value, paths.value),
            from_now_on(gradient, paths.gradient),
            paths.steps + now.active,
        )
        settled = jax.vmap(partial(_settled, bounds, tolerance))(paths, following)
        active = now.active & ~settled & ~_joins(paths, following)
        s = jax.vmap(select)(active, following, now.s)
        return (
            (paths, t + 1, _Start(active, value, gradient, s, memory)),
            jnp.zeros(()),
            ~active.any(),
        )

    count = len(starts)
    places = jnp.zeros((count, max_steps, *starts.shape[1:]), starts.dtype)
    values = jnp.zeros((count, max_steps), starts.dtype)
    paths = Paths(places, values, places, jnp.zeros(count, jnp.int32))
    memory = jax.vmap(transformation.init)(starts)
    first = _Start(jnp.ones(count, bool), values[:, 0], starts, starts, memory)
    (paths, _, _), progress = iterate(step, (paths, jnp.int32(0), first), max_steps, record=False)
    return paths, progress.converged


def _settled(bounds: Array, tolerance: Array, path: Paths, following: Array) -> Array:
    s, value, gradient = path.s[-1], path.value[-1], path.gradient[-1]
    pinned = jnp.where(gradient > 0, s <= bounds[0], s >= bounds[1])
    # A convex curve falls no further than its tangent does, up to where the slope has turned.
    reach = jnp.min(abs(path.s - s[None]), 0, where=path.gradient * gradient[None] < 0, initial=1)
    gain, rise = jnp.sum(jnp.where(pinned, 0, abs(gradient) * reach)), value - path.value.min()
    flat = jnp.maximum(gain, rise) <= _FLAT * abs(value)
    move = abs(following - s).max()
    return flat | ((move > 0) & (move < tolerance)) | ~jnp.isfinite(value + move)


def _joins(paths: Paths, following: Array) -> Array:
    """Whether each start's next S lies on or near the stretch that a better start has covered."""
    count, steps = paths.value.shape
    visited, ahead = paths.s.reshape(count, steps, -1), following.reshape(count, 1, -1)
    low, high = visited.min(1)[None] - _JOINING, visited.max(1)[None] + _JOINING
    places = jnp.argsort(jnp.argsort(jnp.nanmin(paths.value, 1)))
    return jnp.any(((ahead > low) & (ahead < high)).all(2) & (places[None] < places[:, None]), 1)

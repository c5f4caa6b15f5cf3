"""The explorer's own optimisers. They follow optax's protocol, without the cost of importing it.

Neither needs a learning rate. Steps are shares of the bounds, since a gradient's size spans orders
of magnitude and follows the data's units.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from rjax.core.loop import select
from rjax.core.numerics import safe_divide

_FIRST_STEP = 0.2  # three starts then cover most of the range in two steps
_STRIDE_GROWTH = 1.2
_LONGEST_STEP = 0.5
_FLATTENING = 0.25  # of the curvature estimate, where the slope has not eased along a step


class Optimizer(NamedTuple):
    """`init(x)`, and `update(gradient, state, x, *, value, bounds, ...) -> (step, state)`."""

    init: Callable[..., Any]
    update: Callable[..., tuple[Any, Any]]


class _Point(NamedTuple):
    x: Array
    value: Array
    gradient: Array

    @classmethod
    def unvisited(cls, x: Array) -> "_Point":
        return cls(x, jnp.full((), jnp.inf, x.dtype), jnp.zeros_like(x))


class _Bracket(NamedTuple):
    best: _Point
    stride: Array
    last_sign: Array
    turned: Array


def _open_bracket(x: Array) -> _Bracket:
    stride = jnp.full_like(x, _FIRST_STEP / _STRIDE_GROWTH)
    return _Bracket(_Point.unvisited(x), stride, jnp.zeros_like(x), jnp.zeros(x.shape, bool))


def _bracket(
    gradient: Array, state: _Bracket, x: Array, *, value: Array, bounds: Array, **_: Any
) -> tuple[Array, _Bracket]:
    rose = ~(value <= state.best.value) & (x.ndim == 0)
    sign = jnp.sign(jnp.where(rose, x - state.best.x, gradient))
    turned = state.turned | (sign * state.last_sign < 0)
    stride = state.stride * jnp.where(turned, 0.5, _STRIDE_GROWTH)
    best = select(rose, state.best, _Point(x, value, gradient))
    return -sign * stride * (bounds[1] - bounds[0]), _Bracket(best, stride, sign, turned)


BRACKETING = Optimizer(_open_bracket, _bracket)
"""Stride downhill, faster each time, until the slope turns; then bisect.

A rise in the value counts as a turn too, since a fit can jump between optima.
"""


class _Region(NamedTuple):
    best: _Point
    curvature: Array  # zero until a step has shown some
    radius: Array


def _open_region(x: Array) -> _Region:
    unknown = jnp.zeros((len(x), len(x)), x.dtype)
    return _Region(_Point.unvisited(x), unknown, jnp.asarray(_FIRST_STEP, x.dtype))


def _quasi_newton(
    gradient: Array, state: _Region, x: Array, *, value: Array, bounds: Array, **_: Any
) -> tuple[Array, _Region]:
    span = bounds[1] - bounds[0]
    here = _Point((x - bounds[0]) / span, value, gradient * span)
    step = jnp.where(jnp.isinf(state.best.value), 0, here.x - state.best.x)
    curvature = _bfgs(state.curvature, step, here.gradient - state.best.gradient)
    better, length = value < state.best.value, abs(step).max()
    radius = jnp.where(better, jnp.clip(2 * length, state.radius, _LONGEST_STEP), length / 2)
    best = select(better, here, state.best)

    free = jnp.where(best.gradient > 0, best.x > 0, best.x < 1)
    downhill, known = jnp.where(free, -best.gradient, 0), curvature.any()
    system = jnp.where(jnp.outer(free, free) & known, curvature, jnp.eye(len(x), dtype=x.dtype))
    move = jnp.linalg.solve(system, downhill)
    fitting = safe_divide(radius, abs(move).max())
    following = best.x + move * jnp.where(known, jnp.minimum(fitting, 1), fitting)
    return (following - here.x) * span, _Region(best, curvature, radius)


def _bfgs(curvature: Array, step: Array, change: Array) -> Array:
    """The curvature estimate, corrected by the `change` of the gradient along a `step`."""
    bend = step @ change
    isotropic = safe_divide(bend, step @ step) * jnp.eye(len(step), dtype=step.dtype)
    earlier = jnp.where(curvature.any(), curvature, isotropic)
    expected = earlier @ step
    removed = safe_divide(jnp.outer(expected, expected), step @ expected)
    corrected = earlier - removed + safe_divide(jnp.outer(change, change), bend)
    return jnp.where(bend > 0, corrected, _FLATTENING * curvature)


QUASI_NEWTON = Optimizer(_open_region, _quasi_newton)
"""BFGS steps from the best point so far, within the bounds and a trust region."""

"""Choosing GC2DPCA's exponent: minimise a criterion J(V(S)) by its implicit gradient."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.contract import warn
from rjax.core.errors import InputError
from rjax.core.jit import compiled
from rjax.core.models import ImageModel
from rjax.core.numerics import safe_divide
from rjax.explorer import criteria
from rjax.explorer.descent import Paths, bracketing, descend
from rjax.methods.gc2dpca import follow, gc2dpca
from rjax.restoration.repair import look_clean
from rjax.sweeps.trials import Noise

_DEFAULT_OPTIMIZER = bracketing()
_FLAT_RANGE = 0.002


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Exploration:
    """What `explore_s` found.

    Attributes:
        s: The best S visited.
        value: The criterion there.
        model: The exact fit of the given images at that S.
        trajectories: `s`, `value` and `gradient` by start and step, and each start's `steps`.
        flat_range: An interval of S on which the criterion is within 0.2% of `value`, going by the
            points visited. None with one S per component.
        on_bound: Whether `s` lies on a bound.
        converged: Whether every start settled within `max_steps`.
    """

    s: Array
    value: Array
    model: ImageModel
    trajectories: Paths
    flat_range: Array | None
    on_bound: Array
    converged: Array


def explore_s(
    images: ArrayLike,
    k: int,
    *,
    clean: ArrayLike | None = None,
    labels: Any = None,
    criterion: str | Callable[[ImageModel, Array], Array] | None = None,
    starts: int | ArrayLike = 3,
    bounds: tuple[float, float] = (0.0, 3.0),
    per_component: bool = False,
    noise: Noise | None = None,
    seeds: int = 3,
    key: Array | None = None,
    optimizer: optax.GradientTransformation | None = None,
    tolerance: ArrayLike = 0.05,
    max_steps: int = 30,
) -> Exploration:
    """Find the S at which GC2DPCA does best, by descent from several starts.

    By default the criterion is the reconstruction error of the images that look undamaged.

    Args:
        images: A stack (n, h, w).
        k: The number of components.
        clean: Booleans that mark the undamaged images, if they are known.
        labels: One per image: minimise a smooth nearest-neighbour loss instead.
        criterion: Or your own `f(model, images) -> number`, or "phi" for the paper's objective.
        starts: How many starts to spread over the bounds, or their values.
        bounds: The least and greatest S.
        per_component: Give each component an S of its own.
        noise: Average the criterion over `seeds` corruptions `noise(key, images)`.
        seeds: How many, drawn from `key`.
        key: The random key for the noise.
        optimizer: Any optax optimiser. The default strides until the slope turns, then bisects.
        tolerance: A start has settled when its step is shorter than this.
        max_steps: The most steps for a start.
    """
    images = checks.images(images, k)
    limits = checks.number(bounds, "bounds", images.dtype, shape=(2,))
    if not checks.is_traced(limits) and limits[0] >= limits[1]:
        raise InputError(f"bounds must be (low, high), not {bounds}")
    if sum(option is not None for option in (clean, labels, criterion)) > 1:
        raise InputError("pass only one of clean, labels and criterion")
    stacks, hit = images[None], None
    if noise is not None:
        keys = jax.random.split(
            jax.random.key(0) if key is None else key, checks.count(seeds, "seeds")
        )
        stacks, hit = map(jnp.stack, zip(*(noise(each, images) for each in keys), strict=True))
    function, side = _criterion(images, hit, clean, labels, criterion)
    s, value, paths, flat_range, on_bound, converged = _explore(
        (stacks, side),
        _starts(starts, limits, k, per_component),
        limits,
        checks.number(tolerance, "tolerance", images.dtype),
        k=k,
        criterion=function,
        optimizer=_DEFAULT_OPTIMIZER if optimizer is None else optimizer,
        max_steps=checks.count(max_steps, "max_steps"),
    )
    if not checks.is_traced(value):
        if not np.isfinite(value):
            raise InputError("the criterion was not finite at any start")
        if not converged:
            warn("explore_s did not settle: it needs a larger max_steps")
    return Exploration(s, value, gc2dpca(images, k, s), paths, flat_range, on_bound, converged)


def _criterion(
    images: Array, hit: Array | None, clean: Any, labels: Any, own: Any
) -> tuple[Callable[..., Array], Any]:
    """The criterion, and its side information for each stack."""
    stacks = 1 if hit is None else len(hit)
    if callable(own):
        return own, None
    if own is not None:
        checks.choice(own, "criterion", ("phi",))
        return criteria.phi, None
    if labels is not None:
        return criteria.neighbours, jnp.tile(
            checks.classes(labels=(labels, len(images)))[0], (stacks, 1)
        )
    clean = look_clean(images) if clean is None else checks.mask(clean, "clean", images.shape[:1])
    marks = (
        clean[None] if hit is None else jnp.pad(clean, (0, hit.shape[1] - len(clean)))[None] & ~hit
    )
    if not checks.is_traced(marks) and not marks.any(1).all():
        raise InputError("no image is clean, so there is no error to minimise")
    return criteria.arce, marks


def _starts(starts: Any, bounds: Array, k: int, per_component: bool) -> Array:
    if isinstance(starts, int | np.integer):
        shares = (np.arange(checks.count(starts, "starts")) + 0.5) / starts
        starts = bounds[0] + (bounds[1] - bounds[0]) * shares**1.5  # most happens at small S
    shape = np.shape(starts) or (1,)
    if 0 in shape or shape[1:] not in ((), (k,) * per_component):
        raise InputError(f"starts must be a count or a list of values, but has shape {shape}")
    least, most = (0, np.inf) if checks.is_traced(bounds) else map(float, bounds)
    values = checks.number(
        starts, "starts", bounds.dtype, least=least - 1e-6, most=most + 1e-6, shape=shape
    )
    return (
        jnp.broadcast_to(values.reshape(shape[0], -1), (shape[0], k)) if per_component else values
    )


@compiled
def _explore(
    data: tuple[Array, Any],
    starts: Array,
    bounds: Array,
    tolerance: Array,
    *,
    k: int,
    criterion: Callable[..., Array],
    optimizer: optax.GradientTransformation,
    max_steps: int,
) -> tuple:
    def loss(data: tuple[Array, Any], s: Array) -> Array:
        def of_stack(given: tuple[Array, Any]) -> Array:
            images, side = given
            model = gc2dpca(images, k, lax.stop_gradient(s))
            # A descent can do with a rough gradient, which is a third cheaper.
            model = follow(model, images, None, None, jnp.broadcast_to(s, k), None, rough=True)
            return criterion(model, images, *([] if side is None else [side]))

        if len(data[0]) == 1:
            return of_stack(jax.tree.map(lambda leaf: leaf[0], data)).astype(s.dtype)
        return jax.vmap(of_stack)(data).mean().astype(s.dtype)

    starts = jnp.clip(starts, *bounds)
    paths, converged = descend(loss, data, starts, bounds, tolerance, optimizer, max_steps)
    values = jnp.where(jnp.isnan(paths.value), jnp.inf, paths.value).ravel()
    visited = paths.s.reshape(len(values), *starts.shape[1:])
    s, value = visited[values.argmin()], values.min()
    flat_range = None if s.ndim else _flat_range(visited, values)
    return s, value, paths, flat_range, jnp.any((s <= bounds[0]) | (s >= bounds[1])), converged


def _flat_range(visited: Array, values: Array) -> Array:
    """How far chords from the best point stay within the margin; a convex curve lies below."""
    s, best = visited[values.argmin()], values.min()
    margin, rise = _FLAT_RANGE * abs(best), values - best
    reach = s + (visited - s) * jnp.where(rise <= margin, 1, safe_divide(margin, rise))
    return jnp.stack([reach.min(), reach.max()])

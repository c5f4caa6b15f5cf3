"""Assessing a stack of aligned images: what each should look like, and where it does not."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from rjax.core.jit import compiled
from rjax.core.numerics import median, order_statistic, per_sample, safe_divide
from rjax.core.stored import stored
from rjax.restoration.cracks import Cracks
from rjax.restoration.damage_field import Habits, infer
from rjax.restoration.filters import blur, interpolate
from rjax.restoration.kriging import Kriging

SWEEPS = 4
_PREDICTIONS = 2  # in each sweep; they cost little beside the search for damage
_KNOWN_MASK_SWEEPS = 6
_SUSPICION = 0.3
_FIRST_CUTOFFS = (4.0, 30.0)
_WHITE = (19 / 81) ** 2  # the share of white noise's variance that a blur of radius 2 leaves
_LOST = 0.75  # with more of it damaged, an image would be invented rather than repaired


@stored("Reference", "kriging habits contrast crack_cutoff low span")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Reference:
    """What sound images of one kind look like. Values are held as `(x - low) / span`."""

    kriging: Kriging
    habits: Habits
    contrast: Array
    crack_cutoff: Array
    low: Array
    span: Array


class Assessment(NamedTuple):
    """Stacks are (n, channels, h, w) in a reference's units, and masks (n, 1, h, w)."""

    expected: Array
    belief: Array
    damaged: Array
    score: Array
    lost: Array


@compiled
def learn(
    images: Array, known: Array | None, *, sweeps: int = SWEEPS
) -> tuple[Reference, Assessment]:
    """Alternate between finding the damage and predicting each image from the others, mended."""
    low, span = _value_range(images, known)
    x = (images - low) / span
    whole = x if known is None else _mended(x, _mean_of_sound(x, known), known)
    contrast = order_statistic(_variances(whole)[0], 1 + 7 * len(x) // 10)
    blank = _shows_no_scene(x, contrast)

    def predict(_: int, state: tuple[Kriging, Assessment]) -> tuple[Kriging, Assessment]:
        now = state[1]
        kriging = Kriging.of(jnp.where(now.damaged, now.expected, x))
        return kriging, now._replace(expected=kriging.left_out().reshape(x.shape))

    def sweep(t: Array, state: tuple[Kriging, Habits, Array, Assessment]) -> tuple:
        kriging, habits, crack_cutoff, now = state
        if known is None:
            habits = habits.learn(x, now.expected, now.damaged)
            # Only kriging foresees the crisp edges that some images share.
            none = Cracks(*[jnp.zeros_like(x[:, 0])] * 2)
            cracks = lax.cond(t > 1, lambda: Cracks.of(x, now.expected), lambda: none)
            crack_cutoff = cracks.cutoff()
            now = _inspect(habits, x, now, blank, cracks.over(crack_cutoff), t)
        # Kriging would learn damage that many images share, so the first sweep only sets it aside.
        kriging, now = lax.cond(
            t == 0,
            lambda: (kriging, now._replace(expected=_mean_of_sound(x, now.damaged))),
            lambda: lax.fori_loop(0, _PREDICTIONS, predict, (kriging, now)),
        )
        return kriging, habits, crack_cutoff, now

    nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(Kriging.of, x))
    start = _untested(median(x) if known is None else whole, x, known)
    steps = (0, sweeps) if known is None else (1, 1 + _KNOWN_MASK_SWEEPS)
    state = (nothing, Habits.vague(x[0]), jnp.zeros_like(contrast), start)
    kriging, habits, crack_cutoff, end = lax.fori_loop(*steps, sweep, state)
    if known is not None:
        habits = habits.learn(x, end.expected, known)
        crack_cutoff = Cracks.of(_mended(x, end.expected, known), end.expected).cutoff()
    return Reference(kriging, habits, contrast, crack_cutoff, low, span), end


@compiled
def assess(reference: Reference, images: Array, known: Array | None) -> Assessment:
    """The same for new images, against a reference that stays as it is."""
    x = (images - reference.low) / reference.span
    blank = _shows_no_scene(x, reference.contrast)

    def predict(_: int, now: Assessment) -> Assessment:
        mended = jnp.where(now.damaged, now.expected, x)
        return now._replace(expected=reference.kriging.predict(mended))

    def sweep(t: Array, now: Assessment) -> Assessment:
        if known is None:
            cracks = Cracks.of(x, now.expected).over(reference.crack_cutoff)
            now = _inspect(reference.habits, x, now, blank, cracks, t + 2)
        return lax.fori_loop(0, _PREDICTIONS, predict, now)

    mean = reference.kriging.mean.reshape(1, *x.shape[1:])
    if known is None:  # clipping keeps gross damage out of the first prediction
        reach = 4 * reference.habits.residual[None]
        start = reference.kriging.predict(jnp.clip(x, mean - reach, mean + reach))
    else:
        start = _mended(x, mean, known)
    return lax.fori_loop(
        0, SWEEPS - 1 if known is None else _KNOWN_MASK_SWEEPS, sweep, _untested(start, x, known)
    )


@compiled
def refill(reference: Reference, images: Array, found: Assessment) -> tuple[Array, Array]:
    """The images with their damage refilled, and where."""
    mask = found.damaged & ~per_sample(found.lost, images)
    x = (images - reference.low) / reference.span
    fill = jnp.clip(_mended(x, found.expected, found.damaged), 0, 1)
    return jnp.where(mask, reference.low + reference.span * fill, images), mask


def _mended(x: Array, expected: Array, damaged: Array) -> Array:
    """`x` with `expected` under the damage. Nearby residuals hide the joins."""
    fill = expected + interpolate(jnp.where(damaged, 0, x - expected), ~damaged)
    return jnp.where(damaged, fill, x)


def _inspect(
    habits: Habits, x: Array, now: Assessment, blank: Array, cracks: Cracks, sweep: Array
) -> Assessment:
    seeds = now.belief * (sweep > 2)  # what was believed against the mean image is dropped
    belief, evidence, misfit = jax.vmap(partial(infer, habits))(x, now.expected, seeds, cracks)
    # Against the mean image alone a whole class can look damaged, and once masked would stay so.
    strict = jnp.clip(8 * order_statistic(evidence, 1 + len(x) // 4), *_FIRST_CUTOFFS)
    cutoff = jnp.select([sweep == 0, sweep == 1], [_SUSPICION, strict], 1)
    damaged = (belief > 0.5) & per_sample(evidence > cutoff, x)
    lost = (damaged.mean((1, 2, 3)) > _LOST) | (misfit > jnp.maximum(cutoff, 1)) | blank
    score = jnp.maximum(jnp.maximum(evidence, misfit), 10 * blank)
    return Assessment(now.expected, belief, damaged | per_sample(lost, x), score, lost)


def _variances(x: Array) -> tuple[Array, Array]:
    """Each image's variance beyond that of white noise, and in all."""
    whole = x.var((2, 3)).mean(1)
    return (blur(x, 2).var((2, 3)).mean(1) - _WHITE * whole) / (1 - _WHITE), whole


def _shows_no_scene(x: Array, contrast: Array) -> Array:
    """Which images are flat or pure noise, where the others have `contrast`."""
    scene, whole = _variances(x)
    chance = 1.5 * whole / (x.shape[2] * x.shape[3]) ** 0.5  # the most scene that noise can feign
    return (scene < 0.01 * contrast + chance) & (contrast > 1.25 * chance)


def _untested(expected: Array, x: Array, known: Array | None) -> Assessment:
    damaged = jnp.zeros(x[:, :1].shape, bool) if known is None else known
    expected, score = jnp.broadcast_to(expected, x.shape), jnp.zeros(len(x), x.dtype)
    return Assessment(expected, damaged.astype(x.dtype), damaged, score, damaged.all((1, 2, 3)))


def _mean_of_sound(x: Array, damaged: Array) -> Array:
    """Each pixel's mean over the images in which it is sound, in the shape of `x`."""
    counts = jnp.sum(~damaged, 0, x.dtype)
    mean = safe_divide(jnp.where(damaged, 0, x).sum(0), counts)
    level = safe_divide(mean.sum(), jnp.sum(counts > 0, dtype=x.dtype) * len(mean))
    mean = jnp.where(counts > 0, mean, level + interpolate(mean - level, counts > 0))
    return jnp.broadcast_to(mean, x.shape)


def _value_range(images: Array, known: Array | None) -> tuple[Array, Array]:
    """The data's range, short of values far outside the bulk's: hot pixels, for one."""
    usable = True if known is None else ~known
    least, most = (
        jnp.min(images, where=usable, initial=jnp.inf),
        jnp.max(images, where=usable, initial=-jnp.inf),
    )
    sample = jnp.where(usable, images, least).ravel()[:: images.size // 100_000 | 1]
    lower, upper = (
        order_statistic(sample, 1 + int(share * (len(sample) - 1))) for share in (0.15, 0.85)
    )
    reach = jnp.where(upper > lower, 4 * (upper - lower), jnp.inf)
    low, high = jnp.maximum(least, lower - reach), jnp.minimum(most, upper + reach)
    return low, jnp.where(high > low, high - low, 1)

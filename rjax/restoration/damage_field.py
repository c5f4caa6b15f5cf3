"""Which pixels are damaged: a two-state Markov field, solved by mean-field EM.

A sound pixel is its prediction plus a heavy-tailed residual. A damaged one is drawn from a
histogram that each image learns for itself, whatever the scene. Damage is likelier among damaged
neighbours, at a seam, which is a jump too abrupt for the scene, and where seams enclose it. Nothing
here knows a kind or a shape of damage.

An image is (channels, h, w), with values from about 0 to 1.
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.nn import sigmoid

from rjax.core.batching import sequential_vmap
from rjax.core.numerics import safe_divide
from rjax.core.stored import stored
from rjax.restoration.cracks import Cracks, abruptness
from rjax.restoration.filters import blur, shifted, steps

_BINS = 64
_PRIOR_COUNT = 30.0  # spread evenly under every histogram
_STRAY = 0.01  # the share of sound pixels that owe nothing to their prediction
_SEED, _ALONE, _TOGETHER = -6.0, -7.0, 13.0  # log odds: at first, when alone, added by neighbours
_AMID = 8.0  # log odds that a seed gains among other seeds
_ENCLOSED = 5.0  # log odds that a pixel gains inside an outline of cracks
_LEAST_RESIDUAL, _LEAST_STEP = 0.03, 0.012
_EVIDENCE_CUTOFF = 12.0  # per pixel of half the perimeter
_PLAIN = 3.0  # evidence, over its cutoff
_MISFIT_CUTOFF = 3.5


@stored("Habits", "residual down across density")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Habits:
    """What sound pixels do: their usual residuals and steps, and the density of values."""

    residual: Array
    down: Array
    across: Array
    density: Array

    @classmethod
    def vague(cls, image: Array) -> "Habits":
        """Before any image has been seen."""
        ones = jnp.ones_like(image)
        return cls(0.1 * ones, 0.03 * ones, 0.03 * ones, jnp.ones(_BINS, image.dtype))

    def learn(self, images: Array, expected: Array, damaged: Array) -> "Habits":
        """Mean sizes over the sound pixels of a stack, each capped at thrice the last estimate."""
        residuals, sound = images - expected, (~damaged).astype(images.dtype)

        def usual(sizes: Array, counted: Array, before: Array, least: float) -> Array:
            total = jnp.sum(jnp.minimum(abs(sizes), 3 * before[None]) * counted, 0)
            return jnp.maximum(safe_divide(blur(total, 2), blur(counted.sum(0), 2)), least)

        def usual_step(axis: int, before: Array) -> Array:
            return usual(
                steps(residuals, axis), sound * shifted(sound, 1, axis), before, _LEAST_STEP
            )

        return Habits(
            usual(residuals, sound, self.residual, _LEAST_RESIDUAL),
            usual_step(-2, self.down),
            usual_step(-1, self.across),
            _density(_bins(images[..., ::2, ::2]), sound[..., ::2, ::2]),
        )


@sequential_vmap
def infer(
    habits: Habits, image: Array, expected: Array, belief: Array, cracks: Cracks
) -> tuple[Array, Array, Array]:
    """Update the belief (1, h, w) that each pixel is damaged.

    Also returns the evidence of local damage and the misfit of the rest. These and `cracks` are in
    units of their cutoffs.
    """
    residuals, bins, sound = image - expected, _bins(image), (belief < 0.5).astype(image.dtype)
    seam, slopes = _seams(habits, image, expected, sound)
    # Where the prediction is steep, a slight misalignment makes a large residual.
    spread = _roughened(habits.residual, residuals, sound) + 0.5 * slopes
    spikes = habits.density / jnp.maximum(blur(habits.density[None], 4)[0], 1)  # as at saturation
    usual = habits.density[bins]
    sound_density = (
        _student(residuals / spread) / spread * jnp.maximum(spikes, 1)[bins] + _STRAY * usual
    )
    surprise = -jnp.log(sound_density).mean(0, keepdims=True)

    # Seams teach the histogram: the scene's own oddities have soft edges.
    lessons = jnp.maximum(seam, blur(seam, 1))[0] + 0.05

    def improve(enclosed: Array | float, _: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        density = jax.vmap(_density, (0, None))(bins, state[0][0] * lessons)
        fit = jax.vmap(lambda table, at: table[at])(jnp.log(density), bins).mean(0, keepdims=True)
        ratio = surprise + fit + _ENCLOSED * enclosed
        insides = sigmoid(3 * (blur(jnp.clip(ratio, -4, 5), 4) - 1.2))
        belief = jnp.maximum(state[0], insides)
        for _ in range(2):
            belief = sigmoid(ratio + seam + _ALONE + _TOGETHER * blur(belief, 2))
        return belief, fit

    # A seam counts for only one of its sides, so in speckle the other side needs its neighbours.
    odds = surprise + seam + _SEED
    seeds = jnp.maximum(belief, sigmoid(odds + _AMID * blur(sigmoid(odds), 2)))
    belief, fit = lax.fori_loop(0, 2, partial(improve, 0.0), (seeds, seeds))
    # Evidence takes all three: a seam, a likelihood ratio, and values that the scene seldom has.
    inside = min(0.15, 32 / sum(image.shape[1:]))  # or large images would pass on area alone
    foreign = jnp.clip(fit - jnp.log(usual).mean(0, keepdims=True), 0, 4)
    evidence = jnp.sum(
        (seam + inside) * jnp.maximum(surprise + fit, 0) * foreign, where=belief > 0.5
    )
    evidence /= _EVIDENCE_CUTOFF * sum(image.shape[1:])

    def within_cracks() -> Array:
        enclosed = cracks.enclosure()[None]
        return lax.fori_loop(0, 2, partial(improve, enclosed), (enclosed, enclosed))[0]

    # Dead lines enclose sound pixels too, so outlines count only where values explain little.
    belief = lax.cond((cracks.odds > 1) & (evidence < _PLAIN), within_cracks, lambda: belief)
    misfit = jnp.minimum(abs(residuals) / (habits.residual + 0.5 * slopes), 10).mean(
        0, keepdims=True
    )
    misfit = safe_divide(jnp.sum(misfit * (1 - belief)), jnp.sum(1 - belief))
    return belief, jnp.maximum(evidence, cracks.odds), misfit / _MISFIT_CUTOFF


def _seams(habits: Habits, image: Array, expected: Array, sound: Array) -> tuple[Array, Array]:
    """The log odds that a pixel gains as the odd side of a jump, and the prediction's slope."""
    sizes, jumps, slopes = abs(image - expected), jnp.zeros_like(image), jnp.zeros_like(image)
    for axis, usual in ((-2, habits.down), (-1, habits.across)):
        seen, foreseen = lax.optimization_barrier((steps(image, axis), steps(expected, axis)))
        slope, jump = blur(abs(foreseen), 1), abruptness(seen, foreseen, axis)
        jump /= _roughened(usual, seen - foreseen, sound) + 0.3 * slope
        jump = lax.optimization_barrier(jnp.where(sizes > shifted(sizes, 1, axis), jump, -jump))
        jumps, slopes = (
            jnp.maximum(jumps, jnp.maximum(jump, -shifted(jump, -1, axis))),
            slopes + slope,
        )
    odds = -jnp.log(
        _student(jumps.mean(0, keepdims=True) / 2) / _student(jnp.zeros((), image.dtype))
    )
    return jnp.minimum(odds, 8), slopes


def _roughened(usual: Array, sizes: Array, sound: Array) -> Array:
    """`usual`, adjusted to an image whose sound pixels are rougher or smoother than most."""
    roughness = safe_divide(
        jnp.sum(jnp.minimum(abs(sizes) / usual, 3) * sound), len(sizes) * sound.sum()
    )
    return usual * jnp.clip(roughness, 0.8, 3)


def _student(z: Array) -> Array:
    """Student's density with 4 degrees of freedom."""
    return 0.375 * lax.rsqrt(1 + z * z / 4) ** 5


def _bins(values: Array) -> Array:
    return jnp.clip(values * _BINS, 0, _BINS - 1).astype(jnp.int32)


def _density(bins: Array, weights: Array) -> Array:
    counts = jnp.full(_BINS, _PRIOR_COUNT / _BINS, weights.dtype)
    counts = counts.at[bins].add(jnp.broadcast_to(weights, bins.shape), mode="promise_in_bounds")
    return _BINS * counts / counts.sum()

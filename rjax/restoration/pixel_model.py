"""Which pixels are damaged, given a prediction: a two-state Markov field.

A clean pixel is its prediction plus a heavy-tailed residual, and has no seam: no jump to a
neighbour that is both abrupt and unforeseen. A damaged pixel is drawn from a histogram, the
palette, that each image learns for itself. Neighbours tend to be in the same state.

Images are (n, channels, h, w) in units of the data's range, and maps are (n, 1, h, w).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import sigmoid

from rjax.restoration.filters import ACROSS, DOWN, blur, extended, pairs, steps, window_means
from rjax.restoration.settings import Settings

WINDOW_SIZES = 3  # beyond the single pixel
_BINS = 32
_NEIGHBOURS, _TEXTURE = 2, 4  # radii in pixels: of the coupling, and of an image's own roughness
_FIELD_UPDATES = 3
_STUDENT_WIDTH = 2.6  # one over the peak of Student's density, at any usual degrees of freedom
_SURE = 4.0  # log odds: a region is not to be seeded by a few extreme pixels


def window_radius(size: int, shape: tuple[int, ...]) -> int:
    """Radii grow geometrically, from one pixel at size 0 to a quarter of the image's short side."""
    return max(round((min(shape[-2:]) / 4) ** (size / WINDOW_SIZES)), 1) if size else 0


def tones(x: Array) -> Array:
    """Means over the largest windows, on a coarse grid."""
    radius = window_radius(WINDOW_SIZES, x.shape)
    return window_means(x, radius, radius)


class Errors(NamedTuple):
    """Measures of a whole image's residual, all squared and in their usual sizes.

    Attributes:
        grain: Its mean step from pixel to pixel, which faint noise everywhere raises.
        speckle: Its root mean square step, which strong noise in one place raises.
        tone: Its means over broad windows, over the grain. The predictor can nearly explain a soft
            occluder, such as a scarf, but leaves whole regions too dark or too light. An image that
            is merely hard to predict has more grain as well.
    """

    grain: Array
    speckle: Array
    tone: Array

    @classmethod
    def of(cls, residual: Array, scale: Array, tone_scale: Array, settings: Settings) -> "Errors":
        """Measure each image."""
        fine, size = steps(residual / scale, ACROSS), residual[0].size
        grain, speckle = (abs(fine).sum((1, 2, 3)) / size) ** 2, jnp.sum(fine**2, (1, 2, 3)) / size
        broad = tones(residual) / jnp.maximum(tone_scale, settings.tone_floor * tones(scale))
        return cls(grain, speckle, jnp.mean(broad**2, (1, 2, 3)) / (grain + settings.tone_floor**2))


def noise_scale(errors: Array, centre: Array, resolution: Array, settings: Settings) -> Array:
    """Each pixel's usual error, pooled with its neighbours' and raised to the floor."""
    errors, scene = jnp.moveaxis(blur(jnp.stack([errors, centre], -3), 1), -3, 0)
    detail = sum(extended(abs(steps(scene, axis)), 1, 0, axis) for axis in (DOWN, ACROSS))
    detail = jnp.sum(detail, -3, keepdims=True) + 1e-12  # a blank scene weighs all pixels alike
    reach = 2 * window_radius(WINDOW_SIZES, errors.shape)
    at_detail = blur(errors * detail, reach) / blur(detail, reach)
    return jnp.maximum(errors, jnp.maximum(settings.scale_floor * at_detail, resolution))


class Texture(NamedTuple):
    """What an image shows without any prediction."""

    down: Array
    across: Array
    roughness: Array
    bins: Array

    @classmethod
    def of(cls, images: Array, gaps: Array) -> "Texture":
        """Find the abrupt part of each step, the usual step nearby, and each value's bin."""

        def slopes(axis: int) -> Array:
            return jnp.where(jnp.logical_or(*pairs(gaps, axis)), 0, steps(images, axis))

        def abrupt(step: Array, axis: int) -> Array:
            # A lens spreads a real edge over several steps of one sign.
            sign = jnp.sign(step)
            before, after = extended(step, 1, -1, axis), extended(step, -1, 1, axis)
            shoulder = jnp.maximum(sign * before, sign * after)
            return jnp.maximum(abs(step) - jnp.maximum(shoulder, 0), 0)

        down, across = slopes(DOWN), slopes(ACROSS)
        steepest = jnp.maximum(extended(abs(down), 1, 0, DOWN), extended(abs(across), 1, 0, ACROSS))
        # A mean of square roots is hardly raised by the few jumps that are to be judged by it.
        roughness = blur(jnp.sqrt(steepest), _TEXTURE) ** 2
        bins = jnp.clip(images * _BINS, 0, _BINS - 1).astype(jnp.int32)
        return cls(abrupt(down, DOWN), abrupt(across, ACROSS), roughness, bins)


def surprises(
    residual: Array, scale: Array, texture: Texture, settings: Settings
) -> tuple[Array, Array]:
    """The negative log-likelihoods, if clean, of each pixel's residual and of its seams."""

    def student(ratio: Array) -> Array:
        squares = (
            sum(channel**2 for channel in jnp.split(ratio, ratio.shape[1], 1)) / ratio.shape[1]
        )
        return (settings.degrees + 1) / 2 * jnp.log(1 + squares / settings.degrees)

    def seams(jumps: Array, axis: int) -> Array:
        unforeseen = jnp.minimum(jumps, abs(steps(residual, axis)))
        cost = student(unforeseen / pairs(texture.roughness + settings.seam_floor * scale, axis)[1])
        # A jump counts against whichever of its two pixels is further from its prediction.
        later = jnp.where(steps(surprise, axis) > 0, cost, 0)
        return extended(later, 1, 0, axis) + extended(cost - later, 0, 1, axis)

    surprise = student(residual / scale)
    return surprise, seams(texture.down, DOWN) + seams(texture.across, ACROSS)


def update_belief(
    belief: Array,
    first: Array,
    surprise: Array,
    seam: Array,
    scale: Array,
    bins: Array,
    settings: Settings,
) -> tuple[Array, Array]:
    """One EM step: refit the palette to `belief`, then solve the field by mean-field updates.

    Returns the new probability that each pixel is damaged, and each image's energy per pixel.
    """
    width = jnp.log(_STUDENT_WIDTH * jnp.maximum(scale, settings.finest_scale))
    clean_cost = surprise + width.mean(1, keepdims=True) + settings.seam_weight * seam
    # At first nothing is believed, and the pixels that stand out alone teach the palette.
    teachers = jnp.where(first, sigmoid(clean_cost + settings.bias - settings.coupling / 2), belief)
    palette = _log_palette(bins, teachers * (1 + settings.palette_seams * seam), settings)
    odds = clean_cost + palette + settings.bias

    radius = window_radius(2, belief.shape)
    nearby = blur(surprise, radius)
    region = settings.region_weight * (nearby - 1) / (nearby + 1)
    coupling = 2 * settings.coupling + region
    # Mean field only finds a local optimum, so it starts from both lone pixels and whole regions.
    lone, whole = (
        odds - settings.coupling / 2,
        3 * (blur(jnp.minimum(odds, _SURE), radius) + region),
    )

    def update(_: int, belief: Array) -> Array:
        return sigmoid(odds - settings.coupling + coupling * blur(belief, _NEIGHBOURS))

    belief = lax.fori_loop(0, _FIELD_UPDATES, update, sigmoid(jnp.maximum(lone, whole)))
    gain = odds - settings.coupling + coupling * belief / 2
    return belief, jnp.mean(clean_cost - belief * gain, (1, 2, 3))


def _log_palette(bins: Array, weights: Array, settings: Settings) -> Array:
    """Each pixel's log density in its image's weighted histograms, averaged over the channels."""

    def of_channel(bins: Array, weights: Array) -> Array:
        counts = jnp.full(_BINS, settings.palette_prior * bins.size / _BINS, np.float32)
        counts = counts.at[bins].add(weights, mode="promise_in_bounds")
        return jnp.log(_BINS * counts / counts.sum()).at[bins].get(mode="promise_in_bounds")

    of_image = jax.vmap(of_channel, (0, None))
    return jax.vmap(of_image)(bins, weights[:, 0]).mean(1, keepdims=True)

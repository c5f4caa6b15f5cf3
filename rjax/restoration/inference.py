"""Judging images against a predictor: the same for a reference's own images and for new ones."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rjax.core.jit import compiled
from rjax.core.loop import iterate, select
from rjax.core.numerics import per_sample, safe_divide
from rjax.restoration import pixel_model
from rjax.restoration.filters import ACROSS, pairs, window_means
from rjax.restoration.pixel_model import Errors, Texture, window_radius
from rjax.restoration.predictor import Predictor
from rjax.restoration.settings import Settings

# The sizes of each window's two sides. Surprise comes in blobs; seams as specks, lines and speckle.
SURPRISE_WINDOWS = ((0, 0), (1, 1), (2, 2), (3, 3))
SEAM_WINDOWS = ((0, 0), (0, 4), (3, 3))
_MOST_STEPS = 12
_TOLERANCE = 0.03  # an image has settled when a step lowers its energy per pixel by less
_CHANCE = 3.0  # standard errors


class Effort(NamedTuple):
    """The most steps to take, and the predictions in the first step and in each later one.

    Predictions cost little beside the field. Without any, an image is judged against the centre.
    """

    steps: int
    first_predictions: int
    predictions: int


AGAINST_CENTRE, BRIEF = Effort(1, 0, 0), Effort(2, 2, 2)
UNTIL_SETTLED, FROM_CENTRE = Effort(_MOST_STEPS, 2, 2), Effort(_MOST_STEPS, 0, 2)


class Evidence(NamedTuple):
    """What is known of each image before any cutoff is applied.

    Attributes:
        statistics: (n, 10) the greatest mean surprise, then seam, in a window of each shape; the
            grain and speckle before any masking; and the tone's geometric mean, then and at last.
        share: The share of its pixels, gaps aside, that are believed damaged.
        structure: The covariance of neighbouring pixels beyond chance, in the whole image or in its
            clean part. A flat or white-noise image has none.
        chance: The covariance that white noise of the image's variance could show.
        energy: The objective per pixel.
        steps: The steps that it took.
        converged: Whether its beliefs settled.
    """

    statistics: Array
    share: Array
    structure: Array
    chance: Array
    energy: Array
    steps: Array
    converged: Array


class Judgement(NamedTuple):
    """Predictions (n, c, h, w), and the probability (n, 1, h, w) of damage in a damaged image."""

    expected: Array
    belief: Array
    evidence: Evidence


class _State(NamedTuple):
    expected: Array
    belief: Array
    surprise: Array
    seam: Array
    first: Errors
    last: Errors
    energy: Array
    steps: Array
    converged: Array


@compiled
def judge(
    predictor: Predictor,
    images: Array,
    own: Array,
    gaps: Array,
    resolution: Array,
    effort: Effort,
    settings: Settings,
) -> Judgement:
    """Alternate between inferring the damage and predicting each image from its clean pixels.

    The first prediction sees every pixel, so that a rare but honest feature has its chance to be
    explained. An image stops when it has settled, whichever others are judged with it.
    """
    centre, texture, seen = predictor.centre[None], Texture.of(images, gaps), ~gaps
    scale = pixel_model.noise_scale(predictor.scale[None], centre, resolution, settings)

    def step(now: _State) -> tuple[_State, Array, Array]:
        count = now.steps.max()
        trusted = jnp.where(gaps, 0, 1 - now.belief)

        def predict(_: int, expected: Array) -> Array:
            expected = predictor.predict(expected + trusted * (images - expected), own)
            # A frame may be brighter throughout. Cauchy weights keep damage out of that offset.
            weights = trusted / (1 + ((images - expected) / scale) ** 2)
            offset = jnp.sum(weights * (images - expected), (2, 3), keepdims=True)
            return expected + safe_divide(offset, weights.sum((2, 3), keepdims=True))

        predictions = jnp.where(count == 0, effort.first_predictions, effort.predictions)
        expected = lax.fori_loop(0, predictions, predict, now.expected)
        residual = jnp.where(gaps, 0, images - expected)
        surprise, seam = pixel_model.surprises(residual, scale, texture, settings)
        belief, energy = pixel_model.update_belief(
            now.belief, count == 0, surprise, seam, scale, texture.bins, settings
        )
        belief = jnp.where(gaps, 0, belief)
        settled = (now.energy - energy < _TOLERANCE) & (count > 0)
        errors = Errors.of(residual, scale, predictor.tone_scale[None], settings)
        first = select(count == 0, errors, now.first)
        new = _State(
            expected, belief, surprise, seam, first, errors, energy, now.steps + 1, settled
        )
        new = jax.tree.map(lambda a, b: jnp.where(per_sample(now.converged, a), a, b), now, new)
        return new, new.energy.sum(), new.converged.all() | (count + 1 >= effort.steps)

    nothing, each = jnp.zeros_like(images[:, :1]), jnp.zeros_like(images[:, 0, 0, 0])
    start = _State(
        expected=jnp.broadcast_to(centre, images.shape),
        belief=nothing,
        surprise=nothing,
        seam=nothing,
        first=Errors(each, each, each),
        last=Errors(each, each, each),
        energy=each,
        steps=each.astype(np.int32),
        converged=each > 0,
    )
    end, _ = iterate(step, start, _MOST_STEPS, record=False)

    statistics = [_scan(end.surprise, window) for window in SURPRISE_WINDOWS]
    statistics += [_scan(end.seam, window) for window in SEAM_WINDOWS]
    statistics += [end.first.grain, end.first.speckle, jnp.sqrt(end.first.tone * end.last.tone)]
    whole, chance = _structure(images, seen.astype(images.dtype))
    unmasked, _ = _structure(images, seen * (1 - end.belief))
    evidence = Evidence(
        jnp.stack(statistics, 1),
        end.belief.sum((1, 2, 3)) / jnp.maximum(seen.sum((1, 2, 3), images.dtype), 1),
        jnp.maximum(whole, unmasked),
        chance,
        end.energy,
        end.steps,
        end.converged,
    )
    return Judgement(end.expected, end.belief, evidence)


def _scan(values: Array, window: tuple[int, int]) -> Array:
    """Each image's greatest mean in a window of this shape, lying or standing."""
    radii = tuple(window_radius(size, values.shape) for size in window)
    peaks = [window_means(values, *turned).max((1, 2, 3)) for turned in {radii, radii[::-1]}]
    return jnp.maximum(peaks[0], peaks[-1])


def _structure(images: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted covariance of neighbours beyond what chance gives, and what chance gives."""
    count = weights.sum((1, 2, 3)) + 1e-3
    mean = jnp.sum(weights * images, (2, 3), keepdims=True) / per_sample(count, images)
    values = weights * (images - mean)
    covariance = jnp.multiply(*pairs(values, ACROSS)).sum((1, 2, 3)) / count
    chance = _CHANCE * jnp.sum(values**2, (1, 2, 3)) / count**1.5
    return covariance - chance, chance

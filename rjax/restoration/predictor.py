"""What an image should look like: a ridge combination of reference images, other than itself.

Images are (n, channels, h, w) in units of the data's range, and masks (n, 1, h, w).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import cho_factor, cho_solve

from rjax.core.jit import compiled
from rjax.core.numerics import average, per_sample, safe_divide
from rjax.core.stored import stored
from rjax.restoration.filters import interpolate
from rjax.restoration.pixel_model import tones
from rjax.restoration.stacks import even_sample, namespace

_MEDIAN_SAMPLE = 63  # images settle a median, and sorting more is slow
_SCALE_PER_MEDIAN, _SCALE_PER_MEAN = 1.48, 1.3  # of absolute errors, near a normal distribution's
_TINY_WEIGHT = 1e-6  # decides a mean only where no image is clean
_CONDITIONING = 1e-4  # the least ridge unit, as a share of the trace, that float32 can factorise
_REACH = 1.5  # times the reference's largest deviation: new images go a little further
_RIM = 3.0  # noise scales: a larger residual beside a mask is the damage's own soft edge


@stored("ImagePredictor", "centre deviations inverse reach scale tone_scale")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Predictor:
    """Reference images with their damage filled in, and the errors to expect.

    Attributes:
        centre: (c, h, w) the typical image.
        deviations: (n, c h w) the reference images less the centre.
        inverse: (n, n) the inverse of their regularised Gram matrix.
        reach: (c, h, w) a bound on the deviations, past which a pixel cannot pull harder.
        scale: (c, h, w) the usual size of a clean pixel's difference from its prediction.
        tone_scale: The same for the mean difference over a broad window, on a coarse grid.
    """

    centre: Array
    deviations: Array
    inverse: Array
    reach: Array
    scale: Array
    tone_scale: Array

    def predict(self, images: Array, own: Array) -> Array:
        """Predict images. `own` (images, n) marks the reference image that each may not use."""
        seen = jnp.clip(images - self.centre[None], -self.reach[None], self.reach[None])
        products = seen.reshape(len(images), -1) @ self.deviations.T
        # The coefficients sum to 1, or the centre would give a reference image away.
        totals = self.inverse.sum(0, keepdims=True)
        mixes, barred = products @ self.inverse, own @ self.inverse
        mixes += (1 - mixes.sum(1, keepdims=True)) * totals / totals.sum()
        barred -= barred.sum(1, keepdims=True) * totals / totals.sum()
        share = safe_divide(jnp.sum(mixes * own, 1), jnp.sum(barred * own, 1))
        mixes -= share[:, None] * barred
        return self.centre[None] + (mixes @ self.deviations).reshape(images.shape)


def median_predictor(images: Array) -> Predictor:
    """The start: only the median image, which damage in under half of the images cannot move."""
    xp = namespace(images)
    some = images[even_sample(len(images), _MEDIAN_SAMPLE)]
    n, ordered = len(some), xp.sort(some, axis=0)
    centre = (ordered[(n - 1) // 2] + ordered[n // 2]) / 2
    # An upper confidence bound on the median error: among five frames, two are no rare minority.
    rank = min(math.ceil((n + math.sqrt(n)) / 2), n - 1)
    scale = _SCALE_PER_MEDIAN * xp.sort(abs(some - centre[None]), axis=0)[rank - 1]
    unused = images.reshape(len(images), -1), xp.eye(len(images), dtype=np.float32)
    # Any change of light moves whole regions away from the median, so no tone counts as wrong.
    any_tone = xp.full(jax.eval_shape(tones, scale).shape, np.inf, np.float32)
    return Predictor(centre, *unused, scale, scale, any_tone)


class _Imputation(NamedTuple):
    expected: Array
    deviations: Array
    inverse: Array


@compiled
def fit_predictor(
    images: Array, gaps: Array, damaged: Array, unlike: Array, ridge: Array, refits: Array
) -> Predictor:
    """Fill each image's `gaps` and `damaged` pixels from the other images, `refits` times over.

    Gaps hold a first guess. An image that is `unlike` the rest stays whole, since it may belong to
    a small class whose members explain each other. It has no say in the centre or the scales.
    """
    n, identity = len(images), jnp.eye(len(images), dtype=images.dtype)
    weights = jnp.where(gaps | damaged, np.float32(_TINY_WEIGHT), 1)
    total = average(weights)

    def clean_mean(values: Array) -> Array:
        return average(weights * values) / total

    centre = clean_mean(images)
    hidden = gaps | (damaged & ~per_sample(unlike, images))

    def refit(_: int, now: _Imputation) -> _Imputation:
        deviations = (jnp.where(hidden, now.expected, images) - centre[None]).reshape(n, -1)
        products = deviations @ deviations.T
        squares = jnp.sum(products * identity, 0)
        unit = jnp.maximum(jnp.where(unlike, 0, squares).mean(), _CONDITIONING * squares.sum())
        unit = jnp.where(unit > 0, unit, 1)
        # The constant changes no prediction, but removes the singular direction that centring made.
        inverse = cho_solve(cho_factor(products / unit + ridge * identity + 1), identity)
        totals = inverse.sum(0)
        errors = inverse - jnp.outer(totals, totals) / totals.sum()
        mixes = identity - errors / jnp.sum(errors * identity, 1, keepdims=True)
        expected = centre[None] + (mixes @ deviations).reshape(images.shape)
        return _Imputation(expected, deviations, inverse / unit)

    guess = jnp.where(gaps, images, centre[None])
    end = lax.fori_loop(0, refits, refit, _Imputation(guess, images.reshape(n, -1), identity))
    reach = _REACH * abs(end.deviations).max(0).reshape(centre.shape)
    scale = _SCALE_PER_MEAN * clean_mean(abs(images - end.expected))
    tone_scale = average(abs(tones(weights * (images - end.expected)))) / tones(total)
    return Predictor(
        centre, end.deviations, end.inverse, reach, scale, _SCALE_PER_MEAN * tone_scale
    )


@compiled
def bridge_gaps(images: Array, gaps: Array) -> Array:
    """A first guess for the gaps: the mean image, plus each image's differences from it nearby."""
    counts = jnp.sum(~gaps, 0, images.dtype)
    mean = safe_divide(jnp.where(gaps, 0, images).sum(0), counts)
    level = safe_divide(mean.sum(), jnp.sum(counts > 0, dtype=mean.dtype) * len(mean))
    mean = jnp.where(counts > 0, mean, level + interpolate(mean - level, counts > 0))[None]
    return jnp.where(gaps, mean + interpolate(images - mean, ~gaps), images)


@compiled
def inpaint(
    predictor: Predictor, images: Array, own: Array, mask: Array, guess: Array, rounds: Array
) -> Array:
    """Values for the pixels under `mask`: the prediction, plus nearby residuals to hide joins."""

    def improve(_: int, expected: Array) -> Array:
        return predictor.predict(jnp.where(mask, expected, images), own)

    expected = lax.fori_loop(0, rounds, improve, guess)
    reach = _RIM * predictor.scale[None]
    return expected + interpolate(jnp.clip(images - expected, -reach, reach), ~mask)

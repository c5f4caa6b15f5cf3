"""Learning what clean images of one kind look like, from images of which many may be damaged."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import jax
import numpy as np
from jax import Array

from rjax.core import checks
from rjax.core.models import Info
from rjax.core.numerics import per_sample
from rjax.core.stored import stored
from rjax.restoration.calibration import Cutoffs, calibrate
from rjax.restoration.inference import (
    AGAINST_CENTRE,
    BRIEF,
    UNTIL_SETTLED,
    Effort,
    Evidence,
    Judgement,
    judge,
)
from rjax.restoration.predictor import Predictor, bridge_gaps, fit_predictor, median_predictor
from rjax.restoration.settings import DEFAULTS, Settings
from rjax.restoration.stacks import Stack, Units, chunk_size, namespace, padded, spans

FALSE_ALARMS = 0.01
PASSES = 3  # over the reference's images: against the median, a stiff predictor and the final one
_REFITS, _KNOWN_MASK_REFITS = 3, 8
_MOST_VALUES, _LEAST_IMAGES, _MOST_IMAGES = 50_000_000, 8, 1000  # for memory, and the n² work

Advance = Callable[[int], object]


@stored("ImageReference", "predictor units fingerprints statistics structure false_alarms info")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Reference:
    """What clean images of one kind look like. `fit_repair` makes it, and `save_model` stores it.

    Attributes:
        predictor: The n reference images with their damage filled in, and each pixel's noise.
        units: The range and quantisation of their values.
        fingerprints: (n,) checksums, so that a reference image is never predicted from itself.
        statistics: (n, 10) each one's evidence of damage, from which the cutoffs follow.
        structure: (n,) how much of a scene each one shows, by which blank images are told.
        false_alarms: The share of clean images to flag, unless a call says otherwise.
        info: Whether the inference settled on every reference image, the most steps that one took,
            and the mean energy per pixel. Its `rank` is n.

    Example:
        >>> import rjax
        >>> reference = rjax.fit_repair(rjax.datasets.views(4, 5, 16).data)
        >>> reference.statistics.shape, bool(reference.info.converged)
        ((20, 10), True)
    """

    predictor: Predictor
    units: Units
    fingerprints: Array
    statistics: Array
    structure: Array
    false_alarms: Array
    info: Info

    def cutoffs(self, false_alarms: Array | None, settings: Settings) -> Cutoffs:
        """The cutoffs for this rate of false alarms, or for the reference's own."""
        rate = self.false_alarms if false_alarms is None else false_alarms
        statistics, structure, rate = to_host((self.statistics, self.structure, rate))
        return calibrate(statistics, structure, rate, settings)


class Sample:
    """The images that a reference is learned from, in the model's units."""

    def __init__(self, stack: Stack) -> None:
        checks.count(
            len(stack), "the number of images", least=3, limit="each is judged by the others"
        )
        chunk = stack.sample(sample_size(stack))
        self.units, self.gaps = Units.of(chunk), chunk.gaps
        self.images = self.units.scaled(chunk)
        self.fingerprints = fingerprints(self.images)
        self.bridged = self.images
        if checks.is_traced(self.gaps) or self.gaps.any():
            self.bridged = to_host(bridge_gaps(self.images, self.gaps))

    def predictor_from_gaps(self, settings: Settings) -> Predictor:
        """The predictor, if the gaps are the only damage."""
        none = namespace(self.gaps).zeros_like(self.gaps)
        return self._fit(none, none[:, 0, 0, 0], settings.ridge, _KNOWN_MASK_REFITS)

    def predictor_from_search(self, settings: Settings, advance: Advance) -> Predictor:
        """The predictor, with damage set aside before it is flexible enough to learn it."""
        xp, predictor = namespace(self.images), median_predictor(self.bridged)
        for effort, ridge in ((AGAINST_CENTRE, settings.first_ridge), (BRIEF, settings.ridge)):
            _, belief, evidence = self.judged(predictor, effort, settings, advance)
            cutoffs = calibrate(
                evidence.statistics,
                evidence.structure,
                FALSE_ALARMS,
                settings,
                against_median=effort is AGAINST_CENTRE,
            )
            flagged, blank = cutoffs.score(evidence) > 1, cutoffs.blank(evidence)
            unlike = flagged & (evidence.share > settings.unlike_share) & ~blank
            damaged = xp.where(
                per_sample(blank | unlike, belief),
                True,
                (belief > 0.5) & per_sample(flagged, belief),
            )
            del predictor, belief, _
            predictor = self._fit(damaged, unlike, ridge, _REFITS)
        return predictor

    def judged(
        self, predictor: Predictor, effort: Effort, settings: Settings, advance: Advance
    ) -> Judgement:
        """Each image, judged against the others."""
        xp, n = namespace(self.images), len(self.images)
        predictor, parts = jax.device_put(predictor), []
        for span in spans(n, chunk_size(n, self.images.shape[1:], xp is not np)):
            own = members(self.fingerprints[span], self.fingerprints)
            parts.append(
                judge_chunk(
                    predictor, self.units, self.images[span], own, self.gaps[span], effort, settings
                )
            )
            advance(span.stop - span.start)
        return jax.tree.map(lambda *leaves: xp.concatenate(leaves), *parts)

    def _fit(self, damaged: Array, unlike: Array, ridge: float, refits: int) -> Predictor:
        return fit_predictor(
            self.bridged, self.gaps, damaged, unlike, scalar(ridge), scalar(refits)
        )


def learn(
    stack: Stack, false_alarms: Array, settings: Settings, advance: Advance
) -> tuple[Reference, Judgement]:
    """A reference from these images or a sample of them, and its judgement of those."""
    sample = Sample(stack)
    if stack.mask is None:
        predictor = sample.predictor_from_search(settings, advance)
    else:
        predictor = sample.predictor_from_gaps(settings)
    found = sample.judged(predictor, UNTIL_SETTLED, settings, advance)
    evidence = found.evidence
    info = report(evidence, len(sample.images))
    return Reference(
        predictor,
        sample.units,
        sample.fingerprints,
        evidence.statistics,
        evidence.structure,
        false_alarms,
        info,
    ), found


def report(evidence: Evidence, rank: int) -> Info:
    """How the inference went on these images."""
    return Info(
        evidence.converged.all(), evidence.steps.max(), evidence.energy.mean(), scalar(rank)
    )


def sample_size(stack: Stack) -> int:
    """How many of these images a reference holds."""
    fitting = max(_MOST_VALUES // math.prod(stack.image_shape), _LEAST_IMAGES)
    return min(len(stack), fitting, _MOST_IMAGES)


def fingerprints(images: Array) -> Array:
    """A checksum of each image's bits."""
    bits = images.reshape(len(images), -1).view(np.uint32)
    multipliers = (
        np.random.default_rng(0).integers(2**32, size=(1, bits.shape[1]), dtype=np.uint32) | 1
    )
    return ((bits ^ (bits >> 16)) * multipliers).sum(1, dtype=np.uint32)


def members(found: Array, known: Array) -> Array:
    """(found, known), with a 1 at the first known fingerprint that each one equals."""
    xp = namespace((found, known))
    equal = found[:, None] == xp.asarray(known)[None]
    return (equal & (xp.cumsum(equal, 1) == 1)).astype(np.float32)


def judge_chunk(
    predictor: Predictor,
    units: Units,
    images: Array,
    own: Array,
    gaps: Array,
    effort: Effort,
    settings: Settings,
) -> Judgement:
    """`judge`, through the one program that serves chunks of every length."""
    size = chunk_size(len(images), images.shape[1:], checks.is_traced(images))
    n = len(images)
    images, own, gaps = (padded(array, size) for array in (images, own, gaps))
    effort, settings = jax.tree.map(scalar, (effort, settings))
    found = judge(predictor, images, own, gaps, units.resolution, effort, settings)
    return jax.tree.map(lambda leaf: leaf[:n], to_host(found))


def scalar(value: float) -> Array:
    """A number in 32 bits, so that turning float64 on changes no program."""
    return cast(Array, np.asarray(value, np.int32 if isinstance(value, int) else np.float32))


def to_host(tree: Any) -> Any:
    """NumPy arrays outside tracing."""
    return tree if checks.is_traced(tree) else jax.device_get(tree)


@stored("Kriging", "deviations mean inverse")
def _format_1_images(deviations: Array, mean: Array, inverse: Array) -> np.ndarray:
    return np.asarray(deviations) + np.asarray(mean)


@stored("Habits", "residual down across density")
def _format_1_image_shape(residual: Array, **_: Array) -> tuple[int, ...]:
    return residual.shape


@stored(
    "Reference", "kriging habits contrast crack_cutoff low span", kriging="images", habits="shape"
)
def _refit_format_1(
    images: np.ndarray, shape: tuple[int, ...], low: Array, span: Array, **_: Array
) -> Reference:
    """A reference of format 1 holds its repaired images, which is all that a new one needs."""
    planes = (np.asarray(low) + np.asarray(span) * images).reshape(-1, *shape)
    stack = Stack(planes.transpose(0, 2, 3, 1))
    return learn(stack, scalar(FALSE_ALARMS), DEFAULTS, lambda _: None)[0]

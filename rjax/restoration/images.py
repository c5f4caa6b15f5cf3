"""Finding and refilling damage in a stack of images of any length, a chunk at a time."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from tqdm import tqdm

from rjax.core import checks
from rjax.core.errors import InputError
from rjax.core.numerics import per_sample
from rjax.restoration.calibration import Cutoffs
from rjax.restoration.inference import FROM_CENTRE, UNTIL_SETTLED, Evidence, Judgement
from rjax.restoration.predictor import Predictor, inpaint
from rjax.restoration.reference import (
    FALSE_ALARMS,
    PASSES,
    Reference,
    Sample,
    fingerprints,
    judge_chunk,
    learn,
    members,
    report,
    sample_size,
    scalar,
    to_host,
)
from rjax.restoration.results import Outliers, Repair
from rjax.restoration.settings import DEFAULTS, Settings
from rjax.restoration.stacks import Chunk, Stack, Units, chunk_size, namespace, padded, spans

_FILL_ROUNDS, _KNOWN_MASK_FILL_ROUNDS = 2, 12  # a search has already made several predictions
_MANY_PIXELS = 2**26  # past this, probabilities are kept at half precision to save memory
_SHARPNESS = 8  # the odds that an image is damaged are its score to this power


class _Filler(NamedTuple):
    predictor: Predictor
    units: Units
    fingerprints: Array


class _Findings(NamedTuple):
    """`values` holds the repaired images or the residuals, in the layout of the data."""

    values: Array
    mask: Array
    probability: Array
    score: Array
    flagged: Array
    lost: Array
    evidence: Evidence | None


def fit_images(
    stack: Stack, false_alarms: Array, progress: bool, settings: Settings = DEFAULTS
) -> Reference:
    """`fit_repair` for images."""
    with _bar(sample_size(stack) * (PASSES if stack.mask is None else 1), progress) as bar:
        return learn(stack, false_alarms, settings, bar.update)[0]


def image_outliers(
    stack: Stack,
    model: Reference | None,
    false_alarms: Array | None,
    progress: bool,
    settings: Settings = DEFAULTS,
) -> Outliers:
    """`outliers` for images."""
    found, rank = _search(stack, model, false_alarms, progress, settings, refill=False)
    info = found.evidence and report(found.evidence, rank)
    return Outliers(
        found.score, found.flagged, found.values, found.mask, found.probability, info=info
    )


def repair_images(
    stack: Stack,
    model: Reference | None,
    false_alarms: Array | None,
    progress: bool,
    settings: Settings = DEFAULTS,
) -> Repair:
    """`repair` for images."""
    if stack.mask is None:
        found, rank = _search(stack, model, false_alarms, progress, settings, refill=True)
        info = found.evidence and report(found.evidence, rank)
    else:
        found, info = _fill_gaps(stack, model, progress, settings), None
    return Repair(
        found.values,
        found.mask,
        found.probability,
        found.score,
        found.flagged,
        found.lost,
        info=info,
    )


def _search(
    stack: Stack,
    model: Reference | None,
    false_alarms: Array | None,
    progress: bool,
    settings: Settings,
    *,
    refill: bool,
) -> tuple[_Findings, int]:
    """What is found in every image, and the size of the reference that it was judged by."""
    learned = sample_size(stack) if model is None else 0
    with _bar(PASSES * learned + len(stack), progress) as bar:
        judged = None
        if model is None:
            model, judged = learn(stack, scalar(FALSE_ALARMS), settings, bar.update)
            judged = judged if learned == len(stack) else None
        filler, cutoffs = _filler(model, stack), model.cutoffs(false_alarms, settings)
        precision = np.float16 if math.prod(stack.shape[:3]) > _MANY_PIXELS else np.float32

        def examine(span: slice) -> _Findings:
            chunk = stack.read(span.start, span.stop)
            images = filler.units.scaled(chunk)
            own = members(fingerprints(images), filler.fingerprints)
            search = partial(
                judge_chunk,
                filler.predictor,
                filler.units,
                images,
                own,
                chunk.gaps,
                settings=settings,
            )
            if judged is None:
                found = search(UNTIL_SETTLED)
            else:
                found = jax.tree.map(lambda leaf: leaf[span], judged)
            soft = cutoffs.soft(found.evidence)
            if checks.is_traced(soft) or soft.any():
                found = _better(found, search(FROM_CENTRE), soft, settings)
            decided = _decide(found, chunk.gaps, cutoffs, settings)
            if refill:
                mask = (decided.mask | chunk.gaps[:, 0]) & ~per_sample(decided.lost, decided.mask)
                values = _refilled(
                    filler, chunk, images, own, mask[:, None], found.expected, _FILL_ROUNDS
                )
                decided = decided._replace(
                    mask=mask, flagged=decided.flagged | chunk.gaps.any((1, 2, 3))
                )
            else:
                values = (chunk.values - filler.units.restored(found.expected)).astype(stack.dtype)
            bar.update(len(images))
            probability = decided.probability.astype(precision)
            return decided._replace(values=stack.interleaved(values), probability=probability)

        return _joined(map(examine, _spans(stack, filler)), len(stack)), len(filler.fingerprints)


def _better(first: Judgement, second: Judgement, soft: Array, settings: Settings) -> Judgement:
    """Take the second search's mask where it has the lower energy. The evidence is the first's.

    With no seam to outline it, a large occluder is half explained by the first prediction: a scarf
    becomes a beard. A search from the centre finds it whole, but may mistake the light for damage.
    """
    xp, old, new = namespace((first, second)), first.evidence, second.evidence
    lower = new.energy < old.energy - settings.restart_margin
    wins = per_sample(soft & lower & (new.share < settings.unlike_share), first.belief)
    expected = xp.where(wins, second.expected, first.expected)
    return Judgement(expected, xp.where(wins, second.belief, first.belief), old)


def _decide(found: Judgement, gaps: Array, cutoffs: Cutoffs, settings: Settings) -> _Findings:
    """Accept the damage in those images that are flagged."""
    xp, evidence = namespace(found), found.evidence
    score, blank = cutoffs.score(evidence), cutoffs.blank(evidence)
    flagged = score > 1
    lost = blank | (flagged & (evidence.share > settings.lost_share)) | gaps.all((1, 2, 3))
    # A pixel is no likelier to be damaged than its image is.
    odds = xp.minimum(score, 100) ** _SHARPNESS
    probability = xp.minimum(found.belief, per_sample(odds / (1 + odds), gaps))
    probability = xp.where(gaps | per_sample(lost, gaps), 1, probability)[:, 0]
    return _Findings(found.expected, probability > 0.5, probability, score, flagged, lost, evidence)


def _fill_gaps(
    stack: Stack, model: Reference | None, progress: bool, settings: Settings
) -> _Findings:
    """Refill the known gaps, and look for nothing else."""
    if model is None:
        sample = Sample(stack)
        filler = _Filler(sample.predictor_from_gaps(settings), sample.units, sample.fingerprints)
        del sample
    else:
        filler = _filler(model, stack)
    xp, centre = namespace((filler, stack.data, stack.mask)), to_host(filler.predictor.centre)

    def fill(span: slice) -> _Findings:
        chunk = stack.read(span.start, span.stop)
        images, lost = filler.units.scaled(chunk), chunk.gaps.all((1, 2, 3))
        own, mask = (
            members(fingerprints(images), filler.fingerprints),
            chunk.gaps & ~per_sample(lost, images),
        )
        guess = xp.broadcast_to(centre, images.shape)
        values = _refilled(filler, chunk, images, own, mask, guess, _KNOWN_MASK_FILL_ROUNDS)
        bar.update(len(images))
        probability, score = chunk.gaps[:, 0].astype(np.float32), xp.zeros(len(images), np.float32)
        return _Findings(
            stack.interleaved(values),
            mask[:, 0],
            probability,
            score,
            chunk.gaps.any((1, 2, 3)),
            lost,
            None,
        )

    with _bar(len(stack), progress) as bar:
        return _joined(map(fill, _spans(stack, filler)), len(stack))


def _refilled(
    filler: _Filler, chunk: Chunk, images: Array, own: Array, mask: Array, guess: Array, rounds: int
) -> Array:
    """The chunk's values, changed under `mask` alone."""
    xp = namespace((filler, images, mask))
    if xp is np and not mask.any():
        return chunk.values
    size = chunk_size(len(images), images.shape[1:], xp is not np)
    images, own, hidden, guess = (padded(array, size) for array in (images, own, mask, guess))
    fill = to_host(inpaint(filler.predictor, images, own, hidden, guess, scalar(rounds)))[
        : len(mask)
    ]
    return xp.where(
        mask, filler.units.restored(xp.clip(fill, 0, 1)).astype(chunk.values.dtype), chunk.values
    )


def _filler(model: Reference, stack: Stack) -> _Filler:
    if not isinstance(model, Reference):
        raise TypeError(f"model must be a reference from fit_repair, not {type(model).__name__}")
    if stack.image_shape != (expected := model.predictor.centre.shape):
        raise InputError(
            f"the reference is for images of (channels, h, w) = {expected}, not {stack.image_shape}"
        )
    return _Filler(model.predictor, to_host(model.units), to_host(model.fingerprints))


def _spans(stack: Stack, filler: _Filler) -> Iterator[slice]:
    traced = checks.is_traced((filler, stack.data, stack.mask))
    return spans(len(stack), chunk_size(len(stack), stack.image_shape, traced))


def _joined(parts: Iterable[_Findings], n: int) -> _Findings:
    """The parts end to end. Each is copied in as it comes, so that nothing is held twice."""
    start = 0
    for part in parts:
        if len(part.score) == n and checks.is_traced(part):
            return part
        if start == 0:
            whole = jax.tree.map(lambda leaf: np.empty((n, *leaf.shape[1:]), leaf.dtype), part)
        for target, leaf in zip(jax.tree.leaves(whole), jax.tree.leaves(part), strict=True):
            target[start : start + len(leaf)] = leaf
        start += len(part.score)
    return whole


def _bar(total: int, shown: bool) -> tqdm:
    return tqdm(
        desc="examining",
        total=total,
        unit="image",
        delay=2,
        mininterval=0.5,
        leave=False,
        disable=not shown,
    )

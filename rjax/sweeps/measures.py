"""The measures in every row: reconstruction errors, PSNR and 1-NN accuracy.

They all follow from two things at each k: each sample's error, and each test sample's nearest
training sample. For a small trial and a linear model NumPy finds those in less time than a
compiled program, and has nothing to compile. All else goes through `rjax.metrics`.
"""

from __future__ import annotations

import functools
import itertools
import math
from dataclasses import replace
from typing import NamedTuple, TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rjax import metrics
from rjax.core.jit import compiled
from rjax.core.models import ImageModel, KernelModel, Model, TwoSidedModel, VectorModel
from rjax.core.projection import inverse_transform, transform, truncate
from rjax.sweeps.columns import Row
from rjax.sweeps.trials import Trial

# Up to this many values, in the samples or in their distances, work fits in a core's cache or
# nearly so, and takes far less time than compiling it.
_SMALL = 2**23
_WIDTH_STEP = 16  # models are padded to a multiple of it, so that a new k compiles nothing
_CENTRE_SAMPLES = 9  # their median is close enough to the data to save its digits


def is_small(samples: np.ndarray | Array) -> bool:
    """Whether these samples, and a matrix over all their pairs, are both small."""
    return max(samples.size, len(samples) ** 2) <= _SMALL


class _Pair(NamedTuple):
    """Samples as a model sees them, and what their reconstructions should be."""

    seen: Array
    truth: Array


class _Found(NamedTuple):
    """For each k: the errors of each pair's samples, and the test samples' nearest neighbours."""

    errors: list[np.ndarray] | None
    nearest: np.ndarray | None


class _Stack(NamedTuple):
    """All pairs in one array each, as `(sample - centre) / scale`."""

    seen: np.ndarray
    truth: np.ndarray
    centre: np.ndarray
    scale: float


class Scorer:
    """Measures models on one trial, and keeps what they all need.

    Args:
        trial: The trial.
        peak: The peak value in PSNR.
    """

    def __init__(self, trial: Trial, peak: float) -> None:
        self.trial, self.peak = trial, peak
        self._host = host = jax.tree.map(np.asarray, trial)
        n = len(host.original)
        self._clean = [~host.corrupted[:n]]
        train = trial.train if len(trial.train) == n else jax.device_put(host.train[:n])
        self._pairs = [_Pair(train, trial.original)]
        if trial.test is not None and trial.test_original is not None:
            self._clean.append(~host.test_corrupted)
            self._pairs.append(_Pair(trial.test, trial.test_original))
        # A repair can touch clean samples too. ARCE then needs their own reconstructions.
        if not all(map(_is_unchanged, self._pairs, self._clean)):
            self._pairs += [_Pair(truth, truth) for _, truth in self._pairs]
        self._classifies = host.test_labels is not None
        self._is_small = all(is_small(pair.seen) for pair in self._pairs)

    def __call__(self, model: Model | None, sizes: list[int] | None, widest: int) -> list[Row]:
        """A row for each k in `sizes` of a nested model, or one row for the whole model.

        No model that this method fits has more than `widest` components.
        """
        if model is None:
            return self._rows(self._of_raw_samples(), 1) * len(sizes or [None])
        model = replace(model, info=None)
        if sizes is not None and not _can_share(model):
            return [self(truncate(model, k), None, widest)[0] for k in sizes]  # type: ignore[type-var]
        if self._is_small and _is_linear(model, self._host.original.shape[1:]):
            found = self._on_host(model, sizes or [model.basis.shape[1]])
        else:
            found = self._on_device(model, sizes, widest)
        return self._rows(found, len(sizes or [None]))

    def _of_raw_samples(self) -> _Found:
        if not self._classifies:
            return _Found(None, None)
        train, test = (np.asarray(p.seen).reshape(len(p.seen), -1) for p in self._pairs[:2])
        return _Found(None, np.asarray(metrics.nearest(train, test))[None])

    @functools.cached_property
    def _stack(self) -> _Stack:
        seen, truth = (np.concatenate(part) for part in zip(*self._pairs, strict=True))
        original = self._host.original
        some = original[:: math.ceil(len(original) / _CENTRE_SAMPLES)]
        centre = np.sort(some, 0)[len(some) // 2]
        reach = max(abs(float(end)) for part in (seen, truth) for end in (part.min(), part.max()))
        scale = 2.0 ** (math.frexp(reach)[1] - 1)  # dividing by it is exact
        for part in (seen, truth):
            part /= scale
            part -= centre / scale
        return _Stack(seen, truth, centre, scale)

    def _on_host(self, model: ImageModel | VectorModel, sizes: list[int]) -> _Found:
        """Add the components a few at a time, so that each k pays only for its new ones."""
        seen, truth, centre, scale = self._stack
        n, width, dtype = len(seen), len(model.basis), seen.dtype
        basis = np.asarray(model.basis, dtype)
        back = basis if model.recovery is None else np.asarray(model.recovery, dtype)
        mean = (np.reshape(model.mean, centre.shape) / scale - centre / scale).astype(dtype)
        ends = np.cumsum([len(pair.seen) for pair in self._pairs])
        rows, residuals = seen.reshape(-1, width), (truth - mean).reshape(n, -1)
        errors, nearest, closeness = [], [], 0
        for start, stop in itertools.pairwise([0, *sizes]):
            new = slice(start, stop)
            features = (rows @ basis[:, new]).reshape(n, -1)
            if self._classifies:
                train, test = features[: ends[0]], features[ends[0] : ends[1]]
                closeness += test @ train.T - np.vecdot(train, train) / 2
                nearest.append(np.argmax(closeness, 1))
            features -= (mean.reshape(-1, width) @ basis[:, new]).ravel()
            residuals -= np.dot(features.reshape(len(rows), -1), back[:, new].T).reshape(n, -1)
            errors.append(np.vecdot(residuals, residuals))
        norms = scale * np.sqrt(np.array(errors, float))
        return _Found(np.split(norms, ends[:-1], 1), np.array(nearest) if nearest else None)

    def _on_device(self, model: Model, sizes: list[int] | None, widest: int) -> _Found:
        """Find the features once, and for each k zero those past it."""
        padded = jax.device_put(_padded(model, widest))
        features = _features(padded, [pair.seen for pair in self._pairs])
        truths = [pair.truth for pair in self._pairs]
        restores = not isinstance(model, KernelModel) or model.recovery is not None
        each = [
            _at_k(padded, features, truths if restores else None, k, classifies=self._classifies)
            for k in sizes or [features[0].shape[-1]]
        ]
        found = jax.tree.map(lambda *by_k: np.array(by_k), *jax.device_get(each))
        return _Found(jax.tree.map(np.float64, found.errors), found.nearest)

    def _rows(self, found: _Found, count: int) -> list[Row]:
        scores = {}
        if found.nearest is not None:
            right = self._host.train_labels[found.nearest] == self._host.test_labels
            scores["accuracy"] = right.mean(1)
        if found.errors is not None:
            of_originals = found.errors[-len(self._clean) :]
            parts = zip(("", "test_"), found.errors, of_originals, self._clean, strict=False)
            for prefix, errors, own_errors, clean in parts:
                if clean.any():
                    scores[f"{prefix}arce"] = own_errors[:, clean].mean(1)
                scores[f"{prefix}clean_error"] = errors.mean(1)
                if self.peak > 0:
                    scores[f"{prefix}psnr"] = self._psnr(errors).mean(1)
        return [{name: float(by_k[i]) for name, by_k in scores.items()} for i in range(count)]

    def _psnr(self, errors: np.ndarray) -> np.ndarray:
        """In decibels. An exact reconstruction counts as one rounding error, not as infinity."""
        sample = self._host.original[0]
        relative = errors / (self.peak * math.sqrt(sample.size))
        return -20 * np.log10(np.maximum(relative, np.finfo(sample.dtype).eps))


def _is_unchanged(pair: _Pair, clean: np.ndarray) -> bool:
    return pair.seen is pair.truth or np.array_equal(*(np.asarray(x)[clean] for x in pair))


def _can_share(model: Model) -> bool:
    """Whether the reconstruction at a smaller k is the sum of the first k components' parts."""
    if isinstance(model, TwoSidedModel):
        return False
    return isinstance(model, KernelModel) or model.recovery is None


def _is_linear(model: Model, sample_shape: tuple[int, ...]) -> TypeGuard[ImageModel | VectorModel]:
    """Whether a model is a basis and a mean, of the shapes that these samples need."""
    if isinstance(model, ImageModel) and model.mean.shape == sample_shape:
        return model.basis.ndim == model.mean.ndim == 2 and len(model.basis) == sample_shape[1]
    if isinstance(model, VectorModel) and model.basis.ndim == 2:
        return len(model.basis) == model.mean.size == math.prod(sample_shape)
    return False


def _padded(model: Model, widest: int) -> Model:
    """The model with zero columns added, which change neither errors nor distances."""
    if isinstance(model, TwoSidedModel):
        return TwoSidedModel(_padded(model.left, widest), _padded(model.right, widest))  # type: ignore[arg-type]
    k = model.basis.shape[-1]
    spare = _WIDTH_STEP * math.ceil(max(widest, k) / _WIDTH_STEP) - k
    basis, recovery = jax.tree.map(
        lambda columns: np.pad(columns, [(0, 0)] * (columns.ndim - 1) + [(0, spare)]),
        (model.basis, model.recovery),
    )
    return replace(model, basis=basis, recovery=recovery, info=None)


@compiled
def _features(model: Model, samples: list[Array]) -> list[Array]:
    return [transform(model, each) for each in samples]


@compiled
def _at_k(
    model: Model,
    features: list[Array],
    truths: list[Array] | None,
    k: ArrayLike,
    *,
    classifies: bool,
) -> _Found:
    live = jnp.arange(features[0].shape[-1]) < k
    kept = [jnp.where(jnp.broadcast_to(live, each.shape), each, 0) for each in features]
    errors = truths and [
        metrics.error_norms(truth, inverse_transform(model, each).reshape(truth.shape))
        for truth, each in zip(truths, kept, strict=True)
    ]
    return _Found(errors, metrics.nearest(*kept[:2]) if classifies else None)  # type: ignore[arg-type]

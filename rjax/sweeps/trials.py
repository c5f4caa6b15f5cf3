"""A sweep's trials: one split of the samples and one draw of the noise."""

from __future__ import annotations

import inspect
import zlib
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.errors import InputError
from rjax.core.jit import compiled
from rjax.noise import Noise
from rjax.sweeps.columns import Row
from rjax.sweeps.data import Data
from rjax.sweeps.splits import Split

NoiseOn = Literal["train", "test", "all"]
# Folded into a trial's key, so that these draws are independent of its noise and of each other.
_METHOD_STREAM, _VALIDATION_STREAM = 2**30, 2**30 + 1


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Trial:
    """What a sweep fits a method to and measures it on. A metric of your own receives one.

    Labels are class numbers from 0. The test fields are None when no sample is held out.

    Attributes:
        train: The training samples after noise, with any dummies at the end.
        corrupted: Which of them the noise hit or added.
        original: The training samples before noise, without dummies.
        train_labels: The class of each original.
        test: The held-out samples after noise.
        test_corrupted: Which of those the noise hit.
        test_labels: Their classes.
        test_original: The held-out samples before noise.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> size = {"size": lambda model, trial: len(trial.train)}
        >>> table = rjax.sweep(images, methods=["pca2d"], k=3, seeds=1, metrics=size)
        >>> table["size"].tolist()
        [20.0]
    """

    train: Array
    corrupted: Array
    original: Array
    train_labels: Array | None
    test: Array | None
    test_corrupted: Array | None
    test_labels: Array | None
    test_original: Array | None = None


class Draw(NamedTuple):
    """The recipe for a trial.

    Attributes:
        name: Equal only for equal trials.
        cells: What the table says of it.
        validation: For a trial that is carved from this one's training samples, their split.
    """

    name: str
    cells: Row
    data: Data
    split: Split
    noise: Noise | None
    noise_on: NoiseOn
    seed: int
    fold: int
    validation: Split | None = None


class _Samples(NamedTuple):
    """Samples on the host, before and after noise. Only `noisy` and `hit` include dummies."""

    clean: np.ndarray
    noisy: np.ndarray
    hit: np.ndarray
    classes: np.ndarray | None

    @classmethod
    def untouched(cls, clean: np.ndarray, classes: np.ndarray | None) -> "_Samples":
        return cls(clean, clean, np.zeros(len(clean), bool), classes)

    def take(self, indices: np.ndarray, *, dummies: bool) -> "_Samples":
        classes = None if self.classes is None else self.classes[indices]
        if self.noisy is self.clean:
            return _Samples.untouched(self.clean[indices], classes)
        added = np.arange(len(self.clean), len(self.noisy) if dummies else 0)
        rows = np.concatenate([indices, added])
        return _Samples(self.clean[indices], self.noisy[rows], self.hit[rows], classes)


def make_trial(draw: Draw) -> Trial:
    """Split the samples, and corrupt those that `noise_on` names."""
    samples = _Samples.untouched(draw.data.samples, draw.data.classes)
    if draw.noise_on == "all":
        samples = _corrupt(samples, draw)
    train = samples.take(draw.split.train, dummies=True)
    if draw.noise_on == "train":
        train = _corrupt(train, draw)
    if draw.validation is None:
        test = samples.take(draw.split.test, dummies=False)
    else:
        test = train.take(draw.validation.test, dummies=False)
        train = train.take(draw.validation.train, dummies=True)
    if len(test.clean) == 0:
        return Trial(*_on_device(train), None, None, None)
    if draw.noise_on == "test":
        stream = None if draw.validation is None else _VALIDATION_STREAM
        test = _corrupt(test, draw, stream).take(np.arange(len(test.clean)), dummies=False)
    noisy, hit, clean, classes = _on_device(test)
    return Trial(*_on_device(train), noisy, hit, classes, clean)


def _on_device(samples: _Samples) -> tuple[Array, Array, Array, Array | None]:
    clean, hit, classes = jax.device_put((samples.clean, samples.hit, samples.classes))
    noisy = clean if samples.noisy is samples.clean else jax.device_put(samples.noisy)
    return noisy, hit, clean, classes


def method_key(draw: Draw) -> Array:
    """The key for a method that wants one."""
    return _key(np.int64(draw.seed), draw.fold, _METHOD_STREAM)


@compiled
def _key(seed: ArrayLike, fold: ArrayLike, stream: ArrayLike | None) -> Array:
    key = jax.random.fold_in(jax.random.key(seed), fold)
    return key if stream is None else jax.random.fold_in(key, stream)


def _corrupt(samples: _Samples, draw: Draw, stream: int | None = None) -> _Samples:
    if draw.noise is None:
        return samples
    clean, parameters = samples.clean, inspect.signature(draw.noise).parameters
    by_class = "labels" in parameters and (
        parameters["labels"].default is inspect.Parameter.empty
        or ("per_class" in parameters and parameters["per_class"].default is not None)
    )
    key = _key(np.int64(draw.seed), draw.fold, stream)
    labels = {"labels": samples.classes} if by_class else {}
    result = draw.noise(key, jax.device_put(clean), **labels)
    if not isinstance(result, tuple) or len(result) != 2:
        raise InputError("noise must return a pair: the noisy samples, and which are corrupted")
    noisy = np.asarray(checks.floats(result[0], "the noisy samples"), clean.dtype)
    if noisy.shape[1:] != clean.shape[1:] or len(noisy) < len(clean):
        raise InputError(f"noise turned samples of shape {clean.shape} into {noisy.shape}")
    hit = np.asarray(checks.mask(result[1], "corrupted", noisy.shape[:1]))
    return samples._replace(noisy=noisy, hit=hit)


def after_repair(trial: Trial, draw: Draw) -> Trial:
    """The trial with its training samples repaired, and its test samples if they can be noisy."""
    from rjax.restoration.repair import fit_repair, repair  # most sweeps need not import it

    def repaired(samples: Array, **reference: Any) -> Array:
        return jax.device_put(repair(samples, **reference).data)

    test = trial.test
    if test is not None and (draw.noise_on != "train" or draw.validation is not None):
        test = repaired(test, model=fit_repair(trial.train))
    return replace(trial, train=repaired(trial.train), test=test)


def describe(trial: Trial) -> Row:
    """A trial's sizes, and a checksum by which equal trials can be told."""
    checksum = 0
    for part in jax.tree.leaves((trial.train, trial.test, trial.train_labels, trial.test_labels)):
        checksum = zlib.crc32(np.ascontiguousarray(part).data, checksum)
    n_test = 0 if trial.test is None else len(trial.test)
    # The letter keeps a CSV reader from taking the digits for a number.
    return {"n_train": len(trial.original), "n_test": n_test, "trial": f"t{checksum:08x}"}

"""A sweep's trials: one split of the samples, one draw of the noise, and the measures on them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rjax import metrics
from rjax.core import checks
from rjax.core.errors import InputError
from rjax.core.jit import compiled
from rjax.core.models import KernelModel, Model
from rjax.restoration.repair import fit_repair, repair

Noise = Callable[..., tuple[Array, Array]]
MEASURES = ("arce", "test_arce", "accuracy")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Trial:
    """What a method is fitted to and measured on. Labels are class numbers.

    Attributes:
        train: The training samples after noise, with any dummies at the end.
        corrupted: Which of them the noise hit or added.
        original: The training samples before noise, without dummies.
        test: The held-out samples, or None.
        test_corrupted: Which of those the noise hit.
    """

    train: Array
    corrupted: Array
    original: Array
    train_labels: Array | None
    test: Array | None
    test_corrupted: Array | None
    test_labels: Array | None


def splits(
    classes: np.ndarray | None, n: int, seed: int, train_per_class: int | None, folds: int | None
) -> list[np.ndarray]:
    """For each of a seed's splits, which samples are for training. Folds are stratified."""
    if train_per_class is None and folds is None:
        return [np.ones(n, bool)]
    classes = np.zeros(n, int) if classes is None else classes
    order = np.lexsort((np.random.default_rng(seed).permutation(n), classes))
    place = np.argsort(order)
    if folds is not None:
        return [place % folds != fold for fold in range(folds)]
    return [place - np.searchsorted(classes[order], classes) < (train_per_class or 0)]


def make_trial(
    data: Array,
    classes: np.ndarray | None,
    training: np.ndarray,
    noise: Noise | None,
    key: Array,
    noise_on: str,
) -> Trial:
    """Split the samples and corrupt the training ones, or all of them."""
    train, test = np.flatnonzero(training), np.flatnonzero(~training)
    original, held_out = (data[train], data[test]) if len(test) else (data, None)
    noisy, corrupted, test_corrupted = (
        original,
        jnp.zeros(len(train), bool),
        jnp.zeros(len(test), bool),
    )
    if noise is not None and noise_on == "train":
        noisy, corrupted = _corrupt(
            noise, key, original, None if classes is None else classes[train]
        )
    elif noise is not None:
        everything, hit = _corrupt(noise, key, data, classes)
        with_dummies = np.concatenate([train, np.arange(len(data), len(everything))])
        noisy, corrupted, held_out, test_corrupted = (
            everything[with_dummies],
            hit[with_dummies],
            everything[test],
            hit[test],
        )
    known, wanted = (
        (None, None)
        if classes is None
        else (jnp.asarray(classes[train]), jnp.asarray(classes[test]))
    )
    if len(test) == 0:
        return Trial(noisy, corrupted, original, known, None, None, None)
    return Trial(noisy, corrupted, original, known, held_out, test_corrupted, wanted)


def _corrupt(
    noise: Noise, key: Array, samples: Array, classes: np.ndarray | None
) -> tuple[Array, Array]:
    parameters = inspect.signature(noise).parameters
    by_class = "labels" in parameters and (
        parameters["labels"].default is inspect.Parameter.empty
        or ("per_class" in parameters and parameters["per_class"].default is not None)
    )
    result = noise(key, samples, **({"labels": classes} if by_class else {}))
    if not isinstance(result, tuple) or len(result) != 2:
        raise InputError("noise must return a pair: the noisy samples, and which are corrupted")
    noisy = checks.floats(result[0], "the noisy samples")
    if noisy.shape[1:] != samples.shape[1:] or len(noisy) < len(samples):
        raise InputError(f"noise turned samples of shape {samples.shape} into {noisy.shape}")
    return jnp.asarray(noisy), jnp.asarray(checks.mask(result[1], "corrupted", noisy.shape[:1]))


def after_repair(trial: Trial, noise_on: str) -> Trial:
    """The trial with its training images repaired, and its test images if they had noise."""
    test = trial.test
    if noise_on == "all" and test is not None:
        test = repair(test, model=fit_repair(trial.train)).images
    return replace(trial, train=repair(trial.train).images, test=test)


@compiled
def measure(model: Model, trial: Trial) -> dict[str, Array]:
    """ARCE on uncorrupted training and test samples, and 1-NN accuracy. NaN where undefined."""
    n = len(trial.original)
    scores = dict.fromkeys(MEASURES, jnp.full((), jnp.nan, trial.train.dtype))
    restores = not isinstance(model, KernelModel) or model.recovery is not None
    if restores:
        scores["arce"] = metrics.arce(model, trial.original, ~trial.corrupted[:n])
    if restores and trial.test is not None and trial.test_corrupted is not None:
        scores["test_arce"] = metrics.arce(model, trial.test, ~trial.test_corrupted)
    if trial.test is not None and trial.train_labels is not None:
        scores["accuracy"] = metrics.accuracy(
            model, trial.train[:n], trial.train_labels, trial.test, trial.test_labels
        )
    return scores

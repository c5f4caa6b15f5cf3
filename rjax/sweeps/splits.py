"""Which samples train and which are held out."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from rjax.core import checks
from rjax.core.classes import ClassOrder, order_by_class
from rjax.core.errors import InputError
from rjax.sweeps.data import Data

Pair = tuple[ArrayLike, ArrayLike]


@runtime_checkable
class Splitter(Protocol):
    """A scikit-learn cross-validator."""

    def split(self, samples: np.ndarray, labels: np.ndarray | None, /) -> Iterable[Pair]:
        """Pairs of training and test indices."""


Given = Pair | Iterable[Pair] | Splitter


class Split(NamedTuple):
    """The indices of the training and of the test samples."""

    train: np.ndarray
    test: np.ndarray


class Rule(NamedTuple):
    """One way to split: the sweep's argument that asks for it, and one value of that argument."""

    name: str | None
    value: Any = None


def rules(
    train_per_class: int | Sequence[int] | None,
    train_fraction: float | Sequence[float] | None,
    folds: int | None,
    split: Given | Mapping[str, Given] | None,
) -> list[Rule]:
    """A rule for each training size. With no argument, all samples train."""
    sizes = {"train_per_class": train_per_class, "train_fraction": train_fraction}
    asked = sizes | {"folds": folds, "split": split}
    given = [name for name, value in asked.items() if value is not None]
    if len(given) > 1:
        raise InputError(f"pass {given[0]} or {given[1]}, not both")
    if not given:
        return [Rule(None)]
    (name,) = given
    if name == "folds":
        return [Rule(name, folds)]
    if name == "split":
        if isinstance(split, Mapping):
            return [Rule(name, {str(key): _reusable(each) for key, each in split.items()})]
        return [Rule(name, _reusable(split))]
    values = dict.fromkeys(np.atleast_1d(asked[name]).tolist())  # type: ignore[arg-type]
    if not values:
        raise InputError(f"{name} must hold at least one value")
    return [Rule(name, value) for value in values]


def splits(rule: Rule, data: Data, seed: int) -> list[Split]:
    """A seed's splits, one for each fold. Those that rjax draws are stratified."""
    n = len(data.samples)
    if rule.name == "split":
        return _given(rule.value, data, seed)
    order = _shuffled(data.classes, n, np.random.default_rng(seed))
    if rule.name == "folds":
        folds = checks.count(rule.value, "folds", least=2, most=n, limit="the number of samples")
        return [_of_mask(order.place % folds != fold) for fold in range(folds)]
    if rule.name == "train_per_class":
        return [_of_mask(order.rank < _per_class(rule.value, data))]
    if rule.name == "train_fraction":
        return [_of_mask(order.rank < _quota(rule.value, order.size))]
    return [_of_mask(np.ones(n, bool))]


def validation_splits(classes: np.ndarray | None, n: int, folds: int, seed: int) -> list[Split]:
    """Stratified folds of `n` training samples, of one size so that they share a compilation.

    The samples left over, and any that is alone in its class, always train.
    """
    rng = np.random.default_rng([seed, 1])  # another stream than the outer split's
    eligible = np.flatnonzero(_shuffled(classes, n, rng).size > 1)
    if len(eligible) == 0:
        classes, eligible = None, np.arange(n)
    folds = min(folds, len(eligible))
    used = rng.permutation(eligible)[: len(eligible) // folds * folds]
    fold_of = np.full(n, -1)
    fold_of[used] = _shuffled(None if classes is None else classes[used], len(used), rng).place
    fold_of[used] %= folds
    return [_of_mask(fold_of != fold) for fold in range(folds)]


def _shuffled(
    classes: np.ndarray | None, n: int, rng: np.random.Generator
) -> ClassOrder[np.ndarray]:
    return order_by_class(np.zeros(n, int) if classes is None else classes, rng.permutation(n))


def _of_mask(training: np.ndarray) -> Split:
    return Split(np.flatnonzero(training), np.flatnonzero(~training))


def _per_class(count: int, data: Data) -> int:
    if data.labels is None:
        raise InputError("train_per_class needs labels; without them", train_fraction=0.5)
    names, sizes = np.unique(data.labels, return_counts=True)
    where = "" if data.name is None else f" of {data.name}"
    smallest = f"class {names[sizes.argmin()]}{where} has {sizes.min()}; some must be left to test"
    most = min(sizes.min(), sizes.max() - 1)
    return checks.count(count, "train_per_class", most=most, limit=smallest)


def _quota(fraction: float, sizes: np.ndarray) -> np.ndarray:
    """That share of each class, rounded, with at least one sample on either side."""
    if isinstance(fraction, str) or not 0 < fraction < 1:
        raise InputError(f"train_fraction must lie between 0 and 1, not {fraction!r}")
    if sizes.max() < 2:
        raise InputError("every class has only one sample, so none is left to test")
    return np.maximum(1, np.minimum(np.floor(fraction * sizes + 0.5), sizes - 1))


def _reusable(given: Any) -> Splitter | list[Pair]:
    """A splitter as it is, and anything else as a list of pairs."""
    if isinstance(given, Splitter) and not isinstance(given, str):
        return given
    try:
        items = list(given)
        is_one_pair = len(items) == 2 and all(np.ndim(index) == 0 for index in items[0][:1])
        return [(train, test) for train, test in ([items] if is_one_pair else items)]
    except (TypeError, ValueError):
        raise InputError(
            "split must be (train, test) indices, a list of such pairs or a scikit-learn splitter"
        ) from None


def _given(given: Any, data: Data, seed: int) -> list[Split]:
    if isinstance(given, dict):
        if data.name not in given:
            raise InputError(f"split names {list(given)}, but not the data set {data.name!r}")
        given = given[data.name]
    if isinstance(given, Splitter):
        splitter: Any = copy.deepcopy(given)
        if getattr(splitter, "random_state", 0) is None:
            splitter.random_state = seed
        try:
            given = list(splitter.split(data.samples, data.labels))
        except ValueError as error:
            raise InputError(f"the splitter refused the data: {error}") from error
    n = len(data.samples)
    found = [Split(_indices(train, n), _indices(test, n)) for train, test in given]
    if not found or any(len(split.train) == 0 for split in found):
        raise InputError("split must hold at least one pair, with training samples in each")
    for split in found:
        if len(both := np.intersect1d(*split)):
            raise InputError(f"split has sample {both[0]} in both training and test")
    return found


def _indices(given: ArrayLike, n: int) -> np.ndarray:
    indices = np.asarray(given)
    if indices.dtype == bool:
        return np.flatnonzero(checks.mask(indices, "a mask in split", (n,)))
    if indices.size == 0:
        return np.zeros(0, int)
    are_integers = indices.ndim == 1 and indices.dtype.kind in "iu"
    if not are_integers or indices.min() < 0 or indices.max() >= n:
        raise InputError(f"split must hold indices from 0 to {n - 1}, or {n} booleans")
    return indices.astype(int)

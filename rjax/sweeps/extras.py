"""The measures that a sweep takes on request: its `metrics` argument."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.errors import InputError
from rjax.core.models import ImageModel, KernelModel, Model, TwoSidedModel
from rjax.core.projection import transform
from rjax.sweeps import columns
from rjax.sweeps.columns import Row
from rjax.sweeps.trials import Trial

Metric = Callable[[Model, Trial], ArrayLike]
_KMEANS_STARTS = 10


@runtime_checkable
class Classifier(Protocol):
    """A scikit-learn classifier or pipeline."""

    def fit(self, features: np.ndarray, classes: np.ndarray, /) -> object:
        """Learn the classes."""

    def predict(self, features: np.ndarray, /) -> np.ndarray:
        """A class for each row."""


Metrics = str | Sequence[str] | Mapping[str, str | Metric | Classifier]


class Extras(NamedTuple):
    """What `metrics` asks for: built-in measures by name, and the user's own by column."""

    built_in: tuple[str, ...]
    own: dict[str, Metric | Classifier]

    @classmethod
    def of(cls, metrics: Metrics | None, select: str | None) -> "Extras":
        """Check the argument. A measure that `select` names is asked for too."""
        names = [metrics] if isinstance(metrics, str) else [] if metrics is None else metrics
        given = dict(names) if isinstance(names, Mapping) else {name: name for name in names}
        if select in columns.ON_REQUEST:
            given.setdefault(select, select)
        built_in, own = [], {}
        for name, metric in given.items():
            if isinstance(metric, str):
                built_in.append(checks.choice(metric, "a built-in metric", columns.MEASURES))
                if name != metric:
                    raise InputError(
                        f"a built-in metric keeps its name: {{{metric!r}: {metric!r}}}"
                    )
            elif not isinstance(name, str):
                raise InputError("give your own metrics as a dict, so that each has a name")
            elif not callable(metric) and not isinstance(metric, Classifier):
                raise InputError(f"the metric {name} must be f(model, trial) or a classifier")
            elif name == "repair" or (name in columns.RESERVED and name not in columns.MEASURES):
                raise InputError(f"a metric cannot be called {name}")
            else:
                own[name] = metric
        return cls(tuple(name for name in columns.ON_REQUEST if name in built_in), own)

    @property
    def timed(self) -> bool:
        """Whether fits are timed."""
        return "seconds" in self.built_in

    def blank(self) -> Row:
        """The measures of a row in which nothing was measured."""
        row: Row = dict.fromkeys((*columns.ALWAYS, *self.built_in, *self.own), np.nan)
        return row | ({"metrics": json.dumps(list(self.own))} if self.own else {})

    def only(self, name: str) -> "Extras":
        """Just what is needed for one column."""
        own = {name: self.own[name]} if name in self.own else {}
        return Extras(tuple(each for each in self.built_in if each == name), own)

    def add_to(self, row: Row, model: Model | None, trial: Trial, axes: "CleanAxes") -> None:
        """Take the measures in turn, so that one that raises leaves the earlier ones."""
        if "angle" in self.built_in and model is not None:
            row["angle"] = axes.angle_to(model)
        if {"cluster_accuracy", "nmi"} & set(self.built_in):
            row |= {n: v for n, v in _clustering(model, trial).items() if n in self.built_in}
        for name, metric in self.own.items():
            if isinstance(metric, Classifier):
                row[name] = _classification(metric, model, trial)
            else:
                row[name] = np.nan if model is None else float(metric(model, trial))  # type: ignore[arg-type]


class CleanAxes:
    """The ordinary principal axes of samples before noise, found when first needed."""

    def __init__(self, samples: Array) -> None:
        self._samples = samples
        self._axes = functools.cache(self._find)

    def angle_to(self, model: Model) -> float:
        """The largest principal angle, in degrees, between a model's subspace and the axes'."""
        if isinstance(model, KernelModel):
            return np.nan
        if isinstance(model, TwoSidedModel):
            return max(self._angle(model.left, "columns"), self._angle(model.right, "rows"))
        return self._angle(model, "rows" if isinstance(model, ImageModel) else "samples")

    def _angle(self, model: Any, of: str) -> float:
        from scipy.linalg import subspace_angles

        # A model reconstructs within the span of its way back, which a sparse basis is not.
        span = np.asarray(model.basis if model.recovery is None else model.recovery, float)
        return float(np.degrees(subspace_angles(span, self._axes(of)[:, : span.shape[1]]).max()))

    def _find(self, of: str) -> np.ndarray:
        samples = np.asarray(self._samples, float)
        centred = samples - samples.mean(0)
        if of == "samples":
            return np.linalg.svd(centred.reshape(len(centred), -1), full_matrices=False).Vh.T
        lines = centred.mT if of == "columns" else centred
        rows = lines.reshape(-1, lines.shape[-1])
        return np.linalg.eigh(rows.T @ rows).eigenvectors[:, ::-1]


def _features(model: Model | None, samples: Array) -> np.ndarray:
    return np.array(samples if model is None else transform(model, samples)).reshape(
        len(samples), -1
    )


def _classification(classifier: Classifier, model: Model | None, trial: Trial) -> float:
    from sklearn.base import clone

    if trial.test is None or trial.train_labels is None:
        return np.nan
    fresh = clone(classifier, safe=False)
    parameters = fresh.get_params() if hasattr(fresh, "get_params") else {}
    for name, value in parameters.items():
        if name.endswith("random_state") and value is None:  # so that a row can be repeated
            fresh.set_params(**{name: 0})
    known = np.asarray(trial.train_labels)
    fresh.fit(_features(model, trial.train)[: len(known)], known)
    return float(
        np.mean(fresh.predict(_features(model, trial.test)) == np.asarray(trial.test_labels))
    )


def _clustering(model: Model | None, trial: Trial) -> Row:
    """k-means on the held-out samples' features, or with no split on all samples' features."""
    from scipy.optimize import linear_sum_assignment
    from sklearn.cluster import KMeans
    from sklearn.metrics import normalized_mutual_info_score
    from sklearn.metrics.cluster import contingency_matrix

    samples, labels = trial.train, trial.train_labels
    if trial.test is not None:
        samples, labels = trial.test, trial.test_labels
    if labels is None:
        return {}
    classes = np.asarray(labels)
    kmeans = KMeans(len(np.unique(classes)), n_init=_KMEANS_STARTS, random_state=0)
    clusters = kmeans.fit_predict(_features(model, samples)[: len(classes)])
    counts = contingency_matrix(classes, clusters)
    matched = counts[linear_sum_assignment(counts, maximize=True)].sum()
    nmi = normalized_mutual_info_score(classes, clusters)
    return {"cluster_accuracy": float(matched / len(classes)), "nmi": float(nmi)}

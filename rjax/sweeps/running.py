"""Running a sweep's fits in batches, and turning each into rows."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rjax.core import sharding
from rjax.core.contract import traits
from rjax.core.jit import compiled
from rjax.core.models import Model
from rjax.core.projection import truncate
from rjax.sweeps.plan import Variant
from rjax.sweeps.trials import MEASURES, Trial, measure

Metric = Callable[[Model, Trial], ArrayLike]


class Draw(NamedTuple):
    """Which trial."""

    noise: str
    seed: int
    fold: int


class Fit(NamedTuple):
    """One fit, which serves each k in `sizes`."""

    name: str
    variant: Variant
    sizes: list[int]
    numbers: dict[str, float]
    draw: Draw


Outcomes = dict[int, Model | Exception]  # by k


def run(
    fits: list[Fit], trial_at: Callable[[Draw, bool], Trial], batch_size: int | None
) -> Iterator[tuple[Fit, Trial, Outcomes]]:
    """Carry out the fits. A batch that raises is redone singly, so a failure costs one fit."""

    def trial(fit: Fit) -> Trial:
        return trial_at(fit.draw, fit.variant.repair)

    for _, alike in itertools.groupby(fits, lambda fit: (id(fit.variant), fit.sizes)):
        waiting = sorted(alike, key=lambda fit: (fit.draw.noise, fit.draw.fold))  # by shape
        size = batch_size or sharding.batch_size(trial(waiting[0]).train.nbytes)
        size = size if traits(waiting[0].variant.function).traceable else 1
        size = -(-len(waiting) // -(-len(waiting) // size))  # even batches compile once
        for first in range(0, len(waiting), size):
            by_shape: dict[tuple[int, ...], list[tuple[Fit, Trial]]] = {}
            for fit in waiting[first : first + size]:
                by_shape.setdefault(trial(fit).train.shape, []).append((fit, trial(fit)))
            for batch in by_shape.values():
                models = _together(batch) if len(batch) > 1 else [None]
                for (fit, its_trial), model in zip(batch, models, strict=True):
                    yield fit, its_trial, _outcomes(fit, its_trial, model)


def _together(batch: list[tuple[Fit, Trial]]) -> list[Model | None]:
    (variant, sizes), trains = batch[0][0][1:3], [trial.train for _, trial in batch]
    numbers = [fit.numbers for fit, _ in batch]
    try:
        for values in {tuple(values.items()): values for values in numbers}.values():
            # Values cannot be checked once they are traced.
            jax.eval_shape(functools.partial(_alone, variant, sizes[-1], values), trains[0])
        columns = {
            name: np.array([n[name] for n in numbers], trains[0].dtype) for name in numbers[0]
        }
        options = tuple(variant.options.items())
        models = jax.device_get(
            _vmapped(trains, columns, function=variant.function, options=options, k=sizes[-1])
        )
    except Exception:
        return [None] * len(batch)
    return [jax.tree.map(lambda leaf, i=i: leaf[i], models) for i in range(len(batch))]


@compiled
def _vmapped(
    trains: list[Array],
    columns: dict[str, Any],
    *,
    function: Callable[..., Model],
    options: tuple,
    k: int,
) -> Model:
    def fit(_: None, member: tuple[Array, dict[str, Array]]) -> Model:
        return function(member[0], k, **dict(options), **member[1])

    return sharding.spread(fit, None, (jnp.stack(trains), columns))


def _alone(variant: Variant, k: int, numbers: dict[str, float], train: Array) -> Model:
    # A method in NumPy may write to its input, so it gets a copy.
    samples = train if traits(variant.function).traceable else np.array(train)
    model = variant.function(samples, k, **variant.options, **numbers)
    if not isinstance(model, Model):
        raise TypeError(
            f"a method must return a model such as rjax.ImageModel, not {type(model).__name__}"
        )
    return model


def _outcomes(fit: Fit, trial: Trial, model: Any) -> Outcomes:
    """Fit the largest k that works, and slice it for the smaller ones."""
    outcomes: Outcomes = {}
    for k in reversed(fit.sizes):
        try:
            if model is None:
                model = jax.device_get(_alone(fit.variant, k, fit.numbers, trial.train))
            outcomes[k] = truncate(model, k) if len(fit.sizes) > 1 else model
        except Exception as error:
            outcomes[k] = error
    return outcomes


def rows_of(
    fit: Fit,
    trial: Trial,
    outcomes: Outcomes,
    metrics: Mapping[str, Metric],
    shown: Collection[str],
) -> list[dict[str, Any]]:
    """A row for each k. `shown` says which of repair, noise and fold get a column."""
    options = {name: _cell(value) for name, value in (fit.variant.options | fit.numbers).items()}
    noise, seed, fold = fit.draw
    settings = {"method": fit.variant.name, **options, "repair": fit.variant.repair, "noise": noise}
    hidden = {"repair", "noise", "fold"} - set(shown)
    rows = [
        {**settings, "k": k, "seed": seed, "fold": fold, **_measures(outcomes[k], trial, metrics)}
        for k in fit.sizes
    ]
    return [{name: value for name, value in row.items() if name not in hidden} for row in rows]


def _measures(
    model: Model | Exception, trial: Trial, metrics: Mapping[str, Metric]
) -> dict[str, Any]:
    row = dict.fromkeys((*MEASURES, *metrics), float("nan")) | {"converged": False, "error": ""}
    try:
        if isinstance(model, Exception):
            raise model
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(replace(model, info=None))):
            raise FloatingPointError("the model holds NaN or infinity")
        row["converged"] = model.info is None or bool(model.info.converged)
        row |= {
            name: float(score) for name, score in measure(replace(model, info=None), trial).items()
        }
        for name, metric in metrics.items():
            row[name] = float(metric(model, trial))  # type: ignore[arg-type]
    except Exception as error:
        row["error"] = f"{type(error).__name__}: {error}"
    return row


def _cell(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return (
        value
        if value is None or isinstance(value, bool | int | float | str)
        else getattr(value, "__name__", str(value))
    )

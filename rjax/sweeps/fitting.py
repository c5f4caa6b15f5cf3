"""Calling a sweep's methods: on one trial, or vmapped over several."""

import functools
import time
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr

from rjax.core import sharding
from rjax.core.errors import InputError
from rjax.core.jit import compiled
from rjax.core.models import Model
from rjax.core.programs import largest_array
from rjax.methods.two_sided import two_sided
from rjax.sweeps import columns
from rjax.sweeps.columns import Row
from rjax.sweeps.plan import Fit, Function, K
from rjax.sweeps.trials import Trial, method_key


class Fitted(NamedTuple):
    """A model on the host, or None for the raw baseline, and what its fit adds to the table."""

    model: Model | None
    cells: Row


class BatchError(RuntimeError):
    """A method that says it is traceable failed under `jit` and `vmap`."""


def fit_alone(fit: Fit, trial: Trial, k: K, *, timed: bool = False) -> Fitted:
    """One plain call of the method."""
    if fit.variant.function is None:
        return Fitted(None, {})
    # A method in NumPy may write to its input, so it gets a copy.
    train = trial.train if fit.variant.traits.traceable else np.array(trial.train)
    supplied = _supplied(fit, trial)
    start = time.perf_counter()
    model, chosen = _call(fit, k, train, supplied)
    model = jax.tree.map(np.asarray, model)  # waits for the device
    cells: Row = {"seconds": time.perf_counter() - start} if timed else {}
    for name, value in chosen.items():
        cells[columns.CHOSEN + name] = float(value) if np.ndim(value) == 0 else str(value)
    return Fitted(model, cells)


def fit_together(fits: list[Fit], trials: list[Trial]) -> list[Fitted | Exception | None]:
    """Fits of one variant, k and shape in one vmapped call.

    None stands for a fit that is refused for its own options, and so has no place in the batch.
    """
    function, k = fits[0].variant.function, fits[0].sizes[-1]
    assert function is not None
    try:
        # Values cannot be checked once they are traced.
        alike = {tuple(fit.numbers.values()): fit for fit in fits}
        allowed = {values for values, fit in alike.items() if _is_allowed(fit, trials[0])}
        places = [i for i, fit in enumerate(fits) if tuple(fit.numbers.values()) in allowed]
        results: list[Fitted | Exception | None] = [None] * len(fits)
        if places:
            members = [_member(fits[i], trials[i]) for i in places]
            arrays, static = _shared_options(fits[0])
            batch = _vmapped(members, arrays, function=function, options=static, k=k)
            models = jax.device_get(batch)
            for row, place in enumerate(places):
                results[place] = Fitted(jax.tree.map(lambda leaf, i=row: leaf[i], models), {})
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        return [BatchError(f"{cause} (in a vmapped call; batch_size=1 avoids it)")] * len(fits)
    return results


def can_batch(fit: Fit) -> bool:
    """Whether a fit can be compiled together with others."""
    options = (value for _, value in _shared_options(fit)[1])
    return fit.variant.traits.traceable and all(isinstance(value, Hashable) for value in options)


def peak_bytes(fit: Fit, trial: Trial) -> int:
    """The largest array that a fit needs. For a kernel method that is n², whatever the data."""
    try:
        return max(trial.train.nbytes, largest_array(_traced(fit, trial)))
    except Exception:  # the fit itself meets this error again, and reports it
        return trial.train.nbytes


def require_finite(model: Model | None) -> None:
    """Refuse a model that no measure can be taken of."""
    parts = [] if model is None else jax.tree.leaves(replace(model, info=None))
    if not all(np.isfinite(part).all() for part in parts):
        raise FloatingPointError("the model holds NaN or infinity")


def _supplied(fit: Fit, trial: Trial) -> dict[str, Any]:
    supplied: dict[str, Any] = {}
    if "key" in fit.variant.supplied:
        supplied["key"] = method_key(fit.draw)
    if "labels" in fit.variant.supplied:
        labels = trial.train_labels
        if labels is None:
            raise InputError("this method takes labels, but the data has none")
        supplied["labels"] = labels if fit.variant.traits.traceable else np.array(labels)
    return supplied


def _call(fit: Fit, k: K, train: Any, supplied: dict[str, Any]) -> tuple[Model, dict[str, Any]]:
    """The model, and the options that the explorer chose for it."""
    function, chosen = fit.variant.function, {}
    assert function is not None
    options = fit.variant.options | fit.numbers | supplied
    if fit.variant.explores:
        from rjax.explorer.search import explore_s  # it imports optax, which takes long

        chosen = {"s": float(explore_s(train, k if isinstance(k, int) else k[1]).s)}
    if getattr(function, "func", None) is two_sided and isinstance(k, int):
        k = (k, k)
    result: Any = function(train, k, **options | chosen)
    if isinstance(result, Model):
        return result, chosen
    if isinstance(getattr(result, "model", None), Model):  # an Exploration
        return result.model, dict(result.options)
    found = type(result).__name__
    raise TypeError(f"a method must return a model such as rjax.ImageModel, not {found}")


def _traced(fit: Fit, trial: Trial) -> ClosedJaxpr:
    call = functools.partial(_call, fit, fit.sizes[-1])
    return jax.make_jaxpr(call)(trial.train, _supplied(fit, trial))


def _is_allowed(fit: Fit, trial: Trial) -> bool:
    try:
        _traced(fit, trial)
    except InputError:
        return False
    return True


def _member(fit: Fit, trial: Trial) -> tuple[Array, dict[str, Any]]:
    numbers = {name: np.asarray(value, trial.train.dtype) for name, value in fit.numbers.items()}
    return trial.train, numbers | _supplied(fit, trial)


def _shared_options(fit: Fit) -> tuple[dict[str, Any], tuple[tuple[str, Any], ...]]:
    """The options that a batch shares: its arrays, and the static rest."""
    variant = fit.variant
    options = {name: v for name, v in variant.options.items() if name not in variant.supplied}
    arrays = {name: v for name, v in options.items() if isinstance(v, np.ndarray | jax.Array)}
    return arrays, tuple((name, v) for name, v in options.items() if name not in arrays)


@compiled
def _vmapped(
    members: list[tuple[Array, dict[str, Any]]],
    arrays: dict[str, Any],
    *,
    function: Function,
    options: tuple[tuple[str, Any], ...],
    k: K,
) -> Model:
    def fit(shared: dict[str, Any], member: tuple[Array, dict[str, Any]]) -> object:
        train, own = member
        return function(train, k, **dict(options), **shared, **own)

    return sharding.spread(fit, arrays, jax.tree.map(lambda *leaves: jnp.stack(leaves), *members))

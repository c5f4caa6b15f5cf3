"""The fit that all reweighted methods share, with its derivative. A method adds only a `Scheme`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from rjax.core.checks import is_traced
from rjax.core.components import Components
from rjax.core.contract import fitter, warn
from rjax.core.linalg import orient, row_span
from rjax.core.models import ImageModel, Info, VectorModel
from rjax.core.numerics import Centred
from rjax.solvers.reweighting import Rule, follow, reweight, weighted_mean


class Scheme(NamedTuple):
    """How a method weighs. The last four fields are as in `rjax.solvers.reweighting.reweight`."""

    data: Centred
    units: Array | float  # of the objective
    weights: Array
    rule: Rule
    summary: Callable[[Array], Array] | None
    move_mean: bool = True


@fitter
def fit(
    samples: Array,
    options: Any,
    k: Components,
    tolerance: Array,
    *,
    scheme: Callable[..., Scheme],
    max_iterations: int,
    **static: Any,
) -> ImageModel | VectorModel:
    """Reweight images or vectors as `scheme(samples, options, **static)` says."""
    data, units, weights, rule, summary, move_mean = scheme(samples, options, **static)
    span = row_span(data.deviations, k.width, k.k)
    found = reweight(
        span.coordinates,
        k,
        rule,
        weights,
        tolerance,
        max_iterations,
        move_mean=move_mean,
        summary=summary,
    )
    mean = fitted_mean(data, found.fitted_weights) if move_mean else data.mean
    shares = found.weights.reshape(len(samples), -1).sum(1)
    info = Info.of_loop(found.progress, found.rank(data.rounding), units, weights=shares)
    model = ImageModel if samples.ndim == 3 else VectorModel
    return model(orient(span.lift(found.basis)), mean, info)


@fit.derivative
def _follow(
    model: Any,
    samples: Array,
    options: Any,
    *_: Any,
    scheme: Callable[..., Scheme],
    max_iterations: int,
    **static: Any,
) -> Any:
    data, units, weights, rule, summary, move_mean = scheme(samples, options, **static)
    mean = (model.mean - data.mean) / data.scale if move_mean else None
    found = follow(data.deviations, model.basis, rule, weights, mean=mean, summary=summary)
    shares = found.weights.reshape(len(samples), -1).sum(1)
    return replace(
        model,
        basis=found.basis,
        mean=fitted_mean(data, found.weights) if move_mean else data.mean,
        info=replace(model.info, objective=found.objective * units, weights=shares),
    )


def fitted_mean(data: Centred, weights: Array) -> Array:
    """The weighted mean, in the data's units."""
    return data.mean + data.scale * weighted_mean(data.deviations, weights)


def warn_of_collapse(info: Info | None, k: int, remedy: str = "raise temperature") -> None:
    """Warn if the weights have gathered on the few samples that k components can fit exactly."""
    if info is not None and info.weights is not None and not is_traced(info) and info.finite:
        weights = np.asarray(info.weights)
        effective = 1 / np.sum(weights**2)
        if effective < min(2 * k, len(weights) / 4):
            warn(f"the weights rest on about {effective:.0f} samples: {remedy} or lower k")

"""Running a sweep's fits, on threads or in batches, and turning each into rows."""

import contextlib
import functools
import inspect
import itertools
import math
from collections.abc import Generator, Iterator
from typing import NamedTuple

import jax
import numpy as np

from rjax.core import checks, sharding
from rjax.core.models import Model
from rjax.core.programs import FACTORISING
from rjax.core.projection import feature_shape, truncate
from rjax.core.threads import blas_thread_limit
from rjax.sweeps import fitting, threads
from rjax.sweeps.columns import Row
from rjax.sweeps.extras import CleanAxes, Extras
from rjax.sweeps.fitting import Fitted
from rjax.sweeps.measures import Scorer, is_small
from rjax.sweeps.plan import Fit, K, k_cell
from rjax.sweeps.trials import Draw, Trial, after_repair, describe, make_trial


class Case(NamedTuple):
    """A trial, with what all its fits share."""

    trial: Trial
    cells: Row
    scorer: Scorer
    axes: CleanAxes


class Outcome(NamedTuple):
    """How a fit went: its model, and for each k either its measures or its error."""

    fit: Fit
    model: Model | None
    results: dict[K, Row]


class Runner:
    """Carries out fits, and keeps their trials for as long as it lives."""

    def __init__(self, batch_size: int | None) -> None:
        self._batch_size = batch_size
        self._cases: dict[tuple[str, bool], Case] = {}
        self._compiled: set[tuple[object, ...]] = set()

    def run(self, fits: list[Fit], extras: Extras) -> Generator[tuple[Fit, list[Row]], None, None]:
        """Each fit with its rows, in the order in which they finish."""
        with contextlib.closing(self._outcomes(fits, extras.timed)) as outcomes:
            for outcome in outcomes:
                yield outcome.fit, self._rows(outcome, extras)

    def unmeasured(self, fit: Fit, extras: Extras, error: str) -> list[Row]:
        """The rows of a fit that cannot be carried out."""
        return self._rows(Outcome(fit, None, {k: {"error": error} for k in fit.sizes}), extras)

    def _outcomes(self, fits: list[Fit], timed: bool) -> Generator[Outcome, None, None]:
        groups = [list(alike) for _, alike in itertools.groupby(fits, _program)]
        threaded, others = [], []
        for group in groups:
            size = 1 if timed else self._size_of_batch(group)
            if size == 1 and not timed and _suits_threads(group[0]):
                threaded += group
            else:
                others.append((group, size))
        if threaded:
            # Each method's first fit compiles, so those go first, side by side.
            firsts = {fit.variant.name: fit for fit in reversed(threaded)}
            queue = sorted(threaded, key=lambda fit: firsts[fit.variant.name] is not fit)
            with blas_thread_limit(self._case(queue[0]).trial.train):
                yield from threads.as_completed(
                    functools.partial(_outcome, fit, self._case(fit)) for fit in queue
                )
        for group, size in others:
            for start in range(0, len(group), size):
                batch = group[start : start + size]
                yield from [self._timed(batch[0])] if timed else self._batched(batch)

    def _size_of_batch(self, fits: list[Fit]) -> int:
        first = fits[0]
        if not fitting.can_batch(first):
            return 1
        if self._batch_size is not None:
            most = self._batch_size
        elif _on_cpu():  # where memory does not set the size
            most = sharding.batch_size(first.draw.data.samples.nbytes)
        else:
            most = sharding.batch_size(fitting.peak_bytes(first, self._case(first).trial))
        return math.ceil(len(fits) / math.ceil(len(fits) / most))  # even batches compile once

    def _batched(self, fits: list[Fit]) -> Iterator[Outcome]:
        by_shape: dict[tuple[int, ...], list[Fit]] = {}
        for fit in fits:
            by_shape.setdefault(self._case(fit).trial.train.shape, []).append(fit)
        for batch in by_shape.values():
            cases = [self._case(fit) for fit in batch]
            results: list[Fitted | Exception | None] = [None]
            if len(batch) > 1:
                results = fitting.fit_together(batch, [case.trial for case in cases])
            yield from map(_outcome, batch, cases, results)

    def _timed(self, fit: Fit) -> Outcome:
        """Time a call that compiles nothing: the first with these shapes is made twice."""
        case = self._case(fit)
        signature = (fit.variant.name, *fit.sizes, *fit.numbers.values(), case.trial.train.shape)
        try:
            if signature not in self._compiled:
                fitting.fit_alone(fit, case.trial, fit.sizes[-1])
                self._compiled.add(signature)
            fitted = fitting.fit_alone(fit, case.trial, fit.sizes[-1], timed=True)
        except Exception as error:
            return _outcome(fit, case, error)
        return _outcome(fit, case, fitted)

    def _case(self, fit: Fit) -> Case:
        return self._case_of(fit.draw, fit.method.repair)

    def _case_of(self, draw: Draw, repair: bool) -> Case:
        if (draw.name, repair) not in self._cases:
            with FACTORISING:  # a user's noise may run while the threads do
                if repair:
                    plain = self._case_of(draw, False)
                    trial, cells, axes = after_repair(plain.trial, draw), plain.cells, plain.axes
                else:
                    trial = make_trial(draw)
                    cells, axes = describe(trial), CleanAxes(trial.original)
            self._cases[draw.name, repair] = Case(trial, cells, Scorer(trial, draw.data.peak), axes)
        return self._cases[draw.name, repair]

    def _rows(self, outcome: Outcome, extras: Extras) -> list[Row]:
        """Add the settings, and the measures on request. A user's code runs in this thread."""
        fit, model, results = outcome
        case, rows = self._case(fit), []
        blank = extras.blank() | fit.draw.cells | case.cells | {"converged": False, "error": ""}
        for k in fit.sizes:
            row = {"k": k_cell(k)} | fit.cells | blank | results[k]
            if (extras.built_in or extras.own) and not row["error"]:
                try:
                    cut = model if model is None or len(fit.sizes) == 1 else truncate(model, k)  # type: ignore[type-var,arg-type]
                    with FACTORISING:
                        extras.add_to(row, cut, case.trial, case.axes)
                except Exception as error:
                    row |= _failure(error)
            rows.append(row)
        return rows


def _on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def _program(fit: Fit) -> tuple[object, ...]:
    """Equal for neighbouring fits that one vmapped call could make."""
    return id(fit.method), id(fit.variant), fit.sizes, fit.draw.cells.get("noise")


def _suits_threads(fit: Fit) -> bool:
    """Whether a fit leaves cores idle, and runs only rjax's own code, which is safe on threads."""
    function = fit.variant.function
    if function is None or not fit.variant.traits.traceable or not _on_cpu():
        return False
    inner = inspect.unwrap(getattr(function, "func", function))
    home = getattr(inner, "__globals__", {}).get("__name__", type(inner).__module__)
    return home.startswith("rjax.") and is_small(fit.draw.data.samples)


def _outcome(fit: Fit, case: Case, given: Fitted | Exception | None = None) -> Outcome:
    """Fit the largest k that works, unless the result is `given`, and measure it at each k."""
    if isinstance(given, Exception):
        return Outcome(fit, None, {k: _failure(given) for k in fit.sizes})
    results: dict[K, Row] = {}
    for count in range(len(fit.sizes), 0, -1):
        sizes = fit.sizes[:count]
        try:
            model, cells = given or fitting.fit_alone(fit, case.trial, sizes[-1])
            fitting.require_finite(model)
            rows = _measure(fit, case, model, sizes)
        except Exception as error:
            results[sizes[-1]], given = _failure(error), None
        else:
            return Outcome(fit, model, results | {k: row | cells for k, row in rows.items()})
    return Outcome(fit, None, results)


def _measure(fit: Fit, case: Case, model: Model | None, sizes: list[K]) -> dict[K, Row]:
    cuts = [k for k in sizes if isinstance(k, int)] if len(fit.sizes) > 1 else None
    if model is None:
        rows = case.scorer(None, None, 0) * len(sizes)
        return {k: row | {"converged": True} for k, row in zip(sizes, rows, strict=True)}
    if cuts is not None:
        found = feature_shape(model)[-1]
        checks.count(cuts[-1], "k", most=found, limit="the model's components")
    widest = max(max(k) if isinstance(k, tuple) else k for k in fit.method.sizes)
    rows, info = case.scorer(model, cuts, widest), model.info
    for k, row in itertools.zip_longest(cuts or [], rows):
        row["converged"] = info is None or bool(np.all(info.converged))
        if info is not None and info.iterations is not None:
            row["iterations"] = float(np.sum(np.atleast_1d(info.iterations)[:k]))
    return dict(zip(sizes, rows, strict=True))


def _failure(error: Exception) -> Row:
    return {"error": f"{type(error).__name__}: {error}"}

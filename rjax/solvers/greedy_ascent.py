"""Greedy ascent: one component w at a time, each on the rows R₀(I - WWᵀ) that the others leave."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from rjax.core.components import Components
from rjax.core.eigen import count_rank, principal_axes
from rjax.core.linalg import as_columns, orient
from rjax.core.loop import Progress
from rjax.core.models import ImageModel, Info
from rjax.core.numerics import Centred, epsilon, matvec, norm, safe_divide, safe_power, safe_sqrt
from rjax.solvers import implicit
from rjax.solvers.ascent import Evaluate, ascend

_FLOOR = 100  # rounding units of a row, below which nothing is left of it


class Objective(NamedTuple):
    """Σ gain(r·w) over the deflated rows r, subject to ‖w‖ₚ = 1.

    Attributes:
        terms: From the scores r·w, the value and each row's slope, up to a common factor.
        p: The constraint's norm.
        units: What one of the value amounts to in the data's own units.
        unit_rows: Scale each deflated row to unit length first.
        convex: Whether the gain is convex, so that no step can overshoot.
    """

    terms: Callable[[Array], tuple[Array, Array]]
    p: Array | float
    units: Array | float = 1.0
    unit_rows: bool = False
    convex: bool = True


class _Deflation(NamedTuple):
    """The components W so far. The deflated rows are formed only where their norms are needed."""

    basis: Array
    residual: Array | None

    @classmethod
    def none(cls, like: Array, columns: Array, objective: Objective) -> "_Deflation":
        return cls(jnp.zeros_like(like), columns if objective.unit_rows else None)

    def add(self, j: Array, w: Array, columns: Array) -> "_Deflation":
        residual = self.residual
        if residual is not None:
            residual -= jnp.outer(w, matvec(w, columns))
        return _Deflation(self.basis.at[:, j].set(w), residual)


class _State(NamedTuple):
    deflation: _Deflation
    progress: Progress


def fit(
    data: Centred,
    objective: Objective,
    start_rows: Array,
    k: Components,
    tolerance: Array,
    max_iterations: int,
    *,
    accelerate: bool,
) -> ImageModel:
    """Climb from each principal axis of `start_rows` in turn."""
    columns = as_columns(data.deviations)
    evaluator = _evaluator(columns, objective)
    spectrum, starts, _ = principal_axes(start_rows, k)
    rank = count_rank(spectrum, len(data.deviations) * data.rounding)

    def component(j: Array, state: _State) -> _State:
        basis, start = state.deflation.basis, at_unit_norm(starts[:, j], objective.p)
        if objective.unit_rows or not objective.convex:  # their components stray far from the axes
            outside = start - matvec(basis, matvec(start, basis))
            start = at_unit_norm(jnp.where(j < rank, outside, start), objective.p)
        w, progress = ascend(
            evaluator(state.deflation, j < rank),
            lambda direction, w: constrained(direction, w, objective.p),
            start,
            tolerance,
            max_iterations,
            accelerate=accelerate,
            anchor=None if objective.convex else lambda direction, w: norm(direction) * w,
        )
        progress = jax.tree.map(lambda old, new: old.at[j].set(new), state.progress, progress)
        return _State(state.deflation.add(j, w, columns), progress)

    zeros = jnp.zeros((k.width, max_iterations), starts.dtype)
    idle = Progress(jnp.ones(k.width, bool), jnp.zeros(k.width, jnp.int32), zeros[:, 0], zeros)
    first = _State(_Deflation.none(starts, columns, objective), idle)
    (basis, _), progress = lax.fori_loop(0, k.k, component, first)
    info = Info.of_loop(progress, rank, objective.units, nested=True)
    return ImageModel(orient(basis), data.mean, info)


def follow(model: Any, data: Centred, objective: Objective) -> ImageModel:
    """The fitted model again, with the derivative that each component has as a fixed point."""
    columns = as_columns(data.deviations)
    evaluator = _evaluator(columns, objective)

    def component(deflation: _Deflation, j: Array) -> tuple[_Deflation, Array]:
        evaluate = evaluator(deflation, j < model.info.rank)

        def step(w: Array) -> Array:
            following = constrained(evaluate(w)[1], w, objective.p)
            return jnp.where(j < model.info.rank, following, 0)

        w = implicit.fixed_point(step, model.basis[:, j])
        return deflation.add(j, w, columns), evaluate(w)[0]

    first = _Deflation.none(model.basis, columns, objective)
    (basis, _), values = lax.scan(component, first, jnp.arange(model.basis.shape[1]))
    return ImageModel(basis, data.mean, replace(model.info, objective=values * objective.units))


def _evaluator(columns: Array, objective: Objective) -> Callable[[_Deflation, Array], Evaluate]:
    """From a deflation, and whether any data is left: the value and direction Σ slope·r at w."""

    def lengths(columns: Array) -> Array:
        return safe_sqrt(matvec(jnp.ones_like(columns[:, 0]), columns**2))

    floors = _FLOOR * epsilon(columns) * lengths(columns)

    def of(deflation: _Deflation, supported: Array) -> Evaluate:
        (basis, residual), factors = deflation, supported.astype(columns.dtype)
        if residual is not None:
            left = lengths(residual)
            factors = safe_divide(factors, jnp.where(left > floors, left, 0))

        def deflate(x: Array) -> Array:
            return x - matvec(basis, matvec(x, basis))

        def evaluate(w: Array) -> tuple[Array, Array]:
            value, slopes = objective.terms(factors * matvec(deflate(w), columns))
            return value, deflate(matvec(columns, factors * slopes))

        return evaluate

    return of


def constrained(direction: Array, w: Array, p: Array | float) -> Array:
    """The next w, of unit p-norm (Wang 2016)."""
    sizes = safe_divide(abs(direction), abs(direction).max())  # or the power overflows as p nears 1
    largest = (jnp.arange(len(w)) == sizes.argmax()).astype(w.dtype)
    sparse = safe_power(abs(w), 2 - jnp.minimum(p, 1)) * sizes
    dense = safe_power(sizes, 1 / jnp.where(p > 1, p - 1, 1))
    following = jnp.sign(direction) * jnp.where(p < 1, sparse, jnp.where(p == 1, largest, dense))
    return jnp.where(following.any(), at_unit_norm(following, p), w)


def at_unit_norm(w: Array, p: Array | float) -> Array:
    """w / ‖w‖ₚ."""
    w = safe_divide(w, lax.stop_gradient(abs(w).max()))
    # Rounding can leave the largest entry just off 1, which a huge p would make zero or infinite.
    sizes = abs(w) - lax.stop_gradient(jnp.maximum(abs(w) - 1, 0))
    total = jnp.sum(safe_power(sizes, p))  # type: ignore[arg-type]
    return w / (total + lax.stop_gradient(jnp.maximum(1 - total, 0))) ** (1 / p)

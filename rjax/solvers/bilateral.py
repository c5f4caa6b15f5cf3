"""Reweighting with a basis on each side of the images, found in turn."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from rjax.core.batching import fallback
from rjax.core.components import Components
from rjax.core.eigen import count_rank, leading_eigenpairs, principal_axes
from rjax.core.linalg import gram
from rjax.core.loop import Progress
from rjax.core.numerics import average, epsilon
from rjax.solvers import implicit
from rjax.solvers.reweighting import (
    ERROR_MARGIN,
    Rule,
    State,
    above_rounding,
    alternate,
    moving_axes,
    squared_norms,
    weighted_rows,
)
from rjax.solvers.tracking import Axes

Finder = Callable[[Array], Axes]  # from weighted rows


class Sides(NamedTuple):
    """U and V."""

    left: Axes
    right: Axes

    def rank(self, rounding: Array) -> Array:
        """The lesser of the two."""
        return jnp.minimum(*(count_rank(side.values, rounding) for side in self))


def reweight(
    images: Array,
    rows: Components,
    columns: Components,
    rule: Rule,
    summary: Callable[[Array], Array] | None,
    weights: Array,
    tolerance: Array,
    max_iterations: int,
) -> tuple[State[Sides], Progress]:
    """As `rjax.solvers.reweighting.reweight`. The first V is that of the weighted 2DPCA."""

    def finder(k: Components) -> Finder:
        def find(weighted: Array) -> Axes:
            values, vectors, _ = principal_axes(weighted, k)
            return Axes(values, k.mask(vectors))

        return find

    def refit(weights: Array, last: Sides, _: Array) -> tuple[Sides, Array]:
        return _step(images, transposed, weights, last.right.vectors, finder(rows), finder(columns))

    transposed = images.mT
    values, vectors, _ = leading_eigenpairs(gram(_centred_rows(images, weights)), columns)
    unset = jnp.zeros((images.shape[1], rows.width), images.dtype)
    first = Sides(Axes(unset[0], unset), Axes(values, columns.mask(vectors)))
    squares = squared_norms(images, 1)
    return alternate(refit, first, squares, rule, summary, weights, tolerance, max_iterations)


def follow(
    images: Array,
    left: Array,
    right: Array,
    fitted_weights: Array,
    rule: Rule,
    summary: Callable[[Array], Array] | None,
    weights: Array,
) -> tuple[Sides, Array, Array]:
    """The sides, weights and objective again, with the derivatives of a fixed point."""
    n, squares = len(images), squared_norms(images, 1)

    def step(weights: Array, basis: Array, known: bool) -> tuple[Sides, Array]:
        def finder(side: Array) -> Finder:
            return lambda rows: Axes(*moving_axes(rows, side if known else None, side.shape[1]))

        sides, errors = _step(images, images.mT, weights, basis, finder(left), finder(right))
        return sides, above_rounding(errors, squares, weights)

    def advance(point: tuple[Array, Array]) -> tuple[Array, Array]:
        sides, errors = step(point[0] / n, point[1], known=True)
        proposed = rule(errors, kept)[0]
        return proposed / proposed.mean(), sides.right.vectors  # parts of like size

    _, first = moving_axes(_centred_rows(images, weights), None, right.shape[1])
    kept = squares if summary is None else summary(step(weights / weights.sum(), first, False)[1])
    relative, basis = implicit.fixed_point(advance, (n * fitted_weights, right))
    sides, errors = step(relative / n, basis, known=True)
    return sides, relative / n, rule(errors, kept)[1]


def _step(
    images: Array,
    transposed: Array,
    weights: Array,
    right: Array,
    find_left: Finder,
    find_right: Finder,
) -> tuple[Sides, Array]:
    """The best U for this V, the best V for that U, and their squared errors."""
    mean = average(images, weights)
    left = find_left(weighted_rows((images @ right - (mean @ right)[None]).mT, weights))
    reduced = (transposed @ left.vectors - (mean.T @ left.vectors)[None]).mT  # Uᵀ(A - M)
    sides = Sides(left, find_right(weighted_rows(reduced, weights)))
    features = reduced @ sides.right.vectors
    squares = squared_norms(images - mean[None], 1)
    errors = squares - squared_norms(features, 1)

    def directly() -> Array:
        restored = (features.mT @ left.vectors.T).mT @ sides.right.vectors.T
        return squared_norms(images - mean[None] - restored, 1)

    cancelled = errors <= ERROR_MARGIN * epsilon(errors) * (squares + jnp.vdot(mean, mean))
    return sides, fallback(cancelled.any(), directly, errors)


def _centred_rows(images: Array, weights: Array) -> Array:
    return weighted_rows(images - average(images, weights)[None], weights)

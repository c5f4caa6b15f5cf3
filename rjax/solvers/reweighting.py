"""Reweighted PCA: weights give a mean and a basis, whose errors give new weights.

A weight belongs to a sample, shape (n,), or to a row of an image, shape (n, h). So does an error.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from rjax.core.batching import fallback, sequential_vmap
from rjax.core.components import Components
from rjax.core.eigen import OVERSAMPLING, count_rank, principal_axes
from rjax.core.linalg import eigh, gram, short_factor
from rjax.core.loop import Progress, iterate, settled
from rjax.core.numerics import (
    average,
    epsilon,
    fixed_random,
    matvec,
    median,
    per_sample,
    safe_divide,
    safe_sqrt,
    typical,
)
from rjax.solvers import implicit
from rjax.solvers.scatters import Scatters
from rjax.solvers.tracking import Axes, is_tracked, track_axes

Fit = TypeVar("Fit")
# From squared errors, and those of the first step: the next weights and the objective.
Rule = Callable[[Array, Array], tuple[Array, Array]]

# A block of this size stays in a core's cache, and fewer blocks than this would gain nothing.
_CACHED_VALUES, _LEAST_COLUMNS, _LEAST_BLOCKS = 2**16, 128, 8
_JITTER = 8  # rounding units by which a sum of losses varies at a fixed point
_EXACT_FIT = 100  # rounding units of a sample, within which its error is zero
# Sums of scatter matrices serve while errors and eigenvalues are this far above their rounding.
ERROR_MARGIN, _VALUE_MARGIN = 3000, 300
# Of the tracked eigenvalues after the first step. Any looser, and some fits reach other optima.
_TRACKING_TOLERANCE = 1e-3


class Reweighted(NamedTuple):
    """A basis and its spectrum, the weights that gave it, and the weights that it gives."""

    basis: Array
    spectrum: Array
    fitted_weights: Array
    weights: Array
    progress: Progress

    def rank(self, rounding: Array | float = 0.0) -> Array:
        """The components above the rounding of a sample."""
        return count_rank(self.spectrum, rounding)


def reweight(
    samples: Float[Array, "n ... m"],
    k: Components | int,
    rule: Rule,
    weights: Array,
    tolerance: Array,
    max_iterations: int,
    *,
    move_mean: bool,
    summary: Callable[[Array], Array] | None = lambda errors: errors,
) -> Reweighted:
    """Alternate weighted PCA and `rule`, from `weights`, until the objective settles.

    Args:
        samples: Roughly centred, and of about unit size.
        k: How many components to find. The basis comes at the padded width.
        rule: From squared errors and the `summary`, the next weights and the objective.
        weights: The first weights.
        tolerance: The relative change of the objective that ends the iteration.
        max_iterations: The most steps.
        move_mean: Centre on the weighted mean at each step.
        summary: What the rule needs of the first step's squared errors, if anything.
    """
    k = k if isinstance(k, Components) else Components(jnp.int32(k), k)
    squares = squared_norms(samples, weights.ndim)
    scatters = Scatters.of(samples) if weights.ndim == 1 else None
    tracked = scatters is None and is_tracked(samples.shape, k.width)

    def refit(weights: Array, last: Axes, earlier: Array) -> tuple[Axes, Array]:
        mean = weighted_mean(samples, weights) if move_mean else jnp.zeros_like(samples[0])

        def from_rows(find: Callable[[Array], Axes]) -> tuple[Axes, Array]:
            axes = find(weighted_rows(samples - mean[None], weights))
            return axes, _squared_errors(
                samples, mean, k.mask(axes.vectors[:, : k.width]), weights.ndim
            )

        if tracked:
            # No eigenvalue has shrunk by more than the weights have.
            shrinkage = jnp.min(safe_divide(weights, earlier), where=earlier > 0, initial=1)
            accuracy = jnp.where(earlier.any(), _TRACKING_TOLERANCE, epsilon(samples) ** 0.75)
            last = last._replace(values=last.values.at[-1].multiply(shrinkage))
            return from_rows(partial(track_axes, k=k, last=last, tolerance=accuracy))
        if scatters is None:
            return from_rows(lambda rows: Axes(*principal_axes(rows, k)[:2]))
        quick, precise = _from_scatters(scatters, samples, squares, weights, mean, k)
        return fallback(~precise, lambda: from_rows(partial(_by_svd, width=k.width)), quick)

    block = k.width + OVERSAMPLING * tracked
    guesses = jnp.asarray(fixed_random((samples.shape[-1], block), samples.dtype))
    unset = Axes(jnp.zeros(block, samples.dtype), guesses)
    last, progress = alternate(
        refit, unset, squares, rule, summary, weights, tolerance, max_iterations
    )
    values, vectors = last.fit
    return Reweighted(
        vectors[:, : k.width], values[: k.width], last.fitted_weights, last.weights, progress
    )


class State(NamedTuple, Generic[Fit]):
    """A fit, the weights that gave it and that it gives, and what a step needs of earlier ones."""

    fit: Fit
    fitted_weights: Array
    weights: Array
    summary: Array
    objective: Array
    step_size: Array
    change: Array  # of the weights


def alternate(
    refit: Callable[[Array, Fit, Array], tuple[Fit, Array]],
    unset: Fit,
    squares: Array,
    rule: Rule,
    summary: Callable[[Array], Array] | None,
    weights: Array,
    tolerance: Array,
    max_iterations: int,
) -> tuple[State[Fit], Progress]:
    """The loop of `reweight`, for any weighted least-squares fit.

    `refit(weights, last_fit, its_weights)` gives a fit and its squared errors. It is first called
    with `unset` and zeros. `squares` are the samples' own squared norms.
    """

    def step(state: State[Fit]) -> tuple[State[Fit], Array, Array]:
        fit, errors = refit(state.weights, state.fit, state.fitted_weights)
        errors, kept = above_rounding(errors, squares, state.weights), state.summary
        if summary is not None:
            kept = fallback(jnp.isinf(state.objective), lambda: summary(errors), kept)
        proposed, objective = rule(errors, kept)
        level = settled(state.objective, objective, jnp.maximum(tolerance, jitter))
        # A loss that is concave in the squared error never rises. Others can, and need damping.
        size = jnp.where(~level & (objective > state.objective), 0.5, 1) * state.step_size
        weights = size * safe_divide(proposed, proposed.sum()) + (1 - size) * state.weights
        # A tolerance that the objective cannot resolve is met once the weights come no closer.
        change = abs(weights - state.weights).sum()
        done = level & ((tolerance > jitter) | (change >= state.change))
        return State(fit, state.weights, weights, kept, objective, size, change), objective, done

    jitter = _JITTER * epsilon(weights)
    nothing, one = jnp.zeros_like(weights), jnp.ones((), weights.dtype)
    blank = one if summary is None else jnp.zeros_like(jax.eval_shape(summary, squares))
    first = State(unset, nothing, weights / weights.sum(), blank, jnp.inf * one, one, one)
    return iterate(step, first, max_iterations)


class Followed(NamedTuple):
    """A fit again, with derivatives."""

    basis: Array
    spectrum: Array
    weights: Array
    objective: Array


def follow(
    samples: Float[Array, "n ... m"],
    basis: Float[Array, "m k"],
    rule: Rule,
    weights: Array,
    *,
    mean: Array | None,
    summary: Callable[[Array], Array] | None = lambda errors: errors,
) -> Followed:
    """What `reweight` found, with the derivative that its weights have as a fixed point.

    Args:
        samples: As for `reweight`, like `rule`, the first `weights` and `summary`.
        basis: The fitted basis, without padding.
        mean: The fitted mean, or None if it did not move.
    """
    squares, origin = squared_norms(samples, weights.ndim), jnp.zeros_like(samples[0])

    def errors_of(mean: Array, basis: Array, weights: Array) -> Array:
        return above_rounding(_squared_errors(samples, mean, basis, weights.ndim), squares, weights)

    def refit(weights: Array, known: Array | None) -> tuple[Array, Array, Array]:
        centre = origin if mean is None else weighted_mean(samples, weights)
        spectrum, axes = moving_axes(
            weighted_rows(samples - centre[None], weights), known, basis.shape[1]
        )
        return spectrum, axes, errors_of(centre, axes, weights)

    kept = squares if summary is None else summary(refit(weights / weights.sum(), None)[2])

    def weights_of(errors: Array) -> Array:
        proposed = rule(errors, kept)[0]
        return proposed / proposed.sum()

    fitted = weights_of(errors_of(origin if mean is None else mean, basis, weights / weights.sum()))
    weights = implicit.fixed_point(
        lambda w: weights_of(refit(w, basis)[2]), lax.stop_gradient(fitted)
    )
    spectrum, basis, errors = refit(weights, basis)
    return Followed(basis, spectrum, weights, rule(errors, kept)[1])


def moving_axes(rows: Array, known: Array | None, k: int) -> tuple[Array, Array]:
    """The leading values and axes, with their derivatives. `known` spans the axes, if given."""
    if known is None:
        known = sequential_vmap(lambda held: principal_axes(held, k).vectors)(
            lax.stop_gradient(rows)
        )
    return implicit.principal_axes(rows, known)


def robust_start(samples: Float[Array, "n m"]) -> tuple[Array, Array]:
    """Closeness to the coordinate-wise median, from 0 to 1, and the median distance from it.

    Residuals cannot start a reweighting: PCA gives each gross outlier a component of its own.
    """
    return closeness(safe_sqrt(jnp.sum((samples - median_sample(samples)[None]) ** 2, 1)))


def median_sample(samples: Array) -> Array:
    """The coordinate-wise median. A CPU finds it for a few columns at a time, within its cache."""
    table = samples.reshape(len(samples), -1)
    width = max(_CACHED_VALUES // len(table), _LEAST_COLUMNS)
    if table.shape[1] <= _LEAST_BLOCKS * width:
        return median(table).reshape(samples.shape[1:])

    def in_blocks(table: Array) -> Array:
        def add(j: Array, found: Array) -> Array:  # the last block overlaps the one before it
            block = lax.dynamic_slice_in_dim(table, j * width, width, 1)
            return lax.dynamic_update_slice_in_dim(found, median(block), j * width, 0)

        return lax.fori_loop(0, math.ceil(table.shape[1] / width), add, jnp.zeros_like(table[0]))

    return lax.platform_dependent(table, cpu=in_blocks, default=median).reshape(samples.shape[1:])


def closeness(distances: Array) -> tuple[Array, Array]:
    """1 up to the median distance and inversely proportional beyond it, and that median."""
    usual = typical(distances.ravel())
    return usual / jnp.maximum(distances, usual), usual


def weighted_mean(samples: Array, weights: Array) -> Array:
    """The mean sample. With a weight for each row, every row of it is a mean of its own."""
    if weights.ndim == 1:
        return average(samples, weights)
    weights = jnp.where(weights.any(0, keepdims=True), weights, 1)
    return jnp.einsum("nh,nhw->hw", weights / weights.sum(0, keepdims=True), samples)


def weighted_rows(deviations: Array, weights: Array) -> Array:
    """Rows whose Gram matrix is the weighted scatter."""
    return (deviations * per_sample(safe_sqrt(weights), deviations)).reshape(
        -1, deviations.shape[-1]
    )


def squared_norms(samples: Array, ndim: int) -> Array:
    """Those of the samples if `ndim` is 1, and of their rows if it is 2."""
    return jnp.sum(samples * samples, tuple(range(ndim, samples.ndim)))


def above_rounding(errors: Array, squares: Array, weights: Array) -> Array:
    """Zero for exact fits, whose rounding errors would otherwise get arbitrary weights."""
    rounding = (_EXACT_FIT * epsilon(errors)) ** 2 * (squares + jnp.vdot(weights, squares))
    return jnp.where(errors > rounding, errors, 0)


def _from_scatters(
    scatters: Scatters, images: Array, squares: Array, weights: Array, mean: Array, k: Components
) -> tuple[tuple[Axes, Array], Array]:
    """A step's axes and squared errors, and whether cancellation has spared them."""
    values, vectors = eigh(scatters.total(weights) - gram(mean))
    others = jnp.where(jnp.arange(len(values))[None] < k.k, 0, vectors)
    outside = others @ others.T
    offset = (mean @ outside).ravel()
    crossed = matvec(images.reshape(len(images), -1), offset)
    errors = scatters.squares(outside) - 2 * crossed + offset @ offset
    rounding = epsilon(errors) * (squares + jnp.vdot(mean, mean))
    resolved = values[k.k - 1] > _VALUE_MARGIN * weights @ rounding
    precise = (errors > ERROR_MARGIN * rounding).all() & resolved
    return (Axes(values[: k.width], vectors[:, : k.width]), errors), precise


def _by_svd(rows: Array, width: int) -> Axes:
    rows = jnp.pad(rows, ((0, max(width - len(rows), 0)), (0, 0)))
    _, singular, right = jnp.linalg.svd(short_factor(rows), full_matrices=False)
    return Axes(singular[:width] ** 2, right[:width].T)


def _squared_errors(samples: Array, mean: Array, basis: Array, ndim: int) -> Array:
    (m, k), deviations = basis.shape, samples - mean[None]
    if m <= 4 * k:  # one product then costs less than two thinner ones and their subtraction
        return squared_norms(deviations @ (jnp.eye(m, dtype=basis.dtype) - basis @ basis.T), ndim)
    return squared_norms(deviations - deviations @ basis @ basis.T, ndim)

"""Following the principal axes of rows that change a little at a time, by subspace iteration."""

import math
from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from rjax.core.batching import fallback
from rjax.core.components import Components
from rjax.core.eigen import OVERSAMPLING, is_resolved
from rjax.core.jit import is_eager
from rjax.core.linalg import eigh, gram, scattered
from rjax.core.loop import iterate
from rjax.core.numerics import epsilon

# Tracking pays once rows are this many times as long as the block of axes. Where there are many
# times more rows than that, the decomposition hardly counts and it takes the second ratio.
_BEATS_DECOMPOSING, _BEATS_FORMING, _TALL = 2, 8, 10
_SMALL_MATRIX = 64  # up to this size a decomposition costs no more than a cycle's overheads
_PRODUCTS = 2  # for each rotation to the Ritz vectors, which costs about as much as they do
_MOST_CYCLES = 100
_ROUNDING = 8  # rounding units of the largest eigenvalue, by which the others jitter


class Axes(NamedTuple):
    """Squared singular values in falling order, and their directions as columns."""

    values: Float[Array, " block"]
    vectors: Float[Array, "m block"]


def is_tracked(shape: tuple[int, ...], width: int) -> bool:
    """Whether following `width` axes of such rows is cheaper than finding them afresh."""
    n, m = math.prod(shape[:-1]), shape[-1]
    ratio = _BEATS_FORMING if n >= _TALL * m else _BEATS_DECOMPOSING
    return min(n, m) > max(ratio * (width + OVERSAMPLING), _SMALL_MATRIX)


def padded(k: int, samples: Array) -> Components:
    """`Components.of`, but where axes are tracked it is their block that has the round width."""
    block = Components.of(k + OVERSAMPLING, samples)
    if is_eager() and is_tracked(samples.shape, width := max(block.width - OVERSAMPLING, k)):
        return replace(Components.of(k, samples), width=width)
    return Components.of(k, samples)


def track_axes(rows: Float[Array, "n m"], k: Components, last: Axes, tolerance: Array) -> Axes:
    """Improve on the `last` axes until no leading value changes by `tolerance` of itself.

    The rows are never squared, so small values survive large ones. The least of `last.values` must
    not exceed its true counterpart.
    """

    def cycle(last: Axes) -> tuple[Axes, Array, Array]:
        shift = last.values[-1] / 2  # centres the unwanted values on zero

        def multiply(_: int, vectors: Array) -> Array:
            return jnp.linalg.qr(scattered(rows, vectors) - shift * vectors)[0]

        vectors = lax.fori_loop(0, _PRODUCTS, multiply, last.vectors)
        values, rotation = _ritz(rows @ vectors, k)
        allowed = tolerance * values + _ROUNDING * epsilon(values) * values[0]
        steady = jnp.all((abs(values - last.values) <= allowed)[: k.width], where=k.live)
        return Axes(values, vectors @ rotation), values[0], steady

    return iterate(cycle, last, _MOST_CYCLES, record=False)[0]


def _ritz(features: Array, k: Components) -> Axes:
    def by_svd() -> Axes:
        _, singular, right = jnp.linalg.svd(features, full_matrices=False)
        return Axes(singular**2, right.T)

    axes = Axes(*eigh(gram(features)))
    return fallback(~is_resolved(axes.values, k), by_svd, axes)

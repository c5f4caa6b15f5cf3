"""The bookkeeping of a greedy fit, which finds one component at a time in what the others leave.

The rows are never rewritten. A projector stands for the deflation, and only the norms are updated.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from rjax.core.batching import fallback
from rjax.core.numerics import Centred, epsilon, matvec, norm, safe_divide, safe_sqrt, unit
from rjax.solvers.row_blocks import Rows, in_blocks

_FLOOR = 32  # rounding units of a row, below which nothing is left of it
_GRAM_ROWS, _MOST_STRIDE = 100, 3  # rows per column are enough for a rough Gram matrix


class Deflation(NamedTuple):
    """What the components V so far leave: I - VVᵀ, and each row's ‖r‖² now and as last measured."""

    projector: Array
    squares: Array
    measured: Array


class Problem(NamedTuple):
    """One component's problem: maximise Σ l·|r·v| over unit v, for the deflated rows r."""

    rows: Rows
    projector: Array
    norms: Array  # ‖r‖
    weights: Array  # l / exp(log_scale), which is at most 1
    log_scale: Array  # -∞ if no row is left

    def project(self, x: Array) -> Array:
        """x outside the earlier components. One projection leaves too much skew in float32."""
        return matvec(self.projector, matvec(self.projector, x[:, None]))[:, 0]

    def row_sum(self, factors: Array) -> Array:
        """Σ factor·r over the deflated rows."""
        return self.project(self.rows.combine(factors))

    def signed_weights(self, scores: Array) -> Array:
        """f·l, where the polarity f is the sign of the score r·v."""
        return jnp.where(scores >= 0, self.weights, -self.weights)

    def log_objective(self, scores: Array) -> Array:
        """ln Σ l·|r·v|."""
        total = jnp.sum(self.weights * abs(scores))
        return jnp.log(jnp.where(total > 0, total, 1)) + self.log_scale

    def complete(self, v: Array, spare: Array) -> Array:
        """v at unit length. Where no data is left v is zero, and `spare` completes the basis."""
        return unit(self.project(v + epsilon(v) ** 2 * spare))


class WeightedRows(NamedTuple):
    """Centred rows, with the log weight of each one's image and the norm that is mere rounding."""

    rows: Rows
    log_shares: Array
    floors: Array

    @classmethod
    def of(cls, data: Centred, weights: Array | None) -> "WeightedRows":
        """From centred (n, h, w) images, and a weight for each."""
        rows, (n, h, _) = Rows.of(data.deviations), data.deviations.shape
        weights = jnp.ones(n, data.mean.dtype) if weights is None else weights
        shares = in_blocks(jnp.broadcast_to(weights[:, None], (n, h))).ravel()
        offsets = in_blocks(jnp.broadcast_to(norm(data.mean / data.scale, 1)[None], (n, h))).ravel()
        norms = safe_sqrt(rows.squares())
        mean_norm = safe_divide(jnp.sum(shares * norms), shares.sum())
        floors = lax.stop_gradient(epsilon(norms) * (_FLOOR * (norms + mean_norm) + offsets))
        counted = shares > 0
        log_shares = jnp.log(jnp.where(counted, shares, 1))
        return cls(rows, log_shares, jnp.where(counted, floors, jnp.inf))

    @property
    def stride(self) -> int:
        """One row in this many is enough for a Gram matrix that need not be exact."""
        return min(max(self.floors.size // (_GRAM_ROWS * self.rows.width), 1), _MOST_STRIDE)

    def undeflated(self) -> Deflation:
        """The state before any component is found."""
        squares = self.rows.squares()
        return Deflation(jnp.eye(self.rows.width, dtype=squares.dtype), squares, squares)

    def log_norms(self, deflation: Deflation) -> Array:
        """ln ‖r‖, or 0 for a row that is used up."""
        return jnp.log(jnp.where(self._live(deflation), deflation.squares, 1)) / 2

    def problem(self, deflation: Deflation, log_weights: Array) -> Problem:
        """The next component's problem, with ln l for each row. Logs keep any power in range."""
        live, logs = self._live(deflation), self.log_shares + log_weights
        log_scale = lax.stop_gradient(jnp.max(jnp.where(live, logs, -jnp.inf)))
        weights = jnp.exp(jnp.where(live, logs - log_scale, -jnp.inf))
        norms = jnp.sqrt(jnp.where(live, deflation.squares, 1))
        return Problem(self.rows, deflation.projector, norms, weights, log_scale)

    def deflate(self, deflation: Deflation, v: Array, scores: Array, power: Array) -> Deflation:
        """r ← r - (r·v)v. Norms are measured afresh before cancellation, to that power, matters."""
        projector, squares = deflation.projector - jnp.outer(v, v), deflation.squares - scores**2
        limit = epsilon(squares) ** 0.5 * jnp.maximum(1, power**2 / 4)
        stale = (squares < limit * deflation.measured) & (deflation.measured > self.floors**2)
        squares, measured = fallback(
            stale.any(), lambda: (self.rows.squares(projector),) * 2, (squares, deflation.measured)
        )
        return Deflation(projector, squares, measured)

    def _live(self, deflation: Deflation) -> Array:
        return deflation.squares > self.floors**2

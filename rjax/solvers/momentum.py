"""Momentum that restarts whenever a step does not pay (O'Donoghue and Candès 2015)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Momentum(NamedTuple):
    """The last step, and how many steps in a row have paid."""

    velocity: Array
    streak: Array

    @classmethod
    def at_rest(cls, like: Array) -> "Momentum":
        """Before the first step."""
        return cls(jnp.zeros_like(like), jnp.zeros((), like.dtype))

    def ahead(self, x: Array, rate: Array | float) -> Array:
        """`x` carried on by `rate` times the last step."""
        return x + rate * self.velocity

    def after(self, step: Array, paid: Array) -> "Momentum":
        """Go on with a step that paid, or else stop."""
        return Momentum(jnp.where(paid, step, 0), jnp.where(paid, self.streak + 1, 0))

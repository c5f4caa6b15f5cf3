"""Predicting a sample as a ridge combination of other samples, with coefficients that sum to 1."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Float

from rjax.core.linalg import pairwise
from rjax.core.numerics import average, typical
from rjax.core.stored import stored

_RIDGE = 0.3  # as a share of the samples' typical squared distance from their mean


@stored("Kriging", "deviations mean inverse")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Kriging:
    """Centred samples, their mean, and the inverse of their regularised Gram matrix."""

    deviations: Float[Array, "n m"]
    mean: Float[Array, " m"]
    inverse: Float[Array, "n n"]

    @classmethod
    def of(cls, samples: Array) -> "Kriging":
        """Prepare to predict from these samples."""
        samples = samples.reshape(len(samples), -1)
        mean = average(samples)
        deviations = samples - mean[None]
        products = pairwise(deviations)
        size = jnp.maximum(typical(jnp.diag(products)), 1e-4 * jnp.trace(products))
        identity = jnp.eye(len(samples), dtype=samples.dtype)
        # The constant keeps the coefficients' sum near 1; without it the mean gives a sample away.
        inverse = cho_solve(cho_factor(products + size * (_RIDGE * identity + 1)), identity)
        return cls(deviations, mean, inverse)

    def left_out(self) -> Float[Array, "n m"]:
        """Each sample as the others predict it."""
        mixes = (
            jnp.eye(len(self.inverse), dtype=self.mean.dtype)
            - self.inverse / jnp.diag(self.inverse)[:, None]
        )
        return self.mean[None] + mixes @ self.deviations

    def predict(self, samples: Array) -> Array:
        """New samples as these predict them."""
        products = (samples.reshape(len(samples), -1) - self.mean[None]) @ self.deviations.T
        return (self.mean[None] + products @ self.inverse @ self.deviations).reshape(samples.shape)

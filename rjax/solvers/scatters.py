"""Each image's AᵢᵀAᵢ, formed once, after which weighted sums and projected norms are cheap."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from rjax.core.numerics import matvec


class Scatters(NamedTuple):
    """The matrices, each flattened to a row."""

    flat: Float[Array, "n w*w"]
    width: int

    @classmethod
    def of(cls, samples: Array) -> "Scatters | None":
        """None for vectors and wide images, which their matrices would outgrow."""
        if samples.ndim < 3 or samples.shape[2] > 2 * samples.shape[1]:
            return None
        matrices = jnp.einsum("nhv,nhw->nvw", samples, samples)
        return cls(matrices.reshape(len(samples), -1), samples.shape[2])

    def total(self, weights: Float[Array, " n"]) -> Float[Array, "w w"]:
        """Σ weightᵢ AᵢᵀAᵢ."""
        return matvec(weights, self.flat).reshape(self.width, self.width)

    def squares(self, projector: Float[Array, "w w"] | None = None) -> Float[Array, " n"]:
        """‖Aᵢ‖², or ‖Aᵢ projector‖² with an error of about ‖Aᵢ‖² times the rounding unit."""
        if projector is None:
            projector = jnp.eye(self.width, dtype=self.flat.dtype)
        return matvec(self.flat, projector.ravel())

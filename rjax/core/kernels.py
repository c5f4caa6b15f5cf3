"""Kernel functions, evaluated about the data's centre so that an offset costs no precision."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from rjax.core.stored import stored

KERNELS = ("gaussian", "polynomial", "linear", "precomputed")


@stored("Kernel", "points origin scale gamma coef0 name degree")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Kernel:
    """A kernel and the points that it is evaluated against.

    Samples are taken as `(x - origin) / scale`, and `points` and `gamma` are in those units.
    """

    points: Float[Array, "p m"]
    origin: Float[Array, " m"]
    scale: Array
    gamma: Array
    coef0: Array
    name: str = jax.tree.static(default="gaussian")
    degree: int = jax.tree.static(default=3)

    def __call__(self, x: Float[Array, "n m"]) -> Float[Array, "n p"]:
        """Kernel values of samples, up to terms that centring removes."""
        x = (x - self.origin[None]) / self.scale
        return self.of_products(x, x @ self.points.T)

    def of_products(self, x: Float[Array, "n m"], products: Float[Array, "n p"]) -> Array:
        """The same, for samples in the kernel's units and their products with its points."""
        if self.name == "gaussian":
            return jnp.exp(-self.gamma * squared_distances(x, self.points, products))
        if self.name == "polynomial":
            return self._polynomial(x, products)
        return products

    def _polynomial(self, x: Array, products: Array) -> Array:
        """k(x, y) - k(x, o) - k(o, y) + k(o, o), by the product rule, so that nothing cancels."""
        origin = self.origin / self.scale
        base = self.gamma * (origin @ origin) + self.coef0
        a, b = self.gamma * (x @ origin)[:, None], self.gamma * (self.points @ origin)[None]
        ab = self.gamma * products
        power, in_a, in_b, in_both = base, a, b, ab
        for _ in range(self.degree - 1):
            in_both = in_both * (base + a + b + ab) + in_a * (b + ab) + in_b * (a + ab) + power * ab
            in_a, in_b = in_a * (base + a) + power * a, in_b * (base + b) + power * b
            power = power * base
        return in_both


def squared_distances(x: Array, y: Array, products: Array) -> Array:
    """Squared distances between the rows of x and of y, given `x @ y.T`."""
    return jnp.maximum(jnp.sum(x * x, 1)[:, None] + jnp.sum(y * y, 1)[None] - 2 * products, 0)

"""Kernel functions, evaluated about the data's centre so that an offset costs no precision."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from rjax.core.stored import stored

KERNELS = ("gaussian", "polynomial", "linear", "precomputed")


@stored("Kernel", "points origin scale gamma coef0 name degree", gamma="scaled_gamma")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Kernel:
    """A kernel function, and the points that it is evaluated against.

    It works on `(x - origin) / scale`, which keeps its numbers within the dtype's range.

    Attributes:
        points: The training samples or landmarks, in those units: (p, m).
        origin: The mean training sample: (m,).
        scale: A power of two near the largest deviation from it.
        scaled_gamma: `gamma` in those units.
        coef0: The polynomial kernel's constant.
        name: "gaussian", "polynomial" or "linear".
        degree: The polynomial kernel's degree.
    """

    points: Float[Array, "p m"]
    origin: Float[Array, " m"]
    scale: Array
    scaled_gamma: Array
    coef0: Array
    name: str = jax.tree.static(default="gaussian")
    degree: int = jax.tree.static(default=3)

    @property
    def gamma(self) -> Array:
        """The kernel's gamma in the data's units, as the option `gamma` takes it."""
        return self.scaled_gamma / self.scale / self.scale

    def __call__(self, x: Float[Array, "n m"]) -> Float[Array, "n p"]:
        """Kernel values of samples, up to terms that centring removes."""
        x = (x - self.origin[None]) / self.scale
        products = x @ self.points.T
        return self.of_products(x, products, squared_distances(x, self.points, products))

    def of_products(
        self, x: Float[Array, "n m"], products: Float[Array, "n p"], distances: Float[Array, "n p"]
    ) -> Float[Array, "n p"]:
        """The same, for scaled samples and their products with and squared distances to points."""
        if self.name == "gaussian":
            return jnp.exp(-self.scaled_gamma * distances)
        if self.name == "polynomial":
            return self._polynomial(x, products)
        return products

    def _polynomial(self, x: Array, products: Array) -> Array:
        """k(x, y) - k(x, o) - k(o, y) + k(o, o), by the product rule, so that nothing cancels."""
        origin, gamma = self.origin / self.scale, self.scaled_gamma
        base = gamma * (origin @ origin) + self.coef0
        a, b = gamma * (x @ origin)[:, None], gamma * (self.points @ origin)[None]
        ab = gamma * products
        power, in_a, in_b, in_both = base, a, b, ab
        for _ in range(self.degree - 1):
            in_both = in_both * (base + a + b + ab) + in_a * (b + ab) + in_b * (a + ab) + power * ab
            in_a, in_b = in_a * (base + a) + power * a, in_b * (base + b) + power * b
            power = power * base
        return in_both


def squared_distances(x: Array, y: Array, products: Array) -> Array:
    """Squared distances between the rows of x and of y, given `x @ y.T`."""
    return jnp.maximum(jnp.sum(x * x, 1)[:, None] + jnp.sum(y * y, 1)[None] - 2 * products, 0)

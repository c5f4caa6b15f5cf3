"""What a fit returns. Every model is a pytree, so it passes through `jit` and `vmap`."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from rjax.core.kernels import Kernel
from rjax.core.loop import Progress
from rjax.core.stored import stored


@stored("Info", "converged iterations objective rank history weights log_objective finite nested")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Info:
    """How a fit went. A nested method reports `iterations` and `objective` per component.

    Attributes:
        converged: Whether every iteration met its stopping test, with finite values.
        iterations: Steps taken.
        objective: The method's own objective, in the data's units, up to the dtype's range.
        rank: How many of the k components the data supports; the rest only complete the basis.
        history: The objective at each step, with its last value repeated after the end.
        weights: The weight that the method gave each sample.
        log_objective: GC2DPCA's ln φ, which stays exact where φ leaves the dtype's range.
        finite: False when the data or the iteration held NaN or infinity.
        nested: Whether the first components are the fit of a smaller k.
    """

    converged: Array
    iterations: Array
    objective: Array
    rank: Array
    history: Array | None = None
    weights: Array | None = None
    log_objective: Array | None = None
    finite: Array | None = None
    nested: bool = jax.tree.static(default=False)

    @classmethod
    def of_loop(cls, progress: Progress, rank: Array, units: Array | float, **extra: Any) -> "Info":
        """The report of a loop whose objective was measured in `units`."""
        converged, iterations, objective, history = progress
        largest = jnp.finfo(objective.dtype).max
        units = jnp.clip(units, -largest, largest)
        objective, history = jax.tree.map(
            lambda values: jnp.clip(values * units, -largest, largest), (objective, history)
        )
        return cls(converged.all(), iterations, objective, rank, history, **extra)

    @classmethod
    def of_spectrum(cls, values: Array, rank: Array, **extra: Any) -> "Info":
        """The report of a nested fit in closed form."""
        steps = jnp.zeros(len(values), jnp.int32)
        return cls(jnp.bool_(True), steps, values, rank, nested=True, **extra)

    @property
    def effective_samples(self) -> Array | None:
        """(Σw)² / Σw²: how many samples the weights amount to."""
        if self.weights is None:
            return None
        return self.weights.sum(-1) ** 2 / jnp.sum(self.weights**2, -1)


@stored("ImageModel", "basis mean info recovery")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ImageModel:
    """Features `(A - mean) @ basis` of an image A.

    `recovery` maps features back where the basis is not orthonormal.
    """

    basis: Float[Array, "w k"]
    mean: Float[Array, "h w"]
    info: Info | None = None
    recovery: Float[Array, "w k"] | None = None


@stored("VectorModel", "basis mean info recovery columns")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class VectorModel:
    """Features `(x - mean) @ basis` of a flattened sample x.

    `recovery` maps features back where the basis is not orthonormal.
    """

    basis: Float[Array, "m k"]
    mean: Float[Array, " m"]
    info: Info | None = None
    recovery: Float[Array, "m k"] | None = None
    columns: tuple[str, ...] | None = jax.tree.static(default=None)

    @property
    def selected(self) -> Bool[Array, " m"]:
        """The input features that the basis uses: rows above 0.1% of the longest."""
        lengths = jnp.linalg.norm(self.basis, axis=-1)
        return lengths > 1e-3 * lengths.max(-1, keepdims=True)


@stored("TwoSidedModel", "left right info")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TwoSidedModel:
    """Features `left.basis.T @ (A - mean) @ right.basis`; `left` was fitted to the transposes."""

    left: ImageModel
    right: ImageModel
    info: Info | None = None

    @property
    def mean(self) -> Float[Array, "h w"]:
        """The mean image."""
        return self.right.mean


@stored("KernelModel", "basis column_mean kernel mean info recovery columns")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class KernelModel:
    """Features `(kernel(x) - column_mean) @ basis`, with pre-image `mean + features @ recovery.T`.

    A precomputed kernel has no `kernel`, `mean` or `recovery`.
    """

    basis: Float[Array, "p k"]
    column_mean: Float[Array, " p"]
    kernel: Kernel | None
    mean: Float[Array, " m"] | None
    info: Info | None = None
    recovery: Float[Array, "m k"] | None = None
    columns: tuple[str, ...] | None = jax.tree.static(default=None)


Model = ImageModel | VectorModel | TwoSidedModel | KernelModel


def as_vector_model(model: ImageModel) -> VectorModel:
    """A model of one-row images as a model of vectors."""
    return VectorModel(model.basis, model.mean[0], model.info, model.recovery)

"""What a fit returns. Every model is a pytree, so it passes through `jit` and `vmap`."""

from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from rjax.core.checks import is_traced
from rjax.core.components import at_most, first, on_host
from rjax.core.kernels import Kernel
from rjax.core.loop import Progress
from rjax.core.numerics import epsilon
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
        history: The objective at each step, with its last value repeated after the end. It
            is a record, and has no derivative.
        weights: The weight that the method gave each sample.
        log_objective: GC2DPCA's ln φ, which stays exact where φ leaves the dtype's range.
        finite: False when the data or the iteration held NaN or infinity.
        nested: Whether the first components are the fit of a smaller k.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> info = rjax.gc2dpca(images, 3).info
        >>> bool(info.converged), int(info.rank), info.objective.shape
        (True, 3, (3,))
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
    def of_spectrum(
        cls, values: Array, rank: Array, converged: Array | bool = True, **extra: Any
    ) -> "Info":
        """The report of a nested fit in closed form."""
        steps = jnp.zeros(len(values), jnp.int32)
        return cls(jnp.asarray(converged), steps, values, rank, nested=True, **extra)

    def first(self, k: int) -> "Info":
        """The report on the first `k` components."""
        members = np.ndim(self.converged)  # leading axes, in a batch of models

        def cut(values: Any, own_axes: int = 0) -> Any:
            per_component = self.nested and np.ndim(values) > members + own_axes
            return first(values, k, members) if per_component else values

        return replace(
            self,
            iterations=cut(self.iterations),
            objective=cut(self.objective),
            rank=at_most(self.rank, k),
            history=cut(self.history, own_axes=1),
            log_objective=cut(self.log_objective),
        )

    @property
    def effective_samples(self) -> Array | None:
        """(Σw)² / Σw²: how many samples the weights amount to."""
        if self.weights is None:
            return None
        return self.weights.sum(-1) ** 2 / jnp.sum(self.weights**2, -1)


class _Linear:
    """A model with a basis."""

    def first(self, k: int) -> Self:
        """The first `k` columns, whether or not they are a fit of their own: see `truncate`."""
        model: Any = self
        recovery = None if model.recovery is None else first(model.recovery, k)
        info = model.info and model.info.first(k)
        return replace(model, basis=first(model.basis, k), recovery=recovery, info=info)


@stored("ImageModel", "basis mean info recovery")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ImageModel(_Linear):
    """What a 2-D method returns. The features of an image A are `(A - mean) @ basis`.

    Attributes:
        basis: The components, as columns: (w, k).
        mean: The image that is subtracted: (h, w).
        info: How the fit went.
        recovery: Where the basis is not orthonormal, `features @ recovery.T` maps features back.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> model = rjax.pca2d(images, 3)
        >>> model.basis.shape, model.mean.shape
        ((16, 3), (16, 16))
    """

    basis: Float[Array, "w k"]
    mean: Float[Array, "h w"]
    info: Info | None = None
    recovery: Float[Array, "w k"] | None = None


@stored("ObliqueModel", "basis mean info recovery")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ObliqueModel(ImageModel):
    """An image model whose basis is not orthonormal, and which reconstructs by least squares."""

    @classmethod
    def of(cls, model: ImageModel) -> "ObliqueModel":
        """Add the pseudo-inverse as `recovery`, and count only independent columns in the rank."""
        traced = is_traced(model.basis)
        xp: Any = jnp if traced else np  # on the host, a new k needs no compilation
        basis = xp.asarray(model.basis)
        if not traced and not np.isfinite(basis).all():
            return cls(model.basis, model.mean, model.info, model.basis)
        lengths = xp.linalg.norm(basis, axis=-2, keepdims=True)
        lengths = xp.where(lengths > 0, lengths, 1)
        # Below this the features' own rounding would be all that is recovered.
        dependent = epsilon(basis) ** 0.5
        recovery = xp.linalg.pinv(basis / lengths, rtol=dependent).mT / lengths
        independent = xp.round(xp.sum(basis * recovery, (-2, -1))).astype(np.int32)
        info = model.info and replace(
            model.info, rank=jax.device_put(xp.minimum(xp.asarray(model.info.rank), independent))
        )
        return cls(model.basis, model.mean, info, jax.device_put(recovery))

    def first(self, k: int) -> "ObliqueModel":
        """The first `k` components, with a pseudo-inverse of their own."""
        return ObliqueModel.of(super().first(k))


@stored("VectorModel", "basis mean info recovery columns")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class VectorModel(_Linear):
    """What a vector method returns. The features of a flattened sample x are `(x - mean) @ basis`.

    Attributes:
        basis: The components, as columns: (m, k).
        mean: The sample that is subtracted: (m,).
        info: How the fit went.
        recovery: Where the basis is not orthonormal, `features @ recovery.T` maps features back.
        columns: The titles of the table that it was fitted to. `transform` matches a DataFrame's
            columns to them.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> rjax.pca(images, 3).basis.shape
        (256, 3)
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
    """A basis for each side: an image A has features `left.basis.T @ (A - mean) @ right.basis`.

    Attributes:
        left: The model of the transposed images, with a basis of shape (h, rows kept).
        right: The model of the images, with a basis of shape (w, columns kept).
        info: How the fit went.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> model = rjax.two_sided(rjax.pca2d, images, (4, 3))
        >>> model.left.basis.shape, model.right.basis.shape
        ((16, 4), (16, 3))
    """

    left: ImageModel
    right: ImageModel
    info: Info | None = None

    @property
    def mean(self) -> Float[Array, "h w"]:
        """The mean image."""
        return self.right.mean

    def first(self, rows: int, columns: int | None = None) -> "TwoSidedModel":
        """The first columns of each side's basis."""
        columns = columns or rows
        info = self.info and self.info.first(max(rows, columns))
        return TwoSidedModel(self.left.first(rows), self.right.first(columns), info)


@stored("KernelModel", "basis column_mean kernel mean info recovery columns")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class KernelModel(_Linear):
    """What a kernel method returns. The features of x are `(kernel(x) - column_mean) @ basis`.

    A precomputed kernel has no `kernel`, `mean` or `recovery`.

    Attributes:
        basis: Coefficients on the p training samples or landmarks: (p, k).
        column_mean: The mean of the training samples' kernel values: (p,).
        kernel: The kernel function, with those samples.
        mean: The pre-image of features that are zero.
        info: How the fit went.
        recovery: The pre-image of features is `mean + features @ recovery.T`.
        columns: The titles of the table that it was fitted to.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> rjax.kpca(images, 3).basis.shape
        (20, 3)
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
    return VectorModel(
        model.basis, on_host(lambda mean: mean[0], model.mean), model.info, model.recovery
    )

"""ROBPCA: principal axes of the samples that lie with the majority."""

from dataclasses import dataclass, field

import jax
from jax import Array
from jaxtyping import Float

from rjax.core.models import VectorModel
from rjax.core.stored import stored


@stored("RobpcaModel", "basis mean info recovery columns spreads orthogonal_bulk")
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RobpcaModel(VectorModel):
    """A `VectorModel` that also holds what `distances` needs to judge new samples.

    Attributes:
        spreads: The robust standard deviation along each axis.
        orthogonal_bulk: The robust mean and standard deviation of the training samples'
            (orthogonal distance)^(2/3).
    """

    spreads: Float[Array, " k"] = field(kw_only=True)
    orthogonal_bulk: Float[Array, " 2"] = field(kw_only=True)

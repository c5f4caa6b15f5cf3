"""What `outliers` and `repair` return, for images and for tables."""

from dataclasses import dataclass

import jax
from jax import Array

from rjax.core.models import Info


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Outliers:
    """Which samples are corrupted.

    Attributes:
        score: (n,) each sample's evidence of damage, as a multiple of the cutoff.
        flagged: (n,) where the score passes 1.
        residual: Each sample less its prediction, in the shape of the data.
        mask: The damaged pixels (n, h, w), or cells (n, d).
        probability: That each pixel or cell is damaged, in the shape of `mask`.
        info: Whether the inference converged, and its steps.
        columns: The titles of a DataFrame's columns.

    Example:
        >>> import rjax
        >>> found = rjax.outliers(rjax.datasets.views(4, 5, 16).data)
        >>> found.score.shape, found.probability.shape
        ((20,), (20, 16, 16))
    """

    score: Array
    flagged: Array
    residual: Array | None
    mask: Array | None = None
    probability: Array | None = None
    info: Info | None = None
    columns: tuple[str, ...] | None = jax.tree.static(default=None)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Repair:
    """Data with its damage refilled.

    Attributes:
        data: The input with the entries under `mask` refilled, and all others exactly as they were.
        mask: The refilled pixels (n, h, w), or cells (n, d).
        probability: That each pixel or cell is damaged, in the shape of `mask`.
        score: (n,) each sample's evidence of damage, as a multiple of the cutoff.
        flagged: (n,) the samples that were damaged. Gaps flag an image, but not a table's row.
        lost: (n,) the samples that are beyond repair. They are left as they were, except that a
            table's gaps are filled.
        info: Whether the inference converged, and its steps. None for images with a given mask.
        gaps: In a table, the cells under `mask` that were empty. The others were wrong.
        columns: The titles of a DataFrame's columns.

    Example:
        >>> import rjax
        >>> fixed = rjax.repair(rjax.datasets.views(4, 5, 16).data)
        >>> fixed.data.shape, fixed.flagged.shape
        ((20, 16, 16), (20,))
    """

    data: Array
    mask: Array
    probability: Array
    score: Array
    flagged: Array
    lost: Array
    info: Info | None = None
    gaps: Array | None = None
    columns: tuple[str, ...] | None = jax.tree.static(default=None)

    @property
    def images(self) -> Array:
        """Another name for `data`."""
        return self.data

"""Finding corrupted samples, and repairing images."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rjax.core import checks
from rjax.core.errors import InputError
from rjax.restoration import inference, tables
from rjax.restoration.inference import Assessment, Reference
from rjax.restoration.results import Outliers, Repair
from rjax.restoration.tables import TableReference

_GLANCED = 200  # images are enough to estimate a mean error


def fit_repair(
    data: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    false_alarms: float = 0.01,
    progress: bool = True,
) -> Reference | TableReference:
    """Learn what sound images look like from aligned ones, of which many may be damaged.

    A large set is sampled evenly: see `reference_size`. `mask` is as in `repair`.
    """
    if tables.takes(data):
        return tables.learn(data, mask=mask, false_alarms=false_alarms)
    planes, known = _planes(data, mask)
    return _learn(planes, known)[0]


def outliers(
    data: ArrayLike,
    *,
    model: Reference | TableReference | None = None,
    false_alarms: float | None = None,
    progress: bool = True,
) -> Outliers:
    """Score aligned images (n, h, w[, c]), or the rows of a table, and flag the corrupted ones.

    Images are judged against each other, or against a `model` from `fit_repair`.
    """
    if tables.takes(data, model):
        return tables.examine(data, model=model, false_alarms=false_alarms).as_outliers()
    planes, _ = _planes(data, None)
    reference, found = _assess(planes, None, model)
    residual = planes - (reference.low + reference.span * found.expected)
    return Outliers(
        found.score,
        found.score > 1,
        _interleaved(residual, np.ndim(data)),
        found.damaged[:, 0],
        found.belief[:, 0],
    )


def repair(
    data: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    model: Reference | TableReference | None = None,
    false_alarms: float | None = None,
    progress: bool = True,
) -> Repair:
    """Find the damaged pixels of aligned images, and refill them from the other images.

    Args:
        data: (n, h, w), or (n, h, w, c) in colour.
        mask: The pixels to refill, (n, h, w) or (h, w), if they are known. They may hold NaN.
        model: A reference from `fit_repair` to go by, in place of the other images.
    """
    if tables.takes(data, model):
        return tables.examine(data, mask=mask, model=model, false_alarms=false_alarms).as_repair()
    planes, known = _planes(data, mask)
    reference, found = _assess(planes, known, model)
    filled, changed = inference.refill(reference, planes, found)
    return Repair(
        _interleaved(filled, np.ndim(data)),
        changed[:, 0],
        found.belief[:, 0],
        found.score,
        found.damaged.any((1, 2, 3)) | (found.score > 1),
        found.lost,
    )


def look_clean(images: Array) -> Array:
    """Marks grey images that show no gross damage at a first glance, in an even sample of them.

    The best tenth of the sample is always marked.
    """
    step = -(-len(images) // min(reference_size(images.shape[1:]), _GLANCED))
    _, found = inference.learn(images[::step, None], None, sweeps=2)
    clean = ~found.damaged.any((1, 2, 3)) | (found.score <= jnp.quantile(found.score, 0.1))
    return jnp.zeros(len(images), bool).at[::step].set(clean)


def reference_size(shape: tuple[int, ...]) -> int:
    """The most images of this shape in a reference: 2,000, or 2²⁶ values, but at least 8."""
    return min(max(2**26 // math.prod(shape), 8), 2000)


def _learn(planes: Array, known: Array | None) -> tuple[Reference, Assessment]:
    checks.count(len(planes), "the number of images", least=3, limit="each is judged by the others")
    step = -(-len(planes) // reference_size(planes.shape[1:]))
    return inference.learn(planes[::step], None if known is None else known[::step])


def _assess(
    planes: Array, known: Array | None, model: Reference | None
) -> tuple[Reference, Assessment]:
    if model is None:
        model, found = _learn(planes, known)
        if len(found.score) == len(planes):
            return model, found
    if not isinstance(model, Reference):
        raise TypeError(f"model must be a reference from fit_repair, not {type(model).__name__}")
    if planes.shape[1:] != (expected := model.habits.residual.shape):
        raise InputError(
            f"the reference is for images of (channels, h, w) = {expected}, not {planes.shape[1:]}"
        )
    return model, inference.assess(
        jax.tree.map(lambda leaf: leaf.astype(planes.dtype), model), planes, known
    )


def _planes(images: ArrayLike, mask: ArrayLike | None) -> tuple[Array, Array | None]:
    """Images as (n, channels, h, w), and the mask as (n, 1, h, w)."""
    stack = checks.floats(images, "images", finite=mask is None)
    if stack.ndim not in (3, 4) or (stack.ndim == 4 and stack.shape[3] > 16):
        raise InputError(
            f"images must have shape (n, h, w) or (n, h, w, channels), not {stack.shape}"
        )
    planes = stack[:, None] if stack.ndim == 3 else stack.transpose(0, 3, 1, 2)
    if mask is None:
        return planes, None
    known = checks.mask(mask, "mask", stack.shape[1:3] if np.ndim(mask) == 2 else stack.shape[:3])
    xp = jnp if checks.is_traced((stack, known)) else np
    known = xp.broadcast_to(known, stack.shape[:3])[:, None]
    if xp is np and known.all():
        raise InputError("mask covers every pixel, so there is nothing to repair from")
    checks.floats(xp.where(known, 0, planes), "images, outside the mask")
    return planes, known


def _interleaved(planes: Array, ndim: int) -> Array:
    return planes[:, 0] if ndim == 3 else planes.transpose(0, 2, 3, 1)

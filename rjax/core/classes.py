"""Random orders that respect classes, for stratified splits and noise."""

from typing import Generic, NamedTuple, TypeVar

import numpy as np
from jax import Array

Integers = TypeVar("Integers", np.ndarray, Array)


class ClassOrder(NamedTuple, Generic[Integers]):
    """Where each sample stands once the samples are sorted by class.

    Attributes:
        place: Its position among all samples.
        rank: Its position within its class, from 0.
        size: The size of its class.
    """

    place: Integers
    rank: Integers
    size: Integers


def order_by_class(classes: Integers, shuffle: Integers) -> ClassOrder[Integers]:
    """Sort by class, and within a class by the permutation `shuffle`, in NumPy or in JAX."""
    xp = shuffle.__array_namespace__()
    order = xp.lexsort((shuffle, classes))
    place, ordered = xp.argsort(order), classes[order]
    first, after = (xp.searchsorted(ordered, classes, side) for side in ("left", "right"))
    return ClassOrder(place, place - first, after - first)

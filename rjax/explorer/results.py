"""What the explorer returns."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
from jax import Array

from rjax.core.models import Model


class Trajectories(NamedTuple):
    """The explorer's paths. Arrays begin (starts, max_steps), and repeat after a start settles.

    Attributes:
        options: The values of each option.
        value: The criterion.
        gradients: Its slope in each option.
        steps: How many steps each start took: (starts,).
    """

    options: dict[str, Array]
    value: Array
    gradients: dict[str, Array]
    steps: Array

    @property
    def s(self) -> Array:
        """The values of the option `s`."""
        return _exponent(self.options)

    @property
    def gradient(self) -> Array:
        """The slope in the option `s`."""
        return _exponent(self.gradients)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Exploration:
    """What `explore` or `explore_s` found.

    Attributes:
        options: The best values visited, by name.
        value: The criterion there.
        model: The method's own fit of the given data with those options.
        trajectories: `options`, `value` and `gradients` by start and step, and each start's
            `steps`. For GC2DPCA's exponent there are also `s` and `gradient`.
        flat_range: If one number was searched, an interval of it on which the criterion is within
            0.2% of `value`, going by the points visited. Otherwise None.
        on_bound: Whether any of `options` lies on a bound.
        converged: Whether every start settled within `max_steps`.

    Example:
        >>> import rjax
        >>> found = rjax.explore_s(rjax.datasets.views(4, 5, 16).data, 3)
        >>> list(found.options), found.model.basis.shape
        (['s'], (16, 3))
    """

    options: dict[str, Array]
    value: Array
    model: Model
    trajectories: Trajectories
    flat_range: Array | None
    on_bound: Array
    converged: Array

    @property
    def s(self) -> Array:
        """The best value of the option `s`."""
        return _exponent(self.options)


def _exponent(by_name: dict[str, Array]) -> Array:
    if "s" not in by_name:
        raise AttributeError(f"no option s was explored, only {', '.join(by_name)}")
    return by_name["s"]

"""Letting code that knows nothing of meshes run where JAX types its arrays by their sharding."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec


def on_any_mesh(function: Callable[..., Any], arrays: Any) -> Callable[..., Any]:
    """`function`, adapted to the mesh of the traced `arrays`, if they have one.

    On explicit axes XLA is left to place the sums, and the results are replicated. Inside
    `shard_map` the function sees one device's share, and its results vary as its inputs do.
    """
    types = [jax.typeof(leaf) for leaf in jax.tree.leaves(arrays)]
    everywhere = PartitionSpec()
    if varying := frozenset().union(*(each.manual_axis_type.varying for each in types)):
        return partial(_unchecked, function, tuple(varying))
    for mesh in (jax.sharding.get_abstract_mesh(), *(each.sharding.mesh for each in types)):
        if mesh.explicit_axes:
            return jax.sharding.auto_axes(function, out_sharding=NamedSharding(mesh, everywhere))
    return function


def _unchecked(function: Callable[..., Any], varying: tuple[str, ...], *shares: Any) -> Any:
    """With the check on, every loop would have to declare its constant start as varying."""
    from jax._src.config import _check_vma  # JAX has no public switch inside a `shard_map`

    with _check_vma(False):
        # Under the switch an operation's result varies over nothing, like the function's constants.
        result = function(*jax.tree.map(lambda x: lax.squeeze(x[None], [0]), shares))
    return lax.pcast(result, varying, to="varying")

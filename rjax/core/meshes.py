"""Letting code that knows nothing of meshes run where JAX types its arrays by their sharding."""

from collections.abc import Callable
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
        # With the check on, every loop would have to declare its constant start as varying.
        unchecked = jax.shard_map(
            function, in_specs=everywhere, out_specs=everywhere, axis_names=varying, check_vma=False
        )
        return lambda *shares: lax.pcast(unchecked(*shares), tuple(varying), to="varying")
    for mesh in (jax.sharding.get_abstract_mesh(), *(each.sharding.mesh for each in types)):
        if mesh.explicit_axes:
            return jax.sharding.auto_axes(function, out_sharding=NamedSharding(mesh, everywhere))
    return function

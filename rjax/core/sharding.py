"""Work and data over several devices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from rjax.core import checks

# Images of fewer than THIN rows are worked on in groups, whose size divides JOINED.
THIN, JOINED = 8, 64


def shard(
    images: ArrayLike, mesh: Mesh | None = None, weights: ArrayLike | None = None
) -> tuple[Array, Array]:
    """Divide images among devices, so that `gc2dpca` and `pca2d` run where the images lie.

    With several processes each passes its own images, and the counts may differ.

    Args:
        images: A stack of shape (n, h, w).
        mesh: The devices; by default all.
        weights: One for each image; by default 1.

    Returns:
        The sharded images and their weights. Images of weight zero fill up a count that does not
        divide evenly, so pass the weights to the fit.

    Example:
        >>> import rjax
        >>> images, weights = rjax.shard(rjax.datasets.views(4, 5, 16).data)
        >>> rjax.gc2dpca(images, 3, weights=weights).basis.shape
        (16, 3)
    """
    images = checks.floats(images, "images")
    given = checks.weights(weights, images)
    mesh = Mesh(np.array(jax.devices()), "images") if mesh is None else mesh
    sharding = NamedSharding(mesh, PartitionSpec(mesh.axis_names))
    most = len(images)
    if jax.process_count() > 1:
        from jax.experimental.multihost_utils import process_allgather

        most = int(process_allgather(np.array(most)).max())
    group = JOINED if images.ndim < 3 or images.shape[1] < THIN else 1  # none may span two devices
    spare = most + -most % (group * len(mesh.local_devices)) - len(images)

    def place(values: Array | np.ndarray) -> Array:
        padded = np.pad(values, [(0, spare)] + [(0, 0)] * (values.ndim - 1)) if spare else values
        return jax.make_array_from_process_local_data(sharding, np.asarray(padded))

    return place(images), place(np.ones(len(images), images.dtype) if given is None else given)


def spread(function: Callable[[Any, Any], Any], shared: Any, members: Any) -> Any:
    """`vmap` of `function(shared, member)`, with the members divided among the local devices."""
    batched = jax.vmap(function, (None, 0))
    count = len(jax.tree.leaves(members)[0])
    devices = jax.local_devices()[:count]
    if len(devices) == 1:
        return batched(shared, members)
    padded = jax.tree.map(
        lambda leaf: jnp.concatenate([leaf, leaf[: -count % len(devices)]]), members
    )
    each = PartitionSpec("members")
    mesh = Mesh(np.array(devices), "members")
    results = jax.shard_map(
        batched, mesh=mesh, in_specs=(PartitionSpec(), each), out_specs=each, check_vma=False
    )(shared, padded)
    return jax.tree.map(lambda leaf: leaf[:count], results)


def batch_size(member_bytes: int) -> int:
    """How many fits of this much data to run at once.

    An accelerator takes what its memory holds. A CPU runs members in turn, so there a batch would
    only add a compilation for each of its sizes.
    """
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        return jax.local_device_count()
    room = (device.memory_stats() or {}).get("bytes_limit", 2**32) // 16
    return jax.local_device_count() * int(np.clip(room // member_bytes, 1, 256))

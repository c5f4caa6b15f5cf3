"""Run by test_devices.py in processes of their own, since JAX fixes its devices at start-up."""

import math
import re
import sys

import jax
import numpy as np

import rjax
from tests.helpers import stack


def largest_collective(method, n, h):
    images, weights = rjax.shard(stack(0, (n, h, 6)))
    program = jax.jit(lambda x, w: method(x, 3, weights=w)).lower(images, weights).compile()
    results = re.findall(
        r"= (.*?) (?:all-\w+|all-to-all|collective-permute|reduce-scatter)\(", program.as_text()
    )
    shapes = re.findall(r"\[([\d,]+)\]", " ".join(results))
    return max(math.prod(map(int, shape.split(","))) for shape in shapes)


def check_fits(own):
    everything = stack(0, (203, 16, 6))
    images, weights = rjax.shard(everything[own])
    assert len(images.sharding.device_set) == jax.device_count()
    for method in (rjax.gc2dpca, rjax.pca2d):
        sharded, single = method(images, 3, weights=weights), method(everything, 3)
        np.testing.assert_allclose(
            np.sum(np.asarray(sharded.info.objective)), single.info.objective.sum(), 1e-3
        )
        np.testing.assert_allclose(sharded.mean, single.mean, atol=1e-5)


def check_collectives():
    for method, h in ((rjax.gc2dpca, 16), (rjax.gc2dpca, 4), (rjax.pca2d, 16)):
        assert largest_collective(method, 1001, h) == largest_collective(method, 4001, h), (
            method,
            h,
        )
    images, weights = rjax.shard(stack(), jax.make_mesh((2, 2), ("a", "b")))  # explicit axes
    assert rjax.gc2dpca(images, 3, weights=weights).info.converged


def check_meshes():
    """Meshes as `jax.make_mesh` gives them, with explicit axes."""
    mesh, images, split = jax.make_mesh((2,), ("a",)), stack(0, (40, 16, 6)), jax.P("a")
    placed = jax.device_put(images, jax.NamedSharding(mesh, split))
    for method in (rjax.gc2dpca, rjax.pca2d, rjax.omf_2dpca):

        def objective(x, method=method):
            return method(x, 3).info.objective.sum()[None]

        with jax.set_mesh(mesh):
            within = [objective(placed), objective(images), jax.jit(objective)(placed)]
        for found in (*within, objective(placed), jax.jit(objective)(placed)):
            np.testing.assert_allclose(found, objective(images), 1e-3)
        each = jax.jit(jax.shard_map(objective, mesh=mesh, in_specs=split, out_specs=split))(placed)
        np.testing.assert_allclose(np.asarray(each)[1], objective(images[20:])[0], 1e-3)
    model = rjax.pca2d(images, 3)
    np.testing.assert_allclose(
        rjax.transform(model, placed), rjax.transform(model, images), atol=1e-5
    )
    second = jax.devices()[1]
    assert rjax.pca2d(jax.device_put(images, second), 3).basis.devices() == {second}


def check_members():
    methods = {"GC": (rjax.gc2dpca, {"s": [0.5, 1.0, 2.0]})}
    spread, alone = (
        rjax.sweep(stack(), methods=methods, k=3, seeds=1, batch_size=size) for size in (3, 1)
    )
    np.testing.assert_allclose(spread.arce, alone.arce, 1e-5)
    found = rjax.explore_s(stack(), 3, criterion="phi")
    assert found.on_bound
    assert found.trajectories.s.shape[0] == 3


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", int(sys.argv[1]))
    if sys.argv[2:]:
        address, rank = sys.argv[2], int(sys.argv[3])
        jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
        check_fits(slice(0, 90) if rank == 0 else slice(90, None))
    else:
        check_fits(slice(None))
        for check in [check_collectives] if sys.argv[1] == "4" else [check_meshes, check_members]:
            check()

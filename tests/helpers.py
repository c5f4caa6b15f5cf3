import contextlib

import jax
import numpy as np
import pytest

import rjax
from rjax.core.contract import traits


def cauchy(error, scale=1.0):
    return jax.numpy.log1p((error / scale) ** 2)


# A user's loss makes the same promises as any method.
METHODS = rjax.METHODS | {"own_loss": rjax.from_loss(cauchy, per="row")}
TWO_SIDED = ["capped_bilateral_2dpca"]
ON_IMAGES = [name for name, f in METHODS.items() if traits(f).takes == "images"]
KERNEL = ["kpca", "weighted_kpca", "rwkpca"]
ON_VECTORS = [name for name in METHODS if name not in ON_IMAGES + KERNEL]
SPARSE = ["spca", "jspca", "spl_omspca"]


def stack(seed=0, shape=(40, 8, 6), dtype=np.float32):
    """Random samples with well separated principal axes, as images and as vectors."""
    rng = np.random.default_rng(seed)
    rows = 0.7 ** np.arange(shape[1])[:, None] if len(shape) == 3 else 1
    spread = rng.standard_normal(shape) * rows * 0.6 ** np.minimum(np.arange(shape[-1]), 10)
    turn = np.linalg.qr(rng.standard_normal((shape[-1], shape[-1])))[0]
    return (spread @ turn + rng.standard_normal(shape[1:])).astype(dtype)


def close_to(expected, **tolerances):
    """`pytest.approx`, which does not take JAX's scalars."""
    return pytest.approx(float(expected), **tolerances)


def skew(basis):
    basis = np.asarray(basis, float)
    return abs(basis.T @ basis - np.eye(basis.shape[1])).max()


def assert_same_columns(actual, expected, tolerance):
    """Equal up to each column's sign, relative to the largest entry."""
    actual, expected = (np.asarray(x, float).reshape(-1, x.shape[-1]) for x in (actual, expected))
    signs = np.where(np.sum(actual * expected, 0) < 0, -1, 1)
    np.testing.assert_allclose(actual * signs, expected, 0, tolerance * abs(expected).max())


def assert_finite(tree):
    for path, leaf in jax.tree.leaves_with_path(tree):
        assert np.isfinite(leaf).all(), jax.tree_util.keystr(path)


@contextlib.contextmanager
def compilations():
    """Yields a list that gains an entry for each program that XLA compiles."""
    seen = []

    def listen(event, *_, **__):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def assert_lowers_at_full_precision(function, *arguments):
    for platform in ("cuda", "tpu"):
        text = jax.export.export(jax.jit(function), platforms=[platform])(*arguments).mlir_module()
        products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
        assert products
        assert [line for line in products if "precision = [HIGHEST, HIGHEST]" not in line] == []

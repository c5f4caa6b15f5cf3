"""What every method promises. Most cases share one shape, so that each method compiles once."""

import inspect
from functools import partial

import chex
import jax
import numpy as np
import pytest

import rjax
from rjax.core import batching, jit
from rjax.core.contract import traits
from tests.helpers import (
    KERNEL,
    METHODS,
    ON_IMAGES,
    ON_VECTORS,
    SPARSE,
    TWO_SIDED,
    assert_finite,
    assert_lowers_at_full_precision,
    assert_same_columns,
    compilations,
    skew,
    stack,
)

K = 3
every_method = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in METHODS]
)
# Its iteration descends nothing, and need not settle where the errors are all zero.
jspca_may_wander = pytest.mark.filterwarnings("ignore:jspca did not converge")


def fit(name, data, k=K, **options):
    return METHODS[name](data, k, **options)


def basis_of(model):
    return getattr(model, "right", model).basis


def features(name, data):
    return np.asarray(rjax.transform(fit(name, data), data))


@every_method
def test_shapes_dtype_and_repeatability(name):
    model = fit(name, stack())
    assert model.info.converged
    assert model.info.rank == K
    assert {leaf.dtype.name for leaf in jax.tree.leaves(model)} <= {"float32", "int32", "bool"}
    rows = (K,) if name in TWO_SIDED else (8,) if name in ON_IMAGES else ()
    assert rjax.transform(model, stack()).shape == (40, *rows, K)
    assert rjax.reconstruct(model, stack()).shape == (40, 8, 6)
    spread = np.linalg.norm((stack() - stack().mean(0)).reshape(40, -1), axis=1).mean()
    assert rjax.metrics.arce(model, stack()) < 0.8 * spread
    chex.assert_trees_all_equal(model, fit(name, stack()))


@every_method
def test_jit_and_vmap_equal_plain_calls_and_contain_a_bad_member(name):
    closed_over = np.stack([stack(0), stack(1), stack(2)])
    closed_over[1, 5, 0, 0] = np.inf
    batch = jax.jit(lambda: jax.vmap(partial(fit, name))(closed_over))()
    assert batch.info.converged.tolist() == batch.info.finite.tolist() == [True, False, True]
    # Rounding decides whether these take one more step, which may be as long as their tolerance.
    tolerance = 1e-2 if name in ("jspca", "omrpca", "joint_norm_2dpca") else 1e-3
    assert_same_columns(basis_of(batch)[2], basis_of(fit(name, stack(2))), tolerance)


def test_jit_of_a_function_that_closes_over_the_images():
    images = jax.numpy.asarray(stack())
    basis = jax.jit(lambda s: rjax.gc2dpca(images, K, s).basis)(1.0)
    np.testing.assert_allclose(basis, rjax.gc2dpca(images, K).basis, atol=1e-6)
    broken = images.at[7].set(np.nan)
    with pytest.raises(ValueError, match="sample 7"):
        jax.jit(lambda s: rjax.gc2dpca(broken, K, s))(1.0)


@every_method
def test_scale_does_not_matter(name):
    plain = features(name, stack())
    for scale, tolerance in [(2.0**-20, 1e-6), (2.0**20, 1e-6), (1e-8, 5e-3), (1e8, 5e-3)]:
        scaled = stack() * np.float32(scale)
        assert_finite(fit(name, scaled))
        units = 1 if name in KERNEL else scale
        assert_same_columns(features(name, scaled) / units, plain, tolerance)


@every_method
def test_continuous_options_do_not_recompile(name):
    parameters = inspect.signature(METHODS[name]).parameters.values()
    options = {p.name: p.default for p in parameters if isinstance(p.default, float)}
    options |= {"gamma": 0.1} if name in KERNEL else {}
    fit(name, stack(), **options)
    with compilations() as seen:
        fit(name, stack(1), **{key: np.float64(1.1 * value) for key, value in options.items()})
    assert not seen


@every_method
def test_saved_model_gives_identical_features(name, tmp_path):
    model = fit(name, stack())
    rjax.save_model(tmp_path / "model.npz", model)
    loaded = rjax.load_model(tmp_path / "model.npz")
    chex.assert_trees_all_equal(loaded, model, strict=True)
    np.testing.assert_array_equal(rjax.transform(loaded, stack()), features(name, stack()))


@every_method
def test_samples_transform_alike_together_singly_and_reversed(name):
    model, new = fit(name, stack()), stack(1)
    together = np.asarray(rjax.transform(model, new))
    np.testing.assert_allclose(rjax.transform(model, new[::-1]), together[::-1], atol=1e-5)
    np.testing.assert_allclose(rjax.transform(model, new[3:4]), together[3:4], atol=1e-5)


@every_method
def test_only_nested_models_truncate(name):
    model = fit(name, stack())
    assert model.info.nested == traits(METHODS[name]).nested
    if not model.info.nested:
        with pytest.raises(ValueError, match="fit it again"):
            rjax.truncate(model, 2)
        return
    cut, direct = rjax.truncate(model, 2), fit(name, stack(), 2)
    chex.assert_trees_all_close(cut, direct, rtol=1e-3, atol=1e-4)


@every_method
def test_bytes_equal_floats(name):
    pixels = np.clip(228 + 9 * stack(), 200, 255).astype(np.uint8)
    np.testing.assert_array_equal(features(name, pixels), features(name, pixels.astype("f4")))


@jspca_may_wander
@every_method
def test_constant_parts_and_a_sample_at_the_mean(name):
    images = stack()
    images[:, :, 0], images[:, :, 1], images[:, 2] = 0, 7, 3
    images[0] = images[1:].mean(0)
    model = fit(name, images)
    assert_finite((model, rjax.reconstruct(model, images)))
    assert model.info.rank == K


@jspca_may_wander
@every_method
@pytest.mark.parametrize("rank", [0, 2, 3])
def test_low_rank_data_reports_its_rank(name, rank):
    rng = np.random.default_rng(rank)
    shape = (40, 8, rank, 6) if name in ON_IMAGES else (40, 1, rank, 48)
    deviations = rng.standard_normal(shape[:3]) @ rng.standard_normal(shape[2:])
    images = (0.1 + deviations).reshape(40, 8, 6).astype(np.float32)
    model = fit(name, images)
    assert_finite((model, rjax.reconstruct(model, images)))
    assert model.info.rank == (K if name in KERNEL and rank else rank)
    if name not in KERNEL + SPARSE:
        assert skew(basis_of(model)) < 1e-5
    if name not in KERNEL + SPARSE + TWO_SIDED + ["g2dpca"]:
        np.testing.assert_allclose(rjax.reconstruct(model, images), images, atol=2e-4)


@pytest.mark.parametrize("name", ON_IMAGES + ON_VECTORS)
def test_one_sample_and_a_full_basis(name):
    sample = stack()[:1, : K if name in TWO_SIDED else 1, :K]
    model = fit(name, sample)
    assert_finite(model)
    assert model.info.rank == 0
    assert name in SPARSE or skew(basis_of(model)) < 1e-5
    np.testing.assert_allclose(rjax.reconstruct(model, sample), sample, atol=1e-6)


@jspca_may_wander
@every_method
def test_an_offset_costs_no_axes(name):
    rng = np.random.default_rng(0)
    shape = (40, 8, 3, 6) if name in ON_IMAGES else (40, 1, 3, 48)
    axes = np.linalg.qr(rng.standard_normal(shape[:1:-1]))[0].T
    spread = (rng.standard_normal(shape[:3]) * [3, 1, 0.3] @ axes).reshape(40, 8, 6)
    shifted = (spread + 1e4).astype(np.float32)
    assert_same_columns(features(name, shifted), features(name, shifted - np.float32(1e4)), 0.01)


@every_method
def test_bad_input_is_named(name):
    for k in (0, -1, 2.5, 1000, True):
        with pytest.raises(ValueError, match="k must be a whole number from 1 to"):
            fit(name, stack(), k)
    with pytest.raises(ValueError, match="at least one sample"):
        fit(name, stack()[:0])
    with pytest.raises(ValueError, match="must have shape"):
        fit(name, stack()[0] if name in ON_IMAGES and name != "own_loss" else stack()[0, 0])
    for bad in (np.nan, np.inf):
        images = stack()
        images[17, 2, 3] = bad
        with pytest.raises(ValueError, match="sample 17"):
            fit(name, images)
    with pytest.raises(ValueError, match="the model takes"):
        rjax.transform(fit(name, stack()), stack()[:, :5])


@pytest.mark.parametrize("name", ON_VECTORS)
def test_wide_data_needs_no_pixels_by_pixels_array(name):
    images = jax.ShapeDtypeStruct((30, 256, 256), np.float32)
    program = jax.jit(partial(fit, name)).lower(images).compile()
    assert program.memory_analysis().temp_size_in_bytes < 10 * 4 * images.size


@every_method
def test_lowers_for_accelerators_at_full_precision(name):
    def run(batch):
        return jax.vmap(lambda x: rjax.reconstruct(fit(name, x), x))(batch)

    assert_lowers_at_full_precision(run, np.stack([stack()] * 2))


@every_method
def test_a_new_k_does_not_compile_again(name):
    def use(k):
        model = fit(name, stack(), k)
        assert model.info.rank == k
        assert rjax.transform(model, stack()).shape[-1] == k
        rjax.reconstruct(rjax.truncate(model, 1) if model.info.nested else model, stack())

    use(K)
    with compilations() as seen:
        for k in (1, 2, 4):
            use(k)
    assert not seen


@pytest.mark.slow
@every_method
def test_side_by_side_as_on_an_accelerator(name, monkeypatch):
    monkeypatch.setattr(batching, "IN_TURN_ON", ())
    monkeypatch.setattr(jit, "_program", jit._program.__wrapped__)  # so that it is batched afresh
    members = np.stack([stack(0), stack(1)])
    batch = jax.jit(jax.vmap(lambda x: rjax.reconstruct(fit(name, x), x)))(members)
    alone = rjax.reconstruct(fit(name, stack(1)), stack(1))
    np.testing.assert_allclose(batch[1], alone, atol=2e-3 * abs(stack(1)).max())

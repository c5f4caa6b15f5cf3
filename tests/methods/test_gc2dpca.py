import itertools
import traceback

import chex
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rjax
from experiments import reference
from rjax.solvers.row_blocks import Rows
from tests.helpers import assert_finite, assert_same_columns, close_to, compilations, skew, stack

seeds = st.integers(0, 2**31)
exponents = st.floats(0, 2)


def starts(seed, shape=(6, 3)):
    return np.random.default_rng(seed).standard_normal(shape)


class TestVariants(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_shapes(self):
        @self.variant
        def fit(images, s):
            model = rjax.gc2dpca(images, 3, s)
            return model, rjax.transform(model, images), rjax.reconstruct(model, images)

        model, features, restored = fit(stack(), 1.0)
        chex.assert_shape([model.basis, model.mean], [(6, 3), (8, 6)])
        chex.assert_shape([features, restored], [(40, 8, 3), (40, 8, 6)])
        chex.assert_shape([model.info.objective, model.info.iterations], (3,))
        assert model.info.converged


def test_ten_exponents_and_ten_seeds_trace_and_compile_once():
    @jax.jit
    @chex.assert_max_traces(n=1)
    def fit(key, s):
        return rjax.gc2dpca(rjax.noise.occlude(key, stack(), 0.4, 4)[0], 3, s).basis

    bases = [fit(jax.random.key(i), i / 4) for i in range(10)]
    assert not np.allclose(bases[0], bases[9])
    rjax.gc2dpca(stack(), 3)
    with compilations() as seen:
        for seed, s in enumerate([0, 1, 0.5, np.float64(2), np.float32(3), [1, 2, 3]]):
            rjax.gc2dpca(stack(seed), 3, s, tolerance=10.0 ** -(seed + 3))
    assert not seen


@given(seeds, exponents)
def test_paper_solver_is_the_literal_algorithm_and_never_descends(seed, s):
    images, start = stack(seed, dtype=float), starts(seed)
    with jax.enable_x64(True):
        model = jax.device_get(rjax.gc2dpca(images, 3, s, start=start, solver="paper"))
    basis, histories = reference.gc2dpca_literal(images, s, start)
    assert_same_columns(model.basis, basis, 1e-10)
    assert model.info.iterations.tolist() == [len(history) for history in histories]
    for recorded, history in zip(model.info.history, histories, strict=True):
        np.testing.assert_allclose(recorded[: len(history)], history, rtol=1e-9)
        assert np.diff(recorded).min() >= -1e-12 * recorded[-1]  # Theorem 1


@given(seeds, exponents)
def test_default_solver_ends_on_an_orthonormal_fixed_point(seed, s):
    model = rjax.gc2dpca(stack(seed), 3, s)
    objectives, moves = reference.certify(stack(seed), model.basis, s)
    assert skew(model.basis) < 1e-6  # Theorem 2
    assert moves.max() < 1e-4
    np.testing.assert_allclose(model.info.objective, objectives, rtol=1e-4)


@pytest.mark.parametrize("shape", [(700, 1, 20), (9, 300, 17), (50, 3, 5), (3, 2, 40)])
def test_fixed_point_for_thin_tall_and_wide_images(shape):
    images = np.random.default_rng(0).laplace(size=shape).astype(np.float32)
    assert reference.certify(images, rjax.gc2dpca(images, 3, 0.5).basis, 0.5)[1].max() < 1e-4


@given(seeds, exponents)
def test_best_of_several_starts_is_the_global_optimum(seed, s):
    images = np.random.default_rng(seed).standard_normal((4, 2, 3)).astype(np.float32)
    rows = reference.centred_rows(images)
    weighted = rows * np.linalg.norm(rows, axis=1, keepdims=True) ** -s
    signs = np.array(list(itertools.product([-1, 1], repeat=len(rows))))
    fits = _many_starts(images, s, starts(seed, (100, 3, 1)))
    optimum = np.linalg.norm(signs @ weighted, axis=1).max()
    assert fits.info.objective.max() == close_to(optimum, rel=1e-5)


@jax.jit
def _many_starts(images, s, guesses):
    return jax.vmap(lambda start: rjax.gc2dpca(images, 1, s, start=start))(guesses)


def test_vmap_over_exponents_keys_and_data_equals_a_loop(x64):
    def fit(images, key, s):
        return rjax.gc2dpca(rjax.noise.occlude(key, images, 0.4, 4)[0], 3, s)

    data = np.stack([stack(seed, dtype=float) for seed in range(2)])
    keys, values = jax.random.split(jax.random.key(0), 2), np.array([0.0, 1.0, 2.5])
    batch = jax.vmap(jax.vmap(fit, (None, None, 0)), (0, 0, None))(data, keys, values)
    for i, j in np.ndindex(2, 3):
        member = jax.tree.map(lambda leaf, at=(i, j): leaf[at], batch)
        chex.assert_trees_all_close(member, fit(data[i], keys[i], values[j]), atol=1e-12)


@pytest.mark.parametrize("shape", [(60, 20, 14), (6, 3, 50)])
def test_extending_and_truncating_equal_a_direct_fit(x64, shape):
    images = np.random.default_rng(0).laplace(size=shape)
    few, direct = rjax.gc2dpca(images, 4, 1.5), rjax.gc2dpca(images, 13, 1.5)
    chex.assert_trees_all_close(rjax.gc2dpca(images, 13, 1.5, extend=few), direct, atol=1e-10)
    chex.assert_trees_all_close(rjax.truncate(direct, 4), few, atol=1e-10)


def test_each_component_has_its_own_exponent():
    mixed = rjax.gc2dpca(stack(), 3, [0.0, 2.0, 2.0]).basis
    assert reference.certify(stack(), mixed, 0.0)[1][0] < 1e-4
    assert reference.certify(stack(), mixed, 2.0)[1][1:].max() < 1e-4


def test_whole_weights_repeat_images_and_zero_drops_them(x64):
    images, counts = stack(dtype=float), np.arange(40) % 3
    images[0] *= 1e12
    options = {"start": starts(0), "solver": "paper"}
    weighted = rjax.gc2dpca(images, 3, weights=counts, **options)
    repeated = rjax.gc2dpca(np.repeat(images, counts, 0), 3, **options)
    chex.assert_trees_all_close(weighted, repeated, atol=1e-9)
    repeated = rjax.pca2d(np.repeat(images, counts, 0), 3)
    chex.assert_trees_all_close(rjax.pca2d(images, 3, weights=counts), repeated, atol=1e-9)


@pytest.mark.parametrize("start", [[[1.0], [0.0]], [[0.0], [1.0]], None])
def test_a_tie_is_left(start):
    points = np.array([[2, 0], [-2, 0], [0, 1], [0, -1]])
    assert rjax.pca_l1(points, 1, start=start).info.objective[0] == close_to(20**0.5)


@pytest.mark.parametrize("s", [0, 1, 3, 8])
def test_every_scale_and_exponent_gives_an_equally_good_finite_fit(s):
    def objective(scale):
        model = rjax.gc2dpca(stack() * np.float32(scale), 3, s)
        assert_finite(model)
        assert skew(model.basis) < 1e-6
        return np.exp(np.asarray(model.info.log_objective, float) - (1 - s) * np.log(scale))

    for scale in (1e-30, 1e-8, 1e8, 1e30):
        # At S = 8 a row that is nearly used up rules φ, and carries the rounding of the scaling.
        np.testing.assert_allclose(objective(scale), objective(1), rtol=1e-3 if s < 8 else 1e-2)


def test_running_out_of_steps_warns():
    with pytest.warns(rjax.ConvergenceWarning, match="max_iterations"):
        model = rjax.gc2dpca(stack(), 3, start=starts(0), solver="paper", max_iterations=1)
    assert not model.info.converged


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"s": -1}, "s must be finite and at least 0"),
        ({"s": np.nan}, "s must be finite"),
        ({"s": [1, 2]}, r"s must be one number or have shape \(3,\)"),
        ({"s": "auto"}, "s must be"),
        ({"weights": -np.ones(40)}, "weights must be"),
        ({"weights": np.zeros(40)}, "all be zero"),
        ({"start": np.ones((3, 6))}, "start must have shape"),
        ({"solver": "quick"}, "'fast', 'paper'"),
        ({"extend": rjax.ImageModel(np.eye(6), np.zeros((8, 6)))}, "components of extend"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        rjax.gc2dpca(stack(), 3, **options)


@pytest.mark.parametrize("fraction", [0.0, 0.4])
@pytest.mark.parametrize("faces", ["orl", "yale"])
@pytest.mark.parametrize("s", [1.0, *(pytest.param(s, marks=pytest.mark.slow) for s in (0.0, 2.0))])
def test_faces_reach_the_objective_of_numpy(request, faces, fraction, s):
    # On occluded Yale, rounding decides between local optima that lie over 0.1% apart.
    share = 0.998 if faces == "yale" and fraction and s != 1 else 0.999
    clean = request.getfixturevalue(faces).data
    images = np.asarray(rjax.noise.occlude(jax.random.key(0), clean, fraction, 40)[0])
    model = rjax.gc2dpca(images, 50, s)
    objectives, moves = reference.certify(images, model.basis, s)
    yardstick, _ = reference.certify(images, reference.gc2dpca(images, 50, s), s)
    assert moves.max() <= 1e-3
    assert objectives.sum() >= share * yardstick.sum()
    assert skew(model.basis) <= 1e-5


@pytest.mark.parametrize("shape", [(90, 8), (32, 70)])
def test_pca_l1_is_the_literal_iteration_at_zero(x64, shape):
    data, start = stack(0, shape, float), np.random.default_rng(1).standard_normal((shape[1], 3))
    model = rjax.pca_l1(data, 3, start=start, solver="paper")
    assert_same_columns(model.basis, reference.gc2dpca_literal(data[:, None], 0, start)[0], 1e-9)


def test_a_loop_that_extends_a_fit_compiles_once():
    model = rjax.gc2dpca(stack(), 2, extend=rjax.gc2dpca(stack(), 1))
    with compilations() as seen:
        for k in (3, 4, 5):
            model = rjax.gc2dpca(stack(), k, extend=model)
    assert not seen
    assert_same_columns(model.basis, rjax.gc2dpca(stack(), 5).basis, 1e-5)


def test_the_way_to_the_inner_step_is_short(monkeypatch):
    least, depths = Rows.least, []

    def watched(*arguments):
        files = [frame.filename for frame in traceback.extract_stack()]
        depths.append(sum(file.startswith(rjax.__path__[0]) for file in files))
        return least(*arguments)

    monkeypatch.setattr(Rows, "least", watched)
    rjax.gc2dpca(stack(0, (11, 8, 6)), 2)
    assert len(depths) == 1  # and it is traced once
    assert depths[0] <= 10

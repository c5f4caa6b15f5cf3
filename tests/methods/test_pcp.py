import jax
import numpy as np
import pytest
from pyrpca import rpca_pcp_ialm

import rjax
from experiments.robust_pca import objective, videos
from tests.helpers import assert_lowers_at_full_precision, compilations


def corrupted(seed=0, shape=(100, 120), rank=3, share=0.05, size=20.0):
    rng = np.random.default_rng(seed)
    low_rank = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
    sparse = (rng.random(shape) < share) * rng.uniform(-size, size, shape)
    return low_rank, sparse


def error(found, truth):
    return np.linalg.norm(np.asarray(found, float) - truth) / np.linalg.norm(truth)


def test_recovers_a_rank_10_matrix_with_a_tenth_of_its_entries_corrupted():
    low_rank, sparse = corrupted(shape=(500, 500), rank=10, share=0.1)
    parts = rjax.pcp(low_rank + sparse)
    assert error(parts.low_rank, low_rank) < 1e-4
    assert parts.info.rank == 10
    assert np.mean((parts.sparse != 0) != (sparse != 0)) < 1e-3
    np.testing.assert_allclose(parts.low_rank + parts.sparse, low_rank + sparse, atol=1e-5)


@pytest.mark.parametrize(
    ("scale", "offset", "size"), [(1e-20, 0, 20), (1e20, 0, 20), (1, 100, 20), (1, 0, 1e30)]
)
def test_units_an_offset_and_huge_errors_cost_nothing(scale, offset, size):
    low_rank, sparse = corrupted(size=size)
    parts = rjax.pcp(scale * (low_rank + offset + sparse))
    assert error(parts.low_rank / scale - offset, low_rank) < 2e-4


@pytest.mark.parametrize("share", [0.1, 0.4])
def test_gaps_are_filled_however_they_are_marked(share):
    low_rank, sparse = corrupted()
    gaps = np.random.default_rng(1).random(sparse.shape) < share
    parts = rjax.pcp(np.where(gaps, np.nan, low_rank + sparse))
    assert error(parts.low_rank, low_rank) < 1e-3
    assert not parts.sparse[gaps].any()
    filler = np.where(gaps, -999, low_rank + sparse)
    np.testing.assert_array_equal(rjax.pcp(filler, mask=gaps).low_rank, parts.low_rank)
    np.testing.assert_array_equal(rjax.pcp(np.ma.array(filler, mask=gaps)).sparse, parts.sparse)


def test_a_tall_noisy_stack_reaches_pyrpcas_objective():
    low_rank, sparse = corrupted(shape=(600, 48))
    x = 50 + low_rank + sparse + np.random.default_rng(1).normal(0, 0.1, sparse.shape)
    parts = rjax.pcp(x.reshape(600, 4, 4, 3))
    assert parts.low_rank.shape == parts.sparse.shape == (600, 4, 4, 3)
    ours = objective(np.asarray(parts.low_rank, float).reshape(x.shape), x)
    assert ours < 1.001 * objective(rpca_pcp_ialm(x, 600**-0.5, verbose=False)[0], x)
    assert float(parts.info.objective) == pytest.approx(ours, rel=1e-3)


@pytest.mark.slow
def test_videos_reach_pyrpcas_objective(real_data):
    assert (videos(real_data / "real")["above pyrpca, %"] < 0.1).all()


@pytest.mark.parametrize("value", [0, 3])
def test_constant_data_has_no_sparse_part(value):
    parts = rjax.pcp(np.full((100, 120), value))
    np.testing.assert_allclose(parts.low_rank, value, atol=1e-5)
    assert not parts.sparse.any()
    assert parts.info.rank == bool(value)


def test_vmap_contains_a_bad_member():
    batch = np.stack([sum(corrupted(seed)) for seed in range(3)]).astype("f4")
    batch[1, 0, 0] = np.inf
    parts = jax.jit(jax.vmap(rjax.pcp))(batch)
    assert parts.info.converged.tolist() == [True, False, True]
    assert error(parts.low_rank[2], corrupted(2)[0]) < 2e-4
    assert_lowers_at_full_precision(jax.vmap(rjax.pcp), batch)


def test_a_larger_penalty_leaves_less_in_the_sparse_part_without_recompiling():
    x = sum(corrupted())
    few = rjax.pcp(x, penalty=0.6)
    with compilations() as seen:
        many = rjax.pcp(x, penalty=0.01, tolerance=1e-3)
    assert not seen
    assert np.count_nonzero(few.sparse) < 0.05 * x.size < np.count_nonzero(many.sparse) / 10


def test_a_derivative_is_refused():
    with pytest.raises(TypeError, match="pcp has no derivative"):
        jax.grad(lambda x: rjax.pcp(x).low_rank.sum())(np.ones((5, 4), "f4"))


def test_bad_input_and_too_few_steps_are_named():
    x = sum(corrupted())
    with pytest.warns(rjax.ConvergenceWarning, match="max_iterations"):
        rjax.pcp(x, max_iterations=2)
    with pytest.raises(rjax.InputError, match="must have shape"):
        rjax.pcp(x[0])
    with pytest.raises(rjax.InputError, match="nothing but gaps"):
        rjax.pcp(x * np.nan)
    x[17, 3] = np.inf
    with pytest.raises(rjax.InputError, match="sample 17"):
        rjax.pcp(x)

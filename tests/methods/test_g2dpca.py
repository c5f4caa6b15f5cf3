import numpy as np
import pytest

import rjax
from experiments import reference
from tests.helpers import assert_same_columns, close_to, stack


@pytest.mark.parametrize(("s", "p"), [(1, 2), (1.5, 1.5), (2, 0.7), (1, 3), (2, 1), (1, np.inf)])
def test_g2dpca_agrees_with_numpy_and_ascends(x64, s, p):
    model = rjax.g2dpca(stack(dtype=float), 3, s, p, solver="paper")
    assert_same_columns(model.basis, reference.g2dpca(stack(dtype=float), 3, s, p)[0], 1e-8)
    assert np.diff(model.info.history).min() >= -1e-9 * model.info.objective.max()


@pytest.mark.parametrize("name", ["g2dpca", "joint_norm_2dpca", "tl1_2dpca"])
def test_the_default_solver_ascends_as_far_as_plain_steps(name):
    images = np.random.default_rng(0).laplace(size=(40, 8, 6)).astype(np.float32) + 3 * stack()
    model = rjax.METHODS[name](images, 3)
    assert model.info.objective.sum() >= 0.998 * getattr(reference, name)(images, 3)[1][-1]
    assert np.diff(model.info.history).min() >= -1e-4 * model.info.objective.max()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("joint_norm_2dpca", {}),
        ("joint_norm_2dpca", {"s": 1.0, "p": 1.5}),
        ("tl1_2dpca", {}),
        ("tl1_2dpca", {"a": 0.1}),
    ],
)
def test_recent_rivals_agree_with_numpy(x64, name, options):
    images = stack(dtype=float)
    model = rjax.METHODS[name](images, 3, solver="paper", **options)
    basis, (objective,) = getattr(reference, name)(images, 3, **options)
    assert_same_columns(model.basis, basis, 1e-7)
    assert model.info.objective.sum() == close_to(objective, rel=1e-9)


def test_joint_norm_at_one_has_the_objective_of_gc2dpca():
    model = rjax.joint_norm_2dpca(stack(), 3, s=1.0, tolerance=0)
    objectives, moves = reference.certify(stack(), model.basis, 1.0)
    np.testing.assert_allclose(model.info.objective, objectives, rtol=1e-4)
    assert moves.max() < 1e-3


def test_an_oblique_basis_reconstructs_by_least_squares_and_reports_its_rank(views):
    model = rjax.g2dpca(views.data, 20, p=2.1)
    singular = np.linalg.svd(model.basis, compute_uv=False)
    assert model.info.rank == np.sum(singular > 3.5e-4 * singular[0]) < 20
    for k in (3, 20):
        few = rjax.truncate(model, k)
        span = np.linalg.svd(few.basis)[0][:, : int(few.info.rank)]
        best = rjax.metrics.arce(rjax.ImageModel(span, model.mean), views.data)
        assert rjax.metrics.arce(few, views.data) == close_to(best, rel=5e-3)

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxtyping import TypeCheckError

from experiments import reference
from rjax.core.jit import compiled
from rjax.core.linalg import combine, pairwise, polar


def test_inner_products_in_blocks():
    rows = np.random.default_rng(0).standard_normal((515, 2100), np.float32)
    np.testing.assert_allclose(compiled(pairwise)(rows), rows @ rows.T, atol=2e-2)


@pytest.mark.parametrize("condition", [1, 1e4])
def test_polar_leaves_padding_out(condition):
    matrix = np.random.default_rng(0).standard_normal((9, 5), np.float32)
    matrix[:, 0] *= condition
    factor = np.asarray(compiled(polar)(matrix, np.arange(5) < 3))
    np.testing.assert_allclose(
        factor[:, :3], reference.polar(matrix[:, :3].astype(float)), atol=2e-3
    )
    assert not factor[:, 3:].any()


def test_shape_annotations_are_checked_in_these_tests():
    with pytest.raises(TypeCheckError):
        jax.eval_shape(combine, jnp.ones((3, 4)), jnp.ones((5, 2)))

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rjax.core.numerics import median


@given(st.integers(0, 2**31), st.sampled_from([1, 2, 7, 8]))
def test_median_by_bisection_is_the_median(seed, n):
    values = np.random.default_rng(seed).integers(-3, 4, (n, 50)).astype(np.float32) * 1.3
    np.testing.assert_allclose(jax.jit(median)(values), np.median(values, 0), atol=1e-6)

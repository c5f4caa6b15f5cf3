import numpy as np
import pandas as pd
import pytest

import rjax
from tests.helpers import stack


def table(dtype=float):
    return np.random.default_rng(0).standard_normal((200, 3)).astype(dtype)


def test_masked_values_are_never_used():
    images = np.ma.masked_array(stack())
    np.testing.assert_array_equal(rjax.pca2d(images, 3).basis, rjax.pca2d(stack(), 3).basis)
    images[5, 2, 3] = np.ma.masked
    for data in (images, images.astype(int)):
        with pytest.raises(rjax.InputError, match=r"sample 5 .* masked value at position \(2, 3\)"):
            rjax.pca2d(data, 3)


@pytest.mark.parametrize("dtype", ["float64", "Float64"])
def test_a_gap_is_named_by_its_title_with_the_remedy(dtype):
    frame = pd.DataFrame(table(), columns=["a", "b", "c"]).astype(dtype)
    frame.loc[7, "b"] = None
    with pytest.raises(rjax.InputError, match=r"sample 7 .* column 'b'.*rjax\.repair"):
        rjax.pca(frame, 2)


@pytest.mark.parametrize("dtype", [float, int])
def test_an_offset_that_float32_would_swallow_is_refused(dtype):
    data = table(dtype)
    data[:, 1] = 1.7e9 + 0.25 * np.arange(200)
    with pytest.raises(rjax.InputError, match=r"column 1 varies .*jax_enable_x64"):
        rjax.pca(data, 2)


def test_in_float64_that_offset_gives_the_right_spread(x64):
    data = table()
    data[:, 1] = 1.7e9 + 0.25 * np.arange(200)
    assert np.std(rjax.transform(rjax.pca(data, 2), data)[:, 0]) == pytest.approx(14.43, abs=0.01)


def test_columns_that_float32_holds_well_enough_are_not_refused():
    data = table()
    data[:, 0], data[:, 1] = 0.1 + 1e-9 * data[:, 0], 1e7 + np.arange(200) % 5
    assert rjax.pca(data, 2).basis[1, 0] > 0.99
    assert rjax.pca(np.full((200, 3), 0.1), 2).info.rank == 0


def test_huge_finite_values_are_not_taken_for_infinity():
    assert rjax.pca(abs(table(np.float32)) * np.float32(5e37), 2).info.finite

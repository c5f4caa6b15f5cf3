import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import rjax
from tests.helpers import stack


@pytest.mark.parametrize("kind", ["image", "vector", "two-sided"])
def test_the_host_and_a_compiled_program_agree_over_several_blocks(kind):
    fits = {"image": rjax.pca2d, "vector": rjax.pca}
    model = fits[kind](stack(), 3) if kind in fits else rjax.two_sided(rjax.pca2d, stack(), (4, 3))
    for x in (stack(1, (6000, 8, 6)), stack()[0].ravel() if kind == "vector" else stack()[0]):
        for function in (rjax.transform, rjax.reconstruct):
            result = function(model, x)
            assert isinstance(result, jax.Array)
            np.testing.assert_allclose(result, jax.jit(function)(model, x), atol=1e-5)


def test_a_dataframe_is_matched_by_title():
    frame = pd.DataFrame(stack(0, (40, 3)), columns=["a", "b", "c"])
    model, reordered = rjax.pca(frame, 2), frame[["c", "a", "b"]]
    features = rjax.transform(model, frame)
    np.testing.assert_array_equal(rjax.transform(model, reordered.assign(name="x")), features)
    np.testing.assert_array_equal(rjax.transform(model, frame.to_numpy()), features)
    restored = np.asarray(rjax.reconstruct(model, frame))
    np.testing.assert_array_equal(rjax.reconstruct(model, reordered), restored[:, [2, 0, 1]])
    with pytest.raises(rjax.InputError, match=r"lacks the model's columns \['c'\]"):
        rjax.transform(model, frame.rename(columns={"c": "d"}))


def test_a_nested_method_of_ones_own_truncates_whatever_its_info_holds():
    @rjax.method(nested=True)
    def own(images, k):
        info = rjax.Info(converged=True, iterations=7, objective=jnp.float32(1.5), rank=k)
        return rjax.ImageModel(np.eye(6, k), images.mean(0), info)

    few = rjax.truncate(own(stack(), 4), 2)
    assert (few.basis.shape, few.info.iterations, few.info.rank) == ((6, 2), 7, 2)


def test_a_batch_of_models_truncates():
    batch = jax.vmap(lambda s: rjax.gc2dpca(stack(), 3, s, solver="paper"))(np.float32([0, 1]))
    few = rjax.truncate(batch, 2)
    assert few.info.history.shape == (2, 2, 2000)
    assert few.info.rank.tolist() == [2, 2]
    np.testing.assert_array_equal(few.info.objective, batch.info.objective[:, :2])


@pytest.mark.parametrize(
    ("name", "fit"),
    [
        ("pca_l1", lambda **options: rjax.pca_l1(stack(), 3, **options)),
        ("two_sided", lambda **options: rjax.two_sided(rjax.pca2d_l1, stack(), (3, 3), **options)),
    ],
)
def test_a_failed_fit_warns_once_under_the_callers_name_for_it(name, fit):
    with pytest.warns(rjax.ConvergenceWarning, match=f"^{name} did not converge") as warned:
        fit(solver="paper", max_iterations=1)
    assert len(warned) == 1

import chex
import jax
import numpy as np
import pytest

import rjax
from rjax import stream
from tests.helpers import assert_same_columns, stack


@jax.jit
def feed(state, batches):
    return jax.lax.scan(lambda state, batch: (stream.update(state, batch), None), state, batches)[0]


def in_tens(images):
    return images.reshape(-1, 10, *images.shape[1:])


def test_with_room_for_every_row_it_is_the_batch_fit():
    images = stack() + np.arange(40, dtype=np.float32)[:, None, None] / 10  # the mean drifts
    model = stream.model(feed(stream.init((8, 6), 3, capacity=400), in_tens(images)))
    direct = rjax.gc2dpca(images, 3)
    np.testing.assert_allclose(model.mean, direct.mean, atol=1e-5)
    np.testing.assert_allclose(model.info.objective[0], direct.info.objective[0], rtol=1e-3)
    assert_same_columns(model.basis[:, :1], direct.basis[:, :1], 0.02)


def test_the_sample_is_even_over_the_stream_and_stands_for_all_of_it():
    images = np.broadcast_to(np.arange(4000, dtype=np.float32)[:, None, None], (4000, 8, 6))
    state = feed(stream.init((8, 6), 1, capacity=2000), in_tens(images))
    np.testing.assert_allclose(np.histogram(state.rows[:, 0], 4, (0, 4000))[0], 500, rtol=0.15)
    assert 2000 * np.exp(state.threshold) == pytest.approx(32_000, rel=0.1)
    assert state.seen == 4000


@pytest.mark.parametrize("capacity", [100, 400])
def test_the_model_is_the_same_under_jit(capacity):
    state = feed(stream.init((8, 6), 3, capacity=capacity), in_tens(stack()))
    chex.assert_trees_all_close(jax.jit(stream.model)(state), stream.model(state), atol=1e-4)


def test_a_long_stream_of_faces_stays_near_the_batch_fit(orl):
    images, corrupted = rjax.noise.occlude(jax.random.key(5), np.tile(orl.data, (4, 1, 1)), 0.6, 60)
    streamed = stream.model(feed(stream.init((112, 92), 30), in_tens(images)))
    batch = rjax.metrics.arce(rjax.gc2dpca(images, 30), images, ~corrupted)
    assert rjax.metrics.arce(streamed, images, ~corrupted) < 1.01 * batch


def test_forgetting_follows_a_change():
    before, after = stack(0, (1000, 8, 6)), stack(1, (1000, 8, 6))
    batch = rjax.metrics.arce(rjax.gc2dpca(after, 3), after)

    def error(half_life):
        state = stream.init((8, 6), 3, capacity=1000, half_life=half_life)
        return rjax.metrics.arce(
            stream.model(feed(state, in_tens(np.concatenate([before, after])))), after
        )

    assert error(100) < 1.02 * batch
    assert error(None) > 1.5 * batch


def test_a_saved_stream_resumes_exactly(tmp_path):
    batches, start = in_tens(stack()), stream.init((8, 6), 3, capacity=50, half_life=30)
    rjax.save_model(tmp_path / "state.npz", feed(start, batches[:2]))
    chex.assert_trees_all_equal(
        feed(rjax.load_model(tmp_path / "state.npz"), batches[2:]), feed(start, batches)
    )


def test_a_bad_batch_raises_or_under_tracing_is_counted_and_left_out():
    batches, start = in_tens(stack()), stream.init((8, 6), 3, capacity=50, half_life=30)
    batches[1, 4, 0, 0] = np.nan
    with pytest.raises(ValueError, match="sample 4"):
        stream.update(start, batches[1])
    with pytest.raises(ValueError, match="batch must have shape"):
        stream.update(start, batches[0, 0])
    with pytest.raises(ValueError, match="no images yet"):
        stream.model(start)
    state, expected = feed(start, batches), feed(start, batches[[0, 2, 3]])
    assert (state.seen, state.rejected) == (30, 10)
    chex.assert_trees_all_equal((state.rows, state.mean), (expected.rows, expected.mean))

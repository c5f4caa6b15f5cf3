"""One pass in batches of 10, keeping 10,000 rows: clean ARCE, per cent above the batch fit's."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import rjax
from experiments import common
from rjax import stream


def streamed(images: np.ndarray, k: int, **options: Any) -> stream.StreamState:
    state = stream.init(images.shape[1:], k, **options)
    for first in range(0, len(images), 10):
        state = stream.update(state, images[first : first + 10])
    return state


def excess(images: np.ndarray, seed: int, name: str) -> dict[tuple[str, int], float]:
    noise, ks = common.noises(images)[name], common.sizes(images, [10, 30])
    draws = [common.corrupt(noise, 10 * seed + i, images) for i in range(10)]
    (noisy, corrupted), order = draws[0], np.random.default_rng(seed).permutation(len(images))
    long = tuple(map(np.concatenate, zip(*draws, strict=True)))
    other = images[:, ::-1, ::-1] * np.linspace(0, 1, images.shape[2], dtype=np.float32)
    changed = np.concatenate([np.tile(other, (10, 1, 1)), long[0]])
    streams = {  # what arrives, its options, and what the batch fit is given
        "shuffled": (noisy[order], {}, draws[0]),
        "person by person": (noisy, {}, draws[0]),
        "occluded first": (noisy[np.argsort(~corrupted, kind="stable")], {}, draws[0]),
        "ten times as long": (long[0], {}, long),
        "after a change, no forgetting": (changed, {}, long),
    }
    for half_life in (len(images) // 4, len(images)):
        streams[f"after a change, half-life {half_life}"] = changed, {"half_life": half_life}, long
    found, batch_fits = {}, {len(x): rjax.gc2dpca(x, ks[-1]) for x in (noisy, long[0])}
    for way, (arriving, options, (everything, hit)) in streams.items():
        batch_fit = batch_fits[len(everything)]
        models = stream.model(streamed(arriving, ks[-1], **options)), batch_fit
        for k in ks:
            ours, batch = (rjax.metrics.arce(rjax.truncate(m, k), everything, ~hit) for m in models)
            found[way, k] = 100 * float(ours / batch - 1)
    return found


def update_times(images: np.ndarray) -> pd.DataFrame:
    state, rows = stream.init(images.shape[1:], 10), []
    for seen in range(10, 100_001, 10):
        state = stream.update(state, images[seen % (len(images) - 10) :][:10])
        if seen in (1000, 100_000):
            rows.append(
                (seen, 1000 * common.seconds(partial(stream.update, state, images[:10]), 200))
            )
    return pd.DataFrame(rows, columns=["images seen", "ms an update"])


def main() -> None:
    options = common.arguments(__doc__, seeds=5).parse_args()
    out, images = common.folder(options, __file__), rjax.load_data(options.data).data
    columns = {
        name: pd.DataFrame(
            [pd.Series(excess(images, s, name)) for s in range(options.seeds)]
        ).mean()
        for name in ("40% occluded", "60% occluded")
    }
    table = pd.DataFrame(columns).round(2).reset_index(names=["stream", "k"])
    common.publish(out / "excess", table)
    common.publish(out / "updates", update_times(images))


if __name__ == "__main__":
    main()

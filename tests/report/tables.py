"""Tables like a sweep's, with known differences between their methods."""

import io
import itertools

import numpy as np
import pandas as pd

NOISES = ["5%", "10%", "20%"]


def runs(method, gain=0.0, *, seeds=6, stream=0, k=(10,), n_test=20, **settings):
    """One method's rows. Methods share each seed's luck, and `stream` draws their own."""
    luck, own = np.random.default_rng(99).normal(size=50), np.random.default_rng(stream)
    rows = [
        {"method": method, **settings, "k": size, "seed": seed}
        | {"accuracy": 0.7 + gain + 0.03 * luck[seed] + 0.002 * own.normal()}
        | {"n_train": 80, "n_test": n_test, "converged": True, "error": ""}
        for size, seed in itertools.product(k, range(seeds))
    ]
    return pd.DataFrame(rows)


def through_csv(table):
    return pd.read_csv(io.StringIO(table.to_csv()))


def study():
    """Two data sets, three noises and two k. "new s=1" is clearly best, and "new s=8" worst."""
    methods = [("old", 0, {}), ("new", 0.05, {"s": 1.0}), ("new", -0.08, {"s": 8.0})]
    cases = itertools.product(["ORL", "Yale"], NOISES, methods)
    return pd.concat(
        runs(name, gain - 0.01 * NOISES.index(noise), stream=i, k=(5, 10), **options).assign(
            dataset=dataset, noise=noise
        )
        for i, (dataset, noise, (name, gain, options)) in enumerate(cases)
    )

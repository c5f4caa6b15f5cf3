"""Weighted KPCA's comparison: 1-NN accuracy at the best k.

Faces are halved in size, and train on 7 a person, with and without 3 of those replaced by noise.
A table is standardised and takes 10-fold cross-validation.
"""

from functools import partial

import jax
import numpy as np

import rjax
from experiments import common


def main() -> None:
    options = common.arguments(__doc__, seeds=20).parse_args()
    out, dataset = common.folder(options, __file__), rjax.load_data(options.data)
    data = dataset.data
    if data.ndim == 3:
        data = jax.image.resize(data, (len(data), 50, 50), "linear")
        noises = {"clean": None, "outliers": partial(rjax.noise.replace, per_class=3)}
        protocol = {"k": [5, 10, 20, 30, 40], "train_per_class": 7, "noise": noises}
    else:
        data = (data - data.mean(0)) / np.where(data.std(0) > 0, data.std(0), 1)
        ks = [k for k in (1, 2, 3, 4, 6, 8, 12, 20, 30) if k <= data.shape[1]]
        protocol = {"k": ks, "folds": 10, "noise": {"clean": None}}
    table = rjax.sweep(
        data,
        dataset.labels,
        methods=["pca", "wpca", "kpca", "rwkpca", "weighted_kpca"],
        seeds=options.seeds,
        out=out / "sweep.jsonl",
        **protocol,
    )
    rjax.plots.curves(table).savefig(out / "accuracy.png")
    summary = rjax.report.summarise(table)
    best = summary.loc[summary.groupby(["noise", "method"], sort=False)["mean"].idxmax()]
    common.publish(out / "best", best.assign(mean=100 * best["mean"], sd=100 * best.sd).round(1))


if __name__ == "__main__":
    main()

"""GC2DPCA's Figs. 3 to 9: the noises, ARCE against k, and correlation with the clean basis."""

import numpy as np
import pandas as pd

import rjax
from experiments import common


def main() -> None:
    options = common.arguments(__doc__, seeds=3).parse_args()
    out, images = common.folder(options, __file__), rjax.load_data(options.data).data
    noises, ks = common.noises(images), common.sizes(images, [2, 5, 10, 20, 30, 40, 50])
    drawn = {name: common.corrupt(noise, 0, images) for name, noise in noises.items()}
    samples = {name: noisy[corrupted] for name, (noisy, corrupted) in drawn.items()}
    rjax.plots.grid({"clean": images[:: len(images) // 8]} | samples).savefig(out / "figs3-6.png")

    table = rjax.sweep(
        images,
        methods=common.RIVALS | {"GC2DPCA": rjax.gc2dpca},
        k=ks,
        noise=noises,
        seeds=options.seeds,
        out=out / "sweep.jsonl",
    )
    rjax.plots.curves(table, "arce").savefig(out / "figs7-8.png")
    common.publish(out / "figs7-8", rjax.report.wide(table, "arce", digits=0))

    noisy, k = drawn["60% occluded"][0], min(30, ks[-1])
    models = {name: method(noisy, k) for name, method in common.RIVALS.items()}
    models |= {f"S = {s:g}": rjax.gc2dpca(noisy, k, s) for s in common.EXPONENTS}
    truth = {rjax.ImageModel: rjax.pca2d(images, k), rjax.VectorModel: rjax.pca(images, k)}
    pairs = {name: (truth[type(model)], model) for name, model in models.items()}
    rjax.plots.correlations(pairs).savefig(out / "fig9.png")
    diagonals = {name: np.diag(rjax.metrics.correlation(*pair)) for name, pair in pairs.items()}
    rows = [(name, float(z.mean()), float(z.min())) for name, z in diagonals.items()]
    common.publish(out / "fig9", pd.DataFrame(rows, columns=["method", "mean of diag Z", "least"]))


if __name__ == "__main__":
    main()

"""GC2DPCA's Fig. 2: the first direction of 24 points in the plane, of which three are outliers.

The paper gives no coordinates, so the points are drawn at random, and the table is a mean of draws.
"""

from functools import partial

import jax
import numpy as np
import pandas as pd

import rjax
from experiments import common

METHODS = {"L2": rjax.pca2d, "L1": rjax.pca2d_l1, "Angle": rjax.angle_2dpca} | {
    f"S = {s:g}": partial(rjax.gc2dpca, s=s) for s in (0.5, 1, 1.5, 2, 2.5, 4)
}


def main() -> None:
    options = common.arguments(__doc__, seeds=500, data=False).parse_args()
    out, rng = common.folder(options, __file__), np.random.default_rng(0)
    inliers = rng.normal(0, (3, 0.5), (options.seeds, 21, 1, 2))
    outliers = rng.normal((4, 7), 1, (options.seeds, 3, 1, 2)) * np.reshape([1, 1, -1], (3, 1, 1))
    points = np.concatenate([inliers, outliers], 1)
    truth = jax.vmap(partial(rjax.pca2d, k=1))(inliers).basis[..., 0]
    figure, rows = rjax.plots.Figure(9, 3.8), []
    plane, errors = figure.subplots(1, 2)
    plane.plot(*inliers[0, :, 0].T, "ko", *outliers[0, :, 0].T, "k*")
    for name, method in METHODS.items():
        models = jax.vmap(partial(method, k=1))(points)
        cosines = np.minimum(abs(np.sum(models.basis[..., 0] * truth, 1)), 1)
        error = jax.vmap(rjax.metrics.arce)(models, inliers).mean()
        rows.append((name, np.degrees(np.arccos(cosines)).mean(), error))
        plane.plot(*(models.mean[0] + np.outer([-9, 9], models.basis[0])).T, label=name)
    table = pd.DataFrame(rows, columns=["method", "degrees off", "ARCE"])
    table = table.astype({"degrees off": float, "ARCE": float})
    plane.set(aspect="equal", title="one draw")
    errors.barh(table.method, table.ARCE, color=[line.get_color() for line in plane.lines[2:]])
    errors.set(xlabel="ARCE", title="mean of all draws")
    figure.savefig(out / "fig2.png")
    common.publish(out / "fig2", table)


if __name__ == "__main__":
    main()

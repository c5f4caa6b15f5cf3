"""The recent 2-D rivals under the protocol of the MATLAB repository YangSkywalker/C2DPCA.

Seven training faces a person each get a block of 0/255 speckle, and the test faces stay clean.
Ours run at their default options. The published accuracies, in brackets, are for tuned options.
"""

from functools import partial
from pathlib import Path

import pandas as pd

import rjax
from experiments import common

NAMES = [
    "pca2d",
    "l2p_2dpca",
    "capped_2dpca",
    "capped_bilateral_2dpca",
    "joint_norm_2dpca",
    "tl1_2dpca",
    "nuclear_2dpca",
]


def main() -> None:
    parser = common.arguments(__doc__, seeds=10)
    parser.add_argument("--published", type=Path, help="a CSV of method, block, k and accuracy")
    parser.add_argument("--blocks", type=int, nargs="+", default=[16])
    options = parser.parse_args()
    faces = rjax.load_data(options.data)
    side = min(faces.data.shape[1:])
    blocks = {
        str(block): partial(
            rjax.noise.occlude, fraction=1.0, size=min(block, side), value_range=(0, 255)
        )
        for block in options.blocks
    }
    table = rjax.sweep(
        faces.data,
        faces.labels,
        methods={name: rjax.METHODS[name] for name in NAMES},
        k=common.sizes(faces.data, [5, 10, 20]),
        seeds=options.seeds,
        train_fraction=0.7,
        noise=blocks,
        progress=False,
    )
    print(f"{int((~table.converged).sum())} of {len(table)} fits did not converge")
    keys = ["method", "block", "k"]
    table["block"] = table.noise.astype(int)
    cells = (100 * table.groupby(keys, sort=False, observed=True).accuracy.mean()).map(
        "{:.1f}".format
    )
    if options.published:
        published = pd.read_csv(options.published).set_index(keys).accuracy
        cells += published.map(" ({:.1f})".format).reindex(cells.index, fill_value="")
    wide = cells.unstack(["block", "k"]).sort_index(axis=1).loc[NAMES]
    wide.columns = [f"block {block}, k = {k}" for block, k in wide.columns]
    common.publish(common.folder(options, __file__) / "accuracy", wide.reset_index())


if __name__ == "__main__":
    main()

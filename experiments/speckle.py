"""How much the values in an occluding block matter: the accuracy with each filling."""

from functools import partial

import rjax
from experiments import common


def main() -> None:
    options = common.arguments(__doc__, seeds=5).parse_args()
    out, faces = common.folder(options, __file__), rjax.load_data(options.data)
    block = partial(rjax.noise.occlude, fraction=0.4, size=common.patch(faces.data, 0.4))
    noises = {
        "none": None,
        "speckle, the data's least and greatest": block,
        "speckle, 64 and 191": partial(block, value_range=(64, 191)),
        "uniform over the data's range": partial(block, kind="uniform"),
        "speckle, 0 and 1": partial(block, value_range=(0, 1)),
    }
    table = rjax.sweep(
        faces,
        methods=["pca2d", "pca"],
        k=common.sizes(faces.data, [20]),
        seeds=options.seeds,
        train_per_class=5,
        noise=noises,
        out=out / "sweep.jsonl",
    )
    common.publish(out / "accuracy", rjax.report.wide(table))


if __name__ == "__main__":
    main()

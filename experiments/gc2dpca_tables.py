"""GC2DPCA's Tables 1 to 6: 1-NN accuracy with occluded training images.

For FERET pass --train 3 and --size 30 (40%) or 45 (60%).
"""

from functools import partial

import rjax
from experiments import common


def main() -> None:
    parser = common.arguments(__doc__, seeds=5)
    parser.add_argument("--occluded", type=float, default=0.4, help="the share of images")
    parser.add_argument("--size", type=int, help="the block's side")
    parser.add_argument("--train", type=int, default=5, help="training images of each person")
    parser.add_argument("--repair", action="store_true", help="add a column that the paper lacks")
    options = parser.parse_args()
    out, faces = common.folder(options, __file__), rjax.load_data(options.data)
    methods = common.RIVALS | {"GC2DPCA": (rjax.gc2dpca, {"s": common.EXPONENTS})}
    if options.repair:
        methods["GC2DPCA s=1"] = (rjax.gc2dpca, {"repair": True})
    size = options.size or common.patch(faces.data, options.occluded)
    name = f"occluded{round(100 * options.occluded)}"
    table = rjax.sweep(
        faces.data,
        faces.labels,
        methods=methods,
        k=common.sizes(faces.data, [10, 20, 30, 40, 50]),
        seeds=options.seeds,
        train_per_class=options.train,
        noise=partial(rjax.noise.occlude, fraction=options.occluded, size=size),
        out=out / f"{name}.jsonl",
    )
    common.publish(out / name, rjax.report.wide(table))
    tests = rjax.report.paired_tests(table, against="GC2DPCA s=1")
    (out / f"{name}-tests.csv").write_text(rjax.report.to_csv(tests), "utf-8")


if __name__ == "__main__":
    main()

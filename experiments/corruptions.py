"""Which method suits which corruption: the error on clean held-out images, per cent above the best
that the family can do, which is its plain method trained on clean images.
"""

from functools import partial

import rjax
from experiments import common
from rjax import noise
from rjax.core.contract import traits


def main() -> None:
    options = common.arguments(__doc__, seeds=5).parse_args()
    out, faces = common.folder(options, __file__), rjax.load_data(options.data)
    size = common.patch(faces.data, 0.4)
    noises = {
        "clean": None,
        "speckle blocks": common.noises(faces.data)["60% occluded"],
        "black blocks": partial(noise.occlude, fraction=0.4, size=size, kind="black"),
        "salt and pepper": noise.salt_and_pepper,
        "noise images": partial(noise.add_dummies, fraction=0.2, kind="uniform"),
    }
    methods = dict(rjax.METHODS)
    methods |= {f"{name} after repair": (name, {"repair": True}) for name in ("pca2d", "pca")}
    table = rjax.sweep(
        faces.data,
        faces.labels,
        methods=methods,
        k=common.sizes(faces.data, [20]),
        seeds=options.seeds,
        train_per_class=5,
        noise=noises,
        out=out / "sweep.jsonl",
    )
    errors = table.pivot_table("test_arce", "method", "noise", sort=False)
    on_images = [traits(rjax.METHODS[name.split()[0]]).takes == "images" for name in errors.index]
    best = [errors.clean["pca2d" if flag else "pca"] for flag in on_images]
    excess = 100 * (errors.div(best, axis=0) - 1)
    common.publish(out / "excess", excess.round(1).reset_index())


if __name__ == "__main__":
    main()

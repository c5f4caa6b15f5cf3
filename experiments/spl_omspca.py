"""SPL-OMSPCA's comparison: 1-NN accuracy on one of its six data sets, with its corruption.

The paper's training sizes and numbers of components were not available; these are our choice.
"""

from functools import partial

import jax
import numpy as np

import rjax
from experiments import common

PROTOCOLS = ("umist", "jaffe", "ar", "bioid", "coil20", "mnist")


def main() -> None:
    parser = common.arguments(__doc__, seeds=20)
    parser.add_argument("--protocol", choices=PROTOCOLS, required=True)
    parser.add_argument("--train", type=int, help="of each class; by default 10, or half")
    options = parser.parse_args()
    out, dataset = common.folder(options, __file__), rjax.load_data(options.data)
    images, labels = dataset.data, dataset.labels
    if options.protocol == "mnist":  # 100 of each digit
        chosen = np.concatenate([np.flatnonzero(labels == c)[:100] for c in np.unique(labels)])
        images, labels = images[chosen], labels[chosen]
    elif max(images.shape[1:]) > 32:
        images = jax.image.resize(images, (len(images), 32, 32), "linear")
    block = partial(rjax.noise.occlude, size=min(13, *images.shape[1:]))
    noises = {"umist": partial(block, fraction=1.0), "jaffe": partial(block, fraction=0.5)}
    table = rjax.sweep(
        images,
        labels,
        methods=["pca", "spca", "omrpca", "jspca", "spl_omspca"],
        k=[10, 30],
        seeds=options.seeds,
        train_per_class=options.train or min(10, np.unique_counts(labels).counts.min() // 2),
        noise=noises.get(options.protocol, partial(rjax.noise.salt_and_pepper, density=0.1)),
        noise_on="all",
        out=out / f"{options.protocol}.jsonl",
    )
    common.publish(out / options.protocol, rjax.report.wide(table))
    common.publish(out / f"{options.protocol}-tests", rjax.report.paired_tests(table, "spl_omspca"))


if __name__ == "__main__":
    main()

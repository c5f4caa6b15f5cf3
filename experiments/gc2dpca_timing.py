"""GC2DPCA's Table 8: milliseconds for k = 10 on 20 to 100 images, 60% of them occluded."""

from functools import partial

import pandas as pd

import rjax
from experiments import common


def main() -> None:
    options = common.arguments(__doc__, seeds=1).parse_args()
    images, rows = rjax.load_data(options.data).data, []
    for n in range(20, min(100, len(images)) + 1, 20):
        for seed in range(options.seeds):
            noisy, _ = common.corrupt(common.noises(images)["60% occluded"], seed, images[:n])
            methods = common.RIVALS | {"GC2DPCA": rjax.gc2dpca}
            times = {name: common.seconds(partial(f, noisy, 10), 7) for name, f in methods.items()}
            rows.append({"images": n} | {name: 1000 * time for name, time in times.items()})
    table = pd.DataFrame(rows).groupby("images").median().round(1).reset_index()
    common.publish(common.folder(options, __file__) / "table8", table)


if __name__ == "__main__":
    main()

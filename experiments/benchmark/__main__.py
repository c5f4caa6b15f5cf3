"""Time every feature beside its peer, and print the manual's table."""

import argparse
import os
import platform
import re
import tempfile
import warnings
from pathlib import Path

import jax
import pandas as pd

from experiments.benchmark import features, methods
from experiments.benchmark.inputs import inputs
from experiments.benchmark.timing import measure

# What runs by default, as patterns for "input/feature". All of it would take about an hour.
_DEFAULT = [
    "usual/(?!nuclear)",  # its peer takes minutes
    r"tenfold/(gc2dpca|pca2d|angle_2dpca|fnorm_2dpca|omf_2dpca|pca|kpca|transform|stream)$",
    r"small/(?!rjax fit)",
    r"strips/(gc2dpca|\w*2d\w*|transform|stream)$",
    "digits/",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="the usual input, such as ORL")
    parser.add_argument("--only", default="|".join(_DEFAULT), help="a pattern for 'input/feature'")
    parser.add_argument("--out", type=Path, default=Path("results/benchmark.csv"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    jax.config.update("jax_enable_compilation_cache", False)  # or a first call would not be cold
    print(
        f"{jax.devices()[0].device_kind}, {os.cpu_count()} cores, jax {jax.__version__}, "
        f"Python {platform.python_version()}"
    )
    rows = []
    options.out.parent.mkdir(parents=True, exist_ok=True)
    wanted = re.findall(r"(\w+)/", options.only)
    for name, make in inputs(options.folder).items():
        if wanted and name not in wanted:
            continue
        with tempfile.TemporaryDirectory() as folder:
            given, scratch = make(), Path(folder)
            os.environ["JAX_COMPILATION_CACHE_DIR"] = folder  # so that a first command is cold
            for group in (methods.cases, features.cases):
                for case in group(given, scratch):
                    if re.search(options.only, f"{name}/{case.feature}"):
                        rows.append({"input": name, "feature": case.feature} | measure(case))
                        print(*map(_text, rows[-1].values()), sep=" | ", flush=True)
                        pd.DataFrame(rows).to_csv(options.out, index=False, float_format="%.5g")
    print("", *_table(pd.DataFrame(rows)), sep="\n")


def _text(value: object, digits: int = 4) -> str:
    if not isinstance(value, float):
        return str(value)
    return "" if pd.isna(value) else f"{float(f'{value:.{digits}g}'):g}"


def _table(rows: pd.DataFrame) -> list[str]:
    """A line for each feature: its times on its first input, then the speed-up on every input."""
    names = list(rows.input.unique())
    titles = ["feature", "first call, s", "warm, ms", "peer, ms", *names, "least quality"]
    lines = [titles, ["---"] * len(titles)]
    for feature, own in rows.groupby("feature", sort=False):
        first, speed_ups = own.iloc[0], own.set_index("input")["speed-up"].reindex(names)
        numbers = [first["cold s"], 1e3 * first["warm s"], 1e3 * first["peer s"], *speed_ups]
        lines.append([feature, *(_text(n, 2) for n in numbers), _text(own.quality.min(), 3)])
    return [f"| {' | '.join(line)} |" for line in lines]


if __name__ == "__main__":
    main()

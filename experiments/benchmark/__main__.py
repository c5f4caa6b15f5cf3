"""Time every feature beside its peer, and write the table."""

import argparse
import os
import platform
import re
import tempfile
import warnings
from pathlib import Path

import jax
import pandas as pd

import rjax
from experiments.benchmark import features, methods
from experiments.benchmark.inputs import inputs
from experiments.benchmark.timing import bandwidth, measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="the usual input, such as ORL")
    parser.add_argument("--only", default="", help="a pattern for 'input/feature/interface'")
    parser.add_argument("--out", type=Path, default=Path("results/benchmark.csv"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(
        f"{jax.devices()[0].device_kind}, {os.cpu_count()} cores, jax {jax.__version__}, "
        f"Python {platform.python_version()}; BLAS reads {bandwidth(2**24):.0f} GB/s of a 16 MB "
        f"matrix and {bandwidth(2**30):.0f} GB/s of a 1 GB one"
    )
    rows = []
    options.out.parent.mkdir(parents=True, exist_ok=True)
    for name, make in inputs(options.folder).items():
        with tempfile.TemporaryDirectory() as folder:
            given, scratch = make(), Path(folder)
            os.environ["JAX_COMPILATION_CACHE_DIR"] = folder  # so that a first command is cold
            groups = [methods.cases(given, scratch), features.cases(given, scratch)]
            groups += [methods.headline(given)] * (name in ("usual", "tenfold"))
            for case in (case for group in groups for case in group):
                if re.search(options.only, f"{name}/{case.feature}/{case.interface}"):
                    names = {"input": name, "feature": case.feature, "interface": case.interface}
                    rows.append(names | measure(case))
                    table = pd.DataFrame(rows)
                    lines = rjax.report.to_markdown(table).splitlines()
                    print(*lines[-1 if len(rows) > 1 else 0 :], sep="\n", flush=True)
                    table.to_csv(options.out, index=False, float_format="%.4g")


if __name__ == "__main__":
    main()

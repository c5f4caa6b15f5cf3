import numpy as np
import pandas as pd

from tests.cli.helpers import run
from tests.helpers import stack


def test_compare_writes_tables_and_plots(tmp_path):
    np.savez("x.npz", x=stack(), y=np.arange(40) % 4)
    output = run(
        "compare",
        "x.npz",
        "--methods",
        "pca2d,gc2dpca",
        "--s",
        "0.5,1",
        "-k",
        "2,3",
        "--seeds",
        2,
        "--noise",
        "occlude",
    )
    assert "gc2dpca s=0.5" in output
    assert len(pd.read_csv("comparison/rows.csv")) == 12
    assert {f"accuracy{end}" for end in (".md", ".tex", ".csv", ".png", "-tests.csv")} < {
        path.name for path in (tmp_path / "comparison").iterdir()
    }

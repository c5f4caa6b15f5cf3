"""Time the classic robust methods beside their packages: python -m experiments.benchmark.real DATA.

DATA is the folder of `experiments.robust_pca`. `robpca` is timed only if robpy is installed, which
needs an environment of its own, since it pins scikit-learn.
"""

import argparse
import importlib.util
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from pyrpca import rpca_pcp_ialm

import rjax
from experiments import robust_pca, tables
from experiments.benchmark.timing import Case, measure

_CSV_SHAPE = (240_000, 50)  # about 100 MB


def pursuit(name: str, x: np.ndarray) -> Case:
    """Beside pyrpca as it comes, in float64, and in our dtype and to our tolerance."""

    def theirs(x: np.ndarray, **options: Any) -> np.ndarray:
        return rpca_pcp_ialm(x.T, max(x.shape) ** -0.5, verbose=False, **options)[0].T

    single = x.astype(np.float32)
    peers = {"pyrpca": partial(theirs, x), "pyrpca, float32": partial(theirs, single, tol=5e-5)}

    def quality(low_rank: Any) -> float:
        return 1 / robust_pca.objective(np.asarray(low_rank, float), x)

    return Case(f"pcp, {name}", lambda: rjax.pcp(single).low_rank, peers, quality)


def robust_axes(folder: Path, name: str, k: int) -> Case:
    """Judged by the error on the rows that are known to be clean."""
    from robpy.pca import ROBPCA

    with np.load(folder / "tables" / f"{name}.npz") as arrays:
        table, clean = arrays["table"], arrays["table"][~arrays["outlier"]]

    def quality(basis: Any) -> float:
        rows, basis = clean - clean.mean(0), np.asarray(basis, float)
        return 1 / np.linalg.norm(rows - rows @ basis @ basis.T)

    peer = {"robpy": lambda: ROBPCA(n_components=k, random_seed=0).fit(table).components_}
    return Case(f"robpca, {name}", lambda: rjax.robpca(table, k).basis, peer, quality)


def gaps(folder: Path) -> Case:
    """Judged by the error in the hidden cells."""
    truth, table = tables.with_hidden_cells(folder / "tables")

    def quality(fill: np.ndarray) -> float:
        return np.nanmean(((fill - truth) / np.nanstd(truth, 0))[np.isnan(table)] ** 2) ** -0.5

    peer = {"IterativeImputer": lambda: tables.IterativeImputer().fit_transform(table)}
    return Case("repair, dposs", lambda: rjax.repair(table).data, peer, quality)


def cases(folder: Path, scratch: Path) -> Iterator[Case]:
    """Videos, spectra, a table with gaps, and a large file."""
    for name in ("highway", "escalator"):
        yield pursuit(name, robust_pca.grey_frames(folder / f"{name}.npz"))
    yield pursuit("500 × 500", robust_pca.planted_matrix()[1])
    if importlib.util.find_spec("robpy"):
        yield from (robust_axes(folder, name, k) for name, k in robust_pca.SPECTRA.items())
    yield gaps(folder)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=_CSV_SHAPE)).add_prefix("x")
    frame.to_csv(path := scratch / "table.csv", index=False, float_format="%.5f")
    peer = {"pandas": lambda: pd.read_csv(path).to_numpy()}
    yield Case("load a 100 MB CSV", lambda: rjax.load_data(path).data, peer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    warnings.simplefilter("ignore")
    jax.config.update("jax_enable_compilation_cache", False)  # or a first call would not be cold
    with tempfile.TemporaryDirectory() as scratch:
        rows = {case.feature: measure(case) for case in cases(folder, Path(scratch))}
    print(pd.DataFrame(rows).T.to_string(float_format="{:.4g}".format))


if __name__ == "__main__":
    main()

"""The figures of docs/tables.md: odd rows, wrong cells and gaps in real tables.

python -m experiments.tables FOLDER, where FOLDER holds odds_*.npz and the files of `_SPECTRA`
and dposs.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score, roc_auc_score

import rjax
from experiments import common

with warnings.catch_warnings(action="ignore"):  # from 1.10, scikit-learn needs no enabling
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

_SPECTRA = "glass_spectra", "octane"


def false_alarms(seeds: int) -> pd.DataFrame:
    """The percentage of rows flagged in clean tables."""
    rng = np.random.default_rng(1)
    kinds = {
        "normal, 1,000 × 1": lambda: rng.normal(size=(1000, 1)),
        "normal, 1,000 × 20": lambda: rng.normal(size=(1000, 20)),
        "normal, 40 × 100": lambda: rng.normal(size=(40, 100)),
        "normal, 100 × 1,000": lambda: rng.normal(size=(100, 1000)),
        "log-normal, 1,000 × 8": lambda: rng.lognormal(size=(1000, 8)),
        "Student's t(3), 1,000 × 8": lambda: rng.standard_t(3, (1000, 8)),
        "normal and yes/no, 1,000 × 8": lambda: np.c_[
            rng.normal(size=(1000, 5)), rng.random((1000, 3)) < [0.02, 0.05, 0.15]
        ],
    }
    rows = {}
    for kind, draw in kinds.items():
        tables = [draw() for _ in range(seeds)]
        rows[kind] = {
            f"false_alarms={share}": 100
            * np.mean([rjax.outliers(table, false_alarms=share).flagged for table in tables])
            for share in (0.01, 0.05)
        }
    return pd.DataFrame(rows).T


def odds(folder: Path) -> pd.DataFrame:
    """Labelled outliers among rows, beside an isolation forest's ranking."""
    rows = {}
    for path in sorted(folder.glob("odds_*.npz")):
        with np.load(path) as arrays:
            table, outlier = arrays["table"], arrays["outlier"]
        found, forest = rjax.outliers(table), IsolationForest(random_state=0).fit(table)
        rows[path.stem.removeprefix("odds_")] = {
            "AUROC": roc_auc_score(outlier, found.score),
            "forest's AUROC": roc_auc_score(outlier, -forest.score_samples(table)),
            "clean rows flagged": found.flagged[~outlier].mean(),
            "recall": found.flagged[outlier].mean(),
        }
    figures = pd.DataFrame(rows).T
    figures.loc["mean"] = figures.mean()
    return figures


def spectra(folder: Path, name: str) -> pd.Series:
    """A known cluster of outliers in a wide table."""
    with np.load(folder / f"{name}.npz") as arrays:
        flagged, outlier = rjax.outliers(arrays["table"]).flagged, arrays["outlier"]
    return pd.Series({"recall": flagged[outlier].mean(), "others": flagged[~outlier].mean()})


def moved_cells(folder: Path, share: float, signs: tuple[int, ...], seeds: int = 5) -> pd.Series:
    """Move cells of wbc's clean rows by 6 s.d.; the error left is their RMSE in s.d."""
    with np.load(folder / "odds_wbc.npz") as arrays:
        truth = arrays["table"][~arrays["outlier"]].astype(float)
    runs = []
    for rng in map(np.random.default_rng, range(seeds)):
        moved = rng.random(truth.shape) < share
        fixed = rjax.repair(truth + 6 * truth.std(0) * moved * rng.choice(signs, truth.shape))
        errors = ((fixed.data - truth) / truth.std(0))[moved]
        found = f1_score(moved.ravel(), fixed.mask.ravel())
        runs.append({"F": found, "error left": np.sqrt(np.mean(errors**2))})
    return pd.DataFrame(runs).mean()


def with_hidden_cells(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """dposs, and dposs with a tenth of its observed cells hidden too."""
    with np.load(folder / "dposs.npz") as arrays:
        truth = arrays["table"].astype(float)
    return truth, np.where(np.random.default_rng(0).random(truth.shape) < 0.1, np.nan, truth)


def hidden_cells(folder: Path) -> pd.DataFrame:
    """Errors in those cells, in standard deviations of their columns."""
    truth, table = with_hidden_cells(folder)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fills = {
            "rjax.repair": rjax.repair(table).data,
            "IterativeImputer": IterativeImputer().fit_transform(table),
            "column means": np.nanmean(table, 0),
        }
    rows = {}
    for name, fill in fills.items():
        errors = ((fill - truth) / np.nanstd(truth, 0))[np.isnan(table) & ~np.isnan(truth)]
        rows[name] = {"RMSE": np.sqrt(np.mean(errors**2)), "mean error": abs(errors).mean()}
    return pd.DataFrame(rows).T


def main() -> None:
    """Print and keep the tables."""
    options = common.arguments(__doc__, seeds=5).parse_args()
    out = common.folder(options, __file__)
    cells = {
        f"{share:.0%} {way}": moved_cells(options.data, share, signs, options.seeds)
        for share, way, signs in [
            (0.02, "either way", (-1, 1)),
            (0.05, "either way", (-1, 1)),
            (0.05, "upwards", (1,)),
        ]
    }
    clusters = {name: spectra(options.data, name) for name in _SPECTRA}
    for name, label, figures in [
        ("false_alarms", "clean table", false_alarms(options.seeds).round(1)),
        ("rows", "table", odds(options.data).round(3)),
        ("clusters", "spectra", pd.DataFrame(clusters).T.round(2)),
        ("cells", "cells moved", pd.DataFrame(cells).T.round(2)),
        ("gaps", "fill", hidden_cells(options.data).round(2)),
    ]:
        common.publish(out / name, figures.reset_index(names=label))


if __name__ == "__main__":
    main()

"""The figures of docs/methods/robust.md and docs/choosing.md: spectra, and a still camera's videos.

python -m experiments.robust_pca FOLDER, where FOLDER holds highway.npz, escalator.npz and, under
tables/, octane.npz and glass_spectra.npz.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from pyrpca import rpca_pcp_ialm
from scipy.linalg import subspace_angles

import rjax
from experiments import common

SPECTRA = {"octane": 2, "glass_spectra": 4}  # with their k


def spectra(folder: Path) -> pd.DataFrame:
    """How far each method's subspace lies from that of the clean rows, and what it flags."""
    rows = {}
    for name, k in SPECTRA.items():
        with np.load(folder / "tables" / f"{name}.npz") as arrays:
            table, outlier = arrays["table"], arrays["outlier"]
        clean = np.asarray(rjax.pca(table[~outlier], k).basis, float)
        for method in (rjax.pca, rjax.pca_l1, rjax.omrpca, rjax.robpca):
            model = method(table, k)
            flagged = np.asarray(rjax.distances(model, table).flagged)
            rows[name, method.__name__] = {
                "degrees": np.degrees(subspace_angles(np.asarray(model.basis, float), clean).max()),
                "outliers flagged": flagged[outlier].sum(),
                "others flagged": flagged[~outlier].sum(),
            }
    return pd.DataFrame(rows).T


def grey_frames(path: Path) -> np.ndarray:
    """A video with a frame in each row."""
    with np.load(path) as arrays:
        frames = arrays["images"].astype(float)
    return (frames.mean(3) if frames.ndim == 4 else frames).reshape(len(frames), -1)


def objective(low_rank: np.ndarray, x: np.ndarray) -> float:
    """The pursuit's objective, with all that `low_rank` leaves counted as the sparse part."""
    return np.linalg.norm(low_rank, "nuc") + abs(x - low_rank).sum() / max(x.shape) ** 0.5


def videos(folder: Path) -> pd.DataFrame:
    """The objective beside pyrpca's."""
    rows = {}
    for name in ("highway", "escalator"):
        x = grey_frames(folder / f"{name}.npz")
        parts, theirs = rjax.pcp(x), rpca_pcp_ialm(x.T, max(x.shape) ** -0.5, verbose=False)[0].T
        excess = objective(np.asarray(parts.low_rank, float), x) / objective(theirs, x) - 1
        rows[name] = {"steps": int(parts.info.iterations), "above pyrpca, %": 100 * excess}
    return pd.DataFrame(rows).T


def planted_matrix() -> tuple[np.ndarray, np.ndarray]:
    """A 500 × 500 matrix of rank 10, and the same with a tenth of its entries corrupted."""
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(500, 10)) @ rng.normal(size=(10, 500))
    return truth, truth + (rng.random(truth.shape) < 0.1) * rng.uniform(-50, 50, truth.shape)


def recovery() -> pd.DataFrame:
    """The relative error of the low-rank part, with some of the entries missing too."""
    (truth, x), rows = planted_matrix(), {}
    for share in (0, 0.2, 0.5):
        parts = rjax.pcp(x, mask=np.random.default_rng(1).random(x.shape) < share)
        error = np.linalg.norm(parts.low_rank - truth) / np.linalg.norm(truth)
        rows[f"{share:.0%} gaps"] = {"steps": int(parts.info.iterations), "error": f"{error:.0e}"}
    return pd.DataFrame(rows).T


def main() -> None:
    """Print and keep the three tables."""
    options = common.arguments(__doc__, seeds=1).parse_args()
    out = common.folder(options, __file__)
    common.publish(
        out / "spectra", spectra(options.data).round(1).reset_index(names=["data", "method"])
    )
    common.publish(out / "recovery", recovery().reset_index(names="matrix"))
    common.publish(out / "videos", videos(options.data).round(3).reset_index(names="video"))


if __name__ == "__main__":
    main()

"""Repair on real damage, beside the temporal median and the residual of a PCA.

DATA is a folder of .npz files, each with `images`, and with a `mask` of the damage where that is
known. If it has `scored`, only those pixels count.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter
from sklearn.metrics import f1_score, precision_recall_curve, roc_auc_score

import rjax
from experiments import common

PCA_RANK, BLUR = 10, 5  # the peers' score for an image is its greatest blurred error


def load(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as arrays:
        return dict(arrays)


def peer_errors(images: np.ndarray) -> dict[str, np.ndarray]:
    """Each pixel's squared error (n, h, w) under each peer."""
    rows = images.reshape(len(images), -1).astype(np.float32)
    centred = rows - rows.mean(0)
    rank = min(PCA_RANK, len(rows) // 4)
    mixes = np.linalg.eigh(centred @ centred.T)[1][:, len(rows) - rank :]
    residuals = {
        "temporal median": rows - np.median(rows, 0),
        "PCA residual": centred - mixes @ (mixes.T @ centred),
    }
    return {name: (r**2).reshape(*images.shape[:3], -1).mean(3) for name, r in residuals.items()}


def scored(data: dict[str, np.ndarray], pixels: np.ndarray) -> np.ndarray:
    return pixels[data["scored"]] if "scored" in data else pixels.ravel()


def ours(data: dict[str, np.ndarray], found: rjax.Outliers | rjax.Repair) -> dict[str, float]:
    truth, mask = scored(data, data["mask"]), scored(data, np.asarray(found.mask))
    row = {"mask F": f1_score(truth, mask), "mask recall": mask[truth].mean()}
    damaged = data["mask"].any((1, 2))
    if not damaged.all():
        row["AUROC"] = roc_auc_score(damaged, found.score)
        row["damaged flagged"] = found.flagged[damaged].sum()
        row["good flagged"] = found.flagged[~damaged].sum()
    return row


def theirs(data: dict[str, np.ndarray], errors: np.ndarray) -> dict[str, float]:
    """A peer has no cutoff, so it gets the one that suits the truth best."""
    precision, recall, _ = precision_recall_curve(scored(data, data["mask"]), scored(data, errors))
    measures = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    row = {"mask F": measures.max(), "mask recall": recall[measures.argmax()]}
    damaged = data["mask"].any((1, 2))
    if not damaged.all():
        row["AUROC"] = roc_auc_score(damaged, uniform_filter(errors, (1, BLUR, BLUR)).max((1, 2)))
    return row


def main() -> None:
    options = common.arguments(__doc__, seeds=1).parse_args()
    rows = []
    for path in sorted(options.data.glob("*.npz")):
        data = load(path)
        if "mask" not in data:
            continue
        results = {"rjax": ours(data, rjax.outliers(data["images"], progress=False))}
        good = np.flatnonzero(~data["mask"].any((1, 2)))
        if taught := good[: 3 * len(good) // 4].tolist():
            model = rjax.fit_repair(data["images"][taught], progress=False)
            rest = {key: np.delete(array, taught, 0) for key, array in data.items()}
            found = rjax.outliers(rest["images"], model=model, progress=False)
            results[f"rjax, reference of {len(taught)}"] = ours(rest, found)
        for name, errors in peer_errors(data["images"]).items():
            results[name] = theirs(data, errors)
        rows += [{"data": path.stem, "method": name} | row for name, row in results.items()]
    common.publish(common.folder(options, __file__) / "real", pd.DataFrame(rows).round(3))


if __name__ == "__main__":
    main()

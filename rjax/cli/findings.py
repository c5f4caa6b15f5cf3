"""What `outliers` and `repair` found, gathered chunk by chunk, as a table and as text."""

from typing import TYPE_CHECKING, NamedTuple

import click
import numpy as np
import pandas as pd

import rjax
from rjax.cli.reading import cell_name, listing
from rjax.io.dataset import Cells, Dataset
from rjax.restoration.results import Outliers, Repair

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ON_SHEET = 24
_PRINTED = 20  # flagged samples; the file lists all
_THUMBNAIL_SIDE = 256  # pixels, which is more than a panel of the sheet shows
_CAPTION_LETTERS = 26


class _Suspect(NamedTuple):
    score: float
    name: str
    image: np.ndarray
    residual: np.ndarray


def _titles(dataset: Dataset) -> np.ndarray:
    return np.array(dataset.columns or [f"column {j}" for j in range(dataset.data.shape[1])])


def _lines(dataset: Dataset, rows: np.ndarray | slice) -> dict[str, np.ndarray]:
    return {"line": dataset.source.rows[rows] + 1} if isinstance(dataset.source, Cells) else {}


class Ranking:
    """Each sample's score, with the wrong cells of a table's rows or the worst of the images."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._chunks: list[pd.DataFrame] = []
        self._worst: list[_Suspect] = []

    def add(self, samples: slice, values: np.ndarray, found: Outliers) -> None:
        """Take in the result for some of the samples."""
        names = self._dataset.names[samples]
        scores, masks = np.asarray(found.score, float), np.asarray(found.mask)
        rows = {"name": names, "score": scores.round(4), "flagged": found.flagged}
        if values.ndim == 2:
            titles = _titles(self._dataset)
            wrong = masks & ~np.isnan(values)
            rows |= _lines(self._dataset, samples)
            rows["cells"] = ["; ".join(titles[cells]) for cells in wrong]
        else:
            rows["pixels"] = masks.sum((1, 2))
            residuals = abs(np.asarray(found.residual))
            self._worst += [
                _Suspect(
                    scores[i],
                    click.format_filename(names[i]),
                    *_thumbnails(values[i], residuals[i]),
                )
                for i in np.argsort(-scores, stable=True)[:_ON_SHEET]
            ]
            self._worst = sorted(self._worst, key=lambda suspect: -suspect.score)[:_ON_SHEET]
        self._chunks.append(pd.DataFrame(rows))

    def table(self) -> pd.DataFrame:
        """A row for each sample, the worst first."""
        return pd.concat(self._chunks).sort_values("score", ascending=False, kind="stable")

    def summary(self) -> str:
        """The worst of the flagged samples, and their number."""
        table = self.table()
        flagged = table[table.flagged]
        lines = []
        for row in flagged.head(_PRINTED).to_dict("records"):
            line = f" (line {row['line']})" if "line" in row else ""
            cells = f", wrong: {listing(row['cells'].split('; '))}" if row.get("cells") else ""
            lines.append(f"{row['name']}{line}: score {row['score']:.2f}{cells}")
        if len(flagged) > _PRINTED:
            lines.append(f"and {len(flagged) - _PRINTED} more")
        return "\n".join([*lines, f"{len(flagged)} of {len(table)} samples flagged"])

    def contact_sheet(self) -> "Figure | None":
        """The worst images, each beside its residual. A table has none."""
        if not self._worst:
            return None
        scores, names, images, residuals = zip(*self._worst, strict=True)
        captions = [
            f"{name[-_CAPTION_LETTERS:]}\nscore {score:.1f}{', flagged' if score > 1 else ''}"
            for name, score in zip(names, scores, strict=True)
        ]
        return rjax.plots.suspects(np.stack(images), np.stack(residuals), captions)


def _thumbnails(image: np.ndarray, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both made small, the residual by each block's largest value so that no speck is lost."""
    step = max(1, max(image.shape[:2]) // _THUMBNAIL_SIDE)
    for axis in (0, 1):
        residual = np.fmax.reduceat(residual, np.arange(0, image.shape[axis], step), axis)
    return np.nan_to_num(image[::step, ::step].astype(float)), np.nan_to_num(residual)


class _Changes:
    def __init__(self, dataset: Dataset) -> None:
        self.renamed: dict[str, str] = {}  # files that had to change their format
        self._dataset = dataset
        self._chunks: list[pd.DataFrame] = []
        self._lost: list[str] = []

    def add(self, samples: slice, values: np.ndarray, fixed: Repair) -> None:
        """Take in the result for some of the samples."""
        names = np.array(self._dataset.names[samples], object)
        self._lost += names[np.asarray(fixed.lost)].tolist()
        new, mask = np.asarray(fixed.data), np.asarray(fixed.mask)
        self._chunks.append(self._rows(names, values, new, mask))

    def _rows(
        self, names: np.ndarray, old: np.ndarray, new: np.ndarray, mask: np.ndarray
    ) -> pd.DataFrame:
        raise NotImplementedError

    def table(self) -> pd.DataFrame:
        """A row for each change."""
        return pd.concat([chunk for chunk in self._chunks if len(chunk)] or self._chunks[:1])

    def _ending(self) -> list[str]:
        lost = f"{len(self._lost)} beyond repair, which keep their values: {listing(self._lost)}"
        return [lost] if self._lost else []


class ImageChanges(_Changes):
    """For each repaired image, how many pixels changed, and by how much as a root mean square."""

    def _rows(
        self, names: np.ndarray, old: np.ndarray, new: np.ndarray, mask: np.ndarray
    ) -> pd.DataFrame:
        changed = np.flatnonzero(mask.any((1, 2)))
        squares = (pd.Series((new[i][mask[i]] - old[i][mask[i]]).ravel()) ** 2 for i in changed)
        pixels = mask.sum((1, 2))[changed]
        rms = np.sqrt([square.mean() for square in squares])  # which passes over gaps
        return pd.DataFrame(
            {"name": names[changed], "pixels": pixels, "share": pixels / mask[0].size, "rms": rms}
        )

    def summary(self, verb: str) -> str:
        """A line for each changed image, and their number."""
        table, lines = self.table(), []
        for name, pixels, share, rms in table.itertuples(index=False):
            size = "that were gaps" if np.isnan(rms) else f"by {rms:.4g} (RMS)"
            twin = f", written as {self.renamed[name]}" if name in self.renamed else ""
            lines.append(f"{name}: {pixels:,} pixels ({share:.2%}) {size}{twin}")
        total = f"{verb} {len(table)} of {len(self._dataset.names)} pictures"
        return "\n".join([*lines, total, *self._ending()])


class CellChanges(_Changes):
    """Each repaired cell of a table, with its old value (NaN for a gap) and its new one."""

    def _rows(
        self, names: np.ndarray, old: np.ndarray, new: np.ndarray, mask: np.ndarray
    ) -> pd.DataFrame:
        rows, columns = np.nonzero(mask)
        return pd.DataFrame(
            {"name": names[rows], "column": _titles(self._dataset)[columns]}
            | {"old": old[mask], "new": new[mask]}
            | _lines(self._dataset, rows),
            pd.MultiIndex.from_arrays([rows, columns]),
        )

    def summary(self, verb: str) -> str:
        """A line for each wrong cell, and the numbers of wrong cells and of gaps."""
        table = self.table()
        wrong = table.dropna(subset="old")
        lines = [
            f"{cell_name(self._dataset, *cell)}: {old:.6g} -> {new:.6g}"
            for cell, old, new in zip(wrong.index, wrong.old, wrong.new, strict=True)
        ]
        rows = len(table.index.unique(0))
        total = f"{len(wrong)} wrong cells and {len(table) - len(wrong)} gaps"
        place = f"{rows} of {len(self._dataset.names)} rows"
        return "\n".join([*lines, f"{verb} {total} in {place}", *self._ending()])

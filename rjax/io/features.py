"""Writing features as they are computed, without holding them all."""

import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np

from rjax.core.errors import InputError
from rjax.io.dataset import Dataset
from rjax.io.files import replacing


def write_features(path: Path, lots: Iterable[np.ndarray], dataset: Dataset) -> None:
    """Write .npy, or .npz or .csv with the samples' names and labels, by the suffix of `path`."""
    writers = {".npy": _npy, ".npz": _npz, ".csv": _csv}
    if path.suffix.lower() not in writers:
        raise InputError(f"{path} must end in {', '.join(writers)}")
    with replacing(path) as temporary, temporary.open("wb") as file:
        writers[path.suffix.lower()](file, lots, dataset)


def _npy(file: IO[bytes], lots: Iterable[np.ndarray], dataset: Dataset) -> None:
    for number, lot in enumerate(lots):
        if number == 0:
            shape = (len(dataset.names), *lot.shape[1:])
            np.lib.format.write_array_header_1_0(
                file, {"descr": lot.dtype.str, "fortran_order": False, "shape": shape}
            )
        file.write(lot.tobytes())


def _npz(file: IO[bytes], lots: Iterable[np.ndarray], dataset: Dataset) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        with archive.open("features.npy", "w", force_zip64=True) as entry:
            _npy(entry, lots, dataset)
        for name, values in (("names", dataset.names), ("labels", dataset.labels)):
            if values is not None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, np.asarray(values), allow_pickle=False)


def _csv(file: IO[bytes], lots: Iterable[np.ndarray], dataset: Dataset) -> None:
    import pandas as pd

    from rjax.report import to_csv

    first = 0
    for lot in lots:
        rows, frame = (
            slice(first, first + len(lot)),
            pd.DataFrame(lot.reshape(len(lot), -1)).add_prefix("z"),
        )
        if dataset.labels is not None:
            frame.insert(0, "label", dataset.labels[rows])
        frame.insert(0, "name", dataset.names[rows])
        file.write(to_csv(frame, header=first == 0).encode(errors="surrogateescape"))
        first = rows.stop

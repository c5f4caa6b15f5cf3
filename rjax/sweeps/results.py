"""A sweep's result file: JSON lines that are only ever appended to.

After a header with the format version, a line holds either a run's plan, as the fingerprints of
its fits, or the rows of one fit. A line that an interruption cut short is passed over.
"""

import contextlib
import json
from pathlib import Path
from typing import Any

import pandas as pd

from rjax.core.errors import InputError
from rjax.io.files import PathLike, replacing

FORMAT_VERSION = 1
Row = dict[str, Any]
_LAST = ["converged", "error"]


class ResultFile:
    """The rows stored at `path`, by the fingerprint of their fit. With no path, nothing is."""

    def __init__(self, path: PathLike | None) -> None:
        self.path = None if path is None else Path(path)
        self.rows: dict[str, list[Row]] = {}
        self.plan: list[str] = []
        if self.path is not None and self.path.exists() and self.path.stat().st_size:
            self._read(self.path)
        elif self.path is not None:
            with replacing(self.path) as temporary:
                temporary.write_text(json.dumps({"rjax_sweep": FORMAT_VERSION}))

    def begin(self, plan: list[str]) -> None:
        """Record which fits make up this run."""
        self.plan = plan
        self._append({"plan": plan})

    def add(self, fit: str, rows: list[Row]) -> None:
        """Record one fit's rows."""
        self.rows[fit] = rows
        self._append({"fit": fit, "rows": rows})

    def has(self, fit: str) -> bool:
        """Whether a fit is stored, and did not fail."""
        return fit in self.rows and not any(row["error"] for row in self.rows[fit])

    def table(self, fits: list[str]) -> pd.DataFrame:
        """The rows of these fits: settings, then k and seed, then measures."""
        rows = [row for fit in fits for row in self.rows.get(fit, [])]
        settings = dict.fromkeys(name for row in rows for name in list(row)[: list(row).index("k")])
        columns = settings | dict.fromkeys(
            name for row in rows for name in row if name not in _LAST
        )
        return pd.DataFrame(rows, columns=[*columns, *_LAST])

    def _append(self, record: Row) -> None:
        if self.path is not None:
            with self.path.open("a") as file:
                file.write("\n" + json.dumps(record))

    def _read(self, path: Path) -> None:
        with path.open("rb") as file:
            try:
                version = json.loads(file.readline(100))["rjax_sweep"]
            except (ValueError, KeyError, TypeError):
                raise InputError(f"{path} exists and is not a sweep's result file") from None
            if version > FORMAT_VERSION:
                raise InputError(f"{path} has format version {version}: upgrade rjax to read it")
            for line in file:
                with contextlib.suppress(ValueError):
                    record = json.loads(line)
                    self.plan = record.get("plan", self.plan)
                    if "fit" in record:
                        self.rows[record["fit"]] = record["rows"]


def load_results(path: PathLike, *, every_run: bool = False) -> pd.DataFrame:
    """The table of the last sweep written to `path`, as far as it got, or of `every_run`."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"{path} does not exist")
    stored = ResultFile(path)
    return stored.table(list(stored.rows) if every_run else stored.plan)

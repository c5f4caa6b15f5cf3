"""A sweep's result file: JSON lines that are only ever appended to.

After a header with the format version, a line holds a run's plan, as the names of its fits, or the
rows of one fit, or those of one validation fit. A line that an interruption cut short is passed
over.
"""

import contextlib
import json
from pathlib import Path

import pandas as pd

from rjax.core.errors import InputError
from rjax.io.files import PathLike, replacing
from rjax.sweeps import columns
from rjax.sweeps.columns import Row

FORMAT_VERSION = 1
_HEADER_BYTES = 100


class ResultFile:
    """The rows stored at `path`, by the name of their fit. With no path, nothing is written."""

    def __init__(self, path: PathLike | None) -> None:
        self.path = None if path is None else Path(path)
        self.rows: dict[str, list[Row]] = {}
        self.validation_rows: dict[str, list[Row]] = {}
        self.plan: list[str] = []
        if self.path is not None and self.path.is_file() and self.path.stat().st_size:
            self._read(self.path)

    def begin(self, plan: list[str]) -> None:
        """Record which fits make up this run."""
        if self.path is not None and not (self.path.is_file() and self.path.stat().st_size):
            with replacing(self.path) as temporary:
                temporary.write_text(json.dumps({"rjax_sweep": FORMAT_VERSION}))
        self.plan = plan
        self._append({"plan": plan})

    def add(self, fit: str, rows: list[Row], *, validation: bool = False) -> None:
        """Record one fit's rows."""
        (self.validation_rows if validation else self.rows)[fit] = rows
        self._append({"validation" if validation else "fit": fit, "rows": rows})

    def has(self, fit: str) -> bool:
        """Whether a fit is stored, and did not fail."""
        rows = self.rows.get(fit) or self.validation_rows.get(fit)
        return rows is not None and not any(row["error"] for row in rows)

    def table(self, fits: list[str]) -> pd.DataFrame:
        """The rows of these fits."""
        rows = [row for fit in fits for row in self.rows.get(fit, [])]
        if not rows:
            return pd.DataFrame(
                columns=["method", "k", "seed", *columns.ALWAYS, *columns.STATUS[:2]]
            )
        table = pd.DataFrame(rows)
        return table[columns.in_order(table)]

    def _append(self, record: Row) -> None:
        if self.path is not None:
            with self.path.open("a") as file:
                file.write("\n" + json.dumps(record))

    def _read(self, path: Path) -> None:
        with path.open("rb") as file:
            try:
                version = json.loads(file.readline(_HEADER_BYTES))["rjax_sweep"]
            except (ValueError, KeyError, TypeError):
                raise InputError(f"{path} exists and is not a sweep's result file") from None
            if version > FORMAT_VERSION:
                raise InputError(f"{path} has format version {version}: upgrade rjax to read it")
            for line in file:
                with contextlib.suppress(ValueError):
                    record = json.loads(line)
                    self.plan = record.get("plan", self.plan)
                    if "fit" in record:
                        self.rows[record["fit"]] = [_migrated(row) for row in record["rows"]]
                    if "validation" in record:
                        self.validation_rows[record["validation"]] = record["rows"]


def _migrated(row: Row) -> Row:
    """Rows of rjax 0.1 told options from measures by their place, before k or after accuracy."""
    if "trial" in row:
        return row
    names = list(row)
    options = set(names[1 : names.index("k")]) - {"noise"}
    own = names[names.index("accuracy") + 1 : names.index("converged")]
    row = {columns.of_option(name) if name in options else name: row[name] for name in names}
    return row | ({"metrics": json.dumps(own)} if own else {})


def load_results(path: PathLike, *, every_run: bool = False) -> pd.DataFrame:
    """Read back the table that `sweep(..., out=path)` wrote, as far as it got.

    Args:
        path: The result file.
        every_run: Include the rows of earlier sweeps in this file, and not only the last one's.

    Returns:
        The table, as `sweep` returns it.

    Example:
        >>> import rjax
        >>> images = rjax.datasets.views(4, 5, 16).data
        >>> table = rjax.sweep(images, methods=["pca2d"], k=[2, 3], seeds=1, out="sweep.jsonl")
        >>> rjax.load_results("sweep.jsonl").k.tolist()
        [2, 3]
    """
    if not Path(path).is_file():
        raise FileNotFoundError(f"{path} does not exist")
    stored = ResultFile(path)
    return stored.table(list(stored.rows) if every_run else stored.plan)

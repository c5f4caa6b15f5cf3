"""The columns of a sweep's table, and which of them are settings.

A column's role follows from its name and from the table's cells, never from its position, so it
survives `pd.concat`, a CSV file and reordering. This file needs neither JAX nor pandas.
"""

import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# Settings that methods share. Any other setting is `method` or one of its options.
CONDITIONS = ("dataset", "noise", "k", "train_per_class", "train_fraction")
REPEATS = ("seed", "fold")
TRIAL = ("n_train", "n_test", "trial")
STATUS = ("converged", "error", "metrics")

ERRORS = ("arce", "test_arce", "clean_error", "test_clean_error")
ALWAYS = ("arce", "test_arce", "accuracy", *ERRORS[2:], "psnr", "test_psnr", "iterations")
ON_REQUEST = ("seconds", "angle", "cluster_accuracy", "nmi")
MEASURES = ALWAYS + ON_REQUEST
LOWER_IS_BETTER = (*ERRORS, "iterations", "seconds", "angle")

Row = dict[str, Any]

CHOSEN = "chosen_"  # before the name of an option that was chosen for each seed
CHOSEN_K = "chosen"  # the cell in column k where k was chosen too
RESERVED = frozenset(("method", "select", *CONDITIONS, *REPEATS, *TRIAL, *STATUS, *MEASURES))


def of_option(name: str) -> str:
    """The column of a method's option, which makes way for the table's own columns."""
    return f"option_{name}" if name in RESERVED or name.startswith(CHOSEN) else name


def measures(table: "pd.DataFrame") -> list[str]:
    """The columns that a fit produced: built-in measures, `metrics=` and chosen options."""
    listed = table["metrics"].dropna().unique() if "metrics" in table else []
    own = {name for cell in listed for name in json.loads(cell)}
    return [c for c in table.columns if c in MEASURES or c in own or str(c).startswith(CHOSEN)]


def settings(table: "pd.DataFrame") -> list[str]:
    """The columns that say what was run, apart from the seed and fold that repeat it."""
    others = {*measures(table), *REPEATS, *TRIAL, *STATUS}
    return [column for column in table.columns if column not in others]


def in_order(table: "pd.DataFrame") -> list[str]:
    """The table's columns as a sweep shows them: settings, then measures, then the status."""
    steps = ("repair", "select")
    options = [name for name in settings(table) if name not in (*CONDITIONS, *steps)]
    left = ("dataset", "method", *options, *steps, *CONDITIONS, *REPEATS)
    names = dict.fromkeys((*left, *MEASURES, *measures(table), *TRIAL, *STATUS))
    return [name for name in names if name in table]

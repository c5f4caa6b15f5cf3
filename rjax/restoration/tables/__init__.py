"""Gaps, wrong cells and odd rows in tables.

This package works in NumPy, in float64. The shapes of its work depend on where the gaps lie, and a
table is mostly examined once, so compiling would cost more than it saves.
"""

from rjax.restoration.tables.findings import examine, learn, takes
from rjax.restoration.tables.reference import TableReference

__all__ = ["TableReference", "examine", "learn", "takes"]

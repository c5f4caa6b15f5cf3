"""Keeping compiled programs within Linux's limit on a process's memory mappings.

On a CPU each program holds hundreds of them, and JAX keeps every program. After a hundred or so
fits of different methods, shapes or k, the next compilation would crash the process.
"""

from pathlib import Path

import jax

_HELD, _LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
_SAFE_SHARE = 0.6


def make_room() -> None:
    """Before a compilation: if the limit is near, drop the programs compiled so far."""
    if not _LIMIT.exists():
        return
    if _HELD.read_bytes().count(b"\n") > _SAFE_SHARE * int(_LIMIT.read_text()):
        jax.clear_caches()

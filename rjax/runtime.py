"""Settings of the whole process, which rjax changes only when it is asked to."""

from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache
from platformdirs import user_cache_path

from rjax.core import checks
from rjax.io.files import PathLike


def enable_cache(folder: PathLike | None = None, *, max_bytes: int = 2**30) -> Path:
    """Keep compiled programs on disk, so that a later process does not compile them again.

    This turns on JAX's persistent cache, which serves all JAX code in the process. Call it before
    the first fit.

    Args:
        folder: Where to keep them. By default `JAX_COMPILATION_CACHE_DIR` if that is set, and
            otherwise a folder in the user's cache directory.
        max_bytes: Past this size, the programs that were used longest ago are deleted.

    Returns:
        The folder.

    Example:
        >>> import rjax
        >>> rjax.enable_cache().is_dir()
        True
    """
    checks.count(max_bytes, "max_bytes")
    chosen = folder or jax.config.values["jax_compilation_cache_dir"]
    path = Path(chosen).expanduser() if chosen else user_cache_path("rjax") / "programs"
    path.mkdir(parents=True, exist_ok=True)
    # JAX cannot add to a bounded cache while an entry lacks its record of last use. A process
    # without a bound leaves such entries, and so does one that is killed.
    for entry in path.glob("*-cache"):
        entry.with_name(entry.name.removesuffix("cache") + "atime").touch()
    jax.config.update("jax_compilation_cache_dir", str(path))
    jax.config.update("jax_compilation_cache_max_size", max_bytes)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compilation_cache.reset_cache()  # JAX reads these settings once, at its first compilation
    return path

"""The command line. Commands import JAX only when they run, so that `--help` is instant."""

import atexit
import gc
import os
import warnings

import click

from rjax.cli.compare import compare
from rjax.cli.damage import outliers, repair
from rjax.cli.errors import Commands
from rjax.cli.models import fit, transform
from rjax.cli.studies import demo, explore


@click.group(cls=Commands, commands=[demo, fit, transform, outliers, repair, explore, compare])
@click.version_option(package_name="rjax")
def rjax() -> None:
    """PCA that survives corrupted data.

    DATA is a folder or zip of pictures, or a .mat, .npy, .npz, IDX, CSV or ARFF file.
    """


def main() -> None:
    """Run with this process's own settings, each of which the environment can override."""
    from platformdirs import user_cache_dir

    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{user_cache_dir('rjax')}/compiled")
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")  # or its idle threads starve XLA's
    warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
    # Collecting garbage while JAX is imported, and again at exit, only delays a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    rjax()

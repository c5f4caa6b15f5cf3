"""The command line. Commands import JAX only when they run, so that `--help` is instant."""

import atexit
import gc
import os
import signal
import sys
import warnings

import click

from rjax.cli.compare import compare
from rjax.cli.damage import outliers, reference, repair
from rjax.cli.errors import Commands
from rjax.cli.models import fit, transform
from rjax.cli.separate import separate
from rjax.cli.studies import demo, explore


@click.group(
    cls=Commands,
    commands=[demo, fit, transform, reference, outliers, repair, separate, explore, compare],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="rjax")
def rjax() -> None:
    """PCA that survives corrupted data.

    DATA is a folder or zip of pictures, a multi-page TIFF, a video, an array file (.npy, .npz,
    .mat, IDX) or a table (CSV, a spreadsheet, ARFF).
    """


def main() -> None:
    """Run with this process's own settings, each of which the environment can override."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")  # or its idle threads starve XLA's
    warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
    # Ending by an exception removes what is half written.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Collecting garbage while JAX is imported, and again at exit, only delays a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    rjax()

"""`sweep`: run every fit of a comparison, show progress, and keep the rows."""

from __future__ import annotations

import contextlib
import itertools
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence

import jax
import pandas as pd
from numpy.typing import ArrayLike
from tqdm import tqdm

from rjax.core import checks
from rjax.core.contract import ConvergenceWarning
from rjax.core.errors import InputError
from rjax.io.files import PathLike
from rjax.noise import Noise
from rjax.sweeps import columns, plan
from rjax.sweeps.data import Source, data_sets
from rjax.sweeps.extras import Extras, Metrics
from rjax.sweeps.plan import Digest, Fit, K, Method, Methods
from rjax.sweeps.results import ResultFile
from rjax.sweeps.running import Runner
from rjax.sweeps.selection import Choice, Selection
from rjax.sweeps.splits import Given, rules
from rjax.sweeps.trials import Draw, NoiseOn

_TRIAL_BYTES = 2**30  # of trials that are held at once
_COPIES_IN_TRIAL = 4  # of the data: before and after noise, and both again for the measures


def sweep(
    images: Source | Mapping[str, Source],
    labels: ArrayLike | None = None,
    *,
    methods: Methods,
    k: K | Iterable[K],
    seeds: int | Iterable[int] = 5,
    train_per_class: int | Sequence[int] | None = None,
    train_fraction: float | Sequence[float] | None = None,
    folds: int | None = None,
    split: Given | Mapping[str, Given] | None = None,
    noise: Noise | Mapping[str, Noise | None] | None = None,
    noise_on: NoiseOn = "train",
    select: str | None = None,
    select_k: bool = False,
    validation_folds: int = 3,
    metrics: Metrics | None = None,
    repair: bool | Sequence[bool] = False,
    batch_size: int | None = None,
    out: PathLike | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Fit every method, option value and k on the same splits and noise, and measure each fit.

    Pass at most one of `train_per_class`, `train_fraction`, `folds` and `split`. With none, all
    samples train.

    Args:
        images: Images (n, h, w), a table (n, d) or a `Dataset`. Or several by name, each of them
            one of those or a pair `(samples, labels)`.
        labels: One for each sample, for stratified splits and for accuracy.
        methods: `{name: f}` or `{name: (f, options)}`, or a list of such entries. A name from
            `METHODS` can stand for `f`, and so can "raw", whose features are the samples
            themselves. A list among the options holds values to try. The options `k` and `repair`
            replace the sweep's for that method.
        k: One number of components, or several. `two_sided` takes pairs.
        seeds: How many seeds, or which. A seed fixes the split, the noise and a method's key.
        train_per_class: Train on this many samples of each class, and test on the rest. A list
            holds several sizes.
        train_fraction: Train on this share of each class, rounded. A list holds several shares.
        folds: Use stratified cross-validation with this many folds.
        split: Indices `(train, test)`, a list of such pairs, or a scikit-learn splitter, or a dict
            of those by data set. A splitter with no `random_state` gets each seed.
        noise: `f(key, images) -> (noisy, corrupted)`, or a dict of them by name.
        noise_on: Whether the noise hits the "train" samples, the "test" samples or "all".
        select: A measure, such as "accuracy". Each method's options are then chosen by it, for
            each k and seed, on validation folds of the training samples.
        select_k: Choose k in the same way.
        validation_folds: How many folds `select` averages over.
        metrics: Further measures: a list of "seconds", "angle", "cluster_accuracy" and "nmi", or a
            dict that maps a column's name to `f(model, trial) -> number`, to a scikit-learn
            classifier, or to the same name for one of those four.
        repair: Repair the samples before each method. `[False, True]` tries both.
        batch_size: Fits in one vmapped call. By default what suits the device.
        out: A result file. Fits that it holds for the same data, options and code are not redone.
        progress: Show a progress bar.

    Returns:
        A row for each data set, method, option value, noise, k, training size, seed and fold, with
        its measures. A fit that failed leaves its message in `error`, and the others go on.

    Example:
        >>> import rjax
        >>> views = rjax.datasets.views(4, 5, 16)
        >>> methods = {"2DPCA": rjax.pca2d, "raw": "raw"}
        >>> table = rjax.sweep(views, methods=methods, k=[2, 4], seeds=3, train_per_class=3)
        >>> table.groupby("method").size().to_dict()
        {'2DPCA': 6, 'raw': 6}
    """
    checks.choice(noise_on, "noise_on", ("train", "test", "all"))
    if batch_size is not None:
        checks.count(batch_size, "batch_size")
    extras = Extras.of(metrics, select)
    selection = Selection.of(select, select_k, validation_folds, extras)
    digest = _digest(extras) if out is not None else _counter()
    entries = plan.methods_of(methods, k, repair, digest, timed=extras.timed)
    _require_distinct_columns(entries, extras)
    splitting, chosen_seeds = rules(train_per_class, train_fraction, folds, split), _seeds(seeds)
    draws = [
        draw
        for data in data_sets(images, labels)
        for draw in plan.draws_of(data, splitting, noise, noise_on, chosen_seeds, digest)
    ]
    tasks: list[Fit | Choice] = []
    for method in entries:
        if selection is not None and selection.applies_to(method):
            tasks += selection.choices(method, draws)
        else:
            tasks += plan.fits_of(method, draws)

    stored = ResultFile(out)
    study = _Study(tasks, selection, extras, stored)
    stored.begin([task.name for task in tasks])
    bar = tqdm(
        desc="sweep",
        total=study.size,
        initial=study.done,
        unit="fit",
        disable=not progress,
        delay=1,
    )
    with bar, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the table has a column for that
        for some in _held_at_once(draws, entries, selection):
            study.run(some, Runner(batch_size), bar)
    table = stored.table(stored.plan)
    if len(failed := table[table.error != ""]):
        first = f"{failed.method.iloc[0]}: {failed.error.iloc[0]}"
        warnings.warn(
            f"{len(failed)} of {len(table)} rows failed; the first is {first}", stacklevel=2
        )
    return table


class _Study:
    """The work that a result file still lacks."""

    def __init__(
        self,
        tasks: list[Fit | Choice],
        selection: Selection | None,
        extras: Extras,
        stored: ResultFile,
    ) -> None:
        self._selection, self._extras, self._stored = selection, extras, stored
        self._pending = [task for task in tasks if not stored.has(task.name)]
        self._tried: dict[tuple[int, str], list[Fit]] = {}
        for task in self._pending:
            if isinstance(task, Choice) and _owner(task) not in self._tried:
                assert selection is not None
                self._tried[_owner(task)] = selection.validation_fits(task.method, task.draw)
        tried = [fit for fits in self._tried.values() for fit in fits]
        self.size = len(tasks) + len(tried)
        self.done = len(tasks) - len(self._pending) + sum(stored.has(fit.name) for fit in tried)

    def run(self, draws: set[str], runner: Runner, bar: tqdm) -> None:
        """Carry out the fits on these draws, and store each as it ends."""

        def carry_out(fits: list[Fit], extras: Extras, validation: bool = False) -> None:
            with contextlib.closing(runner.run(fits, extras)) as finished:
                for fit, rows in finished:
                    self._stored.add(fit.name, rows, validation=validation)
                    bar.update()

        tasks = [task for task in self._pending if task.draw.name in draws]
        fits = [task for task in tasks if isinstance(task, Fit)]
        if self._selection is not None:
            tried = [f for (_, draw), some in self._tried.items() if draw in draws for f in some]
            missing = [fit for fit in tried if not self._stored.has(fit.name)]
            carry_out(missing, self._selection.extras, validation=True)
            for choice in (task for task in tasks if isinstance(task, Choice)):
                scored = self._tried[_owner(choice)], self._stored.validation_rows
                fit, failure = self._selection.choose(choice, *scored)
                if failure:
                    self._stored.add(fit.name, runner.unmeasured(fit, self._extras, failure))
                    bar.update()
                else:
                    fits.append(fit)
        carry_out(fits, self._extras)


def _owner(choice: Choice) -> tuple[int, str]:
    """Equal for the choices that share their validation fits: those of one method and draw."""
    return id(choice.method), choice.draw.name


def _digest(extras: Extras) -> Digest:
    """Names that hold across processes, for a result file."""
    from rjax.sweeps.fingerprint import fingerprint

    shared = fingerprint(extras, jax.config.values["jax_enable_x64"])
    return lambda *things: fingerprint(shared, *things)


def _counter() -> Digest:
    """Names that hold within one sweep, and cost nothing."""
    numbers = itertools.count()
    return lambda *_: str(next(numbers))


def _seeds(seeds: int | Iterable[int]) -> list[int]:
    is_count = not isinstance(seeds, Iterable) or getattr(seeds, "ndim", 1) == 0
    given = range(checks.count(seeds, "seeds")) if is_count else seeds
    listed = list(dict.fromkeys(checks.count(seed, "seeds", least=0) for seed in given))  # type: ignore[union-attr]
    if not listed:
        raise InputError("seeds must hold at least one value")
    return listed


def _require_distinct_columns(methods: list[Method], extras: Extras) -> None:
    variants = [variant for method in methods for variant in method.variants]
    options = {columns.of_option(name) for v in variants for name in (*v.options, *v.grid[0])}
    if both := options & extras.own.keys():
        raise InputError(f"an option and a metric cannot both be called {min(both)}")


def _held_at_once(
    draws: list[Draw], methods: list[Method], selection: Selection | None
) -> Iterator[set[str]]:
    """The draws' names in groups, each of one data set, whose trials fit in memory together."""
    trials = (1 + any(m.repair for m in methods)) * (1 + selection.folds if selection else 1)
    for _, of_data in itertools.groupby(draws, lambda draw: id(draw.data)):
        waiting = list(of_data)
        size = max(1, _TRIAL_BYTES // (trials * _COPIES_IN_TRIAL * waiting[0].data.samples.nbytes))
        for start in range(0, len(waiting), size):
            yield {draw.name for draw in waiting[start : start + size]}

"""`sweep`: run every fit of a comparison, show progress, and keep the rows."""

import warnings
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.typing import ArrayLike
from tqdm import tqdm

from rjax.core import checks
from rjax.core.contract import ConvergenceWarning, traits
from rjax.core.errors import InputError
from rjax.io.files import PathLike
from rjax.sweeps.fingerprint import fingerprint, own_code
from rjax.sweeps.plan import variants
from rjax.sweeps.results import ResultFile
from rjax.sweeps.running import Draw, Fit, Metric, rows_of, run
from rjax.sweeps.trials import MEASURES, Noise, Trial, after_repair, make_trial, splits

_COLUMNS = ("method", "noise", "k", "seed", "fold", "converged", "error", *MEASURES)
_TRIAL_BYTES = 2**30  # of trials kept for the next method


def sweep(
    images: ArrayLike,
    labels: Any = None,
    *,
    methods: Any,
    k: Any,
    seeds: Any = 5,
    train_per_class: int | None = None,
    folds: int | None = None,
    noise: Noise | Mapping[str, Noise | None] | None = None,
    noise_on: Literal["train", "all"] = "train",
    metrics: Mapping[str, Metric] | None = None,
    repair: bool | list[bool] = False,
    batch_size: int | None = None,
    out: PathLike | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Fit every method, option value and k on the same splits and noise, and measure each fit.

    Args:
        images: The samples: images, or rows of a table.
        labels: One per sample, for the split and for 1-NN accuracy.
        methods: `{name: f}` or `{name: (f, options)}`, or a list of names from `METHODS`. A list
            among the options holds values to try.
        k: One number of components, or several.
        seeds: How many seeds, or which. A seed fixes the split and the noise.
        train_per_class: Train on this many samples of each class, and test on the rest.
        folds: Or use stratified k-fold cross-validation. With neither, all samples train.
        noise: `f(key, images) -> (noisy, corrupted)`, or a dict of them by name.
        noise_on: Whether the noise hits the training samples or all.
        metrics: Further measures by name, each `f(model, trial) -> number`.
        repair: Repair the images before each method. It can also be one method's option.
        batch_size: Fits per vmapped call; by default what suits the device.
        out: A result file. Fits that it holds for the same data, options and code are not redone.
        progress: Show a progress bar.

    Returns:
        A row per method, option value, noise, k, seed and fold, with `arce`, `test_arce`,
        `accuracy`, `converged`, and the `error` of a fit that failed.
    """
    data = jnp.asarray(checks.floats(images, "images"))
    classes = None if labels is None else np.asarray(checks.classes(labels=(labels, len(data)))[0])
    _check_split(labels, len(data), train_per_class, folds)
    checks.choice(noise_on, "noise_on", ("train", "all"))
    ks = sorted({checks.count(value, "k") for value in np.atleast_1d(k).tolist()})
    seeds = range(checks.count(seeds, "seeds")) if np.ndim(seeds) == 0 else seeds
    seeds = list(dict.fromkeys(checks.count(seed, "seeds", least=0) for seed in seeds))
    if not ks or not seeds:
        raise InputError("k and seeds must each hold at least one value")
    if batch_size is not None:
        checks.count(batch_size, "batch_size")
    noises = dict(noise) if isinstance(noise, Mapping) else {"": noise}
    trainings = {seed: splits(classes, len(data), seed, train_per_class, folds) for seed in seeds}
    chosen = variants(methods, repair)
    named = {*(metrics or {}), *(name for v in chosen for name in (*v.options, *v.grid[0]))}
    if taken := named & set(_COLUMNS):
        raise InputError(f"an option or a metric cannot be called {', '.join(sorted(taken))}")

    @lru_cache(maxsize=max(2, _TRIAL_BYTES // (2 * data.nbytes)))
    def trial_at(draw: Draw, repaired: bool) -> Trial:
        if repaired:
            return after_repair(trial_at(draw, False), noise_on)
        key = jax.random.fold_in(jax.random.key(draw.seed), draw.fold)
        return make_trial(
            data, classes, trainings[draw.seed][draw.fold], noises[draw.noise], key, noise_on
        )

    draws = [
        Draw(name, seed, fold) for name in noises for seed in seeds for fold in range(folds or 1)
    ]
    shown = {"noise"} if isinstance(noise, Mapping) else set()
    shown |= {"fold"} if folds else set()
    shown |= {"repair"} if any(variant.repair for variant in chosen) else set()
    digest = fingerprint if out is not None else lambda *_: ""
    common = digest(own_code(), data, classes, train_per_class, folds, noise_on, metrics, shown)
    noise_digests = {name: digest(name, function) for name, function in noises.items()}
    fits = []
    for index, variant in enumerate(chosen):
        code = digest(common, variant._replace(grid=[]), traits(variant.function)) or str(index)
        for sizes in [ks] if traits(variant.function).nested else [[size] for size in ks]:
            for draw in draws:
                for numbers in variant.grid:
                    name = fingerprint(code, sizes, tuple(draw), noise_digests[draw.noise], numbers)
                    fits.append(Fit(name, variant, sizes, numbers, draw))

    stored = ResultFile(out)
    stored.begin(list(dict.fromkeys(fit.name for fit in fits)))
    pending = [fit for fit in fits if not stored.has(fit.name)]
    bar = tqdm(
        desc="sweep",
        total=len(fits),
        initial=len(fits) - len(pending),
        unit="fit",
        disable=not progress,
        delay=1,
    )
    with bar, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for fit, trial, outcome in run(pending, trial_at, batch_size):
            stored.add(fit.name, rows_of(fit, trial, outcome, metrics or {}, shown))
            bar.update()
    table = stored.table(stored.plan)
    if len(failed := table[table.error != ""]):
        first = f"{failed.method.iloc[0]}: {failed.error.iloc[0]}"
        warnings.warn(
            f"{len(failed)} of {len(table)} rows failed; the first is {first}", stacklevel=2
        )
    return table


def _check_split(labels: Any, n: int, train_per_class: int | None, folds: int | None) -> None:
    if train_per_class is not None and folds is not None:
        raise InputError("pass train_per_class or folds, not both")
    if folds is not None:
        checks.count(folds, "folds", least=2, most=n, limit="the number of samples")
    if train_per_class is not None:
        if labels is None:
            raise InputError("train_per_class needs labels")
        names, sizes = np.unique(labels, return_counts=True)
        smallest = f"class {names[sizes.argmin()]} has {sizes.min()}; some must be left to test"
        checks.count(
            train_per_class,
            "train_per_class",
            most=min(sizes.min(), sizes.max() - 1),
            limit=smallest,
        )

"""Choosing options, and k, by cross-validation within a trial's training samples."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rjax.core import checks
from rjax.core.errors import InputError
from rjax.sweeps import columns
from rjax.sweeps.columns import Row
from rjax.sweeps.extras import Classifier, Extras
from rjax.sweeps.plan import Fit, K, Method, fits_of, k_cell, name_of
from rjax.sweeps.splits import validation_splits
from rjax.sweeps.trials import Draw

# The validation samples stand where the test samples would.
_HELD_OUT = {name: f"test_{name}" for name in ("arce", "clean_error", "psnr")}


class Choice(NamedTuple):
    """One row of the table, whose options are still to be chosen among those for `sizes`."""

    name: str
    method: Method
    sizes: list[K]
    draw: Draw


class Selection(NamedTuple):
    """How a sweep chooses.

    Attributes:
        measure: The measure that the user named.
        column: The column of a validation row that holds it.
        of_k: Whether k is chosen too.
        folds: The number of validation folds.
        extras: What must be measured on request for it.
    """

    measure: str
    column: str
    of_k: bool
    folds: int
    extras: Extras

    @classmethod
    def of(cls, select: str | None, of_k: bool, folds: int, extras: Extras) -> "Selection | None":
        """Check the sweep's arguments."""
        if select is None:
            if of_k:
                raise InputError("select_k needs a measure to choose by", select="accuracy")
            return None
        checks.choice(select, "select", [*columns.MEASURES, *extras.own])
        column = select if select in extras.own else _HELD_OUT.get(select, select)
        folds = checks.count(folds, "validation_folds", least=2)
        return cls(select, column, bool(of_k), folds, extras.only(column))

    def applies_to(self, method: Method) -> bool:
        """Whether a method has anything to choose."""
        return bool(method.varied) or self.of_k

    def choices(self, method: Method, draws: list[Draw]) -> list[Choice]:
        """A method's rows, in the order of the table."""
        options = [(variant.name, variant.cells, variant.grid) for variant in method.variants]
        name = name_of(self.measure, self.of_k, self.folds, method.cells, options)
        groups = [method.sizes] if self.of_k else [[k] for k in method.sizes]
        return [
            Choice(name_of(name, sizes, draw.name), method, sizes, draw)
            for sizes in groups
            for draw in draws
        ]

    def validation_fits(self, method: Method, draw: Draw) -> list[Fit]:
        """Every candidate on every validation fold. These draws hold no test sample."""
        if not method.varied and (len(method.sizes) == 1 or method.variants[0].function is None):
            return []
        train, classes = draw.split.train, draw.data.classes
        classes = None if classes is None else classes[train]
        self._require_enough(classes, len(train))
        inner = [
            draw._replace(name=name_of(draw.name, self.column, self.folds, i), validation=split)
            for i, split in enumerate(validation_splits(classes, len(train), self.folds, draw.seed))
        ]
        return fits_of(method, inner)

    def choose(
        self, choice: Choice, tried: list[Fit], rows: Mapping[str, list[Row]]
    ) -> tuple[Fit, str]:
        """The fit of the best candidate, or else of the first with the reason why none is best.

        A candidate that failed on any fold is out. Of equal ones the first wins, by smallest k.
        """
        scores: dict[tuple[Any, ...], list[float]] = {}
        candidates: dict[tuple[Any, ...], tuple[Fit, K]] = {}
        failure = f"{self.measure} is undefined on the validation samples"
        for fit in tried:
            for k, row in zip(fit.sizes, rows[fit.name], strict=True):
                if k in choice.sizes:
                    key = (choice.sizes.index(k), fit.variant.name, *fit.numbers.values())
                    candidates[key], failure = (fit, k), row["error"] or failure
                    scores.setdefault(key, []).append(np.nan if row["error"] else row[self.column])
        sign = -1 if self.column in columns.LOWER_IS_BETTER else 1
        keys = sorted(scores, key=lambda key: key[0])
        means = np.array([sign * np.mean(scores[key]) for key in keys])
        if not np.isnan(means).all():
            return self._final(choice, *candidates[keys[_first_best(means)]]), ""
        first = fits_of(choice.method, [choice.draw])[0]
        if not tried:
            return self._final(choice, first, choice.sizes[0]), ""
        return self._final(choice, first, None), f"nothing could be selected: {failure}"

    def _final(self, choice: Choice, fit: Fit, k: K | None) -> Fit:
        """The fit on all training samples. With no `k`, its row names nothing as chosen."""
        varied = {columns.of_option(name): name for name in choice.method.varied}
        cells = {name: cell for name, cell in fit.cells.items() if name not in varied}
        cells |= {"select": self.measure} | ({"k": columns.CHOSEN_K} if self.of_k else {})
        if k is not None:
            cells |= {columns.CHOSEN + name: fit.cells[shown] for shown, name in varied.items()}
            if self.of_k and fit.variant.function is not None:
                cells[columns.CHOSEN + "k"] = k_cell(k)
        sizes = [k or choice.sizes[0]]
        return fit._replace(name=choice.name, sizes=sizes, draw=choice.draw, cells=cells)

    def _require_enough(self, classes: np.ndarray | None, n: int) -> None:
        if n < 2:
            raise InputError("select needs at least two training samples")
        classifier = isinstance(self.extras.own.get(self.column), Classifier)
        if classifier or self.column in ("accuracy", "cluster_accuracy", "nmi"):
            if classes is None:
                raise InputError(f"select={self.measure!r} needs labels; else", select="test_arce")
            if np.bincount(classes).max() < 2:
                raise InputError(
                    f"select={self.measure!r} needs two training samples of a class; else",
                    select="test_arce",
                )


def _first_best(means: np.ndarray) -> int:
    """The first of the greatest. Equal counts of right answers can differ by rounding."""
    return int(np.argmax(np.isclose(means, np.nanmax(means), rtol=1e-12, atol=0)))

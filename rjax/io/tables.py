"""From a table's cells to samples: the header, the decimal mark, the labels and the names."""

import contextlib
import re

import numpy as np
import pandas as pd

from rjax.io.dataset import LABEL_NAMES, Dataset

_NUMBER = r"[-+]?+(?:\d|[.,]\d)[\d.,]*+(?:[eE][-+]?\d++)?+"
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:\{}\d{{3}})+"
_INDEX_NAMES = {"", "id", "index", "name", "no", "#", "unnamed: 0"}


def interpret(
    cells: pd.DataFrame, labels: str | int | bool | None, header: bool | None, decimal: str | None
) -> Dataset:
    """Samples in float64. Anything that could be read in two ways raises, naming its option."""
    numeric = pd.DataFrame(np.transpose([*map(_numeric, cells.to_numpy().T)]), cells.index)
    body = numeric.iloc[1:] if len(cells) > 1 else numeric
    numbers = list(cells.columns[body.mean() >= 0.5])
    if header is None:
        header = _has_header(cells.iloc[0], numeric.iloc[0][numbers])
    titles = [cell.lower() for cell in cells.iloc[0]] if header else None
    cells, numeric = cells.iloc[int(header) :], numeric.iloc[int(header) :]
    if cells.empty or not numbers:
        raise ValueError("the table has no rows of numbers")

    label = _label_column(cells, numbers, titles, labels)
    name = _name_column(cells, numbers, titles, label)
    features = [column for column in cells if column not in (label, name)]
    if labels is False:
        features = [column for column in features if column in numbers]
    for row, column in np.argwhere(~numeric[features].to_numpy())[:1]:
        raise ValueError(
            f"line {cells.index[row]}, column {features[column] + 1}: "
            f"{cells[features].iat[row, column]!r} is not a number"
        )
    data, classes = (
        _values(cells[features], decimal),
        None if label is None else _classes(cells[label]),
    )
    return (
        Dataset.numbered(data, classes)
        if name is None
        else Dataset(data, classes, list(cells[name]))
    )


def _numeric(column: np.ndarray) -> np.ndarray:
    usual = re.fullmatch(rf"(?:{_NUMBER}\0)*+", "\0".join(column[1:]) + "\0")
    numeric = np.ones(len(column), bool)
    doubtful = slice(1 if usual else None)
    numeric[doubtful] = [re.fullmatch(_NUMBER, cell) is not None for cell in column[doubtful]]
    return numeric


def _has_header(first: pd.Series, numeric: pd.Series) -> bool:
    counting = len(first) > 2 and [cell for cell in first if cell] == [
        str(i) for i in range(sum(first != ""))
    ]
    if not numeric.any() or counting or {cell.lower() for cell in first} & (LABEL_NAMES - {"y"}):
        return True
    if not numeric.all():
        odd = first[numeric.idxmin()]
        raise ValueError(
            f"line {first.name} mixes {odd!r} with numbers: mend it, or pass header=True"
        )
    return False


def _label_column(
    cells: pd.DataFrame,
    numbers: list[int],
    titles: list[str] | None,
    given: str | int | bool | None,
) -> int | None:
    width = cells.shape[1]
    if given is False:
        return None
    if titles and str(given).lower() in titles and isinstance(given, str):
        return titles.index(given.lower())
    if given is not None:
        if not re.fullmatch(r"-?\d+", str(given)) or not -width <= int(given) < width:
            raise ValueError(
                f"labels={given!r} is neither a column's title nor its index from 0 to {width - 1}"
            )
        return int(given) % width

    def repeats(column: int) -> bool:
        values = set(cells[column].to_numpy())
        whole = all(re.fullmatch(r"[-+]?\d+([.,]0+(e\+00)?)?", value) for value in values)
        return whole and 2 <= len(values) <= max(2, len(cells) / 3)

    titled = [
        c for c in cells if titles and titles[c] in LABEL_NAMES and (titles[c] != "y" or repeats(c))
    ]
    words = [c for c in cells if c not in numbers and not cells[c].is_unique]
    choices = titled or words
    if not choices and (repeats(0) or repeats(width - 1)):
        choices = [
            column
            for column in numbers
            if repeats(column) and (column in (0, width - 1) or cells[column].nunique() <= 10)
        ]
    if len(choices) > 1:
        shown = ", ".join(f"{column} ({cells[column].iloc[0]!r})" for column in choices[:8])
        raise ValueError(
            f"the labels could be in any of the columns {shown}, which hold text or few values: "
            "pass labels=INDEX or labels=TITLE, or labels=False if there are none"
        )
    return choices[0] if choices else None


def _name_column(
    cells: pd.DataFrame, numbers: list[int], titles: list[str] | None, label: int | None
) -> int | None:
    for column in cells:
        index = column == 0 and titles is not None and titles[0] in _INDEX_NAMES
        if column != label and (index or column not in numbers) and cells[column].is_unique:
            return column
    return None


def _classes(column: pd.Series) -> np.ndarray:
    if (column == "").any():
        raise ValueError(f"line {(column == '').idxmax()} has no label")
    values = pd.to_numeric(column.str.replace(",", "."), errors="coerce")
    return values.to_numpy(int) if (values % 1 == 0).all() else column.to_numpy(str)


def _values(cells: pd.DataFrame, decimal: str | None) -> np.ndarray:
    text = "\n".join(cells.to_numpy().ravel())  # one search or replacement then serves all cells

    def first(pattern: str) -> str | None:
        if not (found := re.search(f"^{pattern}$", text, re.MULTILINE)):
            return None
        row, column = divmod(text.count("\n", 0, found.start()), cells.shape[1])
        return f"line {cells.index[row]}, column {cells.columns[column] + 1}: {found[0]!r}"

    def ends_in(mark: str) -> bool:  # somewhere that it cannot be grouping thousands
        return first(rf"(?!{_GROUPED.format(mark)}$).*\{mark}[^.,\n]*") is not None

    if decimal is None:
        decimal = "." if "," not in text or ends_in(".") else "," if ends_in(",") else None
    if decimal is None:
        raise ValueError(f"{first('.*,.*')} has two readings; pass decimal=',' or decimal='.'")
    if decimal not in (".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    group = "," if decimal == "." else "."
    stray = rf"(?!{_GROUPED.format(group)}(?:\{decimal}\d*)?$).*\{group}.*"
    if group not in text or not first(stray):
        with contextlib.suppress(ValueError):
            plain = text.replace(group, "").replace(decimal, ".")
            return np.array(plain.split("\n"), float).reshape(cells.shape)
    cell = first(stray) or first(rf".*\{decimal}.*\{decimal}.*")
    raise ValueError(f"{cell} is not a number with decimal={decimal!r}")

"""Tables as Markdown, LaTeX and CSV, in which text stays text."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

_MATHEMATICS = re.compile(r"(\$[^$]+\$)")
_LATEX = str.maketrans(
    {c: "\\" + c for c in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r'\texttt{"}',
        "[": "{[}",  # after a row's end, these two would be its arguments
        "*": "{*}",
        "±": r"$\pm$",
    }
)


class Cell(NamedTuple):
    """A table's entry, with its significance mark."""

    text: str
    bold: bool = False
    mark: str = ""


@dataclass(frozen=True)
class PaperTable:
    """What `paper_table` makes. It shows itself in a notebook, and prints as Markdown.

    Attributes:
        header: One or more rows of headings.
        body: Rows of cells, each with its `text`, whether it is `bold`, and its `mark`.
        label_columns: How many columns on the left name the rows.
        caption: What the cells and marks mean, as plain text.

    Example:
        >>> import pandas as pd, rjax
        >>> table = pd.DataFrame({"method": ["a", "b"], "k": 5, "accuracy": [0.8, 0.9]})
        >>> rjax.report.paper_table(table).caption
        'Accuracy in per cent (k = 5). The best is in bold.'
    """

    header: list[list[str]]
    body: list[list[Cell]]
    label_columns: int
    caption: str = ""

    def __repr__(self) -> str:
        return f"{to_markdown(self)}\n{_as_markdown(self.caption, False)}"

    def _repr_markdown_(self) -> str:
        return repr(self)


def to_markdown(frame: pd.DataFrame | PaperTable, *, math: bool = False) -> str:
    """Write a table as Markdown.

    Args:
        frame: Any data frame, or what `paper_table` made.
        math: Keep what stands between dollar signs as mathematics. Otherwise all text is escaped.

    Returns:
        The table's lines.

    Example:
        >>> import pandas as pd, rjax
        >>> print(rjax.report.to_markdown(pd.DataFrame({"method": ["PCA"], "p": [0.031254]})))
        | method | p |
        | --- | --- |
        | PCA | 0.03125 |
    """
    table = _as_table(frame)

    def entry(cell: Cell) -> str:
        text = _as_markdown(cell.text, math)
        return (f"**{text}**" if cell.bold else text) + (f" {cell.mark}" if cell.mark else "")

    head = [Cell(", ".join(filter(None, parts))) for parts in zip(*table.header, strict=True)]
    rows = [head, [Cell("---")] * len(head), *table.body]
    return "".join(f"| {' | '.join(map(entry, row))} |\n" for row in rows)


def to_latex(
    frame: pd.DataFrame | PaperTable,
    *,
    math: bool = False,
    caption: str | None = None,
    booktabs: bool = False,
) -> str:
    r"""Write a table as LaTeX that needs no package.

    Accents, Greek letters and mathematical symbols become LaTeX's commands. Other scripts are left
    as they are, for XeLaTeX or LuaLaTeX.

    Args:
        frame: Any data frame, or what `paper_table` made.
        math: Keep what stands between dollar signs as mathematics. Otherwise all text is escaped.
        caption: Put the table in a float with this caption, such as a paper table's own.
        booktabs: Use the rules of the package booktabs.

    Returns:
        A `tabular`, in a `table` if it has a caption.

    Example:
        >>> import pandas as pd, rjax
        >>> frame = pd.DataFrame({"loss": [r"$\ell_1$"], "noise": ["5%"]})
        >>> print(rjax.report.to_latex(frame, math=True))
        \begin{tabular}{lr}
        \hline
        loss & noise \\
        \hline
        $\ell_1$ & 5\% \\
        \hline
        \end{tabular}
    """
    table = _as_table(frame)
    labels, width = table.label_columns, len(table.header[0])
    rules = (r"\toprule", r"\midrule", r"\bottomrule") if booktabs else (r"\hline",) * 3
    top, middle, bottom = rules

    def entry(cell: Cell) -> str:
        text = _as_latex(cell.text, math)
        mark = rf"\rlap{{\textsuperscript{{{_as_latex(cell.mark, False)}}}}}" if cell.mark else ""
        return (rf"\textbf{{{text}}}" if cell.bold else text) + mark

    def line(entries: list[str]) -> str:
        return " & ".join(entries) + r" \\"

    lines = [rf"\begin{{tabular}}{{{'l' * labels + 'r' * (width - labels)}}}", top]
    for depth in range(1, len(table.header)):
        runs = itertools.groupby(zip(*table.header[:depth], strict=True))
        spans = [(len(list(run)), _as_latex(headings[-1], math)) for headings, run in runs]
        lines.append(line([rf"\multicolumn{{{n}}}{{c}}{{{text}}}" for n, text in spans]))
    lines += [line([_as_latex(text, math) for text in table.header[-1]]), middle]
    # With several label columns, the first one's values head blocks of rows.
    for number, (_, block) in enumerate(
        itertools.groupby(table.body, lambda row: labels > 1 and row[0])
    ):
        rows = [[entry(cell) for cell in row] for row in block]
        if labels > 1:
            rows[1:] = [["", *row[1:]] for row in rows[1:]]
        lines += ([middle] if number else []) + [line(row) for row in rows]
    lines += [bottom, r"\end{tabular}"]
    if caption is not None:
        opening = [r"\begin{table}", r"\centering", rf"\caption{{{_as_latex(caption, math)}}}"]
        lines = [*opening, r"\medskip", *lines, r"\end{table}"]
    return "\n".join(lines) + "\n"


def to_csv(frame: pd.DataFrame, header: bool = True) -> str:
    """Write a table as CSV. Text that a spreadsheet would run as a formula gets an apostrophe.

    Args:
        frame: Any data frame. Its index is left out.
        header: Whether to begin with the columns' names.

    Returns:
        The file's text.

    Example:
        >>> import pandas as pd, rjax
        >>> print(rjax.report.to_csv(pd.DataFrame({"name": ["=1+1"], "score": [-2.5]})))
        name,score
        '=1+1,-2.5
    """

    def inert(value: object) -> object:
        if not isinstance(value, str) or re.fullmatch(r"-[\d.]+( ± [\d.]+)?( \(\w+\))?", value):
            return value
        return f"'{value}" if re.match(r"\s*[=+\-@]|[\t\r]", value) else value

    frame = frame.apply(lambda column: column if column.dtype.kind in "biuf" else column.map(inert))
    # With this terminator, a cell that holds a carriage return is quoted too.
    text = frame.rename(columns=inert).to_csv(index=False, header=header, lineterminator="\r\n")
    return text.replace("\r\n", "\n")


def _as_table(frame: pd.DataFrame | PaperTable) -> PaperTable:
    if isinstance(frame, PaperTable):
        return frame

    def text(value: object) -> str:
        return "" if pd.isna(value) else f"{value:.4g}" if isinstance(value, float) else str(value)

    body = [[Cell(text(value)) for value in row] for row in frame.itertuples(index=False)]
    return PaperTable([[text(name) for name in frame.columns]], body, 1)


def _as_markdown(text: str, math: bool) -> str:
    def escape(plain: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", plain)

    def without_bars(formula: str) -> str:  # a bar would end the cell
        return formula.replace(r"\|", r"\Vert{}").replace("|", r"\vert{}")

    return _written(text, escape, without_bars if math else None)


def _as_latex(text: str, math: bool) -> str:
    from pylatexenc.latexencode import unicode_to_latex

    def escape(plain: str) -> str:
        plain = re.sub(r"-(?=-)", "-{}", plain.translate(_LATEX))  # two hyphens make a dash
        plain = re.sub(r"^-(?=\d)", "$-$", plain)
        return unicode_to_latex(plain, non_ascii_only=True, unknown_char_warning=False)

    return _written(text, escape, str if math else None)


def _written(text: str, plain: Callable[[str], str], formula: Callable[[str], str] | None) -> str:
    """Text on one line, with its mathematics, if that is asked for, written apart."""
    text = " ".join(text.split())
    if formula is None:
        return plain(text)
    parts = _MATHEMATICS.split(text)
    return "".join(formula(part) if i % 2 else plain(part) for i, part in enumerate(parts))

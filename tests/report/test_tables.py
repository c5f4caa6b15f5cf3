import shutil
import string
import subprocess
from pathlib import Path

import nbformat
import pandas as pd
import pytest

import rjax
from rjax import report
from tests.report.tables import runs, study, through_csv

AWKWARD = "=A|b_$\\frac$"


def test_cells_are_mean_and_sd_in_per_cent():
    table = runs("old")
    values = 100 * table.accuracy
    assert report.wide(table).old[0] == f"{values.mean():.1f} ± {values.std():.1f}"
    assert report.wide(table.assign(trial="same", accuracy=0.5)).old[0] == "50.0"


def test_each_data_set_gets_its_own_digits():
    table = pd.DataFrame({"dataset": ["a", "b"], "method": "pca", "arce": [905.23, 0.012345]})
    assert report.wide(table, "arce").pca.tolist() == ["905.2", "0.0123"]


def test_bold_and_marks():
    table = pd.concat([study(), study().query("method == 'old'").assign(method="twin")])
    paper = report.paper_table(table, against="old")
    assert paper.header == [["dataset", "noise", "k", "old", "new s=1", "new s=8", "twin"]]
    assert len(paper.body) == 12
    for row in paper.body:
        assert [(c.bold, c.mark) for c in row[3:]] == [(0, ""), (1, "↑"), (0, "↓"), (0, "")]
    errors = report.paper_table(table.rename(columns={"accuracy": "arce"}), "arce")
    assert [cell.bold for cell in errors.body[0][3:]] == [False, False, True, False]
    with pytest.raises(rjax.InputError, match="better="):
        report.paper_table(table.assign(worst=table.accuracy), "worst")


def test_marks_use_the_corrected_p():
    table = study()
    level = report.paired_tests(table, "old").p_holm.min()
    paper = report.paper_table(table, against="old", level=level)
    assert not any(cell.mark for row in paper.body for cell in row)


def test_methods_as_rows():
    table = study().query("k == 5")
    by_row, by_column = (report.paper_table(table, methods=way) for way in ("rows", "columns"))
    transposed = [[row[2 + j] for row in by_column.body] for j in range(3)]
    assert [row[1:] for row in by_row.body] == transposed
    assert report.to_markdown(by_row).startswith("| method | ORL, 5% | ORL, 10% |")
    assert r"\multicolumn{3}{c}{Yale}" in report.to_latex(by_row)
    assert "(k = 5)" in by_row.caption


def test_best_accuracy_with_its_k():
    a = [runs("a", gain, k=[k]) for k, gain in ((5, 0), (10, 0.1), (20, 0.05))]
    b = [runs("b", gain, k=[k], stream=1, s=s) for k, s, gain in ((5, 1, 0), (7, 2, 0.2))]
    table = pd.concat(a + b)
    best = report.at_best(table, over=["k", "s"])
    expected = [report.wide(a[1]).a[0] + " (10)", report.wide(b[1])["b s=2"][0] + " (7)"]
    for form in (best, through_csv(best)):
        assert report.wide(form)[["a", "b"]].iloc[0].tolist() == expected
    assert report.paired_tests(best, "a").difference[0] == pytest.approx(0.1, abs=0.005)
    assert set(report.label(report.at_best(table))) == {"a", "b s=1", "b s=2"}


def test_no_k_is_best_where_it_makes_no_difference():
    raw = pd.concat([runs("raw", k=[5]), runs("raw", k=[10])])
    assert report.wide(report.at_best(raw)).raw[0] == report.wide(raw).raw[0]


def test_a_lone_method_gets_no_marks():
    assert report.paper_table(runs("old"), against="old").body[0][0].mark == ""


def test_text_stays_text():
    table = runs(AWKWARD)
    for cells in (report.wide(table), report.paper_table(table)):
        assert r"=A\|b\_\$\\frac\$" in report.to_markdown(cells)
        assert r"=A\textbar{}b\_\$\textbackslash{}frac\$" in report.to_latex(cells)
    assert report.to_csv(report.wide(table)).startswith("k,'=A|b")


def test_mathematics_on_request():
    cells = report.wide(runs(r"$\|e\|_{2,p}$ at 5%_"))
    assert r"$\|e\|_{2,p}$ at 5\%\_" in report.to_latex(cells, math=True)
    assert r"$\Vert{}e\Vert{}_{2,p}$ at 5%\_" in report.to_markdown(cells, math=True)


def compile_latex(parts, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    source = "\n".join([r"\documentclass{article}\begin{document}", *parts, r"\end{document}"])
    (tmp_path / "tables.tex").write_text(source, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "tables.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-2000:]


def test_the_latex_compiles(tmp_path):
    names = [AWKWARD, string.punctuation, "[a]", "*b", "(2D)²PCA ℓ₁ α=−1 5×3 é", "a\nb--c"]
    awkward = pd.concat(runs(name, -0.2 * i, stream=i) for i, name in enumerate(names))
    papers = [
        report.paper_table(table, methods=way, against=report.label(table).iloc[0])
        for table in (awkward, study())
        for way in ("rows", "columns")
    ]
    parts = [report.to_latex(paper, caption=paper.caption) for paper in papers]
    parts.append(report.to_latex(report.paired_tests(awkward, AWKWARD)))
    parts.append(report.to_latex(report.wide(runs(r"$\ell_{2,p}$ 5%")), math=True))
    compile_latex(parts, tmp_path)


def test_the_paper_notebook_is_short_and_its_table_compiles(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[2] / "notebooks" / "6_paper.ipynb", 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert sum(len(cell.source.splitlines()) for cell in cells) < 40
    (latex,) = [output.text for cell in cells for output in cell.outputs if "text" in output]
    assert r"\textbf" in latex
    compile_latex([latex], tmp_path)

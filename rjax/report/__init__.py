"""Summaries, significance tests and paper tables, from the table that a sweep returns."""

from rjax.report.design import label
from rjax.report.formats import PaperTable, to_csv, to_latex, to_markdown
from rjax.report.significance import friedman_test, mean_ranks, paired_tests, wilcoxon_tests
from rjax.report.summaries import at_best, summarise
from rjax.report.tables import paper_table, wide

__all__ = [
    "PaperTable",
    "at_best",
    "friedman_test",
    "label",
    "mean_ranks",
    "paired_tests",
    "paper_table",
    "summarise",
    "to_csv",
    "to_latex",
    "to_markdown",
    "wide",
    "wilcoxon_tests",
]

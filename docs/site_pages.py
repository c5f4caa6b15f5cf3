"""A Sphinx extension for pages and docstrings that also read well outside the site.

A page's line "See [`help(rjax.pca)`](../rjax/methods/pca.py)." becomes that docstring. Docstrings
mark code and mathematics as Markdown does, and are translated for autodoc. The README is the
front page, and its table of pages orders the sidebar.
"""

import inspect
import pkgutil
import re
import textwrap

from sphinx.application import Sphinx

INCLUSION = re.compile(r"^See \[`help\((rjax[\w.]*)\)`\]\(.*\)\.$", re.M)
_MARKUP = re.compile(
    r"(?P<kept>^ *>>> .*?(?=\n *\n|\Z)|^ *\*+|(\*+)\w[^*`$]*\w\2)"  # examples, *args, emphasis
    r"|^(?P<indent> *)\$\$(?P<display>.+?)\$\$"
    r"|(?P<ticks>`+)(?P<code>.+?)(?P=ticks)"
    r"|\${1,2}(?P<inline>[^$]+)\${1,2}"
    r"|(?P<plain>[|*]|(?<=\w)_\b)",
    re.M | re.S,
)


def add_sidebar(app: Sphinx, page: str, source: list[str]) -> None:
    """List every page under the front page."""
    if page != app.config.root_doc:
        return
    listed = re.findall(r"^\| \[[^]]*\]\((docs/\w+)\.md\)", source[0], re.M)
    pages = [*dict.fromkeys([*listed, *sorted(app.env.found_docs - {page})])]
    sections = {
        "Manual": [name for name in pages if re.fullmatch(r"docs/[^/]+", name)] + ["CHANGELOG"],
        "Methods": [name for name in pages if name.startswith("docs/methods/")],
        "Notebooks": [name for name in pages if name.startswith("notebooks/")],
    }
    for caption, names in sections.items():
        lines = ["\n```{toctree}", ":hidden:", f":caption: {caption}", *names, "```\n"]
        source[0] += "\n".join(lines)


def include_docstrings(app: Sphinx, page: str, source: list[str]) -> None:
    """Put autodoc's directives in place of a page's inclusions. Only the API pages are indexed."""

    def directive(line: re.Match[str]) -> str:
        value = pkgutil.resolve_name(line[1])
        kind = "module" if inspect.ismodule(value) else "class"
        options = [":members:"] + ([":imported-members:"] if kind == "module" else [])
        if inspect.isroutine(value):
            kind, options = "function", []
        if page != "docs/api":
            options.append(":no-index:")
        return "\n   ".join([f"```{{eval-rst}}\n.. auto{kind}:: {line[1]}", *options]) + "\n```"

    source[0] = INCLUSION.sub(directive, source[0])


def translate_docstring(
    app: Sphinx, kind: str, name: str, value: object, options: object, lines: list[str]
) -> None:
    """Rewrite a docstring's Markdown as reStructuredText."""
    lines[:] = _MARKUP.sub(_restructured, "\n".join(lines)).split("\n")


def _restructured(found: re.Match[str]) -> str:
    if found["display"]:
        formula = textwrap.indent(inspect.cleandoc(found["display"]), "   ")
        return textwrap.indent(f"\n.. math::\n\n{formula}\n", found["indent"])
    if found["plain"]:
        return "\\" + found["plain"]
    if found["kept"]:
        return found["kept"]
    markup = f"``{found['code']}``" if found["code"] else f":math:`{found['inline'].strip()}`"
    # Inline markup may touch a word only through an escaped space.
    before, after = found.string[: found.start()][-1:], found.string[found.end() :][:1]
    opening = "" if before in " \n(" else "\\ "
    closing = "" if after in " \n).,:;" else "\\ "
    return opening + markup + closing


def skip_generated(
    app: Sphinx, kind: str, name: str, value: object, skip: bool, options: object
) -> bool:
    """Leave out an estimator's method, and the members that NamedTuple and scikit-learn add."""
    field = (value.__doc__ or "").startswith("Alias for field")
    borrowed = kind == "class" and re.fullmatch(r"method|set_\w+_request", name)
    return skip or field or bool(borrowed)


def setup(app: Sphinx) -> None:
    """Register the steps."""
    app.connect("source-read", add_sidebar)
    app.connect("autodoc-skip-member", skip_generated)
    app.connect("source-read", include_docstrings)
    app.connect("autodoc-process-docstring", translate_docstring, priority=400)  # before napoleon

"""Every public name is documented in full, and every example in a docstring runs."""

import contextlib
import dataclasses
import doctest
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest
from docstring_parser import google

import rjax

MODULES = [found.name for found in pkgutil.walk_packages(rjax.__path__, "rjax.")]
MODULES.remove("rjax.__main__")
PUBLIC = [rjax, *(getattr(rjax, name) for name in rjax.__all__ if f"rjax.{name}" in MODULES)]
NAMES = [
    f"{module.__name__}.{name}" for module in PUBLIC for name in getattr(module, "__all__", [])
]


def lacks(value):
    """What a function's or class's own docstring leaves out."""
    text = inspect.cleandoc(value.__doc__ or "")
    parsed = google.parse(text)
    described = {
        name.strip(" *") for entry in parsed.params for name in entry.arg_name.split(",")
    }  # Args and Attributes
    has = {
        "a summary": parsed.short_description,
        "Example": re.search(r"Examples?:\n.*>>>", text, re.S),
    }
    has |= {f"an entry for {name}": name in described for name in arguments(value)}
    if not inspect.isclass(value):
        gives_none = inspect.signature(value).return_annotation in (None, "None")
        has["Returns"] = gives_none or parsed.returns
    if value in rjax.METHODS.values():
        has |= {"a formula": "$$" in text, "References": "\nReferences:\n" in text}
    return [part for part, present in has.items() if not present]


def arguments(value):
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
    elif inspect.isclass(value) and issubclass(value, Warning):
        names = []
    elif hasattr(value, "get_params"):
        names = ["n_components"]  # an estimator's other options are described by its method
    elif inspect.isfunction(value):
        # As written: options that it forwards are described once, by the function that takes them.
        own = inspect.getargs(inspect.unwrap(value).__code__)
        names = [*own.args, *filter(None, [own.varargs, own.varkw])]
    else:
        names = inspect.signature(value).parameters
    return [name for name in names if not name.startswith("_")]


@pytest.mark.parametrize("module", PUBLIC, ids=lambda module: module.__name__)
def test_a_public_module_lists_its_names(module):
    assert module.__doc__
    assert module.__all__


@pytest.mark.parametrize("name", NAMES)
def test_a_public_name_is_documented(name):
    value = pkgutil.resolve_name(name)
    missing = lacks(value) if callable(value) else []
    assert not missing, f"{name} lacks {', '.join(missing)}"


def test_the_api_page_includes_every_public_module():
    page = (Path(__file__).parents[2] / "docs" / "api.md").read_text("utf-8")
    included = re.findall(r"^See \[`help\((rjax[.\w]*)\)`\]", page, re.M)
    assert sorted(included) == sorted(module.__name__ for module in PUBLIC)


def test_a_bare_docstring_is_caught():
    def double(x, *, exact=True):
        """Twice x.

        Args:
            x: A number.
        """

    assert lacks(double) == ["Example", "an entry for exact", "Returns"]


def examples():
    """Each docstring with an example, once. Public names may be made where doctest cannot look."""
    finder, parser = doctest.DocTestFinder(), doctest.DocTestParser()
    tests = [test for name in MODULES for test in finder.find(importlib.import_module(name))]
    texts = {test.docstring: test.name for test in tests}
    for name in NAMES:
        with contextlib.suppress(ImportError, AttributeError):  # fails the test above
            texts[pkgutil.resolve_name(name).__doc__ or ""] = name
    # No names are given to an example, so it must import what it uses.
    tests = [parser.get_doctest(text, {}, name, None, None) for text, name in texts.items()]
    return [pytest.param(test, id=test.name) for test in tests if test.examples]


@pytest.mark.slow
@pytest.mark.xdist_group("doctests")  # they share compiled programs
@pytest.mark.parametrize("example", examples())
def test_an_example_runs(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    failures = []
    runner.run(example, out=failures.append)
    assert not failures, "".join(failures)

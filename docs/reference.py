"""Write api.md from the public signatures and docstrings: `python -m docs.reference`."""

import inspect
import re
from pathlib import Path
from typing import Any

import rjax

PAGE = Path(__file__).with_name("api.md")
MODULES = ("noise", "metrics", "stream", "report", "plots", "datasets")
HEAD = """# API reference

`python -m docs.reference` writes this page from the source. `rjax.METHODS` maps each method's name
to its function. The estimators have [a page of their own](estimators.md).
"""


def entry(name: str, value: Any) -> str:
    """A heading, the call without its annotations, and the docstring with its fields as a list."""
    call = name
    if not (isinstance(value, type) and issubclass(value, Warning)):
        bare = [p.replace(annotation=p.empty) for p in inspect.signature(value).parameters.values()]
        call += re.sub(r"<class '(.*?)'>", r"\1", str(inspect.Signature(bare)))
    text = re.sub(r"^(Args|Attributes):$\n", "", inspect.getdoc(value) or "", flags=re.M)
    text = re.sub(r"^Returns:\n +(.)", lambda m: f"Returns {m[1].lower()}", text, flags=re.M)
    text = re.sub(r"\n {4,}", " ", re.sub(r"^ {4}(\**\w+):", r"- `\1`:", text, flags=re.M))
    return f"### {name.rpartition('.')[2]}\n\n`{call}`\n\n{text}\n"


def page() -> str:
    """The whole reference."""
    names = [name for name in rjax.__all__ if callable(getattr(rjax, name))]
    sections = {
        "Methods": [(rjax, name) for name in (*rjax.METHODS, "two_sided")],
        "Functions": [
            (rjax, n) for n in names if n.islower() and n not in (*rjax.METHODS, "two_sided")
        ],
        "Types": [(rjax, name) for name in names if not name.islower()],
    }
    for module in (getattr(rjax, name) for name in MODULES):
        sections[module.__name__] = [(module, name) for name in module.__all__]
    parts = [HEAD]
    for title, members in sections.items():
        parts.append(f"## {title}\n")
        values = {f"{module.__name__}.{name}": getattr(module, name) for module, name in members}
        parts += [entry(name, value) for name, value in values.items() if callable(value)]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")

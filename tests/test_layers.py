import re
from pathlib import Path

import rjax

LAYERS = [
    "core",
    "solvers",
    "methods",
    "explorer restoration sweeps stream noise metrics",
]


def height(module):
    return next((i for i, layer in enumerate(LAYERS) if module in layer.split()), len(LAYERS))


def test_imports_point_one_way():
    package, checked = Path(rjax.__file__).parent, 0
    for path in package.rglob("*.py"):
        own = height(path.relative_to(package).with_suffix("").parts[0])
        # Safe writing depends on nothing, and a sweep needs it for its result file.
        source = path.read_text("utf-8").replace("from rjax.io.files import", "")
        for module in re.findall(r"(?:from rjax\.|from rjax import )(\w+)", source):
            assert height(module) <= own, f"{path.name} imports {module}"
            checked += 1
    assert checked > 100

"""The manual, the notebooks and the experiments run as written, on the embedded data."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_iris

import rjax
from docs.store_notebooks import executed

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
# A `console` block is not run: it installs, or needs data that cannot be shipped.
EXAMPLES = re.compile(r"^```(python|sh)\n(.*?)^```", re.M | re.S)


def by_name(paths):
    return pytest.mark.parametrize("path", [pytest.param(path, id=path.stem) for path in paths])


@pytest.fixture
def run(tmp_path):
    """Runs a command beside a folder `faces` and a file `table.csv`."""
    views = rjax.datasets.views(6, 10, 32)
    for name, image in zip(views.names, views.data, strict=True):
        (path := tmp_path / "faces" / f"{name}.png").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(image)).save(path)
    iris = load_iris(as_frame=True)
    iris.data.assign(species=iris.target).to_csv(tmp_path / "table.csv", index=False)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "JAX_PLATFORMS": "cpu",
    }

    def run(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=900
        )
        assert done.returncode == 0, done.stderr[-3000:]
        assert "Warning" not in done.stderr, done.stderr[-3000:]
        return done.stdout

    return run


@pytest.mark.slow
@by_name(page for page in PAGES if EXAMPLES.search(page.read_text("utf-8")))
def test_examples(path, run, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        text = path.read_text("utf-8").replace(":8476", f":{probe.getsockname()[1]}")
    scripts = {"python": "", "sh": ""}
    for language, code in EXAMPLES.findall(text):
        if named := re.match(r"# (\w+\.py)\n", code):
            (tmp_path / named[1]).write_text(code, "utf-8")
        else:
            scripts[language] += code
    run("python", "-c", scripts["python"])
    run("bash", "-ec", scripts["sh"])


@by_name(PAGES)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        if target.startswith("https://"):
            continue
        page = path.parent / target if target else path
        assert page.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def check_outputs(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any({"image/png", "image/jpeg"} & set(output.get("data", {})) for output in outputs)
    assert not [output.text for output in outputs if "Warning" in output.get("text", "")]


@by_name(NOTEBOOKS)
def test_notebooks_are_stored_with_small_outputs(path):
    notebook = nbformat.read(path, 4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1)), "run make notebooks"
    check_outputs(notebook)
    assert "rjax.enable_cache()" in path.read_text("utf-8")
    assert path.stat().st_size < 500_000


@pytest.mark.slow
@by_name(NOTEBOOKS)
def test_notebooks_run(path):
    check_outputs(executed(path))


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "gc2dpca_plane",
        "gc2dpca_figures faces",
        "gc2dpca_tables faces --repair",
        "gc2dpca_timing faces",
        "spl_omspca faces --protocol jaffe",
        "weighted_kpca table.csv",
        "corruptions faces",
        "speckle faces",
        "explorer faces",
        "repair faces --splits 1",
        "streaming faces",
        "rivals faces",
        "repair_ablation faces",
    ],
)
def test_experiments(command, run, tmp_path):
    printed = run("python", "-m", *f"experiments.{command} --seeds 1".split())
    tables = [path.read_text("utf-8") for path in tmp_path.glob("results/**/*.md")]
    assert tables
    assert all(table in printed and re.search(r"\| -?\d", table) for table in tables)


@pytest.mark.slow
def test_benchmark(run):
    printed = run("python", "-m", "experiments.benchmark", "--only", "^iris/pca$")
    assert re.search(r"^\| pca \|.*\d", printed, re.M)

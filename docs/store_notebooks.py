"""Run notebooks and store small outputs in them: `python -m docs.store_notebooks NOTEBOOK...`."""

import base64
import io
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

COLOURS = 128  # enough for curves and grey pictures, in a third of the bytes


def executed(path: Path) -> nbformat.NotebookNode:
    """The notebook with fresh outputs. The files that it writes are thrown away."""
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(
            nbformat.read(path, 4),
            resources={"metadata": {"path": folder}},
            record_timing=False,
            coalesce_streams=True,
        )
        return client.execute()


def store(path: Path) -> None:
    """Run a notebook, and save it without progress bars and with palette pictures."""
    notebook = executed(path)
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    for cell in notebook.cells:
        if cell.cell_type != "code":
            continue
        if warned := [out.text for out in cell.outputs if "Warning" in out.get("text", "")]:
            raise SystemExit(f"{path} warns: {warned[0]}")
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        for output in cell.outputs:
            if "image/png" in output.get("data", {}):
                output.data["image/png"] = _with_palette(output.data["image/png"])
    nbformat.write(notebook, path)


def _with_palette(encoded: str) -> str:
    picture = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB")
    small = picture.quantize(COLOURS, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    small.save(file := io.BytesIO(), "png", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        store(Path(argument))

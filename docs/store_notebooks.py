"""Run notebooks and store small outputs in them: `python -m docs.store_notebooks NOTEBOOK...`."""

import base64
import io
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image
from traitlets.config import Config


def executed(path: Path) -> nbformat.NotebookNode:
    """The notebook with fresh outputs. The files that it writes are thrown away."""
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(
            nbformat.read(path, 4),
            resources={"metadata": {"path": folder}},
            config=Config(KernelManager={"transport": "ipc", "ip": f"{folder}/kernel"}),
            record_timing=False,
            coalesce_streams=True,
        )
        return client.execute()


def store(path: Path) -> None:
    """Run a notebook, and save it without progress bars and with compressed pictures."""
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
                output.data.update(_compressed(output.data.pop("image/png")))
    nbformat.write(notebook, path)


def _compressed(png: str) -> dict[str, str]:
    """The picture by its MIME type: a chart as a palette PNG, and photographs as JPEG."""
    picture = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    palette = picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    files = {"image/png": io.BytesIO(), "image/jpeg": io.BytesIO()}
    palette.save(files["image/png"], "png", optimize=True)
    picture.save(files["image/jpeg"], "jpeg", quality=80, optimize=True)
    kind = min(files, key=lambda kind: files[kind].tell())
    return {kind: base64.b64encode(files[kind].getvalue()).decode()}


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        store(Path(argument))

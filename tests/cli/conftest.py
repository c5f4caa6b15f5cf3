import numpy as np
import pytest
from PIL import Image


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def folder(views, tmp_path):
    for name, image in zip(views.names, views.data, strict=True):
        (path := tmp_path / "views" / f"{name}.png").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.astype(np.uint8)).save(path)
    return tmp_path / "views"

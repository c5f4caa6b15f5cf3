from types import SimpleNamespace

import numpy as np
import pandas as pd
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


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr("rjax.enable_cache", lambda: None)  # the tests have a cache already
    monkeypatch.setattr("rjax.cli.findings._ON_SHEET", 2)


@pytest.fixture(scope="session")
def scene():
    """24 noisy views of one grey scene, the first three with a speckled block, and its mask."""
    rng = np.random.default_rng(0)
    rows, columns = np.mgrid[:32, :40]
    still = 120 + 40 * np.sin(rows / 5) + 30 * np.cos(columns / 7)
    clean = np.uint8(still * rng.uniform(0.9, 1.1, (24, 1, 1)) + rng.normal(0, 1, (24, 32, 40)))
    mask = np.zeros(clean.shape, bool)
    for i in range(3):
        mask[i, 4 + 6 * i : 14 + 6 * i, 3 + 11 * i : 15 + 11 * i] = True
    speckle = np.uint8(255 * rng.integers(0, 2, clean.shape))
    return SimpleNamespace(clean=clean, damaged=np.where(mask, speckle, clean), mask=mask)


@pytest.fixture
def frames(scene, tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for i, image in enumerate(scene.damaged):
        Image.fromarray(image).save(folder / f"{i}.png")
    return folder


@pytest.fixture
def cars(tmp_path):
    """A table in which all numbers follow a car's size, but for one wrong cell and one gap."""
    rng = np.random.default_rng(0)
    values = (3 + rng.normal(0, 0.5, (80, 1)) + rng.normal(0, 0.05, (80, 4))) * [400, 40, 1.5, 10]
    table = pd.DataFrame(values.round(2), columns=["weight", "power", "length", "price"])
    table.insert(0, "model", [f"car {i}" for i in range(80)])
    table.insert(3, "bought", "2021-03-04")
    table.to_csv(tmp_path / "good.csv", index=False)
    table.loc[7, "weight"], table.loc[9, "power"] = 21, np.nan
    table.to_csv(tmp_path / "cars.csv", index=False)
    return pd.read_csv(tmp_path / "good.csv")

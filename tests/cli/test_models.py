import tracemalloc
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import rjax
from tests.cli.helpers import refusal, run
from tests.helpers import close_to, stack


def test_demo_shows_the_gain_and_keeps_another_picture():
    Path("demo.png").write_text("mine")
    errors = {words[0]: words[-1] for words in map(str.split, run("demo").splitlines())}
    assert float(errors["GC2DPCA"]) < 0.9 * float(errors["2DPCA"])
    with Image.open("demo-2.png") as picture:
        assert picture.width > 500


def test_fit_and_transform(folder, views):
    run("fit", folder, "-k", 10, "--s", 0.5)
    expected = np.asarray(rjax.transform(rjax.gc2dpca(views.data, 10, 0.5), views.data))
    for suffix in ("npy", "npz", "csv"):
        run("transform", "model.npz", folder, "--out", f"z.{suffix}")
    np.testing.assert_array_equal(np.load("z.npy"), expected)
    np.testing.assert_array_equal(rjax.load_data("z.npz").data, expected)
    np.testing.assert_allclose(pd.read_csv("z.csv").iloc[:, 2:], expected.reshape(144, -1), 1e-6)


@pytest.mark.slow
@pytest.mark.xdist_group("explorer")
def test_explore(folder, views):
    best = f"S = {rjax.explore_s(views.data, 10).s:.3f}"
    assert best in run("explore", folder)
    assert best in run("fit", folder, "-k", 10, "--s", "auto")


@pytest.mark.parametrize(("backend", "dtype"), [("cpu", np.float64), ("tpu", np.float32)])
def test_float64_stays_float64_where_the_device_has_it(monkeypatch, backend, dtype):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    np.save("x.npy", stack(dtype=float))
    run("fit", "x.npy", "-k", 3, "--method", "pca")
    run("transform", "model.npz", "x.npy")
    assert rjax.load_model("model.npz").basis.dtype == np.load("features.npy").dtype == dtype


def test_data_larger_than_memory_is_read_in_chunks(folder, views, monkeypatch):
    monkeypatch.setattr("rjax.cli.reading.CHUNK_BYTES", 48**3 * 4)
    monkeypatch.setattr("rjax.io.folders._KEPT_BYTES", 10_000)
    assert "larger than --memory" in run("fit", folder, "-k", 10, "--memory", 1e-4)
    batch = rjax.metrics.arce(rjax.gc2dpca(views.data, 10), views.data)
    model = rjax.load_model("model.npz")
    assert rjax.metrics.arce(model, views.data) == close_to(batch, rel=0.01)
    run("transform", "model.npz", folder)
    np.testing.assert_allclose(
        np.load("features.npy"), rjax.transform(model, views.data), atol=1e-3
    )


def test_a_table_gets_a_method_that_suits_it(cars):
    output = run("fit", "good.csv", "-k", 2)
    assert "robpca, k = 2, on 80 samples of 4: converged" in output
    assert "set aside (dates): column 'bought'" in output


@pytest.mark.parametrize("method", ["pca", "kpca", "pca2d"])
def test_columns_are_matched_by_title(cars, method):
    run("fit", "good.csv", "-k", 2, "--method", method)
    assert rjax.load_model("model.npz").columns == ("weight", "power", "length", "price")
    run("transform", "model.npz", "good.csv", "--out", "straight.npy")
    cars.assign(doors=cars.price)[["doors", *cars.columns[::-1]]].to_csv("turned.csv", index=False)
    assert "'doors'" in run("transform", "model.npz", "turned.csv", "--out", "turned.npy")
    np.testing.assert_array_equal(np.load("turned.npy"), np.load("straight.npy"))
    cars.rename(columns={"power": "torque"}).to_csv("other.csv", index=False)
    assert "no column 'power'" in refusal("transform", "model.npz", "other.csv")
    np.save("bare.npy", cars.select_dtypes(float))
    assert "no titles" in run("transform", "model.npz", "bare.npy")


def test_a_title_is_never_taken_for_an_index(cars):
    table = cars.select_dtypes(float)
    table.set_axis(["0", "1", "2", "3"], axis=1).to_csv("a.csv", index=False)
    run("fit", "a.csv", "-k", 2, "--method", "pca", "--header")
    table.to_csv("b.csv", index=False)
    assert "no column '0'" in refusal("transform", "model.npz", "b.csv")


def test_a_large_table_costs_about_what_pandas_does():
    table = np.random.default_rng(0).normal(size=(30_000, 20))
    np.savetxt(
        "large.csv", table, "%.4f", ",", header=",".join("abcdefghijklmnopqrst"), comments=""
    )
    peaks = []
    for read in (
        pd.read_csv,
        lambda path: run("fit", path, "-k", 2, "--method", "pca", "--out", "m"),
    ):
        read("large.csv")  # imports and compiles
        tracemalloc.start()
        read("large.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 2.5 * peaks[0]  # the fit holds a copy of the table


def test_what_a_reader_assumed_is_said():
    np.savez("data.npz", x=np.random.default_rng(0).random((30, 4)), batch=np.arange(30) % 3)
    assert "'batch' was taken as the labels" in run("fit", "data.npz", "-k", 2, "--method", "pca")

"""Each figure shows the right numbers, and its labels stay text, fit, and do not overlap."""

import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import rjax
from rjax import plots
from tests.report.tables import NOISES, runs, study, through_csv

AWKWARD = "_A|b $\\frac$"
LONG = "a/rather/deep/folder/with a long name/picture of something 0001.png"
RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.uniform(0, 255, (12, 14, 11)).astype(np.float32)


def labels(figure, path):
    """Save a figure, and give the texts that were drawn, with their boxes."""
    drawn, draw = {}, Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            drawn[id(text)] = text.get_text(), Text.get_window_extent(text, renderer)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", record)
        figure.savefig(path)
    return list(drawn.values())


@pytest.fixture
def legible(tmp_path):
    """Checks a figure's labels, and returns them. `--basetemp` keeps the pictures to look at."""
    numbers = itertools.count()

    def check(figure):
        found = labels(figure, tmp_path / f"{next(numbers)}.png")
        for text, box in found:
            assert all(figure.bbox.padded(1).contains(*corner) for corner in box.corners()), text
        for (first, a), (second, b) in itertools.combinations(found, 2):
            assert not a.padded(-0.5).overlaps(b.padded(-0.5)), (first, second)
        return [text for text, _ in found]

    return check


def test_overlapping_labels_are_caught(legible):
    figure = plots.Figure(2, 2)
    figure.subplots().set_xticks([0, 0.1, 1], ["a long name"] * 3)
    with pytest.raises(AssertionError, match="a long name"):
        legible(figure)


def orthonormal(size, k):
    return np.linalg.qr(RANDOM.normal(size=(size, k)))[0].astype(np.float32)


def test_curves_have_a_panel_per_condition(legible):
    table = through_csv(study().query("dataset == 'ORL'"))
    figure = plots.curves(table)
    assert [ax.get_title() for ax in figure.axes] == NOISES
    expected = table.query("noise == '10%' and s == 8").groupby("k").accuracy.mean()
    np.testing.assert_allclose(figure.axes[1].lines[2].get_xydata(), expected.reset_index())
    assert legible(figure)[-3:] == ["old", "new s=1", "new s=8"]


def test_curves_along_noises_and_options(legible):
    table = study().query("dataset == 'ORL' and k == 5")
    figure = plots.curves(table, x="noise")
    assert [text.get_text() for text in figure.axes[0].get_xticklabels()] == NOISES
    legible(figure)
    figure = plots.curves(table.query("noise == '5%'"), x="s")
    level = table.query("noise == '5%' and method == 'old'").accuracy.mean()
    np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata(), level)
    assert legible(figure)[-2:] == ["old", "new"]


def test_many_long_and_awkward_names(legible):
    names = [AWKWARD, LONG, *(f"method {i}" for i in range(22))]
    table = pd.concat(runs(name, i / 100, k=(1, 2), seeds=2) for i, name in enumerate(names))
    assert r"_A|b \$\frac\$" in legible(plots.curves(table.assign(noise=LONG)))
    assert r"$\ell_1$" in legible(plots.curves(runs(r"$\ell_1$"), math=True))


def test_heatmap(legible):
    grid = itertools.product([2.0, 0.5, 1.0], [1e-3, 0.1])
    table = pd.concat([runs("old"), *(runs("new", p / 10 + c, p=p, cap=c) for p, c in grid)])
    figure = plots.heatmap(table, x="p", y="cap")
    expected = table.pivot_table("accuracy", "cap", "p")
    np.testing.assert_allclose(figure.axes[0].images[0].get_array(), expected)
    assert {"new, k = 10", "0.001", f"{expected.iloc[1, 2]:.2f}"} <= set(legible(figure))
    with pytest.raises(rjax.InputError, match="no setting 'q'"):
        plots.heatmap(table, x="p", y="q")


def test_components_of_2d_and_two_sided_models(legible):
    right = rjax.ImageModel(orthonormal(11, 6), IMAGES.mean(0))
    left = rjax.ImageModel(orthonormal(14, 2), IMAGES.mean(0).T)
    figure = plots.basis(right)
    np.testing.assert_array_equal(figure.axes[3].lines[-1].get_ydata(), right.basis[:, 1])
    assert figure.axes[2].images[0].get_array().shape == (14, 11)
    legible(figure)
    figure = plots.basis(rjax.TwoSidedModel(left, right))
    assert figure.axes[6].get_title() == "left 2, right 2"
    shown, expected = (
        figure.axes[6].images[0].get_array(),
        np.outer(left.basis[:, 1], right.basis[:, 1]),
    )
    np.testing.assert_allclose(2 * shown - 1, expected / abs(expected).max(), atol=1e-6)
    legible(figure)


def test_components_of_vector_models(legible):
    flat = rjax.VectorModel(orthonormal(154, 3), IMAGES.mean(0).ravel())
    legible(plots.basis(flat))
    legible(plots.basis(flat, (14, 11)))
    with pytest.raises(rjax.InputError, match="154 values"):
        plots.basis(flat, (14, 12))
    titles = ("height", AWKWARD, LONG, "weight in kg", "age")
    table = rjax.VectorModel(orthonormal(5, 2), np.zeros(5), columns=titles)
    assert "weight in kg" in legible(plots.basis(table))


def test_sheets_of_images(legible):
    rows = {LONG: IMAGES, AWKWARD: IMAGES > 99, "colour": np.stack([IMAGES[:2]] * 3, -1)}
    legible(plots.grid(rows, [LONG] * 4, most=4))
    legible(plots.suspects(IMAGES[:5], IMAGES[:5] - 128, [LONG, AWKWARD, "a", LONG, "b"]))


@pytest.fixture(scope="module")
def images():
    return rjax.datasets.views(4, 5, 16).data


def test_fits(images, legible):
    models = {"OMF": rjax.omf_2dpca(images, 3), LONG: rjax.gc2dpca(images, 3, solver="paper")}
    figure, info = plots.convergence(models), models["OMF"].info
    np.testing.assert_array_equal(
        figure.axes[0].lines[0].get_ydata(), info.history[: info.iterations]
    )
    assert "component 3" in legible(figure)
    plain = rjax.pca2d(images, 3)
    with pytest.raises(rjax.InputError, match="2DPCA has no history"):
        plots.convergence({"2DPCA": plain})
    legible(plots.correlations({name: (plain, model) for name, model in models.items()}))
    legible(plots.reconstructions(models, images, most=3))


def test_scree(images, legible):
    model = rjax.pca2d(images, 3)
    figure = plots.scree(model, images)
    heights = [bar.get_height() for bar in figure.axes[0].patches]
    np.testing.assert_allclose(heights, rjax.explained_variance(model, images).ratio)
    legible(figure)


def test_outlier_map_names_crowded_outliers(legible):
    random = np.random.default_rng(1)
    x = (random.normal(size=(200, 4)) * [5, 3, 0.1, 0.1]).astype(np.float32)
    x[:6] = [20, 0, 3, 0] + 0.05 * x[:6]
    model = rjax.VectorModel(np.eye(4, 2, dtype=np.float32), np.zeros(4, np.float32))
    figure = plots.outlier_map(model, x, [f"row ${i}" for i in range(200)])
    found = rjax.distances(model, x)
    points = np.stack([found.score, found.orthogonal], 1)[np.asarray(found.flagged)]
    np.testing.assert_allclose(figure.axes[0].collections[1].get_offsets(), points)
    assert len({rf"row \${i}" for i in range(6)} & set(legible(figure))) >= 4


@pytest.mark.slow
def test_landscape(images, legible):
    found = rjax.explore_s(images, 3)
    assert f"best: S = {float(found.s):.3g}" in legible(plots.landscape(found))
    both = rjax.explore(rjax.capped_2dpca, images, 3, {"p": (0.5, 2), "cap": (1, 4)})
    figure = plots.landscape(both)
    assert {"p", "cap", "start 1"} <= set(legible(figure))
    star = figure.axes[1].lines[-1].get_xydata()
    np.testing.assert_allclose(star, [[both.options["cap"], both.value]])
    with pytest.raises(rjax.InputError, match="single option"):
        plots.landscape(both, [1, 2], [3, 4])

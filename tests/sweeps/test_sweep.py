import json
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rjax
from rjax import report
from rjax.sweeps.fingerprint import fingerprint
from rjax.sweeps.trials import make_trial, measure, splits
from tests.helpers import assert_lowers_at_full_precision, close_to, stack

IMAGES, LABELS = stack(dtype=float), np.arange(40) % 4
NOISE = partial(rjax.noise.occlude, fraction=0.4, size=3)
pytestmark = pytest.mark.xdist_group("sweep")


def sweep(methods, **options):
    defaults = {"k": [2, 3], "seeds": 2, "train_per_class": 5, "noise": NOISE, "progress": False}
    return rjax.sweep(options.pop("images", IMAGES), LABELS, methods=methods, **defaults | options)


def numpy_2dpca(images, k):
    assert isinstance(images, np.ndarray)
    mean = images.mean(0)
    images -= mean  # must not reach the next method
    return rjax.ImageModel(np.linalg.svd(images.reshape(-1, images.shape[-1]))[2][:k].T, mean)


def noisy_2dpca(images, k):
    print("fitted", k)
    return numpy_2dpca(images, k)


def test_rows_equal_separate_fits_whatever_the_batch_size(x64):
    methods = {"GC": (rjax.gc2dpca, {"s": [0.5, 1]}), "angle": rjax.angle_2dpca}
    table = sweep(methods)
    assert list(table) == [
        "method",
        "s",
        "k",
        "seed",
        "arce",
        "test_arce",
        "accuracy",
        "converged",
        "error",
    ]
    assert len(table) == 12
    pd.testing.assert_frame_equal(sweep(methods, batch_size=1), table, rtol=1e-10)
    for row in table.itertuples():
        (training,) = splits(LABELS, 40, row.seed, 5, None)
        noisy, corrupted = NOISE(jax.random.fold_in(jax.random.key(row.seed), 0), IMAGES[training])
        model = (
            rjax.gc2dpca(noisy, row.k, row.s)
            if row.method == "GC"
            else rjax.angle_2dpca(noisy, row.k)
        )
        accuracy = rjax.metrics.accuracy(
            model, noisy, LABELS[training], IMAGES[~training], LABELS[~training]
        )
        assert row.accuracy == close_to(accuracy)
        assert row.arce == close_to(rjax.metrics.arce(model, noisy, ~corrupted), rel=1e-9)
        assert row.test_arce == close_to(rjax.metrics.arce(model, IMAGES[~training]), rel=1e-9)


def test_a_numpy_method_is_refitted_for_each_k_unless_it_says_that_it_is_nested(capsys):
    table = sweep({"mine": noisy_2dpca, "ours": rjax.pca2d}, seeds=1).set_index("method")
    np.testing.assert_allclose(table.arce["mine"], table.arce["ours"], rtol=1e-4)
    assert capsys.readouterr().out == "fitted 2\nfitted 3\n"
    sweep({"mine": rjax.method(nested=True, traceable=False)(noisy_2dpca)}, seeds=1)
    assert capsys.readouterr().out == "fitted 3\n"


def test_failures_cost_only_their_own_rows():
    methods = {
        "GC": (rjax.gc2dpca, {"s": [-1.0, 1.0]}),
        "short": (rjax.pca2d_l1_nongreedy, {"max_iterations": 1}),
        "nan": lambda x, k: rjax.ImageModel(np.full((6, k), np.nan), x[0]),
    }
    with pytest.warns(UserWarning, match="6 of 8 rows failed"):
        table = sweep(methods, k=[3, 7], seeds=1)
    assert (table.error == "").tolist() == [False, False, True, False, True, False, False, False]
    assert table.converged.tolist() == [False, False, True] + [False] * 5
    assert "s must be finite and at least 0" in table.error[0]
    assert table.arce.notna().tolist() == (table.error == "").tolist()


def test_an_interrupted_sweep_resumes_and_never_serves_stale_rows(tmp_path, capsys):
    out = tmp_path / "results.jsonl"

    def fits(method=noisy_2dpca, **options):
        table = sweep({"mine": method}, out=out, **options)
        return table, capsys.readouterr().out.count("fitted")

    whole, count = fits()
    assert count == 4
    lines = out.read_text().split("\n")
    out.write_text("\n".join(lines[:4]) + "\n" + lines[4][:30])  # killed within its third fit
    assert len(rjax.load_results(out)) == 2
    resumed, count = fits()
    assert count == 2
    pd.testing.assert_frame_equal(resumed, whole)
    pd.testing.assert_frame_equal(rjax.load_results(out), whole)
    assert fits(seeds=3)[1] == 2
    assert fits(images=IMAGES + 1)[1] == 4
    assert fits(noise=partial(NOISE, size=2))[1] == 4
    assert fits(lambda x, k: noisy_2dpca(2 * x, k))[1] == 4
    assert fits()[1] == 0


def test_a_fingerprint_follows_the_code_and_values_that_a_function_uses():
    def digest(helper, power):
        scope = {"__name__": "notebook", "np": np, "POWER": power}
        exec(f"def helper(x): return {helper}\ndef method(x): return helper(x) ** POWER", scope)
        return fingerprint(scope["method"])

    assert digest("np.sin(x)", 2) == digest("np.sin(x)", 2)
    assert len({digest("np.sin(x)", 2), digest("np.cos(x)", 2), digest("np.sin(x)", 3)}) == 3


def test_another_file_is_not_taken_for_results(tmp_path):
    for content, message in [
        ("a,b\n", "not a sweep's"),
        (json.dumps({"rjax_sweep": 99}), "upgrade"),
    ]:
        (tmp_path / "file").write_text(content)
        with pytest.raises(ValueError, match=message):
            sweep(["pca2d"], out=tmp_path / "file")
        assert (tmp_path / "file").read_text() == content


def test_folds_are_stratified_and_cover_every_sample():
    tests = ~np.array(splits(LABELS, 40, 0, None, 5))
    assert (tests.sum(0) == 1).all()
    assert all(np.bincount(LABELS[test]).tolist() == [2] * 4 for test in tests)
    table = sweep({"mine": numpy_2dpca}, train_per_class=None, folds=5, k=2, seeds=1)
    assert table.fold.tolist() == list(range(5))


def test_named_noises_and_metrics_and_no_split():
    noises = {
        "none": None,
        "dummies": rjax.noise.add_dummies,
        "two each": partial(rjax.noise.replace, per_class=2),
    }
    metrics = {
        "hit": lambda _, trial: trial.corrupted.sum(),
        "n": lambda _, trial: len(trial.train),
    }
    table = sweep(
        {"mine": numpy_2dpca}, noise=noises, metrics=metrics, train_per_class=None, k=2, seeds=1
    )
    assert table[["noise", "hit", "n"]].values.tolist() == [
        ["none", 0, 40],
        ["dummies", 16, 56],
        ["two each", 8, 40],
    ]
    assert table[["accuracy", "test_arce"]].isna().all(axis=None)


def test_noise_on_all_reaches_the_test_images():
    table = sweep(
        {"mine": numpy_2dpca}, noise=rjax.noise.salt_and_pepper, noise_on="all", k=2, seeds=1
    )
    assert table[["arce", "test_arce"]].isna().all(axis=None)
    assert table.accuracy.notna().all()


def test_repair_is_a_step_before_a_method(views):
    noise = partial(rjax.noise.occlude, fraction=0.6, size=28)
    table = rjax.sweep(
        views.data,
        views.labels,
        methods=["pca2d"],
        k=10,
        seeds=1,
        train_per_class=6,
        noise=noise,
        repair=[False, True],
        progress=False,
    )
    assert report.label(table).tolist() == ["pca2d", "pca2d after repair"]
    assert table.test_arce[1] < 0.9 * table.test_arce[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_per_class": 10}, "left to test"),
        ({"folds": 3}, "not both"),
        ({"k": [0]}, "k must be"),
        ({"noise": lambda key, x: x}, "a pair"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        sweep(["pca2d"], **options)


def test_core_lowers_for_accelerators_at_full_precision():
    def member(key, s):
        trial = make_trial(
            jax.numpy.asarray(stack()), LABELS, np.arange(40) < 20, NOISE, key, "train"
        )
        return measure(rjax.gc2dpca(trial.train, 3, s), trial)

    assert_lowers_at_full_precision(
        jax.vmap(member), jax.random.split(jax.random.key(0)), np.ones(2, "f4")
    )


@pytest.fixture
def table():
    rows = [
        {
            "method": name,
            "s": s,
            "k": k,
            "seed": seed,
            "accuracy": 0.5 + shift + 0.01 * np.sin(seed * k + shift * 50),
        }
        for name, s, shift in [("=A|b_$\\frac$", np.nan, 0), ("_GC", 1.0, 0.02), ("_GC", 2.0, 0.03)]
        for k in (2, 3)
        for seed in range(6)
    ]
    return pd.DataFrame(rows)


def test_paired_tests_with_holms_correction(table):
    tests = report.paired_tests(table, "_GC s=1")
    first, second = (table.accuracy[start : start + 6].to_numpy() for start in (0, 12))
    assert tests.p[0] == close_to(stats.ttest_rel(first, second).pvalue)
    np.testing.assert_allclose(
        np.sort(tests.p_holm), np.minimum(np.maximum.accumulate(np.sort(tests.p) * [4, 3, 2, 1]), 1)
    )


def test_labels_stay_text_in_tables_and_plots(table):
    cells = report.wide(table)
    first = 100 * table.accuracy[:6]
    assert cells.iloc[0, 1] == f"{first.mean():.1f} ± {first.std():.1f}"
    assert r"=A\|b\_\$\\frac\$" in report.to_markdown(cells)
    assert r"=A\textbar{}b\_\$\textbackslash{}frac\$" in report.to_latex(cells)
    assert report.to_csv(cells).startswith("k,'=A|b")
    for x, names in (("k", ["_GC s=1", "_GC s=2"]), ("s", ["_GC"])):
        figure = rjax.plots.curves(table, x=x)
        assert figure._repr_png_()
        assert [text.get_text() for text in figure.legends[0].get_texts()] == [
            table.method[0],
            *names,
        ]

"""Which fits a sweep makes, and how it runs them."""

import io
import threading
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import rjax
from rjax.core import batching, jit, sharding
from rjax.sweeps import columns, fitting, running, threads
from tests.helpers import assert_lowers_at_full_precision, close_to, compilations, stack
from tests.sweeps.helpers import (
    IMAGES,
    LABELS,
    NOISE,
    numpy_2dpca,
    seen_by_metric,
    sweep,
    talking_2dpca,
)

pytestmark = pytest.mark.xdist_group("sweep")
METHODS = {"GC": (rjax.gc2dpca, {"s": [0.5, 1]}), "angle": rjax.angle_2dpca}


def test_rows_equal_separate_fits_on_the_seeds_split_and_noise(x64):
    table = sweep(METHODS)
    assert list(table) == [
        *("method", "s", "k", "train_per_class", "seed"),
        *columns.ALWAYS,
        *("n_train", "n_test", "trial", "converged", "error"),
    ]
    assert len(table) == 12
    for row in table.itertuples():
        shuffle = np.random.default_rng(row.seed).permutation(40)
        training = np.array(
            [np.sum(shuffle[np.equal(LABELS, LABELS[i])] < shuffle[i]) < 5 for i in range(40)]
        )
        noisy, corrupted = NOISE(jax.random.fold_in(jax.random.key(row.seed), 0), IMAGES[training])
        method = partial(rjax.gc2dpca, s=row.s) if row.method == "GC" else rjax.angle_2dpca
        model = method(noisy, row.k)
        accuracy = rjax.metrics.accuracy(
            model, noisy, LABELS[training], IMAGES[~training], LABELS[~training]
        )
        assert row.accuracy == close_to(accuracy)
        assert row.arce == close_to(rjax.metrics.arce(model, noisy, ~corrupted), rel=1e-9)
        assert row.test_arce == close_to(rjax.metrics.arce(model, IMAGES[~training]), rel=1e-9)
        assert row.iterations == np.sum(model.info.iterations)
        assert (row.n_train, row.n_test) == (20, 20)


@pytest.mark.parametrize("in_turn_on", [("cpu",), ()], ids=["in turn", "side by side"])
def test_batches_are_vmapped_and_give_the_same_rows(x64, monkeypatch, in_turn_on):
    singly, batches, vmapped = sweep(METHODS, k=3), [], fitting._vmapped

    def counted(members, *arguments, **static):
        batches.append(len(members))
        return vmapped(members, *arguments, **static)

    monkeypatch.setattr(batching, "IN_TURN_ON", in_turn_on)
    monkeypatch.setattr(fitting, "_vmapped", counted)
    monkeypatch.setattr(fitting, "fit_alone", None)
    monkeypatch.setattr(jit, "_program", jit._program.__wrapped__)  # so that it is batched afresh
    pd.testing.assert_frame_equal(sweep(METHODS, k=3, batch_size=4), singly, rtol=1e-7)
    assert batches == [4, 2]


def test_an_error_in_a_batch_shows(monkeypatch):
    def broken(*_):
        raise RuntimeError("broken batch")

    monkeypatch.setattr(sharding, "spread", broken)
    with pytest.warns(UserWarning, match="4 of 4 rows failed.*broken batch"):
        sweep({"ours": partial(rjax.pca2d)}, batch_size=2)


def test_a_bad_option_in_a_batch_costs_only_its_own_rows():
    @rjax.method()
    def shifted(images, k, shift):
        shift = rjax.core.checks.number(shift, "shift", images.dtype)
        return rjax.ImageModel(jnp.eye(6, k), images[0] + shift)

    with pytest.warns(UserWarning, match="shift must be finite and at least 0"):
        table = sweep({"mine": (shifted, {"shift": [1.0, -1.0, 2.0]})}, k=2, batch_size=6)
    assert (table.error != "").tolist() == (table["shift"] < 0).tolist()


def test_an_accelerators_batches_count_the_kernel_matrix(monkeypatch):
    asked = []
    monkeypatch.setattr(running, "_on_cpu", lambda: False)
    monkeypatch.setattr(sharding, "batch_size", lambda size: asked.append(size) or 1)
    monkeypatch.setattr(running.Runner, "_batched", lambda *_: [])
    data = np.random.default_rng(0).normal(size=(600, 3))
    rjax.sweep(data, methods=["pca", "kpca"], k=2, seeds=1, progress=False)
    assert asked[0] < 4 * 600**2 / 10
    assert asked[1] >= 4 * 600**2


def test_a_numpy_method_is_refitted_for_each_k_unless_it_says_that_it_is_nested(capsys):
    table = sweep({"mine": talking_2dpca, "ours": rjax.pca2d}, seeds=1).set_index("method")
    np.testing.assert_allclose(table.arce["mine"], table.arce["ours"], rtol=1e-4)
    assert capsys.readouterr().out == "fitted 2\nfitted 3\n"
    sweep({"mine": rjax.method(nested=True, traceable=False)(talking_2dpca)}, seeds=1)
    assert capsys.readouterr().out == "fitted 3\n"


def test_a_nested_method_may_return_a_plain_info():
    @rjax.method(nested=True, traceable=False)
    def mine(images, k):
        info = rjax.Info(converged=True, iterations=7, objective=1.0, rank=k)
        return replace(numpy_2dpca(images, k), info=info)

    table, seen = seen_by_metric({"mine": mine}, seeds=1)
    assert [model.basis.shape[1] for model, _ in seen] == [2, 3]
    assert table.iterations.tolist() == [7, 7]
    np.testing.assert_allclose(table.arce, sweep({"mine": numpy_2dpca}, seeds=1).arce, rtol=1e-5)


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


def test_a_study_compiles_one_program_for_each_method_and_two_for_its_noise():
    images, methods = stack(shape=(40, 9, 6)), ["pca2d", "omf_2dpca"]
    with compilations() as seen:
        sweep(methods, images=images, k=[1, 2, 3], seeds=3)
    assert 0 < len(seen) <= 4
    with compilations() as seen:
        sweep(methods, images=images, k=[4, 5], seeds=[7])
    assert seen == []


def test_only_our_own_methods_leave_the_callers_thread(monkeypatch):
    places, alone = {}, fitting.fit_alone

    def watched(fit, *arguments):
        places[fit.cells["method"]] = threading.current_thread()
        return alone(fit, *arguments)

    monkeypatch.setattr(fitting, "fit_alone", watched)
    mine = rjax.method()(lambda x, k: rjax.pca2d(x, k))
    sweep({"ours": rjax.pca2d, "mine": mine, "loss": rjax.from_loss(lambda error: error)})
    assert places["mine"] is threading.current_thread() not in (places["ours"], places["loss"])


def test_jobs_see_the_callers_jax_settings():
    def settings():
        return jax.config.jax_enable_x64, jax.config.jax_default_matmul_precision

    with jax.enable_x64(True):
        assert list(threads.as_completed([settings] * 9)) == [(True, None)] * 9
    with jax.default_matmul_precision("bfloat16"):
        assert list(threads.as_completed([settings] * 9)) == [(False, "bfloat16")] * 9


def test_two_sided_takes_pairs():
    both = partial(rjax.two_sided, rjax.pca2d)
    table, seen = seen_by_metric({"both": both}, k=[(3, 2), 2], seeds=1)
    assert table.k.tolist() == [2, "3x2"]
    assert [rjax.transform(m, IMAGES).shape[1:] for m, _ in seen] == [(2, 2), (3, 2)]
    mixed = sweep({"both": (both, {"k": (3, 2)}), "one": rjax.pca2d}, k=2, seeds=1)
    assert mixed.k.tolist() == ["3x2", 2]
    assert mixed.arce[0] == table.arce[1]


def test_the_explorer_is_a_column():
    methods = {"auto": (rjax.gc2dpca, {"s": "auto"}), "called": rjax.explore_s}
    table, seen = seen_by_metric(methods, k=3, seeds=1)
    found = rjax.explore_s(seen[0][1].train, 3)
    assert table.s[0] == "auto"
    assert table.chosen_s.tolist() == [close_to(found.s)] * 2
    assert table.test_arce[0] == close_to(rjax.metrics.arce(found.model, seen[0][1].test), rel=1e-4)


@pytest.mark.slow
def test_any_exploration_is_a_column_and_a_bilateral_method_takes_pairs():
    cauchy = rjax.from_loss(lambda error, scale=1.0: jnp.log1p((error / scale) ** 2))
    methods = {
        "explored": lambda x, k: rjax.explore(cauchy, x, k, {"scale": (0.5, 4)}),
        "bilateral": ("capped_bilateral_2dpca", {"k": [2, (3, 2)]}),
    }
    table, seen = seen_by_metric(methods, k=3, seeds=1)
    assert 0.5 <= table.chosen_scale[0] <= 4
    assert table.k.tolist() == [3, 2, "3x2"]
    expected = [close_to(rjax.metrics.arce(m, trial.test), rel=1e-4) for m, trial in seen]
    assert table.test_arce.tolist() == expected


def test_methods_get_a_key_and_labels_if_they_need_them():
    got = []

    def needy(images, k, key, labels):
        got.append((tuple(jax.random.key_data(key).tolist()), labels))
        return numpy_2dpca(images, k)

    def optional(images, k, key=None):
        got.append(key)
        return numpy_2dpca(images, k)

    for _ in range(2):
        sweep({"mine": needy}, k=2)
    assert got[0][0] == got[2][0] != got[1][0]
    assert np.bincount(got[0][1]).tolist() == [5] * 4
    sweep({"without": optional, "with": (optional, {"key": "auto"})}, k=2, seeds=1)
    assert got[4] is None
    assert tuple(jax.random.key_data(got[5]).tolist()) == got[0][0]


def test_options_keep_apart_from_the_tables_own_columns():
    def mine(images, k, iterations, weight):
        return numpy_2dpca(images, k)

    options = {"iterations": [3, 3], "weight": [lambda e: e, lambda e: 1]}
    table = sweep({"mine": (mine, options)}, k=2, seeds=1, metrics={"hit": lambda *_: 1})
    assert table.option_iterations.tolist() == [3, 3]
    assert table.weight.tolist() == ["<lambda> 1", "<lambda> 2"]
    shuffled = pd.read_csv(io.StringIO(table[sorted(table)].to_csv(index=False)))
    settings = {"method", "option_iterations", "weight", "k", "train_per_class"}
    assert set(columns.settings(shuffled)) == settings


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": [0]}, "k must be"),
        ({"k": [(1, 2, 3)]}, "a pair for two_sided"),
        ({"seeds": []}, "at least one"),
        ({"noise": lambda key, x: x}, "a pair"),
        ({"noise": "occlude"}, "must be a function"),
        ({"metrics": ["speed"]}, "built-in metric"),
        ({"metrics": {"seed": len}}, "cannot be called seed"),
        ({"select": "speed"}, "select must be one of"),
        ({"select_k": True}, "pass select="),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(rjax.InputError, match=message):
        sweep(["pca2d"], **options)


def test_noise_fit_and_measures_lower_for_accelerators_at_full_precision():
    def member(key, s):
        noisy, corrupted = NOISE(key, stack())
        model = rjax.gc2dpca(noisy, 3, s)
        accuracy = rjax.metrics.accuracy(model, noisy, LABELS, stack(1), LABELS)
        return accuracy, rjax.metrics.arce(model, noisy, ~corrupted)

    keys = jax.random.split(jax.random.key(0))
    assert_lowers_at_full_precision(jax.vmap(member), keys, np.ones(2, "f4"))

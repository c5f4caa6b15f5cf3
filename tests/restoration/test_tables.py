import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import rjax
from experiments.tables import hidden_cells, moved_cells, odds, spectra
from rjax.restoration.tables import gaussian


def related(seed=0, n=300, d=8, noise=0.2):
    """Columns that share three factors, in different units. All seeds share the loadings."""
    loadings = np.random.default_rng(d).normal(size=(3, d))
    loadings /= np.linalg.norm(loadings, axis=0)
    rng = np.random.default_rng([seed, 1])
    return (rng.normal(size=(n, 3)) @ loadings + noise * rng.normal(size=(n, d))) * units(d)


def units(d=8):
    return 10.0 ** (np.arange(d) % 7 - 3)


def scattered(shape, share, seed=1):
    return np.random.default_rng(seed).random(shape) < share


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


CLEAN = {
    "40 x 100": (lambda rng: rng.normal(size=(40, 100)), 15, 0.025),
    "100 x 1000": (lambda rng: rng.normal(size=(100, 1000)), 2, 0.025),
    "one column": (lambda rng: rng.normal(size=(1000, 1)), 3, 0.02),
    "few rows": (lambda rng: rng.normal(size=(12, 4)), 30, 0.03),
    "related": (lambda rng: related(rng.integers(99), d=40), 3, 0.025),
    "log-normal": (lambda rng: rng.lognormal(size=(1000, 8)), 2, 0.035),
    "counts": (lambda rng: rng.poisson([0.1, 0.5, 1, 3, 9], (1000, 5)), 2, 0.025),
    "yes/no only": (lambda rng: rng.random((500, 12)) < np.linspace(0.02, 0.5, 12), 1, 0.02),
    "gaps": (lambda rng: np.where(rng.random((1000, 8)) < 0.3, np.nan, related(n=1000)), 2, 0.03),
}


@pytest.mark.parametrize("kind", CLEAN)
def test_clean_tables_raise_few_alarms(kind):
    draw, repeats, most = CLEAN[kind]
    rng = np.random.default_rng(0)
    assert np.mean([rjax.outliers(draw(rng)).flagged for _ in range(repeats)]) <= most


@pytest.mark.slow
def test_a_clean_table_as_wide_as_a_face():
    assert rjax.outliers(np.random.default_rng(0).normal(size=(400, 10304))).flagged.mean() <= 0.02


@pytest.mark.parametrize("share", [0.002, 0.01, 0.1])
def test_false_alarms_holds_for_new_rows(share):
    reference, new = rjax.fit_repair(related(n=2000), false_alarms=share), related(1, n=10_000)
    flagged = rjax.outliers(new, model=reference).flagged
    assert share / 3 < flagged.mean() < 1.5 * share
    assert rjax.outliers(new, model=reference, false_alarms=share / 2).flagged.sum() < flagged.sum()


@pytest.mark.parametrize("share", [0.02, 0.15])
@pytest.mark.parametrize("others", [1, 5])
def test_a_yes_is_no_outlier(share, others):
    yes = scattered(2000, share)
    found = rjax.outliers(np.c_[np.random.default_rng(0).normal(size=(2000, others)), yes])
    assert found.flagged[yes].mean() <= 0.05
    assert not found.mask[:, -1].any()


@pytest.mark.parametrize("shape", [(200, 12), (30, 100)])
@pytest.mark.parametrize("every", [10, 5])
@pytest.mark.parametrize("clustered", [False, True])
def test_odd_rows_are_flagged(shape, every, clustered):
    table, odd = related(0, *shape), np.arange(shape[0]) % every == 0
    strays = 5 * np.random.default_rng(1).normal(size=table[odd].shape) * units(shape[1])
    table[odd] = strays[0] + table[odd] / 5 if clustered else strays
    table[:, 0] = 4
    flagged = rjax.outliers(table).flagged
    assert flagged[odd].all()
    assert flagged[~odd].mean() < 0.05


@pytest.mark.parametrize("shape", [(500, 2), (300, 20), (40, 100), (60, 400)])
@pytest.mark.parametrize("share", [0.1, 0.25])
@pytest.mark.parametrize("every", [1, 10])
def test_a_shifted_cluster_is_flagged(shape, share, every):
    table, odd = related(1, *shape), np.arange(shape[0]) < share * shape[0]
    table[odd, ::every] += 6 * units(shape[1])[::every]
    flagged = rjax.outliers(table).flagged
    assert flagged[odd].mean() > 0.97
    assert flagged[~odd].mean() < 0.07


def test_a_saved_reference_knows_the_clusters_among_its_rows(tmp_path):
    table, new = related(), related(1, n=100)
    for rows in (table, new):
        rows[::8] += 6 * units()
        rows[1::8] -= 6 * units()
    rjax.save_model(tmp_path / "reference.npz", rjax.fit_repair(table))
    flagged = rjax.outliers(new, model=rjax.load_model(tmp_path / "reference.npz")).flagged
    odd = np.arange(100) % 8 < 2
    assert flagged[odd].all() and flagged[~odd].mean() < 0.05


@pytest.mark.parametrize("shape", [(300, 12), (60, 400)])
def test_wrong_cells_are_found_and_gaps_filled(shape):
    truth = related(0, *shape)
    wrong = scattered(shape, 0.03)
    gaps = scattered(shape, 0.1, seed=2) & ~wrong
    table = np.where(gaps, np.nan, truth + 6 * wrong * units(shape[1]))
    before, fixed = table.copy(), rjax.repair(table)
    np.testing.assert_array_equal(table, before)
    np.testing.assert_array_equal(fixed.gaps, gaps)
    np.testing.assert_array_equal(fixed.data[~fixed.mask], table[~fixed.mask])
    assert np.sum(fixed.mask != (wrong | gaps)) < 0.1 * wrong.sum()
    assert rmse(((fixed.data - truth) / units(shape[1]))[wrong | gaps]) < 0.4
    assert np.median(fixed.probability[wrong]) > 0.99 > 0.01 > np.median(fixed.probability)
    found = rjax.outliers(table)
    np.testing.assert_array_equal(found.mask, fixed.mask & ~gaps)
    assert np.median((found.residual / units(shape[1]))[wrong]) == pytest.approx(6, abs=0.2)


def test_a_cell_that_is_wrong_only_for_its_row():
    table = related(d=12, noise=0.05)
    row = np.argmin(abs(table[:, 3] - 1))
    table[row, 3] = -1
    fixed = rjax.repair(table)
    assert np.flatnonzero(fixed.mask[row]).tolist() == [3]
    assert fixed.data[row, 3] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("width", [1, 2, 5])
def test_a_tenth_of_a_column_shifted_is_not_taken_for_a_skew(width):
    table = np.random.default_rng(width).normal(size=(500, width))
    table[:50, 0] += 6
    assert rjax.repair(table).mask[:50, 0].mean() > 0.9


def test_a_group_of_rows_is_not_rewritten():
    table, group = related(n=1000), scattered(1000, 0.12)
    table[group, :2] += 20 * units()[:2]
    assert rjax.repair(table).mask[group].mean() < 0.01


def test_a_row_that_is_all_wrong_is_lost_and_left_alone():
    table = related()
    table[7] = 30 * units() * [1, -1, 1, 1, -1, -1, 1, np.nan]
    fixed = rjax.repair(table)
    assert fixed.flagged[7] and fixed.lost[7]
    assert fixed.mask[7].tolist() == [False] * 7 + [True]
    assert abs(fixed.data[7, 7]) < 3 * units()[7]


def test_units_and_offsets_do_not_matter():
    table = related()
    table[3, 2], table[5, 1], table[9, 4] = 1, np.nan, np.inf
    plain = rjax.repair(table)
    assert plain.mask[[3, 5, 9], [2, 1, 4]].all()
    for scale, offset in [(1e-8, 0), (1e8, 0), (1, 1e6)]:
        moved = rjax.repair(scale * table + offset)
        np.testing.assert_array_equal(moved.mask, plain.mask)
        np.testing.assert_allclose(
            (moved.data - offset) / scale / units(), plain.data / units(), 0, 0.02
        )


def test_a_mask_names_the_only_cells_to_refill():
    truth, mask = related(), scattered((300, 8), 0.05)
    table = np.where(mask, -999, truth)
    table[np.argmin(mask.any(1)), 0] = 1
    fixed = rjax.repair(table, mask=mask)
    np.testing.assert_array_equal(fixed.mask, mask)
    assert rmse(((fixed.data - truth) / units())[mask]) < 0.5


def test_masked_integers_stay_integers():
    truth = np.round(related() / units() * 20 + 120).astype(np.uint8)
    gaps = scattered(truth.shape, 0.05)
    fixed = rjax.repair(np.ma.array(truth * ~gaps, mask=gaps))
    assert fixed.data.dtype == np.uint8
    assert not np.ma.is_masked(fixed.data)
    assert rmse((fixed.data - truth.astype(float))[gaps]) < 10


def frame(seed=0):
    x = related(seed) / units()
    table = pd.DataFrame(x[:, :5], columns=list("abcde"), index=np.arange(300)[::-1])
    table.insert(0, "name", [f"row {i}" for i in range(300)])
    return table.assign(
        count=pd.array(np.round(50 + 10 * x[:, 5]), "Int64"),
        sign=np.where(x[:, 0] > 0, 0.5, -2.25),
        yes=pd.array(x[:, 0] > 0, "boolean"),
        empty=np.nan,
    )


def test_a_data_frame_keeps_its_text_types_and_index():
    truth = frame()
    table, row = truth.copy(), np.argmax(truth["a"])
    table.iloc[row, 6:9], table.iloc[4, 2] = None, 40
    fixed = rjax.repair(table)
    assert fixed.columns == tuple(table)
    assert fixed.mask[4, 2] and fixed.mask[row, 6:9].all() and not fixed.mask[:, [0, 9]].any()
    pd.testing.assert_frame_equal(
        fixed.data.mask(fixed.mask), table.mask(fixed.mask), check_exact=True
    )
    assert fixed.data.dtypes.equals(table.dtypes)
    assert fixed.data.iloc[row, 7:9].tolist() == [0.5, True]
    assert abs(fixed.data.iloc[row, 6] - truth.iloc[row, 6]) < 12


def test_a_saved_reference_matches_columns_by_title(tmp_path):
    reference, new = rjax.fit_repair(frame()), frame(1)[:3]
    rjax.save_model(tmp_path / "reference.npz", reference)
    loaded = rjax.load_model(tmp_path / "reference.npz")
    new.iloc[1, 2] = 40
    plain = rjax.outliers(new, model=reference)
    turned = rjax.outliers(new.iloc[:, ::-1].assign(extra=1e9), model=loaded)
    assert np.argwhere(plain.mask).tolist() == [[1, 2]]
    np.testing.assert_array_equal(turned.score, plain.score)
    np.testing.assert_array_equal(turned.mask[:, -2::-1], plain.mask)
    np.testing.assert_allclose(rjax.outliers(new[1:2], model=loaded).score, plain.score[1:2])
    with pytest.raises(rjax.InputError, match=r"lacks the reference's columns \['b'\]"):
        rjax.outliers(new.drop(columns="b"), model=loaded)
    with pytest.raises(rjax.InputError, match="is for 9 columns, not 8"):
        rjax.outliers(related(), model=loaded)


def test_under_jit_and_vmap():
    tables = np.stack([related(0), related(1)]).astype("f4")
    tables[:, 3, 2], tables[:, 5, 1] = 9, np.nan
    batch, plain = jax.jit(jax.vmap(rjax.repair))(tables), rjax.repair(tables[1])
    np.testing.assert_array_equal(batch.data[1], plain.data)
    np.testing.assert_array_equal(batch.mask[1], plain.mask)
    with pytest.raises(TypeError, match="has no derivative"):
        jax.grad(lambda table: rjax.outliers(table).score.sum())(tables[0])


def test_bad_input_is_named():
    for table, options, cause in [
        (related()[:4], {}, "number of rows"),
        (related() * np.nan, {}, "number of rows"),
        (related() * 1j, {}, "real numbers"),
        (frame()[["name"]], {}, "no column of numbers"),
        (related(), {"false_alarms": 0}, "false_alarms"),
        (related(), {"mask": np.zeros(3, bool)}, "mask must be"),
    ]:
        with pytest.raises(rjax.InputError, match=cause):
            rjax.repair(table, **options)


@given(
    arrays(
        float,
        st.tuples(st.integers(5, 30), st.integers(1, 6)),
        elements=st.sampled_from([0, 1, np.nan, np.inf]) | st.floats(-1e30, 1e30),
    )
)
def test_any_table_comes_back_whole(table):
    table[:5, 0] = np.nan_to_num(table[:5, 0], posinf=3)
    fixed = rjax.repair(table)
    np.testing.assert_array_equal(fixed.data[~fixed.mask], table[~fixed.mask])
    assert not np.isnan(fixed.data[:, ~np.isnan(table).all(0)]).any()
    assert np.isfinite(fixed.score).all()
    assert ((fixed.probability >= 0) & (fixed.probability <= 1)).all()


def test_predictions_are_those_of_the_law_fitted_without_the_row():
    z, hidden = related(n=20) / units(), scattered((20, 8), 0.3)
    law = gaussian.estimate(
        z, np.full(20, 0.05), np.zeros((8, 8)), np.zeros(8, bool), np.array([0])
    )
    found = gaussian.predict(law, z, hidden)
    for i in range(20):
        others = np.delete(z, i, 0)
        x, covariance = z[i] - others.mean(0), np.cov(others.T) * 18 / 20
        for j in range(8):
            given = ~hidden[i] & (np.arange(8) != j)
            slopes = np.linalg.solve(covariance[np.ix_(given, given)], covariance[given, j])
            assert found.expected[i, j] == pytest.approx(z[i, j] - x[j] + slopes @ x[given])
            assert found.variance[i, j] == pytest.approx(
                covariance[j, j] - slopes @ covariance[given, j]
            )


@pytest.fixture
def tables(real_data):
    return real_data / "real" / "tables"


@pytest.mark.slow
def test_odds_tables(tables):
    mean = odds(tables).loc["mean"]
    assert mean["AUROC"] >= 0.9 and mean["clean rows flagged"] <= 0.05 and mean["recall"] >= 0.5


@pytest.mark.parametrize("signs", [(-1, 1), (1,)])
def test_moved_cells_of_wbc(tables, signs):
    found = moved_cells(tables, 0.05, signs)
    assert found["F"] >= 0.85 and found["error left"] <= 0.7


@pytest.mark.parametrize("name", ["glass_spectra", "octane"])
def test_the_clusters_in_real_spectra(tables, name):
    found = spectra(tables, name)
    assert found["recall"] == 1 and found["others"] < 0.25


def test_topgear_as_it_is(tables):
    cars = pd.read_csv(tables / "topgear.csv")
    fixed = rjax.repair(cars)
    wrong = pd.DataFrame(fixed.mask & ~fixed.gaps, columns=fixed.columns)
    assert wrong["Weight"][cars["Weight"] == 210].tolist() == [True]
    assert wrong["Acceleration"][cars["Acceleration"] == 0].tolist() == [True] * 5
    assert wrong.sum().sum() < 30


@pytest.mark.slow
def test_dposs_is_filled_as_well_as_by_iterative_imputer(tables):
    errors = hidden_cells(tables)["RMSE"]
    assert errors["rjax.repair"] <= errors["IterativeImputer"]

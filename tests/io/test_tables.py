import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rjax import InputError, load_data

TABLE = np.array([[1.5, 20.25, -3], [2.5, 1000.5, 4e-3], [0.125, 7, 8], [9, 1.75, 2]])
CSV = "1.5,20.25,-3,a\n2.5,1000.5,4e-3,b\n0.125,7,8,a\n9,1.75,2,b\n"
TITLES = ["len", "wid", "mass"]
SIZES = pd.DataFrame(np.random.default_rng(0).normal(5, 1, (30, 3)).round(2), columns=TITLES)
ROWS = np.arange(30)
NAMES = [f"p{i}" for i in ROWS]
KINDS = list("abc" * 10)
DAYS = pd.date_range("2024-01-01", periods=30)


@pytest.fixture
def load(tmp_path):
    """Load text, bytes or a frame as a file."""

    def load(content, name="t.csv", **options):
        content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_data(tmp_path / name, **options)

    return load


def beside(**columns):
    """These columns, and then the sizes."""
    return pd.concat([pd.DataFrame(columns), SIZES], axis=1)


def assert_sizes(dataset):
    np.testing.assert_array_equal(dataset.data, SIZES)
    assert dataset.columns == TITLES
    assert dataset.data.flags.writeable


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeffu,v,w,kind\r\n" + CSV.replace("\n", "\r\n"),
        CSV.replace(",", ";").replace(".", ","),
        "u;v;w;kind\n" + CSV.replace(",", ";").replace(".", ",").replace("1000,5", "1.000,5"),
        "Results, January\n\nu,v,w,kind\n" + CSV.replace("b\n", "b\n\n,,,\n"),
        "Results;;;\n" + CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        CSV.replace(",", "   "),
        CSV.replace("1.5,20.25", '"1.5", 20.25').replace("\n", ",\n"),
        ",u,v,w,kind\n" + "".join(f"{i},{line}\n" for i, line in enumerate(CSV.split())),
        "u,v,w,kind\n" + "".join(f"{i},{line}\n" for i, line in enumerate(CSV.split(), 1)),
        "400,410,420,class\n" + CSV,
        CSV.replace("\n", "\r"),
        CSV.replace("b\n", "b\n   \n"),
        "  " + CSV.replace("\n", ", \n  "),
        CSV.replace("\n", "\r\r\n"),
        CSV.replace(",", "|").replace("1000.5", "1'000.5"),
        CSV.replace("1000.5", '"1,000.5"').replace("7", "７"),
        CSV.replace(",", ";").replace(".", ",").replace("1000", "1\xa0000"),
        "sep=;\nu;v;w;kind\n" + CSV.replace(",", ";"),
        "Device,X 1\nPoints,4\n\nu,v,w,kind\n" + CSV + "Source: the laboratory\n",
        "```csv\nu,v,w,kind\n" + CSV + "```\n",
        "# run 5 of 7\n" + CSV.replace("8,a\n", "8,a\n# paused, 2 minutes\n"),
        "# made on 3 May by the script\n# u v w kind\n" + CSV.replace(",", " "),
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    dataset = load_data(tmp_path / "t.csv")
    np.testing.assert_array_equal(dataset.data, TABLE)
    assert dataset.labels.tolist() == list("abab")


@pytest.mark.parametrize("rows", [6, 30, 300])
@pytest.mark.parametrize(
    ("titles", "low", "high"),
    [("a b c pulse", 55, 90), ("a b age", 20, 27), ("x y z", 1, 9), ("q0 q1 q2 q3 q4", 1, 6)],
)
@pytest.mark.parametrize("all_whole", [False, True])
def test_whole_numbers_under_a_header_are_features(load, rows, titles, low, high, all_whole):
    titles, rng = titles.split(), np.random.default_rng(rows)
    table = pd.DataFrame(rng.integers(low, high, (rows, len(titles))), columns=titles)
    table[titles[:-1]] += 0 if all_whole else 0.25
    loaded = load(table)
    np.testing.assert_array_equal(loaded.data, table)
    assert (loaded.labels, loaded.columns, loaded.set_aside) == (None, titles, {})


@pytest.mark.parametrize("title", ["label", "Class", "class_id", "TrueLabel", "target"])
def test_a_title_makes_numbers_labels(load, title):
    loaded = load(beside(**{title: ROWS % 3}))
    assert_sizes(loaded)
    np.testing.assert_array_equal(loaded.labels, ROWS % 3)


@pytest.mark.parametrize(
    "classes", [["01", "001", "1"], ["None", "NA", "mild"], ["é", "e", "E"], ["1E2", "10E1", "1E3"]]
)
def test_labels_stay_as_typed(load, classes):
    assert load(SIZES.assign(label=classes * 10)).labels.tolist() == classes * 10


def test_without_a_header_only_codes_in_blocks_are_labels(load):
    text = beside(code=ROWS // 10 + 1).to_csv(header=False, index=False)
    assert load(text).labels.tolist() == [1] * 10 + [2] * 10 + [3] * 10
    assert load(text, labels=False).data.shape == (30, 4)


@pytest.mark.parametrize(
    "title", ["id", "sample_id", "SampleID", "Patient No.", "patientid", "subject", "", "#"]
)
@pytest.mark.parametrize("numbers", [ROWS + 1001, ROWS * 37 % 101, [f"{i:03}" for i in ROWS]])
def test_an_identifier_gives_the_names(load, title, numbers):
    loaded = load(beside(**{title: numbers}).to_csv(index=False) + "\n")
    assert_sizes(loaded)
    assert loaded.names == [*map(str, numbers)]


def test_of_two_identifiers_the_more_telling_gives_the_names(load):
    indexed, named = load(beside(id=ROWS + 1001).to_csv()), load(beside(id=ROWS, name=NAMES))
    assert_sizes(indexed)
    assert_sizes(named)
    assert (indexed.names[0], list(indexed.set_aside)) == ("1001", ["column 0"])
    assert (named.names, list(named.set_aside)) == (NAMES, ["column 'id'"])


def test_names_may_repeat_now_and_then(load):
    loaded = load(beside(car=(names := [*NAMES[:29], "p0"])))
    assert (loaded.names, loaded.labels) == (names, None)


def test_a_first_name_is_not_taken_for_a_title(load):
    text = beside(name=[f"id_{i}" for i in ROWS]).to_csv(header=False, index=False)
    np.testing.assert_array_equal(load(text).data, SIZES)


def test_a_measurement_with_the_title_of_an_identifier_is_a_feature(load):
    assert load(beside(NO=ROWS % 7 / 4, ID=ROWS % 5 / 4)).columns == ["NO", "ID", *TITLES]


@pytest.mark.parametrize(
    "form", ["%Y%m%d", "%Y%m", "%d.%m.%Y", "%Y-%m-%d", "%d %b %Y", "%m/%d/%y %H:%M"]
)
@pytest.mark.parametrize("days", [DAYS, DAYS[ROWS // 10]])
def test_dates_are_neither_features_nor_labels(load, form, days):
    loaded = load(beside(when=days.strftime(form), kind=KINDS))
    assert_sizes(loaded)
    assert loaded.labels.tolist() == KINDS


def test_other_text_is_set_aside(load):
    table = beside(site=list("ns" * 15), kind=KINDS)
    loaded = load(table, labels="Kind")
    assert_sizes(loaded)
    assert (loaded.labels.tolist(), loaded.set_aside) == (KINDS, {"column 'site'": "text"})
    assert "set aside: column 'site', column 'kind'" in repr(load(table))


def test_columns_can_be_chosen_and_dropped(load):
    table = beside(id=ROWS, batch=ROWS % 2, kind=KINDS)
    chosen = load(table, columns=["mass", 3, "id"])
    np.testing.assert_array_equal(chosen.data, table[["mass", "len", "id"]])
    assert (chosen.columns, chosen.labels.tolist()) == (["mass", "len", "id"], KINDS)
    assert list(chosen.set_aside) == ["column 'batch'", "column 'wid'"]
    assert_sizes(load(table, drop="batch"))
    with pytest.raises(InputError, match="no column 'weight', only id, batch"):
        load(table, drop=["weight"])
    with pytest.raises(InputError, match="line 2, column 'kind': 'a' is not a number"):
        load(table, columns=["kind"])


@pytest.mark.parametrize(
    ("titles", "first", "sure"),
    [
        ([400, 402, 404], {}, False),
        ([1650.2, 1648.7, 1640.1], {}, False),
        ([7157, 672, 1956], {}, False),
        ([2019, 2020], {}, False),
        ([0, 1], {}, False),
        ([0, 1, 2], {}, True),
        ([400, 402, 404], {"": ROWS}, True),
        ([400, 402, 404], {"sample": NAMES}, True),
        ([400, 402, 404], {"id": ROWS}, True),
        ([400, 402, 404], {"tree": NAMES}, False),
    ],
)
def test_numeric_titles_never_become_a_sample(load, titles, first, sure):
    values = SIZES.iloc[:, : len(titles)].set_axis(titles, axis=1)
    table = pd.concat([pd.DataFrame(first), values], axis=1)
    if not sure:
        with pytest.raises(InputError, match="header=True"):
            load(table)
    loaded = load(table, header=None if sure else True)
    np.testing.assert_array_equal(loaded.data, values)
    assert loaded.columns == [*map(str, titles)]


def test_a_first_sample_is_never_dropped(load):
    table = np.vstack([[0, 1, 2], np.random.default_rng(0).integers(0, 256, (29, 3))])
    text = pd.DataFrame(table).to_csv(header=False, index=False)
    with pytest.raises(InputError, match="header="):
        load(text)
    np.testing.assert_array_equal(load(text, header=False).data, table)


@pytest.mark.parametrize("form", ["{}%", "{} %", "${}", "{} €", "−{}"])
def test_numbers_with_signs_are_features(load, form):
    loaded = load(SIZES.assign(more=[form.format(i / 4) for i in ROWS % 9]))
    np.testing.assert_array_equal(loaded.data[:, 3], ROWS % 9 / (-4 if "−" in form else 4))
    assert (loaded.labels, loaded.names[1]) == (None, "1")


@pytest.mark.parametrize("gap", ["", "NA", "?", "n/a", "#DIV/0!", "-", " NaN ", "-999"])
@pytest.mark.parametrize("rows", [[3], range(1, 29), [29]])
@pytest.mark.parametrize("columns", [["wid"], TITLES])
def test_gaps_are_nan(load, gap, rows, columns):
    gaps = np.isin(ROWS, rows)[:, None] & np.isin(TITLES, columns)
    table = SIZES.astype(object).mask(gaps, gap)
    loaded = load(table if gap else table.assign(label=KINDS), missing=[-999])
    np.testing.assert_array_equal(loaded.data, SIZES.mask(gaps))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SIZES.assign(lead=["<0.01"] * 18 + [*ROWS[:12]]), "line 2, column 'lead': '<0.01'"),
        (SIZES.assign(lead=["ND"] * 27 + [0.5, 0.7, 0.2]), "line 2, column 'lead': 'ND'"),
        (SIZES.assign(load=[f"{i} kg" for i in ROWS]), "'0 kg' is not a number"),
        (SIZES.assign(share=["40%", "0.4"] * 15), "'40%' is not a number"),
        ("a;b\n1.200;2.100\n1.207;2.113\n", "group thousands"),
        ("a\tb\n1.200\t2.100\n950\t2.113\n", "group thousands"),
        (beside(mrn=ROWS * 7919 + 10**6), "'mrn' may only number the rows"),
        ("1,234;a\n5,678;a\n", "group thousands"),
        (SIZES.assign(y=ROWS % 2), "labels may be in column 'y'"),
        (SIZES.assign(kind=["Oak", "oak", "ash"] * 10), "labels may be in column 'kind'"),
        (
            SIZES.assign(code=ROWS % 3).to_csv(header=False, index=False),
            "labels may be in column 3",
        ),
        (SIZES.assign(label=["a", ""] * 15), "line 3 has no label"),
        (beside(animal=ROWS + 1), "'animal' may only number the rows"),
        (beside(animal_no=ROWS * 37 % 101), "'animal_no' may only number the rows"),
        (beside(name=NAMES, Probennummer=ROWS * 370 % 1010), "'Probennummer' may only number"),
        (beside(name=NAMES, Tier=ROWS * 7 % 30), "'Tier' may only number"),
        (beside(编号=ROWS // 3), "'编号' may only number"),
        (beside(**{"Time (s)": ROWS / 2}), "may only number"),
        (SIZES.assign(well=[f"{i % 3 + 1}E{i // 3}" for i in ROWS]), "'well' may only number"),
        ("len,2019,2020\n1.5,2.5,4\n2.5,1,3\n", "line 1 mixes 'len' with numbers"),
    ],
)
def test_a_doubtful_table_asks_and_each_answer_settles_it(load, content, message):
    with pytest.raises(InputError, match=message) as error:
        load(content)
    assert error.value.options
    for option, value in error.value.options.items():
        assert len(load(content, **{option: value}).data) in (2, 30)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("8,a", "8,a,1"), "line 3 has 5 cells"),
        (CSV.replace(",", " ").replace("1000.5", ""), "line 2 lacks cells"),
        ("u,v\n", "no rows of numbers"),
    ],
)
def test_a_broken_table_names_the_line(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@pytest.mark.parametrize(
    ("footer", "lines"),
    [
        ("Total,150,150,150", 1),
        ("Mean,5,5,5\nSD,1,1,1\n\nMeasured in May", 3),
        (SIZES.agg(["mean", "std"]).set_axis(["MW", "s"]).round(2).to_csv(header=False), 2),
        ("Mean (n=30),5,5,5\nSEM,1,1,1\nN,30,30,30", 3),
        ("Mean,5,5,5\nSEM,1,1,1\nCV%,20,20,20", 3),
        (SIZES.agg(["min", "max"]).to_csv(header=False), 2),
        (SIZES.describe().to_csv(header=False), 8),
        (SIZES.describe().to_csv(index_label="name"), 9),
        ("合计," + ",".join(map(str, SIZES.sum().round(2))), 1),
    ],
)
def test_totals_are_set_aside(load, footer, lines):
    loaded = load(beside(name=NAMES).to_csv(index=False) + footer)
    assert_sizes(loaded)
    assert (next(iter(loaded.set_aside)), len(loaded.set_aside)) == ("line 32", lines)


@pytest.mark.parametrize(
    ("top", "said"),
    [
        ("len,wid,mass\ncm,cm,g", ["line 2"]),
        ("len,wid,mass\n[mm],1/s,%", ["line 2"]),
        ("len,wid,mass\n-,,-", ["line 2"]),
        ("Size,Size,Weight\nlen,wid,mass", ["line 1"]),
        ("Lab,Room,Bench\n\nlen,wid,mass", ["line 1"]),
        ("# len,wid,mass", []),
    ],
)
def test_the_titles_are_found_among_the_top_lines(load, top, said):
    loaded = load(f"{top}\n{SIZES.to_csv(header=False, index=False)}")
    assert_sizes(loaded)
    assert list(loaded.set_aside) == said


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("Total,1,2,3", "a summary"),
        ("Subtotal,1,2,3", "a summary"),
        ("name,len,wid,mass", "the header again"),
        ("# pause", "a comment"),
    ],
)
def test_lines_among_the_samples_are_set_aside(load, line, why):
    loaded = load(beside(name=NAMES).to_csv(index=False).replace("p9,", f"{line}\np9,"))
    assert_sizes(loaded)
    assert loaded.set_aside == {"line 11": why}


def test_statistics_without_names_are_set_aside(load):
    assert_sizes(load(pd.concat([SIZES, SIZES.describe()])))


def test_a_total_on_top_and_means_of_groups_are_set_aside(load):
    text = beside(name=NAMES).to_csv(index=False)
    assert_sizes(load(text.replace("p0,", f"All,{','.join(map(str, SIZES.sum()))}\np0,")))
    assert_sizes(load(text.replace("p15,", "Mean,5,5,5\np15,") + "Mean,5,5,5"))


@pytest.mark.parametrize("name", ["Max", "SD", "25%"])
def test_a_last_sample_may_have_the_name_of_a_statistic(load, name):
    assert_sizes(load(beside(name=[*NAMES[:29], name])))


def test_the_centre_of_a_design_is_a_sample(load):
    design = pd.DataFrame([*np.ndindex(2, 2, 2), (0.5, 0.5, 0.5)], columns=TITLES)
    np.testing.assert_array_equal(load(design).data, design)


def test_scores_that_equal_a_count_and_a_mean_by_chance_are_samples(load):
    assert load("score\n2\n4\n1\n5\n4\n3\n").data.shape == (6, 1)


def test_a_stand_in_for_gaps_is_noted(load):
    assert "missing=[-999]" in repr(load(SIZES.assign(rain=[-999, 0.5, 2] * 10)))
    assert not load(SIZES).notes


def test_a_bug_of_ours_is_not_blamed_on_the_file(load, monkeypatch):
    monkeypatch.setattr("rjax.io.text._open_bytes", None)
    with pytest.raises(TypeError):
        load(SIZES)


def test_what_numpy_saves(tmp_path):
    np.savetxt(tmp_path / "t.txt", SIZES, "%.2f", header="len wid mass")
    assert_sizes(load_data(tmp_path / "t.txt"))


@pytest.mark.parametrize("options", [{}, {"decimal": ",", "sep": ";"}, {"header": False}])
def test_one_column(load, options):
    loaded = load(SIZES[["len"]].to_csv(index=False, **options))
    np.testing.assert_array_equal(loaded.data, SIZES[["len"]])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-8-sig", "utf-8"])
def test_encodings(load, encoding):
    titles = ["länge", "Größe °C", "µm"]
    text = SIZES.set_axis(titles, axis=1).to_csv(sep=";", decimal=",", index=False)
    loaded = load(text.encode(encoding))
    np.testing.assert_array_equal(loaded.data, SIZES)
    assert loaded.columns == titles


def test_another_encoding_can_be_named(load):
    assert load("长度,宽度\n1.5,2\n".encode("gbk"), encoding="gbk").columns == ["长度", "宽度"]


@pytest.mark.parametrize("name", ["z.csv.gz", "z.csv.bz2", "z.tsv.xz", "z.csv.zip", "run_idx2.csv"])
def test_compressed_and_oddly_named_tables(tmp_path, name):
    SIZES.to_csv(tmp_path / name, index=False)
    assert_sizes(load_data(tmp_path / name))


def test_a_table_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr("rjax.io.text.MOST_BYTES", 2000)
    with pytest.raises(InputError, match="GB of text"):
        load(CSV * 100)


def test_an_encoding_that_shows_too_late_is_asked_for(load, monkeypatch):
    monkeypatch.setattr("rjax.io.text._SAMPLE_BYTES", 50)
    assert load("1,b\n" * 15 + "1,é\n" * 2).labels[-1] == "é"
    with pytest.raises(InputError, match="encoding='cp1252'"):
        load((CSV + "1,2,3,é").encode("cp1252"))


def test_spreadsheets(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Notes": ["Measured in May"]}).to_excel(book, sheet_name="notes")
        beside(day=DAYS).to_excel(book, sheet_name="May", index=False, startrow=2, startcol=1)
    assert_sizes(loaded := load_data(path))
    assert list(loaded.set_aside) == ["sheet 'notes'"]
    with pd.ExcelWriter(path, mode="a") as book:
        (2 * SIZES).to_excel(book, sheet_name="June", index=False)
    with pytest.raises(InputError, match="sheet='May'"):
        load_data(path)
    np.testing.assert_array_equal(load_data(path, sheet="June").data, 2 * SIZES)


def test_arff(load):
    attributes = "".join(f"@attribute {title} numeric\n" for title in "uvw")
    text = f"@relation r\n{attributes}@attribute class {{a,b}}\n@data\n{CSV.replace('7,8', '?,8')}"
    loaded = load(text, "t.arff")
    np.testing.assert_array_equal(loaded.data, np.where(TABLE == 7, np.nan, TABLE))
    assert (loaded.labels.tolist(), loaded.columns) == (list("abab"), list("uvw"))


@pytest.mark.parametrize(
    ("last", "outcome"),
    [
        ("1;2,5;é", 2.5),
        ("1;2.5;é", 2.5),
        ("1;?;é", np.nan),
        ("1;2.500;é", "thousands"),
        ("1;2;é;4", "saw 4"),
    ],
)
def test_what_comes_late_in_a_long_file_counts(load, last, outcome):
    text = "a;b;label\n" + "1000;20;ash\n" * 20_000 + last
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            load(text)
    else:
        np.testing.assert_equal((load(text).data[-1, 1], load(text).labels[-1]), (outcome, "é"))


@settings(max_examples=80)
@given(
    shape=st.tuples(st.integers(4, 12), st.integers(1, 5)),
    seed=st.integers(0, 999),
    dialect=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|."]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    above=st.sampled_from(["", "Run 7, in May\n\n"]),
    word=st.sampled_from(["né", "a, b; c", 'say "x"', "two\nlines", "x 1.5"]),
)
def test_any_dialect_gives_the_same_table(
    tmp_path_factory, shape, seed, dialect, quoting, ending, encoding, above, word
):
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=shape) * 10.0 ** rng.integers(0, 5, shape[1])).round(2)
    values[1:][rng.random(shape)[1:] < 0.2] = np.nan
    titles, names = (
        [f"v{j} (µm)" for j in range(shape[1])],
        [f"{word} n{i}" for i in range(shape[0])],
    )
    labels = [f"{word}{'ab'[i % 2]}" for i in range(shape[0])]
    table = pd.DataFrame(values, columns=titles).assign(name=names, label=labels)
    table = table[rng.permutation(table.columns)]
    text = above + table.to_csv(
        index=False, sep=dialect[0], decimal=dialect[1], quoting=quoting, lineterminator="\n"
    )
    text = text.replace("\n", ending).replace(f"two{ending}", "two\n")
    (path := tmp_path_factory.mktemp("dialect") / "t.csv").write_bytes(text.encode(encoding))
    loaded = load_data(path)
    np.testing.assert_array_equal(loaded.data, table[loaded.columns])
    assert (sorted(loaded.columns), loaded.names, loaded.labels.tolist()) == (titles, names, labels)
    rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=loaded.source.delimiter))
    cell = rows[loaded.source.rows[0]][loaded.source.columns[-1]]
    assert float(cell.replace(",", ".")) == loaded.data[0, -1]


@settings(max_examples=200)
@given(
    st.lists(
        st.sampled_from([*'\n\n,,; \t"#1.-%a\0', "12", "0.5", "NA", "id", "label", "1,2\n"]),
        max_size=25,
    )
)
def test_any_text_loads_or_is_refused_in_words(tmp_path_factory, pieces):
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_text("".join(pieces))
    try:
        loaded = load_data(path)
    except InputError as error:
        assert "any.csv" in str(error)
    else:
        assert loaded.data.shape == (len(loaded.names), len(loaded.source.columns))


def test_unquoted_names_with_spaces_do_not_become_columns(tmp_path):
    lines = ["name mass speed", *(f"Fiat Uno {i % 3} {i}.5 {i % 7}.25" for i in range(30))]
    (path := tmp_path / "cars.txt").write_text("\n".join(lines))
    with pytest.raises(InputError, match="3 titles for 5 cells"):
        load_data(path)

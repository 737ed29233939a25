import csv
import gzip
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import hypermargin as hm
from hypermargin.io.table.reader import Table
from hypermargin.tabular.inputs import prepare_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
file_settings = settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60
)


@pytest.mark.parametrize(
    "dialect",
    [
        {},
        {"sep": ";", "decimal": ","},
        {"sep": ";", "decimal": ",", "encoding": "cp1252", "lineterminator": "\r\n"},
        {"sep": "\t", "encoding": "utf-16"},
        {"sep": "|", "lineterminator": "\r"},
        {"decimal": ",", "encoding": "utf-8-sig"},
        {"quoting": csv.QUOTE_ALL},
        {"na_rep": "NA"},
        {"na_rep": "?", "sep": ";"},
    ],
    ids=str,
)
def test_csv_dialect_round_trips(patients, write_table, dialect):
    assert_frame_equal(hm.read_table(write_table(patients, **dialect)), patients)


@pytest.mark.parametrize("sep", [";", "\t"])
@pytest.mark.parametrize("title", ["", "Ward 3\n"])
def test_two_possible_delimiters_require_option(write_table, sep, title):
    table = pd.DataFrame({"Dose, mg": [1.5, 2.5, 3.25], "Weight, kg": [70.2, 80.1, 66.5]})
    text = title + table.to_csv(sep=sep, decimal=",", index=False)
    with pytest.raises(hm.InputError, match=r"two possible delimiters.*delimiter="):
        hm.read_table(path := write_table(text))
    assert_frame_equal(hm.read_table(path, delimiter=sep.replace("\t", "tab")), table)


def test_semicolons_in_every_row_are_not_delimiters(write_table):
    table = pd.DataFrame({"age": [61, 72, 55], "codes": ["a;b", "c;d", "a;d"]})
    assert_frame_equal(hm.read_table(write_table(table)), table)


@pytest.mark.parametrize(
    ("encoding", "names", "levels"),
    [
        ("cp1250", "wiek płeć", "mężczyzna kobieta"),
        ("cp1250", "věk úmrtí", "přežil zemřel"),
        ("cp1250", "életkor kórház", "férfi nő"),
        ("cp1252", "âge unité", "médecine réanimation"),
        ("cp1251", "возраст пол", "муж жен"),
        ("cp1254", "yaş ölüm", "kadın hayır"),
        ("cp932", "年齢 性別", "男 女"),
        ("utf-8", "wiek płeć", "é 男"),
    ],
)
def test_encoding_is_detected(write_table, encoding, names, levels):
    table = pd.DataFrame(zip(range(200), levels.split() * 100, strict=True), columns=names.split())
    assert_frame_equal(hm.read_table(write_table(table, encoding=encoding, sep=";")), table)


LAYOUTS = {
    "title": lambda header, rows: ["Ward 3, January", "", header, *rows],
    "comments": lambda header, rows: ["# Exported: 2020-01-01", "# Rows: 240", header, *rows],
    "excel hint": lambda header, rows: ["sep=,", header, *rows],
    "group names": lambda header, rows: ["Patient,Laboratory,,,Stay,", header, *rows],
    "questions": lambda header, rows: [header, "Age?,Lactate?,Base?,Urine?,Unit?,Died?", *rows],
    "units": lambda header, rows: [header, "years,mmol/L,mmol/L,mL,,", *rows],
    "empty rows": lambda header, rows: [
        "",
        header,
        *rows[:9],
        "  ",
        ",,,,,",
        *rows[9:],
        ",,,,,",
        "",
    ],
    "empty columns": lambda header, rows: [f",{row},," for row in [header, *rows]],
    "total": lambda header, rows: [header, *rows, "Total,1,2,3,,"],
    "footnote": lambda header, rows: [header, *rows, "", "* values at the time of admission"],
    "joined files": lambda header, rows: [header, *rows[:100], header, *rows[100:]],
    "padding": lambda header, rows: [row.replace(",", " , ") for row in [header, *rows]],
    "padded quotes": lambda header, rows: [
        '"' + row.replace(",", '", "') + '"' for row in [header, *rows]
    ],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_is_detected(patients, write_table, layout):
    header, *rows = patients.to_csv(index=False).splitlines()
    assert_frame_equal(
        hm.read_table(write_table("\n".join(LAYOUTS[layout](header, rows)))), patients
    )


def test_workbook_parquet_and_gzip_round_trip(patients, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
        pd.DataFrame({"Read me": ["Made by hand"]}).to_excel(
            writer, sheet_name="Notes", index=False
        )
        patients.to_excel(writer, sheet_name="Data", index=False, startrow=2, startcol=1)
    patients.to_parquet(tmp_path / "t.parquet")
    (tmp_path / "t.CSV.GZ").write_bytes(gzip.compress(patients.to_csv(index=False).encode()))
    for name in ("t.xlsx", "t.xlsx:Data", "t.parquet", "t.CSV.GZ"):
        assert_frame_equal(hm.read_table(tmp_path / name), patients)


def test_vertically_merged_cells_are_filled(tmp_path):
    visits = pd.DataFrame({"patient": ["a", "a", "b", "b"], "day": [1, 2, 1, 2], "x": [5, 6, 7, 8]})
    visits.set_index(["patient", "day"]).to_excel(tmp_path / "t.xlsx", merge_cells=True)
    assert_frame_equal(hm.read_table(tmp_path / "t.xlsx"), visits)


def test_multiple_data_sheets_require_sheet_name(patients, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
        for year in ("2019", "2020"):
            patients.head(3).to_excel(writer, sheet_name=year, index=False)
    with pytest.raises(hm.InputError, match=r"'2019', '2020'.*t.xlsx:SHEET"):
        hm.read_table(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234,5", "1.234", "7"], [1234.5, 1234, 7]),
        (["1,234.5", "1,234", "7"], [1234.5, 1234, 7]),
        (["1\u00a0234,5", "1'234", "0,125"], [1234.5, 1234, 0.125]),
        (["1,5", "2.5", "3"], [1.5, 2.5, 3]),
        (["\u22121.5", "(2.5)", "3-", "１２", "1E3"], [-1.5, -2.5, -3, 12, 1000]),
        (["70 kg", "81.5kg", "64 kg"], [70, 81.5, 64]),
        (["52%", "7.3 %", "100%"], [0.52, 0.073, 1]),
        (["$5", "$6.50", "$1,200"], [5, 6.5, 1200]),
        (["1", "#DIV/0!", "-", "n/a", "2"], [1, np.nan, np.nan, np.nan, 2]),
        (["<0.1"] * 9 + ["0.5", "0.7", "3"], [0.1] * 9 + [0.5, 0.7, 3]),
        ([*map(str, range(1, 13)), "<0.1"], [*range(1, 13), 0.1]),
    ],
)
def test_formatted_numbers_are_parsed(write_table, cells, expected):
    table = hm.read_table(write_table("k;x\n" + "\n".join(f"a;{cell}" for cell in cells)))
    np.testing.assert_array_equal(table["x"], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\nx;1.234\ny;850\n", "row 2, column 'b'.*1.234 or 1234"),
        ('a,b\nx,"1,234"\ny,"2,500"\n', "1.234 or 1234"),
        ("a;b\n0,5;850\n0,7;1,234\n", "row 3, column 'b'.*1.234 or 1234"),
        ("a,b\nx,1\ny,2\nz,<0.1\n", "row 4, column 'b': '<0.1' among numbers"),
        ("a,b\nx,52%\ny,40%\nz,7%\nw,0.3\nv,9%\n", "'0.3' among percentages"),
        ("a,b\nx,1\ny,inf\nz,3\n", "'inf' among numbers"),
        ("a,b\nx,1\ny,2\nz,3 lb\n", "'3 lb' among numbers"),
        ("a,b\nx,1\ny,2,5\n", "row 3 has 3 cells"),
        ("a,b\n1,2.5,x\n2,3.5,y\n", "row 2 has 3 cells"),
        ('a,b\n"x,1\ny,2\n', "line 2: a quotation mark"),
        ("5.1,3.5,4.4,a\n4.9,3.0,1.4,a\n", "holds data, not column names"),
        ("a,b\n", "no rows of data"),
        (",,\n \n", "empty"),
    ],
)
def test_ambiguous_or_malformed_file_raises(write_table, text, message):
    with pytest.raises(hm.InputError, match=f"table.csv.*{message}"):
        hm.read_table(write_table(text))


def test_missing_marker_warns(write_table):
    with pytest.warns(UserWarning, match="'\\?' was read as missing"):
        hm.read_table(write_table("a,b\nx,1\ny,?\nz,3\n"))


def test_ranges_none_and_total_are_categories(write_table):
    table = hm.read_table(
        write_table("hip,age,drug\npartial,<30,None\ntotal,30-40,a\ntotal,>40,b\n")
    )
    assert table.to_numpy().tolist() == [
        ["partial", "<30", "None"],
        ["total", "30-40", "a"],
        ["total", ">40", "b"],
    ]


def test_numeric_header_is_accepted(write_table):
    table = hm.read_table(write_table("400,410,420,class\n0.3,0.1,0.2,a\n0.2,0.5,0.1,b\n"))
    assert list(table) == ["400", "410", "420", "class"]


def test_late_non_ascii_character_is_decoded(write_table):
    assert hm.read_table(write_table("a,b\n" + "1,x\n" * 60_000 + "2,é\n"))["b"].iloc[-1] == "é"


@pytest.mark.parametrize("missing", ["a,b=0", "a=0,b=0.0", ["a=0", "B=0"], {"a": 0, "b": [0]}])
def test_declared_missing_values_become_nan(write_table, missing):
    table = hm.read_table(write_table("a,b,c\n0,0.0,0\n1,1,1\n"), missing=missing)
    assert table.isna().sum().tolist() == [1, 1, 0]


def test_numeric_dtype_ignores_decimal_comma_in_other_column():
    table = Table(pd.DataFrame({"x": [1.234], "y": ["1,5"]}))
    assert table.get_column("x").read_numbers() == [1.234]


@file_settings
@given(
    st.lists(st.lists(st.floats(allow_infinity=False), min_size=2, max_size=2), min_size=1),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), (",", ",")]),
)
def test_floats_round_trip_exactly(write_table, rows, dialect):
    table = pd.DataFrame([[0.5, 0.25], *rows], columns=["x", "y"]).assign(kind="a")
    path = write_table(table, sep=dialect[0], decimal=dialect[1])
    assert_frame_equal(hm.read_table(path), table, check_exact=True)


CELL_STRATEGY = st.sampled_from(
    ["", " ", "1", "2", "0.5", "1,234", "?", "<1", "a", "id", "Total", '"', "\0"]
)
GRID_STRATEGY = st.lists(
    st.lists(CELL_STRATEGY | st.text(max_size=3), max_size=4).map(";".join), max_size=8
)


@file_settings
@given(
    st.binary() | GRID_STRATEGY.map(lambda rows: "\n".join(["a;y;z", *rows]).encode()),
    st.sampled_from([".csv", ".csv", ".csv", ".xlsx", ".parquet", ".csv.gz"]),
)
def test_arbitrary_file_parses_or_raises_input_error(tmp_path, content, suffix):
    (path := tmp_path / f"any{suffix}").write_bytes(content)
    with suppress(hm.InputError):
        assert len(hm.read_table(path))
    with suppress(hm.InputError):
        assert len(set(prepare_table(path, "y").target)) > 1


def test_real_semicolon_file_matches_pandas(shared_data):
    path = shared_data / "tables" / "bank_semicolons.csv"
    assert_frame_equal(hm.read_table(path), pd.read_csv(path, sep=";"))


@pytest.mark.parametrize("names", [["µg", "°C"], ["año", "diagnóstico"]])
def test_guessed_encoding_is_noted_and_can_be_given(write_table, names):
    path = write_table(pd.DataFrame([[1, 2], [5, 3]], columns=names), encoding="cp1252")
    with pytest.warns(hm.InputWarning, match="guess.*encoding='cp1252'"):
        hm.read_table(path)
    assert list(hm.read_table(path, encoding="cp1252")) == names


@pytest.mark.parametrize(("decimal", "expected"), [(".", 1.234), (",", 1234)])
def test_decimal_option_resolves_ambiguous_number(write_table, decimal, expected):
    table = hm.read_table(write_table("a;b\nx;1.234\ny;850\n"), decimal=decimal)
    assert table["b"].tolist() == [expected, 850]


@pytest.mark.parametrize("option", [{"decimal": ";"}, {"delimiter": "::"}, {"encoding": "klingon"}])
def test_invalid_dialect_option_raises(write_table, option):
    with pytest.raises(hm.InputError, match=next(iter(option))):
        hm.read_table(write_table("a,b\n1,2\n"), **option)


@pytest.mark.parametrize(
    "levels",
    [
        ["0042", "042", "389", "0389", "4280"],
        ["250", "250.0", "250.00"],
        ["AA", "Aa", "aa"],
        ["A/A", "A/a", "a/a"],
        ["AaBb", "AABB", "aabb"],
        ["A", "a"],
        ["AS", "EU", "NA"],
        ["EMEA", "APAC", "NA"],
    ],
    ids=str,
)
def test_codes_are_taken_literally(write_table, levels):
    table = pd.DataFrame({"code": levels * 6, "n": range(6 * len(levels))})
    assert_frame_equal(hm.read_table(write_table(table)), table)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["male", "Male", "male", "female", "NA"], ["male", "male", "male", "female", None]),
        (["M", "F", "NA", ".", "M"], ["M", "F", None, None, "M"]),
        (["1", "1.0", "0", "0.0", "1"], [1, 1, 0, 0, 1]),
    ],
)
def test_spellings_of_one_value_are_merged(write_table, cells, expected):
    column = hm.read_table(write_table(pd.DataFrame({"x": cells, "n": range(5)})))["x"]
    assert column.astype(object).where(column.notna(), None).tolist() == expected


@pytest.mark.parametrize(("name", "sep"), [("r.tsv", "\t"), ("r.txt", " "), ("r.csv", ";")])
@pytest.mark.parametrize("columns", [slice(None), slice(2)])
def test_r_row_names_are_an_unnamed_column(patients, write_table, name, sep, columns):
    patients = patients.iloc[:, columns]
    text = patients.to_csv(sep=sep, index_label=False, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC)
    assert_frame_equal(hm.read_table(write_table(text, name)).drop(columns="unnamed 1"), patients)


def test_frame_keeps_its_types(tmp_path):
    frame = pd.DataFrame(
        {
            "zip": ["10115", "20095", "10115"],
            "answer": ["NA", "null", "?"],
            "grade": pd.Categorical([1, 2, None]),
            "dose": np.array([0.1, 1.234, 850], np.float32),
        }
    )
    frame.to_parquet(tmp_path / "t.parquet")
    for table in (Table(frame), Table(tmp_path / "t.parquet")):
        assert [table.get_column(name).is_numeric() for name in ("zip", "dose")] == [False, True]
        assert table.get_column("answer").read_levels()[1] == ["NA", "null", "?"]
        np.testing.assert_array_equal(table.get_column("dose").read_numbers(), frame["dose"])
    assert Table(frame).get_column("grade").read_levels()[0].tolist() == [0, 1, -1]


def test_measurements_stored_as_text_raise(patients):
    with pytest.raises(hm.InputError, match="'lactate' is stored as text"):
        prepare_table(patients.astype({"lactate": str}), "outcome")


@pytest.mark.parametrize("extension", ["sav", "dta"])
def test_value_labels_and_missing_codes_are_applied(tmp_path, extension):
    frame = pd.DataFrame({"age": [61.0, 999, 45, 70, -8], "status": [1.0, 1, 0, 1, 0]})
    labels = {"age": {999: "Unknown"}, "status": {0: "Alive", 1: "Dead"}}
    path = tmp_path / f"t.{extension}"
    if extension == "sav":
        pyreadstat.write_sav(
            frame, path, variable_value_labels=labels, missing_ranges={"age": [-8]}
        )
    else:
        frame = frame.astype(object).replace({-8: "a"})
        pyreadstat.write_dta(
            frame, path, variable_value_labels=labels, missing_user_values={"age": ["a"]}
        )
    table = hm.read_table(path)
    np.testing.assert_array_equal(table["age"], [61, np.nan, 45, 70, np.nan])
    assert table["status"].tolist() == ["Dead", "Dead", "Alive", "Dead", "Alive"]
    data = prepare_table(path, "status")
    assert (data.positive, data.is_positive_guessed) == ("Dead", False)
    assert prepare_table(path, "status", positive=0).positive == "Alive"


def test_sas_transport_file_round_trips(patients, tmp_path):
    patients = patients.replace("médecine", "medicine")
    pyreadstat.write_xport(patients, tmp_path / "t.xpt")
    assert_frame_equal(hm.read_table(tmp_path / "t.xpt"), patients)


@pytest.mark.parametrize("cell", ["CQ1048576", "XFD1048576", "XFD5000"])
def test_stray_cell_raises_before_sheet_is_allocated(patients, tmp_path, cell):
    patients.to_excel(path := tmp_path / "t.xlsx", index=False)
    workbook = openpyxl.load_workbook(path)
    workbook.active[cell].number_format = "0.0"
    workbook.save(path)
    assert_frame_equal(hm.read_table(path), patients)  # formatting alone is harmless
    workbook.active[cell] = "x"
    workbook.save(path)
    with pytest.raises(hm.InputError, match=cell):
        hm.read_table(path)


def test_value_labels_keep_their_codes(patients, tmp_path):
    table = patients.assign(
        pain=np.arange(240) % 6.0, outcome=(patients["outcome"] == "died") * 1.0
    )
    table.loc[:9, "outcome"] = 9
    labels = {
        "pain": {0: "Not at all", 5: "Worst"},
        "outcome": {0: "Not dead", 1: "Dead", 9: "Lost"},
    }
    pyreadstat.write_sav(table, path := tmp_path / "t.sav", variable_value_labels=labels)
    model = hm.fit_table(path, "outcome", missing="outcome=9", folds=2).model
    assert model.classes_.tolist() == ["Dead", "Not dead"]
    np.testing.assert_array_equal(model.predict_proba(path), model.predict_proba(table))
    pyreadstat.write_sav(table[5:6], path, variable_value_labels=labels)
    np.testing.assert_array_equal(model.predict_proba(path), model.predict_proba(table[5:6]))


def test_unusual_dtypes_are_read():
    frame = pd.DataFrame({"list": [[1], [2, 3]], "stay": pd.to_timedelta(["36h", None])})
    table = Table(frame.assign(sparse=pd.arrays.SparseArray([0.5, np.nan])))
    assert table.get_column("list").read_levels()[1] == ["[1]", "[2, 3]"]
    for name, value in ("stay", 1.5), ("sparse", 0.5):
        np.testing.assert_array_equal(table.get_column(name).read_numbers(), [value, np.nan])


def test_one_leading_zero_among_measurements_is_a_number(write_table):
    ages = hm.read_table(write_table("age\n065\n" + "\n".join(map(str, range(20, 90)))))["age"]
    assert ages.tolist() == [65, *range(20, 90)]


def test_unusual_first_and_last_rows_are_data(write_table):
    text = "name,age,sex\nAB,>89,m\nCD,70.5,f\nEF,60,f\nSD,55,f\n"
    assert hm.read_table(write_table(text))["age"].tolist() == [89, 70.5, 60, 55]

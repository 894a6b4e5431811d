import csv
import gzip
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayeszoo as bz
from bayeszoo.io.table import Table, formats, parquet

CLEAN = "site,weight,n,ok\nZürich,1.5,1200,yes\nOslo,22.25,7,no\nOslo,3,0,yes\nZürich,-4.75,15,no\n"
EXPECTED = pd.DataFrame(
    {
        "site": ["Zürich", "Oslo", "Oslo", "Zürich"],
        "weight": [1.5, 22.25, 3, -4.75],
        "n": [1200, 7, 0, 15],
        "ok": ["yes", "no"] * 2,
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, **how):
        (tmp_path / "data").write_bytes(content.encode() if isinstance(content, str) else content)
        return bz.read_table(tmp_path / "data", **how)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        EUROPEAN,
        EUROPEAN.replace("1200", "1.200"),
        "sep=;\n" + EUROPEAN,
        CLEAN.replace("1200", '"1,200"'),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        gzip.compress(CLEAN.encode(), mtime=0),
        "Monthly report, final\n\n" + CLEAN,
        "Monthly report,,,\nExported:,2024-01-01,,\n,,,\n" + CLEAN,
        CLEAN.replace("\nOslo,3", "\n\n,,,\n  \nOslo,3") + "\n\n",
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        CLEAN + "Source: our own survey\n",
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("-4.75", "4.75-"),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_table(read, content):
    pd.testing.assert_frame_equal(read(content), EXPECTED)


def test_excel_and_parquet(tmp_path):
    EXPECTED.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    EXPECTED.to_parquet(tmp_path / "a.parquet")
    for name in ("a.xlsx", "a.parquet"):
        pd.testing.assert_frame_equal(bz.read_table(tmp_path / name), EXPECTED)


def test_a_workbooks_error_is_no_gap(tmp_path):
    EXPECTED.assign(n=[1, 2, "#DIV/0!", 4]).to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.raises(bz.InputError, match="line 4: '#DIV/0!' is not a number"):
        bz.read_table(tmp_path / "a.xlsx")


def test_commas_in_every_text_are_not_the_delimiter(read):
    assert read("id;text\n" + "1;red, green, blue, cyan\n" * 9).shape == (9, 2)


def test_parquet_files_of_a_folder_take_the_first_ones_columns_and_types(tmp_path):
    for year, columns in {2023: {"x": [0.5], "site": ["a"]}, 2024: {"x": [1, 2]}}.items():
        (tmp_path / f"year={year}").mkdir()
        pd.DataFrame(columns).to_parquet(tmp_path / f"year={year}/part.parquet")
    expected = pd.DataFrame(
        {"x": [0.5, 1, 2], "site": ["a", None, None], "year": np.int32([2023, 2024, 2024])}
    )
    pd.testing.assert_frame_equal(bz.read_table(tmp_path), expected)
    labels = [chunk["site"].isna().tolist() for part in Table(tmp_path).parts(["site"]) for chunk in part]
    assert labels == [[False, True, True]]


def test_parquet_keeps_the_types_that_pandas_wrote(tmp_path):
    frame = pd.DataFrame(
        {
            "kind": pd.Categorical(["b", "a", None], ["b", "a", "c"], ordered=True),
            "when": pd.to_datetime(["2024-01-01", None, "2024-03-01"]),
            "zoned": pd.date_range("2024-01-01", periods=3, tz="Europe/Oslo"),
            "ok": [True, False, True],
            "small": np.float32([1.5, np.nan, 2]),
        }
    )
    frame.to_parquet(tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(bz.read_table(tmp_path / "a.parquet"), frame)
    frame[:0].to_parquet(tmp_path / "a.parquet")
    assert bz.read_table(tmp_path / "a.parquet").shape == (0, 5)


def test_a_table_that_was_read_can_be_written_to(tmp_path):
    EXPECTED.to_parquet(tmp_path / "a.parquet")
    EXPECTED.to_csv(tmp_path / "a.csv", index=False)
    for table in map(bz.read_table, tmp_path.iterdir()):
        table.loc[0, "weight"] = 2.5
        assert table["weight"][0] == 2.5


def test_parquet_of_any_row_groups_comes_in_even_chunks_with_plain_types(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "CHUNK_CELLS", 200)
    frame = pd.DataFrame({"price": [Decimal(k) / 4 for k in range(1000)], "zip": range(1000)})
    for rows in (7, 1000):
        frame.to_parquet(tmp_path / "a.parquet", row_group_size=rows)
        *sizes, _ = map(len, Table(tmp_path / "a.parquet").chunks())
        assert 50 <= min(sizes) <= max(sizes) <= 150
        table = bz.read_table(tmp_path / "a.parquet", text=["zip"])
        pd.testing.assert_frame_equal(table, frame.astype({"price": float, "zip": "str"}))


def test_a_note_in_a_cell_below_the_table_is_left_out_aloud(read):
    with pytest.warns(bz.DataWarning, match="line 7, which holds a note"):
        pd.testing.assert_frame_equal(read(CLEAN + ",,,\nFigures are provisional,,,\n"), EXPECTED)


def test_a_row_of_totals_is_left_out_aloud(read):
    with pytest.warns(bz.DataWarning, match="line 6, which holds totals"):
        pd.testing.assert_frame_equal(read(CLEAN + "Total,22,1222,\n"), EXPECTED)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("None Mild None Severe", ["None", "Mild", "None", "Severe"]),
        ("male NA male female", ["male", None, "male", "female"]),
        ("EU NA US EU", ["EU", "NA", "US", "EU"]),
        ("Male male Male FEMALE", ["Male", "Male", "Male", "FEMALE"]),
        ("yes No TRUE yes", ["yes", "No", "yes", "yes"]),
        ("TRUE false True FALSE", [True, False, True, False]),
        ("1 NA ? 4", [1, None, None, 4]),
        ("01234 99999 01234 20000", ["01234", "99999", "01234", "20000"]),
        ("5% 12.5% 0% 100%", [0.05, 0.125, 0, 1]),
        ("é é e\N{COMBINING ACUTE ACCENT} b", ["é", "é", "é", "b"]),
        ("1.5kg 2.25kg NA 3kg", [1.5, 2.25, None, 3]),
        ("5mg 10mg 5mg 20mg", ["5mg", "10mg", "5mg", "20mg"]),
        ("9007199254740993 9007199254740992 1 2", [2**53 + 1, 2**53, 1, 2]),
        ("9007199254740993 NA 1 2", [2**53 + 1, None, 1, 2]),
        (
            "12345678901234567890123 12345678901234567890124",
            ["12345678901234567890123", "12345678901234567890124"],
        ),
        ("$5 ($2.50) 1e3 +4", [5, -2.5, 1000, 4]),
    ],
)
def test_cells(read, cells, expected):
    column = read("key,value\n" + "".join(f"{k},{cell}\n" for k, cell in enumerate(cells.split())))["value"]
    assert column.astype(object).where(column.notna(), None).tolist() == expected


@pytest.mark.parametrize(
    ("content", "message", "how", "values"),
    [
        (
            "a,b\n1,2\n\n3,seven\n5,6\n",
            "Column 'b', line 4: 'seven' is not a number.*--text",
            {"text": ["b"]},
            ["2", "seven", "6"],
        ),
        ("a;b\n1;1.234\n2;5.678\n", "line 2: '1.234'.*--decimal", {"decimal": ","}, [1234, 5678]),
        ("b\n1,5\n2,25\n3,5\n", "decimal comma", {"decimal": ","}, [1.5, 2.25, 3.5]),
        ("a,b\n1,Aa\n2,aa\n3,Aa\n", "'aa' and 'Aa'.*--text", {"text": ["b"]}, ["Aa", "aa", "Aa"]),
        ("b,2019,2020\nx,1,2\ny,3,4\n", "names or data.*--header 1", {"header": 1}, ["x", "y"]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, content, message, how, values):
    with pytest.raises(bz.InputError, match=message):
        read(content)
    assert read(content, **how)["b"].tolist() == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 has 3 cells"),
        ('a,b\n1,x\n2,"y\n3,x\n4,y\n', "Line 3: the quotation mark before 'y' is never closed"),
        ("a,b\n1,x\n2,#REF!\n3,x\n", "line 3: '#REF!' is a spreadsheet's error"),
        ("a,b\n1,Mild\n2,Mild.\n3,Mild\n", "line 3: 'Mild.' and 'Mild' may be one label"),
        ("a,b\n1,1.5 kg\n2,2.5 kg\n3,700 g\n4,3.1 kg\n", "line 4: '700 g' is not a number"),
        ("a,a\n1,2\n", "two columns 'a'"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "not"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:40], "cannot be read"),
    ],
)
def test_a_broken_file_is_refused(read, content, message):
    with pytest.raises(bz.InputError, match=message):
        read(content)


def test_files_without_names_lose_no_row(read):
    assert read("3\n1\n4\n")["column 1"].tolist() == [3, 1, 4]
    assert read("y,n\nn,n\ny,y\n").shape == (3, 2)
    assert read("n\n").shape == (0, 1)


def test_gaps_in_a_single_column_are_never_dropped_silently(read):
    assert read('n\n1\n""\n3\n')["n"].isna().tolist() == [False, True, False]
    with pytest.warns(bz.DataWarning, match="2 empty lines"):
        assert read("n\n1\n\n \n3\n\n")["n"].tolist() == [1, 3]


def test_chunks_keep_their_types_and_line_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "CHUNK_BYTES", 256)
    lines = ["label,x", *(f"{'Abc' if k < 100 else 'ABC'},{k}" for k in range(200)), " ", "Abc,oops"]
    (tmp_path / "long.csv").write_text("\n".join(lines))
    assert set(Table(tmp_path / "long.csv").read(["label"])["label"]) == {"Abc"}
    with pytest.raises(bz.InputError, match="line 203: 'oops'"):
        bz.read_table(tmp_path / "long.csv")


@given(
    st.lists(st.tuples(st.floats(-1e15, 1e15), st.text('ab,;"\n é', max_size=6)), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.mktemp("csv") / "data.csv"
    rows = [(x, f"<{label}>") for x, label in rows]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("x", "label"), *rows])
    table = bz.read_table(path, text=["label"], decimal=".")
    np.testing.assert_array_equal(table["x"], [x for x, _ in rows])
    assert table["label"].tolist() == [label for _, label in rows]


def test_house_votes_have_no_header(shared):
    votes = bz.read_table(shared / "tables/house-votes-84.data")
    assert votes.shape == (435, 17)
    assert votes.isna().sum().sum() == 392


@pytest.mark.parametrize("order", [1, -1])
def test_a_third_answer_in_some_chunks_does_not_part_the_spellings_of_yes(read, monkeypatch, order):
    monkeypatch.setattr(formats, "CHUNK_BYTES", 64)
    runs = ["1,yes\n2,no\n" * 20 + "3,no\n" * 20, "4,maybe\n" * 20 + "5,Yes\n6,maybe\n" * 20][::order]
    assert read("a,b\n" + "".join(runs))["b"].nunique() == 3


def test_labels_in_parquet_get_one_spelling_unless_they_are_categories(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "CHUNK_ROWS", 4)
    typed = ["yes", "No", "yes", "Yes", None, "TRUE", " no ", "yes"]
    genes = ["Aa"] * 7 + ["aa"]
    pd.DataFrame({"ok": typed, "kept": pd.Categorical(typed), "gene": genes}).to_parquet(tmp_path / "a")
    with pytest.raises(bz.InputError, match=r"row 7: 'aa' and 'Aa' may be one label.*--text"):
        bz.read_table(tmp_path / "a")
    table = bz.read_table(tmp_path / "a", text=["gene"])
    assert table["ok"].fillna("").tolist() == ["yes", "No", "yes", "yes", "", "yes", "No", "yes"]
    assert (table["kept"].nunique(), table["gene"].tolist()) == (5, genes)

import io
import json
import os
import subprocess
import sys

import numba
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import bayeszoo as bz
from bayeszoo.cli.adapter import adapter_for
from bayeszoo.cli.bars import progress_bars
from bayeszoo.cli.main import run
from bayeszoo.cli.output import rounded
from bayeszoo.io.table import Table, formats, parquet
from bayeszoo.registry import CONCEPTS


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "counts.csv").write_text(
        "id,site,n,hours\n1,=north,3,2\n2,[red]south,0,1\n3,=north,7,2\n4,[red]south,2,3\n"
    )

    def cli(line, code=0):
        assert run(line.split()) == code, capsys.readouterr()
        return capsys.readouterr()

    return cli


def test_check_prints_a_verdict_and_writes_a_report(cli, tmp_path):
    out, err = cli("check gamma-poisson counts.csv --column n --report out.html --seed 0")
    assert "agree: " in out
    assert "y: n" in out
    assert err == ""
    assert "<strong>agree</strong>" in (page := (tmp_path / "out.html").read_text())
    assert "counts.csv" in page


def test_constructor_and_fit_arguments_are_options(cli):
    result = json.loads(
        cli("fit gamma-poisson counts.csv -c n --exposure hours --groups site --shape 2 --rate 1 --json").out
    )
    assert {row: values["mean"] for row, values in result["summary"].items()} == pytest.approx(
        {"rate[=north]": 12 / 5, "rate[[red]south]": 4 / 5}
    )
    assert result["columns"] == {"y": ["n"], "exposure": ["hours"], "groups": ["site"]}
    assert (
        json.loads(cli("fit beta-bernoulli counts.csv -c n --trials 10 --json").out)["summary"]["p"]["mean"]
        == 13 / 42
    )


def test_exit_codes_follow_the_verdict(cli):
    result = json.loads(cli("check gamma-poisson counts.csv -c n --draws 20 --seed 0 --json", 3).out)
    assert result["verdict"] == "inconclusive"
    assert "rate" in result["summary"]
    wrong = xr.Dataset({"lam": (("chain", "draw"), np.random.default_rng(0).gamma(13, 1 / 3, (4, 1000)))})
    xr.DataTree.from_dict({"posterior": wrong}).to_netcdf("draws.nc", engine="h5netcdf")
    assert (
        "disagree: "
        in cli("check gamma-poisson counts.csv -c n --idata draws.nc --name rate=lam --seed 0", 1).out
    )
    assert (
        "did not converge"
        in cli("fit gamma-poisson counts.csv -c n --method nuts --draws 20 --seed 0", 3).err
    )


def test_fit_save_and_predict_keep_labels_as_text(cli):
    assert (
        "rate[[red]south]"
        in cli("fit gamma-poisson counts.csv -c n --exposure hours --groups site --rate 1 --save m.nc").out
    )
    cli("predict m.nc counts.csv --output out.csv")
    table = pd.read_csv("out.csv")
    assert table["site"].tolist() == ["'=north", "[red]south"] * 2
    assert table["expected"].tolist() == pytest.approx([4.4, 0.6, 4.4, 1.8])
    assert (table["lower"] <= table["expected"]).all()
    assert (table["log_predictive"] < 0).all()


def test_predict_takes_other_columns_and_keeps_awkward_text(cli, tmp_path):
    cli("fit gamma-poisson counts.csv -c n --rate 1 --save m.nc")
    notes = ['a "b", c', "two\nlines", "@sum(1)", "-1+1", "\x1b[31mred"]
    pd.DataFrame({"=note": notes, "days": [1, 2, 3, 4, 5]}).to_csv("new.csv", index=False)
    table = pd.read_csv(io.StringIO(cli("predict m.nc new.csv --exposure days").out))
    assert table["'=note"].tolist() == [*notes[:2], "'@sum(1)", "'-1+1", notes[4]]
    assert table["expected"].tolist() == pytest.approx(13 / 5 * table["days"])
    assert "does not apply" in cli("predict m.nc new.csv --trials 3", 2).err
    assert "The output is CSV" in cli("predict m.nc new.csv -o out.xlsx", 2).err


def test_labels_stay_text_in_the_terminal_and_the_report(cli, tmp_path):
    sites = ["<b>$\\nonsense{$", "\x1b[2Jwipe"]
    pd.DataFrame({"site": sites * 2, "n": [3, 0, 7, 2]}).to_csv("odd.csv", index=False)
    out = cli("check gamma-poisson odd.csv -c n --groups site --report out.html --seed 0").out
    assert sites[0] in out
    assert "\x1b" not in out
    page = (tmp_path / "out.html").read_text()
    assert "&lt;b&gt;$" in page
    assert "<b>$" not in page


def test_a_file_without_rows_is_no_fit(cli, tmp_path):
    (tmp_path / "names.csv").write_text("n,site\n,\n")
    assert "no rows" in cli("fit gamma-poisson names.csv -c n", 2).err


def test_unnamed_columns_are_chosen_aloud(cli):
    out, err = cli("fit gaussian counts.csv")
    assert "X: n, hours" in out
    assert "'id' (row numbers), 'site' (not numbers)" in err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit gamma-poisson counts.csv --column hour", "no column 'hour'. Did you mean 'hours'?"),
        ("fit gamma-poisson counts.csv", "Say which column"),
        ("fit gamma-poisson counts.csv -c site", "column 'site', line 2, is '=north'"),
        ("fit gamma-poisson nothing.csv", "no file nothing.csv"),
        ("fit gama-poisson counts.csv", "Did you mean 'gamma-poisson'"),
        ("fit gamma-poisson counts.csv -c n --shape -1", "shape must be above 0"),
        ("fit gamma-poisson counts.csv -c n --method gibbs", "method must be one of"),
        ("fit gamma-poisson counts.csv -c n --save counts.csv", "would be overwritten"),
        ("check gamma-poisson counts.csv -c n --report no/where.html", "folder that exists"),
        ("predict counts.csv counts.csv", "not a saved bayeszoo model"),
    ],
)
def test_bad_input_is_one_message_and_exit_2(cli, line, message):
    out, err = cli(line, 2)
    assert out == ""
    assert message in err.splitlines()[-1]


def test_demo_of_one_model(cli, tmp_path):
    assert "agree: " in cli("demo gamma-poisson --seed 0").out
    assert "Bortkiewicz" in (tmp_path / "bayeszoo-demo.html").read_text()


@pytest.mark.parametrize("name", CONCEPTS)
def test_every_model_is_listed_and_has_help(cli, name):
    assert name in cli("list").out
    assert "--seed" in cli(f"check {name} --help").out
    for option in adapter_for(CONCEPTS[name]).model_options():
        assert option.help[:1] not in ("", "["), option.name


def test_list_help_and_exact_fits_never_import_pymc():
    code = """
import sys
from bayeszoo.cli.main import run
assert run(["list"]) == run(["--help"]) == 0
assert not {"numpy", "pandas"} & sys.modules.keys()
assert run(["check", "gaussian", "--help"]) == run(["fit", "gamma-poisson", "-"]) == 0
assert not {"pymc", "pytensor", "arviz", "matplotlib"} & sys.modules.keys()
"""
    assert "3 rows" in subprocess.check_output([sys.executable, "-c", code], input="n\n4\n2\n2\n", text=True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_progress_shows_on_a_terminal_only(tmp_path):
    ours, theirs = os.openpty()
    (tmp_path / "n.csv").write_text("n\n4\n2\n2\n")
    command = [sys.executable, "-m", "bayeszoo", "fit", "gamma-poisson", tmp_path / "n.csv", "--json"]
    out = subprocess.check_output(command, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    assert b"Reading rows" in os.read(ours, 65_536)
    assert "summary" in json.loads(out)


@pytest.mark.parametrize(
    "line",
    [
        "gamma-poisson versions.csv -c n --groups version",
        "dirichlet-multinomial versions.csv -c version",
        "gaussian-discriminant versions.csv --target version",
    ],
)
def test_labels_that_are_one_number_are_not_merged_in_silence(cli, tmp_path, monkeypatch, line):
    monkeypatch.setattr(formats, "CHUNK_BYTES", 64)
    (tmp_path / "versions.csv").write_text("version,n\n" + "1.1,3\n1.2,4\n1.2,6\n" * 9 + "1.10,9\n")
    assert "line 29: '1.10' and '1.1' may be one label" in cli(f"fit {line}", 2).err
    assert "[1.10]" in cli(f"fit {line} --text version").out


@pytest.mark.parametrize(
    "line",
    [
        "gamma-poisson old.csv -c n --groups kind",
        "linear-regression old.csv --target n",
        "linear-regression old.csv --formula n~C(kind)",
    ],
)
@pytest.mark.parametrize(
    ("labels", "typed"),
    [
        (["1.1", "1.10"], "1.10"),
        (["no", "yes"], "TRUE"),
        (["Oslo", "Zürich"], "ZU\N{COMBINING DIAERESIS}RICH"),
        (["eu", "NA"], "NA"),
    ],
)
def test_predict_reads_labels_as_the_fit_spelt_them(cli, tmp_path, line, labels, typed):
    pd.DataFrame({"kind": labels * 20, "n": [1, 50, 2, 52] * 10}).to_csv("old.csv", index=False)
    cli(f"fit {line} --text kind --save m.nc")
    (tmp_path / "new.csv").write_text(f"kind,note\n{typed},a\n", "utf-8")
    out, err = cli("predict m.nc new.csv")
    assert (float(out.splitlines()[1].split(",")[2]), err) == (pytest.approx(51, abs=1), "")


@pytest.mark.parametrize("large", [False, True])
def test_a_predictor_kept_as_text_is_labels_in_every_chunk(cli, tmp_path, monkeypatch, large):
    monkeypatch.setattr(formats, "CHUNK_BYTES", 64)
    monkeypatch.setattr(Table, "is_large", large)
    (tmp_path / "doses.csv").write_text("dose,n\n" + "1.5,3\n2.5,4\n2.5,6\n" * 9 + "0.5,9\nplacebo,1\n")
    rows = json.loads(cli("fit linear-regression doses.csv --target n --text dose --json").out)["summary"]
    assert list(rows)[1:-1] == [f"coef[dose[T.{level}]]" for level in ("1.5", "2.5", "placebo")]


def test_predict_keeps_the_users_cells_and_writes_few_digits(cli, tmp_path):
    cli("fit gamma-poisson counts.csv -c n --exposure hours --groups site --rate 2 --save m.nc")
    rows = ["=north,1.10,NA,-1e-05", "=NORTH,007,Yes,12%", "=north,2,yes,+4"]
    (tmp_path / "new.csv").write_text("site,hours,note,more\n" + "\n".join(rows))
    found = [line.rsplit(",", 2)[0] for line in cli("predict m.nc new.csv").out.splitlines()[1:]]
    assert found == [
        f"'{row},{mean}" for row, mean in zip(rows, (2.0166667, 12.833333, 3.6666667), strict=True)
    ]
    (tmp_path / "new.csv").write_text("site;hours\n=north;1,5\n")
    assert "'=north,1.5,2.75," in cli("predict m.nc new.csv").out


def test_predict_keeps_a_narrow_interval_around_a_large_value(cli, tmp_path):
    x = np.arange(40.0)
    pd.DataFrame({"x": x, "t": 1.8e9 + x + np.random.default_rng(0).normal(0, 0.01, 40)}).to_csv(
        tmp_path / "clock.csv", index=False
    )
    cli("fit linear-regression clock.csv --target t -c x --save m.nc")
    found = pd.read_csv(io.StringIO(cli("predict m.nc clock.csv").out))
    low, high = bz.load(tmp_path / "m.nc").predict_interval(found[["x"]])
    # The ends keep at least four digits of half the width.
    np.testing.assert_allclose(found["upper"] - found["lower"], high - low, rtol=1e-3)


@given(arrays(float, st.tuples(st.integers(0, 3), st.integers(0, 3))))
def test_rounding_keeps_eight_digits_and_every_difference_in_a_row(values):
    short = rounded(pd.DataFrame(values).assign(label="a")).drop(columns="label").to_numpy(float)
    np.testing.assert_allclose(short, values, rtol=5.1e-8)
    np.testing.assert_array_equal(short[:, 1:] > short[:, :-1], values[:, 1:] > values[:, :-1])


def test_two_tiny_chances_do_not_lengthen_their_row():
    short = rounded(pd.DataFrame([[2 / 3, 1 / 3, 1e-11 / 3, 1e-13 / 3]]))
    assert short.iloc[0].tolist() == [0.66666667, 0.33333333, 3.3333333e-12, 3.3333333e-14]


@pytest.mark.parametrize("complete", ["", "=north,2,3\n"], ids=["alone", "among others"])
def test_a_conjugate_model_that_drops_gaps_predicts_around_them(cli, tmp_path, complete):
    cli("fit gamma-poisson counts.csv -c n --exposure hours --groups site --missing drop --save m.nc")
    (tmp_path / "new.csv").write_text(f"site,hours,n\n,1,2\n{complete}=north,,4\n")
    out, err = cli("predict m.nc new.csv")
    found = pd.read_csv(io.StringIO(out))
    assert found["expected"].notna().tolist() == [False, *[True] * bool(complete), False]
    assert f"2 of {len(found)} rows have missing values" in err


def test_a_wide_table_fits_the_terminal_and_a_covariance_shows_one_triangle(cli, monkeypatch):
    line = 'fit gaussian counts.csv --prior {"nu":9}'
    whole = cli(line).out
    assert "cov[n, hours]" in whole
    assert "cov[hours, n]" not in whole
    monkeypatch.setenv("COLUMNS", "36")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    rows = [row for row in cli(line).out.splitlines() if row.startswith("cov[n, n]")]
    assert max(map(len, rows)) <= 36
    (row,) = (row for row in whole.splitlines() if row.startswith("cov[n, n]"))
    assert [cell for part in rows for cell in part.split()[2:]] == row.split()[2:]


def test_compiling_shows_a_bar(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress_bars():
        numba.njit(lambda: 1)()
    assert "Compiling, first use only" in capsys.readouterr().err


def test_predict_streams_and_a_late_error_leaves_the_old_output(cli, tmp_path, monkeypatch):
    cli("fit linear-regression counts.csv --target n -c hours --save m.nc")
    rows = "hours,note\n" + "".join(f"{k % 7},x{k}\n" for k in range(100))
    (tmp_path / "new.csv").write_text(rows)
    whole = pd.read_csv(io.StringIO(cli("predict m.nc new.csv").out))
    monkeypatch.setattr(formats, "CHUNK_BYTES", 256)
    cli("predict m.nc new.csv -o out.csv")
    (tmp_path / "new.csv").write_text(rows + "many,y\n")
    assert "line 102: 'many' is not a number" in cli("predict m.nc new.csv -o out.csv", 2).err
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), whole)


DAYS = pd.Series(pd.date_range("2024-01-01", periods=12, freq="5D").repeat(2))
SERIAL = (DAYS - pd.Timestamp("1899-12-30")).dt.days


@pytest.mark.parametrize(
    "dates", [DAYS, SERIAL, *map(DAYS.dt.strftime, ["%d.%m.%Y", "%m/%d/%y", "%d %b %Y", "%Y%m%d"])]
)
def test_dates_are_fitted_only_when_named(cli, dates):
    frame = pd.DataFrame({"order_date": dates, "salary": SERIAL, "n": np.arange(24) % 5})
    frame.to_excel("dated.xlsx", index=False)
    out, err = cli("fit linear-regression dated.xlsx --target n")
    assert "Left out 'order_date' (dates)." in err
    assert "X: salary;" in out


def test_a_stray_word_in_parquet_is_named(cli):
    weight = [*map(str, np.arange(29) / 4), "oops"]
    pd.DataFrame({"weight": weight, "n": np.arange(30) % 4}).to_parquet("a.parquet")
    assert "column 'weight', row 29, is 'oops'" in cli("fit gaussian a.parquet", 2).err


def test_fit_warns_of_serial_dates():
    with pytest.warns(bz.DataWarning, match="'Date' seems to hold dates"):
        bz.Gaussian().fit(pd.DataFrame({"Date": SERIAL, "n": np.arange(24) % 5}))


def test_predict_remembers_one_exposure_for_all_rows(cli):
    cli("fit gamma-poisson counts.csv -c n --exposure 0.01 --save model.nc")
    expected = pd.read_csv(io.StringIO(cli("predict model.nc counts.csv").out))["expected"]
    np.testing.assert_allclose(expected, 3, rtol=0.1)


def test_predict_changes_only_the_decimal_commas(cli, tmp_path):
    cli("fit gamma-poisson counts.csv -c n --exposure hours --save m.nc")
    rows = "1,5;030123456;12,5%;3,2 kg\n1.200,25;01761234567;NA;4,75 kg\n2;+4930123;7%;5,1 kg\n"
    (tmp_path / "new.csv").write_text("hours;phone;share;weight\n" + rows)
    assert [line.rsplit(",", 3)[0] for line in cli("predict m.nc new.csv").out.splitlines()[1:]] == [
        "1.5,030123456,12.5%,3.2 kg",
        "1200.25,01761234567,NA,4.75 kg",
        "2,+4930123,7%,5.1 kg",
    ]


def test_predict_keeps_the_cells_of_parquet_and_reads_its_labels_as_the_fit_spelt_them(cli):
    cli("fit gamma-poisson counts.csv -c n --groups site --rate 2 --save m.nc")
    key = pd.array([2**53 + 1, None], "Int64")
    pd.DataFrame({"key": key, "site": ["=NORTH", "=north"]}).to_parquet("new.parquet")
    found = [line.rsplit(",", 2)[0] for line in cli("predict m.nc new.parquet").out.splitlines()[1:]]
    assert found == [f"{2**53 + 1},'=NORTH,2.75", ",'=north,2.75"]


@pytest.mark.parametrize(("large", "more"), [(False, ""), (True, ""), (False, "--scheduler threads")])
def test_spellings_in_parquet_are_one_group(cli, tmp_path, monkeypatch, large, more):
    monkeypatch.setattr(parquet, "CHUNK_ROWS", 4)
    monkeypatch.setattr(Table, "is_large", large)
    (tmp_path / "parts").mkdir()
    for k, typed in enumerate([["yes", "no"], ["Yes", "no"], ["TRUE", "NO "]]):
        pd.DataFrame({"ok": typed * 2, "n": [3, 1] * 2}).to_parquet(f"parts/{k}.parquet")
    rows = json.loads(cli(f"fit gamma-poisson parts -c n --groups ok --rate 1 --json {more}").out)["summary"]
    assert {name: row["mean"] for name, row in rows.items()} == pytest.approx(
        {"rate[no]": 1, "rate[yes]": 19 / 7}
    )


@pytest.mark.parametrize("name", ["sales_to_date", "Salary at hire date", "PaidToDate"])
def test_an_amount_at_a_date_is_no_date(cli, name):
    pd.DataFrame({name: SERIAL, "n": np.arange(24) % 5}).to_csv("sales.csv", index=False)
    assert f"X: {name}, n" in cli("fit gaussian sales.csv").out


def test_predict_counts_the_rows_with_gaps_over_all_chunks(cli, tmp_path, monkeypatch):
    cli("fit linear-regression counts.csv --target n -c hours --missing drop --save m.nc")
    (tmp_path / "new.csv").write_text("hours,note\n" + "1,a\n2,b\n,c\n" * 50)
    monkeypatch.setattr(formats, "CHUNK_BYTES", 128)
    message = "Warning: 50 of 150 rows have missing values, and get no prediction.\n"
    assert cli("predict m.nc new.csv").err == message


def test_predict_knows_a_success_in_any_case_and_writes_bytes_as_hex(cli):
    pd.DataFrame({"game": ["won", "lost", "won"]}).to_csv("old.csv", index=False)
    cli("fit beta-bernoulli old.csv --success won --save m.nc")
    pd.DataFrame({"key": [b"\xff\x01", None], "game": ["WON", "Lost"]}).to_parquet("new.parquet")
    table = pd.read_csv(io.StringIO(cli("predict m.nc new.parquet").out))
    assert table["key"].fillna("").tolist() == ["ff01", ""]
    np.testing.assert_allclose(np.exp(table["log_predictive"]), [0.6, 0.4])


def test_a_column_that_starts_empty_is_not_left_out_unsaid(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "CHUNK_BYTES", 64)
    (tmp_path / "late.csv").write_text("x,late,n\n" + "1.5,,3\n2.5,,4\n" * 40 + "0.5,7.5,9\n")
    assert "'late' (empty in the first" in cli("fit linear-regression late.csv --target n").err

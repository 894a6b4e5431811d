"""A file read in chunks, and Dask partitions, must give the in-memory fit."""

import json
import os
import signal
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bayeszoo as bz
from bayeszoo.cli.main import run
from bayeszoo.core.design import Factor
from bayeszoo.estimators import labels, statistics
from bayeszoo.io.table import Table, formats, parquet
from bayeszoo.io.table.selection import Selection

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RNG.normal(size=600), "z": RNG.normal(size=600), "n": RNG.poisson(2, 600)}).assign(
    hit=lambda rows: rows["x"] + RNG.normal(size=600) > 0,
    # One label appears in the last rows only, and it sorts first.
    site=[*RNG.choice(["north", "south"], 590), *["east"] * 10],
    kind=RNG.choice(["a", "b"], 600),
)
FITS = {
    "beta": (bz.BetaBernoulli(), {"y": "hit", "groups": "site"}),
    "gamma": (bz.GammaPoisson(), {"y": "n", "groups": "site"}),
    "dirichlet": (bz.DirichletMultinomial(), {"y": "site", "groups": "kind"}),
    "gaussian": (bz.Gaussian(), {"X": ["x", "z"], "groups": "site"}),
    "plain gaussian": (bz.Gaussian("diag"), {"X": ["x", "n"]}),
    "plain linear": (bz.LinearRegression(), {"X": ["n", "x"], "y": "z"}),
    "linear": (bz.LinearRegression(), {"X": ["x", "site"], "y": "z"}),
    "linear on two labels": (bz.LinearRegression(), {"X": ["kind", "x", "site", "hit"], "y": "z"}),
    "formula": (bz.LinearRegression(formula="center(x) * site"), {"X": ["x", "site"], "y": "z"}),
    "discriminant": (bz.GaussianDiscriminant(), {"X": ["x", "z"], "y": "site"}),
    "naive": (bz.NaiveBayes(), {"X": ["x", "site"], "y": "hit"}),
    "naive with numbered classes": (bz.NaiveBayes(), {"X": ["kind", "x", "site"], "y": "n"}),
    "network": (bz.BayesianNetwork([("site", "kind")]), {"X": ["site", "kind"]}),
}
every_fit = pytest.mark.parametrize("name", FITS)


def summary(name, source):
    model, columns = FITS[name]
    return model.fit(**{argument: source[key] for argument, key in columns.items()}).summary()


def assert_same(name, source, frame=FRAME, rtol=1e-8):
    found, mark = summary(name, source), FITS[name][0].fingerprint_
    pd.testing.assert_frame_equal(found, summary(name, frame), rtol=rtol, atol=1e-14)
    assert mark == pytest.approx(FITS[name][0].fingerprint_, rel=1e-12)


@every_fit
def test_a_scanned_file_gives_the_in_memory_fit(name, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "CHUNK_BYTES", 4096)
    FRAME.to_csv(tmp_path / "data.csv", index=False)
    table = bz.scan_table(tmp_path / "data.csv")
    assert len(list(table.chunks())) > 5
    assert_same(name, table)


@every_fit
def test_scanned_parquet_gives_the_in_memory_fit(name, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "CHUNK_ROWS", 50)
    FRAME.to_parquet(tmp_path / "data.parquet", row_group_size=70)
    assert_same(name, bz.scan_table(tmp_path / "data.parquet"))


@pytest.mark.parametrize("name", ["plain gaussian", "gaussian", "plain linear", "linear", "discriminant"])
@pytest.mark.parametrize(
    ("cell", "message"), [(np.nan, "missing"), (np.inf, "finite"), (1e151, "below 1e150")]
)
@pytest.mark.filterwarnings("error")
def test_a_bad_cell_in_a_late_chunk_is_named(name, cell, message, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "CHUNK_ROWS", 50)
    cells = pa.array(FRAME["x"].mask(FRAME.index == 432, cell), from_pandas=False)  # NaN, and not a null.
    pq.write_table(pa.table(FRAME).set_column(0, "x", cells), tmp_path / "a", row_group_size=70)
    with pytest.raises(bz.InputError, match=f"column 'x', row 432, .*{message}"):
        summary(name, bz.scan_table(tmp_path / "a"))


@pytest.mark.parametrize(
    "name",
    ["plain gaussian", "gaussian", "plain linear", "linear", "discriminant", "naive with numbered classes"],
)
def test_only_the_first_chunk_of_clean_parquet_goes_through_pandas(name, tmp_path, monkeypatch):
    FRAME.to_parquet(tmp_path / "a", row_group_size=200)
    monkeypatch.setattr(parquet, "CHUNK_ROWS", 200)
    starts, frame = [], parquet.Chunk.frame
    monkeypatch.setattr(parquet.Chunk, "frame", lambda chunk: starts.append(chunk.start) or frame(chunk))
    assert_same(name, bz.scan_table(tmp_path / "a"))
    assert starts == [0]


@pytest.mark.parametrize("name", ["plain gaussian", "gaussian", "linear"])
def test_float32_in_parquet_is_summed_as_float64(name, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "CHUNK_ROWS", 200)
    frame = FRAME.astype(dict.fromkeys("xzn", "float32"))
    frame.to_parquet(tmp_path / "a", row_group_size=200)
    assert_same(name, bz.scan_table(tmp_path / "a"), frame.astype(dict.fromkeys("xzn", float)), 1e-11)


@pytest.mark.parametrize("noise", [1, 1e-7])
def test_streamed_levels_keep_the_digits_of_the_in_memory_fit(noise, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "CHUNK_ROWS", 200)
    effects = FRAME["site"].map({"north": 0, "south": 1e3, "east": -50})
    frame = FRAME.assign(x=1e6 + FRAME["x"], y=2 * FRAME["x"] + effects + noise * FRAME["z"])
    frame.to_parquet(tmp_path / "a", row_group_size=200)
    streamed, whole = (
        bz.LinearRegression(prior="flat").fit(rows[["site", "x"]], rows["y"]).summary()
        for rows in (bz.scan_table(tmp_path / "a"), frame)
    )
    # A mean of x is rounded by 1e-10, which is a thousandth of the smaller noise.
    assert (abs(streamed["mean"] - whole["mean"]) / whole["sd"]).max() < 1e-8 / noise


@pytest.mark.parametrize("columns", [1, 3, 8])
def test_a_long_column_is_renumbered_and_summed_by_group(columns):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(1e8 + rng.normal(size=(2**17, columns)))
    groups = pd.Series(rng.choice(["c", "a", "b", None], len(frame)))
    with pytest.warns(bz.DataWarning, match="Left out"):
        found = bz.Gaussian(missing="drop").fit(frame, groups=groups).tally_.statistics
    by_group = (frame - 1e8).groupby(groups)
    np.testing.assert_allclose(found.mean - 1e8, by_group.mean(), atol=1e-7)
    np.testing.assert_allclose(
        (found.scatter / (found.count - 1)[:, None, None]).reshape(-1, columns), by_group.cov(), atol=1e-8
    )
    codes, seen = labels.encode(groups, "groups")
    assert np.array([*seen, ""])[codes].tolist() == groups.fillna("").tolist()


@pytest.mark.parametrize("noise", [1, 0.1, 1e-7])
@pytest.mark.parametrize("unit", [1, 1e-170])
def test_a_long_block_keeps_the_digits_of_a_qr_decomposition(noise, unit):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(20_000, 2)), rng.integers(3, size=20_000).astype(float)
    rows = np.column_stack([x, x.sum(axis=1) + noise * rng.normal(size=20_000)])
    centred = np.sqrt(weights)[:, None] * (rows - np.average(rows, axis=0, weights=weights))
    found = Factor.of(unit * rows, weights=weights).root / unit
    # Rounding the rows moves the last pivot by about 1e-16 / noise of itself.
    np.testing.assert_allclose(
        abs(found.diagonal()), abs(np.linalg.qr(centred, "r").diagonal()), 1e-12 / noise
    )


def test_a_long_block_with_levels_has_the_scatter_of_its_indicators():
    rng = np.random.default_rng(0)
    level, weights = rng.choice([0, 1, 3], 20_000), rng.uniform(0.5, 2, 20_000)
    values = rng.normal(level[:, None], size=(20_000, 3)) @ rng.normal(size=(3, 3))
    found = Factor.with_levels(values, weights, level, 4, at=3)
    rows = np.column_stack([values, np.eye(4)[level]])
    np.testing.assert_allclose(found.mean, np.average(rows, axis=0, weights=weights), atol=1e-12)
    expected = np.cov(rows.T, aweights=weights, ddof=0)
    np.testing.assert_allclose(found.root.T @ found.root / found.count, expected, atol=1e-11)


def test_a_streamed_group_whose_rows_are_all_dropped_is_no_group(tmp_path):
    frame = pd.DataFrame({"n": [1, None, 3, 4], "site": ["b", "c", None, "a"]})
    frame.to_parquet(tmp_path / "data.parquet")
    table = bz.scan_table(tmp_path / "data.parquet")
    with pytest.warns(bz.DataWarning, match="2 of 4 rows"):
        model = bz.GammaPoisson(rate=1, missing="drop").fit(table["n"], groups=table["site"])
    assert model.summary()["mean"].to_dict() == {"rate[a]": 2.5, "rate[b]": 1}


def test_columns_of_many_small_parquet_files_stay_together_under_dask(tmp_path):
    import dask.dataframe as dd

    for k in range(12):
        FRAME[50 * k : 50 * k + 50].to_parquet(tmp_path / f"part{k:02}.parquet")
    assert_same("linear", dd.read_parquet(tmp_path))


def test_the_cli_streams_a_large_file_and_still_gives_a_verdict(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Table, "is_large", True)
    monkeypatch.setattr(Selection, "compute", None)
    for k in range(3):
        FRAME[200 * k : 200 * k + 200].to_parquet(tmp_path / f"part{k}.parquet")
    assert run(f"check gamma-poisson {tmp_path} -c n --groups site --seed 0 --json".split()) == 0
    assert json.loads(capsys.readouterr().out)["rows"] == 600


LATE_SPELLINGS = [["no"] * 4, ["Yes", "no", "yes", "Yes"], [" yes"] * 4, ["yes", "NO", "maybe", "yes"]]


def test_a_late_label_is_spelt_as_its_first_chunk_has_it_whichever_is_read_first(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "CHUNK_ROWS", 4)
    pd.DataFrame({"ok": np.ravel(LATE_SPELLINGS)}).to_parquet(tmp_path / "a", row_group_size=4)
    backwards = [next(run)["ok"].tolist() for run in [*Table(tmp_path / "a").parts(["ok"])][::-1]]
    expected = [["no"] * 4, ["Yes", "no", "Yes", "Yes"], ["Yes"] * 4, ["Yes", "no", "maybe", "Yes"]]
    assert backwards[::-1] == expected
    assert bz.read_table(tmp_path / "a")["ok"].tolist() == np.ravel(expected).tolist()


# Sorted, so that no chunk is typical. The first rows have gaps, and one level occurs only in a row without weight.
SORTED = FRAME.sort_values("x", ignore_index=True).assign(
    far=lambda rows: 1e6 + rows["x"],
    z=lambda rows: rows["z"].mask(rows.index < 110),
    site=lambda rows: np.select(
        [rows.index == 300, rows.index > 580], ["void", "east"], rows["site"].replace("east", "north")
    ),
    w=lambda rows: (1 + rows["n"]) * (rows.index != 300),
    grade=pd.Categorical(
        np.repeat(["low", "mid", "high"], 200), ["none", "low", "mid", "high"], ordered=True
    ),
    **{"odd name": lambda rows: np.exp(rows["x"])},
)
STREAMED = [
    "z ~ x * n + I(x ** 2)",
    "z ~ C(site, Treatment('east')) * x + C(n > 2, Sum)",
    "z ~ 0 + grade:x + I(grade > 'mid') + C(np.floor(x))",
    "scale(z) ~ center(far) * site + standardize(n) + I(scale(log(`odd name`)) ** 2)",
    "z ~ poly(far, 6) + poly(n, degree=2, raw=True)",
    "z ~ bs(x, knots=[0, 1]) + cr(n, knots=[2])",
]
WHOLE = ["z ~ bs(x, df=5)", "z ~ C(center(x) > 0)", "z ~ scale(center(x) ** 2)", "z ~ scale(x, center=False)"]


@pytest.mark.filterwarnings("ignore:Left out 110")
@pytest.mark.parametrize("formula", STREAMED + WHOLE)
@pytest.mark.parametrize("lazy", ["file", "dask"])
def test_a_formula_over_parts_gives_the_in_memory_fit(formula, lazy, tmp_path, monkeypatch):
    import dask.dataframe as dd

    monkeypatch.setattr(parquet, "CHUNK_ROWS", 100)
    SORTED.to_parquet(tmp_path / "a", row_group_size=100)
    source = bz.scan_table(tmp_path / "a") if lazy == "file" else dd.from_pandas(SORTED, chunksize=100)
    parted, whole = (
        bz.LinearRegression(formula=formula, missing="drop").fit(rows[list(SORTED)], sample_weight=rows["w"])
        for rows in (source, SORTED)
    )
    assert (parted._batch is None) == (formula in STREAMED)
    parted.save(tmp_path / "model.nc")
    # The values of `far` keep only ten digits of their differences.
    pd.testing.assert_frame_equal(parted.summary(), whole.summary(), rtol=1e-7)
    new = SORTED[110::7]
    np.testing.assert_allclose(bz.load(tmp_path / "model.nc").predict(new), whole.predict(new), atol=1e-7)


@pytest.mark.parametrize(
    ("formula", "message"),
    [("y ~ center(log(x))", "row 5999, is -inf"), ("y ~ C(x)", r"limit is 5,000.*an ID")],
)
def test_a_streamed_formula_refuses_what_turns_up_late(formula, message, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "CHUNK_ROWS", 1000)
    pd.DataFrame({"x": np.arange(6000)[::-1], "y": 1.0}).to_parquet(tmp_path / "a")
    with pytest.raises(bz.InputError, match=message):
        bz.LinearRegression(formula=formula).fit(bz.scan_table(tmp_path / "a")[["x", "y"]])


@pytest.mark.parametrize("constant", [0, 0.1, 1e9 / 7])
@pytest.mark.parametrize("read", [bz.scan_table, bz.read_table])
def test_a_transform_is_refused_if_it_would_divide_by_rounding_errors(constant, read, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "CHUNK_ROWS", 70)
    frame = FRAME[["x", "z"]].assign(c=constant, three=constant + np.arange(600) // 250 * 0.7)
    frame.to_parquet(tmp_path / "a")
    rows = read(tmp_path / "a")[list(frame)]
    for formula in ["z ~ x + scale(c)", "z ~ x:standardize(c)", "scale(c) ~ x"]:
        with pytest.raises(bz.InputError, match=r"\(c\) needs values that vary"):
            bz.LinearRegression(formula=formula).fit(rows)
    for formula in ["z ~ poly(c)", "z ~ poly(three, 3)"]:
        with pytest.raises(bz.InputError, match=r"poly.* needs at least [24] distinct values"):
            bz.LinearRegression(formula=formula).fit(rows)
    for formula in ["z ~ scale(three)", "z ~ poly(three, 2)", "z ~ center(c) + poly(c, 2, raw=True)"]:
        assert np.isfinite(bz.LinearRegression(formula=formula).fit(rows).coef_).all()


@pytest.mark.parametrize(
    ("last", "levels"),
    [(["low", "mid", "high"], ["low", "mid", "high"]), (["mid", "high"], ["high", "low", "mid"])],
)
@pytest.mark.parametrize("formula", [None, "x + grade"])
def test_files_may_store_different_categories(last, levels, formula, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "CHUNK_ROWS", 100)
    for k, own in enumerate([["mid", "low"], last]):
        grade = pd.Categorical(np.resize(own, 300), own)
        FRAME[300 * k : 300 * k + 300].assign(grade=grade).to_parquet(tmp_path / f"{k}", index=False)
    frame = bz.read_table(tmp_path)
    assert list(frame["grade"].cat.categories) == levels
    assert frame["grade"].tolist() == [*np.resize(["mid", "low"], 300), *np.resize(last, 300)]
    streamed, whole = (
        bz.LinearRegression(formula=formula).fit(rows[["x", "grade"]], rows["z"]).summary()
        for rows in (bz.scan_table(tmp_path), frame)
    )
    pd.testing.assert_frame_equal(streamed, whole, rtol=1e-8)


@pytest.mark.parametrize("read", [bz.scan_table, bz.read_table])
def test_names_that_formulaic_would_confuse_are_refused(read, tmp_path):
    names = {"x": "a b", "n": "a-b", "hit": "a_b", "z": "z"}
    FRAME.rename(columns=names).to_parquet(tmp_path / "a")
    rows = read(tmp_path / "a")[list(names.values())]
    for formula in ["z ~ scale(`a b`) + scale(`a-b`)", "z ~ I(`a b` - a_b)", "z ~ . + center(`a b`)"]:
        with pytest.raises(bz.InputError, match=r"cannot tell 'a b' from 'a[-_]b'"):
            bz.LinearRegression(formula=formula).fit(rows)
    for formula in ["z ~ I(`a b` * center(`a b`))", "z ~ center(`a b` * `a b`)"]:
        with pytest.raises(bz.InputError, match="cannot repeat `a b`"):
            bz.LinearRegression(formula=formula).fit(rows)
    for formula, size in [("z ~ `a b` * `a-b` + a_b", 4), ("z ~ scale(`a b`) + I(`a b` * `a b`)", 2)]:
        assert len(bz.LinearRegression(formula=formula).fit(rows).coef_) == size


def test_a_formula_never_holds_a_chunks_whole_design(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": rng.integers(100, size=100_000), "y": rng.normal(size=100_000)})
    frame.to_parquet(tmp_path / "a")
    model = bz.LinearRegression(formula="y ~ C(shop)").fit(frame[:9])  # Imports would count too.
    tracemalloc.start()
    model.fit(bz.scan_table(tmp_path / "a")[["shop", "y"]])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(frame) * 100


def test_arguments_from_two_sources_are_refused(tmp_path):
    FRAME.to_parquet(tmp_path / "data.parquet")
    with pytest.raises(bz.InputError, match="groups must come from the same source"):
        bz.GammaPoisson().fit(bz.scan_table(tmp_path / "data.parquet")["n"], groups=FRAME["site"])


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        yield client


def partitioned(before=lambda part: part):
    """Partitions of uneven sizes, of which the first and another are empty."""
    import dask.dataframe as dd

    cuts = [slice(0, 0), slice(0, 250), slice(250, 250), slice(250, 590), slice(590, 600)]
    return dd.from_map(lambda cut, frame=FRAME: before(frame[cut]), cuts, meta=FRAME[:0])


@pytest.mark.slow
@every_fit
def test_a_cluster_gives_the_in_memory_fit(name, client, monkeypatch):
    monkeypatch.setattr(statistics, "_FIRST_ROWS", 100)
    assert_same(name, partitioned())


@pytest.mark.slow
def test_a_dask_array_cut_both_ways(client):
    import dask.array as da

    rows = FRAME[["x", "z", "n"]].to_numpy()
    pd.testing.assert_frame_equal(
        bz.Gaussian().fit(da.from_array(rows, (170, 2))).summary(), bz.Gaussian().fit(rows).summary()
    )


@pytest.mark.slow
def test_a_worker_may_die_during_the_fit(client, tmp_path):
    def die_once(part):
        if len(part) == 340 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    assert_same("gaussian", partitioned(die_once))
    assert (tmp_path / "died").exists()


@pytest.mark.slow
@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_csv])
def test_the_cli_takes_a_scheduler(client, write, tmp_path, capsys):
    write(FRAME, tmp_path / "data", index=False)
    line = f"fit gamma-poisson {tmp_path}/data -c n --groups site --json --scheduler"
    assert run([*line.split(), client.scheduler.address]) == 0
    means = {row: values["mean"] for row, values in json.loads(capsys.readouterr().out)["summary"].items()}
    assert means == pytest.approx(summary("gamma", FRAME)["mean"].to_dict())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("gamma-poisson -c n --groups ok", '"rate[Yes]"'),
        ("gamma-poisson -c n --groups ok --text ok", '"rate[ yes]"'),
        ("gamma-poisson -c n --groups gene", "row 12: 'aa' and 'Aa' may be one label"),
        ("linear-regression --target n -c ok -c year -c price -c paid --missing drop", '"coef[year]"'),
        ("linear-regression --target n -c year --text year", '"coef[year[T.2023]]"'),
        ("linear-regression --formula n~ok+center(price)", '"coef[ok[T.maybe]]"'),
    ],
)
def test_a_scheduler_reads_parquet_as_one_machine_does(line, expected, client, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(parquet, "CHUNK_ROWS", 4)
    monkeypatch.chdir(tmp_path)
    for k, typed in enumerate(LATE_SPELLINGS):
        (folder := tmp_path / f"data/year={2020 + k}").mkdir(parents=True)
        columns = {"ok": typed, "gene": "aa" if k == 3 else "Aa", "paid": [True, False, None, k > 1]}
        prices = [Decimal(f"{k * j % 7 + 1}.25") for j in range(4)]
        FRAME[["n"]][4 * k : 4 * k + 4].assign(**columns, price=prices).to_parquet(folder / "a", index=False)
    outputs = []
    for more in ([], ["--scheduler", client.scheduler.address]):
        code, (out, err) = run(["fit", *line.split(), "data", "--json", *more]), capsys.readouterr()
        assert expected in (err if code else out)
        outputs.append(pd.DataFrame() if code else pd.DataFrame(json.loads(out)["summary"]))
    pd.testing.assert_frame_equal(*outputs, rtol=1e-8)


@pytest.mark.parametrize("levels", [["1", "2", "7"], ["a", "b", "c"]], ids="".join)
def test_text_after_many_gaps_is_labels(levels, tmp_path):
    rng = np.random.default_rng(0)
    code = pd.Series([None] * 11_000 + levels * 20, dtype="str")
    frame = pd.DataFrame({"code": code, "y": rng.normal(size=len(code)) + 5 * (code == levels[1])})
    (tmp_path / "rows").mkdir()
    for k, part in enumerate([frame[:10_500], frame[10_500:]]):
        part.to_parquet(tmp_path / f"rows/{k}.parquet", index=False)
    expected = bz.LinearRegression().fit(frame.dropna()[["code"]], frame.dropna()["y"]).summary()
    for source in (frame, bz.scan_table(tmp_path / "rows")):
        with pytest.warns(UserWarning, match="Left out 11,000"):
            found = bz.LinearRegression(missing="drop").fit(source[["code"]], source["y"]).summary()
        pd.testing.assert_frame_equal(found, expected)


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize(
    "model",
    [
        bz.NaiveBayes(),
        bz.LinearRegression(missing="drop"),
        bz.LinearRegression(formula="size", missing="drop"),
    ],
    ids=["naive", "linear", "formula"],
)
def test_measurements_as_text_after_a_part_of_gaps_never_become_levels(model):
    import dask.dataframe as dd

    size = pd.Series([None] * 100 + [f"{k}.5" for k in range(100)], dtype="str")
    frame = dd.from_pandas(pd.DataFrame({"size": size, "y": np.arange(200) % 2}), npartitions=2)
    with pytest.raises(bz.InputError, match="'size' is stored as text"):
        model.fit(frame[["size"]], frame["y"])

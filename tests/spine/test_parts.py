"""A file read in chunks, and Dask partitions, must give the in-memory fit."""

import json
import os
import signal

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.cli.main import run
from bayeszoo.core.design import Factor
from bayeszoo.estimators import statistics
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
    "plain gaussian": (bz.Gaussian("diag"), {"X": ["x", "n", "hit"]}),
    "plain linear": (bz.LinearRegression(), {"X": ["n", "x"], "y": "z"}),
    "linear": (bz.LinearRegression(), {"X": ["x", "site"], "y": "z"}),
    "formula": (bz.LinearRegression(formula="center(x) * site"), {"X": ["x", "site"], "y": "z"}),
    "discriminant": (bz.GaussianDiscriminant(), {"X": ["x", "z"], "y": "site"}),
    "naive": (bz.NaiveBayes(), {"X": ["x", "site"], "y": "hit"}),
    "network": (bz.BayesianNetwork([("site", "kind")]), {"X": ["site", "kind"]}),
}
every_fit = pytest.mark.parametrize("name", FITS)


def summary(name, source):
    model, columns = FITS[name]
    return model.fit(**{argument: source[key] for argument, key in columns.items()}).summary()


def assert_same(name, source):
    found, mark = summary(name, source), FITS[name][0].fingerprint_
    pd.testing.assert_frame_equal(found, summary(name, FRAME), rtol=1e-8)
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


@pytest.mark.parametrize("name", ["plain gaussian", "plain linear", "linear"])
@pytest.mark.parametrize(
    ("cell", "message"), [(np.nan, "missing"), (np.inf, "finite"), (1e151, "below 1e150")]
)
def test_a_bad_cell_in_a_late_chunk_is_named(name, cell, message, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "CHUNK_ROWS", 50)
    FRAME.assign(x=FRAME["x"].mask(FRAME.index == 432, cell)).to_parquet(tmp_path / "a", row_group_size=70)
    with pytest.raises(bz.InputError, match=f"column 'x', row 432, .*{message}"):
        summary(name, bz.scan_table(tmp_path / "a"))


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

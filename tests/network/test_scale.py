"""Tables from a streamed file and from Dask, limits, and fits that fail or are interrupted."""

import json
import os
import signal

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.cli.main import run
from bayeszoo.core.network import cases
from bayeszoo.io.table import Table, parquet
from bayeszoo.models.network import imputation
from tests.network.brute import asia, with_gaps

EDGES = "smoke -> bronc -> dysp, smoke -> dysp"


def rows(size, gaps):
    """The state "wheezy" occurs in the last row alone. With gaps, the first rows show no value of bronc."""
    frame = asia().sample(size, random_state=0)[["smoke", "bronc", "dysp"]]
    if gaps:
        frame = with_gaps(frame, 0.1)
        frame.loc[: size // 3, "bronc"] = None
    frame.iloc[-1] = ["no", "no", "wheezy"]
    return frame


def fit(X):
    return bz.BayesianNetwork(EDGES, method="analytic").fit(X)


def assert_same(model, frame):
    whole = fit(frame)
    assert model.states_["dysp"] == ("no", "wheezy", "yes")
    assert model.n_rows_ == len(frame)
    pd.testing.assert_frame_equal(model.summary(), whole.summary(), rtol=1e-9)


@pytest.mark.parametrize("gaps", [False, True])
def test_a_streamed_file_gives_the_fit_in_memory(tmp_path, monkeypatch, gaps):
    monkeypatch.setattr(parquet, "CHUNK_CELLS", 2000)
    frame = rows(3000, gaps)
    for k in range(3):
        frame[1000 * k : 1000 * (k + 1)].to_parquet(tmp_path / f"{k}.parquet")
    table = bz.scan_table(tmp_path)
    assert len(list(table.chunks())) > 1
    assert_same(fit(table[list(frame)]), frame)


def partitioned(frame, before=lambda part: part):
    """Four partitions, of which the second is empty."""
    dd = pytest.importorskip("dask.dataframe")
    cuts = [slice(900), slice(0), slice(900, 2000), slice(2000, None)]
    return dd.from_map(lambda cut: before(frame[cut]), cuts, meta=frame[:0])


@pytest.mark.parametrize("gaps", [False, True])
def test_a_dask_frame_gives_the_fit_in_memory(gaps):
    frame = rows(3000, gaps)
    assert_same(fit(partitioned(frame)), frame)


@pytest.mark.slow
def test_worker_processes_give_the_fit_in_memory_even_if_one_is_killed(tmp_path):
    distributed, frame = pytest.importorskip("distributed"), rows(3000, gaps=True)

    def die_once(part):
        """At the only partition that holds "wheezy"."""
        if 2999 in part.index and not (tmp_path / "died").exists():
            (tmp_path / "died").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        workers = client.run(os.getpid).values()
        assert_same(fit(partitioned(frame)), frame)
        assert_same(fit(partitioned(frame, die_once)), frame)
    assert int((tmp_path / "died").read_text()) in workers


@pytest.mark.parametrize("scheduler", [[], ["--scheduler", "threads"]], ids=["streamed", "dask"])
def test_the_command_streams_and_takes_a_scheduler(tmp_path, monkeypatch, capsys, scheduler):
    pytest.importorskip("distributed")
    frame = rows(3000, gaps=False)
    frame.assign(id=range(3000)).to_parquet(file := tmp_path / "rows.parquet", row_group_size=1000)
    monkeypatch.setattr(Table, "is_large", True)
    monkeypatch.setattr(Table, "read", lambda *args: pytest.fail("The file was read whole."))
    assert run(["fit", "bayesian-network", str(file), "--edges", EDGES, "--json", *scheduler]) == 0
    printed = capsys.readouterr()
    assert "Left out 'id'" in printed.err
    assert json.loads(printed.out)["log_evidence"] == pytest.approx(fit(frame).log_evidence_)


def test_a_loaded_fit_with_gaps_goes_on(tmp_path):
    frame = rows(600, gaps=True)
    fit(frame[:400]).save(tmp_path / "model.nc")
    assert_same(bz.load(tmp_path / "model.nc").partial_fit(frame[400:]), frame)


def test_too_many_rows_with_gaps_are_refused_and_the_fit_stays(monkeypatch):
    frame = rows(600, gaps=True)
    before = (model := fit(frame[:400])).marginals()
    monkeypatch.setattr(cases, "MAX_GAP_CELLS", 20)
    with pytest.raises(bz.InputError, match="the limit is 20"):
        model.partial_fit(frame[400:])
    assert model.marginals() == before


def test_the_samplers_limit_is_refused_before_the_rows_are_repeated():
    frame = rows(30, gaps=True)
    with pytest.raises(bz.InputError, match="method='analytic'"):
        bz.BayesianNetwork(EDGES).fit(frame, sample_weight=np.full(30, 1e10))


def test_ctrl_c_in_the_sampler_leaves_the_model_as_it_was(monkeypatch):
    model = bz.BayesianNetwork(EDGES).fit(rows(100, gaps=False))
    before = model.summary()
    monkeypatch.setattr(imputation, "_tally", lambda *args: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(rows(100, gaps=True))
    pd.testing.assert_frame_equal(model.summary(), before)


def test_an_id_is_refused_but_a_frequency_table_is_not():
    with pytest.raises(bz.InputError, match="If it is an ID"):
        bz.BayesianNetwork([]).fit(pd.DataFrame({"code": [None, 7, *range(40)]}))
    towns = pd.DataFrame({"town": range(30)})
    model = bz.BayesianNetwork([]).fit(towns, sample_weight=np.full(30, 9))
    assert model.partial_fit(towns).posterior_["town"].alpha.tolist() == [11] * 30

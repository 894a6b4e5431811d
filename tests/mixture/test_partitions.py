"""EM on the partitions of a Dask collection must give the fit in memory."""

import json
import os
import signal
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.analytic.mixture import em as fitting
from bayeszoo.cli.main import run
from bayeszoo.estimators.mixture import partitions
from tests.mixture.support import TYPES, blobs, em


def frame(rows=6000, gaps=0.0):
    """Sorted, so that the last cluster lies in the last partitions only."""
    X, label = blobs(rows, 3, 3, 2.5, seed=2, gaps=gaps)
    return pd.DataFrame(X[np.argsort(label)], columns=["x", "y", "z"])


def partitioned(whole):
    """Partitions of uneven sizes, of which the first and another are empty."""
    ends = (np.array([0, 0, 0.4, 0.4, 0.99, 1]) * len(whole)).astype(int)
    return dd.from_map(whole.iloc.__getitem__, list(map(slice, ends, ends[1:])), meta=whole[:0])


def assert_same(spread, whole):
    pd.testing.assert_frame_equal(spread.point_estimates(), whole.point_estimates(), rtol=1e-7)
    np.testing.assert_allclose(spread.history_, whole.history_, rtol=1e-10)
    assert spread._describe() == whole._describe()


@pytest.mark.parametrize("structure", TYPES)
@pytest.mark.parametrize(("rows", "gaps"), [(300, 0), (6000, 0.05)])
def test_partitions_give_the_fit_in_memory(structure, rows, gaps):
    whole = frame(rows, gaps).assign(times=np.arange(rows) % 3)
    spread, here = (
        em(3, structure).fit(source[["x", "y", "z"]], sample_weight=source["times"])
        for source in (partitioned(whole), whole)
    )
    assert_same(spread, here)


def test_many_partitions_merge_in_a_tree_and_in_order():
    X = frame().to_numpy()
    assert_same(em(3).fit(da.from_array(X, (80, 3))), em(3).fit(X))


def test_no_row_of_any_partition_need_be_complete():
    X = frame().to_numpy(copy=True)
    X[np.arange(6000), np.arange(6000) // 2000] = np.nan
    assert_same(em(2, "diag").fit(da.from_array(X, (2000, 2))), em(2, "diag").fit(X))


def test_rows_past_the_limit_are_streamed_by_em_and_refused_by_a_sampler(monkeypatch):
    monkeypatch.setattr(partitions, "MAX_LOCAL_CELLS", 1000)
    assert_same(em(3).fit(partitioned(frame())), em(3).fit(frame()))
    for work in (bz.GaussianMixture(3).fit, lambda X: bz.check(em(3), X)):
        with pytest.raises(bz.InputError, match=r"18,000 cells .* method='analytic'"):
            work(partitioned(frame()))


def test_a_sampler_gathers_few_rows():
    spread, here = (
        bz.GaussianMixture(2, random_state=0).fit(source[["x"]] + 30 * (source[["x"]] > source["x"].mean()))
        for source in (partitioned(frame(200)), frame(200))
    )
    np.testing.assert_allclose(spread.means_, here.means_)


def test_the_fit_is_saved_and_knows_its_rows_again(tmp_path):
    model = em(3).fit(partitioned(frame()))
    model.save(tmp_path / "model.nc")
    loaded = bz.load(tmp_path / "model.nc")
    assert_same(loaded, model)
    assert len(loaded._fitted_rows(frame())) == 6000


def test_bad_partitions_are_named():
    bad = frame()
    bad.loc[5999, "y"] = np.inf
    with pytest.raises(bz.InputError, match=r"partition 4: .*'y', row 5999"):
        em(3).fit(partitioned(bad))
    with pytest.raises(bz.InputError, match="no rows"):
        em(3).fit(partitioned(frame()[:0]))
    with pytest.raises(bz.InputError, match="'z' has no values"):
        em(3).fit(partitioned(frame().assign(z=np.nan)))
    with pytest.raises(bz.InputError, match="only 2 distinct"):
        em(3).fit(partitioned(frame())["x"].gt(0))
    turned = dd.from_map(
        frame().get, [["x", "y", "z"], ["y", "x", "z"]], meta=frame()[:0], enforce_metadata=False
    )
    with pytest.raises(bz.InputError, match="Partition 1 has the columns 'y', 'x', 'z'"):
        em(3).fit(turned)


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(client):
    """The client as the scheduler of one test."""
    import dask

    with client.as_current(), dask.config.set(scheduler=client):
        yield client


@pytest.mark.slow
def test_a_cluster_gives_the_fit_in_memory_and_is_left_empty(cluster, monkeypatch):
    X, here = frame(gaps=0.05), em(3).fit(frame(gaps=0.05))
    # No more rows than a sketch holds may come to this process.
    monkeypatch.setattr("bayeszoo.core.mixture.parts.Parts.take", at_most(1500))
    model = em(3).fit(partitioned(X))
    assert_same(model, here)
    assert_same(em(3).fit(da.from_array(X.to_numpy(), (1700, 2))), em(3).fit(X.to_numpy()))
    deadline = time.monotonic() + 600
    while any(cluster.has_what().values()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def at_most(count, take=partitions.Parts.take):
    def guarded(parts, positions):
        assert len(positions) <= count
        return take(parts, positions)

    return guarded


@pytest.mark.slow
def test_a_worker_that_holds_rows_may_die_between_iterations(cluster, monkeypatch):
    here, maximise, killed = em(3).fit(frame()), fitting.maximise, []

    def kill_once(*arguments):
        if not killed:
            holder = max(held := cluster.has_what(), key=lambda worker: len(held[worker]))
            assert held[holder]
            killed.append(cluster.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[0], signal.SIGKILL)
        return maximise(*arguments)

    monkeypatch.setattr(fitting, "maximise", kill_once)
    assert_same(em(3).fit(partitioned(frame())), here)
    assert killed and killed[0] not in cluster.run(os.getpid).values()


@pytest.mark.slow
@pytest.mark.parametrize("scheduler", ["address", "threads", "processes"])
def test_the_command_line_takes_a_scheduler(client, scheduler, tmp_path, capsys):
    for k in range(3):
        frame()[2000 * k : 2000 * k + 2000].to_parquet(tmp_path / f"part{k}.parquet")
    where = client.scheduler.address if scheduler == "address" else scheduler
    options = f"--n-components 3 --method analytic --seed 0 --json --scheduler {where}"
    assert run(f"fit gaussian-mixture {tmp_path} {options}".split()) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["rows"] == 6000
    assert found["log_likelihood"] == pytest.approx(em(3).fit(frame()).log_likelihood_, rel=1e-10)

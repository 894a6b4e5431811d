"""Variational EM on Dask partitions must give the in-memory fit."""

import os
import signal
import subprocess
import sys
from itertools import count

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster, get_task_stream, wait
from scipy import sparse

import bayeszoo as bz
from bayeszoo.cli.main import run
from bayeszoo.estimators.lda import partitions
from tests.lda.corpora import planted
from tests.lda.test_files import ldac

COUNTS = planted(5, topics=3, words=80, documents=120, length=40)[0].toarray()
# One word is in the last rows only, and it sorts first. One document is missing, and one is empty.
TEXTS = pd.Series(
    [" ".join(f"w{word}" for word in np.repeat(range(80), row)) + " the" for row in COUNTS],
    [f"doc {row}" for row in range(120)],
    dtype="string",
    name="body",
)
TEXTS.iloc[110:] += " aardvark"
TEXTS.iloc[[3, 60]] = None, ""
CUTS = [slice(0, 0), slice(0, 50), slice(50, 50), slice(50, 110), slice(110, 120)]


def fit(X, **options):
    return bz.LatentDirichletAllocation(3, method="analytic", random_state=0, **options).fit(X)


def assert_same(spread, whole):
    """Only the order of sums in double precision differs."""
    assert spread.coords_ == whole.coords_
    assert spread._describe() == whole._describe()
    for name in ("components_", "doc_topic_", "doc_topic_prior_"):
        np.testing.assert_allclose(getattr(spread, name), getattr(whole, name), rtol=1e-8)
    np.testing.assert_allclose(spread.solution_.bounds, whole.solution_.bounds, rtol=1e-10)


def text_column():
    return dd.from_map(TEXTS.iloc.__getitem__, CUTS, meta=TEXTS[:0])


def count_array():
    return da.from_array(COUNTS, ((0, 50, 0, 60, 10), (30, 50)))


FORMS = {
    "texts": (text_column, TEXTS),
    "counts": (count_array, COUNTS),
    "sparse": (lambda: da.from_array(COUNTS, (50, -1)).map_blocks(sparse.csr_array), COUNTS),
    "frame": (
        lambda: dd.from_pandas(pd.DataFrame(COUNTS).add_prefix("w"), 2),
        pd.DataFrame(COUNTS).add_prefix("w"),
    ),
    "token lists": (
        lambda: db.from_sequence(TEXTS.dropna(), npartitions=2).map(str.split),
        [text.split() for text in TEXTS.dropna()],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_in_memory_fit(form):
    partitioned, whole = FORMS[form]
    with dask.config.set(scheduler="synchronous"):
        assert_same(fit(partitioned()), fit(whole))


def test_a_distributed_fit_saves_updates_and_holds_no_corpus(tmp_path):
    model = fit(COUNTS, max_iter=2, min_df=1)
    np.testing.assert_allclose(
        model.fit_transform(text_column()), fit(TEXTS, max_iter=2, min_df=1).transform(TEXTS)
    )
    with pytest.raises(bz.InputError, match="Pass the reference documents"):
        model.coherence()
    model.save(tmp_path / "model.nc")
    assert "zebra" in bz.load(tmp_path / "model.nc").partial_fit(["zebra w1"]).words_


def test_a_fit_may_be_the_first_to_import_distributed():
    code = """
import dask.bag, bayeszoo as bz
bz.LatentDirichletAllocation(2, method="analytic", max_iter=1).fit(dask.bag.from_sequence(["aa bb", "cc"]))
import distributed
assert dask.config.get("distributed.comm.timeouts.connect")
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_sampler_gathers_the_partitions():
    first, second = (
        bz.LatentDirichletAllocation(3, sweeps=10, random_state=0).fit(X) for X in (text_column(), TEXTS)
    )
    np.testing.assert_array_equal(first.components_, second.components_)


def test_bad_partitions_are_named():
    with pytest.raises(bz.InputError, match=r"partition 1: The value in row 0, column 1, is -1"):
        fit(da.from_array(np.array([[1, 2], [3, -1]]), (1, 2)))
    with pytest.raises(bz.InputError, match="All partitions"):
        fit(db.from_sequence(["aa bb", ["aa", "bb"]], npartitions=2))
    with pytest.raises(bz.InputError, match="0 samples"):
        fit(da.zeros((0, 3)))


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with cluster.get_client() as client:
        yield client


@pytest.mark.slow
@pytest.mark.parametrize("form", ["texts", "counts"])
def test_a_cluster_gives_the_in_memory_fit(form, client):
    partitioned, whole = FORMS[form]
    with get_task_stream(client) as stream:
        assert_same(fit(partitioned(), max_iter=3), fit(whole, max_iter=3))
    assert sum(str(task["key"]).startswith("_pass") for task in stream.data) >= 3 * 35


@pytest.mark.slow
def test_a_worker_may_die_with_its_partitions_between_checkpoints(client, monkeypatch):
    killed, calls = [], count()
    monkeypatch.setattr(partitions, "_SECONDS_A_CHECKPOINT", 0)

    def advance(self, *arguments, real=partitions._OnWorkers.advance):
        # Once in the search for a start, before any checkpoint, and once in variational EM, after one.
        if (call := next(calls)) in (17, 39):
            assert self._passes == call % 20
            wait(self._states)
            client.wait_for_workers(2)
            (holder, *_), *_ = client.who_has(client.futures_of(self._states[0])).values()
            killed.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[-1], signal.SIGKILL)
        return real(self, *arguments)

    monkeypatch.setattr(partitions._OnWorkers, "advance", advance)
    assert_same(fit(text_column(), max_iter=8), fit(TEXTS, max_iter=8))
    assert len(set(killed)) == 2


def command(path, *options):
    output = path.with_name("mixes.csv")
    arguments = [
        "fit",
        "lda",
        path,
        "--n-components",
        3,
        "--seed",
        0,
        "--max-iter",
        3,
        "-o",
        output,
        *options,
    ]
    assert run([str(argument) for argument in arguments]) == 0
    return pd.read_csv(output)


def write(path):
    if path.suffix == ".parquet":
        path.mkdir()
        for number, cut in enumerate(CUTS[1:]):
            TEXTS[cut].rename_axis("name").reset_index().to_parquet(path / f"{number}.parquet")
    else:
        path.write_text(ldac(COUNTS) if path.suffix == ".dat" else "\n".join(TEXTS.fillna("")))


@pytest.mark.parametrize(
    ("name", "options"), [("a.txt", []), ("a.dat", []), ("a.parquet", []), ("a.parquet", ["--label", "name"])]
)
def test_the_cli_partitions_any_source(name, options, tmp_path):
    write(path := tmp_path / name)
    pd.testing.assert_frame_equal(
        command(path, *options, "--scheduler", "threads"),
        command(path, *options, "--method", "analytic"),
        atol=2e-6,
    )


@pytest.mark.slow
def test_the_cli_takes_a_schedulers_address(cluster, tmp_path):
    write(path := tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(
        command(path, "--scheduler", cluster.scheduler_address),
        command(path, "--method", "analytic"),
        atol=2e-6,
    )


def test_the_cli_says_that_only_variational_em_is_distributed(tmp_path, capsys):
    write(path := tmp_path / "a.txt")
    assert run(f"fit lda {path} --scheduler threads --method gibbs".split()) == 2
    assert run(f"check lda {path} --scheduler threads".split()) == 2
    assert capsys.readouterr().err.count("--scheduler") == 2

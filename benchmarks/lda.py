"""Topic models against tomotopy and scikit-learn. One evaluator scores everybody's topics.

    python -m benchmarks.lda [gibbs] [variational] [memory] [workers] [whole] [--corpus ap] [--topics 20 100]

A tenth of the documents is held out, and the priors are fixed at 0.1 and 0.01. Our times are those of the
whole `fit`, with warm caches; the peers' are those of their training call alone. To reach a peer's perplexity we
try ever longer fits, and report the first that does. Our rate counts the tokens of both chains.
"""

import argparse
import ctypes
import json
import re
import warnings
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

import bayeszoo as bz
from bayeszoo.core.lda.corpus import canonical
from bayeszoo.core.lda.scoring import completion
from bayeszoo.core.threads import cores
from benchmarks.harness import cluster, fresh, row, timed

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "topics"
CORPORA = {"ap": "ap/ap.dat.gz", "newsgroups": "newsgroups/train.ldac.gz"}
ALPHA, BETA = 0.1, 0.01


@cache
def split(corpus):
    counts = canonical(bz.read_corpus(DATA / CORPORA[corpus])["X"])
    counts = counts[:, np.unique(counts.indices)]
    rows = np.random.default_rng(0).permutation(counts.shape[0])
    train, test = counts[rows[len(rows) // 10 :]], counts[rows[: len(rows) // 10]]
    return canonical(train.sorted_indices()), canonical(test.sorted_indices())


def perplexity(corpus, table):
    """Of the held-out documents by completion, from any multiple (K, V) of P(word | topic)."""
    test, topics = split(corpus)[1], table / table.sum(axis=1, keepdims=True)
    return float(np.exp(-completion(test, topics.T, np.full(len(table), ALPHA)).sum() / test.sum()))


def ours(counts, topics, **options):
    return bz.LatentDirichletAllocation(topics, ALPHA, BETA, random_state=0, **options).fit(counts)


def tomotopy_model(counts, topics):
    import tomotopy

    model, words = (
        tomotopy.LDAModel(k=topics, alpha=ALPHA, eta=BETA, seed=0),
        np.arange(counts.shape[1]).astype(str),
    )
    model.optim_interval = 0
    for entries in map(slice, counts.indptr[:-1], counts.indptr[1:]):
        model.add_doc(np.repeat(words[counts.indices[entries]], counts.data[entries]).tolist())
    return model


def first_to_reach(corpus, topics, goal, settings):
    """The time and a description of the first fit whose perplexity is at most `goal`, or of the last."""
    for options in settings:
        seconds, model = timed(lambda options=options: ours(split(corpus)[0], topics, **options))
        if (reached := perplexity(corpus, model.topic_word_)) <= goal:
            break
    how = f"ours: {reached:,.0f} with {', '.join(f'{k}={v}' for k, v in options.items())}"
    return seconds, how + ", NOT REACHED" * (reached > goal)


def gibbs(corpus, topics, options):
    import tomotopy

    train = split(corpus)[0]
    peer = tomotopy_model(train, topics)
    peer.train(1, workers=cores())
    schemes = tomotopy.ParallelScheme.PARTITION, tomotopy.ParallelScheme.COPY_MERGE
    best = min(schemes, key=lambda scheme: timed(lambda: peer.train(2, cores(), scheme))[0])
    peer_seconds, _ = timed(lambda: peer.train(options.peer_sweeps - 5, cores(), best))
    table = np.full((topics, train.shape[1]), BETA)
    table[:, np.array(list(peer.used_vocabs), int)] = [
        peer.get_topic_word_dist(k, False) for k in range(topics)
    ]

    ours(train[:50], topics, sweeps=8)
    goal, ladder = perplexity(corpus, table), ({"sweeps": n, "draws": 1} for n in options.ladder)
    seconds, _ = timed(lambda: ours(train, topics, sweeps=options.sweeps, draws=1))
    rates = (
        np.array([2 * options.sweeps / seconds, (options.peer_sweeps - 5) / peer_seconds]) * train.sum() / 1e6
    )
    row(f"{corpus}, {topics} topics: tokens a second", *rates, "M", 2, higher=True)
    seconds, how = first_to_reach(corpus, topics, goal, ladder)
    work = f"{corpus}, {topics} topics: to {goal:,.0f}, tomotopy's after {options.peer_sweeps} sweeps ({how})"
    row(work, seconds, peer_seconds, "s", 3)


def variational(corpus, topics, options):
    from sklearn.base import clone
    from sklearn.decomposition import LatentDirichletAllocation

    train = split(corpus)[0]
    peer = LatentDirichletAllocation(
        topics,
        doc_topic_prior=ALPHA,
        topic_word_prior=BETA,
        max_iter=options.peer_passes,
        n_jobs=cores(),
        random_state=0,
    )
    clone(peer).set_params(max_iter=1).fit(train[:10])  # Starts its worker processes.
    peer_seconds, _ = timed(lambda: peer.fit(train))
    goal = perplexity(corpus, peer.components_)
    warm_up(corpus)
    seconds, how = first_to_reach(
        corpus, topics, goal, ({"method": "analytic", "max_iter": n} for n in (1, 4, 16, 64))
    )
    work = f"{corpus}, {topics} topics: to {goal:,.0f}, scikit-learn's after {options.peer_passes} passes ({how})"
    row(work, seconds, peer_seconds, "s", 20)


def print_growth(peer, corpus, topics, sweeps):
    """In a fresh process, the megabytes above the imports, loaded kernels and input.

    They are those of the peak, of the peak before any draw is stored, and of the trace.
    """
    from bayeszoo.models.lda.chain import Chain

    def megabytes(key):
        return int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    def run(counts, topics, sweeps):
        if peer:
            tomotopy_model(counts, topics).train(sweeps, cores())
            return 0
        return sum(values.nbytes for values in ours(counts, topics, sweeps=sweeps).trace_.draws.values())

    run(split(corpus)[0][:20], 2, 8)
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = megabytes("VmRSS")
    peaks, draw = [], Chain.draw
    Chain.draw = lambda *arguments: peaks.append(megabytes("VmHWM")) or draw(*arguments)
    stored = run(split(corpus)[0], topics, sweeps)
    peaks.append(megabytes("VmHWM"))
    print(json.dumps([peaks[-1] - before, peaks[0] - before, stored / 2**20]))


def memory(corpus, topics, options):
    """Our whole fit of two chains, results included, against tomotopy's one chain, which gives no results out.

    Both figures hold the sampler's own copy of the corpus. tomotopy's memory does not grow with its sweeps.
    """
    (peak, sweeping, stored), (peer, *_) = (
        fresh(f"from benchmarks.lda import *; print_growth({peer}, {corpus!r}, {topics}, {sweeps})").result
        for peer, sweeps in ((False, options.sweeps), (True, 10))
    )
    work = f"{corpus}, {topics} topics: peak memory of {peak:,.0f} MB, less {stored:,.0f} MB of stored draws"
    row(work, peak - stored, peer, "MB", 1)
    row(f"{corpus}, {topics} topics: peak memory before any draw is stored", sweeping, peer, "MB", 1)


def workers(corpus, topics, options):
    """Variational EM on some copies of the corpus: two Dask workers of one thread each, against one."""
    import dask.array as da
    from distributed import wait
    from scipy import sparse

    def seconds(X):
        return timed(lambda: ours(X, topics, method="analytic", max_iter=10))[0]

    def on(count, counts):
        with cluster(count) as client:
            client.run(warm_up, corpus)
            halves = counts.shape[0] // 2, -1
            wait(X := da.from_array(counts, halves, asarray=False, meta=counts[:0]).persist())
            return seconds(X)

    warm_up(corpus)
    for copies in options.copies:
        counts = sparse.vstack([split(corpus)[0]] * copies, "csr")
        two, work = on(2, counts), f"{copies} x {corpus}, {topics} topics: two Dask workers against"
        row(f"{work} one", two, on(1, counts), "s")
        row(f"{work} two threads in memory", two, here := seconds(counts), "s")
        with mock.patch("bayeszoo.core.threads.cores", lambda: 1):
            row(f"{copies} x {corpus}: in memory, two threads against one", here, seconds(counts), "s")


def warm_up(corpus):
    with warnings.catch_warnings(action="ignore"):
        ours(split(corpus)[0][:50], 2, method="analytic", max_iter=1)


def whole(corpus, topics, options):
    """The command line from start to end, under the defaults."""
    for command, cold in (("fit", False), ("fit", True), ("fit --method analytic", False), ("check", False)):
        verb, *more = command.split()
        arguments = [
            verb,
            "lda",
            str(DATA / CORPORA[corpus]),
            "--n-components",
            str(topics),
            "--seed",
            "0",
            *more,
        ]
        done = fresh(f"from bayeszoo.cli.main import run; run({arguments})", cold)
        work = f"{corpus}, {topics} topics: `bayeszoo {command}`, {'cold' if cold else 'warm'}"
        print(f"| {work} | {done.seconds:.1f} s, {done.megabytes:,.0f} MB | | | |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (gibbs, variational, memory, workers, whole)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts))
    parser.add_argument("--corpus", nargs="+", choices=list(CORPORA), default=list(CORPORA))
    parser.add_argument("--topics", nargs="+", type=int, default=[20, 100, 500])
    parser.add_argument("--sweeps", type=int, default=500, help="ours, for the rate and the memory")
    parser.add_argument(
        "--ladder", nargs="+", type=int, default=[70, 100, 140, 200, 280, 400, 560], help="our sweeps"
    )
    parser.add_argument("--copies", nargs="+", type=int, default=[4, 16], help="of the corpus, for Dask")
    parser.add_argument("--peer-sweeps", type=int, default=500)
    parser.add_argument("--peer-passes", type=int, default=30)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Work | bayeszoo | Peer | Ratio | Target |\n|---|--:|--:|--:|---|")
    for name in given.parts or parts:
        for corpus_name in given.corpus:
            for count in given.topics:
                parts[name](corpus_name, count, given)

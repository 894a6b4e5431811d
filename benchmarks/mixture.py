"""Gaussian mixtures against scikit-learn's EM and a hand-written PyMC model. Run: python -m benchmarks.mixture"""

import sys
import time
import warnings
from collections import Counter
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from benchmarks.harness import best_time, cluster, fresh, least_ess, main, row, timed

FAITHFUL = Path(__file__).resolve().parents[2] / "shared" / "data" / "tables" / "faithful.csv"


def faithful():
    return pd.read_csv(FAITHFUL, index_col=0).to_numpy(float)


def clusters(rows, columns, size, distance, seed=2024):
    """Clusters of unequal sizes and shapes, whose centres lie about `distance` sds apart."""
    rng = np.random.default_rng(seed)
    label = rng.choice(size, rows, p=rng.dirichlet(np.full(size, 10)))
    X = rng.normal(size=(rows, columns))
    for k in range(size):
        shape = np.eye(columns) + rng.normal(0, 0.3 / columns**0.5, (columns, columns))
        X[label == k] = X[label == k] @ shape + rng.normal(0, distance / (2 * columns) ** 0.5, columns)
    return X


def _on_best_threads(work, repeats):
    """scikit-learn is often faster on one thread, so it gets the better of the two."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        single = best_time(work, repeats)
    return min(single, best_time(work, repeats))


def iteration():
    """The time that further iterations add to a fit from one start. Clusters overlap, so no row can be skipped."""
    from sklearn.mixture import GaussianMixture

    import bayeszoo as bz

    warnings.simplefilter("ignore")
    for rows, columns, size, target in [(1_000_000, 2, 4, 10), (200_000, 10, 8, 10), (50_000, 50, 10, 4)]:
        X = clusters(rows, columns, size, 3)
        start = {"weights_init": np.full(size, 1 / size), "means_init": X[:size] / 4, "tol": 0}
        start["precisions_init"] = np.tile(np.eye(columns), (size, 1, 1))
        ours = [
            bz.GaussianMixture(size, prior="flat", method="analytic", max_iter=n, **start) for n in (1, 4)
        ]
        peers = [
            GaussianMixture(size, reg_covar=0, init_params="random_from_data", max_iter=n, **start)
            for n in (1, 4)
        ]
        times = [best_time(partial(model.fit, X), 5) for model in ours]
        peer_times = [_on_best_threads(partial(model.fit, X), 2) for model in peers]
        np.testing.assert_allclose(ours[1].means_, peers[1].means_, atol=1e-8)
        each = [1e3 * (long - short) / 3 for short, long in (times, peer_times)]
        row(f"One EM iteration, {rows:,} x {columns} x {size}", *each, "ms", target)


def _whole_fits(cases, seeds, repeats):
    """Medians over seeds. Our time is the longer of the default fit's and the flat prior's.

    A gain is our log-likelihood a row less the peer's. A prior must give up some on the rows of the fit, so the
    default is also scored on as many new rows.
    """
    from sklearn.mixture import GaussianMixture

    import bayeszoo as bz

    for rows, columns, size, distance in cases:
        (X, new), found = np.split(clusters(2 * rows, columns, size, distance), 2), []
        for seed in range(seeds):
            peer = GaussianMixture(size, n_init=5, random_state=seed)
            peer_time = _on_best_threads(partial(peer.fit, X), repeats)
            default, flat = (
                bz.GaussianMixture(size, prior=p, method="analytic", random_state=seed)
                for p in (None, "flat")
            )
            # The peer's idle threads spin for a moment.
            time.sleep(0.1)
            # Both sides are watched for about as long, so that both meet a quiet moment.
            own_time = max(best_time(partial(model.fit, X), 4 * repeats) for model in (default, flat))
            scored = ((flat, X), (default, X), (default, new))
            found.append([1e3 * own_time, 1e3 * peer_time, *(m.score(Y) - peer.score(Y) for m, Y in scored)])
        own_time, peer_time, *gains = np.median(found, axis=0)
        gains = ", ".join(f"{round(gain, 4) + 0:+.4f}" for gain in gains)
        row(f"Whole EM fit, {rows:,} x {columns} x {size} (gains {gains})", own_time, peer_time, "ms", 5)


def small_fits():
    _whole_fits([(300, 2, 2, 12), (300, 2, 3, 5), (1000, 5, 4, 8)], seeds=5, repeats=15)


def larger_fits():
    _whole_fits([(2000, 20, 5, 12), (5000, 3, 10, 20), (20_000, 5, 4, 6)], seeds=3, repeats=2)
    _whole_fits([(20_000, 4, 40, 30), (20_000, 50, 5, 12), (200_000, 10, 8, 10)], seeds=1, repeats=1)


def hand_written(X, size):
    import pymc as pm

    X, columns = (X - X.mean(axis=0)) / X.std(axis=0), X.shape[1]
    with pm.Model() as model:
        weight, mu = pm.Dirichlet("weight", np.ones(size)), pm.Normal("mu", 0, 2, shape=(size, columns))
        roots = [
            pm.LKJCholeskyCov(f"root{k}", n=columns, eta=2, sd_dist=pm.HalfNormal.dist(1))[0]
            for k in range(size)
        ]
        pm.Mixture("X", weight, [pm.MvNormal.dist(mu[k], chol=roots[k]) for k in range(size)], observed=X)
    return model


def _own_rate(X, size, repeats=3):
    """Effective draws a second of a whole `fit`."""
    import bayeszoo as bz

    model = bz.GaussianMixture(size, random_state=0).fit(X)
    assert model.converged_
    return least_ess(model.idata_) / best_time(partial(model.fit, X), repeats)


def _peer_sampler(X, size):
    """The hand-written model under nutpie, started at k-means."""
    import pymc as pm
    from sklearn.cluster import KMeans

    centres = (
        KMeans(size, n_init=5, random_state=0).fit((X - X.mean(axis=0)) / X.std(axis=0)).cluster_centers_
    )
    options = {"initvals": {"mu": centres}, "nuts_sampler": "nutpie", "quiet": True, "random_seed": 0}
    return lambda **lengths: pm.sample(model=hand_written(X, size), **options, **lengths)


def _peer_ess(tree, size):
    """Summed over single chains, so that label switching does not count against the peer."""
    names = ["weight", "mu", *(f"root{k}" for k in range(size))]
    return sum(least_ess(tree.sel(chain=[chain]), names) for chain in range(tree["posterior"].sizes["chain"]))


def draws_small():
    """The peer is timed as a whole call with warm caches, and by nutpie's clock."""
    rate, sample = _own_rate(faithful(), 2), _peer_sampler(faithful(), 2)
    sample(chains=1, tune=1, draws=1)
    seconds, tree = timed(partial(sample, chains=4, tune=400, draws=1000))
    ess = _peer_ess(tree, 2)
    row("Effective draws, Old Faithful", rate, ess / seconds, "/s", 20, higher=True)
    sampling = tree["posterior"].attrs["sampling_time"]
    row("The same, without the peer's set-up", rate, ess / sampling, "/s", higher=True)


def draws_large():
    """A whole run of the peer takes minutes. So it runs briefly, and is charged for neither set-up nor warm-up."""
    X = clusters(20_000, 5, 4, 6)
    tree = _peer_sampler(X, 4)(
        chains=2, tune=100, draws=200, discard_tuned_samples=False, nuts={"maxdepth": 4}
    )
    warming, drawing = (
        int(tree[group]["n_steps"].sum()) for group in ("warmup_sample_stats", "sample_stats")
    )
    seconds = tree["posterior"].attrs["sampling_time"] * drawing / (warming + drawing)
    ess = _peer_ess(tree, 4)
    print(f"The peer took {drawing:,} gradients for {ess:.0f} effective draws.", file=sys.stderr)
    row(
        "Effective draws, 20,000 x 5 x 4, without the peer's set-up and warm-up",
        _own_rate(X, 4, 1),
        ess / seconds,
        "/s",
        20,
        higher=True,
    )


def first_verdict():
    start = "from benchmarks.mixture import faithful, hand_written\nX = faithful()\n"
    check = (
        "import bayeszoo as bz\nassert bz.check(bz.GaussianMixture(2, random_state=0), X).verdict == 'agree'"
    )
    fit = (
        "import pymc as pm\npm.sample(model=hand_written(X, 2), chains=4, nuts_sampler='nutpie', quiet=True)"
    )
    seconds = [fresh(start + code, cold=True).seconds for code in (check, fit)]
    row("First verdict on Old Faithful, empty caches", *seconds, "s", 2)


def planted(rng):
    """Random clusters of 20 to 600 rows with sds near 1, whose nearest centres lie 8, 12 or 30 apart."""
    size, columns = int(rng.integers(2, 6)), int(rng.choice([1, 2, 3, 6]))
    centres = rng.normal(size=(size, columns))
    centres *= rng.choice([8, 12, 30]) / pdist(centres).min()
    counts = rng.choice([20, 60, 200]) * rng.integers(1, 4, size)
    shapes = np.eye(columns) + rng.normal(0, 0.2 / columns**0.5, (size, columns, columns))
    label = np.repeat(np.arange(size), counts)
    X = centres[label] + np.matvec(shapes[label], rng.normal(size=(len(label), columns)))
    if columns > 2 and rng.random() < 0.3:
        X[rng.random(X.shape) < 0.03] = np.nan
    return X, size


def verdicts(runs=100):
    """`check` at its defaults on planted clusters, under each covariance type in turn."""
    import bayeszoo as bz

    found = Counter()
    for seed in range(runs):
        X, size = planted(np.random.default_rng(seed))
        structure = ("full", "tied", "diag", "spherical")[seed % 4]
        report = bz.check(bz.GaussianMixture(size, structure, random_state=seed), X)
        found[report.verdict] += 1
        if report.verdict != "agree":
            print(f"Seed {seed}, {X.shape} x {size}, {structure}: {report.reason}", file=sys.stderr)
    counts = ", ".join(f"{found[verdict]} {verdict}" for verdict in ("agree", "inconclusive", "disagree"))
    print(f"| Verdicts on planted clusters | {counts} | | | 95% agree, none disagree |")


def memory():
    """Each process holds the 16 MB of data and both libraries."""
    start = (
        "import warnings, bayeszoo as bz, sklearn.mixture as sk\nfrom benchmarks.mixture import clusters\n"
        "warnings.simplefilter('ignore'); X = clusters(1_000_000, 2, 30, 50)\n"
    )
    ours = fresh(start + "bz.GaussianMixture(30, method='analytic', max_iter=2).fit(X)")
    peer = fresh(start + "sk.GaussianMixture(30, max_iter=2).fit(X)")
    row("Peak memory of EM, 1,000,000 x 2 x 30", ours.megabytes, peer.megabytes, "MB")


def workers():
    """A whole EM fit on 8 partitions that the workers hold already. Clusters overlap, so it takes many passes."""
    import dask.array as da

    import bayeszoo as bz

    X, fit = clusters(8_000_000, 5, 8, 6), bz.GaussianMixture(8, method="analytic", random_state=0).fit
    fit(X[:40_000])
    # On a cluster the fit also climbs to the maximum likelihood, which in memory waits for `point_estimates`.
    seconds = {0: timed(lambda: fit(X).point_estimates())[0]}
    with mock.patch("bayeszoo.core.threads.cores", lambda: 1):
        one_thread = timed(lambda: fit(X).point_estimates())[0]
    for count in (2, 1):
        with cluster(count) as client:
            fit(da.from_array(X[:40_000], (5000, -1)))  # The workers import, and load the kernels.
            held = client.scatter(np.split(X, 8))
            rows = da.concatenate([da.from_delayed(part, (len(X) // 8, 5), float) for part in held])
            seconds[count] = timed(partial(fit, rows))[0]
    row("EM on 8,000,000 x 5 x 8, two Dask workers against one", seconds[2], seconds[1], "s")
    row("The same two workers against two threads in memory", seconds[2], seconds[0], "s")
    row("In memory, two threads against one", seconds[0], one_thread, "s")


if __name__ == "__main__":
    main(
        iteration, small_fits, larger_fits, draws_small, draws_large, first_verdict, memory, workers, verdicts
    )

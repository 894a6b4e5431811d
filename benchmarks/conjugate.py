"""The conjugate models against hand-written, row-by-row PyMC models under nutpie.

python -m benchmarks.conjugate [rows] [efficiency] [refit] [process] [exact]
"""

import tracemalloc
from functools import partial

import numpy as np

from benchmarks.harness import best_time, fresh, least_ess, main, row, timed

MODELS = ["BetaBernoulli", "GammaPoisson", "DirichletMultinomial", "Gaussian"]


def data(name, rows, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "BetaBernoulli": lambda: rng.binomial(1, 0.3, rows),
        "GammaPoisson": lambda: rng.poisson(4, rows),
        "DirichletMultinomial": lambda: rng.choice(4, rows, p=[0.1, 0.2, 0.3, 0.4]),
        "Gaussian": lambda: rng.normal(3, 2, rows),
    }[name]()


def ours(name, y, method="nuts"):
    import bayeszoo as bz

    return getattr(bz, name)(method=method, random_state=0).fit(y)


def by_hand(name, y, chains=4):
    """The model as a PyMC user would write it. Its data is a pm.Data, so that compiled code is reused."""
    import pymc as pm

    with pm.Model():
        observed = pm.Data("data", y)
        if name == "BetaBernoulli":
            pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=observed)
        elif name == "GammaPoisson":
            pm.Poisson("y", pm.Gamma("rate", 1, 0.025), observed=observed)
        elif name == "DirichletMultinomial":
            pm.Categorical("y", pm.Dirichlet("p", np.ones(4)), observed=observed)
        else:
            sd = pm.InverseGamma("cov", 1.5, 2) ** 0.5
            pm.Normal("y", pm.Normal("mu", 3, 10 * sd), sd, observed=observed)
        return pm.sample(
            1000, tune=400, chains=chains, cores=2, nuts_sampler="nutpie", random_seed=0, quiet=True
        )


def rows():
    """The peer is our own fit on 1,000 rows; the target is 1 / 1.5. The pass over the rows is left out."""
    for name in MODELS:
        exact = [ours(name, data(name, size), "analytic") for size in (10_000_000, 1000)]
        large, small = (1e3 * best_time(partial(model._twin, method="nuts"), 10) for model in exact)
        row(f"{name}: NUTS on 10M rows, against itself on 1,000", large, small, "ms", 1 / 1.5)


def efficiency():
    """Whole calls with warm caches. The peer runs one chain on each core, which leaves its rate as it is."""
    for name in MODELS:
        ours(name, data(name, 1000))
        by_hand(name, data(name, 1000))
        y = data(name, 1_000_000)
        seconds, model = timed(partial(ours, name, y))
        peer_seconds, idata = timed(partial(by_hand, name, y, chains=2))
        rates = least_ess(model.idata_) / seconds, least_ess(idata) / peer_seconds
        row(f"{name}: effective draws, 1M rows", *rates, "/s", 100, higher=True)


def refit():
    for name in MODELS:
        times = []
        for fit in (ours, by_hand):
            fit(name, data(name, 1000))
            times.append(min(timed(partial(fit, name, data(name, 1000, seed)))[0] for seed in (1, 2, 3)))
        row(f"{name}: second fit, 1,000 new rows", *times, "s", 4)


def process():
    for name in MODELS:
        codes = [
            f"from benchmarks.conjugate import *; {fit}({name!r}, data({name!r}, 1000))"
            for fit in ("ours", "by_hand")
        ]
        warm = [min((fresh(code) for _ in range(2)), key=lambda run: run.seconds) for code in codes]
        row(f"{name}: new process, warm caches", *(run.seconds for run in warm), "s", 1)
        if name in ("BetaBernoulli", "Gaussian"):
            row(f"{name}: the same, peak memory", *(run.megabytes for run in warm), "MB")
            row(
                f"{name}: new process, empty caches", *(fresh(code, cold=True).seconds for code in codes), "s"
            )


def exact():
    """The peer is the input's own size, and the target a quarter of it."""
    for name in MODELS:
        y = data(name, 10_000_000)
        seconds = best_time(partial(ours, name, y, "analytic"))
        tracemalloc.start()
        ours(name, y, "analytic")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        row(
            f"{name}: extra memory of the {seconds:.2f} s pass over 10M rows",
            peak / 1e6,
            y.nbytes / 1e6,
            "MB",
            4,
        )


if __name__ == "__main__":
    main(rows, efficiency, refit, process, exact)

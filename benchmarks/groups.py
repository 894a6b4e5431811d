"""A/B tests against bayesian-testing, and pooling against the hand-written hierarchical model under nutpie.

python -m benchmarks.groups [decisions] [pooled] [growth] [error]
"""

import logging
from functools import partial

import numpy as np
from scipy import integrate, stats

import bayeszoo as bz
from benchmarks.harness import best_time, least_ess, main, row, timed


def _tests(groups):
    """For each kind of outcome, our fit and the peer's test of the same data."""
    from bayesian_testing import experiments

    logging.disable(logging.INFO)  # Importing it turns on every library's log.

    rng, names = np.random.default_rng(groups), [str(g) for g in range(groups)]
    arm = np.repeat(names, 5000)
    outcomes = {
        "proportions": (
            bz.BetaBernoulli(0.5, 0.5),
            experiments.BinaryDataTest(),
            rng.binomial(1, 0.1, len(arm)),
        ),
        "rates": (bz.GammaPoisson(1, 1), experiments.PoissonDataTest(), rng.poisson(3, len(arm))),
        "means": (bz.Gaussian(), experiments.NormalDataTest(), rng.normal(30, 8, len(arm))),
    }
    for kind, (model, peer, y) in outcomes.items():
        for name in names:
            peer.add_variant_data(name, y[arm == name].tolist())
        yield kind, model.fit(y, groups=arm), peer


def _prob_best(model):
    """By SciPy's distributions and Simpson's rule on a fine grid."""
    posterior = model.posterior_
    x = np.linspace(posterior.ppf(1e-12).min(), posterior.isf(1e-12).max(), 20_001)[:, None]
    log_below = posterior.logcdf(x).clip(-700)
    return integrate.simpson(
        posterior.pdf(x) * np.exp(log_below.sum(axis=1)[:, None] - log_below), x=x[:, 0], axis=0
    )


def decisions():
    """The peer runs its default 20,000 simulations, which leave it far less accurate."""
    for groups in (2, 3, 10):
        for kind, model, peer in _tests(groups):
            times = (1e3 * best_time(work, 100) for work in (model.compare_groups, peer.evaluate))
            row(f"`compare_groups`, {groups} {kind}", *times, "ms", 10)
            if groups == 3 and kind != "means":
                truth = _prob_best(model)
                theirs = [[arm["prob_being_best"] for arm in peer.evaluate(seed=seed)] for seed in range(20)]
                errors = (
                    np.sqrt(np.mean((p - truth) ** 2)) for p in (model.compare_groups()["prob_best"], theirs)
                )
                row("The same, RMS error of P(best)", *(1e6 * error for error in errors), "ppm", 1)


def population(cls, groups, seed=0):
    """Defects in groups of very uneven size, whose true values have the mean 0.01 and the spread 0.6."""
    rng = np.random.default_rng(seed)
    truth, sizes = stats.gamma(1 / 0.36, scale=0.0036).rvs(groups, rng), rng.lognormal(5, 1.3, groups)
    if cls is bz.GammaPoisson:
        return truth, rng.poisson(truth * sizes), sizes
    sizes = np.ceil(sizes).astype(int)
    return truth, rng.binomial(sizes, truth), sizes


def by_hand(prior, events, sizes):
    """The same model and prior as a PyMC user would write them, with one chain on each core."""
    import pymc as pm

    with pm.Model():
        events, sizes = pm.Data("events", events), pm.Data("sizes", sizes)
        a, b = pm.Data("a", prior.a), pm.Data("b", prior.b)
        mean = (pm.Beta if prior.bounded else pm.Gamma)("population_mean", a, b)
        precision = pm.HalfNormal("population_spread", prior.spread_scale) ** -2
        if prior.bounded:
            p = pm.Beta("p", precision / (1 - mean), precision / mean, shape=events.shape)
            pm.Binomial("y", sizes, p, observed=events)
        else:
            rate = pm.Gamma("rate", precision, precision / mean, shape=events.shape)
            pm.Poisson("y", rate * sizes, observed=events)
        return pm.sample(2000, tune=400, chains=2, cores=2, nuts_sampler="nutpie", random_seed=0, quiet=True)


def pooled():
    """Whole calls with warm caches, 4,000 draws each, and the least bulk effective size of any quantity."""
    for cls in (bz.BetaBernoulli, bz.GammaPoisson):
        model = cls(pool=True, method="nuts", random_state=0)
        small = population(cls, 20)[1:]
        by_hand(model.fit(*small, groups=range(20)).prior_, *small)
        _, events, sizes = population(cls, 1000)
        seconds, _ = timed(partial(model.fit, events, sizes, groups=range(1000)))
        peer_seconds, idata = timed(partial(by_hand, model.prior_, events, sizes))
        peer = least_ess(idata) / peer_seconds
        work = f"{cls.__name__}, 1,000 pooled groups: effective draws"
        row(f"{work} by NUTS", least_ess(model.idata_) / seconds, peer, "/s", 10, higher=True)
        model.set_params(method="analytic")
        seconds, idata = timed(lambda: model.fit(events, sizes, groups=range(1000)).idata_)  # noqa: B023
        row(f"{work} from the exact fit", least_ess(idata) / seconds, peer, "/s", 10, higher=True)


def growth():
    """The peer is ten times our own time on a tenth of the groups, so a ratio of 1 is linear growth."""
    for cls in (bz.BetaBernoulli, bz.GammaPoisson):
        times = {}
        for groups in (1000, 10_000, 100_000):
            data = *population(cls, groups)[1:], np.arange(groups)
            times[groups] = best_time(lambda: cls(pool=True).fit(*data).summary())  # noqa: B023
            if groups > 1000:
                work = (
                    f"{cls.__name__}: exact pooling and `summary` of {groups:,} groups, against linear growth"
                )
                row(work, times[groups], 10 * times[groups // 10], "s")


def error():
    """Over 20 populations of 200 rates. The peer is our own unpooled fit."""
    errors = []
    for seed in range(20):
        truth, *data = population(bz.GammaPoisson, 200, seed)
        fits = (bz.GammaPoisson(pool=pool).fit(*data, groups=range(200)) for pool in (True, False))
        errors.append([np.mean((model.predict() - truth) ** 2) for model in fits])
    row(
        "RMS error of 200 pooled rates near 10 per 1,000, against unpooled",
        *1e3 * np.mean(errors, 0) ** 0.5,
        "per 1,000",
    )


if __name__ == "__main__":
    main(decisions, pooled, growth, error)

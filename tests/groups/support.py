"""Data and tolerances that the tests of groups share."""

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz

both_models = pytest.mark.parametrize("cls", [bz.BetaBernoulli, bz.GammaPoisson])

#: A correct result passes this many standard errors about once in 150,000 comparisons.
Z = 4.5


def fit(model, events, sizes):
    """Fit a proportion or a rate to one row for each group."""
    return model.fit(events, sizes, groups=range(len(events)))


def population(cls, groups, mean, spread, seed=0):
    """Groups of very uneven size from the pooled model: their true values, their events and their sizes."""
    rng = np.random.default_rng(seed)
    sizes = np.ceil(rng.lognormal(5, 1.3, groups))
    if cls is bz.BetaBernoulli:
        truth = rng.beta(1 / (spread**2 * (1 - mean)), 1 / (spread**2 * mean), groups)
        return truth, rng.binomial(sizes.astype(int), truth), sizes
    truth = rng.gamma(1 / spread**2, mean * spread**2, groups)
    return truth, rng.poisson(truth * sizes), sizes


def defects(groups=200):
    _, events, sizes = population(bz.GammaPoisson, groups, 0.01, 0.6)
    return pd.DataFrame({"supplier": [f"S{k:03}" for k in range(groups)], "units": sizes, "defects": events})


def assert_matches_draws(table, values, baseline=0, higher_is_better=True, ess=None, levels=(0.055, 0.945)):
    """Hold a table of decisions to plain Monte Carlo on independent draws (draw, G)."""
    ess, others = ess or len(values), np.arange(values.shape[1]) != baseline

    def same_chance(events, expected):
        # The constant term covers events so rare that a few draws are all that is seen of them.
        error = np.sqrt(np.abs(expected * (1 - expected)) / ess) + 1 / ess
        np.testing.assert_array_less(np.abs(events.mean(axis=0) - expected), Z * error)

    signed, base = values if higher_is_better else -values, values[:, [baseline]]
    loss = signed.max(axis=1, keepdims=True) - signed
    same_chance(loss == 0, table["prob_best"].to_numpy())
    same_chance((signed > signed[:, [baseline]])[:, others], table["prob_beats_baseline"].to_numpy()[others])
    error = loss.std(axis=0) / np.sqrt(ess) + values.std(axis=0).max() / ess
    np.testing.assert_array_less(np.abs(loss.mean(axis=0) - table["expected_loss"]), Z * error)
    for name, drawn in (("difference", values - base), ("ratio", values / base)):
        for end, level in zip(("lb", "ub"), levels, strict=True):
            same_chance((drawn <= table[f"{name}_{end}"].to_numpy())[:, others], level)

"""Geweke's (2004) joint-distribution test, for any Gibbs step."""

import numpy as np
from scipy import stats

from bayeszoo.core.diagnostics import mixing


def geweke_chance(draw_parameters, draw_data, sweep, quantities, rng, size=4000):
    """The chance, corrected for the number of tests, that a correct sweep would differ from the prior this much.

    Alternating data = draw_data(parameters, rng) with parameters = sweep(parameters, data, rng) must keep the
    joint distribution that draw_parameters(rng) and draw_data give. quantities(parameters, data) returns numbers.
    """
    direct, chain, state = [], [], draw_parameters(rng)
    for _ in range(size):
        fresh = draw_parameters(rng)
        direct.append(quantities(fresh, draw_data(fresh, rng)))
        data = draw_data(state, rng)
        state = sweep(state, data, rng)
        chain.append(quantities(state, data))
    # Ranks bound the tails; their distance from the middle tests the spread.
    ranks = stats.rankdata(np.concatenate([direct, chain]), axis=0).T / (2 * size) - 0.5
    direct, chain = np.split(np.concatenate([ranks, np.abs(ranks)]), 2, axis=1)
    varies = np.ptp(direct, axis=1) > 0
    direct, chain = direct[varies], chain[varies]
    ess = np.nan_to_num(mixing(chain[:, None]).ess, nan=size)
    z = (chain.mean(axis=1) - direct.mean(axis=1)) / (direct.std(axis=1) * np.sqrt(1 / ess + 1 / size))
    return min(1.0, 2 * len(z) * stats.t.sf(np.abs(z), np.maximum(ess / 10, 1)).min())

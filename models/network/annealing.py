"""ln Z, or ln P(evidence), by annealed importance sampling (Neal, 2001).

Particles start uniform and pass through the tables raised to a power that grows from 0 to 1, with a blocked
Gibbs sweep at each. The mean of their accumulated density ratios is unbiased for Z over the uniform's total.
"""

from itertools import pairwise

import numpy as np
from scipy.special import logsumexp, softmax

from bayeszoo.core import progress
from bayeszoo.core.network.support import dispersed
from bayeszoo.core.records import Array
from bayeszoo.core.trace import Sampling
from bayeszoo.models.network import forward
from bayeszoo.models.network.queries import Query, Sweeper

_PARTICLES_PER_CHAIN = 16
# On the way, a zero stands this far below the smallest positive entry, in logarithms.
_ZERO_GAP = 12.0
# By Markov's inequality, an unbiased estimate is 1,000 times too high at most one time in 1,000.
_MISSED = np.log(1000)


def log_total(query: Query, sampling: Sampling) -> tuple[float, float]:
    """The estimate and its standard error, from `draws` powers.

    The error is infinite if one particle dominates, or if forward draws find mass that the particles missed.
    """
    field, rng, count = (
        query.weighted,
        np.random.default_rng(sampling.seed),
        _PARTICLES_PER_CHAIN * sampling.chains,
    )
    dispersed(field, query.tables, query.evidence, 1, rng)  # Refuses impossible evidence.
    sweeper = Sweeper(query, query.tables)
    moving = np.array(sorted({v for block in sweeper.blocks for v in block}), int)
    cards = np.array(field.cards)[moving]
    states = np.tile(np.maximum(query.evidence, 0), (count, 1))
    states[:, moving] = rng.integers(cards, size=(count, len(moving)))
    positive = field.values > 0
    logs = np.log(np.where(positive, field.values, field.values[positive].min())) - _ZERO_GAP * ~positive
    tables, powers = sorted(query.tables), np.linspace(0, 1, sampling.draws + 1) ** 2

    def entries() -> Array:
        return field.entries(states)[:, tables]

    weights = np.full(count, np.log(cards).sum())
    with progress.task("Annealing", sampling.draws) as update:
        for done, (before, power) in enumerate(pairwise(powers)):
            weights += (power - before) * logs[entries()].sum(axis=1)
            sweeper.run(states, sweeper.sweep, rng, values=np.exp(power * logs))
            update(done + 1)
    weights[~positive[entries()].all(axis=1)] = -np.inf
    if weights.max() == -np.inf:
        return -np.inf, np.inf
    effective = 1 / np.sum(softmax(weights) ** 2)
    error = np.sqrt(max(1 / effective - 1 / count, 0)) if effective >= 5 else np.inf
    estimate = float(logsumexp(weights) - np.log(count))
    ahead = forward.draws(field, query.tables, query.evidence, 4 * count, rng)[1]
    other = float(logsumexp(ahead) - np.log(len(ahead)))
    return (other, np.inf) if other > estimate + _MISSED else (estimate, float(error))

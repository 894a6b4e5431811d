"""A rate of events in each of G groups.

    rate ~ Gamma(shape a, rate b),   count ~ Poisson(rate * exposure)

The prior is proportional to rate^(a - 1) exp(-b rate), and the likelihood of Y events in exposure E to
rate^Y exp(-E rate), so the posterior is Gamma(a + Y, b + E). The evidence is the ratio of the two normalising
constants, b^a Gamma(a + Y) / (Gamma(a) (b + E)^(a + Y)), times prod exposure^count / count! over the rows.
For one new row the same ratio is the negative binomial.
"""

import numpy as np
from scipy import stats
from scipy.special import xlogy

from bayeszoo.core.counts import Events, Gamma, log_factorial, log_rising
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.reference import Reference


def update(prior: Gamma, data: Events) -> Gamma:
    """The posterior."""
    return Gamma(prior.shape + data.count, prior.rate + data.exposure)


def _log_ratio(shape: Array, rate: Array, count: Array, exposure: Array) -> Array:
    return log_rising(shape, count) - shape * np.log1p(exposure / rate) - count * np.log(rate + exposure)


def log_evidence(prior: Gamma, data: Events) -> float:
    """ln P(rows), summed over the groups."""
    return float(_log_ratio(prior.shape, prior.rate, data.count, data.exposure).sum()) + data.log_constant


def maximum_likelihood(data: Events) -> Array:
    """NaN for a group without exposure."""
    with np.errstate(invalid="ignore"):
        return data.count / data.exposure


def mode(posterior: Gamma) -> Array:
    """A shape of 1 or less puts it at 0."""
    return np.maximum(posterior.shape - 1, 0) / posterior.rate


def reference(posterior: Gamma, name: str = "rate") -> Reference:
    """The posterior of the variable `name`, for summaries and the check."""

    def draw(rng: np.random.Generator, size: int) -> Draws:
        return {name: rng.gamma(posterior.shape, 1 / posterior.rate, (size, *posterior.shape.shape))}

    return Reference({name: stats.gamma(posterior.shape, scale=1 / posterior.rate)}, draw)


def log_predictive(posterior: Gamma, count: Array, exposure: Array, group: Array) -> Array:
    """ln P(count | data) for rows from the given groups."""
    ratio = _log_ratio(posterior.shape[group], posterior.rate[group], count, exposure)
    return ratio + xlogy(count, exposure) - log_factorial(count)

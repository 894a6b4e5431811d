"""Shares of K categories, for any number of independent rows.

    p ~ Dirichlet(a),   counts ~ Multinomial(n, p)

The prior is proportional to prod p_k^(a_k - 1) and the likelihood to prod p_k^(c_k), so the posterior is
Dirichlet(a + c), and each p_k alone is a Beta. With B the multivariate Beta function, the evidence is
B(a + c) / B(a) times the rows' multinomial coefficients; a new row's predictive is the same ratio once more.
"""

import numpy as np
from scipy import stats
from scipy.special import softmax

from bayeszoo.core.counts import Counts, Dirichlet, log_orderings, log_rising
from bayeszoo.core.records import Array
from bayeszoo.core.reference import Marginals, PointMass, Reference


def update(prior: Dirichlet, data: Counts) -> Dirichlet:
    """The posterior."""
    return Dirichlet(prior.concentration + data.counts)


def _log_beta_ratio(concentration: Array, counts: Array) -> Array:
    total = log_rising(concentration.sum(axis=-1), counts.sum(axis=-1))
    return log_rising(concentration, counts).sum(axis=-1) - total


def log_evidence(prior: Dirichlet, data: Counts) -> float:
    """ln P(rows), summed over the groups."""
    return float(_log_beta_ratio(prior.concentration, data.counts).sum()) + data.log_constant


def _shares(amounts: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return amounts / amounts.sum(axis=-1, keepdims=True)


def maximum_likelihood(data: Counts) -> Array:
    """NaN for a row without counts."""
    return _shares(data.counts)


def mean(posterior: Dirichlet) -> Array:
    """The expected shares, (..., K)."""
    return _shares(posterior.concentration)


def mode(posterior: Dirichlet) -> Array:
    """A concentration of 1 or less puts its share at 0. NaN where all do, because no one point is highest."""
    return _shares(np.maximum(posterior.concentration - 1, 0))


def draw(posterior: Dirichlet, rng: np.random.Generator, size: int) -> Array:
    """Shares shaped (size, ..., K). Gamma(a) = Gamma(a + 1) U^(1 / a) is taken in logs against underflow."""
    a = np.broadcast_to(posterior.concentration, (size, *posterior.concentration.shape))
    if posterior.concentration.min(initial=1) >= 0.1:
        return _shares(rng.standard_gamma(a))
    return softmax(np.log(rng.standard_gamma(a + 1)) - rng.standard_exponential(a.shape) / a, axis=-1)


def one_against_rest(posterior: Dirichlet) -> tuple[Array, Array]:
    """The two arguments of each share's Beta distribution."""
    a = posterior.concentration
    # Summing the others from both sides avoids total - a, which loses a small remainder beside a huge a.
    before, after = np.zeros_like(a), np.zeros_like(a)
    before[..., 1:], after[..., -2::-1] = a[..., :-1].cumsum(axis=-1), a[..., :0:-1].cumsum(axis=-1)
    return a, before + after


def marginals(posterior: Dirichlet) -> Marginals:
    """The distribution of each single share."""
    if posterior.concentration.shape[-1] < 2:
        return PointMass(np.ones_like(posterior.concentration))
    return stats.beta(*one_against_rest(posterior))


def reference(posterior: Dirichlet, name: str = "p") -> Reference:
    """The posterior of the variable `name`, for summaries and the check."""
    return Reference({name: marginals(posterior)}, lambda rng, size: {name: draw(posterior, rng, size)})


def log_predictive(posterior: Dirichlet, table: Array, group: Array) -> Array:
    """ln P(row | data) for rows of counts (n, K) from the given groups."""
    return _log_beta_ratio(posterior.concentration[group], table) + log_orderings(table)

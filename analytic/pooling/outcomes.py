"""The outcome of a new row under a pooled posterior, as a SciPy distribution.

At most k events occur just if the group's value lies below U, which is Beta(k + 1, trials - k) for a proportion
and Gamma(k + 1, exposure) for a rate. So the CDF is one integral, which is taken over the narrower of the two.
"""

from typing import Any

import numpy as np
from scipy import special, stats

from bayeszoo.analytic.beta_binomial import whole_quantile
from bayeszoo.analytic.pooling.posterior import Posterior
from bayeszoo.core.records import Array

_SCORES = np.linspace(-5.1, 5.1, 103)
_NODES = slice(None, None, 3)
_WEIGHTS = special.softmax(-(_SCORES[_NODES] ** 2) / 2)


def log_predictive(posterior: Posterior, seen: Array, count: Array, size: Array) -> Array:
    """ln P(count | data) over `size` trials or exposure, for groups that have the totals `seen`, (N, 2)."""
    bounded = posterior.prior.bounded
    best = (
        stats.binom.pmf(count, size, count / np.maximum(size, 1))
        if bounded
        else stats.poisson.pmf(count, count)
    )
    return np.log(best) + posterior.log_marginal(seen, np.column_stack([count, size - bounded * count]))


def _scores_of(values: Array, quantiles: Array) -> Array:
    """The normal scores of values (N, k) in distributions with the quantiles (N, _SCORES)."""
    cell = np.zeros(values.shape, dtype=int)
    for jump in (64, 32, 16, 8, 4, 2, 1):
        further = np.minimum(cell + jump, len(_SCORES) - 2)
        cell = np.where(np.take_along_axis(quantiles, further, 1) <= values, further, cell)
    low, high = (np.take_along_axis(quantiles, cell + k, 1) for k in (0, 1))
    return _SCORES[cell] + (values - low) / np.maximum(high - low, 1e-300) * (_SCORES[1] - _SCORES[0])


def predictive(posterior: Posterior, seen: Array, size: Array) -> Any:
    """A frozen distribution of the counts in N rows, from groups that have the totals `seen`, (N, 2)."""
    bounded = posterior.prior.bounded
    totals, kinds = np.unique(seen, axis=0, return_inverse=True)
    arms = posterior.arms_of(*totals.T)
    quantiles = arms.ppf(special.ndtr(_SCORES)[:, None]).T
    levels = special.ndtr(_SCORES[_NODES])

    def cdf(k: Array, kind: Array, size: Array) -> Array:
        own, result = quantiles[kind], np.empty(len(k))
        first, second = k[:, None] + 1, np.maximum(size - bounded * k, 1e-300)[:, None]
        # Widths are compared where the group's distribution meets U.
        middle = first / (second + bounded * first)
        sd = middle * np.sqrt((1 - bounded * middle) / first)
        narrow = np.ptp(_scores_of(middle + sd * [-0.5, 0.5], own), axis=1) < 1
        a, b = first[narrow], second[narrow]
        u = special.betaincinv(a, b, levels) if bounded else special.gammaincinv(a, levels) / b
        result[narrow] = special.ndtr(_scores_of(u, own[narrow])) @ _WEIGHTS
        a, b, values = first[~narrow], second[~narrow], own[~narrow, _NODES]
        result[~narrow] = (
            1 - special.betainc(a, b, values) if bounded else special.gammaincc(a, b * values)
        ) @ _WEIGHTS
        return np.where(bounded & (k >= size), 1.0, result)

    def flat(*arrays: Array) -> list[Array]:
        first, kind, size = (np.ravel(values) for values in np.broadcast_arrays(*arrays))
        return [first, kind.astype(int), size]

    class Pooled(stats.rv_discrete):
        def _argcheck(self, kind: Array, amount: Array) -> Array:
            return amount >= 0

        def _get_support(self, kind: Array, amount: Array) -> tuple[Any, Any]:
            return 0, amount if bounded else np.where(amount > 0, np.inf, 0)

        def _logpmf(self, k: Array, kind: Array, amount: Array) -> Array:
            k, kind, amount = flat(k, kind, amount)
            return log_predictive(posterior, totals[kind], k.astype(float), amount)

        def _pmf(self, k: Array, kind: Array, amount: Array) -> Array:
            return np.exp(self._logpmf(k, kind, amount))

        def _cdf(self, k: Array, kind: Array, amount: Array) -> Array:
            return cdf(*flat(np.floor(k), kind, amount))

        def _ppf(self, q: Array, kind: Array, amount: Array) -> Array:
            shape, (q, kind, amount) = np.broadcast(q, kind, amount).shape, flat(q, kind, amount)
            most = quantiles[kind, -1] * amount
            most = np.ceil(most + 6 * np.sqrt(most) + 10 * (amount > 0))
            return whole_quantile(cdf, q, most, kind, amount).reshape(shape)

        def _stats(self, kind: Array, amount: Array) -> tuple[Array, Array, None, None]:
            mean, variance = arms.mean()[kind.astype(int)], arms.std()[kind.astype(int)] ** 2
            return (
                amount * mean,
                amount * (mean - bounded * (mean**2 + variance)) + amount**2 * variance,
                None,
                None,
            )

        def _rvs(self, kind: Array, amount: Array, size: Any = None, random_state: Any = None) -> Array:
            return self._ppf(random_state.uniform(size=size), kind, amount)

    return Pooled(name="pooled", shapes="kind, amount")(kinds, size)

"""SciPy's Beta-binomial distribution, with a CDF and quantiles whose cost does not grow with the trials.

SciPy adds up the probabilities from 0, which takes gigabytes for a billion trials. Here

    P(successes <= k) = P(p < U),   p ~ Beta(a, b),   U ~ Beta(k + 1, n - k),

since U is the (k + 1)th smallest of n uniform numbers, and the narrower of the two is integrated out.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from bayeszoo.core.records import Array

# The trapezoid rule over normal scores converges geometrically.
_SCORES = np.linspace(-6, 6, 41)
_LEVELS, _WEIGHTS = special.ndtr(_SCORES), special.softmax(-(_SCORES**2) / 2)


def whole_quantile(cdf: Callable[..., Array], q: Array, most: Array, *arguments: Array) -> Array:
    """The least whole k from 0 to `most` with cdf(k, *arguments) >= q, by bisection. All have one shape."""
    low, high = np.zeros(q.shape), most.astype(float)
    while (unsettled := low < high).any():
        middle = (low + high)[unsettled] // 2
        enough = cdf(middle, *(values[unsettled] for values in arguments)) >= q[unsettled]
        low[unsettled], high[unsettled] = np.where(
            enough, [low[unsettled], middle], [middle + 1, high[unsettled]]
        )
    return low


class _BetaBinomial(type(stats.betabinom)):  # type: ignore[misc]
    def _cdf(self, k: Array, n: Array, a: Array, b: Array) -> Array:
        k, n, a, b = (values[..., None] for values in np.broadcast_arrays(np.floor(k), n, a, b))
        p, u = np.stack([a, b]), np.stack([k + 1, n - k])
        # The variance of a Beta's log-odds is the sum of the trigamma function at its two arguments.
        over_p = special.polygamma(1, p).sum(axis=0) < special.polygamma(1, u).sum(axis=0)
        narrow, wide = np.where(over_p, p, u), np.where(over_p, u, p)
        below = special.betainc(*wide, special.betaincinv(*narrow, _LEVELS)) @ _WEIGHTS
        return np.where(over_p[..., 0], 1 - below, below)

    def _ppf(self, q: Array, n: Array, a: Array, b: Array) -> Array:
        q, n, a, b = np.broadcast_arrays(q, n, a, b)
        return whole_quantile(self._cdf, q, n, n, a, b)


beta_binomial: Any = _BetaBinomial(name="betabinom")

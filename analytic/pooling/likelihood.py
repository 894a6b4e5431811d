"""The likelihood of the shared prior's parameters, with the groups' own values integrated out.

Differences of log-gamma functions lose every digit at large counts or a small spread. Stirling's formula turns
them into log-ratios of the posterior mean to the prior's and to the data's, and small remainders.
"""

import numpy as np
from scipy.special import gammaln

from bayeszoo.core.pooling import Hyperprior, Totals
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks, thread_map


def _stirling(x: Array) -> Array:
    """ln Gamma(x) less (x - 1/2) ln x - x + ln(2 pi) / 2."""
    inverse = 1 / np.maximum(x, 15)
    result = inverse * (1 / 12 - inverse**2 * (1 / 360 - inverse**2 / 1260))
    small = x[x < 15]
    result[x < 15] = gammaln(small) - (small - 0.5) * np.log(small) + small - np.log(2 * np.pi) / 2
    return result


def _remainder(start: Array, steps: Array) -> Array:
    return _stirling(start + steps) - _stirling(start) - np.log1p(steps / start) / 2


def _log_ratios(bounded: bool, a: Array, b: Array, events: Array, rest: Array) -> Array:
    def term(amount: Array, gap: Array) -> Array:
        return amount * np.log1p(np.maximum(gap / np.where(amount > 0, amount, 1), -1 + 1e-16))

    gap = (events * b - a * rest) / (a + b + (events + rest) if bounded else b + rest)
    result = term(a, gap) + term(events, -gap)
    return result + term(b, -gap) + term(rest, gap) if bounded else result


def log_marginal(bounded: bool, a: Array, b: Array, events: Array, rest: Array) -> Array:
    """ln P(data | a, b), less the log-likelihood at the value that the data show. Arguments broadcast."""
    result = _log_ratios(bounded, a, b, events, rest) + _remainder(a, events)
    return result + _remainder(b, rest) - _remainder(a + b, events + rest) if bounded else result


def log_joint(prior: Hyperprior, data: Totals, location: Array, spread: Array) -> Array:
    """The log density of (location, spread) and the data at N points, less both records' constants."""
    (events, rest, times), (which, steps, power) = data.distinct, data.rises
    a, b = (values[:, None] for values in prior.shared(location, spread))
    starts = np.hstack([a, b, a + b])

    def part(piece: tuple[slice, slice]) -> Array:
        points, groups = piece
        ratios = _log_ratios(prior.bounded, a[points], b[points], events[groups], rest[groups])
        return (
            ratios @ times[groups]
            + _remainder(starts[points][:, which[groups]], steps[groups]) @ power[groups]
        )

    # Pieces that fit a core's cache.
    longest = max(len(times), len(power), 1)
    runs = blocks(longest, 16_384)
    pieces = [(points, groups) for points in blocks(len(a), max(16_384 // longest, 1)) for groups in runs]
    parts = thread_map(part, pieces)
    result = np.concatenate(
        [np.sum(parts[k : k + len(runs)], axis=0) for k in range(0, len(parts), len(runs))]
    )
    if prior.bounded:
        result -= prior.a * np.logaddexp(0, -location) + prior.b * np.logaddexp(0, location)
    else:
        result += prior.a * location - np.exp(np.minimum(location + np.log(prior.b), 600))
    return result - (spread / prior.spread_scale) ** 2 / 2

"""Ways out of the usual poor mode, where two components share one cluster and one component spans two.

A repair merges the pair that costs least to merge and splits a component (after Ueda, Nakano, Ghahramani and
Hinton 2000). Neither EM nor Gibbs gets there by small steps. The freed component may instead go to a knot
of rows that the fit has passed over.
"""

import numpy as np
from scipy.spatial.distance import cdist

from bayeszoo.core.arithmetic import LOG_ROOT_TWO_PI
from bayeszoo.core.matrices import outer
from bayeszoo.core.mixture.conjugate import moments
from bayeszoo.core.mixture.rows import as_rows, score
from bayeszoo.core.mixture.scales import Scales, factor_of, pivots
from bayeszoo.core.mixture.sweep import Components, Tally
from bayeszoo.core.records import Array

_SPLITS, _NEIGHBOURS = 2, 3
# Each half of a normal lies this many sds from the middle.
_HALF = np.sqrt(2 / np.pi)


def missed_knots(components: Components, scales: Scales) -> list[tuple[float, Array, Array]]:
    """The weight, mean and factor of a few knots where the fit has under half their density, the worst first."""
    if scales.knots is None:
        return []
    weight, mean, factor = scales.knots
    peak = np.log(weight) + np.log(pivots(factor)).sum(axis=1) - mean.shape[1] * LOG_ROOT_TWO_PI
    lack = peak - score(as_rows(mean), components, slice(0, len(mean)))[1] - np.log(2)
    return [(weight[k], mean[k], factor[k]) for k in np.argsort(-weight * lack)[:_SPLITS] if lack[k] > 0]


def repairs(components: Components, tally: Tally, scales: Scales, turn: int) -> list[Components]:
    """A few starts, each with the cheapest merge and a split of one of the widest components.

    Each later `turn` splits the next widest instead. Given correlations, the first turn also splits the
    merged pair into two components that cross. It also tries each of the `missed_knots`.
    """
    found, matrices, white = moments(tally), scales.local.ndim == 2, scales.white
    square = outer if matrices else np.square
    per_row = (slice(None), None, None) if matrices else (slice(None), None)
    # One typical row more keeps an empty or collapsed component finite.
    count, mean, scatter = found.count + 1, found.mean, found.scatter + scales.local
    cov, size = scatter / count[per_row], len(count)

    def log_size(covariance: Array) -> Array:
        return np.linalg.slogdet(covariance).logabsdet if matrices else np.log(covariance).sum(axis=-1)

    places = mean @ white.T if matrices else mean * white.T
    other = np.argsort(cdist(places, places) - np.eye(size), axis=1)[:, 1 : 1 + _NEIGHBOURS]
    one, other = np.repeat(np.arange(size), other.shape[1]), other.ravel()
    total = count[one] + count[other]
    between = square(mean[one] - mean[other]) * (count[one] * count[other] / total)[per_row]
    joined = (scatter[one] + scatter[other] + between) / total[per_row]
    width = log_size(cov)
    own = count * (width - 2 * np.log(count))
    pair = np.argmin(total * (log_size(joined) - 2 * np.log(total)) - own[one] - own[other])
    a, b = one[pair], other[pair]
    mean[a] += (mean[b] - mean[a]) * count[b] / total[pair]
    cov[a], count[a], count[b], width[b] = joined[pair], total[pair], 0, -np.inf
    merged = Components(count / count.sum(), mean, np.array([factor_of(part) for part in cov]))

    def axes(c: int) -> Array:
        """Component c's axes as rows, one sd long, the longest against the local scale last."""
        if not matrices:
            return np.sqrt(cov[c])[None] * (np.arange(len(white)) == np.argmax(cov[c] / scales.local))
        lengths, directions = np.linalg.eigh(white @ cov[c] @ white.T)
        return np.linalg.solve(white, directions[:, -2:] * np.sqrt(lengths[-2:])).T

    def split(c: int, step: Array | float, first: Array, second: Array) -> Components:
        weight, centre, factor = (part.copy() for part in merged)
        weight[b] = weight[c] = weight[c] / 2
        centre[b], centre[c] = mean[c] + step, mean[c] - step
        factor[b], factor[c] = factor_of(first), factor_of(second)
        return Components(weight, centre, factor)

    result = []
    widest = [c for c in np.argsort(-width - np.log(count + 1)) if c not in (a, b)]
    for c in widest[_SPLITS * turn :][:_SPLITS]:
        step = _HALF * axes(c)[-1]
        result.append(split(c, step, cov[c] - square(step), cov[c] - square(step)))
    if matrices and turn == 0:
        twist = 0.9 * np.outer(*axes(a))
        result.append(split(a, 0.0, cov[a] + twist + twist.T, cov[a] - twist - twist.T))
    for knot in missed_knots(components, scales) if turn == 0 else ():
        weight, centre, factor = (part.copy() for part in merged)
        weight[b], centre[b], factor[b] = knot
        result.append(Components(weight / weight.sum(), centre, factor))
    return result

"""One pass over the rows: score them under each component, share them out, and add up the statistics.

EM shares a row by its responsibilities and Gibbs gives it to one component at random. Rows go through in
blocks that stay in the processor's cache, column by column, so memory never grows with rows x components.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.core.arithmetic import LOG_ROOT_TWO_PI, exp_negative, helper, kernel, log_positive, uniform
from bayeszoo.core.mixture.gaps import fill_gaps, precisions
from bayeszoo.core.records import Array

#: The key that shares rows by their responsibilities. A key of 0 or more assigns them at random.
SOFT = -1
BLOCK = 256
# Buffer rows a power of two apart would compete for the same cache lines.
_STRIDE = BLOCK + 8
# From this many columns on, it pays to gather the rows that a component has a share of.
_WIDE = 8
_NEGLIGIBLE = 1e-20


class Rows(NamedTuple):
    """`values` (N, D), frequency `weights` (N,), and `gaps` (N, D): true where missing, or None."""

    values: Array
    weights: Array
    gaps: Array | None


class Components(NamedTuple):
    """`weight` (K,), `mean` (K, D), and `factor`: a lower-triangular W (K, D, D) with W'W = precision.

    For diagonal and spherical covariances `factor` is (K, D, 1) and holds 1 / sd.
    """

    weight: Array
    mean: Array
    factor: Array


class Tally(NamedTuple):
    """Sums over rows of r, r d and r d d', where r is a row's share and d = x - `origin`.

    `origin` is the components' current means, so the sums lose no digits far from zero, and the tallies
    of different rows simply add. `second` is shaped like a factor and holds its lower triangle.
    """

    log_likelihood: float
    origin: Array
    count: Array  # type: ignore[assignment]
    first: Array
    second: Array


@helper
def _buffer(count: int) -> Array:
    """Zeros (count, _STRIDE) whose rows start on cache lines, so that no vector straddles two."""
    room = np.zeros(count * _STRIDE + 8)
    first = -np.intp(room.ctypes.data) % 64 // 8
    return room[first : first + count * _STRIDE].reshape(count, _STRIDE)


@helper
def _subtract_half_squares(factor: Array, d: Array, z: Array, score: Array, n: int) -> None:
    """score -= |W d|^2 / 2 for n rows, four columns of W at a time. `z` is zero before and after."""
    for i in range(factor.shape[0]):
        last = i - i % 4
        for j in range(0, last, 4):
            a, b, c, e = factor[i, j], factor[i, j + 1], factor[i, j + 2], factor[i, j + 3]
            for r in range(n):
                z[r] += a * d[j, r] + b * d[j + 1, r] + c * d[j + 2, r] + e * d[j + 3, r]
        a = factor[i, last]
        b = factor[i, last + 1] if last + 1 <= i else 0.0
        c = factor[i, last + 2] if last + 2 <= i else 0.0
        e = factor[i, last + 3] if last + 3 <= i else 0.0
        for r in range(n):
            white = z[r] + a * d[last, r] + b * d[last + 1, r] + c * d[last + 2, r] + e * d[last + 3, r]
            score[r] -= 0.5 * white * white
            z[r] = 0.0


@helper
def _add_moments(d: Array, share: Array, n: int, first: Array, second: Array) -> None:
    for i in range(second.shape[0]):
        total = 0.0
        if second.shape[1] == 1:
            a = 0.0
            for r in range(n):
                total += share[r] * d[i, r]
                a += share[r] * d[i, r] * d[i, r]
            second[i, 0] += a
        else:
            for j in range(0, i + 1, 4):
                total = a = b = c = e = 0.0
                for r in range(n):
                    part = share[r] * d[i, r]
                    total += part
                    a += part * d[j, r]
                    b += part * d[j + 1, r]
                    c += part * d[j + 2, r]
                    e += part * d[j + 3, r]
                sums = (a, b, c, e)
                for p in range(min(4, i + 1 - j)):
                    second[i, j + p] += sums[p]
        first[i] += total


@helper
def _normalise(share: Array, n: int, total: Array, peak: Array) -> None:
    """Turn log densities (K, n) into responsibilities, leaving each row's log density in `peak`."""
    for r in range(n):
        peak[r], total[r] = -math.inf, 0.0
    for k in range(len(share)):
        for r in range(n):
            peak[r] = share[k, r] if share[k, r] > peak[r] else peak[r]
    for k in range(len(share)):
        for r in range(n):
            share[k, r] = exp_negative(share[k, r] - peak[r])
            total[r] += share[k, r]
    for r in range(n):
        peak[r] += log_positive(total[r])
        total[r] = 1 / total[r]
    for k in range(len(share)):
        for r in range(n):
            share[k, r] *= total[r]


@helper
def _assign(share: Array, n: int, key: int, start: int, rest: Array) -> None:
    """Replace each row's responsibilities with a one-hot draw from them."""
    for r in range(n):
        rest[r] = uniform(key, start + r)
    for k in range(len(share)):
        # The last component also takes what rounding leaves over.
        slack = 1.0 if k == len(share) - 1 else 0.0
        for r in range(n):
            after = rest[r] - share[k, r] - slack
            share[k, r] = 1.0 if (rest[r] >= 0.0) & (after < 0.0) else 0.0
            rest[r] = after


@kernel
def sweep(
    values: Array,
    weights: Array,
    gaps: Array | None,
    begin: int,
    end: int,
    components: Components,
    key: int,
    scores: Array,
) -> Tally:
    """Tally rows `begin` to `end`, shared out as `key` says.

    If `scores` has any rows, nothing is tallied: `scores` (K + 1, end - begin) receives the
    responsibilities and, last, the rows' log densities.
    """
    weight, mean, factor = components
    size, columns, width = factor.shape
    count, first, second = np.zeros(size), np.zeros((size, columns)), np.zeros((size, columns, width))
    x, share = _buffer(columns), _buffer(size)
    # Three rows of zeros let the last group of four columns run over the end.
    d = _buffer(columns + 3)
    z, spare, density, source = _buffer(1)[0], _buffer(1)[0], _buffer(1)[0], np.empty(BLOCK, np.int64)
    constant = np.empty(size)
    for k in range(size):
        constant[k] = math.log(weight[k]) - columns * LOG_ROOT_TWO_PI
        for j in range(columns):
            constant[k] += math.log(factor[k, j, min(j, width - 1)])
    if gaps is not None:
        precision = precisions(factor)
    log_likelihood = 0.0

    for start in range(begin, end, BLOCK):
        n = min(BLOCK, end - start)
        block, frequency = values[start:], weights[start:]
        for j in range(columns):
            for r in range(n):
                x[j, r] = block[r, j]
        for r in range(n):
            source[r] = start + r
        for k in range(size):
            score, level = share[k], constant[k]
            for r in range(n):
                score[r] = level
            for j in range(columns):
                centre = mean[k, j]
                for r in range(n):
                    d[j, r] = x[j, r] - centre
            if gaps is not None:
                fill_gaps(d, n, source, gaps, factor[k], precision[k], score, second[k], np.bool_(True), key)
            if width > 1:
                _subtract_half_squares(factor[k], d, z, score, n)
            else:
                for j in range(columns):
                    half = 0.5 * factor[k, j, 0] * factor[k, j, 0]
                    for r in range(n):
                        score[r] -= half * d[j, r] * d[j, r]
        _normalise(share, n, spare, density)
        for r in range(n):
            log_likelihood += frequency[r] * density[r]

        if len(scores):
            for k in range(size + 1):
                line, out = share[k] if k < size else density, scores[k, start - begin :]
                for r in range(n):
                    out[r] = line[r]
            continue
        if key != SOFT:
            _assign(share, n, key, start, spare)
        for k in range(size):
            held = n
            if columns >= _WIDE or gaps is not None:
                held = 0
                for r in range(n):
                    source[held], spare[held] = start + r, share[k, r] * frequency[r]
                    held += share[k, r] > _NEGLIGIBLE
            if held < n // 2 or gaps is not None:
                for r in range(held):
                    row = source[r]
                    for j in range(columns):
                        d[j, r] = values[row, j] - mean[k, j]
            else:
                held = n
                for r in range(n):
                    spare[r] = share[k, r] * frequency[r]
                for j in range(columns):
                    centre = mean[k, j]
                    for r in range(n):
                        d[j, r] = x[j, r] - centre
            if gaps is not None:
                fill_gaps(
                    d, held, source, gaps, factor[k], precision[k], spare, second[k], np.bool_(False), key
                )
            total = 0.0
            for r in range(held):
                total += spare[r]
            count[k] += total
            _add_moments(d, spare, held, first[k], second[k])
    return Tally(log_likelihood, mean, count, first, second)

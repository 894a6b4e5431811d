"""Missing cells under one component, for the pass of `sweep`.

A row's missing cells m are handled through the precision P. Given the seen cells o they are normal, with
covariance inv(P_mm) and mean mu_m - inv(P_mm) P_mo (x_o - mu_o). The density of the seen cells is that of
the row completed with this mean, divided by the conditional density at its peak.
"""

import math

import numpy as np

from bayeszoo.core.arithmetic import LOG_ROOT_TWO_PI, helper, invert_cholesky, log_positive, uniform
from bayeszoo.core.records import Array


@helper
def precisions(factor: Array) -> Array:
    """W'W of each factor (K, D, D). Without correlations `fill_gaps` needs none, and these are zeros."""
    components, columns, width = factor.shape
    precision = np.zeros((components, columns, width))
    for k in range(components if width > 1 else 0):
        for p in range(columns):
            for i in range(p + 1):
                for j in range(p + 1):
                    precision[k, i, j] += factor[k, p, i] * factor[k, p, j]
    return precision


@helper
def fill_gaps(
    d: Array,
    n: int,
    source: Array,
    gaps: Array,
    factor: Array,
    precision: Array,
    amount: Array,
    second: Array,
    scoring: bool,
    key: int,
) -> None:
    """Complete the n centred rows d, which are the data's rows `source`, under one component.

    When `scoring`, `amount` holds log densities, and becomes those of the seen cells. Otherwise it holds
    shares, and the cells are drawn from the stream `key` or, if that is negative, their conditional covariance
    is added to `second`.
    """
    columns, width = factor.shape
    missing = np.empty(columns, np.int64)
    root, white = np.empty((width, width)), np.empty(width)
    for r in range(n):
        count = 0
        for j in range(columns):
            if gaps[source[r], j]:
                missing[count] = j
                d[j, r] = 0.0
                count += 1
        # Under a diagonal covariance the cells are independent, so they are completed one at a time.
        size = count if width > 1 else 1
        for start in range(0, count, max(size, 1)):
            if width > 1:
                for a in range(size):
                    for b in range(a + 1):
                        root[a, b] = precision[missing[a], missing[b]]
                invert_cholesky(root, size)
                for a in range(size):
                    white[a] = 0.0
                for b in range(size):
                    pull = 0.0
                    for j in range(columns):
                        pull -= precision[missing[b], j] * d[j, r]
                    for a in range(b, size):
                        white[a] += root[a, b] * pull
            else:
                root[0, 0], white[0] = 1 / factor[missing[start], 0], 0.0
            for a in range(size):
                if scoring:
                    amount[r] += log_positive(root[a, a]) + LOG_ROOT_TWO_PI
                elif key >= 0:
                    # Rows use the stream's numbers from 0 up, so cells use those from -1 down.
                    index = -2 * (source[r] * columns + missing[start + a]) - 1
                    radius = math.sqrt(-2 * math.log(uniform(key, index)))
                    white[a] += radius * math.cos(2 * math.pi * uniform(key, index - 1))
                for b in range(a + 1):
                    d[missing[start + b], r] += root[a, b] * white[a]
                    for c in range(b + 1 if key < 0 and not scoring else 0):
                        other = missing[c] if width > 1 else 0
                        second[missing[start + b], other] += amount[r] * root[a, b] * root[a, c]

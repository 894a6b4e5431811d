"""The log-likelihood with the assignments summed out, and its gradient, as one PyTensor operation.

By Fisher's identity the gradient is that of the complete rows' log-likelihood at the responsibilities, so one
pass gives both. With the tally's sums n, s and S about a component's mean, and its factor W, the slope is

    n in ln weight,   W'W s in the mean,   n diag(1 / W[i, i]) - W S in the lower triangle of W.
"""

import numpy as np

from bayeszoo.core import arithmetic
from bayeszoo.core.arithmetic import kernel
from bayeszoo.core.mixture import gaps
from bayeszoo.core.mixture import sweep as sweeping
from bayeszoo.core.mixture.sweep import SOFT, Components, sweep
from bayeszoo.core.records import Array
from bayeszoo.models.operation import KernelOp


@kernel
def _evaluate(
    log_weight: Array, mean: Array, factor: Array, values: Array, weights: Array
) -> tuple[Array, Array, Array, Array]:
    size, columns, width = factor.shape
    weight, by_mean, by_factor = np.empty(size), np.zeros(mean.shape), np.zeros(factor.shape)
    for k in range(size):
        weight[k] = np.exp(log_weight[k])
    components = Components(weight, np.ascontiguousarray(mean), np.ascontiguousarray(factor))
    found = sweep(
        values, weights, None, np.int64(0), len(values), components, np.int64(SOFT), np.empty((0, 0))
    )
    for k in range(size):
        for i in range(columns):
            last, white = min(i, width - 1), 0.0
            start = i - last  # The column that the first entry of this row of W multiplies.
            for a in range(last + 1):
                white += factor[k, i, a] * found.first[k, start + a]
            for a in range(last + 1):
                by_mean[k, start + a] += factor[k, i, a] * white
                for b in range(last + 1):
                    by_factor[k, i, a] -= factor[k, i, b] * found.second[k, start + max(a, b), min(a, b)]
            by_factor[k, i, last] += found.count[k] / factor[k, i, last]
    return np.array(found.log_likelihood), found.count, by_mean, by_factor


class LogLikelihood(KernelOp):
    """Of (ln weight, mean, factor, values, weights), in the shapes of `Components` and `Rows`."""

    kernel, parameters, modules = staticmethod(_evaluate), 3, (sweeping, gaps, arithmetic)

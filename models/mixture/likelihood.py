"""The log-likelihood with the assignments summed out, and its gradient, as one PyTensor operation.

By Fisher's identity the gradient is that of the complete rows' log-likelihood at the responsibilities, so one
pass gives both. With the tally's sums n, s and S about a component's mean, and its factor W, the slope is

    n in ln weight,   W'W s in the mean,   n diag(1 / W[i, i]) - W S in the lower triangle of W.
"""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from bayeszoo.core import arithmetic
from bayeszoo.core.arithmetic import kernel
from bayeszoo.core.mixture import gaps
from bayeszoo.core.mixture import sweep as sweeping
from bayeszoo.core.mixture.sweep import SOFT, Components, sweep
from bayeszoo.core.records import Array


@kernel
def _evaluate(
    log_weight: Array, mean: Array, factor: Array, values: Array, weights: Array
) -> tuple[Array, Array, Array, Array]:
    size, columns, width = factor.shape
    weight, by_mean, by_factor = np.empty(size), np.zeros(mean.shape), np.zeros(factor.shape)
    for k in range(size):
        weight[k] = np.exp(log_weight[k])
    components = Components(weight, mean, factor)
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


class LogLikelihood(Op):
    """(ln weight, mean, factor, values, weights) -> (the log-likelihood, and its slopes in the first three).

    The shapes are those of `Components` and `Rows`. Only the log-likelihood can be differentiated.
    """

    __props__ = ()

    def make_node(self, *inputs: Any) -> Any:
        tensors = list(map(pt.as_tensor, inputs))
        return Apply(self, tensors, [pt.dscalar(), *(tensor.type() for tensor in tensors[:3])])

    def perform(self, node: Any, inputs: list[Array], outputs: list[Any]) -> None:
        for output, value in zip(outputs, _evaluate(*map(np.ascontiguousarray, inputs)), strict=True):
            output[0] = value

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[place < 3, False, False, False] for place in range(5)]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        return [*(cotangents[0] * slope for slope in outputs[1:]), disconnected_type(), disconnected_type()]


@register_funcify_default_op_cache_key(LogLikelihood)
def _compiled(op: LogLikelihood, **_: Any) -> tuple[Any, int]:
    @numba_njit
    def log_likelihood(log_weight: Array, mean: Array, factor: Array, values: Array, weights: Array) -> Any:
        mean, factor = np.ascontiguousarray(mean), np.ascontiguousarray(factor)
        return _evaluate(log_weight, mean, factor, values, weights)

    # PyTensor's disk cache holds a copy of the kernels, so its key has to follow their source.
    files = (__file__, sweeping.__file__, gaps.__file__, arithmetic.__file__)
    return log_likelihood, zlib.crc32(b"".join(Path(file).read_bytes() for file in files))

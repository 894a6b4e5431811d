"""The sum over rows of weight * ln sum_k exp(logit_k), with its gradient, in one pass as a PyTensor operation.

Rows come in tiles, transposed, so that each is read from memory once and every loop over it vectorises.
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
from bayeszoo.core.arithmetic import exp_negative, kernel, log_positive
from bayeszoo.core.records import Array

_TILE = 128


def tiles(rows: Array, weight: Array) -> Array:
    """Rows (n, P) as (tiles, P + 1, width). The last line of a tile holds the weights, zero for padding."""
    count = -(-len(rows) // _TILE)
    width = 16 * -(-len(rows) // (16 * count))
    tiled = np.zeros((count, rows.shape[1] + 1, width))
    for tile, start in zip(tiled, range(0, len(rows), width), strict=False):
        part = slice(start, start + width)
        tile[:-1, : len(rows[part])], tile[-1, : len(rows[part])] = rows[part].T, weight[part]
    return tiled


@kernel
def _log_partition(z: Array, differences: Array, tiled: Array, gradient: Array) -> float:
    """`differences` (K - 1, K - 1) turns z (K - 1, P) into logits against the first class."""
    classes, size = z.shape
    width = tiled.shape[2]
    theta, slope = np.zeros((classes, size)), np.zeros((classes, size))
    for k in range(classes):
        for m in range(classes):
            for j in range(size):
                theta[k, j] += differences[k, m] * z[m, j]
    logit, top, total = np.empty((classes, width)), np.empty(width), np.empty(width)
    value = 0.0
    for t in range(len(tiled)):
        tile = tiled[t]
        for i in range(width):
            top[i] = 0.0
        for k in range(classes):
            for i in range(width):
                logit[k, i] = 0.0
            whole = size - size % 4
            for j in range(0, whole, 4):
                a, b, c, d = theta[k, j], theta[k, j + 1], theta[k, j + 2], theta[k, j + 3]
                for i in range(width):
                    logit[k, i] += (
                        a * tile[j, i] + b * tile[j + 1, i] + c * tile[j + 2, i] + d * tile[j + 3, i]
                    )
            for j in range(whole, size):
                a = theta[k, j]
                for i in range(width):
                    logit[k, i] += a * tile[j, i]
            for i in range(width):
                top[i] = logit[k, i] if logit[k, i] > top[i] else top[i]
        for i in range(width):
            total[i] = exp_negative(-top[i])
        for k in range(classes):
            for i in range(width):
                logit[k, i] = exp_negative(logit[k, i] - top[i])
                total[i] += logit[k, i]
        for i in range(width):
            value += tile[size, i] * (top[i] + log_positive(total[i]))
            total[i] = tile[size, i] / total[i]
        for k in range(classes):
            for i in range(width):
                logit[k, i] *= total[i]
            for j in range(0, whole, 4):
                a = b = c = d = 0.0
                for i in range(width):
                    a += logit[k, i] * tile[j, i]
                    b += logit[k, i] * tile[j + 1, i]
                    c += logit[k, i] * tile[j + 2, i]
                    d += logit[k, i] * tile[j + 3, i]
                slope[k, j] += a
                slope[k, j + 1] += b
                slope[k, j + 2] += c
                slope[k, j + 3] += d
            for j in range(whole, size):
                a = 0.0
                for i in range(width):
                    a += logit[k, i] * tile[j, i]
                slope[k, j] += a
    for k in range(classes):
        for m in range(classes):
            for j in range(size):
                gradient[m, j] += differences[k, m] * slope[k, j]
    return value


class LogPartition(Op):
    """(z, differences, tiles) -> (value, its gradient in z). Only the value can be differentiated, in z."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Any:
        z, *data = map(pt.as_tensor, inputs)
        return Apply(self, [z, *data], [pt.dscalar(), z.type()])

    def perform(self, node: Any, inputs: list[Array], outputs: list[Any]) -> None:
        gradient = outputs[1][0] = np.zeros(inputs[0].shape)
        outputs[0][0] = np.asarray(_log_partition(*map(np.ascontiguousarray, inputs), gradient))

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[True, False], [False, False], [False, False]]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        return [cotangents[0] * outputs[1], disconnected_type(), disconnected_type()]


@register_funcify_default_op_cache_key(LogPartition)
def _compiled(op: LogPartition, **_: Any) -> tuple[Any, int]:
    @numba_njit
    def log_partition(z: Array, differences: Array, tiled: Array) -> tuple[Array, Array]:
        gradient = np.zeros(z.shape)
        return np.array(_log_partition(z, differences, tiled, gradient)), gradient

    # PyTensor's disk cache holds a copy of the kernel, so its key has to follow the source.
    return log_partition, zlib.crc32(Path(__file__).read_bytes() + Path(arithmetic.__file__).read_bytes())

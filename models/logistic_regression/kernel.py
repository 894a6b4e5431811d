"""The sum over rows of weight * ln sum_k exp(logit_k), with its gradient, in one pass as a PyTensor operation.

Rows come in tiles, transposed, so that each is read from memory once and every loop over it vectorises.
"""

import numpy as np

from bayeszoo.core import arithmetic
from bayeszoo.core.arithmetic import exp_negative, kernel, log_positive
from bayeszoo.core.records import Array
from bayeszoo.models.operation import KernelOp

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
def _log_partition(z: Array, differences: Array, tiled: Array) -> tuple[Array, Array]:
    """`differences` (K - 1, K - 1) turns z (K - 1, P) into logits against the first class."""
    classes, size = z.shape
    width = tiled.shape[2]
    theta, slope, gradient = np.zeros(z.shape), np.zeros(z.shape), np.zeros(z.shape)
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
    return np.array(value), gradient


class LogPartition(KernelOp):
    """Of (z, differences, tiles)."""

    kernel, parameters, modules = staticmethod(_log_partition), 1, (arithmetic,)

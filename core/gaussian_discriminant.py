"""Each class's Gaussian density, averaged over draws of its mean and covariance."""

import math

import numpy as np

from bayeszoo.core.arithmetic import LOG_ROOT_TWO_PI, exp_negative, kernel
from bayeszoo.core.matrices import diagonal
from bayeszoo.core.records import Array, read_only
from bayeszoo.core.threads import blocks

_TILE = 64
_PRODUCTS_AT_ONCE = 2**28


@kernel
def _average(X: Array, mu: Array, inverse: Array, constant: Array, scores: Array) -> None:
    """For one class. Line j of `inverse` (S, D, d) whitens column j: a row of a lower triangle, or one number."""
    size, columns, width = inverse.shape
    tile, gap, logs = np.zeros((columns, _TILE)), np.empty((columns, _TILE)), np.empty((size, _TILE))
    white, top, total = np.empty(_TILE), np.empty(_TILE), np.empty(_TILE)
    for start in range(0, len(X), _TILE):
        rows = min(_TILE, len(X) - start)
        for i in range(rows):
            top[i], total[i] = -np.inf, 0.0
            for j in range(columns):
                tile[j, i] = X[start + i, j]
        for s in range(size):
            base = constant[s]
            for i in range(rows):
                logs[s, i] = base
            for j in range(columns):
                before = min(j, width - 1)
                centre, slope = mu[s, j], inverse[s, j, before]
                for i in range(rows):
                    gap[j, i] = tile[j, i] - centre
                    white[i] = slope * gap[j, i]
                for earlier in range(before):
                    slope = inverse[s, j, earlier]
                    for i in range(rows):
                        white[i] += slope * gap[earlier, i]
                for i in range(rows):
                    logs[s, i] -= 0.5 * white[i] * white[i]
            for i in range(rows):
                top[i] = logs[s, i] if logs[s, i] > top[i] else top[i]
        for s in range(size):
            for i in range(rows):
                total[i] += exp_negative(logs[s, i] - top[i])
        for i in range(rows):
            scores[start + i] = top[i] + math.log(total[i] / size)


class AverageDensity:
    """From S draws of mu (S, K, D) and of the covariance as blocks (S, H, B, d, d), which are factorised once."""

    def __init__(self, mu: Array, cov: Array) -> None:
        size, columns, width = len(mu), mu.shape[2], cov.shape[-1]
        cov = cov.swapaxes(0, 1)
        root = np.linalg.cholesky(cov) if width > 1 else np.sqrt(cov)
        inverse = (np.linalg.inv(root) if width > 1 else 1 / root).reshape(len(cov), size, -1, width)
        self._mu = read_only(mu.swapaxes(0, 1))
        self._inverse = read_only(np.broadcast_to(inverse, (len(cov), size, columns, width)))
        self._constant = read_only(-columns * (np.log(diagonal(root)).mean(axis=(2, 3)) + LOG_ROOT_TWO_PI))

    def logpdf(self, X: Array) -> Array:
        """For rows (n, D), shaped (K, n)."""
        X, scores = read_only(X), np.empty((len(self._mu), len(X)))
        for rows in blocks(len(X), max(_PRODUCTS_AT_ONCE // self._inverse[0].size, _TILE)):
            for k, mu in enumerate(self._mu):
                own = k % len(self._inverse)
                _average(X[rows], mu, self._inverse[own], self._constant[own], scores[k, rows])
        return scores

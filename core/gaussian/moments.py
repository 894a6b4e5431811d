"""The sufficient statistics of Gaussian rows, kept centred."""

from typing import ClassVar

import numpy as np
from numba import njit

from bayeszoo.core.matrices import diagonal, outer
from bayeszoo.core.records import Array, read_only, record


@record("gaussian.moments")
class Moments:
    """count (G,), mean (G, D), and the scatter about the mean: (G, D, D), or only its diagonal, (G, D)."""

    count: Array
    mean: Array
    scatter: Array

    axes: ClassVar = {"count": ("group",), "mean": ("group",), "scatter": ("group",)}

    @property
    def squares(self) -> Array:
        """The diagonal of the scatter, (G, D)."""
        return diagonal(self.scatter) if self.scatter.ndim == 3 else self.scatter

    def merge(self, other: "Moments") -> "Moments":
        """The pairwise update of Chan, Golub and LeVeque, which never subtracts raw second moments."""
        count = self.count + other.count
        share = np.divide(other.count, count, out=np.zeros_like(count), where=count > 0)[:, None]
        gap = other.mean - self.mean
        between = gap * np.sqrt(self.count[:, None] * share)
        between = outer(between) if self.scatter.ndim == 3 else between**2
        return Moments(count, self.mean + share * gap, self.scatter + other.scatter + between)


@njit(cache=True, nogil=True)
def _moments(X: Array, group: Array, weight: Array, count: Array, mean: Array, squares: Array) -> None:
    # Summing about each group's first row keeps the digits of data far from zero, and a constant exact.
    origin = np.zeros_like(mean)
    for i in range(len(X)):
        g = group[i]
        if count[g] == 0 and weight[i] > 0:
            for j in range(X.shape[1]):
                origin[g, j] = X[i, j]
        count[g] += weight[i]
        for j in range(X.shape[1]):
            mean[g, j] += weight[i] * (X[i, j] - origin[g, j])
    for g in range(len(count)):
        if count[g] > 0:
            for j in range(X.shape[1]):
                mean[g, j] = origin[g, j] + mean[g, j] / count[g]
    for i in range(len(X)):
        g = group[i]
        for j in range(X.shape[1]):
            squares[g, j] += weight[i] * (X[i, j] - mean[g, j]) ** 2


@njit(cache=True, nogil=True)
def _scatter(X: Array, order: Array, ends: Array, weight: Array, mean: Array, scatter: Array) -> None:
    buffer = np.empty((512, X.shape[1]))
    start = 0
    for g in range(len(ends)):
        while start < ends[g]:
            rows = buffer[: min(len(buffer), ends[g] - start)]
            for k in range(len(rows)):
                i = order[start + k]
                root = np.sqrt(weight[i])
                for j in range(X.shape[1]):
                    rows[k, j] = root * (X[i, j] - mean[g, j])
            product = np.dot(rows.T, rows)
            for j in range(X.shape[1]):
                for k in range(X.shape[1]):
                    scatter[g, j, k] += product[min(j, k), max(j, k)]
            start += len(rows)


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _one_group(X: Array, weight: Array, count: Array, mean: Array, scatter: Array) -> None:
    """For a few columns, one sum at a time in a register beats one pass that keeps them all in memory."""
    total, first = 0.0, 0
    for i in range(len(X)):
        total += weight[i]
    if total == 0:
        return
    while weight[first] == 0:
        first += 1
    count[0] = total
    for j in range(X.shape[1]):
        origin, moved = X[first, j], 0.0
        for i in range(len(X)):
            moved += weight[i] * (X[i, j] - origin)
        mean[0, j] = origin + moved / total
        for k in range(j + 1):
            a, b, product = mean[0, j], mean[0, k], 0.0
            for i in range(len(X)):
                product += weight[i] * (X[i, j] - a) * (X[i, k] - b)
            scatter[0, j, k] = scatter[0, k, j] = product


def statistics(X: Array, group: Array, groups: int, weight: Array, full: bool) -> Moments:
    """The moments of rows X (n, D) with group numbers (n,) and frequency weights (n,)."""
    X, group, weight, columns = read_only(X), read_only(group), read_only(weight), X.shape[1]
    count, mean, squares = np.zeros(groups), np.zeros((groups, columns)), np.zeros((groups, columns))
    if groups == 1 and columns <= 4:
        _one_group(X, weight, count, mean, scatter := np.zeros((1, columns, columns)))
        return Moments(count, mean, scatter if full else diagonal(scatter).copy())
    _moments(X, group, weight, count, mean, squares)
    if not full or columns == 1:
        return Moments(count, mean, squares[..., None] if full else squares)
    scatter = np.zeros((groups, columns, columns))
    order = np.argsort(group.astype(np.min_scalar_type(groups)), kind="stable")
    _scatter(X, order, np.bincount(group, minlength=groups).cumsum(), weight, mean, scatter)
    return Moments(count, mean, scatter)

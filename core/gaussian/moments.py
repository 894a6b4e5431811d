"""The sufficient statistics of Gaussian rows, kept centred."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numba import njit
from numba.cpython.unsafe.tuple import tuple_setitem

from bayeszoo.core.matrices import diagonal, outer
from bayeszoo.core.records import Array, read_only, record

#: Up to this many columns, working along each column beats working row by row, or by BLAS.
NARROW = 8
_TILE = 512
_ONES = np.ones(_TILE)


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

    @property
    def tame(self) -> bool:
        """True proves that every value was finite and below 1e150, without another look at the values."""
        return bool(np.all(np.abs(self.mean) + np.sqrt(self.squares) < 1e150))

    def merge(self, other: "Moments") -> "Moments":
        """The pairwise update of Chan, Golub and LeVeque, which never subtracts raw second moments."""
        count = self.count + other.count
        share = np.divide(other.count, count, out=np.zeros_like(count), where=count > 0)[:, None]
        gap = other.mean - self.mean
        between = gap * np.sqrt(self.count[:, None] * share)
        between = outer(between) if self.scatter.ndim == 3 else between**2
        return Moments(count, self.mean + share * gap, self.scatter + other.scatter + between)


@njit(cache=True, nogil=True)
def _add_origins(origin: Array, count: Array, mean: Array) -> None:
    """Turn sums about an origin into means."""
    for g in range(len(count)):
        if count[g] > 0:
            for j in range(mean.shape[1]):
                mean[g, j] = origin[g, j] + mean[g, j] / count[g]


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
    _add_origins(origin, count, mean)
    for i in range(len(X)):
        g = group[i]
        for j in range(X.shape[1]):
            squares[g, j] += weight[i] * (X[i, j] - mean[g, j]) ** 2


@njit(cache=True, nogil=True, fastmath={"contract"})
def _few_columns(
    columns: tuple[Array, ...],
    gap: tuple[float, ...],
    group: Array,
    weight: Array,
    count: Array,
    mean: Array,
    scatter: Array,
) -> None:
    """`_moments`, unrolled for each number of columns. `scatter` is (G, D, D), or (G, D, 1) for diagonals.

    `gap` has a float for each column. As a tuple it stays in registers.
    """
    origin = np.zeros_like(mean)
    for i in range(len(group)):
        g, w = np.uintp(group[i]), weight[i] if len(weight) else 1.0
        if count[g] == 0 and w > 0:
            for j in range(len(columns)):
                origin[g, j] = columns[j][i]
        count[g] += w
        for j in range(len(columns)):
            mean[g, j] += w * (columns[j][i] - origin[g, j])
    _add_origins(origin, count, mean)
    full = scatter.shape[2] > 1
    for i in range(len(group)):
        g, w = np.uintp(group[i]), weight[i] if len(weight) else 1.0
        for j in range(len(columns)):
            gap = tuple_setitem(gap, j, columns[j][i] - mean[g, j])
        for j in range(len(columns)):
            if full:
                for k in range(j + 1):
                    scatter[g, j, k] += w * gap[j] * gap[k]
            else:
                scatter[g, j, 0] += w * gap[j] * gap[j]
    for own in scatter:
        for j in range(scatter.shape[2]):
            for k in range(j):
                own[k, j] = own[j, k]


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


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _dot(weight: Array, first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(weight)):
        total += weight[i] * first[i] * second[i]
    return total


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _shift(weight: Array, values: Array, origin: float, shifted: Array) -> float:
    total = 0.0
    for i in range(len(weight)):
        shifted[i] = values[i] - origin
        total += weight[i] * shifted[i]
    return total


@njit(cache=True, nogil=True)
def _one_group(columns: tuple[Array, ...], weight: Array, mean: Array, scatter: Array) -> float:
    """Centre and multiply tiles that stay in the fastest cache, and merge them as `Moments.merge` does."""
    width, count, first = len(mean), 0.0, 0
    while first < len(weight) and weight[first] == 0:
        first += 1
    tile, gap = np.empty((width, _TILE)), np.empty(width)
    for start in range(first, len(columns[0]), _TILE):
        w = weight[start : start + _TILE] if len(weight) else _ONES[: len(columns[0]) - start]
        added = _dot(w, _ONES, _ONES) if len(weight) else float(len(w))
        if added == 0:
            continue
        share = added / (count + added)
        for j in range(width):
            centred = tile[j]
            middle = _shift(w, columns[j][start:], np.float64(columns[j][first]), centred) / added
            for i in range(len(w)):
                centred[i] -= middle
            gap[j] = middle - mean[j]
            mean[j] += share * gap[j]
            for k in range(j + 1):
                scatter[j, k] += _dot(w, centred, tile[k]) + count * share * gap[j] * gap[k]
                scatter[k, j] = scatter[j, k]
        count += added
    if count > 0:
        for j in range(width):
            mean[j] += columns[j][first]
    return count


def alike(columns: Sequence[Array]) -> list[Array]:
    """The columns as float64, unless all are float32: the kernels widen those as they read them."""
    narrow = all(column.dtype == np.float32 for column in columns)
    return [np.asarray(column, np.float32 if narrow else float) for column in columns]


def of_columns(
    columns: Sequence[Array],
    weight: Array | None = None,
    full: bool = True,
    group: Array | None = None,
    groups: int = 1,
) -> Moments:
    """The moments of 1 to `NARROW` columns (n,), with any frequency weights (n,) and group numbers (n,)."""
    width = len(columns)
    count, mean = np.zeros(groups), np.zeros((groups, width))
    given, weight = (
        tuple(map(read_only, alike(columns))),
        read_only(np.asarray(() if weight is None else weight, float)),
    )
    if groups == 1:
        # A tuple's length is part of its type, so it is padded, and the kernel is compiled once.
        padded, scatter = given + given[:1] * (NARROW - width), np.zeros((width, width))
        count[0] = _one_group(padded, weight, mean[0], scatter)
        return Moments(count, mean, (scatter if full else scatter.diagonal().copy())[None])
    sums = np.zeros((groups, width, width if full else 1))
    _few_columns(given, (0.0,) * width, read_only(np.asarray(group, np.intp)), weight, count, mean, sums)
    return Moments(count, mean, sums if full else sums[..., 0])


def statistics(X: Array, group: Array, groups: int, weight: Array, full: bool) -> Moments:
    """The moments of rows X (n, D) with group numbers (n,) and frequency weights (n,)."""
    if 0 < X.shape[1] <= NARROW:
        return of_columns(list(X.T), weight, full, group, groups)
    group, weight, columns = read_only(group), read_only(weight), X.shape[1]
    count, mean = np.zeros(groups), np.zeros((groups, columns))
    _moments(X := read_only(X), group, weight, count, mean, squares := np.zeros((groups, columns)))
    if not full:
        return Moments(count, mean, squares)
    scatter = np.zeros((groups, columns, columns))
    order = np.argsort(group.astype(np.min_scalar_type(groups)), kind="stable")
    _scatter(X, order, np.bincount(group, minlength=groups).cumsum(), weight, mean, scatter)
    return Moments(count, mean, scatter)

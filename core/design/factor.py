"""The triangular factor of a design matrix: all that a linear regression keeps of its rows."""

import numpy as np
from scipy import linalg, sparse

from bayeszoo.core.gaussian import moments
from bayeszoo.core.records import Array, record

MAX_COLUMNS = 5_000
# Householder QR runs fastest on blocks that stay in the processor's cache.
_CELLS_AT_ONCE = 2**15
# A long block may go through its scatter matrix if its correlations' eigenvalues all reach this: 12 digits stay.
_LONG, _LEAST_EIGENVALUE = 2**13, 1e-3


@record("design_factor")
class Factor:
    """Weighted rows of C columns: their `count`, `mean` (C,) and a `root` (at most C, C).

    `root.T @ root` is the centred scatter matrix, which would lose half the digits of nearly dependent columns.
    """

    count: float
    mean: Array
    root: Array

    @classmethod
    def of(cls, *parts: Array, weights: Array | None = None) -> "Factor":
        """Summarise the rows of arrays, each (n, c) or (n,), that stand side by side."""
        tables = [part[:, None] if part.ndim == 1 else part for part in parts]
        if weights is not None and not weights.all():
            tables, weights = [table[weights > 0] for table in tables], weights[weights > 0]
        length, width = len(tables[0]), sum(table.shape[1] for table in tables)
        if length == 0:
            return cls(0.0, np.zeros(width), np.zeros((0, width)))
        if width <= moments.NARROW and length >= _LONG:
            apart = [column for table in tables for column in table.T]
            if found := cls.from_moments(moments.of_columns(apart, weights)):
                return found
        columns = np.concatenate([table.T for table in tables], out=np.empty((width, length)))
        # Measured from the first row, a constant column is exactly zero.
        first = columns[:, 0].copy()
        columns -= first[:, None]
        mean = np.average(columns, axis=1, weights=weights)
        columns -= mean[:, None]
        if weights is not None:
            columns *= np.sqrt(weights)
        return cls(float(length if weights is None else weights.sum()), first + mean, triangle(columns.T))

    @classmethod
    def from_moments(cls, found: moments.Moments) -> "Factor | None":
        """The quick way, by Cholesky's method. None unless the columns are so distinct that it is safe."""
        root = _cholesky(found.scatter[0]) if found.tame else None
        return None if root is None else cls(float(found.count[0]), found.mean[0], root)

    @classmethod
    def with_levels(cls, values: Array, weights: Array, level: Array, levels: int, at: int) -> "Factor":
        """The factor of values (n, c) with an indicator for each of the levels, put before column `at`.

        Within a level the indicators are constant, so they enter only through the levels' means and are
        never written out for each row. The weights must be positive.
        """
        first = values[0]
        counts, means, within = _by_level(values, weights, level, levels)
        seen = np.flatnonzero(counts)

        def beside(numbers: Array, marks: Array) -> Array:
            return np.concatenate([numbers[..., :at], marks, numbers[..., at:]], axis=-1)

        between = beside(means[seen], seen[:, None] == np.arange(levels))
        mean = np.average(between, axis=0, weights=counts[seen])
        between = np.sqrt(counts[seen, None]) * (between - mean)
        root = triangle(np.vstack([between, beside(within, np.zeros((len(within), levels)))]))
        return cls(float(counts.sum()), beside(first, np.zeros(levels)) + mean, root)

    def merge(self, other: "Factor") -> "Factor":
        """The factor of both sets of rows."""
        if not (self.count and other.count):
            return self if self.count else other
        count, gap = self.count + other.count, other.mean - self.mean
        between = np.sqrt(self.count * other.count / count) * gap
        root = triangle(np.vstack([self.root, other.root, between]))
        return Factor(count, self.mean + gap * (other.count / count), root)

    def take(self, columns: Array) -> "Factor":
        """The factor of the given columns, where -1 stands for a new column of zeros."""
        if np.array_equal(columns, np.arange(len(self.mean))):
            return self
        known = columns >= 0
        return Factor(self.count, self.mean[columns] * known, triangle(self.root[:, columns] * known))

    def rows(self, intercept: bool) -> Array:
        """A few rows with the inner products of [1, data - mean], or without an intercept of the data."""
        if intercept:
            return linalg.block_diag(np.sqrt(self.count), self.root)
        return np.vstack([np.sqrt(self.count) * self.mean, self.root])

    def variation(self, intercept: bool) -> Array:
        """Like `rows`, without the constant column: what the coefficients have to explain."""
        return self.root if intercept else self.rows(False)

    def spread(self, intercept: bool) -> Array:
        """Each column's sd, or root mean square without an intercept. A constant takes its size, or 1."""
        spread = norms(self.variation(intercept)) / np.sqrt(self.count)
        size = np.abs(self.mean)
        return np.where(spread > 4 * np.spacing(size), spread, np.where(size > 0, size, 1.0))


def _cholesky(scatter: Array) -> Array | None:
    """The root of a scatter matrix, unless its columns are so small or so dependent that digits would go."""
    size = np.sqrt(scatter.diagonal())
    if not 1e-140 < size.min() <= size.max() < np.inf:
        return None
    distinct = np.linalg.eigvalsh(scatter / np.outer(size, size))[0] >= _LEAST_EIGENVALUE
    return np.linalg.cholesky(scatter).T if distinct else None


def _by_level(values: Array, weights: Array, level: Array, levels: int) -> tuple[Array, Array, Array]:
    """Each level's count, its mean less the first row, and the root of the scatter within levels."""
    if values.shape[1] <= moments.NARROW and len(values) >= _LONG:
        found = moments.statistics(values, level.astype(np.intp), levels, weights, full=True)
        if (root := _cholesky(found.scatter.sum(axis=0))) is not None:
            return found.count, found.mean - values[0], root
    counts, values = np.bincount(level, weights, levels), values - values[0]
    shares = sparse.csc_array(
        (weights / counts[level], level, np.arange(len(level) + 1)), (levels, len(level))
    )
    means = shares @ values
    values -= means[level]
    values *= np.sqrt(weights)[:, None]
    return counts, means, triangle(values)


def triangle(rows: Array) -> Array:
    """The R of a QR decomposition, found block by block."""
    size = max(_CELLS_AT_ONCE // max(rows.shape[1], 1), 16 * rows.shape[1])
    while len(rows) > size:
        rows = np.vstack([np.linalg.qr(rows[at : at + size], "r") for at in range(0, len(rows), size)])
    return np.linalg.qr(rows, "r")


def norms(rows: Array) -> Array:
    """The length of each column, safe from overflow in any unit."""
    return np.hypot.reduce(rows, axis=0, initial=0.0)

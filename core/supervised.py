"""Predictor columns as arrays, and the statistics by class that the two generative classifiers keep."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numba import njit

from bayeszoo.core.counts import Counts, Events
from bayeszoo.core.gaussian import Moments
from bayeszoo.core.records import Array, read_only, record

#: The key of the Gaussian part of a classifier, whose variables are mu and cov. Other parts have one each.
GAUSSIAN = "gaussian"


@dataclass(frozen=True, eq=False)
class Table:
    """n rows, split by the kind of column.

    numbers (n, D) and counts (n, Q) have NaN for a gap. codes (n, C) number the levels of all categorical
    columns in one run, with -1 for a gap or an unknown level. words is a sparse array (n, V), or None.
    """

    numbers: Array
    codes: Array
    counts: Array
    words: Any = None

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice | Array) -> "Table":
        return Table(
            self.numbers[rows],
            self.codes[rows],
            self.counts[rows],
            None if self.words is None else self.words[rows],
        )


@record("supervised.extremes")
class Extremes:
    """For each of D columns, whether it has `many` (over two) values; if not, the `low` and `high` one."""

    low: Array
    high: Array
    many: Array

    @classmethod
    def of(cls, numbers: Array) -> "Extremes":
        """Gaps are skipped, and a column of gaps has NaN."""

        def scan(rows: Array) -> tuple[Array, Array, Array]:
            low, high = (f.reduce(rows, axis=0, initial=np.nan) for f in (np.fmin, np.fmax))
            return low, high, ((rows > low) & (rows < high)).any(axis=0)

        # A few rows settle most columns.
        low, high, many = scan(numbers[:32])
        few = ~many
        low[few], high[few], many[few] = scan(numbers[:, few])
        return cls(low, high, many)

    @property
    def varies(self) -> Array:
        """Whether each column has more than one value."""
        return self.low < self.high

    def merge(self, other: "Extremes") -> "Extremes":
        """Of both sets of rows."""
        both = Extremes.of(np.array([self.low, self.high, other.low, other.high]))
        return replace(both, many=both.many | self.many | other.many)


@record("supervised.statistics")
class ClassStatistics:
    """Totals for each of K classes: rows (K,), levels (K, L), events (K, Q) and words (K, V).

    `moments` has one group for each class or, in naive Bayes, for each class and column.
    """

    rows: Array
    moments: Moments
    extremes: Extremes
    levels: Array
    events: Events
    words: Counts

    def merge(self, other: "ClassStatistics") -> "ClassStatistics":
        """Of both sets of rows, which must have the same labels."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return ClassStatistics(*(a + b if isinstance(a, np.ndarray) else a.merge(b) for a, b in pairs))

    def widened(self, classes: Array, levels: Array) -> "ClassStatistics":
        """Under more labels. Each argument gives every new label's old position, or -1."""
        before = len(self.rows)

        def by_class(array: Array) -> Array:
            each = len(array) // max(before, 1)
            padded = np.concatenate([array, np.zeros((each, *array.shape[1:]))])
            chosen = padded.reshape(before + 1, each, *array.shape[1:])[classes]
            return chosen.reshape(len(classes) * each, *array.shape[1:])

        return ClassStatistics(
            by_class(self.rows),
            Moments(*map(by_class, (self.moments.count, self.moments.mean, self.moments.scatter))),
            self.extremes,
            np.pad(by_class(self.levels), ((0, 0), (0, 1)))[:, levels],
            Events(by_class(self.events.count), by_class(self.events.exposure), self.events.log_constant),
            Counts(by_class(self.words.counts), self.words.log_constant),
        )


@njit(cache=True, nogil=True)
def _count_levels(codes: Array, label: Array, weight: Array, totals: Array) -> None:
    for i in range(len(codes)):
        for j in range(codes.shape[1]):
            if codes[i, j] >= 0:
                totals[label[i], codes[i, j]] += weight[i]


def count_levels(codes: Array, levels: int, label: Array, classes: int, weight: Array) -> Array:
    """How often each class has each level, (K, L)."""
    totals = np.zeros((classes, levels))
    if codes.size:
        _count_levels(read_only(codes), read_only(label), read_only(weight), totals)
    return totals


@njit(cache=True, nogil=True)
def _add_levels(codes: Array, table: Array, scores: Array) -> None:
    for i in range(len(codes)):
        for k in range(len(table)):
            total = 0.0
            for j in range(codes.shape[1]):
                if codes[i, j] >= 0:
                    total += table[k, np.uintp(codes[i, j])]
            scores[k, i] = total


def sum_levels(codes: Array, table: Array) -> Array:
    """For each line of a table (..., L) and each row, the sum of the entries at the row's codes: (..., n)."""
    scores = np.empty((*table.shape[:-1], len(codes)))
    lines = scores[..., :1].size if len(codes) else 0
    if lines:
        _add_levels(read_only(codes), read_only(table.reshape(lines, -1)), scores.reshape(lines, -1))
    return scores

"""Rows that may be cut into parts and held elsewhere, and a small stand-in for many rows.

A fit needs little of all its rows: their tally, and a sketch. Neither depends on how the rows are cut, so a
fit on a cluster equals the fit in memory up to rounding.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayeszoo.core.arithmetic import kernel
from bayeszoo.core.mixture.rows import as_rows, column_moments, merge, tally
from bayeszoo.core.mixture.sweep import Components, Rows, Tally
from bayeszoo.core.records import Array

#: `run(functions, merge)` applies one function to each part, and merges the results in the parts' order.
type Run = Callable[[Sequence[Callable[[Rows], Any]], Callable[[Any, Any], Any]], Any]


@dataclass(frozen=True)
class Parts:
    """Consecutive runs of rows: how to reach them, their width, and each one's number of rows and total weight.

    `threads` says whether the work on a part may use all cores. It may not where a scheduler shares them out.
    """

    run: Run
    columns: int
    counts: tuple[int, ...]
    totals: tuple[float, ...]
    threads: bool = False

    @property
    def count(self) -> int:
        return sum(self.counts)

    @property
    def total(self) -> float:
        return sum(self.totals)

    def each[T](self, function: Callable[..., T], *own: Sequence[Any]) -> list[T]:
        """`function(rows, ...)` for each part, whose further arguments are its entries in the lists `own`."""
        calls = [partial(_listed, function, [values[k] for values in own]) for k in range(len(self.counts))]
        return self.run(calls, operator.add)

    def tally(self, components: Components) -> Tally:
        """The E-step on all the rows."""
        return self.run(
            [partial(tally, components=components, threads=self.threads)] * len(self.counts), merge
        )

    def take(self, positions: Array) -> Rows:
        """The rows at some ascending positions, in memory."""
        return _joined(self.each(_take, _dealt(positions, self.counts)))

    def column(self, place: int) -> "Parts":
        """The seen cells of one column."""

        def run(functions: Sequence[Callable[[Rows], Any]], merge: Callable[[Any, Any], Any]) -> Any:
            return self.run([partial(_on_column, function, place) for function in functions], merge)

        counts, totals = zip(*self.each(partial(_on_column, extent, place)), strict=True)
        return Parts(run, 1, counts, totals, self.threads)


type Source = Rows | Parts


def extent(rows: Rows) -> tuple[int, float]:
    """The number of rows, and their total weight."""
    return len(rows.weights), float(rows.weights.sum())


def as_parts(rows: Source) -> Parts:
    """Rows in memory are a single part."""
    if isinstance(rows, Parts):
        return rows
    count, total = extent(rows)
    return Parts(
        lambda functions, _: functions[0](rows), rows.values.shape[1], (count,), (total,), threads=True
    )


def _listed[T](function: Callable[..., T], arguments: list[Any], rows: Rows) -> list[T]:
    return [function(rows, *arguments)]


def _on_column[T](function: Callable[[Rows], T], place: int, rows: Rows) -> T:
    seen = ~np.isnan(rows.values[:, place])
    return function(as_rows(rows.values[seen, place, None], rows.weights[seen]))


def _take(rows: Rows, positions: Array) -> tuple[Array, Array]:
    return rows.values[positions], rows.weights[positions]


def _joined(pieces: list[tuple[Array, Array]]) -> Rows:
    return as_rows(*map(np.concatenate, zip(*pieces, strict=True)))


def _dealt(marks: Array, lengths: Sequence[float] | Array) -> list[Array]:
    """Ascending marks on stretches laid end to end, as each stretch's own, measured from its start."""
    starts = np.cumsum([0, *lengths[:-1]])
    pieces = np.split(marks, np.searchsorted(marks, starts[1:]))
    return [piece - start for piece, start in zip(pieces, starts, strict=True)]


@kernel
def _chances(values: Array, weights: Array, centre: Array, precision: Array, floor: float) -> Array:
    """Each row's weight x (`floor` + the squared distance of its seen cells from the centre)."""
    result = np.empty(len(values))
    for r in range(len(values)):
        distance = floor
        for j in range(len(centre)):
            square = precision[j] * (values[r, j] - centre[j]) ** 2
            distance += square if square > 0 else 0.0
        result[r] = weights[r] * distance
    return result


def _remoteness(rows: Rows, metric: tuple[Array, Array]) -> float:
    return float(_chances(rows.values, rows.weights, *metric, 0.0).sum())


def _pick(
    rows: Rows, marks: Array, metric: tuple[Array, Array], floor: float, step: float
) -> tuple[Array, Array]:
    chance = _chances(rows.values, rows.weights, *metric, floor)
    picks, times = np.unique(np.searchsorted(np.cumsum(chance)[:-1], marks), return_counts=True)
    return rows.values[picks], rows.weights[picks] * times * step / chance[picks]


def sketch(rows: Source, size: int, width: int, rng: np.random.Generator) -> Rows:
    """Rows enough to find `size` components with factors of a `width`, weighted to stand for all the rows.

    Half the picks follow the weights, and half the squared distance from the centre, so that a small and
    distant cluster is not lost (the lightweight coreset of Bachem, Lucic and Krause 2018).
    """
    parts, wanted = as_parts(rows), max(1000, 15 * size * (min(max(width, 2), 50) + 2))
    if parts.count <= 1.5 * wanted:
        return rows if isinstance(rows, Rows) else parts.take(np.arange(parts.count))
    centre, variance = column_moments(parts.take(np.sort(rng.integers(parts.count, size=wanted))))
    metric = centre, 1 / variance
    remoteness = np.array(parts.each(partial(_remoteness, metric=metric)))
    floor = float(remoteness.sum() / parts.total) or 1.0
    masses = remoteness + floor * np.array(parts.totals)
    step = masses.sum() / wanted
    marks = _dealt((np.arange(wanted) + rng.random(wanted)) * step, masses)
    return _joined(parts.each(partial(_pick, metric=metric, floor=floor, step=step), marks))

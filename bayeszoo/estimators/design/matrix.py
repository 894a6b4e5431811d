"""The design matrix of plain columns: numbers as they are, and one indicator for each level but the first."""

from functools import reduce

import numpy as np

from bayeszoo.core.design import MAX_COLUMNS, Factor, triangle
from bayeszoo.core.errors import InputError
from bayeszoo.core.gaussian.moments import NARROW, Moments
from bayeszoo.core.records import Array, record
from bayeszoo.core.supervised import Table, sum_levels
from bayeszoo.core.threads import blocks, thread_map
from bayeszoo.estimators.labels import Coords, Labels
from bayeszoo.estimators.supervised.columns import Schema


def require_width(numbers: int, schema: Schema, coords: Coords) -> None:
    """Refuse a design past the limit, before it is allocated."""
    sizes = {
        name: len(coords[dim])
        for name, dim in zip(schema.named("codes"), schema.level_dims, strict=True)
        if dim in coords
    }
    if (width := numbers + sum(sizes.values())) > MAX_COLUMNS:
        widest = max(sizes, key=sizes.__getitem__, default=None)
        advice = (
            "Use fewer."
            if widest is None
            else f"Column {widest!r} has {sizes[widest]:,} levels: is it an ID?"
        )
        raise InputError(
            f"The design would have {width:,} columns, and the limit is {MAX_COLUMNS:,}. {advice}"
        )


def indicators(codes: Array, levels: int) -> Array:
    """One column for every level, (n, L). An unknown level marks none."""
    marks = np.zeros((len(codes), levels + 1))
    np.put_along_axis(marks, codes, 1.0, axis=1)
    return marks[:, :-1]


def factor_of(table: Table, runs: list[slice], y: Array, weight: Array) -> Factor:
    """The factor of the numbers, an indicator for every level, and y. `runs` are each column's levels."""
    numbers, levels = table.numbers.shape[1], runs[-1].stop if runs else 0
    if not (len(y) and runs):
        weights = weight if np.any(weight != 1) else None

        def plain(part: slice) -> Factor:
            marks = np.empty((len(y[part]), levels))
            return Factor.of(
                table.numbers[part], marks, y[part], weights=weights if weights is None else weights[part]
            )

        return reduce(
            Factor.merge, thread_map(plain, blocks(len(y), max(2**19 // (numbers + 1), 4 * numbers + 4)))
        )

    # The column with the most levels costs next to nothing for each row.
    widest = max(range(len(runs)), key=lambda j: runs[j].stop - runs[j].start)
    start, size = runs[widest].start, runs[widest].stop - runs[widest].start
    width = numbers + levels - size + 1

    def grouped(part: slice) -> Factor:
        others = np.delete(table.codes[part], widest, axis=1)
        marks = indicators(others - size * (others >= start), levels - size) if others.size else others
        # Column by column, as the sums read them.
        sides = [table.numbers[part].T, marks.T, y[None, part]]
        values = np.concatenate(sides, out=np.empty((width, len(marks))))
        return Factor.with_levels(
            values.T, weight[part], table.codes[part, widest] - start, size, numbers + start
        )

    cells = 2**22 if width <= NARROW else 2**19  # A narrow block goes through one kernel, and not through QR.
    length = max(cells // width, 4 * (width + size), min(size**2 // 4, 2**22 // width))
    return reduce(Factor.merge, thread_map(grouped, blocks(len(y), length)))


def factor_by_level(found: Moments) -> Factor | None:
    """`factor_of` for one column of levels, from the moments of the numbers and y at each. None unless that is safe."""
    pooled = Moments(found.count[:1], found.mean[:1], found.scatter.sum(axis=0, keepdims=True))
    if not (found.tame and (within := Factor.from_moments(pooled))):
        return None
    between = Factor.of(
        found.mean[:, :-1], np.eye(levels := len(found.count)), found.mean[:, -1], weights=found.count
    )
    spread = np.insert(within.root, [-1] * levels, 0.0, axis=1)
    return Factor(between.count, between.mean, triangle(np.vstack([between.root, spread])))


@record("design.matrix")
class Design:
    """The `names` of the design's columns, and their `order` among a table's numbers followed by its levels.

    `shares` (L,) is how common each level was, and `ends` (C,) is where each column's levels end.
    """

    names: Labels
    order: Array
    shares: Array
    ends: Array

    @classmethod
    def of(cls, schema: Schema, coords: Coords, shares: Array, intercept: bool) -> "Design":
        """Columns keep their order. Without an intercept, the first categorical one keeps all its levels."""
        numbers, slices = schema.places["numbers"], schema.level_slices(coords)
        found = {j: [(schema.names[j], place)] for place, j in enumerate(numbers)}
        for j, dim, part in zip(schema.places["codes"], schema.level_dims, slices, strict=True):
            skip = int(intercept or part.start > 0)
            found[j] = [
                (f"{schema.names[j]}[{'T.' * skip}{level}]", len(numbers) + part.start + k)
                for k, level in enumerate(coords[dim])
            ][skip:]
        columns = [column for j in sorted(found) for column in found[j]]
        order = np.array([place for _, place in columns], dtype=np.intp)
        return cls(
            tuple(name for name, _ in columns),
            order,
            shares,
            np.array([s.stop for s in slices], dtype=np.intp),
        )

    @classmethod
    def plain(cls, names: Labels) -> "Design":
        """For a table that holds the finished design as its numbers."""
        return cls(names, np.arange(len(names)), np.zeros(0), np.zeros(0, dtype=np.intp))

    def _unknown(self, table: Table) -> list[tuple[Array, slice]]:
        """For each column with unknown levels, those rows and the column's levels."""
        gaps, starts = table.codes < 0, [0, *self.ends]
        return [(gaps[:, j], slice(starts[j], starts[j + 1])) for j in np.flatnonzero(gaps.any(axis=0))]

    def matrix(self, table: Table) -> Array:
        """The design (n, p). An unknown level is the average of the known ones."""
        if not len(self.ends):
            return table.numbers
        marks = indicators(table.codes, len(self.shares))
        for rows, levels in self._unknown(table):
            marks[rows, levels] = self.shares[levels]
        return np.hstack([table.numbers, marks])[:, self.order]

    def _effects(self, table: Table, coef: Array) -> list[Array]:
        """Coefficients (..., p) as those of the numbers (..., D) and of every level (..., L)."""
        effects = np.zeros((*coef.shape[:-1], table.numbers.shape[1] + len(self.shares)))
        effects[..., self.order] = coef
        return np.split(effects, [table.numbers.shape[1]], axis=-1)

    def times(self, table: Table, coef: Array) -> Array:
        """coef (..., p) @ matrix(table).T, (..., n), without the cost of the indicators."""
        slopes, effects = self._effects(table, coef)
        result = slopes @ table.numbers.T
        if len(self.ends):
            result += sum_levels(table.codes, effects)
        for rows, levels in self._unknown(table):
            result[..., rows] += (effects[..., levels] @ self.shares[levels])[..., None]
        return result

    def unknown_variance(self, table: Table, coef: Array) -> Array:
        """What not knowing its levels adds to the variance (n,) of each row's prediction."""
        effects, variance = self._effects(table, coef)[1], np.zeros(len(table))
        for rows, levels in self._unknown(table):
            own, shares = effects[levels], self.shares[levels]
            variance[rows] += shares @ (own - shares @ own) ** 2
        return variance

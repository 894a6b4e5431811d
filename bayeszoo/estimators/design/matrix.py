"""The design matrix of plain columns: numbers as they are, and one indicator for each level but the first."""

import numpy as np

from bayeszoo.core.design import MAX_COLUMNS
from bayeszoo.core.errors import InputError
from bayeszoo.core.records import Array, record
from bayeszoo.core.supervised import Table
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

    def unknown_variance(self, table: Table, coef: Array) -> Array:
        """What not knowing its levels adds to the variance (n,) of each row's prediction."""
        effects, variance = np.zeros(table.numbers.shape[1] + len(self.shares)), np.zeros(len(table))
        effects[self.order] = coef
        for rows, levels in self._unknown(table):
            own, shares = effects[table.numbers.shape[1] :][levels], self.shares[levels]
            variance[rows] += shares @ (own - shares @ own) ** 2
        return variance

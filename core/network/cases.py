"""What a network learns from: counts of the complete rows, and the rows with gaps as they are."""

from collections.abc import Sequence

import numpy as np

from bayeszoo.core.errors import InputError
from bayeszoo.core.network.field import FREE, Field
from bayeszoo.core.records import Array, record

#: The most cells, over all distinct rows with gaps: 1 GB.
MAX_GAP_CELLS = 250_000_000


@record("network.cases")
class Cases:
    """counts: of each table entry among the complete rows, laid out like the field's values.

    gaps: the distinct incomplete rows (m, variables), with FREE for a missing cell. weight: theirs, (m,).
    """

    counts: Array
    gaps: Array
    weight: Array

    def merge(self, other: "Cases") -> "Cases":
        """The cases of both, over the same field."""
        if (size := self.gaps.size + other.gaps.size) > MAX_GAP_CELLS:
            raise InputError(
                f"Rows with gaps have no sufficient statistics, so the distinct ones are kept. They hold {size:,} "
                f"cells so far, and the limit is {MAX_GAP_CELLS:,}. Fit a sample of the rows."
            )
        if not len(other.gaps):
            return Cases(self.counts + other.counts, self.gaps, self.weight)
        gaps, weight = np.concatenate([self.gaps, other.gaps]), np.concatenate([self.weight, other.weight])
        return Cases(self.counts + other.counts, *_distinct(gaps, weight))

    @property
    def hidden(self) -> list[int]:
        """The variables that no row observes."""
        unseen = (self.gaps == FREE).all(axis=0) & (len(self.gaps) > 0) & (not self.counts.any())
        return np.flatnonzero(unseen).tolist()


def _distinct(rows: Array, weight: Array) -> tuple[Array, Array]:
    rows = np.ascontiguousarray(rows, np.int32)
    _, first, group = np.unique(
        rows.view(f"V{4 * rows.shape[1]}").ravel(), return_index=True, return_inverse=True
    )
    return rows[first], np.bincount(group, weight, len(first)).astype(float)


def count_families(field: Field, rows: Array, weight: Array) -> Array:
    """Count each table's entries over the rows that observe all of that table's variables."""
    counts, missing = np.zeros(len(field.values)), rows == FREE
    gappy = missing.any(axis=0)
    for factor, (scope, table) in enumerate(zip(field.scopes, field.split(counts), strict=True)):
        seen = ~missing[:, scope].any(axis=1) if gappy[list(scope)].any() else slice(None)
        table.flat = np.bincount(field.cells(factor, rows)[seen], weight[seen], table.size)
    return counts


def gather(field: Field, rows: Array, weight: Array) -> Cases:
    """From rows of state numbers (n, variables). Rows without weight or without any cell tell nothing."""
    missing = rows == FREE
    incomplete = missing.any(axis=1)
    kept = incomplete & (weight > 0) & ~missing.all(axis=1)
    complete = np.asfortranarray(rows[~incomplete]) if incomplete.any() else rows
    return Cases(count_families(field, complete, weight[~incomplete]), *_distinct(rows[kept], weight[kept]))


def renumber(cases: Cases, old: Field, new: Field, places: Sequence[Array]) -> Cases:
    """The same cases in a field with more states: state i of variable v becomes `places[v][i]`."""
    counts = np.zeros(len(new.values))
    for scope, source, target in zip(old.scopes, old.split(cases.counts), new.split(counts), strict=True):
        target[np.ix_(*[places[v] for v in scope])] = source
    columns = [np.append(place, FREE)[column] for place, column in zip(places, cases.gaps.T, strict=True)]
    return Cases(counts, np.stack(columns, axis=1).astype(np.int32), cases.weight)

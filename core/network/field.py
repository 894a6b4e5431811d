"""A product of tables over numbered variables: the form in which the numerics see a network."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from graphlib import TopologicalSorter
from itertools import accumulate
from math import prod

import numpy as np

from bayeszoo.core.errors import InputError
from bayeszoo.core.records import Array, record

#: The state number of a variable that is not observed.
FREE = -1


class ImpossibleEvidence(InputError):
    """Every joint state that agrees with the evidence has probability 0."""


@record("network.field")
class Field:
    """P(x) is proportional to the product over f of table_f[x[scopes[f]]].

    cards: each variable's number of states. Every variable is in some scope.
    values: all tables, each in C order, end to end.
    directed: table v is P(v | parents), with the scope (*parents, v).
    """

    cards: tuple[int, ...]
    scopes: tuple[tuple[int, ...], ...]
    values: Array
    directed: bool

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple([self.cards[v] for v in scope]) for scope in self.scopes]

    @cached_property
    def starts(self) -> list[int]:
        """Where each table begins in `values`, and where the last ends."""
        return list(accumulate(map(prod, self.shapes), initial=0))

    @cached_property
    def first_state(self) -> Array:
        """Where each variable begins in a list of all states, and where the last ends."""
        return np.array(list(accumulate(self.cards, initial=0)))

    @cached_property
    def factors_of(self) -> list[list[int]]:
        """The tables that hold each variable."""
        result: list[list[int]] = [[] for _ in self.cards]
        for factor, scope in enumerate(self.scopes):
            for v in scope:
                result[v].append(factor)
        return result

    @cached_property
    def parents_first(self) -> list[int]:
        if all(max(scope) == scope[-1] for scope in self.scopes):
            return list(range(len(self.cards)))
        return list(TopologicalSorter({v: s[:-1] for v, s in enumerate(self.scopes)}).static_order())

    def split(self, values: Array) -> list[Array]:
        """Views of anything laid out like the values, (..., size), as tables (..., *shape)."""
        parts = zip(self.starts, self.starts[1:], self.shapes, strict=False)
        return [values[..., start:stop].reshape(values.shape[:-1] + shape) for start, stop, shape in parts]

    @cached_property
    def tables(self) -> list[Array]:
        return self.split(self.values)

    @cached_property
    def row_lengths(self) -> Array:
        """The length of each row of each table, where a row runs along the last axis."""
        lengths = np.array([shape[-1] for shape in self.shapes])
        starts = np.array(self.starts)
        return lengths.repeat((starts[1:] - starts[:-1]) // lengths)

    @cached_property
    def row_starts(self) -> Array:
        return self.row_lengths.cumsum() - self.row_lengths

    def row_sums(self, values: Array) -> Array:
        """For anything laid out like the values, (..., size): the sum of the row that each entry is in."""
        sums = np.add.reduceat(values, self.row_starts, axis=-1)
        return sums.repeat(self.row_lengths, axis=-1)

    def with_values(self, values: Array) -> "Field":
        return replace(self, values=values)

    def cells(self, factor: int, states: Array) -> Array:
        """The entry of a table that each row of states (n, variables) selects, counted within that table."""
        cell = np.zeros(len(states), np.intp)
        for v in self.scopes[factor]:
            cell *= self.cards[v]
            cell += states[:, v]
        return cell

    @cached_property
    def addressing(self) -> tuple[Array, Array, Array]:
        """Each table's start, and its variables and their strides, (tables, widest scope), padded with zeros."""
        variables, strides = np.zeros((2, len(self.scopes), max(map(len, self.scopes))), np.int64)
        for factor, (scope, shape) in enumerate(zip(self.scopes, self.shapes, strict=True)):
            variables[factor, : len(scope)] = scope
            strides[factor, : len(scope)] = [prod(shape[axis + 1 :]) for axis in range(len(scope))]
        return np.array(self.starts[:-1]), variables, strides

    def entries(self, states: Array) -> Array:
        """For joint states (..., variables): where each table's entry lies in the values, (..., tables)."""
        starts, variables, strides = self.addressing
        return sum(states[..., v] * stride for v, stride in zip(variables.T, strides.T, strict=True)) + starts

    def log_product(self, states: Array) -> Array:
        """ln of the product of all tables at joint states (..., variables)."""
        with np.errstate(divide="ignore"):
            return np.log(self.values)[self.entries(states)].sum(axis=-1)

    def slice_at(self, factor: int, evidence: Array) -> tuple[list[int], Array]:
        """A table's free variables, and its entries at the evidence."""
        scope = self.scopes[factor]
        where = tuple(slice(None) if evidence[v] == FREE else evidence[v] for v in scope)
        return [v for v in scope if evidence[v] == FREE], np.asarray(self.tables[factor][where])

    def owners(self, flags: Array) -> list[int]:
        """The variables with any flagged state, from a flag for every state of every variable, or from none."""
        return np.unique(self.first_state.searchsorted(np.flatnonzero(flags), "right") - 1).tolist()

    def relevant(self, variables: Iterable[int]) -> Sequence[int]:
        """The tables that bear on some variables: a conditional table below them all sums to 1."""
        if not self.directed:
            return range(len(self.scopes))
        found = frontier = set(variables)
        while frontier := {parent for v in frontier for parent in self.scopes[v]} - found:
            found |= frontier
        return sorted(found)

    def cut(self, variables: Iterable[int], states: Iterable[int]) -> "Field":
        """The network after an intervention: these variables lose their parents and take these states."""
        scopes, tables = list(self.scopes), list(self.tables)
        for v, state in zip(variables, states, strict=True):
            scopes[v], tables[v] = (v,), np.arange(self.cards[v]) == state
        return from_tables(self.cards, scopes, tables, self.directed)


def from_tables(
    cards: Iterable[int], scopes: Iterable[tuple[int, ...]], tables: Iterable[Array], directed: bool
) -> Field:
    values = np.concatenate([table.ravel() for table in tables], dtype=float)
    return Field(tuple(cards), tuple(scopes), values, directed)

"""What the readers share: a Bayesian network under construction, which knows where each part came from."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from bayeszoo.core.errors import InputError
from bayeszoo.core.factor import Labels, States, require_table_room
from bayeszoo.core.network.field import Field
from bayeszoo.core.network.named import Network, checked
from bayeszoo.core.records import Array


class Draft:
    """Positions are in the reader's own unit. `line_of` turns one into a line number when a fault is found."""

    def __init__(self, source: str, line_of: Callable[[int], int]) -> None:
        self.source, self.line_of = source, line_of
        self.states: States = {}
        self._declared: list[int] = []
        self._size = 0
        self._numbers = Labels((), "a declared variable")
        self._tables: dict[int, tuple[tuple[int, ...], Sequence[float] | Array, int, Sequence[int]]] = {}

    def place(self, position: int) -> str:
        return f"{self.source}, line {self.line_of(position)}: "

    def fault(self, position: int, cause: object) -> InputError:
        return InputError(f"{self.place(position)}{cause}")

    def numbers(self, position: int, words: Sequence[str]) -> list[float]:
        try:
            return list(map(float, words))
        except ValueError as error:
            raise self.fault(
                position, f"Expected a number, but {str(error).partition(': ')[2]} is none."
            ) from None

    def declare(self, position: int, name: str, states: Sequence[str]) -> None:
        if name in self.states:
            raise self.fault(position, f"The variable {name!r} is declared twice.")
        if not states or len(set(states)) < len(states):
            raise self.fault(position, f"{name!r} needs distinct states, but it has {list(states)}.")
        self._numbers[name] = len(self.states)
        self._declared.append(position)
        self.states[name] = tuple(states)

    def family(self, position: int, names: Sequence[str]) -> tuple[tuple[int, ...], int]:
        """The scope and size of the table over (*parents, child)."""
        try:
            scope = tuple([self._numbers[name] for name in names])
            self._size += (size := prod(shape := [len(self.states[name]) for name in names]))
            require_table_room(f"The table of {names[-1]!r}", shape)
            require_table_room("The network up to here", [self._size])
        except InputError as error:
            raise self.fault(position, error) from None
        if len(set(scope)) < len(scope):
            raise self.fault(position, f"A variable stands twice among {names[-1]!r} and its parents.")
        if scope[-1] in self._tables:
            raise self.fault(position, f"{names[-1]!r} has a second table.")
        return scope, size

    def define(
        self,
        position: int,
        scope: tuple[int, ...],
        entries: Sequence[float] | Array,
        rows: Sequence[int] = (),
    ) -> None:
        """Add a table in C order. `rows` are its rows' positions, where they have their own."""
        self._tables[scope[-1]] = scope, entries, position, rows

    def finish(self) -> Network:
        if not self.states:
            raise self.fault(
                0, "The file declares no variable. It must be a network in BIF, XMLBIF or UAI format."
            )
        for v, name in enumerate(self.states):
            if v not in self._tables:
                raise self.fault(self._declared[v], f"{name!r} has no table of probabilities.")
        scopes, tables, positions, rows = zip(*map(self._tables.get, range(len(self.states))), strict=True)
        values = np.concatenate(tables, dtype=float)
        field = Field(tuple(map(len, self.states.values())), scopes, values, directed=True)
        return checked(
            Network(self.states, field),
            lambda table, row: self.place(rows[table][row] if rows[table] and row >= 0 else positions[table]),
        )

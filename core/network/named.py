"""A field with names for its variables and states, and the checks that every source of tables must pass."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from graphlib import CycleError
from typing import Any

import numpy as np

from bayeszoo.core.errors import InputError
from bayeszoo.core.factor import Factor, Labels, States, as_list, spelling
from bayeszoo.core.network.field import FREE, Field
from bayeszoo.core.records import Array, record

#: A row of probabilities this close to a sum of 1 is taken as rounded, like 0.33 0.33 0.33, and rescaled.
ROW_TOLERANCE = 0.01 + 1e-9


@record("network.named")
class Network:
    """`states` lists the field's variables in order, each with its states."""

    states: States
    field: Field

    @cached_property
    def variables(self) -> list[Hashable]:
        return list(self.states)

    @cached_property
    def numbers(self) -> Labels:
        return Labels(self.states, "a variable of this network")

    @cached_property
    def state_numbers(self) -> list[Labels]:
        return [Labels(labels, f"a state of {v!r}") for v, labels in self.states.items()]

    @property
    def edges(self) -> list[tuple[Hashable, Hashable]]:
        """(parent, child) pairs, each child's in the order of its table's axes."""
        names = self.variables
        return [(names[parent], names[scope[-1]]) for scope in self.field.scopes for parent in scope[:-1]]

    def states_of(self, scope: Iterable[int]) -> States:
        return {self.variables[v]: self.states[self.variables[v]] for v in scope}

    def factors(self) -> list[Factor]:
        return [
            Factor(self.states_of(s), t) for s, t in zip(self.field.scopes, self.field.tables, strict=True)
        ]

    def with_values(self, values: Array) -> "Network":
        return Network(self.states, self.field.with_values(values))

    def decode(self, row: Array) -> dict[Hashable, Hashable]:
        pairs = zip(self.states.items(), row.tolist(), strict=True)
        return {variable: labels[state] for (variable, labels), state in pairs if state != FREE}

    def by_state(self, values: Array) -> dict[Hashable, dict[Hashable, float]]:
        """A number for every state of every variable, end to end, as nested dictionaries."""
        stream = iter(values.tolist())
        return {variable: dict(zip(labels, stream, strict=False)) for variable, labels in self.states.items()}


def one_or_several(variables: Any, known: Labels) -> list[Any]:
    """One variable or several, as a list. A tuple that is itself a variable, as on a grid, is one."""
    return (
        [variables] if isinstance(variables, tuple) and spelling(variables) in known else as_list(variables)
    )


def refuse_cycle(cycle: Sequence[Hashable], place: str = "") -> InputError:
    """`cycle` lists nodes along the edges, and ends where it began."""
    nodes = list(cycle[:-1])
    return InputError(
        f"{place}The edges form a directed cycle, {' -> '.join(map(str, cycle))}, which a Bayesian network cannot "
        f"have. Either merge its nodes into one joint variable, with network.merge({nodes!r}), or use a Markov "
        "random field, which allows loops: network.to_markov_field(), or MarkovRandomField(factors)."
    )


def checked(network: Network, place: Callable[[int, int], str] = lambda table, row: "") -> Network:
    """The network with its rounded rows rescaled, or a refusal of a cycle or of entries that are not probabilities.

    `place(table, row)` opens a message, to tell where in a file the fault is.
    """
    field, values = network.field, network.field.values

    def refuse(entry: int, problem: str) -> InputError:
        table = int(np.searchsorted(field.starts, entry, "right")) - 1
        states, entry = network.states_of(field.scopes[table]), entry - field.starts[table]
        cell = np.unravel_index(entry, field.shapes[table])
        given = [f"{v}={labels[i]}" for (v, labels), i in zip(states.items(), cell, strict=True)]
        name = f"The table over {list(states)}"
        if field.directed:
            name = (
                f"The table of {network.variables[table]!r}"
                + " given " * (len(given) > 1)
                + ", ".join(given[:-1])
            )
        return InputError(f"{place(table, entry // field.shapes[table][-1] if cell else 0)}{name} {problem}.")

    if not (values.min() >= 0 and values.max() < np.inf):
        entry = int(np.argmin((values >= 0) & (values < np.inf)))
        raise refuse(entry, f"holds {values[entry]}, but entries must be finite and at least 0")
    if not field.directed:
        return network
    try:
        field.parents_first  # noqa: B018
    except CycleError as error:
        cycle = error.args[1]
        raise refuse_cycle([network.variables[v] for v in cycle], place(cycle[0], -1)) from None
    sums = field.row_sums(values)
    errors = np.abs(sums - 1)
    if errors[entry := int(errors.argmax())] > ROW_TOLERANCE:
        raise refuse(
            entry, f"sums to {sums[entry]:.6g}, but the probabilities of a node's states must sum to 1"
        )
    # Rows that are right to rounding error stay as they are, so that reading a written file changes no bit.
    np.divide(values, sums, out=values, where=errors > 1e-13)
    return network

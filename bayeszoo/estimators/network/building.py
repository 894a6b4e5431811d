"""From the edges, tables, states and factors that users write to a checked `Network`."""

import re
from collections.abc import Hashable, Iterable, Mapping
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.core.errors import InputError
from bayeszoo.core.factor import Factor, Labels, States, as_list, require_table_room, spelling
from bayeszoo.core.network.field import Field, from_tables
from bayeszoo.core.network.named import Network, checked, refuse_cycle
from bayeszoo.core.options import whole
from bayeszoo.core.records import Array

#: Each node's parents, in the order of its table's axes.
type Parents = dict[Hashable, list[Hashable]]


def _mapping(name: str, value: Any) -> Mapping[Any, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise InputError(
            f"{name} must be a dictionary with the nodes as keys, but it is a {type(value).__name__}."
        )
    return value or {}


def _pairs(edges: Any) -> list[tuple[Hashable, Hashable]]:
    if isinstance(edges, str):
        paths = [
            [node.strip() for node in path.split("->")] for path in re.split(r"[,;\n]", edges) if path.strip()
        ]
        if any(len(path) < 2 or not all(path) for path in paths):
            raise InputError(f"Write edges like 'a -> b -> c, d -> c', not {edges!r}.")
        return [pair for path in paths for pair in pairwise(path)]
    # Only a DiGraph's in_edges keep each child's parents in the order in which they were added.
    edges = getattr(edges, "in_edges", getattr(edges, "edges", edges))
    if isinstance(edges, set | frozenset):
        edges = sorted(edges, key=str)
    if iter(edges := edges if isinstance(edges, Iterable) else as_list(edges)) is edges:
        raise InputError("edges can be read only once. Make it a list.")
    for edge in edges:
        if len(as_list(edge)) != 2 or not all(isinstance(node, Hashable) for node in edge):
            raise InputError(f"edges must be (parent, child) pairs, but it holds {edge!r}.")
    return [tuple(edge) for edge in edges]


def parents_of(edges: Any, tables: Any, states: Any) -> Parents:
    """Every node that any of the three options names. Without edges, tables that are Factors name the parents."""
    tables = _mapping("tables", tables)
    parents: Parents = {
        node: [] for node in [*_mapping("states", states), *tables, *getattr(edges, "nodes", ())]
    }
    if edges is None:
        edges = [
            (v, node) for node, t in tables.items() if isinstance(t, Factor) for v in t.states if v != node
        ]
    for parent, child in dict.fromkeys(_pairs(edges)):
        parents.setdefault(parent, [])
        parents.setdefault(child, []).append(parent)
    for node, table in tables.items() if isinstance(edges, set | frozenset) else ():
        axes = table.axes if isinstance(table, pd.DataFrame | pd.Series) else ()
        names = {spelling(name) for axis in axes for name in axis.names}
        if len(set(map(spelling, parents[node])) - names) > 1 and not isinstance(table, Factor):
            raise InputError(
                f"A set of edges has no order, so it cannot tell which axis of the table of {node!r} belongs to "
                f"which of {parents[node]}. Make edges a list, or the table a Factor."
            )
    return parents


def require_acyclic(parents: Parents) -> Parents:
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        raise refuse_cycle(error.args[1]) from None
    return parents


def _own_states(family: list[Hashable], table: Any) -> Iterable[Hashable]:
    """The states that the table of (*parents, node) shows for its node: by its labels, or else 0, 1, ..."""
    node, depth, row = family[-1], len(family) - 1, table
    if isinstance(table, Factor):
        return table.states[table.variables[Labels(table.states, "a variable of its own table")[node]]]
    while depth and isinstance(row, Mapping) and row:
        key, row = next(iter(row.items()))
        depth -= min(depth, len(key) if isinstance(key, tuple) else 1)
    if isinstance(row, pd.DataFrame | pd.Series) and (depth or row.ndim == 2):
        found: dict[Hashable, None] = {}
        for labels, part in _parts(family, table):
            found |= dict.fromkeys(labels[len(family) - 1 :][:1] or range(_numbers(node, part).shape[-1]))
        return found
    return row.keys() if isinstance(row, Mapping | pd.Series) else range(_numbers(node, row).shape[-1])


def declared_states(parents: Parents, tables: Any, states: Any) -> States:
    """The states of each node that has them from `states`, as labels or as a count, or from its table."""
    found = {}
    for node in parents:
        if states and states.get(node) is not None:
            labels = states[node]
            if not isinstance(labels, Iterable):
                require_table_room(f"The node {node!r}", [whole(f"The number of states of {node!r}", labels)])
                labels = range(labels)
        elif tables and node in tables:
            labels = _own_states([*parents[node], node], tables[node])
        else:
            continue
        found[node] = tuple(
            label.item() if isinstance(label, np.generic) else label for label in as_list(labels)
        )
        if not Labels(found[node], f"a state of {node!r}"):
            raise InputError(f"{node!r} needs at least one state.")
    return found


def _numbers(node: Hashable, table: Any) -> Array:
    try:
        return np.atleast_1d(np.asarray(table, dtype=float))
    except (TypeError, ValueError):
        raise InputError(f"The table of {node!r} must hold numbers, in rows of equal length.") from None


def _cells(table: Any) -> Iterable[tuple[tuple[Any, ...], tuple[Hashable, ...], Any]]:
    """The innermost values of nested mappings, each after all its keys and the names of their levels, or None."""
    if not isinstance(table, Mapping | pd.Series | pd.DataFrame):
        yield (), (), table
        return
    levels = () if isinstance(table, Mapping) else tuple(table.index.names)
    for key, inner in table.iterrows() if isinstance(table, pd.DataFrame) else table.items():
        keys = key if isinstance(key, tuple) else (key,)
        names = levels if len(levels) == len(keys) else (None,) * len(keys)
        for other_keys, other_names, value in _cells(inner):
            yield keys + other_keys, names + other_names, value


def _level_order(family: list[Hashable], names: tuple[Hashable, ...]) -> list[int]:
    """Which level holds each of the first variables of a family. Unnamed levels take the rest in turn."""
    wanted = [spelling(v) for v in family[: len(names)]]
    named = {spelling(name): level for level, name in enumerate(names) if name is not None}
    unnamed = [level for level, name in enumerate(names) if name is None]
    if not named:
        return unnamed
    if len(named) + len(unnamed) != len(wanted) or not named.keys() <= set(wanted):
        raise InputError(
            f"The table of {family[-1]!r} must span {family}, but its levels are named {list(names)}. "
            "Correct the edges, or the names with rename_axis."
        )
    return [named[v] if v in named else unnamed.pop(0) for v in wanted]


def _parts(family: list[Hashable], table: Any) -> Iterable[tuple[tuple[Any, ...], Any]]:
    """The innermost values of a table, each after its labels in the order of the family."""
    order = cache(partial(_level_order, family))
    for keys, names, value in _cells(table):
        yield tuple(keys[level] for level in order(names)), value


def table_of(family: States, table: Any) -> Array:
    """A node's table with one axis for each of its family, (*parents, node), from any accepted form."""
    node, shape = list(family)[-1], tuple(map(len, family.values()))
    if isinstance(table, Factor):
        if set(table.states) != set(family):
            raise InputError(
                f"The table of {node!r} must span {list(family)}, but it spans {list(table.states)}."
            )
        return table.aligned(family)
    numbers = [Labels(labels, f"a state of {v!r}") for v, labels in family.items()]
    values, given = np.zeros(shape), np.zeros(shape, bool)
    for labels, part in _parts(list(family), table):
        part, rest = _numbers(node, part), shape[len(labels) :]
        if len(labels) > len(shape) or part.shape not in (
            rest or (1,),
            (int(np.prod(rest[:-1])), *rest[-1:]),
        ):
            raise InputError(
                f"The table of {node!r} must have the shape {shape}, an axis for each of {list(family)}, but "
                f"{f'the part at {labels}' if labels else 'it'} has the shape {part.shape}."
            )
        where = tuple(known[label] for known, label in zip(numbers, labels, strict=False))
        values[where], given[where] = part.reshape(rest), True
    if not (rows := given.any(axis=-1)).all():
        cell = zip(
            family.items(), np.unravel_index(rows.argmin(), rows.shape) if rows.ndim else (), strict=False
        )
        raise InputError(
            f"The table of {node!r} has no row for { {v: labels[i] for (v, labels), i in cell} }."
        )
    return values


def skeleton(parents: Parents, states: States) -> Network:
    """The network's shape, whose tables are still zeros. Oversized tables are refused before they exist."""
    number = {node: v for v, node in enumerate(parents)}
    scopes = tuple((*[number[parent] for parent in family], number[node]) for node, family in parents.items())
    field = Field(tuple(len(states[node]) for node in parents), scopes, np.empty(0), directed=True)
    for node, shape in zip(parents, field.shapes, strict=True):
        require_table_room(f"The table of {node!r}, with {len(shape) - 1} parents,", shape)
    require_table_room("The network's tables together", [field.starts[-1]])
    return Network({node: states[node] for node in parents}, field.with_values(np.zeros(field.starts[-1])))


def directed(edges: Any, tables: Any, states: Any) -> Network:
    parents = require_acyclic(parents_of(edges, tables, states))
    labels = declared_states(parents, tables, states)
    network = skeleton(parents, dict.fromkeys(parents, (0, 1)) | labels)
    if lacking := [node for node in parents if node not in (tables or ())] or not parents:
        which = f"a table for {lacking[0]!r}" if tables else "tables"  # type: ignore[index]
        raise InputError(f"This network lacks {which}. Give tables=..., or learn them with fit(frame).")
    for node, scope, target in zip(parents, network.field.scopes, network.field.tables, strict=True):
        target[...] = table_of(network.states_of(scope), tables[node])
    return checked(network)


def _factor(entry: Any) -> Factor:
    """A Factor, or (variables, values), where the variables map to their states or have the states 0, 1, ..."""
    if isinstance(entry, Factor):
        return entry
    if not isinstance(entry, tuple | list) or len(entry) != 2:
        raise InputError(f"factors must hold Factors or (variables, values) pairs, but it holds {entry!r}.")
    variables, values = entry
    if not isinstance(variables, Mapping):
        values = _numbers(str(variables), values)
        if len(set(as_list(variables))) != values.ndim:
            raise InputError(f"The factor over {variables!r} needs one axis for each, but has {values.ndim}.")
        variables = {v: range(card) for v, card in zip(as_list(variables), values.shape, strict=True)}
    return Factor(variables, values)


def undirected(factors: Any) -> Network:
    if isinstance(factors, Network):
        return factors
    tables = [
        _factor(entry) for entry in as_list(factors.items() if isinstance(factors, Mapping) else factors)
    ]
    states: States = {}
    for table in tables:
        states |= {v: labels for v, labels in table.states.items() if v not in states}
    if not states:
        raise InputError("A Markov random field needs factors, such as [Factor({'a': [0, 1]}, [1.0, 2.0])].")
    number = {v: i for i, v in enumerate(states)}
    scopes = [tuple(number[v] for v in table.states) for table in tables]
    values = [table.aligned({v: states[v] for v in table.states}) for table in tables]
    return Network(states, from_tables(map(len, states.values()), scopes, values, directed=False))

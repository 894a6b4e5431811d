"""The two ways out of a directed cycle: one joint variable for its nodes, or a Markov random field."""

from collections.abc import Hashable
from functools import reduce
from itertools import product
from operator import mul
from typing import Any

import numpy as np

from bayeszoo.core.errors import InputError
from bayeszoo.core.factor import Factor, Labels, States, require_table_room, spelling
from bayeszoo.core.network.named import one_or_several
from bayeszoo.estimators.network.building import Parents, declared_states, parents_of, table_of

#: Joins the names of merged nodes, and their states.
JOIN = "+"


def factors(edges: Any, tables: Any, states: Any) -> dict[Hashable, Factor]:
    """Each node's given table, whether or not the edges form a cycle."""
    parents = parents_of(edges, tables, states)
    if lacking := [node for node in parents if node not in (tables or ())]:
        raise InputError(f"This needs a table for every node, and {lacking[0]!r} has none. Give tables=...")
    labels = declared_states(parents, tables, states)
    families = {node: {v: labels[v] for v in [*parents[node], node]} for node in parents}
    return {node: Factor(family, table_of(family, tables[node])) for node, family in families.items()}


def merged(edges: Any, tables: Any, states: Any, nodes: Any) -> dict[str, Any]:
    """The edges, tables and states of the network in which some nodes are one."""
    old = parents_of(edges, tables, states)
    known = Labels(old, "a node of this network")
    members = list(dict.fromkeys(list(old)[known[node]] for node in one_or_several(nodes, known)))
    name = JOIN.join(map(spelling, members))
    parents: Parents = {}
    for node, family in old.items():
        child = name if node in members else node
        renamed = [name if parent in members else parent for parent in family]
        parents[child] = [
            parent for parent in dict.fromkeys(parents.get(child, []) + renamed) if parent != child
        ]
    before = declared_states(old, tables, states)
    after: States = {node: labels for node, labels in before.items() if node not in members}
    if all(node in before for node in members):
        require_table_room(f"The joint variable {name!r}", [len(before[node]) for node in members])
        after[name] = tuple(JOIN.join(map(spelling, cell)) for cell in product(*[before[v] for v in members]))
    result: dict[str, Any] = {
        "edges": [(parent, child) for child, family in parents.items() for parent in family],
        "states": dict.fromkeys(parents) | after,
    }
    if not tables:
        return result
    given = factors(edges, tables, states)
    joint = reduce(mul, [given[node] for node in members])
    # Around a cycle the product of the tables is no distribution, so it is normalised for each outside state.
    given[name] = joint.conditional([v for v in joint.states if v not in members])
    result["tables"] = {}
    for node, family in parents.items():
        apart = {v: before[v] for u in [*family, node] for v in (members if u == name else [u])}
        require_table_room(f"The table of {node!r}", [len(labels) for labels in apart.values()])
        spread = given[node] * reduce(mul, [Factor({v: s}, np.ones(len(s))) for v, s in apart.items()])
        result["tables"][node] = spread.aligned(apart).reshape([len(after[v]) for v in [*family, node]])
    return result

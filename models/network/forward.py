"""Joint states that are drawn one variable at a time, each given those before it, and weighted to be unbiased.

A mode that needs many variables to take their usual states together is out of reach of chains from dispersed
starts, but not of these. A Bayesian network is drawn from parents to children. A field grows outwards from one
variable, which takes each of its states equally often. Its draws range from fair to nearly greedy, since a phase
of many weak bonds pays only once most of its variables have joined.
"""

from collections.abc import Collection

import numpy as np

from bayeszoo.core.network.field import FREE, Field
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks

# Draws from which each start is chosen.
_CANDIDATES = 128
# The greediest draw of a field raises its tables to this power.
_GREEDIEST = 16.0


def _outwards(field: Field, evidence: Array, rng: np.random.Generator) -> list[int]:
    """The free variables, breadth first from a random one that tends to be in many tables."""
    degrees, order = np.array(list(map(len, field.factors_of))), []
    waiting = set(np.flatnonzero(evidence == FREE).tolist())
    for root in np.argsort(rng.exponential(size=len(degrees)) / degrees**2).tolist():
        reached = [root]
        for v in reached:
            if v in waiting:
                waiting.remove(v)
                order.append(v)
                reached += [u for factor in field.factors_of[v] for u in field.scopes[factor]]
    return order


def _pull(field: Field, factor: int, v: int, states: Array, placed: Array) -> Array:
    """A table along v, (n, states of v), at the placed variables' states and summed over the others."""
    scope = field.scopes[factor]
    table = np.moveaxis(field.tables[factor], scope.index(v), -1)
    others = [u for u in scope if u != v]
    table = table.sum(axis=tuple(axis for axis, u in enumerate(others) if not placed[u]))
    return table[tuple(states[:, u] for u in others if placed[u])]


def draws(
    field: Field, tables: Collection[int], evidence: Array, size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """States (size, variables) with the evidence clamped, and ln of each one's importance weight.

    The weights' mean estimates the sum of the product of `tables`.
    """
    states, placed, logs = np.tile(np.maximum(evidence, 0), (size, 1)), evidence != FREE, np.zeros(size)
    if field.directed:
        order = [v for v in field.parents_first if v in tables and not placed[v]]
    else:
        order = _outwards(field, evidence, rng)
    power = np.geomspace(1, 1 if field.directed else _GREEDIEST, size)[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        for v in order:
            scores = np.zeros((size, field.cards[v]))
            for factor in field.factors_of[v] if field.directed or v != order[0] else ():
                scores += np.log(_pull(field, factor, v, states, placed)) if factor in tables else 0
            # A dead end takes any state, and its weight comes out as 0.
            shares = np.exp(np.nan_to_num(power * (scores - scores.max(axis=1, keepdims=True))))
            cumulative = shares.cumsum(axis=1)
            state = (cumulative[:, :-1] <= (rng.random(size) * cumulative[:, -1])[:, None]).sum(axis=1)
            logs -= np.log(shares[np.arange(size), state] / cumulative[:, -1])
            states[:, v], placed[v] = state, True
        for factor in sorted(tables):
            logs += np.log(field.tables[factor].ravel()[field.cells(factor, states)])
    return states, logs


def starts(
    field: Field, tables: Collection[int], evidence: Array, count: int, rng: np.random.Generator
) -> Array:
    """Up to `count` states at which `tables` are positive, chosen from many draws by their weights.

    In a field every two of them grow from another variable.
    """
    found = []
    for part in blocks(count, count if field.directed else 2):
        wanted = part.stop - part.start
        states, logs = draws(field, tables, evidence, wanted * _CANDIDATES, rng)
        scores = logs + rng.gumbel(size=len(logs))
        chosen = np.argsort(-scores)[:wanted]
        found.append(states[chosen[scores[chosen] > -np.inf]])
    return np.concatenate(found)

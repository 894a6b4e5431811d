"""What the zeros of the tables alone can tell: states of positive probability, and which evidence conflicts.

The search is backtracking with arc consistency and restarts. It either finds a state, or proves that the
evidence is impossible, or runs out of patience.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np

from bayeszoo.core.errors import InputError
from bayeszoo.core.network.field import FREE, Field, ImpossibleEvidence
from bayeszoo.core.records import Array

_RESTARTS = 300


def _bits(flags: Array) -> int:
    return int.from_bytes(np.packbits(flags).tobytes())


class _Search:
    """A constraint lists, for each state of each of its variables, the positive entries there, as bits."""

    def __init__(self, field: Field, tables: Collection[int], evidence: Array) -> None:
        self.domains = [tuple(range(card)) for card in field.cards]
        self.constraints: list[list[tuple[int, list[int]]]] = []
        self.watching: dict[int, list[int]] = defaultdict(list)
        self.trail: list[tuple[int, tuple[int, ...]]] = []
        self.failures = np.zeros(len(field.cards))
        for factor in sorted(tables):
            scope, table = field.slice_at(factor, evidence)
            if not table.any():
                raise ImpossibleEvidence
            if table.all():
                continue
            for v in scope:
                self.watching[v].append(len(self.constraints))
            columns = zip(scope, table.nonzero(), strict=True)
            self.constraints.append([(v, [_bits(at == s) for s in self.domains[v]]) for v, at in columns])
        if not self._propagate(range(len(self.constraints))):
            raise ImpossibleEvidence
        self.trail.clear()

    def _propagate(self, changed: Iterable[int]) -> bool:
        """Drop the states that some table no longer supports. False if a variable is left with none."""
        pending = set(changed)
        while pending:
            constraint, alive = self.constraints[number := pending.pop()], -1
            for v, entries in constraint:
                alive &= sum([entries[state] for state in self.domains[v]])
            if not alive:
                self.failures[[v for v, _ in constraint]] += 1
                return False
            for v, entries in constraint:
                left = tuple([state for state in self.domains[v] if entries[state] & alive])
                if len(left) < len(self.domains[v]):
                    self.trail.append((v, self.domains[v]))
                    self.domains[v] = left
                    pending.update(self.watching[v])
            pending.discard(number)
        return True

    def _restrict(self, v: int, states: tuple[int, ...]) -> bool:
        self.trail.append((v, self.domains[v]))
        self.domains[v] = states
        return self._propagate(self.watching[v])

    def _undo(self, length: int) -> None:
        while len(self.trail) > length:
            v, self.domains[v] = self.trail.pop()

    def solve(self, order: list[int], cost: list[list[float]], patience: int) -> list[int] | None:
        """A state for every variable, trying the cheapest first, or None after `patience` dead ends."""
        self._undo(0)
        choices, place = [], 0
        while place < len(order):
            v = order[place]
            state = min(self.domains[v], key=cost[v].__getitem__)
            if len(self.domains[v]) == 1:
                place += 1
                continue
            choices.append((place, state, len(self.trail)))
            consistent = self._restrict(v, (state,))
            while not consistent:
                if not choices:
                    raise ImpossibleEvidence
                if (patience := patience - 1) < 0:
                    return None
                place, state, length = choices.pop()
                self._undo(length)
                consistent = self._restrict(
                    order[place], tuple(s for s in self.domains[order[place]] if s != state)
                )
        return [domain[0] for domain in self.domains]


def dispersed(
    field: Field, tables: Collection[int], evidence: Array, count: int, rng: np.random.Generator
) -> Array:
    """States (count, variables) at which all of `tables` are positive.

    Each prefers the values that the earlier ones took least, so a variable that cannot move betrays itself by
    differing between the chains.
    """
    search, starts = _Search(field, tables, evidence), np.tile(evidence, (count, 1))
    free, taken = np.flatnonzero(evidence == FREE), np.zeros(field.first_state[-1])
    for start in starts:
        for attempt in range(_RESTARTS):
            # Once the search struggles, any state will do, and the troublemakers are decided first.
            costs = taken * (attempt < 3) + rng.random(len(taken))
            order = free[np.argsort(rng.random(len(free)) - search.failures[free])]
            cost = [part.tolist() for part in np.split(costs, field.first_state[1:-1])]
            if found := search.solve(order.tolist(), cost, 30 + 5 * attempt):
                break
        else:
            raise InputError(
                "The sampler found no state of positive probability to start from. The evidence may be "
                "impossible; method='analytic' can tell."
            )
        start[free] = np.array(found)[free]
        taken[field.first_state[:-1] + start] += 1
    return starts


def conflict(field: Field, evidence: Array) -> Array:
    """Impossible evidence, less every finding without which arc consistency still shows it to be impossible."""
    tables = field.relevant(np.flatnonzero(evidence != FREE).tolist())
    pending = [np.flatnonzero(evidence != FREE)]
    while pending:
        trial = evidence.copy()
        trial[group := pending.pop()] = FREE
        try:
            _Search(field, tables, trial)
        except ImpossibleEvidence:
            evidence = trial
        else:
            if len(group) > 1:
                pending += np.array_split(group, 2)
    return evidence

"""The format of the UAI inference competitions. Variables and states are named "0", "1" and so on.

After MARKOV or BAYES come the numbers of states, each table's scope, and each table with its last variable
changing fastest. In a BAYES file that last variable is the child.
"""

import re
from itertools import islice
from math import prod

import numpy as np

from bayeszoo.core.factor import MAX_AXES
from bayeszoo.core.network.field import from_tables
from bayeszoo.core.network.named import Network, checked
from bayeszoo.io.network.draft import Draft

_MAX_STATES = 10_000_000


class _Words:
    """The file as a stream of words, whose positions are their numbers."""

    def __init__(self, text: str, source: str) -> None:
        self.text, self.words, self.next = text, text.split(), 0
        self.draft = Draft(source, self._line)

    def _line(self, position: int) -> int:
        word = next(
            islice(re.finditer(r"\S+", self.text), min(position, max(len(self.words) - 1, 0)), None), None
        )
        return self.text.count("\n", 0, word.start() if word else 0) + 1

    def take(self, count: int, what: str) -> list[str]:
        self.next += count
        if self.next > len(self.words):
            raise self.draft.fault(self.next, f"The file ends before {what} is complete.")
        return self.words[self.next - count : self.next]

    def whole(self, what: str, least: int = 0, most: int = 10**12) -> int:
        (word,) = self.take(1, what)
        if not (word.isdecimal() and len(word) < 15 and least <= int(word) <= most):
            raise self.draft.fault(
                self.next - 1, f"Expected {what}, from {least} to {most:,}, but found {word[:40]!r}."
            )
        return int(word)

    def finish(self) -> None:
        if self.next < len(self.words):
            raise self.draft.fault(
                self.next, f"Expected the end of the file, but found {self.words[self.next]!r}."
            )


def parse(text: str, source: str) -> Network:
    words = _Words(text, source)
    draft, (kind,) = words.draft, words.take(1, "the header")
    if kind not in ("MARKOV", "BAYES"):
        holds = "evidence, which read_evidence and --evidence take" if kind.isdecimal() else "a solution"
        raise draft.fault(0, f"A UAI model starts with MARKOV or BAYES. This file seems to hold {holds}.")
    room = _MAX_STATES
    for v in range(words.whole("the number of variables", 1)):
        room -= (card := words.whole("a number of states", 1, room))
        draft.declare(words.next - 1, str(v), [str(state) for state in range(card)])
    cards = [len(states) for states in draft.states.values()]
    scopes, positions, tables = [], [], []
    for _ in range(words.whole("the number of tables")):
        length = words.whole("the size of a scope", kind == "BAYES", MAX_AXES)
        scopes.append(scope := tuple(words.whole("a variable", 0, len(cards) - 1) for _ in range(length)))
        if len(set(scope)) < length:
            raise draft.fault(words.next - 1, f"A variable stands twice in the scope {scope}.")
    for scope in scopes:
        positions.append(position := words.next)
        if (size := words.whole("the size of a table")) != (needed := prod(cards[v] for v in scope)):
            raise draft.fault(position, f"The table over {scope} has {size} entries but needs {needed:,}.")
        tables.append(draft.numbers(position + 1, words.take(size, f"the table over {scope}")))
        if kind == "BAYES":
            draft.family(position, [str(v) for v in scope])
            draft.define(position + 1, scope, tables[-1])
    words.finish()
    if kind == "BAYES":
        return draft.finish()
    for v in sorted(set(range(len(cards))).difference(*scopes)):
        scopes.append((v,))
        tables.append([1.0] * cards[v])
    field = from_tables(cards, scopes, map(np.array, tables), directed=False)
    return checked(Network(draft.states, field), lambda table, row: draft.place(positions[table] + 1))


def parse_evidence(text: str, source: str) -> dict[str, str]:
    """A count and that many (variable, state) pairs. Files from before 2014 first count their cases, here 1."""
    words = _Words(text, source)
    if len(words.words) % 2 == 0:
        words.whole("the number of cases", 1, 1)
    count = words.whole("the number of observed variables")
    evidence = {str(words.whole("a variable")): str(words.whole("a state")) for _ in range(count)}
    words.finish()
    return evidence

"""Evidence, soft evidence and interventions, checked against a network and turned into arrays."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.core.errors import InputError
from bayeszoo.core.network import support
from bayeszoo.core.network.field import FREE, ImpossibleEvidence
from bayeszoo.core.network.named import Network
from bayeszoo.core.options import numbers
from bayeszoo.core.records import Array, record
from bayeszoo.estimators.network.columns import as_state

type Findings = Mapping[Any, Any] | pd.Series | None


def findings(name: str, value: Any) -> Mapping[Any, Any]:
    """The findings in a mapping or a Series. As in a frame, None and NaN are gaps, and never a state "None"."""
    if value is None:
        return {}
    if not isinstance(value, Mapping | pd.Series):
        raise InputError(
            f"{name} must map variables to states, as in {{'smoke': 'yes'}}, but it is {value!r}."
        )
    return {key: one for key, one in value.items() if type(one) is str or pd.isna(one) is not True}


def encode(network: Network, found: Mapping[Any, Any]) -> Array:
    """Each variable's state number, or FREE."""
    row, variables, states = [FREE] * len(network.states), network.numbers, network.state_numbers
    for variable, state in found.items():
        known = states[v := variables[variable]]
        row[v] = known[state if type(state) in (str, int) else as_state(state, known)]
    return np.array(row, np.int32)


@record("network.question")
class Question:
    """network: after any intervention. evidence: each variable's state number, or FREE.

    soft: a weight of at most 1 for every state, or nothing. log_scale: ln of what the weights were divided by.
    """

    network: Network
    evidence: Array
    soft: Array
    log_scale: float = 0.0

    def in_words(self, evidence: Array | None = None) -> str:
        """The findings, or those of other evidence, as in "smoke=yes, xray=no"."""
        found = self.network.decode(self.evidence if evidence is None else evidence)
        soft = [
            f"soft evidence on {self.network.variables[v]}" for v in self.network.field.owners(self.soft != 1)
        ]
        return ", ".join([f"{variable}={state}" for variable, state in found.items()] + soft)

    def impossible(self, place: str = "") -> ImpossibleEvidence:
        """An error that names the findings which cannot hold together."""
        culprits = self.in_words(support.conflict(self.network.field, self.evidence))
        if not culprits:
            return ImpossibleEvidence(
                "Every joint state has probability 0: the zeros of the tables rule out all."
            )
        return ImpossibleEvidence(
            f"The evidence{place} is impossible: the tables give probability 0 to {culprits}. "
            "Drop or correct a finding, or give it as soft evidence."
        )

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Give an ImpossibleEvidence that is raised inside its message."""
        try:
            yield
        except ImpossibleEvidence:
            raise self.impossible() from None


def pose(network: Network, evidence: Findings, soft: Findings) -> Question:
    """Check the findings against the network, and number them."""
    row = encode(network, findings("evidence", evidence))
    if not findings("soft", soft):
        return Question(network, row, np.empty(0))
    first, log_scale = network.field.first_state, 0.0
    weights = np.ones(first[-1])
    for variable, given in findings("soft", soft).items():
        v = network.numbers[variable]
        card, name = network.field.cards[v], f"The soft evidence on {variable!r}"
        if isinstance(given, Mapping | pd.Series):
            known = network.state_numbers[v]
            by_state = {known[as_state(state, known)]: weight for state, weight in given.items()}
            given = [by_state[state] for state in sorted(by_state)]
        if (
            np.shape(given) != (card,)
            or (values := numbers(name, given, (card,))).min() < 0
            or not values.any()
        ):
            raise InputError(
                f"{name} needs a weight of at least 0, not all 0, for each of {network.states[network.variables[v]]}."
            )
        if row[v] != FREE:
            raise InputError(f"{variable!r} has both evidence and soft evidence. Give one or the other.")
        weights[first[v] : first[v + 1]] = values / values.max()
        log_scale += np.log(values.max())
    return Question(network, row, weights, float(log_scale))

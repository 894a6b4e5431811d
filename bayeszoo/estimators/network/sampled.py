"""The sampler's answers to queries, and its doubts about them. PyMC is imported only when one is asked for."""

from typing import TYPE_CHECKING

import numpy as np

from bayeszoo.core.diagnostics import MAX_R_HAT, MIN_ESS, Mixing, mixing
from bayeszoo.core.errors import ConvergenceWarning, warn
from bayeszoo.core.network.field import ImpossibleEvidence
from bayeszoo.core.network.named import Network
from bayeszoo.core.records import Array
from bayeszoo.core.threads import thread_map
from bayeszoo.core.trace import Sampling
from bayeszoo.estimators.network.question import Question

if TYPE_CHECKING:
    from bayeszoo.models.network.queries import Query

#: Chains for a query. Two equal modes catch all of 4 chains on one side one time in 8, and all of 16 almost never.
CHAINS = 16
DRAWS, TUNE = 1000, 100
# A state visited less often than this says little about mixing: one short stay there would fail any threshold.
_RARE = 0.005
_MAX_LOG_ERROR = 0.1


def as_query(question: Question, block_size: int | None) -> "Query":
    from bayeszoo.models.network.queries import Query

    return Query(question.network.field, question.evidence, question.soft, block_size)


def state_mixing(network: Network, states: Array) -> tuple[Array, Mixing]:
    """For draws (chain, draw, variables): each state's share of them, and the mixing of its indicator."""

    def one(v: int) -> Array:
        indicators = states[..., v] == np.arange(network.field.cards[v])[:, None, None]
        found = mixing(indicators)
        return np.stack([indicators.mean(axis=(1, 2)), found.ess, found.r_hat])

    shares, ess, r_hat = np.concatenate(thread_map(one, range(len(network.states))), axis=1)
    return shares, Mixing(ess, r_hat)


def doubts(network: Network, size: tuple[int, ...], shares: Array, found: Mixing) -> tuple[str, ...]:
    """Why draws of the given (chains, draws) cannot be trusted; nothing if they can."""
    if size[0] < 2 or size[0] * size[1] < MIN_ESS or size[1] < 8:
        return (
            f"{size[0]} chains of {size[1]} draws are too few to tell whether they mix. Raise chains and draws.",
        )
    common = np.minimum(shares, 1 - shares) > _RARE
    failing = np.flatnonzero(common & ((found.r_hat > MAX_R_HAT) | (found.ess < MIN_ESS)))
    if not len(failing):
        return ()
    worst = failing[np.argmax(found.r_hat[failing])]
    name = [f"{variable}={state}" for variable, labels in network.states.items() for state in labels][worst]
    return (
        f"The chains do not mix on {name} (R-hat {found.r_hat[worst]:.3g}, {found.ess[worst]:.0f} effective draws). "
        "Raise draws or block_size; if that does not help, they are stuck in different modes, and only "
        "method='analytic' can answer.",
    )


def run(question: Question, sampling: Sampling, block_size: int | None) -> Array:
    from bayeszoo.models.network import queries

    with question.explaining():
        return queries.sample(as_query(question, block_size), sampling)


def draws(question: Question, sampling: Sampling, block_size: int | None) -> tuple[Array, Array]:
    """Joint states (draw, variables) and each state's share, with a warning if the chains do not mix."""
    states = run(question, sampling, block_size)
    shares, found = state_mixing(question.network, states)
    for doubt in doubts(question.network, states.shape, shares, found):
        warn(ConvergenceWarning(f"This sampled answer cannot be trusted. {doubt}"))
    return states.reshape(-1, states.shape[-1]), shares


def best(question: Question, sampling: Sampling, block_size: int | None) -> Array:
    from bayeszoo.models.network import queries

    return queries.polish(as_query(question, block_size), draws(question, sampling, block_size)[0])


def log_total(question: Question, sampling: Sampling, block_size: int | None) -> float:
    from bayeszoo.models.network import annealing

    try:
        estimate, error = annealing.log_total(as_query(question, block_size), sampling)
    except ImpossibleEvidence:
        return -np.inf
    if error > _MAX_LOG_ERROR:
        size = f"a standard error of {error:.2g}" if np.isfinite(error) else "an unknown error"
        warn(ConvergenceWarning(f"This sampled logarithm has {size}, and may be too low. Raise draws."))
    return estimate

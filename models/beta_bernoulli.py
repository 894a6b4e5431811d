"""A proportion in each of G groups.

    p ~ Beta(alpha, beta),   successes ~ Binomial(trials, p)

NUTS sees the rows only through each group's totals.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import expit

from bayeszoo.core.counts import Counts, Dirichlet
from bayeszoo.core.records import Array, Draws
from bayeszoo.models.nuts import Target
from bayeszoo.models.rows import Rows


def _declare(alpha: Any, beta: Any, successes: Any, failures: Any, constant: Any) -> None:
    p = pm.Beta("p", alpha, beta)
    pm.Potential("likelihood", constant + pt.sum(successes * pt.log(p) + failures * pt.log1p(-p)))


def proportions(prior: Dirichlet, data: Counts, finish: Callable[[Array], Draws]) -> Target:
    """Independent proportions, from (N, 2) arrays. `finish` gets their log-odds, (chain, draw, N)."""
    (alpha, beta), (successes, failures) = prior.concentration.T, data.counts.T
    # Start from the data's own log-odds, or from the prior's where that is the heavier of the two.
    heavier = (
        np.where((successes + failures >= alpha + beta)[:, None], data.counts, prior.concentration) + 0.5
    )
    return Target(
        _declare,
        {
            "alpha": alpha,
            "beta": beta,
            "successes": successes,
            "failures": failures,
            "constant": np.array(data.log_constant),
        },
        {"p": (np.log(heavier[:, 0] / heavier[:, 1]), np.sqrt(np.sum(1 / heavier, axis=1)))},
        lambda free: finish(free["p"]),
    )


def target(prior: Dirichlet, data: Counts) -> Target:
    return proportions(prior, data, lambda log_odds: {"p": expit(log_odds)})


def model(prior: Dirichlet, successes: Array, trials: Array | None, rows: Rows) -> pm.Model:
    """The row-by-row model. Without trials, each row is one trial."""
    with rows.model() as result:
        alpha, beta = rows.per_group(prior.concentration).T
        p = rows.pick(pm.Beta("p", alpha, beta, dims=rows.dims()))
        if trials is None:
            rows.observe(pm.Bernoulli, "y", successes, p=p)
        else:
            rows.observe(pm.Binomial, "y", successes, n=trials.astype(np.int64), p=p)
    return result

"""A proportion in each of G groups.

    p ~ Beta(alpha, beta),   successes ~ Binomial(trials, p)

NUTS sees the rows only through each group's totals, and moves on the log-odds, where the prior's density is
p^alpha (1 - p)^beta / B(alpha, beta).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import betaln, expit

from bayeszoo.core.counts import Counts, Dirichlet
from bayeszoo.core.records import Array, Draws
from bayeszoo.models.nuts import Target
from bayeszoo.models.rows import Rows


def _declare(alpha: Any, beta: Any, successes: Any, failures: Any, log_beta: Any, constant: Any) -> None:
    # pm.Beta works on p itself, which rounds to 1 at log-odds of 37 and so cuts off a small beta's tail.
    log_odds = pm.Flat("log_odds", shape=alpha.shape)
    log_p, log_q = -pt.softplus(-log_odds), -pt.softplus(log_odds)
    pm.Potential("prior", pt.sum(alpha * log_p + beta * log_q) - log_beta)
    pm.Potential("likelihood", pt.sum(successes * log_p + failures * log_q) + constant)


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
            "log_beta": np.array(betaln(alpha, beta).sum()),
            "constant": np.array(data.log_constant),
        },
        {"log_odds": (np.log(heavier[:, 0] / heavier[:, 1]), np.sqrt(np.sum(1 / heavier, axis=1)))},
        lambda free: finish(free["log_odds"]),
        tails={"log_odds": ((successes == 0) / alpha, (failures == 0) / beta)},
    )


def target(prior: Dirichlet, data: Counts) -> Target:
    """The model on each group's successes and failures, (G, 2)."""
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

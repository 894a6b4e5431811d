"""A rate of events in each of G groups.

    rate ~ Gamma(shape, rate),   count ~ Poisson(rate * exposure)

NUTS sees the rows only through each group's totals, and samples the logarithm of the rate's ratio to a
rough guess. Both densities leave their constants to one number.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import gammaln

from bayeszoo.core.counts import Events, Gamma
from bayeszoo.core.records import Array
from bayeszoo.models.nuts import Target
from bayeszoo.models.rows import Rows


def _declare(shape: Any, rate: Any, count: Any, expected: Any, constant: Any) -> None:
    log_multiple = pm.Flat("log_multiple", shape=shape.shape)
    # Measured from the guess, both terms stay small even for 1e15 events, so rounding cannot roughen them.
    # `excess` is multiple - 1; PyTensor would rewrite expm1 into that very subtraction.
    half = pt.maximum(log_multiple / 2, -300)
    excess = 2 * pt.sinh(half) * pt.exp(half)
    # pm.Gamma works on the multiple itself, which underflows in the tail of a small shape.
    pm.Potential("prior", pt.sum(shape * log_multiple - rate * excess))
    pm.Potential("likelihood", constant + pt.sum(count * log_multiple - expected * excess))


def target(prior: Gamma, data: Events, name: str = "rate") -> Target:
    """The arrays may have any one shape, which the variable takes."""
    # The guess is the data's own rate, or the prior's where that is the heavier of the two.
    heavier = data.exposure >= prior.rate
    events = np.where(heavier, data.count, prior.shape) + 0.5
    guess = events / np.where(heavier, data.exposure, prior.rate)
    expected = guess * data.exposure
    arrays = {"shape": prior.shape, "rate": prior.rate * guess, "count": data.count, "expected": expected}
    constant = data.log_constant + np.sum(data.count * np.log(guess) - expected)
    constant += np.sum(prior.shape * np.log(arrays["rate"]) - arrays["rate"] - gammaln(prior.shape))
    return Target(
        _declare,
        {key: np.broadcast_to(value, guess.shape).ravel() for key, value in arrays.items()}
        | {"constant": np.array(constant)},
        {"log_multiple": (np.zeros(guess.size), events.ravel() ** -0.5)},
        lambda free: {
            name: guess * np.exp(free["log_multiple"]).reshape(free["log_multiple"].shape[:2] + guess.shape)
        },
        tails={"log_multiple": (np.ravel((data.count == 0) / prior.shape), np.zeros(guess.size))},
    )


def model(prior: Gamma, count: Array, exposure: Array, rows: Rows) -> pm.Model:
    """The row-by-row model."""
    with rows.model() as result:
        rate = pm.Gamma("rate", rows.per_group(prior.shape), rows.per_group(prior.rate), dims=rows.dims())
        rows.observe(pm.Poisson, "y", count, mu=rows.pick(rate) * exposure)
    return result

"""Partial pooling of proportions or rates: the hierarchical model of `core.pooling`.

`model` declares it row by row. There the groups and their spread form a funnel, in which NUTS diverges and
crawls. So `sample` collapses it: NUTS draws the population's mean and spread with the groups integrated out, and
each draw is completed by the groups' conditionals, as in a collapsed Gibbs sampler.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.core.pooling import FARTHEST, MEAN, SPREAD, Guide, Hyperprior, Totals
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.trace import Sampling, Trace
from bayeszoo.models import nuts
from bayeszoo.models.rows import Rows


def _stirling(x: Any) -> Any:
    """ln Gamma(x) less x ln x - x + ln(2 pi) / 2."""
    small, large = pt.minimum(x, 30), pt.maximum(x, 30)
    exact = pt.gammaln(small) - small * pt.log(small) + small - np.log(2 * np.pi) / 2
    return pt.switch(x < 30, exact, (1 - 1 / (30 * large * large)) / (12 * large) - pt.log(large) / 2)


def _log_ratio(amount: Any, gap: Any) -> Any:
    return amount * pt.log1p(pt.maximum(gap / pt.switch(amount > 0, amount, 1), -1 + 1e-15))


def _declare(
    numbers: Any,
    guide: Any,
    events: Any,
    rest: Any,
    times: Any,
    failures: Any,
    which: Any,
    steps: Any,
    power: Any,
) -> None:
    bounded, mean_a, mean_b, scale, unit, constant = (numbers[k] for k in range(6))
    free = pm.Flat("free", shape=2)
    # The spread may change sign, which changes nothing, so there is no boundary at 0 to run into. The location is
    # measured from a weighted mean in units of that mean's error, which shrinks with the spread.
    spread = unit * pt.sinh(free[0])
    odds, variance = Guide(guide[0], guide[1], guide[2], bounded).odds(spread)
    location = pt.log(odds) + pt.sqrt(variance) * free[1]
    pm.Potential("jacobian", pt.log(unit * pt.cosh(free[0])) + pt.log(variance) / 2)

    odds = pt.exp(pt.clip(location, -FARTHEST, FARTHEST))
    decay = pt.switch(bounded, (mean_a + mean_b) * pt.softplus(location), mean_b * odds)
    pm.Potential("prior", mean_a * location - decay - (spread / scale) ** 2 / 2)

    # pm.BetaBinomial and pm.NegativeBinomial subtract log-gamma functions, which leaves only noise at a small
    # spread or a large count. This is the same density with the large terms cancelled by hand.
    a, b = (1 + bounded * odds) / spread**2, (bounded + 1 / odds) / spread**2
    gap = (events * b - a * rest) / (b + rest + bounded * (a + events))
    ratios = pt.sum(times * (_log_ratio(a, gap) + _log_ratio(events, -gap)))
    has_failures = slice(failures.shape[0])
    ratios += pt.sum(
        times[has_failures] * (_log_ratio(b, -gap[has_failures]) + _log_ratio(failures, gap[has_failures]))
    )
    start = pt.neq(which, 1) * a + pt.neq(which, 0) * b
    pm.Potential("likelihood", constant + ratios + pt.sum(power * _stirling(start + steps)))


def target(prior: Hyperprior, data: Totals) -> nuts.Target:
    """The collapsed model. It finishes with the population's location and spread."""
    guide, (events, rest, times), (which, steps, power) = Guide.of(prior, data), data.distinct, data.rises
    # About the least spread that the data could tell from none.
    unit = min(float(guide.odds(np.zeros(()))[1] ** 0.5 * max(times.sum(), 1) ** 0.25), prior.spread_scale, 1)
    constant = prior.log_constant + data.best_log_likelihood
    # Each rise divides by Gamma(start), which is one more factor with no steps.
    divisors = -np.bincount(which, power, 3)

    def finish(free: Draws) -> Draws:
        spread = unit * np.sinh(np.abs(free["free"][..., 0]))
        odds, variance = guide.odds(spread)
        return {"location": np.log(odds) + np.sqrt(variance) * free["free"][..., 1], SPREAD: spread}

    lower, upper = (not events.any()) / prior.a, (prior.bounded and not rest.any()) / prior.b
    return nuts.Target(
        _declare,
        {
            "numbers": np.array([prior.bounded, prior.a, prior.b, prior.spread_scale, unit, constant]),
            "guide": np.array([guide.information, guide.events, guide.rest]),
            "events": events,
            "rest": rest,
            "times": times,
            "failures": rest if prior.bounded else np.empty(0),
            "which": np.r_[which, 0, 1, 2].astype(float),
            "steps": np.r_[steps, 0, 0, 0],
            "power": np.r_[power, divisors],
        },
        {"free": (np.array([np.arcsinh(min(prior.spread_scale, 0.5) / unit), 0]), np.array([0.3, 1]))},
        finish,
        tails={"free": (np.array([0, lower]), np.array([0, upper]))},
    )


def sample(prior: Hyperprior, data: Totals, sampling: Sampling) -> Trace:
    """Joint draws of the groups and of their population's mean and spread."""
    replace(sampling, tune=0).require_room(len(data.events) + 2)
    trace = nuts.sample(target(prior, data), sampling)
    location, spread = trace.draws["location"].ravel(), trace.draws[SPREAD].ravel()
    draws = prior.complete(location, spread, data.events, data.rest, np.random.default_rng(sampling.seed))
    return replace(trace, draws={k: v.reshape(sampling.chains, -1, *v.shape[1:]) for k, v in draws.items()})


def model(prior: Hyperprior, y: Array, sizes: Array, rows: Rows) -> pm.Model:
    """The row-by-row hierarchical model."""
    with rows.model() as result:
        mean = (pm.Beta if prior.bounded else pm.Gamma)(MEAN, prior.a, prior.b)
        precision = pm.HalfNormal(SPREAD, prior.spread_scale) ** -2
        if prior.bounded:
            p = pm.Beta("p", precision / (1 - mean), precision / mean, dims="group")
            rows.observe(pm.Binomial, "y", y, n=sizes.astype(np.int64), p=rows.pick(p))
        else:
            rate = pm.Gamma("rate", precision, precision / mean, dims="group")
            rows.observe(pm.Poisson, "y", y, mu=rows.pick(rate) * sizes)
    return result

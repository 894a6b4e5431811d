"""The compiled steps of EM: the M-step, the prior's share of the objective, and two ways to go faster."""

import math

import numpy as np

from bayeszoo.core.arithmetic import kernel
from bayeszoo.core.mixture.conjugate import Hyper, update
from bayeszoo.core.mixture.sweep import SOFT, Components, Tally, sweep
from bayeszoo.core.records import Array

# An sd this small beside its mean is rounding error: the component sits on one value.
_COLLAPSED = 1e-14
#: A short run only has to rank its start, so it stops at this gain per row.
SHORT_TOL = 1e-4


@kernel
def maximise(tally: Tally, prior: Hyper) -> Components:
    """The joint mode given the responsibilities. A collapse shows as NaN in `log_prior`."""
    mean, nu, factor = update(tally, prior)
    size, columns, width = factor.shape
    weight, total = np.empty(size), 0.0
    for k in range(size):
        weight[k] = tally.count[k] + (prior.concentration[k] - 1)
        total += weight[k]
        multiple = math.sqrt(nu[k] + prior.peak)
        for i in range(columns):
            for j in range(width):
                factor[k, i, j] *= multiple
    for k in range(size):
        weight[k] /= total
    return Components(weight, mean, factor)


@kernel
def log_prior(components: Components, prior: Hyper) -> float:
    """ln of the prior density of weight, mu and cov, up to a constant; NaN if they are not valid."""
    weight, mean, factor = components
    size, columns, width = factor.shape
    # A block that components or columns share is counted once.
    share = 1 / ((size if prior.tied else 1) * (columns if prior.spherical else 1))
    result = 0.0
    for k in range(size):
        if not weight[k] >= 0:
            return math.nan
        if prior.concentration[k] != 1:
            result += (prior.concentration[k] - 1) * math.log(weight[k])
        for i in range(columns):
            pivot = factor[k, i, min(i, width - 1)]
            if not (0 < pivot < math.inf and (prior.kappa > 0 or pivot * abs(mean[k, i]) * _COLLAPSED < 1)):
                return math.nan
            offset = spread = 0.0
            for a in range(min(i + 1, width)):
                j = a if width > 1 else i
                offset += factor[k, i, a] * (mean[k, j] - prior.mean[j])
                for b in range(min(i + 1, width)):
                    spread += factor[k, i, a] * prior.scale[j, b] * factor[k, i, b]
            result += share * ((prior.nu + prior.peak) * math.log(pivot) - spread / 2)
            result -= prior.kappa * offset**2 / 2
    return result


@kernel
def short_run(
    values: Array, weights: Array, gaps: Array | None, components: Components, prior: Hyper, steps: int
) -> tuple[Components, Tally]:
    """At most `steps` iterations, without returning to Python between them."""
    before = -math.inf
    while True:
        tally = sweep(
            values, weights, gaps, np.int64(0), len(values), components, np.int64(SOFT), np.empty((0, 0))
        )
        total = 0.0
        for count in tally.count:
            total += count
        if steps == 0 or abs(tally.log_likelihood - before) < SHORT_TOL * total:
            return components, tally
        before, steps = tally.log_likelihood, steps - 1
        components = maximise(tally, prior)
        if math.isnan(log_prior(components, prior)):
            return components, Tally(math.nan, tally.origin, tally.count, tally.first, tally.second)


@kernel
def extrapolate(
    start: Components, once: Components, twice: Components, longest: float
) -> tuple[Components, float]:
    """Where two EM steps are heading, and the stride taken (SQUAREM; Varadhan and Roland 2008).

    Lengths are measured in each component's own sds, so that units play no part.
    """
    size, columns, width = start.factor.shape
    speed = bend = 0.0
    for k in range(size):
        for i in range(columns):
            unit = start.factor[k, i, min(i, width - 1)]
            a, b, c = start.mean[k, i], once.mean[k, i], twice.mean[k, i]
            speed += start.weight[k] * (unit * (b - a)) ** 2
            bend += start.weight[k] * (unit * (c - b - (b - a))) ** 2
            b, c = once.factor[k, i, min(i, width - 1)] / unit, twice.factor[k, i, min(i, width - 1)] / unit
            speed += start.weight[k] * (b - 1) ** 2
            bend += start.weight[k] * (c - 2 * b + 1) ** 2
    stride = min(max(math.sqrt(speed / bend), 1.0), longest) if bend > 0 else 1.0

    def ahead(a: float, b: float, c: float) -> float:
        return a + 2 * stride * (b - a) + stride**2 * (c - b - (b - a))

    weight, mean, factor = np.empty(size), np.empty((size, columns)), np.empty((size, columns, width))
    for k in range(size):
        weight[k] = ahead(start.weight[k], once.weight[k], twice.weight[k])
        for i in range(columns):
            mean[k, i] = ahead(start.mean[k, i], once.mean[k, i], twice.mean[k, i])
            for j in range(width):
                factor[k, i, j] = ahead(start.factor[k, i, j], once.factor[k, i, j], twice.factor[k, i, j])
    return Components(weight, mean, factor), stride

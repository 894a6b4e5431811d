"""Sufficient statistics and priors of the models for counts: proportions, shares and rates."""

import math
from typing import ClassVar

import numpy as np
from numba import njit
from scipy.special import betaln, gammaln

from bayeszoo.core.records import Array, read_only, record

_LOG_FACTORIALS = gammaln(np.arange(1.0, 4097.0))


def log_factorial(counts: Array) -> Array:
    """ln n! for whole numbers. Looking up small ones is ten times faster than computing them."""
    if counts.max(initial=0) < len(_LOG_FACTORIALS):
        return _LOG_FACTORIALS[counts.astype(np.intp)]
    return gammaln(counts + 1)


def log_rising(start: Array, steps: Array) -> Array:
    """ln Gamma(start + steps) / Gamma(start). Through betaln it keeps its digits when start is huge."""
    safe = np.where(steps > 0, steps, 1.0)
    return np.where(steps > 0, gammaln(safe) - betaln(start, safe), 0.0)


def log_orderings(table: Array) -> Array:
    """The log multinomial coefficient of each row of counts (n, K)."""
    return log_factorial(table.sum(axis=1)) - log_factorial(table).sum(axis=1)


def _totals(values: Array, group: Array, groups: int) -> Array:
    return values.sum(keepdims=True) if groups == 1 else np.bincount(group, values, groups).astype(float)


@record("counts.categories")
class Counts:
    """How often each of K categories occurred in each of G groups, (G, K).

    `log_constant` is the part of the log-likelihood without parameters: the rows' multinomial coefficients.
    """

    counts: Array
    log_constant: float = 0.0

    axes: ClassVar = {"counts": ("group", "category")}

    def merge(self, other: "Counts") -> "Counts":
        return Counts(self.counts + other.counts, self.log_constant + other.log_constant)


def count_labels(category: Array, categories: int, group: Array, groups: int, weight: Array) -> Counts:
    """From one category number a row."""
    cells = _totals(weight, group * categories + category, groups * categories)
    return Counts(cells.reshape(groups, categories))


def count_table(table: Array, group: Array, groups: int, weight: Array) -> Counts:
    """From rows of counts (n, K)."""
    cells = [_totals(weight * column, group, groups) for column in table.T]
    return Counts(np.stack(cells, axis=1), float(np.sum(weight * log_orderings(table))))


@record("counts.dirichlet")
class Dirichlet:
    """Dirichlet distributions, one for each row of `concentration` (..., K). K = 2 is Beta(alpha, beta)."""

    concentration: Array


@record("counts.events")
class Events:
    """The total count and exposure of each group, (G,), and the log-likelihood's part without parameters."""

    count: Array
    exposure: Array
    log_constant: float = 0.0

    axes: ClassVar = {"count": ("group",), "exposure": ("group",)}

    def merge(self, other: "Events") -> "Events":
        return Events(
            self.count + other.count, self.exposure + other.exposure, self.log_constant + other.log_constant
        )


@njit(cache=True, nogil=True)
def _add_events(
    count: Array, exposure: Array, logs: Array, group: Array, weight: Array, totals: Array
) -> float:
    constant = 0.0
    for i in range(len(count)):
        y, g = count[i], np.uintp(group[i])
        totals[g, 0] += weight[i] * y
        totals[g, 1] += weight[i] * exposure[i]
        factorial = _LOG_FACTORIALS[np.uintp(y)] if y < len(_LOG_FACTORIALS) else math.lgamma(y + 1)
        constant += weight[i] * (y * max(logs[i], -1e300) - factorial)
    return constant


def count_events(count: Array, exposure: Array, group: Array, groups: int, weight: Array) -> Events:
    """From a count and an exposure a row. A row without exposure must have no events."""
    with np.errstate(divide="ignore"):
        logs = np.log(exposure)  # NumPy takes several at once, and a kernel does not.
    totals = np.zeros((groups, 2))
    constant = _add_events(*map(read_only, (count, exposure, logs, group, weight)), totals)
    return Events(totals[:, 0].copy(), totals[:, 1].copy(), constant)


@record("counts.gamma")
class Gamma:
    """Gamma distributions with mean shape / rate, one for each element."""

    shape: Array
    rate: Array


def default_rate(events: Events, shape: Array) -> Array:
    """The Gamma rate that puts the prior mean at ten times the highest (count + 1) / exposure of any group.

    It is in the exposure's unit, and for shape 1 adds at most a tenth of one event's worth of exposure to any
    group. Without any exposure the prior mean is 1.
    """
    seen = events.exposure > 0
    return shape / (10 * np.max((events.count[seen] + 1) / events.exposure[seen]) if seen.any() else 1.0)

"""Sufficient statistics and priors of the models for counts: proportions, shares and rates."""

import math
from typing import ClassVar

import numpy as np
from numba import njit
from scipy.special import betaln, gammaln

from bayeszoo.core.records import Array, read_only, record

_LOG_FACTORIALS = gammaln(np.arange(1.0, 4097.0))


@njit(cache=True, nogil=True)
def _look_up(table: Array, places: Array, found: Array) -> None:
    for i in range(len(places)):
        found[i] = table[places[i]]


def look_up(table: Array, places: Array) -> Array:
    """`table[places]` for places that are known to be in range. On a long column a kernel is three times as fast."""
    if places.ndim > 1 or len(places) < 2**17:
        return table[places]
    _look_up(read_only(table), read_only(places), found := np.empty(len(places), table.dtype))
    return found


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


@njit(cache=True, nogil=True)
def _add_up(values: Array, group: Array, found: Array) -> None:
    for i in range(len(values)):
        found[np.uintp(group[i])] += values[i]


def totals_of(values: Array, group: Array, groups: int) -> Array:
    """The sum (G,) of each group's values. `np.bincount` takes twice as long, and holds up other threads."""
    if groups == 1:
        return values.sum(keepdims=True)
    _add_up(
        read_only(np.asarray(values, float)), read_only(np.asarray(group, np.intp)), found := np.zeros(groups)
    )
    return found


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
    cells = totals_of(weight, group * categories + category, groups * categories)
    return Counts(cells.reshape(groups, categories))


def count_table(table: Array, group: Array, groups: int, weight: Array) -> Counts:
    """From rows of counts (n, K)."""
    cells = [totals_of(weight * column, group, groups) for column in table.T]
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

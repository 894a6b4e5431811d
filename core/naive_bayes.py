"""Statistics and the default prior of columns that are independent within a class, each with its own gaps.

A real column in a class is a group of `core.gaussian` with one column, so K classes and D columns make K D
groups, class by class.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from scipy.special import gammaln

from bayeszoo.core import gaussian
from bayeszoo.core.counts import Counts, Events, log_factorial
from bayeszoo.core.gaussian import GaussianPrior, Moments
from bayeszoo.core.gaussian.rows import members
from bayeszoo.core.records import Array, read_only
from bayeszoo.core.supervised import Extremes
from bayeszoo.core.threads import thread_map


def cell_moments(numbers: Array, label: Array, classes: int, weight: Array) -> Moments:
    """The moments of each class and column, skipping gaps."""
    columns, gaps = numbers.shape[1], np.isnan(numbers)
    if not numbers.size:
        return Moments(np.zeros(classes * columns), *np.zeros((2, classes * columns, 1)))
    if gaps.any():
        cell = (label[:, None] * columns + np.arange(columns)).ravel()
        filled, weights = np.where(gaps, 0.0, numbers).reshape(-1, 1), (~gaps * weight[:, None]).ravel()
        return gaussian.statistics(filled, cell, classes * columns, weights, full=False)
    whole = gaussian.statistics(numbers, label, classes, weight, full=False)
    return Moments(np.repeat(whole.count, columns), whole.mean.reshape(-1, 1), whole.scatter.reshape(-1, 1))


def choose_columns(cells: Moments, classes: int, columns: Array) -> Moments:
    """The moments of the given columns only."""
    chosen = np.arange(len(cells.count)).reshape(classes, len(cells.count) // classes)[:, columns].ravel()
    return Moments(cells.count[chosen], cells.mean[chosen], cells.scatter[chosen])


def column_priors(
    cells: Moments, classes: int, prior: Callable[[Moments, str], GaussianPrior]
) -> GaussianPrior:
    """One of `core.gaussian`'s priors for each column by itself."""
    columns = range(len(cells.count) // classes)
    priors = [prior(choose_columns(cells, classes, np.array([j])), "diag") for j in columns]
    mean, kappa, nu, scale = (
        np.stack([getattr(prior, name) for prior in priors], axis=1).ravel()
        for name in ("mean", "kappa", "nu", "scale")
    )
    return GaussianPrior("diag", mean[:, None], kappa, nu, scale[:, None])


def share_high(numbers: Array, extremes: Extremes) -> Array:
    """Place numbers (..., D) between their column's low value, 0, and its high one, 1. Gaps stay NaN.

    Where a column had one value, any other counts as high.
    """
    span, above = extremes.high - extremes.low, numbers - extremes.low
    single = ~(span > 0)
    above[..., single] = np.sign(np.abs(above[..., single]))
    above /= np.where(single, 1.0, span)
    return np.clip(above, 0, 1, out=above)


def binary_counts(cells: Moments, classes: int, extremes: Extremes) -> Counts:
    """The counts (K, D, 2) of the low and the high value, which the moments of two-valued columns determine."""
    count = cells.count.reshape(classes, len(extremes.low))
    high = np.where(count > 0, count * share_high(cells.mean.reshape(count.shape), extremes), 0.0)
    return Counts(np.stack([count - high, high], axis=-1))


def log_binaries(log_p: Array, high: Array) -> Array:
    """The log-likelihood (..., n) of rows (n, D) from `share_high`, under log shares (..., D, 2)."""
    gaps = np.isnan(high)
    low, odds = log_p[..., 0], log_p[..., 1] - log_p[..., 0]
    if gaps.any():
        return low @ ~gaps.T + odds @ np.where(gaps, 0.0, high).T
    return low.sum(axis=-1, keepdims=True) + odds @ high.T


def events(counts: Array, label: Array, classes: int, weight: Array) -> Events:
    """The total (K, Q) of each count column, and the number of rows that gave one."""
    total, exposure = np.zeros((2, classes, counts.shape[1]))
    constant = 0.0
    for j, column in enumerate(counts.T):
        seen, filled = weight * ~np.isnan(column), np.nan_to_num(column)
        total[:, j], exposure[:, j] = (np.bincount(label, w, classes) for w in (seen * filled, seen))
        constant -= float(seen @ log_factorial(filled))
    return Events(total, exposure, constant)


_LOG_FACTORIALS = gammaln(np.arange(1.0, 257.0))


@njit(cache=True, nogil=True)
def _log_ordering(amounts: Array) -> float:
    length, repeats = 0.0, 0.0
    for amount in amounts:
        small = amount < len(_LOG_FACTORIALS) and amount == int(amount)
        repeats += _LOG_FACTORIALS[np.uintp(amount)] if small else math.lgamma(amount + 1)
        length += amount
    return math.lgamma(length + 1) - repeats


@njit(cache=True, nogil=True)
def _orderings(starts: Array, amounts: Array, result: Array) -> None:
    for i in range(len(result)):
        result[i] = _log_ordering(amounts[starts[i] : starts[i + 1]])


def log_orderings(words: Any) -> Array:
    """The log multinomial coefficient of each row of a sparse array."""
    result = np.empty(words.shape[0])
    _orderings(read_only(words.indptr), read_only(words.data), result)
    return result


@njit(cache=True, nogil=True)
def _count_words(
    starts: Array, word: Array, amounts: Array, weight: Array, rows: Array, totals: Array
) -> float:
    constant = 0.0
    for i in rows:
        own, own_amounts, times = (
            word[starts[i] : starts[i + 1]],
            amounts[starts[i] : starts[i + 1]],
            weight[i],
        )
        for entry in range(len(own)):
            totals[np.uintp(own[entry])] += times * own_amounts[entry]
        constant += times * _log_ordering(own_amounts)
    return constant


def word_counts(words: Any, label: Array, classes: int, weight: Array) -> Counts:
    """How often each class used each word, (K, V), from a sparse array (n, V) or None."""
    if words is None:
        return Counts(np.zeros((classes, 0)))
    totals = np.zeros((classes, words.shape[1]))
    arrays = [read_only(array) for array in (words.indptr, words.indices, words.data, weight)]
    constants = thread_map(lambda group: _count_words(*arrays, group[1], totals[group[0]]), members(label))
    return Counts(totals, float(sum(constants)))

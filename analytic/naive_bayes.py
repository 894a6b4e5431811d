"""Naive Bayes in closed form.

    y ~ Categorical(class_p), and given y the columns are independent:
    a level ~ Categorical(p[y]),   a count ~ Poisson(rate[y]),   a real ~ Normal(mu[y], cov[y]),
    a bag of words ~ Multinomial(length, word_p[y])

Every factor has its conjugate prior, and `analytic.supervised` updates them one by one. P(y = k | x, data) is
proportional to E[class_p[k]] times the product over columns of P(x_j | class k, data): the posterior mean
share for a level, a negative binomial for a count, a Student-t for a real, and a Dirichlet-multinomial for the
words. Each factor sums to one over x_j, so marginalising out a gap just leaves its factor out.

The functions here give those log factors, shaped (K, n).
"""

import math
from typing import Any

import numpy as np
from numba import njit
from scipy.special import betaln

from bayeszoo.analytic import gamma_poisson
from bayeszoo.analytic.gaussian import Predictive
from bayeszoo.core.arithmetic import kernel, log_positive
from bayeszoo.core.counts import Gamma, log_rising
from bayeszoo.core.records import Array, read_only

_TILE = 256
_QUEUE, _LONG_RUN = 1024, 64


@kernel
def _student(
    X: Array, location: Array, precision: Array, power: Array, constant: Array, scores: Array
) -> None:
    column, total = np.empty(_TILE), np.empty((len(scores), _TILE))
    for start in range(0, len(X), _TILE):
        width = min(_TILE, len(X) - start)
        for k in range(len(scores)):
            for i in range(width):
                total[k, i] = 0.0
        for j in range(X.shape[1]):
            for i in range(width):
                column[i] = X[start + i, j]
            for k in range(len(scores)):
                centre, scale, slope, base = location[k, j], precision[k, j], power[k, j], constant[k, j]
                for i in range(width):
                    gap = (column[i] - centre) * scale
                    term = base - slope * log_positive(1.0 + gap * gap)
                    total[k, i] += term if gap == gap else 0.0
        for k in range(len(scores)):
            for i in range(width):
                scores[k, start + i] = total[k, i]


def log_reals(cells: Predictive, X: Array) -> Array:
    """For rows (n, D), from the predictive of K D groups with one column."""
    freedom, location, scale = (
        a.reshape(-1, X.shape[1]) for a in (cells.freedom, cells.location, cells.root)
    )
    width, scores = scale * np.sqrt(freedom), np.empty((len(freedom), len(X)))
    constant = -betaln(freedom / 2, 0.5) - np.log(width)
    _student(read_only(X), read_only(location), 1 / width, (freedom + 1) / 2, constant, scores)
    return scores


def log_counts(posterior: Gamma, counts: Array) -> Array:
    """For rows (n, Q), from the posterior (K, Q) of the rates."""
    classes = np.arange(len(posterior.shape))[:, None]
    scores = np.zeros((len(classes), len(counts)))
    for j, column in enumerate(counts.T):
        values, which = np.unique(column, return_inverse=True)
        rates = Gamma(posterior.shape[:, j], posterior.rate[:, j])
        table = gamma_poisson.log_predictive(rates, np.nan_to_num(values), np.ones(1), classes)
        scores += np.where(np.isnan(values), 0.0, table)[:, which]
    return scores


@njit(inline="always")
def _multiply_four(table: Array, line: Array, step: Array, at: int, product: Array) -> None:
    a, b, c, d = line[at], line[at + 1], line[at + 2], line[at + 3]
    p, q, r, s = step[at], step[at + 1], step[at + 2], step[at + 3]
    for k in range(len(product)):
        product[k] = (table[a, k] + p) * (table[b, k] + q) * (table[c, k] + r) * (table[d, k] + s)


@kernel
def _rising(starts: Array, word: Array, amounts: Array, table: Array, scores: Array, lengths: Array) -> None:
    """Adds ln a (a + 1) ... (a + amount - 1) for each word, where a is its line of the table (V + 1, K).

    Factors queue up as (line, step) and are multiplied eight at a time, which saves most logarithms and stays
    far inside the float range. The table's last line is ones, to fill the queue up.
    """
    classes, ones = table.shape[1], len(table) - 1
    line, step = np.empty(_QUEUE + 2 * _LONG_RUN, np.uintp), np.empty(_QUEUE + 2 * _LONG_RUN)
    first, second = np.empty(classes), np.empty(classes)
    for i in range(len(scores)):
        own, own_amounts, score = (
            word[starts[i] : starts[i + 1]],
            amounts[starts[i] : starts[i + 1]],
            scores[i],
        )
        entry, length = 0, 0.0
        while entry < len(own):
            queued = 0
            while entry < len(own) and queued < _QUEUE:
                w, amount = np.uintp(own[np.uintp(entry)]), own_amounts[np.uintp(entry)]
                entry, length, whole = entry + 1, length + amount, int(amount)
                # Writing four steps whether or not they are needed avoids a branch that cannot be predicted.
                for s in range(4):
                    line[np.uintp(queued + s)], step[np.uintp(queued + s)] = w, s
                if whole > 4 or amount > whole:
                    for k in range(classes if amount > whole else 0):
                        score[k] += (amount - whole) * log_positive(table[w, k] + whole)
                    if whole > _LONG_RUN:
                        for k in range(classes):
                            score[k] += math.lgamma(table[w, k] + whole) - math.lgamma(table[w, k])
                        whole = 0
                    for s in range(4, whole):
                        line[queued + s], step[queued + s] = w, s
                queued += whole
            for s in range(8):
                line[queued + s], step[queued + s] = ones, 0.0
            for group in range(-(-queued // 8)):
                _multiply_four(table, line, step, 8 * group, first)
                _multiply_four(table, line, step, 8 * group + 4, second)
                for k in range(classes):
                    score[k] += log_positive(first[k] * second[k])
        lengths[i] = length


class WordPredictive:
    """The Dirichlet-multinomial, from the posterior concentration (K, V).

    Each word is drawn as from Polya's urn, given those before it. A fraction of a word, as tf-idf gives,
    counts as that power of its probability.
    """

    def __init__(self, concentration: Array) -> None:
        classes, words = concentration.shape
        self._total = concentration.sum(axis=1)[:, None]
        self._table = np.ones((words + 1, 4 * -(-classes // 4)))  # Whole vector registers.
        self._table[:-1, :classes] = concentration.T

    def log_sequences(self, words: Any) -> Array:
        """For a sparse array (n, V), without the multinomial coefficient, which all classes share."""
        scores, lengths = np.zeros((words.shape[0], self._table.shape[1])), np.empty(words.shape[0])
        _rising(*map(read_only, (words.indptr, words.indices, words.data)), self._table, scores, lengths)
        lengths, which = np.unique(lengths, return_inverse=True)
        whole = np.floor(lengths)
        totals = log_rising(self._total, whole) + (lengths - whole) * np.log(self._total + whole)
        return scores.T[: len(totals)] - totals[:, which]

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
from scipy.special import betaln

from bayeszoo.analytic import gamma_poisson
from bayeszoo.analytic.gaussian import Predictive
from bayeszoo.core.counts import Gamma, log_rising
from bayeszoo.core.mixture.arithmetic import kernel, log_positive
from bayeszoo.core.records import Array, read_only

_TILE = 256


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


@kernel
def _rising(starts: Array, word: Array, amounts: Array, table: Array, scores: Array) -> None:
    """Adds ln a (a + 1) ... (a + amount - 1) for each word, where a is its line of the table (V, K).

    Factors are multiplied eight at a time, which saves most logarithms and stays far inside the float range.
    """
    classes = table.shape[1]
    product = np.empty(classes)
    for i in range(len(scores)):
        pending = 0
        for k in range(classes):
            product[k] = 1.0
        for entry in range(starts[i], starts[i + 1]):
            line, whole = np.uintp(word[entry]), math.floor(amounts[entry])
            if whole > 64:
                for k in range(classes):
                    scores[i, k] += math.lgamma(table[line, k] + whole) - math.lgamma(table[line, k])
            else:
                for step in range(whole):
                    for k in range(classes):
                        product[k] *= table[line, k] + step
                    pending += 1
                    if pending == 8:
                        pending = 0
                        for k in range(classes):
                            scores[i, k] += log_positive(product[k])
                            product[k] = 1.0
            if amounts[entry] > whole:
                for k in range(classes):
                    scores[i, k] += (amounts[entry] - whole) * log_positive(table[line, k] + whole)
        for k in range(classes):
            scores[i, k] += log_positive(product[k])


class WordPredictive:
    """The Dirichlet-multinomial, from the posterior concentration (K, V).

    Each word is drawn as from Polya's urn, given those before it. A fraction of a word, as tf-idf gives,
    counts as that power of its probability.
    """

    def __init__(self, concentration: Array) -> None:
        self._table, self._total = np.ascontiguousarray(concentration.T), concentration.sum(axis=1)[:, None]

    def log_sequences(self, words: Any) -> Array:
        """For a sparse array (n, V), without the multinomial coefficient, which all classes share."""
        scores = np.zeros((words.shape[0], len(self._total)))
        _rising(*map(read_only, (words.indptr, words.indices, words.data)), self._table, scores)
        lengths, which = np.unique(words @ np.ones(words.shape[1]), return_inverse=True)
        whole = np.floor(lengths)
        totals = log_rising(self._total, whole) + (lengths - whole) * np.log(self._total + whole)
        return scores.T - totals[:, which]

"""The updates of variational EM. Tables over words are (V, K), so that a word's topics lie together."""

import math
from dataclasses import dataclass

import numba
import numpy as np
from numpy import uint64
from scipy import sparse
from scipy.special import digamma, gammaln, polygamma

from bayeszoo.core.lda.corpus import canonical, row_blocks
from bayeszoo.core.lda.lanes import WIDTH, doubled, lane_sum, load, prefetch, spread, store, zeros
from bayeszoo.core.lda.prior import HYPER_RATE
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks, thread_map

kernel = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "arcp"}, error_model="numpy")

# Weights are scaled so that a row's largest is 1, and kept above e^_FLOOR, so that no S_dw underflows.
_FLOOR = -230.0
_TINY = math.exp(_FLOOR)
_SMALLEST_PRIOR = 1e-5
_ENTRIES_AT_ONCE, _LOOK_AHEAD = 16, 4


@kernel
def _digamma(x: float) -> float:
    """Ten steps of psi(x) = psi(x + 1) - 1/x over one denominator, then the asymptotic series."""
    top, bottom = 0.0, 1.0
    if x < 10:
        for _ in range(10):
            top, bottom, x = top * x + bottom, bottom * x, x + 1
    r = 1 / (x * x)
    series = r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r * (1 / 240 - r * (1 / 132 - r * 691 / 32760)))))
    return math.log(x) - 0.5 / x - series - top / bottom


@kernel
def _empty_cells(prior: Array, psi_total: Array) -> Array:
    """For a count of zero (4, K): the log weight, the weight, ln Gamma(prior), and the largest such count.

    Most counts vanish beside the prior, and those need no special function of their own.
    """
    cells = np.empty((4, len(prior)))
    for k in range(len(prior)):
        cells[0, k] = _digamma(prior[k]) - psi_total[k]
        cells[1, k], cells[2, k], cells[3, k] = math.exp(cells[0, k]), math.lgamma(prior[k]), 1e-13 * prior[k]
    return cells


@kernel
def _weigh(
    counts: Array, prior: Array, psi_total: Array, empty: Array, bound: np.bool_, out: Array
) -> tuple[float, float]:
    """Set out = exp(psi(prior + counts) - psi_total - scale), and return the scale.

    With `bound`, also return the sum of ln Gamma(prior + n) - ln Gamma(prior) - n ln(unscaled weight).
    """
    scale, gain = -np.inf, 0.0
    for k in range(len(prior)):
        out[k] = empty[0, k]
        if abs(counts[k]) > empty[3, k]:
            out[k] = _digamma(prior[k] + counts[k]) - psi_total[k]
            if bound:
                gain += math.lgamma(prior[k] + counts[k]) - empty[2, k] - counts[k] * out[k]
        scale = max(scale, out[k])
    factor = math.exp(-max(scale, _FLOOR))
    for k in range(len(prior)):
        if out[k] == empty[0, k] and scale > _FLOOR:
            out[k] = max(empty[1, k] * factor, _TINY)
        else:
            out[k] = math.exp(max(out[k] - scale, _FLOOR))
    return scale, gain


@kernel
def _weigh_rows(counts: Array, prior: Array, psi_total: Array, out: Array, scales: Array) -> float:
    empty, total = _empty_cells(prior, psi_total), 0.0
    for row in range(len(out)):
        scales[row], gain = _weigh(counts[row], prior, psi_total, empty, np.bool_(True), out[row])
        total += gain
    return total


@kernel
def _share_out(
    columns: Array, counts: Array, first: int, stop: int, own: Array, other: Array, out: Array, ratios: Array
) -> None:
    """For the row with the entries first:stop, its expected tokens by topic, `out`, and each n / S, `ratios`.

    Both are float64, whatever the weights are.
    """
    padded, number = len(own), own.dtype.type
    for k in range(0, padded, WIDTH):
        store(out, k, spread(0.0))
    # A few entries at a time, so that their rows of `other` are still cached when they are added up.
    for start in range(first, stop, _ENTRIES_AT_ONCE):
        entries = range(start, min(start + _ENTRIES_AT_ONCE, stop))
        for j in entries:
            row, products = np.intp(columns[uint64(j)]) * padded, spread(number(0))
            ahead = np.intp(columns[uint64(min(j + _LOOK_AHEAD, len(columns) - 1))]) * padded
            for k in range(0, padded, WIDTH):
                products = products + load(own, k) * load(other, row + k)
                prefetch(other, ahead + k)
            ratios[uint64(j - first)] = number(counts[uint64(j)]) / lane_sum(products)
        for k in range(0, padded, WIDTH):
            total = load(out, k)
            for j in entries:
                weights = load(other, np.intp(columns[uint64(j)]) * padded + k)
                total = total + spread(ratios[uint64(j - first)]) * doubled(weights)
            store(out, k, total)
    for k in range(0, padded, WIDTH):
        store(out, k, load(out, k) * doubled(load(own, k)))


@kernel
def _expect_rows(
    starts: Array, columns: Array, counts: Array, own: Array, other: Array, with_logs: bool, out: Array
) -> float:
    ratios, new, logs = np.empty(len(other)), np.empty(own.shape[1]), 0.0
    for row in range(len(out)):
        first, stop = starts[row], starts[row + 1]
        _share_out(columns, counts, first, stop, own[row], other, new, ratios)
        for k in range(out.shape[1]):
            out[row, k] = new[k]
        for j in range((stop - first) * with_logs):
            logs += counts[first + j] * math.log(counts[first + j] / ratios[j])
    return logs


@kernel
def _settle_rows(
    starts: Array,
    columns: Array,
    counts: Array,
    words: Array,
    alpha: Array,
    rounds: int,
    tol: float,
    doc_counts: Array,
) -> None:
    topics, padded = len(alpha), words.shape[1]
    ratios, own, new, nothing = np.empty(len(words)), np.zeros(padded), np.empty(padded), np.zeros(topics)
    empty = _empty_cells(alpha, nothing)
    for row in range(len(doc_counts)):
        first, stop = starts[row], starts[row + 1]
        for _ in range(rounds):
            _weigh(doc_counts[row], alpha, nothing, empty, np.bool_(False), own)
            _share_out(columns, counts, first, stop, own, words, new, ratios)
            change = 0.0
            for k in range(topics):
                change += abs(new[k] - doc_counts[row, k])
                doc_counts[row, k] = new[k]
            if change < tol * topics:
                break


@dataclass(frozen=True, eq=False)
class Corpus:
    """The counts (D, V) and their transpose, so that threads can split either without sharing a sum."""

    by_document: sparse.csr_array
    by_word: sparse.csr_array

    @classmethod
    def of(cls, counts: sparse.csr_array) -> "Corpus":
        return cls(counts, canonical(counts.T))

    def __sizeof__(self) -> int:
        """Dask asks, to decide whether to move the corpus to a task or the task to the corpus."""
        return 2 * (self.by_word.data.nbytes + self.by_word.indices.nbytes)


@dataclass(frozen=True, eq=False)
class Weights:
    """A (D, padded) or B (V, padded), each row divided by exp(`scales`), and minus the KL divergence of that factor."""

    table: Array
    scales: Array
    bound: float


def weights(counts: Array, prior: Array, psi_total: Array) -> Weights:
    """exp(psi(prior + counts) - psi_total) by row; `bound` lacks the Dirichlets' normalising constants."""
    table, scales = zeros(len(counts), len(prior), float), np.empty(len(counts))
    gains = thread_map(
        lambda rows: _weigh_rows(counts[rows], prior, psi_total, table[rows], scales[rows]),
        blocks(len(counts), 2**15 // len(prior) + 1),
    )
    return Weights(table, scales, sum(gains))


def word_weights(word_counts: Array, beta: float) -> Weights:
    """B, from lambda - beta (V, K)."""
    strength = len(word_counts) * beta
    totals = strength + word_counts.sum(axis=0)
    raw = weights(word_counts, np.full(len(totals), beta), digamma(totals))
    return Weights(raw.table, raw.scales, raw.bound + np.sum(gammaln(strength) - gammaln(totals)))


def doc_weights(doc_counts: Array, alpha: Array) -> Weights:
    """A, from gamma - alpha (D, K)."""
    lengths = doc_counts.sum(axis=1)
    totals, raw = alpha.sum() + lengths, weights(doc_counts, alpha, np.zeros(len(alpha)))
    normalisers = np.sum(gammaln(alpha.sum()) - gammaln(totals) + lengths * digamma(totals))
    return Weights(raw.table, raw.scales - digamma(totals), raw.bound + normalisers)


def expected_counts(
    counts: sparse.csr_array, own: Array, other: Array, out: Array, with_logs: bool = False
) -> float:
    """Put each row's expected tokens by topic in `out` (rows, K), and return the sum of n ln S.

    Give the corpus with the padded (A, B) for the documents, or its transpose with (B, A) for the words.
    """

    def expect(rows: slice) -> float:
        starts = counts.indptr[rows.start : rows.stop + 1]
        return _expect_rows(starts, counts.indices, counts.data, own[rows], other, with_logs, out[rows])

    return sum(thread_map(expect, row_blocks(counts, own.shape[1])))


def settle_documents(
    counts: sparse.csr_array, words: Array, alpha: Array, start: Array, rounds: int, tol: float = 1e-3
) -> Array:
    """Iterate gamma - alpha (D, K) from `start`, given B, until a document's mean change is below `tol`."""
    out = start.copy()

    def settle(rows: slice) -> None:
        starts = counts.indptr[rows.start : rows.stop + 1]
        _settle_rows(starts, counts.indices, counts.data, words, alpha, rounds, tol, out[rows])

    thread_map(settle, row_blocks(counts, rounds * len(alpha)))
    return out


def log_mix_sums(doc_counts: Array, alpha: Array) -> Array:
    """The sum over documents of E[ln theta_d] (K,), which is all that the bound knows of them about alpha."""
    parts = blocks(len(doc_counts), 2**15 // len(alpha) + 1)
    sums = thread_map(lambda rows: digamma(doc_counts[rows] + alpha).sum(axis=0), parts)
    return np.sum(sums, axis=0) - digamma(doc_counts.sum(axis=1) + alpha.sum()).sum()


def best_prior(alpha: Array, log_sums: Array, documents: float) -> Array:
    """Raise the concave D (ln Gamma(sum alpha) - sum ln Gamma(alpha)) + alpha . (log_sums - HYPER_RATE).

    Newton's method; the Hessian is diagonal plus rank one. A step is halved until it gains.
    """

    def objective(a: Array) -> float:
        return documents * (gammaln(a.sum()) - gammaln(a).sum()) + a @ (log_sums - HYPER_RATE)

    if len(alpha) == 1:
        return alpha
    for _ in range(5):
        slope = digamma(alpha.sum()) - digamma(alpha) + (log_sums - HYPER_RATE) / documents
        curvature = polygamma(1, alpha)
        shared = np.sum(slope / curvature) / (1 / polygamma(1, alpha.sum()) - np.sum(1 / curvature))
        trials = (alpha + (slope + shared) / curvature / 2**halvings for halvings in range(20))
        level = objective(alpha)
        better = (a for a in (np.maximum(a, _SMALLEST_PRIOR) for a in trials) if objective(a) > level)
        alpha = next(better, alpha)
    return alpha

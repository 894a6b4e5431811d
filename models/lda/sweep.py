"""The kernels of the collapsed Gibbs sampler.

With topics and mixes integrated out, a token of word w in document d takes topic k with probability

    ∝ (n_dk + alpha_k) (n_wk + beta) / (n_k + V beta),       counting all other tokens.

Tokens are visited word by word: those of word w are `starts[w]:starts[w + 1]`. So only the current word's
counts n_wk exist at any time, and the one table in memory is n_dk. Its rows, and all vectors over topics,
are padded to a multiple of WIDTH with topics of zero weight. Indices are made unsigned, which spares
Numba's test for negative ones.
"""

import math

import numba
import numpy as np
from numpy import float32, uint64

from bayeszoo.core.lda.lanes import (
    WIDTH,
    bump,
    count_below,
    last,
    load,
    prefetch,
    running_sum,
    spread,
    store,
    where_equal,
)
from bayeszoo.core.records import Array

kernel = numba.njit(cache=True, nogil=True, error_model="numpy")

_GOLDEN = uint64(0x9E3779B97F4A7C15)
_LOOK_AHEAD = 4


@kernel
def _uniforms(counter: uint64) -> tuple[float32, float32]:
    """Two uniform numbers of 24 bits each, by SplitMix64, from a counter that advances by _GOLDEN."""
    bits = (counter ^ (counter >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    bits ^= bits >> uint64(31)
    high, low = np.int32(bits >> uint64(40)), np.int32(bits & uint64(0xFFFFFF))
    return (float32(high) + float32(0.5)) * float32(2.0**-24), float32(low) * float32(2.0**-24)


def lane_order(topics: int, padded: int) -> Array:
    """The topic at each place (padded + 1,) of the order in which `sweep` accumulates: lane after lane.

    Only rounding can land on padding or past the end; such a place stands for the topic before it.
    """
    order = np.append(np.arange(padded).reshape(-1, WIDTH).T, padded)
    places = np.maximum.accumulate(np.where(order < topics, np.arange(padded + 1), 0))
    return order[places].astype(np.uint16)


@kernel
def sweep(
    starts: Array,
    documents: Array,
    assigned: Array,
    doc_counts: Array,
    sizes: Array,
    alpha: Array,
    beta: float32,
    beta_total: float32,
    order: Array,
    scratch: Array,
    counter: uint64,
) -> None:
    """Redraw the topic of every token of a run of words, and keep the flat `doc_counts` and `sizes` in step.

    A draw has to wait for the one before it, and that wait would dominate. So each token is first drawn
    with its predecessor left out of the counts. Putting the predecessor back only adds weight to the one
    topic that it took, and the token moves there with that weight's share of the new total. The two
    stages together are exactly the conditional distribution.

    `factor` and `doc_counts` change only by whole vectors, because a vector read after a narrower write stalls
    until all earlier work is done. `scratch` is (3, padded).
    """
    padded = len(alpha)
    word_counts, factor, partial, labels = np.zeros(padded, np.int32), scratch[0], scratch[1], scratch[2]
    for k in range(padded):
        labels[k] = k
    for word in range(len(starts) - 1):
        first, stop = starts[word], starts[word + 1]
        if first == stop:
            continue
        for token in range(first, stop):
            word_counts[assigned[uint64(token)]] += 1
        for k in range(padded):
            factor[k] = (float32(word_counts[k]) + beta) / (float32(sizes[k]) + beta_total)
        # The predecessor's topic and row; and the topic last put back, whose new factor is not yet written.
        waiting, waiting_row, raised, after = np.uint16(0), np.intp(-1), float32(-1), float32(0)
        for token in range(first, stop):
            ahead = np.intp(documents[uint64(min(token + _LOOK_AHEAD, len(documents) - 1))]) * padded
            for k in range(0, padded, 2 * WIDTH):
                prefetch(doc_counts, ahead + k)
            row, old = np.intp(documents[uint64(token)]) * padded, assigned[uint64(token)]
            word_counts[old] -= 1
            sizes[old] -= 1
            bump(doc_counts, row + old, -1)
            lowered = (float32(word_counts[old]) + beta) / (float32(sizes[old]) + beta_total)

            counter += _GOLDEN
            pick, move = _uniforms(counter)
            lanes = spread(float32(0))
            for k in range(0, padded, WIDTH):
                factors = where_equal(load(labels, k), spread(raised), spread(after), load(factor, k))
                factors = where_equal(load(labels, k), spread(float32(old)), spread(lowered), factors)
                lanes = lanes + (load(doc_counts, row + k) + load(alpha, k)) * factors
                store(factor, k, factors)
                store(partial, k, lanes)
            running = running_sum(lanes)
            total = last(running)
            target, place = spread(total * pick) - (running - lanes), 0
            for k in range(0, padded, WIDTH):
                place += count_below(load(partial, k), target)
            new = order[uint64(place)]

            if waiting_row >= 0:
                in_document = float32(doc_counts[uint64(row + waiting)]) + alpha[waiting]
                word_counts[waiting] += 1
                sizes[waiting] += 1
                bump(doc_counts, waiting_row + waiting, 1)
                raised = float32(waiting)
                after = (float32(word_counts[waiting]) + beta) / (float32(sizes[waiting]) + beta_total)
                added = (in_document + float32(row == waiting_row)) * after - in_document * factor[waiting]
                new = waiting if move * (total + added) < added else new
            assigned[uint64(token)] = waiting = new
            waiting_row = row
        sizes[waiting] += 1
        bump(doc_counts, waiting_row + waiting, 1)
        for k in range(padded):
            word_counts[k] = 0


@kernel
def recount(
    starts: Array,
    documents: Array,
    assigned: Array,
    doc_counts: Array,
    alpha: Array,
    beta: float,
    counter: uint64,
    fresh: Array,
) -> float:
    """Add the tokens one by one to `doc_counts` (D, padded), for two by-products.

    Returns the log of the product of (alpha + n_dk)(beta + n_wk) over the tokens as they arrive, which is
    the numerator of P(words, topics). Also draws for each token whether it took its topic from the prior
    rather than from an earlier token of its document, and counts those that did in `fresh` (K,).
    """
    word_counts = np.zeros(len(alpha), np.int32)
    logs, product = 0.0, 1.0
    for word in range(len(starts) - 1):
        for token in range(starts[word], starts[word + 1]):
            document, k = documents[uint64(token)], assigned[uint64(token)]
            weight = alpha[k] + doc_counts[document, k]
            product *= weight * (beta + word_counts[k])
            doc_counts[document, k] += 1
            word_counts[k] += 1
            counter += _GOLDEN
            fresh[k] += _uniforms(counter)[1] * weight < alpha[k]
            if not 1e-200 < product < 1e200:
                logs, product = logs + math.log(product), 1.0
        for token in range(starts[word], starts[word + 1]):
            word_counts[assigned[uint64(token)]] = 0
    return logs + math.log(product)

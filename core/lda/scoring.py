"""Judge any table of topics on documents: their topic mixes, held-out perplexity and coherence."""

import numba
import numpy as np
from scipy import sparse

from bayeszoo.core.lda.corpus import canonical, row_blocks
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks, thread_map

_MAX_ROUNDS = 200
_SETTLED = 1e-4  # The share of a document's tokens that may still move between topics in a round.


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _settle(starts: Array, words: Array, counts: Array, word_topic: Array, prior: Array, out: Array) -> None:
    topics = len(prior)
    for document in range(len(out)):
        first, distinct = starts[document], starts[document + 1] - starts[document]
        shares = np.zeros((distinct, topics))
        total, before, weights = out[document], np.empty(topics), np.empty(topics)
        length = 0.0
        for k in range(topics):
            total[k] = before[k] = prior[k]
        for j in range(distinct):
            length += counts[first + j]
        for sweep in range(_MAX_ROUNDS):
            # The first round sees only the prior, so that the order of the words does not pick the start.
            seen = total if sweep else prior
            for j in range(distinct):
                row, share, norm = word_topic[words[first + j]], shares[j], 0.0
                for k in range(topics):
                    weights[k] = row[k] * max(seen[k] - share[k], prior[k])
                    norm += weights[k]
                scale, count = 1 / norm, float(counts[first + j])
                for k in range(topics):
                    total[k] += count * (weights[k] * scale - share[k])
                    share[k] = weights[k] * scale
            moved = 0.0
            for k in range(topics):
                moved += abs(total[k] - before[k])
                before[k] = total[k]
            if moved <= 2 * _SETTLED * length:
                break


def topic_mixes(counts: sparse.csr_array, word_topic: Array, prior: Array) -> Array:
    """The mean topic mix (D, K) of each document, given P(word | topic) as (V, K) and the prior (K,).

    Iterates P(topic of a token) ∝ P(word | topic) (prior + expected tokens of the rest of the document in
    that topic): the zero-order collapsed approximation (CVB0). It is exact up to one token, uses no random
    numbers, and treats each document alone.
    """
    word_topic, totals = np.ascontiguousarray(word_topic), np.empty((counts.shape[0], len(prior)))

    def settle(rows: slice) -> None:
        starts = counts.indptr[rows.start : rows.stop + 1]
        _settle(starts, counts.indices, counts.data, word_topic, prior, totals[rows])

    thread_map(settle, row_blocks(counts, 16 * len(prior)))
    totals /= totals.sum(axis=1, keepdims=True)
    return totals


def pair_probabilities(documents: Array, words: Array, doc_topic: Array, word_topic: Array) -> Array:
    """P(word | document) for each listed pair, from (D, K) and (V, K), without the whole (D, V) table."""
    parts = blocks(len(words), max(1, 2**16 // doc_topic.shape[1]))
    return np.concatenate(
        [np.einsum("nk,nk->n", doc_topic[documents[part]], word_topic[words[part]]) for part in parts]
    )


@numba.njit(cache=True, nogil=True)
def _first_half(starts: Array, words: Array, counts: Array, half: Array) -> None:
    for document in range(len(starts) - 1):
        left, state = 0, np.uint64(0)
        for j in range(starts[document], starts[document + 1]):
            left += counts[j]
            state = state * np.uint64(1000003) + np.uint64(words[j])
        wanted = left // 2
        for j in range(starts[document], starts[document + 1]):
            for _ in range(counts[j]):
                # Knuth's 64-bit congruential generator, whose top bits are the good ones.
                state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                taken = int((state >> np.uint64(11)) * 2.0**-53 * left < wanted)
                half[j] += taken
                wanted -= taken
                left -= 1


def halves(counts: sparse.csr_array) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Deal each document's tokens into two halves, by a shuffle that is seeded with the document itself."""
    first = counts.copy()
    first.data[:] = 0
    _first_half(counts.indptr, counts.indices, counts.data, first.data)
    first.eliminate_zeros()
    return first, canonical(counts - first)


def completion(counts: sparse.csr_array, word_topic: Array, prior: Array) -> Array:
    """The held-out log probability of each document (D,), given topics (V, K) and the prior (K,).

    Each half of a document is predicted from the topic mix of the other half, so every token is scored
    once and never helps to predict itself.
    """
    word_topic, scores = np.ascontiguousarray(word_topic), np.zeros(counts.shape[0])
    first, second = halves(counts)
    for seen, hidden in ((first, second.tocoo()), (second, first.tocoo())):
        mixes = topic_mixes(seen, word_topic, prior)
        logs = np.log(pair_probabilities(hidden.row, hidden.col, mixes, word_topic))
        scores += np.bincount(hidden.row, hidden.data * logs, len(scores))
    return scores


def per_token(scores: Array, lengths: Array) -> tuple[float, float]:
    """The mean of documents' scores (D,) per token, and its standard error over documents."""
    mean, documents = scores.sum() / lengths.sum(), np.count_nonzero(lengths)
    if documents < 2:
        return float(mean), np.inf
    spread = np.sum((scores - mean * lengths) ** 2) * documents / (documents - 1)
    return float(mean), float(np.sqrt(spread) / lengths.sum())


def coherence(top: Array, counts: sparse.csr_array) -> Array:
    """The mean normalised pointwise mutual information (K,) of the pairs among each topic's words (K, n).

    Words co-occur when they share a document. A pair that never does scores -1, and a pair that is in
    every document scores 1.
    """
    used, columns = np.unique(top, return_inverse=True)
    present = sparse.csc_array(counts[:, used] > 0, dtype=float)
    first, second = np.triu_indices(top.shape[1], 1)
    scores = np.empty(len(top))
    for topic, words in enumerate(columns.reshape(top.shape)):
        shares = (present[:, words].T @ present[:, words]).toarray() / counts.shape[0]
        both, alone = shares[first, second], shares.diagonal()
        with np.errstate(divide="ignore", invalid="ignore"):
            npmi = np.log(alone[first] * alone[second]) / np.log(both) - 1
        scores[topic] = np.select([both == 0, both == 1], [-1, 1], npmi).mean()
    return scores

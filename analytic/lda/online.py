"""Online variational EM: each batch of documents moves the topics part of the way to what it suggests."""

import numpy as np
from scipy import sparse
from scipy.special import digamma

from bayeszoo.analytic.lda import steps
from bayeszoo.analytic.lda.fit import Variational
from bayeszoo.analytic.lda.steps import Corpus
from bayeszoo.core.lda.corpus import canonical
from bayeszoo.core.lda.prior import HYPER_RATE, Prior
from bayeszoo.core.lda.topics import Topics
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks

_ROUNDS = 100
_BATCH = 256
_DECAY = 0.7


def resume(topics: Topics, beta: float) -> Variational:
    """A posterior with the means and sizes of other estimates, for `update` to go on from."""
    word_counts, documents = np.maximum(topics.mean().T * topics.sizes - beta, 0), len(topics.doc_topic)
    nothing = np.empty((0, len(topics.sizes)))
    return Variational(
        word_counts, nothing, topics.doc_topic_prior, beta, np.empty(0), False, documents, documents
    )


def suggestion(
    counts: sparse.csr_array, word_counts: Array, beta: float, alpha: Array
) -> tuple[Array, Array, Array]:
    """What new documents alone say under the present topics, from an even start.

    Returns the n words that they use, those words' expected counts (n, K), and the documents' (D, K).
    """
    used = np.unique(counts.indices)
    corpus = Corpus.of(canonical(counts[:, used]))
    totals = word_counts.sum(axis=0) + len(word_counts) * beta
    words = steps.weights(word_counts[used], np.full(len(alpha), beta), digamma(totals)).table
    even = np.broadcast_to(1 - alpha, (counts.shape[0], len(alpha)))
    doc_counts = steps.settle_documents(corpus.by_document, words, alpha, even, _ROUNDS)
    found = np.empty((len(used), len(alpha)))
    steps.expected_counts(corpus.by_word, words, steps.doc_weights(doc_counts, alpha).table, found)
    return used, found, doc_counts


def update(
    prior: Prior, before: Variational, counts: sparse.csr_array, population: int | None
) -> Variational:
    """Online updates with more documents, which are a sample of `population`, or else add to those so far.

    A batch of b documents after n moves the posterior (1 + n / b)^-0.7 of the way to its own suggestion.
    It is read under a word prior that is larger by the root of that step: otherwise each word would stay for
    ever in the topics that it first met.
    """
    word_counts, alpha, seen = before.word_counts, before.doc_topic_prior, before.documents_seen
    mixes, held = [], before.documents_held
    for rows in blocks(counts.shape[0], _BATCH):
        size = rows.stop - rows.start
        step, whole = (1 + seen / size) ** -_DECAY, population or seen + size
        used, found, doc_counts = suggestion(
            counts[rows], word_counts, prior.topic_word + np.sqrt(step), alpha
        )
        word_counts = (1 - step) * whole / held * word_counts
        word_counts[used] += step * whole / size * found
        if prior.learn:
            # A learnt alpha holds the running mean of E[ln theta]: it is the value at which alpha is best.
            so_far = digamma(alpha) - digamma(alpha.sum()) + HYPER_RATE / whole
            mean = (1 - step) * so_far + step * steps.log_mix_sums(doc_counts, alpha) / size
            alpha = steps.best_prior(alpha, whole * mean, whole)
        mixes.append(doc_counts)
        seen, held = seen + size, whole
    return Variational(
        word_counts, np.concatenate(mixes), alpha, prior.topic_word, np.empty(0), False, seen, held
    )

"""A starting point for variational EM, from smoothed maximum-likelihood EM.

The variational weights exp(psi(n)) are about n - 1/2, which wipes out small counts. From a random start that
freezes a document's topics before the topics mean anything; plain counts keep them open. Single precision is
enough here.
"""

import numpy as np

from bayeszoo.analytic.lda.steps import Corpus, State, expected_counts
from bayeszoo.core.lda.lanes import zeros
from bayeszoo.core.lda.merging import merged_labels, with_spares
from bayeszoo.core.lda.prior import Prior
from bayeszoo.core.records import Array

_PASSES_WITH_SPARES, _PASSES = 35, 25
_NOISE = 0.1


def _seeded(corpus: Corpus, topics: int, rng: np.random.Generator) -> Array:
    """Topics (V, K) near the corpus's word frequencies, each drawn a little towards three documents."""
    frequency = corpus.by_word.sum(axis=1)
    table = 1 + _NOISE * rng.standard_exponential((len(frequency), topics), np.float32)
    table *= (frequency / frequency.sum()).astype(np.float32)[:, None]
    for chosen in rng.choice(np.flatnonzero(np.diff(corpus.by_document.indptr)), (3, topics)):
        seeds = corpus.by_document[chosen].tocoo()
        table[seeds.col, seeds.row] += _NOISE * seeds.data / seeds.sum(axis=1)[seeds.row]
    return table * np.float32(frequency.sum() / topics)


def _improve(
    corpus: Corpus, word_counts: Array, doc_counts: Array, beta: float, passes: int
) -> tuple[Array, Array]:
    """Expected counts (V, K) and (D, K) after some passes of EM."""
    (documents, topics), words = doc_counts.shape, len(word_counts)
    table, mixes = zeros(words, topics, np.float32), zeros(documents, topics, np.float32)
    table[:, :topics], mixes[:, :topics] = word_counts, doc_counts
    real, sizes = (np.arange(table.shape[1]) < topics).astype(np.float32), table.sum(axis=0) + words * beta
    # The smoothing of a document's mix must stay below its own tokens.
    smoothing = min(1, float(corpus.by_word.data.sum()) / (2 * documents * topics)) * real
    for _ in range(passes):
        table += beta * real
        # Dividing the mixes by the topics' sizes does the same as dividing the topics.
        expected_counts(corpus.by_document, (mixes + smoothing) / sizes, table, mixes)
        expected_counts(corpus.by_word, table, (mixes + smoothing) / sizes, table)
        sizes = np.ones(words, np.float32) @ table + words * beta
    return table[:, :topics], mixes[:, :topics]


def start(prior: Prior, corpus: Corpus, rng: np.random.Generator) -> State:
    """Search with spare topics, merge them away, and search on."""
    topics, beta = with_spares(prior.topics), prior.topic_word
    even = np.ones((corpus.by_document.shape[0], topics), np.float32)
    words, documents = _improve(corpus, _seeded(corpus, topics, rng), even, beta, _PASSES_WITH_SPARES)
    word_gram, doc_gram = (roots.T @ roots for roots in map(np.sqrt, (words, documents)))
    merge = np.eye(prior.topics, dtype=np.float32)[merged_labels(word_gram, doc_gram, prior.topics)]
    words, documents = _improve(corpus, words @ merge, documents @ merge, beta, _PASSES)
    return State(words.astype(float), documents.astype(float), prior.doc_topic)

"""A starting point for variational EM, from smoothed maximum-likelihood EM.

The variational weights exp(psi(n)) are about n - 1/2, which wipes out small counts. From a random start that
freezes a document's topics before the topics mean anything; plain counts keep them open. The weights are in single
precision here. Their sums are in double precision, so the way the documents are split does not steer the search.
"""

from collections.abc import Callable
from itertools import count

import numpy as np

from bayeszoo.analytic.lda.shards import Shards, Sums
from bayeszoo.analytic.lda.steps import Corpus, expected_counts
from bayeszoo.core import progress
from bayeszoo.core.lda.lanes import zeros
from bayeszoo.core.lda.merging import merged_labels, with_spares
from bayeszoo.core.lda.prior import Prior
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks, thread_map

_PASSES_WITH_SPARES, _PASSES = 35, 25
_NOISE = 0.1


def _seeded(shards: Shards, topics: int, rng: np.random.Generator) -> Array:
    """Topics (V, K) near the corpus's word frequencies, each drawn a little towards three documents."""
    tokens = shards.frequency.sum()
    table = rng.standard_exponential((len(shards.frequency), topics), np.float32)
    table += 1 / _NOISE
    table *= (_NOISE * shards.frequency / tokens).astype(np.float32)[:, None]
    chosen = rng.choice(np.flatnonzero(shards.lengths), 3 * topics)
    seeds = shards.rows(chosen).tocoo()
    np.add.at(table, (seeds.col, seeds.row % topics), _NOISE * seeds.data / shards.lengths[chosen[seeds.row]])
    table *= np.float32(tokens / topics)
    return table


def _smoothed(counts: Array, smoothing: float, topics: int) -> Array:
    """Counts (n, K) or (n, 1) plus a constant, as a padded table in single precision."""
    table = zeros(len(counts), topics, np.float32)
    thread_map(
        lambda rows: np.add(counts[rows], smoothing, out=table[rows, :topics], dtype=np.float32),
        blocks(len(counts), 2**18 // topics + 1),
    )
    return table


def _pass(corpus: Corpus, before: Array, table: Array, sizes: Array, smoothing: float) -> tuple[Array, Sums]:
    topics = len(sizes)

    def mixes(counts: Array) -> Array:
        # Dividing the mixes by the topics' sizes does the same as dividing the topics.
        weights = _smoothed(counts, smoothing, topics)
        weights[:, :topics] /= sizes
        return weights

    doc_counts, word_counts = np.empty((len(before), topics)), np.empty((len(table), topics))
    expected_counts(corpus.by_document, mixes(before), table, doc_counts)
    expected_counts(corpus.by_word, table, mixes(doc_counts), word_counts)
    return doc_counts, (word_counts,)


def _improve(shards: Shards, word_counts: Array, beta: float, passes: int, done: Callable[[], None]) -> Array:
    """The expected counts (V, K) after some passes of EM."""
    words, topics = word_counts.shape
    # The smoothing of a document's mix must stay below its own tokens.
    smoothing = min(1.0, float(shards.lengths.mean()) / (2 * topics))
    for _ in range(passes):
        table = _smoothed(word_counts, beta, topics)
        sizes = (np.ones(words, np.float32) @ table)[:topics]
        del word_counts
        (word_counts,) = shards.advance(_pass, table, sizes, smoothing)
        done()
    return word_counts


def _gram(counts: Array) -> Array:
    roots = np.sqrt(counts)
    return roots.T @ roots


def _doc_gram(corpus: Corpus, doc_counts: Array) -> tuple[Array, Sums]:
    return doc_counts, (_gram(doc_counts),)


def _merge(corpus: Corpus, doc_counts: Array, merge: Array) -> tuple[Array, Sums]:
    return doc_counts @ merge, ()


def start(prior: Prior, shards: Shards, rng: np.random.Generator) -> Array:
    """Search with spare topics, merge them away, and search on. Returns the expected counts (V, K)."""
    beta, passes = prior.topic_word, count(1)
    with progress.task("Looking for a start", _PASSES_WITH_SPARES + _PASSES) as update:

        def done() -> None:
            update(next(passes))

        words = _improve(
            shards, _seeded(shards, with_spares(prior.topics), rng), beta, _PASSES_WITH_SPARES, done
        )
        words = words.astype(np.float32)
        labels = merged_labels(_gram(words), shards.advance(_doc_gram)[0], prior.topics)
        merge = np.eye(prior.topics, dtype=np.float32)[labels]
        shards.advance(_merge, merge)
        words = words @ merge
        return _improve(shards, words, beta, _PASSES, done)

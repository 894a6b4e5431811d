"""A starting point for variational EM, from smoothed maximum-likelihood EM.

The variational weights exp(psi(n)) are about n - 1/2, which wipes out small counts. From a random start that
freezes a document's topics before the topics mean anything; plain counts keep them open. EM creeps, so every
update overshoots, which about halves the passes. The weights are in single precision here. Their sums are in
double precision, so the way the documents are split does not steer the search.
"""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from bayeszoo.analytic.lda.shards import Shards, Sums
from bayeszoo.analytic.lda.steps import Corpus, expected_counts, kernel
from bayeszoo.core import progress
from bayeszoo.core.lda.lanes import zeros
from bayeszoo.core.lda.merging import merged_labels, with_spares
from bayeszoo.core.lda.prior import Prior
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks, thread_map

_PASSES_WITH_SPARES, _PASSES = 20, 15
_OVERSHOOT = np.float32(0.8)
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


@kernel
def _ahead(counts: Array, before: Array, overshoot: np.float32, smoothing: np.float32, out: Array) -> Array:
    """Move counts (n, K) further along their last change, but not below a quarter. Returns the sums (K,) of `out`.

    `before` and `out` include the `smoothing`, and may be padded.
    """
    sums = np.zeros(counts.shape[1])
    for row in range(len(counts)):
        for k in range(counts.shape[1]):
            now = np.float32(counts[row, k])
            change = now + smoothing - np.float32(before[row, k])
            out[row, k] = smoothing + max(now + overshoot * change, now * np.float32(0.25))
            sums[k] += out[row, k]
    return sums


def _word_table(counts: Array, beta: float, last: tuple[Array, Array] | None) -> tuple[Array, Array]:
    """The smoothed counts (V, padded), ahead of the last such table if there is one, and their sums (K,)."""
    table = zeros(len(counts), counts.shape[1], np.float32)
    before, overshoot = (last[0], _OVERSHOOT) if last else (table, np.float32(0))
    sums = thread_map(
        lambda rows: _ahead(counts[rows], before[rows], overshoot, np.float32(beta), table[rows]),
        blocks(len(table), 2**20 // table.shape[1] + 1),
    )
    return table, np.sum(sums, axis=0).astype(np.float32)


def _pass(corpus: Corpus, before: Array, words: tuple[Array, Array], smoothing: float) -> tuple[Array, Sums]:
    table, sizes = words
    topics = len(sizes)

    def mixes(counts: Array) -> Array:
        # Dividing the mixes by the topics' sizes does the same as dividing the topics.
        weights = zeros(len(counts), topics, np.float32)
        np.divide(np.add(counts, smoothing, dtype=np.float32), sizes, out=weights[:, :topics])
        return weights

    doc_counts, word_counts = np.empty((len(before), topics)), np.empty((len(table), topics))
    expected_counts(corpus.by_document, mixes(before), table, doc_counts)
    if before.shape == doc_counts.shape:  # Not in the first pass.
        _ahead(doc_counts.copy(), before, _OVERSHOOT, np.float32(0), doc_counts)
    expected_counts(corpus.by_word, table, mixes(doc_counts), word_counts)
    return doc_counts, word_counts


def _improve(
    shards: Shards, counts: Any, topics: int, beta: float, passes: int, done: Callable[[], None]
) -> Any:
    """The expected counts (V, K) after some passes of EM."""
    # The smoothing of a document's mix must stay below its own tokens.
    smoothing, words = min(1.0, float(shards.lengths.mean()) / (2 * topics)), None
    for _ in range(passes):
        words = shards.share(_word_table, counts, beta, words)
        del counts
        counts = shards.advance(_pass, words, smoothing)
        done()
    return counts


def _gram(counts: Array) -> Array:
    roots = np.sqrt(counts)
    return roots.T @ roots


def _doc_gram(corpus: Corpus, doc_counts: Array) -> tuple[Array, Sums]:
    return doc_counts, _gram(doc_counts)


def _merge(corpus: Corpus, doc_counts: Array, merge: Array) -> tuple[Array, Sums]:
    return doc_counts @ merge, ()


def start(prior: Prior, shards: Shards, rng: np.random.Generator) -> Any:
    """Search with spare topics, merge them away, and search on. Returns the expected counts (V, K), as shared."""
    beta, many, passes = prior.topic_word, with_spares(prior.topics), count(1)
    with progress.task("Looking for a start", _PASSES_WITH_SPARES + _PASSES) as update:

        def done() -> None:
            update(next(passes))

        words = _improve(shards, _seeded(shards, many, rng), many, beta, _PASSES_WITH_SPARES, done)
        words = shards.share(np.asarray, words, np.float32)
        word_gram, doc_gram = shards.fetch(shards.share(_gram, words), shards.advance(_doc_gram))
        labels = merged_labels(word_gram, doc_gram, prior.topics)
        merge = np.eye(prior.topics, dtype=np.float32)[labels]
        shards.advance(_merge, merge)
        words = shards.share(np.matmul, words, merge)
        return _improve(shards, words, prior.topics, beta, _PASSES, done)

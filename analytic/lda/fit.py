"""Variational EM for the topic model: a start, the batch loop and the online update."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.special import digamma

from bayeszoo.analytic.lda import steps
from bayeszoo.analytic.lda.start import start
from bayeszoo.analytic.lda.steps import Corpus, State
from bayeszoo.core import em
from bayeszoo.core.lda.draws import dirichlet_in_place
from bayeszoo.core.lda.prior import HYPER_RATE, Prior
from bayeszoo.core.lda.scoring import canonical
from bayeszoo.core.lda.topics import Topics
from bayeszoo.core.records import Array, Draws, record
from bayeszoo.core.threads import blocks

_ROUNDS_A_PASS = 3
_ROUNDS_ONLINE = 100
_ONLINE_BATCH = 256
_DECAY = 0.7


@record("lda.variational")
class Variational:
    """The mean-field posterior; see `bayeszoo.core.lda.topics.Topics`.

    Topic k is Dirichlet(`topic_word_prior` + `word_counts[:, k]`), with `word_counts` (V, K), and document d
    is Dirichlet(`doc_topic_prior` + `doc_counts[d]`), with `doc_counts` (D, K). After an online update those
    are the documents of the last batch. `bounds` is the lower bound per token after each batch pass.
    `documents_seen` counts every document so far, and `word_counts` is scaled to `documents_held`.
    """

    word_counts: Array
    doc_counts: Array
    doc_topic_prior: Array
    topic_word_prior: float
    bounds: Array
    converged: bool
    documents_seen: int
    documents_held: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.word_counts.shape[1], len(self.word_counts)

    @cached_property
    def sizes(self) -> Array:
        return self.word_counts.sum(axis=0) + len(self.word_counts) * self.topic_word_prior

    @property
    def doc_topic(self) -> Array:
        gamma = self.doc_counts + self.doc_topic_prior
        return gamma / gamma.sum(axis=1, keepdims=True)

    def mean(self, words: slice = slice(None)) -> Array:
        return ((self.word_counts[words] + self.topic_word_prior) / self.sizes).T

    def variance(self, words: slice = slice(None)) -> Array:
        mean = self.mean(words)
        return mean * (1 - mean) / (self.sizes[:, None] + 1)

    def reordered(self, order: Array) -> "Variational":
        """The same posterior, with topic `order[k]` under label k."""
        words, documents = (np.take(table, order, axis=1) for table in (self.word_counts, self.doc_counts))
        return replace(
            self, word_counts=words, doc_counts=documents, doc_topic_prior=self.doc_topic_prior[order]
        )

    def concentrations(self) -> Draws:
        """lambda (K, V) and gamma (D, K), by the names of their variables."""
        return {
            "topic_word": self.word_counts.T + self.topic_word_prior,
            "doc_topic": self.doc_counts + self.doc_topic_prior,
        }

    def draw(self, rng: np.random.Generator, size: int) -> Draws:
        """Independent draws from the approximation, shaped (size, ...)."""
        return {
            name: dirichlet_in_place(np.tile(table, (size, 1)), rng).reshape(size, *table.shape)
            for name, table in self.concentrations().items()
        }


def expect(
    prior: Prior, corpus: Corpus, state: State, rounds: int = _ROUNDS_A_PASS, tol: float = 1e-3
) -> tuple[float, State]:
    """Improve the documents' factors. Returns the bound there, and the state with the next lambda."""
    words = steps.word_weights(state.word_counts, prior.topic_word)
    doc_counts = steps.settle_documents(
        corpus.by_document, words.table, state.alpha, state.doc_counts, rounds, tol
    )
    documents = steps.doc_weights(doc_counts, state.alpha)
    word_counts = np.empty_like(state.word_counts)
    bound = steps.expected_counts(corpus.by_word, words.table, documents.table, word_counts, with_logs=True)
    for weights, tokens in ((words, word_counts), (documents, doc_counts)):
        bound += weights.bound + weights.scales @ tokens.sum(axis=1)
    if prior.learn:
        bound += np.sum(np.log(HYPER_RATE) - HYPER_RATE * state.alpha)
    return float(bound), State(word_counts, doc_counts, state.alpha)


def maximise(prior: Prior, state: State) -> State:
    """Move a learnt alpha to its best value, and leave gamma where it is."""
    if not prior.learn:
        return state
    alpha = steps.best_prior(
        state.alpha, steps.log_mix_sums(state.doc_counts, state.alpha), len(state.doc_counts)
    )
    return State(state.word_counts, state.doc_counts + (state.alpha - alpha), alpha)


def fit(
    prior: Prior, counts: sparse.csr_array, rng: np.random.Generator, max_iter: int, tol: float
) -> Variational:
    """Batch EM on a corpus (D, V), until the bound per token can gain less than `tol`."""
    corpus, tokens = Corpus.of(counts), int(counts.sum())
    climb = em.climb(
        partial(expect, prior, corpus),
        partial(maximise, prior),
        start(prior, corpus, rng),
        max_iter=max_iter,
        tol=tol * tokens,
        description="Variational EM",
    )
    last = climb.statistics
    result = Variational(
        last.word_counts,
        last.doc_counts,
        last.alpha,
        prior.topic_word,
        climb.history / tokens,
        climb.converged,
        counts.shape[0],
        counts.shape[0],
    )
    return result.reordered(prior.by_size(result.sizes))


def resume(topics: Topics, beta: float) -> Variational:
    """A posterior with the means and sizes of other estimates, for `update` to go on from."""
    word_counts, documents = np.maximum(topics.mean().T * topics.sizes - beta, 0), len(topics.doc_topic)
    nothing = np.empty((0, len(topics.sizes)))
    return Variational(
        word_counts, nothing, topics.doc_topic_prior, beta, np.empty(0), False, documents, documents
    )


def batch_state(counts: sparse.csr_array, word_counts: Array, beta: float, alpha: Array) -> State:
    """What new documents alone say under the present topics: their expected counts, from an even start."""
    # Only the words of the batch take part, so its cost does not grow with the vocabulary.
    used = np.unique(counts.indices)
    corpus = Corpus.of(canonical(counts[:, used]))
    totals = word_counts.sum(axis=0) + len(word_counts) * beta
    words = steps.weights(word_counts[used], np.full(len(alpha), beta), digamma(totals)).table
    even = np.broadcast_to(1 - alpha, (counts.shape[0], len(alpha)))
    doc_counts = steps.settle_documents(corpus.by_document, words, alpha, even, _ROUNDS_ONLINE)
    steps.expected_counts(corpus.by_word, words, steps.doc_weights(doc_counts, alpha).table, words)
    found = np.zeros_like(word_counts)
    found[used] = words[:, : len(alpha)]
    return State(found, doc_counts, alpha)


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
    for rows in blocks(counts.shape[0], _ONLINE_BATCH):
        size = rows.stop - rows.start
        step, whole = (1 + seen / size) ** -_DECAY, population or seen + size
        batch = batch_state(counts[rows], word_counts, prior.topic_word + np.sqrt(step), alpha)
        word_counts = (1 - step) * whole / held * word_counts + step * whole / size * batch.word_counts
        if prior.learn:
            # A learnt alpha holds the running mean of E[ln theta]: it is the value at which alpha is best.
            so_far = digamma(alpha) - digamma(alpha.sum()) + HYPER_RATE / whole
            mean = (1 - step) * so_far + step * steps.log_mix_sums(batch.doc_counts, alpha) / size
            alpha = steps.best_prior(alpha, whole * mean, whole)
        mixes.append(batch.doc_counts)
        seen, held = seen + size, whole
    return Variational(
        word_counts, np.concatenate(mixes), alpha, prior.topic_word, np.empty(0), False, seen, held
    )

"""Variational EM for the topic model: the posterior, and the batch loop."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayeszoo.analytic.lda import steps
from bayeszoo.analytic.lda.shards import Shards, Sums
from bayeszoo.analytic.lda.start import start
from bayeszoo.analytic.lda.steps import Corpus
from bayeszoo.core import em
from bayeszoo.core.lda.draws import dirichlet_in_place
from bayeszoo.core.lda.prior import HYPER_RATE, Prior
from bayeszoo.core.records import Array, Draws, record

_ROUNDS_A_PASS = 3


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


@dataclass(frozen=True, eq=False)
class State:
    """lambda - beta (V, K) and alpha (K,). The shards hold gamma - alpha, but for `shift`, which is yet to be added.

    `word_counts` stays with the shards. `log_mixes` (K,) is the sum over documents of E[ln theta], if alpha is learnt.
    """

    word_counts: Any
    alpha: Array
    shift: Array | float = 0.0
    log_mixes: Array | None = None


def _improve_documents(
    corpus: Corpus,
    doc_counts: Array,
    words: steps.Weights,
    alpha: Array,
    shift: Array,
    learn: bool,
    rounds: int,
    tol: float,
) -> tuple[Array, Sums]:
    """The E-step on some documents, given B. It sums the expected counts, its part of the bound and E[ln theta]."""
    doc_counts = steps.settle_documents(
        corpus.by_document, words.table, alpha, doc_counts + shift, rounds, tol
    )
    documents, word_counts = steps.doc_weights(doc_counts, alpha), np.empty((len(words.table), len(alpha)))
    bound = steps.expected_counts(corpus.by_word, words.table, documents.table, word_counts, with_logs=True)
    bound += documents.bound + documents.scales @ doc_counts.sum(axis=1)
    return doc_counts, (word_counts, bound, steps.log_mix_sums(doc_counts, alpha) if learn else 0.0)


def expect(
    prior: Prior, shards: Shards, state: State, rounds: int = _ROUNDS_A_PASS, tol: float = 1e-3
) -> tuple[float, State]:
    """Improve the documents' factors. Returns the bound there, and the state with the next lambda."""
    words = shards.share(steps.word_weights, state.word_counts, prior.topic_word)
    sums = shards.advance(_improve_documents, words, state.alpha, state.shift, prior.learn, rounds, tol)
    (bound, log_mixes), word_bound, scales = shards.fetch(sums[1:], words.bound, words.scales)
    bound += word_bound + scales @ shards.frequency
    if prior.learn:
        bound += np.sum(np.log(HYPER_RATE) - HYPER_RATE * state.alpha)
    return float(bound), State(sums[0], state.alpha, log_mixes=log_mixes if prior.learn else None)


def maximise(documents: int, state: State) -> State:
    """Move a learnt alpha to its best value, and leave gamma where it is."""
    if state.log_mixes is None:
        return state
    alpha = steps.best_prior(state.alpha, state.log_mixes, documents)
    return State(state.word_counts, alpha, state.alpha - alpha)


def fit(prior: Prior, shards: Shards, rng: np.random.Generator, max_iter: int, tol: float) -> Variational:
    """Batch EM, until the bound per token can gain less than `tol`."""
    documents, tokens = len(shards.lengths), int(shards.lengths.sum())
    climb = em.climb(
        partial(expect, prior, shards),
        partial(maximise, documents),
        State(start(prior, shards, rng), prior.doc_topic),
        max_iter=max_iter,
        tol=tol * tokens,
        description="Variational EM",
    )
    (word_counts,) = shards.fetch(climb.statistics.word_counts)
    posterior = word_counts, shards.doc_counts(), climb.statistics.alpha, prior.topic_word
    result = Variational(*posterior, climb.history / tokens, climb.converged, documents, documents)
    return result.reordered(prior.by_size(result.sizes))

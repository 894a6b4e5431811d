"""What a sampler knows about the topics: one chain's estimates, and whether the other chains agree."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from bayeszoo.core.alignment import relabel
from bayeszoo.core.lda.prior import Prior
from bayeszoo.core.lda.scoring import pair_probabilities
from bayeszoo.core.lda.topics import best_order, similarity
from bayeszoo.core.records import Array, Draws, record
from bayeszoo.core.threads import blocks

_ALIGNMENT_ROUNDS = 5
_CELLS_AT_ONCE = 2**16


def reorder_in_place(table: Array, order: Array) -> None:
    """Put column `order[k]` of a table (n, K) at k, without a copy of the whole."""
    for rows in blocks(len(table), _CELLS_AT_ONCE // len(order) + 1):
        table[rows] = table[rows][:, order]


@record("lda.averages")
class Averages:
    """One chain's estimates; see `bayeszoo.core.lda.topics.Topics`.

    `floor` (2, K) holds the mean and the variance for a word that was never in the topic. What word w has above
    that is in the rows `starts[w]:starts[w + 1]` of `above` (entries, 2), for the topics in `topics`.
    A learnt `doc_topic_prior` is the mean of its shares times the mean of its sum.
    """

    floor: Array
    starts: Array
    topics: Array
    above: Array
    sizes: Array
    doc_topic: Array
    doc_topic_prior: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.sizes), len(self.starts) - 1

    def _moment(self, which: int, words: slice) -> Array:
        first, stop, _ = words.indices(self.shape[1])
        starts = self.starts[first : stop + 1]
        entries = slice(starts[0], starts[-1])
        parts = self.above[entries, which].astype(float), self.topics[entries], starts - starts[0]
        table = sparse.csr_array(parts, (stop - first, self.shape[0])).toarray()
        table += self.floor[which]
        return table.T

    def mean(self, words: slice = slice(None)) -> Array:
        return self._moment(0, words)

    def variance(self, words: slice = slice(None)) -> Array:
        # The only word of a vocabulary has none, and rounding may take that below zero.
        return np.maximum(self._moment(1, words), 0)

    def reordered(self, order: Array) -> "Averages":
        """The same estimates, with topic `order[k]` under label k. They take over the memory of these."""
        labels = np.argsort(order)
        for entries in blocks(len(self.topics), _CELLS_AT_ONCE):
            self.topics[entries] = labels[self.topics[entries]]
        reorder_in_place(self.doc_topic, order)
        return replace(
            self,
            floor=self.floor[:, order],
            sizes=self.sizes[order],
            doc_topic_prior=self.doc_topic_prior[order],
        )


@record("lda.sampled")
class Sampled:
    """The estimates of chain `best`, and each chain's similarity (chain, K) to its topics after matching.

    Chains on a real corpus settle in different modes, and an average over them would blend unrelated
    topics. So the estimates come from the chain with the highest density. For a Gibbs run, `log_joint`
    (chain, n) is ln P(words, topics) per token at `sweeps` (n,), and `tune` is the warm-up's length. For other
    draws it is each draw's log-likelihood per token, and `sweeps` is empty.
    """

    topics: Averages
    best: int
    matched: Array
    sweeps: Array
    log_joint: Array
    tune: int

    @property
    def kept(self) -> Array:
        """`log_joint` after the warm-up (chain, n)."""
        return self.log_joint[:, self.sweeps > self.tune] if len(self.sweeps) else self.log_joint


def reorder(draws: Draws, orders: Array) -> Draws:
    """Apply one order (chain, draw, K) to the topics of each draw."""
    return {name: relabel(values, orders, 3 if name == "doc_topic" else 2) for name, values in draws.items()}


def compare_chains(prior: Prior, chains: Sequence[Averages], best: int) -> tuple[Averages, Array, Array]:
    """The best chain's estimates, largest topic first; each chain's order to match them; the similarities.

    `chains[best]` is spent afterwards.
    """
    orders = np.tile(prior.by_size(chains[best].sizes), (len(chains), 1))
    topics, matched = chains[best].reordered(orders[best]), np.ones(orders.shape)
    for index, chain in enumerate(chains):
        if index != best:
            alike = similarity(topics, chain)
            orders[index] = best_order(alike, prior.exchangeable)
            matched[index] = alike[np.arange(prior.topics), orders[index]]
    return topics, orders, matched


def _averages(prior: Prior, lengths: Array, draws: Draws) -> Averages:
    """The estimates from one chain's aligned draws, shaped (draw, ...)."""
    _, topics, words = draws["topic_word"].shape
    moments = np.stack(
        [moment(draws["topic_word"], axis=0).T.ravel() for moment in (np.mean, np.var)], axis=1
    )
    doc_topic, alpha = draws["doc_topic"].mean(axis=0), prior.doc_topic
    if prior.learn:
        strength = draws["doc_topic_prior"].sum(axis=1, keepdims=True)
        alpha = np.mean(draws["doc_topic_prior"] / strength, axis=0) * strength.mean()
    doc_topic[lengths == 0] = alpha / alpha.sum()  # Exactly, where the draws would add their noise.
    entries = topics * np.arange(words + 1), np.tile(np.arange(topics, dtype=np.uint16), words), moments
    return Averages(
        np.zeros((2, topics)), *entries, lengths @ doc_topic + words * prior.topic_word, doc_topic, alpha
    )


def from_draws(prior: Prior, counts: sparse.csr_array, draws: Draws) -> tuple[Sampled, Draws]:
    """Estimates from any sampler's draws (chain, draw, ...), and those draws with their topics aligned."""
    for attempt in range(_ALIGNMENT_ROUNDS):
        roots = np.sqrt(draws["topic_word"])
        template = roots.mean(axis=1, keepdims=True) if attempt else roots[:, -1:]
        orders = best_order(template @ roots.swapaxes(-1, -2), prior.exchangeable)
        if attempt and (orders == np.arange(prior.topics)).all():
            break
        draws = reorder(draws, orders)
    lengths, entries = counts.sum(axis=1), counts.tocoo()
    chains = [
        _averages(prior, lengths, {name: values[chain] for name, values in draws.items()})
        for chain in range(len(roots))
    ]
    fits = np.empty(orders.shape[:2])
    for draw in np.ndindex(fits.shape):
        tables = draws["doc_topic"][draw], np.ascontiguousarray(draws["topic_word"][draw].T)
        fits[draw] = (
            entries.data @ np.log(pair_probabilities(entries.row, entries.col, *tables)) / lengths.sum()
        )
    best = int(np.argmax(fits.mean(axis=1)))
    topics, between, matched = compare_chains(prior, chains, best)
    sampled = Sampled(topics, best, matched, np.empty(0, int), fits, 0)
    return sampled, reorder(draws, np.broadcast_to(between[:, None], orders.shape))

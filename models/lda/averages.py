"""Posterior moments of the topics, averaged over sweeps and stored sparsely.

Given the assignments, topic k is Dirichlet(beta + n_wk) with total T_k. Both E[p] = (beta + n) / T and
E[p²] = (beta + n)(beta + n + 1) / (T (T + 1)) are a floor, which is their value at n = 0, plus a part that
is zero wherever a word has never been in a topic. That is most places.
"""

import numpy as np

from bayeszoo.core.lda.sampled import Averages
from bayeszoo.core.lda.topics import best_order
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks
from bayeszoo.models.lda.chain import Chain
from bayeszoo.models.lda.sweep import kernel


@kernel
def blend(
    tokens: Array,
    assigned: Array,
    labels: Array,
    totals: Array,
    beta: float,
    weight: float,
    starts: Array,
    topics: Array,
    excess: Array,
) -> tuple[Array, Array, Array]:
    """Move the sparse moments of a run of words towards those of the present assignments, by `weight`.

    The chain's topic k is averaged under `labels[k]`, and `totals` (K,) is T by label.
    """
    room = len(topics) + min(tokens[-1] - tokens[0], (len(tokens) - 1) * len(totals))
    new_starts, new_topics = np.zeros(len(starts), np.int64), np.empty(room, np.uint16)
    new_excess = np.empty((room, 2), np.float32)
    counts, end = np.zeros(len(totals)), 0
    for word in range(len(tokens) - 1):
        for token in range(tokens[word], tokens[word + 1]):
            counts[labels[assigned[token]]] += 1
        # First the topics that the word has been in, then those of its tokens that are new to it.
        known = starts[word + 1] - starts[word]
        for j in range(known + tokens[word + 1] - tokens[word]):
            if j < known:
                entry = starts[word] + j
                k, mean, square = topics[entry], float(excess[entry, 0]), float(excess[entry, 1])
            else:
                k, mean, square = labels[assigned[tokens[word] + j - known]], 0.0, 0.0
                if counts[k] == 0:
                    continue
            share = counts[k] / totals[k]
            new_excess[end, 0] = mean + weight * (share - mean)
            new_excess[end, 1] = square + weight * (
                share * (counts[k] + 2 * beta + 1) / (totals[k] + 1) - square
            )
            new_topics[end], counts[k] = k, 0
            end += 1
        new_starts[word + 1] = end
    return new_starts, new_topics[:end], new_excess[:end]


@kernel
def overlap(
    tokens: Array, assigned: Array, totals: Array, starts: Array, topics: Array, excess: Array, out: Array
) -> None:
    """Add to `out` (topic of the chain, label) how alike the present and the averaged topics are."""
    counts = np.zeros(len(totals))
    for word in range(len(tokens) - 1):
        for token in range(tokens[word], tokens[word + 1]):
            counts[assigned[token]] += 1
        for token in range(tokens[word], tokens[word + 1]):
            k = assigned[token]
            if counts[k]:
                share, counts[k] = np.float32(counts[k] / totals[k]), 0
                for entry in range(starts[word], starts[word + 1]):
                    out[k, topics[entry]] += np.sqrt(share * excess[entry, 0])


class Averager:
    """Running means over the states of one chain, kept under labels that follow the topics if they swap."""

    def __init__(self, chain: Chain) -> None:
        topics = chain.prior.topics
        self.chain, self.states = chain, 0
        #: The chain's topic `order[k]` is averaged under label k.
        self.order = np.arange(topics)
        empty = np.empty(0, np.uint16), np.empty((0, 2), np.float32)
        self._parts = [(np.zeros(len(run), np.int64), *empty) for run in chain.tokens.runs]
        self._by_topic = np.zeros((5, topics))
        self._doc_topic = np.zeros(chain.doc_counts.shape, np.float32)

    def realign(self) -> None:
        """Match the chain's present topics to the averaged ones."""
        chain = self.chain
        if self.states:
            alike = np.zeros((chain.prior.topics,) * 2)
            for run, part in zip(chain.tokens.runs, self._parts, strict=True):
                chain.checkpoint()
                overlap(run, chain.assigned, chain.totals, *part, alike)
            self.order = best_order(alike.T, chain.prior.exchangeable)

    def add(self) -> None:
        """Take in the chain's present state."""
        chain, beta = self.chain, self.chain.prior.topic_word
        self.states += 1
        weight, labels = 1 / self.states, np.argsort(self.order)
        totals, alpha = chain.totals[self.order], chain.alpha[self.order]
        for index, run in enumerate(chain.tokens.runs):
            chain.checkpoint()
            starts, topics, excess = blend(
                run, chain.assigned, labels, totals, beta, weight, *self._parts[index]
            )
            self._parts[index] = starts, topics.copy(), excess.copy()  # The copies free the spare room.
        floor = beta / totals, beta * (beta + 1) / (totals * (totals + 1))
        present = np.broadcast_arrays(*floor, totals, alpha / alpha.sum(), alpha.sum())
        self._by_topic += weight * (present - self._by_topic)
        for rows in blocks(len(self._doc_topic), 2**16 // len(alpha) + 1):
            mixes = chain.doc_counts[rows][:, self.order] + alpha.astype(np.float32)
            mixes *= (1 / (chain.tokens.lengths[rows, None] + alpha.sum())).astype(np.float32)
            self._doc_topic[rows] += weight * (mixes - self._doc_topic[rows])

    def result(self) -> Averages:
        """The estimates. The averager is spent afterwards."""
        starts = np.cumsum(np.concatenate([[0], *(np.diff(part[0]) for part in self._parts)]))
        topics, excess, end = np.empty(starts[-1], np.uint16), np.empty((starts[-1], 2), np.float32), 0
        while self._parts:
            _, labels, values = self._parts.pop(0)
            topics[end : end + len(labels)], excess[end : end + len(labels)] = labels, values
            end += len(labels)
        (sizes, shares, strength), prior = self._by_topic[2:], self.chain.prior
        alpha = shares * strength if prior.learn else prior.doc_topic
        return Averages(self._by_topic[:2], starts, topics, excess, sizes, self._doc_topic, alpha)

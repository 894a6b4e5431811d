"""Posterior moments of the topics, averaged over sweeps and stored sparsely.

Given the assignments, topic k is Dirichlet(beta + n_wk) with total T_k, so a word's probability has the mean
m = (beta + n) / T and the variance m (1 - m) / (T + 1). The variance over all states adds the spread of m, by
Welford's update: for a frequent word, E[p²] - E[p]² would cancel to nothing in single precision.

Each moment is a floor, which is its value at n = 0, plus a part that is zero wherever a word has never been in a
topic. That is most places.
"""

import numpy as np

from bayeszoo.core.lda.sampled import Averages
from bayeszoo.core.lda.topics import best_order
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks
from bayeszoo.models.lda.chain import Chain
from bayeszoo.models.lda.sweep import kernel


@kernel
def count_newcomers(
    tokens: Array, assigned: Array, labels: Array, starts: Array, topics: Array, out: Array
) -> None:
    """Set `out[w + 1]` to the number of topics that word w of a run is in for the first time."""
    last_word = np.full(len(labels), -1)
    for word in range(len(tokens) - 1):
        for entry in range(starts[word], starts[word + 1]):
            last_word[topics[entry]] = word
        for token in range(tokens[word], tokens[word + 1]):
            k = labels[assigned[token]]
            out[word + 1] += last_word[k] != word
            last_word[k] = word


@kernel
def blend(
    tokens: Array,
    assigned: Array,
    labels: Array,
    totals: Array,
    drift: Array,
    beta: float,
    weight: float,
    starts: Array,
    new_starts: Array,
    topics: Array,
    excess: Array,
) -> None:
    """Move the sparse moments of a run of words towards those of the present assignments, by `weight`.

    The chain's topic k is averaged under `labels[k]`, and `totals` (K,) is T by label. `drift` (K,) is the
    present beta / T less its mean so far. The entries shift from `starts` to `new_starts` in place, so this goes
    from the last to the first.
    """
    counts = np.zeros(len(totals))
    for word in range(len(tokens) - 2, -1, -1):
        for token in range(tokens[word], tokens[word + 1]):
            counts[labels[assigned[token]]] += 1
        # First the topics that the word has been in, then those of its tokens that are new to it.
        known, place = starts[word + 1] - starts[word], new_starts[word + 1]
        for j in range(known + tokens[word + 1] - tokens[word]):
            if j < known:
                entry = starts[word + 1] - 1 - j
                k, mean, variance = topics[entry], float(excess[entry, 0]), float(excess[entry, 1])
            else:
                k, mean, variance = labels[assigned[tokens[word] + j - known]], 0.0, 0.0
                if counts[k] == 0:
                    continue
            share, place = counts[k] / totals[k], place - 1
            within = share * (totals[k] - counts[k] - 2 * beta) / (totals[k] * (totals[k] + 1))
            between = (1 - weight) * (share - mean) * (share - mean + 2 * drift[k])
            excess[place, 0] = mean + weight * (share - mean)
            excess[place, 1] = variance + weight * (within + between - variance)
            topics[place], counts[k] = k, 0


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
        # Room for every word in every topic. Only the part in use takes memory, and it never has to be copied.
        room, self._starts = chain.tokens.words * topics, np.zeros_like(chain.tokens.starts)
        self._entries = np.empty(room, np.uint16), np.empty((room, 2), np.float32)
        self._by_topic = np.zeros((5, topics))
        self._doc_topic = np.zeros(chain.doc_counts.shape, np.float32)

    def realign(self) -> None:
        """Match the chain's present topics to the averaged ones."""
        chain = self.chain
        if self.states:
            alike = np.zeros((chain.prior.topics,) * 2)
            for run in chain.tokens.runs:
                chain.checkpoint()
                tokens = chain.tokens.starts[run], chain.assigned
                overlap(*tokens, chain.totals, self._starts[run], *self._entries, alike)
            self.order = best_order(alike.T, chain.prior.exchangeable)

    def add(self) -> None:
        """Take in the chain's present state."""
        chain, beta = self.chain, self.chain.prior.topic_word
        self.states += 1
        weight, labels = 1 / self.states, np.argsort(self.order)
        totals, alpha = chain.totals[self.order], chain.alpha[self.order]
        floor = beta / totals
        drift = floor - self._by_topic[0]
        tokens, before, shifts = chain.tokens.starts, self._starts, np.zeros_like(self._starts)
        for run in chain.tokens.runs:
            chain.checkpoint()
            count_newcomers(tokens[run], chain.assigned, labels, before[run], self._entries[0], shifts[run])
        self._starts = before + shifts.cumsum()
        for run in reversed(chain.tokens.runs):
            chain.checkpoint()
            places = before[run], self._starts[run]
            blend(tokens[run], chain.assigned, labels, totals, drift, beta, weight, *places, *self._entries)
        variance, strength = floor * (1 - floor) / (totals + 1) + (1 - weight) * drift**2, alpha.sum()
        present = np.array([floor, variance, totals, alpha / strength, np.full_like(alpha, strength)])
        self._by_topic += weight * (present - self._by_topic)
        for rows in blocks(len(self._doc_topic), 2**16 // len(alpha) + 1):
            mixes = chain.doc_counts[rows][:, self.order] + alpha.astype(np.float32)
            mixes *= (1 / (chain.tokens.lengths[rows, None] + strength)).astype(np.float32)
            self._doc_topic[rows] += weight * (mixes - self._doc_topic[rows])

    def result(self) -> Averages:
        """The estimates, which share the averager's memory."""
        topics, excess = (values[: self._starts[-1]] for values in self._entries)
        (sizes, shares, strength), prior = self._by_topic[2:], self.chain.prior
        alpha = shares * strength if prior.learn else prior.doc_topic
        return Averages(self._by_topic[:2], self._starts, topics, excess, sizes, self._doc_topic, alpha)

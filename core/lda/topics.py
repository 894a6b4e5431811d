"""What a fit knows about its topics, and how alike the topics of two fits are."""

from typing import Protocol

import numpy as np

from bayeszoo.core.alignment import match
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks

#: The similarity from which two topics count as the same. A topic has 0.71 with an equal blend of itself
#: and an unrelated one, which is the usual way for a fit to go wrong.
SAME_TOPIC = 0.8

_CELLS_AT_ONCE = 2**17


class Topics(Protocol):
    """Posterior moments from either twin. Word tables come in slices, because a whole one can be large."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of topics and words, K and V."""

    @property
    def sizes(self) -> Array:
        """The tokens in each topic (K,), the prior's pseudo-counts included."""

    @property
    def doc_topic(self) -> Array:
        """The mean topic mix of each training document (D, K)."""

    @property
    def doc_topic_prior(self) -> Array:
        """The document prior (K,), given or learnt."""

    def mean(self, words: slice = ...) -> Array:
        """E[P(word | topic)], shaped (K, words)."""

    def variance(self, words: slice = ...) -> Array:
        """Var[P(word | topic)], shaped (K, words)."""


def similarity(first: Topics, second: Topics) -> Array:
    """The Bhattacharyya coefficients (K, K'): 1 for equal topics, 0 for topics that share no word."""
    parts = blocks(first.shape[1], max(1, _CELLS_AT_ONCE // first.shape[0]))
    total = np.zeros((first.shape[0], second.shape[0]))
    for words in parts:
        roots = np.sqrt(first.mean(words), dtype=np.float32)
        total += roots @ (roots if second is first else np.sqrt(second.mean(words), dtype=np.float32)).T
    return np.minimum(total, 1)


def best_order(alike: Array, allowed: Array) -> Array:
    """The column (..., K) that optimal matching gives each row of (..., K, K), among the `allowed` pairs."""
    return match(np.where(allowed, -alike, np.inf))


def pair_up(first: Topics, second: Topics) -> tuple[Array, Array]:
    """Match two fits. Returns each topic's partner in `second` (K,), and their similarity (K,)."""
    alike = similarity(first, second)
    partners = match(-alike)
    return partners, alike[np.arange(len(alike)), partners]


def reproduced(topics: Topics, matched: Array) -> Array:
    """Which topics (..., K) another fit found again, given the similarities (..., K) to their partners.

    The partner must also be nearer than any other topic of the same fit: where the data do not tell
    topics apart they are all alike, and finding one again shows nothing.
    """
    siblings = similarity(topics, topics)
    np.fill_diagonal(siblings, 0)
    return (matched >= SAME_TOPIC) & (1 - matched < (1 - siblings.max(axis=1)) / 2)


def top_indices(table: Array, count: int) -> Array:
    """The columns (rows, count) of each row's largest entries, largest first, and ties in column order."""
    count = min(count, table.shape[1])
    top = np.empty((len(table), count), np.intp)
    for row, values in enumerate(table):
        leaders = np.flatnonzero(values >= np.partition(values, -count)[-count])
        top[row] = leaders[np.argsort(-values[leaders], kind="stable")[:count]]
    return top

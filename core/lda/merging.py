"""Start with spare topics and merge them away.

A search with exactly K topics often spends two of them on one subject and one on two, and no local move repairs
that. With topics to spare every subject gets at least one, and what was split is easy to recognise.
"""

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from bayeszoo.core.records import Array


def with_spares(topics: int) -> int:
    """How many topics a search for `topics` starts with."""
    return topics + min(topics, 8 + topics // 5)


def merged_labels(word_gram: Array, doc_gram: Array, topics: int) -> Array:
    """The label below `topics` of each of J starting topics.

    Each argument (J, J) is sqrt(C).T @ sqrt(C), for the counts C by word and topic, or by document and topic.
    Merging two topics loses little if either is small, if they have the same words, or if they are in the same
    documents; so the cost is the product of the three.
    """
    sizes = word_gram.diagonal() + 1.0
    cost = 1 / np.add.outer(1 / sizes, 1 / sizes)
    for gram in (word_gram, doc_gram):
        scale = np.sqrt(gram.diagonal() + 1.0)
        cost *= np.maximum(1 - gram / np.outer(scale, scale), 0)
    labels = np.arange(len(cost))
    # Row i of the tree joins two clusters, and calls the result J + i.
    tree = hierarchy.linkage(squareform(cost, checks=False), "complete")
    for index, pair in enumerate(tree[: len(cost) - topics, :2]):
        labels[(labels == pair[0]) | (labels == pair[1])] = len(cost) + index
    return np.unique(labels, return_inverse=True)[1]

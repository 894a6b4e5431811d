"""Random probability vectors, and random documents."""

from collections.abc import Callable

import numpy as np

from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks

# At a concentration of 0.01, one entry in a thousand is below the smallest float. It is raised to about
# 1e-300, which changes no sum and keeps its logarithm, and so the model's density, finite.
_SMALLEST_LOG = -690.0
_CELLS_AT_ONCE = 2**14


def dirichlet_in_place(
    table: Array, rng: np.random.Generator, checkpoint: Callable[[], None] = lambda: None
) -> Array:
    """Replace each row of float64 concentrations by a strictly positive Dirichlet draw.

    Works in log space, from Gamma(a) = Gamma(a + 1) U^(1/a). `checkpoint` is called between rows, and may raise.
    """
    for rows in blocks(len(table), max(1, _CELLS_AT_ONCE // table.shape[1])):
        checkpoint()
        shape = table[rows]
        logs = np.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential(shape.shape) / shape
        logs -= logs.max(axis=1, keepdims=True)
        weights = np.exp(np.maximum(logs, _SMALLEST_LOG))
        table[rows] = weights / weights.sum(axis=1, keepdims=True)
    return table


def draw_tokens(topic_word: Array, doc_topic: Array, lengths: Array, rng: np.random.Generator) -> Array:
    """The word of every token (sum of lengths,), document after document, given (K, V) and (D, K)."""
    per_topic = rng.multinomial(lengths, doc_topic)
    documents, words = [], []
    for probabilities, counts in zip(topic_word, per_topic.T, strict=True):
        documents.append(np.repeat(np.arange(len(lengths)), counts))
        words.append(rng.choice(len(probabilities), counts.sum(), p=probabilities))
    shuffled = rng.permutation(lengths.sum())
    return np.concatenate(words)[shuffled[np.argsort(np.concatenate(documents)[shuffled], kind="stable")]]

"""The documents as variational EM sees them: it sends them a step, and gets back sums over documents.

A step is a pure function `(corpus, doc_counts, *shared) -> (doc_counts, sums)` of some documents and their
expected tokens by topic. So the same steps serve one piece in memory and many pieces on a cluster.

What `advance` and `share` return stays with the documents. It can be indexed and handed to either of them, but
only `fetch` gives its value. So on a cluster the large tables go from worker to worker.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from bayeszoo.analytic.lda.steps import Corpus
from bayeszoo.core.records import Array

#: A number, an array, or a tuple of those.
type Sums = Any
type Step = Callable[..., tuple[Array, Sums]]


class Shards:
    """D documents over V words, with `lengths` (D,) and each word's `frequency` (V,), in tokens."""

    lengths: Array
    frequency: Array

    def advance(self, step: Step, *shared: Any) -> Any:
        """Apply a step to every document, keep the new `doc_counts`, and return the sums."""
        raise NotImplementedError

    def share(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a pure function once, for a result that every document needs."""
        return function(*arguments)

    def fetch(self, *results: Any) -> tuple[Any, ...]:
        """The values of some results."""
        return results

    def doc_counts(self) -> Array:
        """As the last step left them (D, K); a column of ones before the first."""
        raise NotImplementedError

    def rows(self, documents: Array) -> sparse.csr_array:
        """The counts (n, V) of some documents."""
        raise NotImplementedError


class InMemory(Shards):
    """A corpus (D, V) in one piece."""

    def __init__(self, counts: sparse.csr_array, doc_counts: Array | None = None) -> None:
        self.lengths, self.frequency = counts.sum(axis=1), counts.sum(axis=0)
        self._corpus = Corpus.of(counts)
        self._doc_counts = np.ones((counts.shape[0], 1)) if doc_counts is None else doc_counts

    def advance(self, step: Step, *shared: Any) -> Sums:
        self._doc_counts, sums = step(self._corpus, self._doc_counts, *shared)
        return sums

    def doc_counts(self) -> Array:
        return self._doc_counts

    def rows(self, documents: Array) -> sparse.csr_array:
        return self._corpus.by_document[documents]

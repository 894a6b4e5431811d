"""A corpus as the Gibbs sampler reads it: token by token, sorted by word."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from bayeszoo.core.lda.prior import Prior
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks
from bayeszoo.models.lda.sweep import kernel

_TOKENS_A_RUN, _TOKENS_A_PIECE = 2**17, 2**14


@kernel
def _deal(first: int, starts: Array, words: Array, counts: Array, places: Array, documents: Array) -> None:
    """Write the tokens of the documents from `first` on to each word's next free place."""
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            for _ in range(counts[entry]):
                documents[places[words[entry]]] = first + row
                places[words[entry]] += 1


def _cut(starts: Array, tokens: int) -> list[slice]:
    """Slices of `starts` with about so many tokens: some words' starts, and the end of the last."""
    cuts = np.unique([*np.searchsorted(starts, np.arange(0, starts[-1], tokens)), len(starts) - 1])
    return [slice(first, stop + 1) for first, stop in pairwise(cuts.tolist())]


def narrowest(largest: int) -> type:
    """The type of the kernels' unsigned integers."""
    return np.uint16 if largest < 2**16 else np.uint32


@dataclass(frozen=True, eq=False)
class Tokens:
    """Word w has the tokens `starts[w]:starts[w + 1]`. Chains share them.

    `documents` (N,) is each token's document and `lengths` (D,) each document's size. `runs` cuts `starts` into
    the work of one call of a kernel.
    """

    starts: Array
    documents: Array
    lengths: Array
    runs: list[slice]

    @classmethod
    def of(cls, counts: sparse.csr_array) -> "Tokens":
        rows, words = counts.shape
        starts = np.concatenate([[0], np.cumsum(np.ones(rows, np.int32) @ counts, dtype=np.int64)])
        documents, places = np.empty(starts[-1], narrowest(rows - 1)), starts.copy()
        for part in blocks(rows, 4096):
            entries = counts.indptr[part.start : part.stop + 1], counts.indices, counts.data
            _deal(part.start, *entries, places, documents)
        return cls(starts, documents, counts @ np.ones(words, np.int32), _cut(starts, _TOKENS_A_RUN))

    @property
    def words(self) -> int:
        return len(self.starts) - 1

    def shapes(self, prior: Prior) -> dict[str, tuple[int, ...]]:
        """Those of the model's variables."""
        tables = {"topic_word": (prior.topics, self.words), "doc_topic": (len(self.lengths), prior.topics)}
        return {**tables, **({"doc_topic_prior": (prior.topics,)} if prior.learn else {})}

    @cached_property
    def _pieces(self) -> list[slice]:
        pieces = _cut(self.starts, _TOKENS_A_PIECE)
        return [piece for piece in pieces if np.ptp(self.starts[piece])]  # The last words may have no token.

    def pieces(self) -> Iterator[tuple[slice, Array]]:
        """The tokens of a few words at a time, and the word of each."""
        for piece in self._pieces:
            starts = self.starts[piece]
            yield (
                slice(starts[0], starts[-1]),
                np.repeat(np.arange(piece.start, piece.stop - 1), np.diff(starts)),
            )

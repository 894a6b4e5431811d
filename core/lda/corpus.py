"""A corpus as the kernels take it: a CSR array of counts (D, V), in 32-bit integers."""

import numpy as np
from scipy import sparse

from bayeszoo.core.records import Array

_PRODUCTS_A_BLOCK = 2**24


def row_blocks(counts: sparse.csr_array, topics: int) -> list[slice]:
    """Runs of rows with about equal work, short enough for threads to share and for Ctrl-C to get in."""
    size = max(1, min(_PRODUCTS_A_BLOCK // topics, max(4096, counts.nnz // 16)))
    cuts = np.unique([0, *np.searchsorted(counts.indptr, np.arange(size, counts.nnz, size)), counts.shape[0]])
    return [slice(*pair) for pair in zip(cuts[:-1].tolist(), cuts[1:].tolist(), strict=True)]


def canonical(counts: sparse.sparray) -> sparse.csr_array:
    """The corpus with the one set of array types that the kernels are compiled for."""
    counts = sparse.csr_array(counts, dtype=np.int32)
    indices, starts = sparse.safely_cast_index_arrays(counts, np.int32)
    return sparse.csr_array((counts.data, indices, starts), counts.shape)


def count_tokens(words: Array, lengths: Array, vocabulary: int) -> sparse.csr_array:
    """The corpus (D, V) of tokens that are listed document after document."""
    starts = np.concatenate([[0], np.cumsum(lengths)])
    index = sparse.get_index_dtype(maxval=max(len(words), vocabulary))
    counts = sparse.csr_array(
        (np.ones(len(words), np.int32), words.astype(index), starts.astype(index)), (len(lengths), vocabulary)
    )
    counts.sum_duplicates()
    return counts

"""A corpus whose partitions stay on Dask's workers, for variational EM."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeszoo.analytic.lda.shards import Shards, Step, Sums
from bayeszoo.analytic.lda.steps import Corpus
from bayeszoo.core.errors import InputError
from bayeszoo.core.records import Array
from bayeszoo.estimators.labels import Labels
from bayeszoo.estimators.lda import documents
from bayeszoo.estimators.lda.documents import Documents
from bayeszoo.estimators.lda.vocabulary import Census
from bayeszoo.estimators.parts import dask_parts, tree_merge, tree_reduce

#: To rebuild what a lost worker held, Dask repeats every pass since the state was last fetched. No worker works
#: during a fetch, so the next one waits for both so many passes and so many seconds.
_PASSES_A_CHECKPOINT, _SECONDS_A_CHECKPOINT = 20, 60.0


def _task(function: Any, *arguments: Any) -> Any:
    from dask import delayed

    return delayed(function, pure=False)(*arguments)


def _constant(value: Any) -> Any:
    """A value that stands once in the graph, from which the scheduler can restore it if a worker dies."""
    from dask import delayed

    return delayed(value, pure=False, traverse=False)


def _persist(*tasks: Any) -> tuple[Any, ...]:
    import dask

    # The tables are in the graph on purpose: scattered data would die with its worker.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return dask.persist(*tasks)


def _fetch(tasks: Iterable[Any]) -> tuple[Any, ...]:
    import dask

    return dask.compute(*tasks)


# What the workers run.


def _read(number: int, X: Any, vocabulary: Any) -> Documents:
    """Only a pandas index can label documents; a position within a partition cannot."""
    try:
        found = documents.read_part(X, vocabulary)
    except InputError as error:
        raise InputError(f"In partition {number}: {error}") from None
    return found if isinstance(X, pd.Series | pd.DataFrame) else replace(found, labels=())


def _corpus(found: Documents, words: Labels) -> Corpus:
    return Corpus.of(found.under(words))


def _lengths(corpus: Corpus) -> Array:
    return corpus.by_document.sum(axis=1)


def _frequency(corpus: Corpus) -> Array:
    return corpus.by_word.sum(axis=1)


def _rows(corpus: Corpus, rows: Array) -> sparse.csr_array:
    return corpus.by_document[rows]


def _add(first: Sums, second: Sums) -> Sums:
    return tuple(map(_add, first, second)) if isinstance(first, tuple) else first + second


class Partitions:
    """A Dask collection of documents, counted on the workers. Only their `labels` and `census` come back."""

    def __init__(self, X: Any, vocabulary: Iterable[Any] | None) -> None:
        # An iterator can be read only once, and every partition needs the words.
        words = list(vocabulary) if isinstance(vocabulary, Iterator) else vocabulary
        read = partial(_read, vocabulary=words)  # Dask would look into each word of a plain argument.
        is_bag = not hasattr(X, "ndim")
        parts = X.to_delayed() if is_bag else [part["X"] for part in dask_parts({"X": X}) or ()]
        self._found = _persist(*(_task(read, number, part) for number, part in enumerate(parts)))
        self.census: Census = tree_reduce([_task(Census.of, part) for part in self._found], Census.merge)
        documents.require_documents(self.census.rows)
        labels = chain.from_iterable(_fetch(part.labels for part in self._found))
        self.labels: Labels = tuple(labels) or tuple(range(self.census.rows))

    def under(self, words: Labels) -> Shards:
        """The counts of the given words, in their order."""
        return _OnWorkers(_persist(*(_task(partial(_corpus, words=words), part) for part in self._found)))


class _OnWorkers(Shards):
    def __init__(self, corpora: tuple[Any, ...]) -> None:
        lengths = _fetch(_task(_lengths, corpus) for corpus in corpora)
        self.lengths = np.concatenate(lengths)
        self.frequency = tree_reduce([_task(_frequency, corpus) for corpus in corpora], np.add)
        self._corpora = [corpus for corpus, part in zip(corpora, lengths, strict=True) if len(part)]
        self._starts = np.cumsum([0, *filter(None, map(len, lengths))])
        self._states = [_task(np.ones, (rows, 1)) for rows in np.diff(self._starts)]
        self._passes, self._fetched = 0, time.monotonic()

    def advance(self, step: Step, *shared: Any) -> Any:
        results = [_task(step, *part, *shared) for part in zip(self._corpora, self._states, strict=True)]
        total = tree_merge([result[1] for result in results], _add)
        total, *self._states = _persist(total, *(result[0] for result in results))
        self._passes += 1
        return total

    def share(self, function: Callable[..., Any], *arguments: Any) -> Any:
        (result,) = _persist(_task(function, *arguments))
        if self._passes >= _PASSES_A_CHECKPOINT and time.monotonic() >= self._fetched + _SECONDS_A_CHECKPOINT:
            result, *self._states = _persist(*map(_constant, _fetch([result, *self._states])))
            self._passes, self._fetched = 0, time.monotonic()
        return result

    def fetch(self, *results: Any) -> tuple[Any, ...]:
        return _fetch(results)

    def doc_counts(self) -> Array:
        return np.concatenate(_fetch(self._states))

    def rows(self, documents: Array) -> sparse.csr_array:
        homes = np.searchsorted(self._starts, documents, "right") - 1
        found = _fetch(
            _task(_rows, self._corpora[home], documents[homes == home] - self._starts[home])
            for home in np.unique(homes)
        )
        return sparse.vstack(found, "csr")[np.argsort(np.argsort(homes, kind="stable"))]

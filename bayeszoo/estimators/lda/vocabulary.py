"""Choose the words of a fit: stop words and frequency cut-offs."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import reduce
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayeszoo.core.errors import DataWarning, InputError, listing, warn
from bayeszoo.core.records import Array, record
from bayeszoo.core.threads import blocks
from bayeszoo.estimators.labels import Labels, ordered, positions
from bayeszoo.estimators.lda import text
from bayeszoo.estimators.lda.documents import Documents


@dataclass(frozen=True, eq=False)
class Census:
    """In how many of `rows` documents each word is, `spread` (V,), and its tokens, `frequency` (V,).

    `kind` and `words` are as in `Documents`.
    """

    kind: str
    words: Labels | None
    rows: int
    spread: Array
    frequency: Array

    @classmethod
    def of(cls, found: Documents) -> "Census":
        rows, width = found.counts.shape
        # Both counts avoid a 64-bit copy of the corpus.
        entries = blocks(found.counts.nnz, max(width, 2**16))
        spread = reduce(
            np.add, (np.bincount(found.counts.indices[part], minlength=width) for part in entries)
        )
        frequency = np.ones(rows, np.int32) @ found.counts
        return cls(found.kind, found.words, rows, spread, frequency.astype(np.int64))

    def merge(self, other: "Census") -> "Census":
        """The census of both sets of documents."""
        rows = self.rows + other.rows
        if not (len(self.spread) and len(other.spread)):
            return replace(self if len(self.spread) else other, rows=rows)
        if self.kind != other.kind or (self.kind == "counts" and len(self.spread) != len(other.spread)):
            raise InputError(
                "All partitions of X must hold texts, or token lists, or counts of the same words."
            )
        ours, theirs = (census.words or tuple(range(len(census.spread))) for census in (self, other))
        words = tuple(dict.fromkeys(ours + theirs))
        table = np.zeros((2, len(words)), np.int64)
        table[:, : len(ours)] = self.spread, self.frequency
        table[:, positions(theirs, words)] += np.array([other.spread, other.frequency])
        return Census(self.kind, self.words and words, rows, *table)


@record("lda.filter")
class Filter:
    """Which words a fit leaves out on purpose: English stop words if `english`, and those in `stopped`.

    `width` is the number of columns that a table of counts had, and None for other input. The words in `rare` are
    below min_df so far, with `rare_spread` documents each; a later batch may lift them over it.
    """

    kind: str
    english: bool
    stopped: frozenset[Any]
    width: int | None
    rare: Labels = ()
    rare_spread: tuple[int, ...] = ()

    def stops(self, words: Labels) -> Array:
        """Whether each word is left out."""
        stops = (
            word in self.stopped or (self.english and text.is_english_stop_word(str(word))) for word in words
        )
        return np.fromiter(stops, bool, len(words))


def _documents_in(name: str, value: Any, documents: int) -> float:
    """As in scikit-learn, a whole number counts documents and a float is a share of them."""
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0:
        return int(value)
    if isinstance(value, Real) and 0 <= float(value) <= 1:
        return float(value) * documents
    raise InputError(f"{name} must be None, a number of documents or a share from 0.0 to 1.0, not {value!r}.")


def _stop_words(option: Any, kind: str) -> tuple[bool, frozenset[Any]]:
    if option is None or (isinstance(option, str) and option in ("auto", "english", "none")):
        return option == "english" or (option == "auto" and kind == "text"), frozenset()
    if isinstance(option, str) or not isinstance(option, Collection):
        raise InputError(f"stop_words must be 'auto', 'english', None or a list of words, not {option!r}.")
    return False, frozenset(text.fold(str(word)) if kind == "text" else word for word in option)


def _function_words(census: Census, words: Labels, stopped: Array) -> Array:
    """Which words (V,) seem to be function words of a language that the stop words do not cover.

    Such words are short, in most documents, and among the commonest 1%. Stop words of the right language take
    nearly half of a text; if they take a quarter, whatever else is common is topical.
    """
    frequency = census.frequency
    if census.kind != "text" or census.rows < 20 or frequency[stopped].sum() > frequency.sum() / 4:
        return np.zeros(len(words), bool)
    found = (census.spread > census.rows / 2) & (frequency > np.sort(frequency)[-1 - len(words) // 100])
    found &= ~stopped & np.array([len(word) <= 4 for word in words])
    if names := sorted(words[index] for index in np.flatnonzero(found)):
        warn(
            DataWarning(f"Left out {listing(names, 30)}, which are in most documents. max_df=1.0 keeps them.")
        )
    return found


def choose_words(census: Census, stop_words: Any, min_df: Any, max_df: Any) -> tuple[Labels, Filter]:
    """The vocabulary of a fit. Only raw text has stop words and cut-offs by default."""
    kind, rows, spread, width = census.kind, census.rows, census.spread, len(census.spread)
    words, raw = census.words or tuple(range(width)), kind == "text"
    chosen = Filter(kind, *_stop_words(stop_words, kind), width if kind == "counts" else None)
    keep = ~chosen.stops(words) if chosen.english or chosen.stopped else np.ones(width, bool)
    if max_df is not None:
        common = spread > _documents_in("max_df", max_df, rows)
    else:
        common = _function_words(census, words, ~keep)
    enough = np.ones(width, bool)
    if min_df is not None:
        # min_df=1 cuts nothing, not even the empty columns of a table.
        enough = np.maximum(spread, 1) >= _documents_in("min_df", min_df, rows)
    elif raw:  # 2 documents in a corpus of 50, 3 in one of 1,000, and 5 from 10,000.
        enough = spread >= 1 + np.searchsorted([50, 1000, 10_000, 10_000], rows, "right")
    kept = tuple(words[index] for index in np.flatnonzero(keep & enough & ~common))
    chosen = replace(chosen, stopped=chosen.stopped | {words[index] for index in np.flatnonzero(common)})
    if chosen.width:
        return kept, chosen
    rare = np.flatnonzero(keep & ~enough & ~common)
    return ordered(kept), replace(
        chosen, rare=tuple(words[index] for index in rare), rare_spread=tuple(spread[rare].tolist())
    )


def more_words(
    known: Labels, before: Filter, seen: int, batch: Census, stop_words: Any, min_df: Any, max_df: Any
) -> tuple[Labels, Filter]:
    """The vocabulary after a further batch. The cut-offs judge other words on all `seen` documents and the batch."""
    spread = np.array(before.rare_spread, np.int64)
    census = Census(batch.kind, before.rare, seen, spread, spread).merge(batch)
    passed, after = choose_words(census, stop_words, min_df, 1.0 if max_df is None else max_df)
    settled = {*known, *before.stopped}
    rare = {word: n for word, n in zip(after.rare, after.rare_spread, strict=True) if word not in settled}
    return known + tuple(word for word in passed if word not in settled), replace(
        before,
        stopped=before.stopped | (after.stopped - settled),
        rare=tuple(rare),
        rare_spread=tuple(rare.values()),
    )

"""Choose the words of a fit: stop words and frequency cut-offs."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayeszoo.core.errors import InputError
from bayeszoo.core.records import Array, record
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
        spread = np.bincount(found.counts.indices, minlength=width)
        return cls(found.kind, found.words, rows, spread, found.counts.sum(axis=0))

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

    `width` is the number of columns that a table of counts had, and None for other input.
    """

    kind: str
    english: bool
    stopped: frozenset[Any]
    width: int | None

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


def choose_words(census: Census, stop_words: Any, min_df: Any, max_df: Any) -> tuple[Labels, Filter]:
    """The vocabulary of a fit. Only raw text has stop words and cut-offs by default."""
    kind, rows, spread, width = census.kind, census.rows, census.spread, len(census.spread)
    words, raw = census.words or tuple(range(width)), kind == "text"
    chosen = Filter(kind, *_stop_words(stop_words, kind), width if kind == "counts" else None)
    keep = ~chosen.stops(words) if chosen.english or chosen.stopped else np.ones(width, bool)
    if max_df is not None:
        common = spread > _documents_in("max_df", max_df, rows)
    else:
        # Function words of any language are in most documents. So are topical words in a small vocabulary or
        # in long documents, and the limit of one word in a hundred spares those.
        frequency = census.frequency if raw and rows >= 20 else np.zeros(width)
        common = (spread > rows / 2) & (frequency > np.sort(frequency)[::-1][width // 100 :][:1].sum())
    if min_df is not None:
        # min_df=1 cuts nothing, not even the empty columns of a table.
        keep &= np.maximum(spread, 1) >= _documents_in("min_df", min_df, rows)
    elif raw:  # 2 documents in a corpus of 50, 3 in one of 1,000, and 5 from 10,000.
        keep &= spread >= 1 + np.searchsorted([50, 1000, 10_000, 10_000], rows, "right")
    kept = tuple(words[index] for index in np.flatnonzero(keep & ~common))
    stopped = chosen.stopped | {words[index] for index in np.flatnonzero(common)}
    return kept if chosen.width else ordered(kept), replace(chosen, stopped=stopped)

"""From texts, token lists or a table of counts to one sparse corpus."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeszoo.core.errors import InputError, listing
from bayeszoo.core.lda.corpus import canonical, count_tokens
from bayeszoo.estimators import inputs
from bayeszoo.estimators.labels import Labels, positions
from bayeszoo.estimators.lda import text

MAX_TOKENS = 1_000_000_000
_FORMS = "a list of texts, a list of token lists, or a table of counts with a row for each document"


@dataclass(frozen=True, eq=False)
class Documents:
    """Counts (D, V) with a label for each row and column. `kind` is "text", "tokens" or "counts".

    The `words` of an unlabelled table are None.
    """

    counts: sparse.csr_array
    labels: Labels
    words: Labels | None
    kind: str

    def under(self, words: Labels) -> sparse.csr_array:
        """The counts of the given words, in their order."""
        own = self.words or tuple(range(self.counts.shape[1]))
        if own == words:
            return self.counts
        places = positions(own, words)
        known = np.flatnonzero(places >= 0)
        moves = np.ones(len(known), np.int32), (known, places[known])
        result = self.counts @ sparse.csr_array(moves, (len(places), len(words)))
        result.sort_indices()
        return canonical(result)


def _numbered(rows: Iterable[Iterable[Any]]) -> tuple[sparse.csr_array, list[Any]]:
    """Count the items of each row. Columns are in order of first appearance."""
    numbers: dict[Any, int] = defaultdict(count().__next__)
    items, ends = array("i"), array("q", [0])
    for row in rows:
        items.extend(map(numbers.__getitem__, row))
        ends.append(len(items))
    return count_tokens(np.asarray(items), np.diff(ends), len(numbers)), list(numbers)


def _from_sequence(rows: Sequence[Any], labels: Labels) -> Documents:
    """A missing entry is an empty document."""
    present = [(label, row) for label, row in zip(labels, rows, strict=True) if not _is_gap(row)]
    raw = not present or isinstance(present[0][1], str)
    for label, row in present:
        if not isinstance(row, str if raw else list | tuple | np.ndarray):
            raise InputError(f"Document {label!r} is {row!r:.60}, but X must be {_FORMS}, all of one kind.")
    if raw:
        # Most pieces between spaces recur, so each distinct one is split into words only once.
        pieces, distinct = _numbered(() if _is_gap(row) else row.split() for row in rows)
        spelling, words = _numbered(map(text.split, distinct))
        counts = pieces @ spelling
        counts.sort_indices()
    else:
        for label, row in present:
            if not all(issubclass(kind, str) for kind in set(map(type, row))):
                raise InputError(
                    f"Document {label!r} holds a token that is not text. Give tokens as strings, or counts as "
                    "rows of equal length."
                )
        counts, words = _numbered(() if _is_gap(row) else row for row in rows)
    return Documents(canonical(counts), labels, tuple(map(str, words)), "text" if raw else "tokens")


def _is_gap(row: Any) -> bool:
    return row is None or row is pd.NA or (isinstance(row, float) and np.isnan(row))


def _from_table(table: Any, labels: Labels | None, words: Labels | None) -> Documents:
    if table.dtype.kind not in "biuf":
        raise InputError(f"X must hold counts, but its type is {table.dtype}. Complex data is not supported.")
    table = sparse.csr_array(table)
    labels, values = labels or tuple(range(table.shape[0])), table.data
    bad = ~(values >= 0) | (
        (values != np.rint(values)) | np.isinf(values) if values.dtype.kind == "f" else False
    )
    if bad.any():
        entry = np.argmax(bad)
        row, column = np.searchsorted(table.indptr, entry, "right") - 1, int(table.indices[entry])
        raise InputError(
            f"The value in row {labels[row]!r}, column {words[column] if words else column!r}, is {values[entry]}, "
            "but a count is a whole number, not negative, NaN or inf. Give raw counts, not tf-idf weights."
        )
    if (tokens := values.sum(dtype=float)) > MAX_TOKENS:
        raise InputError(
            f"X has {tokens:,.0f} tokens, and the limit is {MAX_TOKENS:,}. Give it to partial_fit in parts."
        )
    if not (table.has_canonical_format and values.all()):
        table = table.astype(np.int32)
        table.sum_duplicates()
        table.eliminate_zeros()
    return Documents(canonical(table), labels, words, "counts")


def _labels(index: Iterable[Any]) -> Labels:
    return tuple(map(inputs.as_label, index))


def _from_frame(frame: pd.DataFrame) -> Documents:
    textual = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]
    if textual and frame.shape[1] == 1:
        return _read(frame.iloc[:, 0])
    if textual:
        raise InputError(
            f"X has {frame.shape[1]} columns, with text in {listing(textual)}. Pass the one column that "
            f"holds the documents, as in X[{textual[0]!r}], or only columns of counts."
        )
    packed = frame.shape[1] and all(
        isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in frame.dtypes
    )
    table = frame.sparse.to_coo() if packed else frame.to_numpy(float, na_value=np.nan)
    words = _labels(frame.columns)
    return _from_table(table, _labels(frame.index), None if words == tuple(range(len(words))) else words)


def _read(X: Any) -> Documents:
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if isinstance(X, pd.DataFrame):
        return _from_frame(X)
    if isinstance(X, pd.Series | Mapping):
        pairs = list(X.items())
        return _from_sequence([row for _, row in pairs], _labels(label for label, _ in pairs))
    if sparse.issparse(X) and X.ndim == 2:
        return _from_table(X, None, None)
    if isinstance(X, str | bytes) or not (isinstance(X, Iterable) or hasattr(X, "__array__")):
        raise InputError(f"X must be {_FORMS}, but it is {X!r:.60}. Put a single text in a list.")
    if hasattr(X, "__array__") and (X := np.asarray(X)).ndim == 2 and X.dtype.kind not in "OUST":
        return _from_table(X, None, None)
    rows = list(X)
    if rows and all(isinstance(row, list | tuple | np.ndarray) and len(row) == len(rows[0]) for row in rows):
        if (
            len(rows[0])
            and not isinstance(rows[0][0], str)
            and (table := np.array(list(map(list, rows)))).ndim == 2
        ):
            return _from_table(table, None, None)
        if isinstance(X, np.ndarray) and X.shape[1:] == (1,):
            rows = list(X[:, 0])
    return _from_sequence(rows, tuple(range(len(rows))))


def require_documents(rows: int) -> None:
    """Refuse a corpus without documents."""
    if not rows:
        raise InputError(f"X has 0 samples, but it must be {_FORMS}.")


def read(X: Any, vocabulary: Iterable[Any] | None = None) -> Documents:
    """Check and count any of the accepted inputs. `vocabulary` names the columns of a table."""
    if isinstance(X, dict) and (isinstance(X.get("X"), pd.Series) or sparse.issparse(X.get("X"))):
        # From `read_corpus`. No document has either type.
        X, vocabulary = X["X"], X.get("vocabulary") if vocabulary is None else vocabulary
    documents = read_part(inputs.in_memory(X), vocabulary)
    require_documents(len(documents.labels))
    return documents


def read_part(X: Any, vocabulary: Iterable[Any] | None) -> Documents:
    """`read`, for documents in memory, of which there may be none."""
    documents = _read(X)
    if vocabulary is not None:
        words, width = _labels(vocabulary), documents.counts.shape[1]
        if documents.kind != "counts" or isinstance(vocabulary, Mapping | str):
            raise InputError(
                "vocabulary is the list of words for the columns of a table of counts, in order."
            )
        if len(words) != width:
            raise InputError(f"vocabulary has {len(words):,} words, but X has {width:,} columns.")
        documents = Documents(documents.counts, documents.labels, words, "counts")
    if documents.words and len(set(documents.words)) < len(documents.words):
        twice = documents.words[np.argmax(pd.Index(documents.words).duplicated())]
        raise InputError(f"The word {twice!r} names two columns. Add them together, or rename one.")
    return documents

"""Give each label of a Parquet data set the one spelling that a text file's would get."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeszoo.io.table.cells import MOST_LABELS, Column

#: For each column, the spelling that each stored word stands for.
type Meanings = dict[str, dict[str, str]]


def _coded(column: pd.Series) -> Any:
    pieces = column.array.__arrow_array__()
    return pc.dictionary_encode(pieces.chunk(0) if pieces.num_chunks == 1 else pieces.combine_chunks())


def _used(cells: Any) -> set[str]:
    """A dictionary may list words that only other chunks hold."""
    return set(cells.dictionary.take(pc.unique(cells.indices).drop_null()).to_pylist())


def _replaced(frame: pd.DataFrame, name: str, cells: Any, meant: Mapping[str, str]) -> pd.DataFrame:
    words = cells.dictionary.to_pylist()
    if (spelt := [meant.get(word, word) for word in words]) == words:
        return frame
    cells, frame = pc.dictionary_encode(pa.array(spelt)).take(cells.indices), frame.copy(deep=False)
    numbered = isinstance(frame[name].dtype, pd.ArrowDtype)
    frame[name] = (
        pd.arrays.ArrowExtensionArray(cells) if numbered else pd.array(cells.dictionary_decode(), "str")
    )
    return frame


def respelt(frame: pd.DataFrame, meanings: Meanings) -> pd.DataFrame:
    """A chunk under spellings that are settled."""
    for name, meant in meanings.items():
        frame = _replaced(frame, name, _coded(frame[name]), meant)
    return frame


class Spellings:
    """Settles spellings in the order of the rows, whichever thread meets a new word first.

    For that it reads `runs` of the label columns itself, but only those that may hold a new word.
    `known` names these columns, each with the labels that a fit has, if any.
    """

    def __init__(self, known: Mapping[str, Sequence[str]], runs: Iterable[Iterator[pd.DataFrame]]) -> None:
        self._readers = {name: Column(name, "label", gaps=(), known=own) for name, own in known.items()}
        self._meanings: Meanings = {name: {} for name in known}
        self._lock, self._finished, self._begun = threading.Lock(), set[int](), False
        self._chunks = (chunk for k, run in enumerate(runs) if k not in self._finished for chunk in run)

    def _learn_more(self) -> bool:
        """Take in one more chunk, if there is one. As in a text file, the first tells labels from free text."""
        if not self._meanings or (chunk := next(self._chunks, None)) is None:
            return False
        for name, meant in list(self._meanings.items()):
            cells, reader = _coded(chunk[name]), self._readers[name]
            many = len(cells.dictionary) > MOST_LABELS
            if many and not (self._begun or reader.known) and len(pc.unique(cells.indices)) > MOST_LABELS:
                del self._meanings[name]
            elif not meant.keys() >= set(words := cells.dictionary.to_pylist()):
                trimmed = pc.utf8_trim_whitespace(cells.dictionary)
                found = reader.meanings(pa.DictionaryArray.from_arrays(cells.indices, trimmed), chunk.index)
                for word, bare in zip(words, trimmed.to_pylist(), strict=True):
                    if bare in found:
                        meant.setdefault(word, found[bare])
        self._begun = True
        return True

    def respelt(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Any chunk, with one spelling for each label. Usually that is the chunk itself."""
        with self._lock:
            if not self._begun:
                self._learn_more()
        for name, meant in self._meanings.items():
            cells = _coded(frame[name])
            with self._lock:
                if not meant.keys() >= set(cells.dictionary.to_pylist()):
                    words = _used(cells)
                    while not meant.keys() >= words and self._learn_more():
                        pass
            frame = _replaced(frame, name, cells, meant)
        return frame

    def of_run(self, number: int, chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """`respelt` for the rows of one of the `runs`, which then need not be read again."""
        yield from map(self.respelt, chunks)
        self._finished.add(number)

    def changes(self) -> Meanings:
        """Read to the end, for all the words that are not spelt as they are stored."""
        while self._learn_more():
            pass
        found = {name: {a: b for a, b in meant.items() if a != b} for name, meant in self._meanings.items()}
        return {name: changed for name, changed in found.items() if changed}

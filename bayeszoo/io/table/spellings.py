"""Give each label of a Parquet data set the one spelling that a text file's would get."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeszoo.io.table.cells import MOST_LABELS, Column
from bayeszoo.io.table.parquet import Chunk, Run

#: For each column, the spelling that each stored word stands for.
type Meanings = dict[str, dict[str, str]]


def numbered(cells: Any) -> Any:
    """An Arrow column as one dictionary array. It is not copied if it is one already."""
    whole = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    return whole if pa.types.is_dictionary(whole.type) else pc.dictionary_encode(whole)


def _used(cells: Any) -> set[str]:
    """A dictionary may list words that only other chunks hold."""
    return set(cells.dictionary.take(pc.unique(cells.indices).drop_null()).to_pylist())


def _replaced(cells: Any, meant: Mapping[str, str]) -> Any:
    """A dictionary array with other spellings; the same one if none changes."""
    words = cells.dictionary.to_pylist()
    spelt = [meant.get(word, word) for word in words]
    return cells if spelt == words else pc.dictionary_encode(pa.array(spelt)).take(cells.indices)


def respelt(frame: pd.DataFrame, meanings: Meanings) -> pd.DataFrame:
    """Stored rows under spellings that are settled."""
    frame = frame.copy(deep=False)
    for name, meant in meanings.items():
        cells = _replaced(numbered(frame[name].array.__arrow_array__()), meant)
        frame[name] = pd.array(cells.dictionary_decode(), "str")
    return frame


class Spellings:
    """Settles spellings in the order of the rows, whichever thread meets a new word first.

    For that it reads `runs` of the label columns itself, but only those that may hold a new word.
    `known` names these columns, each with the labels that a fit has, if any.
    """

    def __init__(self, known: Mapping[str, Sequence[str]], runs: Iterable[Run]) -> None:
        self._readers = {name: Column(name, "label", gaps=(), known=own) for name, own in known.items()}
        self._meanings: Meanings = {name: {} for name in known}
        self._lock, self._finished, self._begun = threading.Lock(), set[int](), False
        self._chunks = (chunk for k, run in enumerate(runs) if k not in self._finished for chunk in run())

    def _learn_more(self) -> bool:
        """Take in one more chunk, if there is one. As in a text file, the first tells labels from free text."""
        if not self._meanings or (chunk := next(self._chunks, None)) is None:
            return False
        for name, meant in list(self._meanings.items()):
            cells, reader = numbered(chunk.table[name]), self._readers[name]
            many = len(cells.dictionary) > MOST_LABELS
            if many and not (self._begun or reader.known) and len(pc.unique(cells.indices)) > MOST_LABELS:
                del self._meanings[name]
            elif not meant.keys() >= set(words := cells.dictionary.to_pylist()):
                trimmed = pc.utf8_trim_whitespace(cells.dictionary)
                found = reader.meanings(pa.DictionaryArray.from_arrays(cells.indices, trimmed), chunk.rows)
                for word, bare in zip(words, trimmed.to_pylist(), strict=True):
                    if bare in found:
                        meant.setdefault(word, found[bare])
        self._begun = True
        return True

    def respelt(self, chunk: Chunk) -> Chunk:
        """Any chunk, with one spelling for each label. Usually that is the chunk itself."""
        with self._lock:
            if not self._begun:
                self._learn_more()
        for name, meant in self._meanings.items():
            cells = numbered(chunk.table[name])
            with self._lock:
                if not meant.keys() >= set(cells.dictionary.to_pylist()):
                    words = _used(cells)
                    while not meant.keys() >= words and self._learn_more():
                        pass
            if (spelt := _replaced(cells, meant)) is not cells:
                place = chunk.table.column_names.index(name)
                column = spelt if name in chunk.coded else spelt.dictionary_decode()
                chunk = replace(chunk, table=chunk.table.set_column(place, name, column))
        return chunk

    def of_run(self, number: int, run: Run) -> Iterator[Chunk]:
        """`respelt` for the rows of one of the `runs`, which then need not be read again."""
        yield from map(self.respelt, run())
        self._finished.add(number)

    def changes(self) -> Meanings:
        """Read to the end, for all the words that are not spelt as they are stored."""
        while self._learn_more():
            pass
        found = {name: {a: b for a, b in meant.items() if a != b} for name, meant in self._meanings.items()}
        return {name: changed for name, changed in found.items() if changed}

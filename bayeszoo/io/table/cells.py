"""Give a column of text cells its type: numbers, true/false, or labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeszoo.core.errors import InputError
from bayeszoo.io.table.numbers import bare, decimal_marks, is_number, plain_numbers, unit_of

#: Gaps in any column, and the further words that are gaps only among numbers.
GAPS = ("", "na", "n/a", "#n/a", "nan", "null", "?")
NUMBER_GAPS = (*GAPS, "none", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "missing", "<na>")
_FORMULA_ERRORS = ("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")
_ANSWERS = {"yes": True, "true": True, "no": False, "false": False}
#: A column with more distinct cells than this is free text, whose spellings are left alone.
MOST_LABELS = 1000
_SAMPLE = 2000


def is_gap(cells: Any, words: Iterable[str] = NUMBER_GAPS) -> Any:
    """Which cells are empty, or one of the words in any case."""
    return pc.or_(pc.is_null(cells), pc.is_in(pc.utf8_lower(cells), pa.array(words, cells.type)))


def _evened(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


def folded(text: str) -> str:
    """What spellings share that differ only in case, spacing, or the way that letters are stored."""
    return _evened(text).casefold()


def sample_of(cells: Any) -> Any:
    """Evenly spaced cells that are not gaps."""
    cells = cells.drop_null()
    cells = cells.take(np.arange(0, len(cells), len(cells) // _SAMPLE + 1))
    return cells.filter(pc.invert(is_gap(cells)))


def _any(cells: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _is_code(sample: Any) -> bool:
    """Whether digits name things: postcodes with their leading zeros, or IDs too long for an integer."""
    one_width = len(pc.unique(pc.utf8_length(sample))) == 1
    return (one_width and _any(sample, r"^0\d+$")) or _any(sample, r"^(\d{20,}|9[2-9]\d{17})$")


@dataclass
class Column:
    """How one column is read. The first rows decide, and later ones must fit.

    kind: "number", "boolean", "label", "text", which is left as typed, or "points": text but for decimal commas.
    decimal: "." or ","; None while nothing has shown which. unit: what follows the numbers, such as "kg".
    known: None unless the column is to hold labels; then those that a fit has, if any.
    """

    name: str
    kind: str
    decimal: str | None = None
    gaps: tuple[str, ...] = GAPS
    unit: str = ""
    known: Sequence[Any] | None = None
    spellings: dict[Any, str] = field(default_factory=dict)

    @classmethod
    def as_text(cls, name: str) -> "Column":
        """Every cell as typed; only an empty one is a gap."""
        return cls(name, "text", gaps=("",))

    @classmethod
    def of(cls, name: str, cells: Any, decimal: str | None, known: Sequence[Any] | None) -> "Column":
        """Judge a column by a fit's labels, or else by its first cells. `decimal` is the file's mark, if known."""
        if words := [label for label in known or () if isinstance(label, str)]:
            gaps = set(GAPS) - {word.lower() for word in words}
            return cls(name, "label", gaps=tuple(gaps), known=words)
        if known and all(isinstance(label, bool) for label in known):
            return cls(name, "boolean")
        sample = sample_of(cells)
        if len(sample) and plain_numbers(sample) is not None:
            numbers, unit = sample, ""
        else:
            unit = unit_of(sample)
            numbers = pc.utf8_rtrim_whitespace(pc.replace_substring(sample, unit, "")) if unit else sample
            numbers = numbers.filter(pc.or_(is_number(numbers, "."), is_number(numbers, ",")))
        if len(numbers) and 2 * len(numbers) >= len(sample):
            if not known and _is_code(sample) and not _any(sample, r"\d[.,]\d"):
                return cls(name, "label")
            decimal = decimal or next(iter(decimal_marks(numbers)), None)
            return cls(name, "number", decimal, NUMBER_GAPS, unit, known)
        distinct = pc.unique(cells)
        if len(distinct) > MOST_LABELS:
            return cls(name, "text")
        words = distinct.filter(pc.invert(is_gap(distinct, GAPS))).to_pylist()
        if not words:
            return cls(name, "number", decimal, NUMBER_GAPS)
        if {word.lower() for word in words} <= {"true", "false"}:
            return cls(name, "boolean")
        # Among codes such as EU and US, NA is North America or Namibia.
        words = [word for word in words if word.lower() not in NUMBER_GAPS]
        codes = any(len(word) > 1 for word in words) and all(
            word.isupper() and len(word) <= 5 and word.lower() not in _ANSWERS for word in words
        )
        return cls(name, "label", gaps=tuple(word for word in GAPS if not (codes and word == "na")))

    def _refuse(self, cells: Any, bad: Any, lines: pd.Index, trouble: str) -> None:
        if (first := pc.index(bad, True).as_py()) >= 0:
            where = f"{lines.name or 'row'} {lines[first]}"
            raise InputError(f"Column {self.name!r}, {where}: {cells[first].as_py()!r} {trouble}")

    def _without_gaps(self, cells: Any) -> Any:
        return pc.if_else(is_gap(cells, self.gaps), None, cells)

    def _refuse_pair(self, cells: Any, word: str, other: str, lines: pd.Index) -> None:
        trouble = f"and {other!r} may be one label. Spell them alike, or keep both with --text {self.name!r}."
        self._refuse(cells, pc.equal(cells, word), lines, trouble)

    def _without_unit(self, cells: Any) -> Any:
        return pc.replace_substring_regex(cells, rf"\s*{re.escape(self.unit)}$", "") if self.unit else cells

    def _with_points(self, cells: Any, lines: pd.Index) -> Any:
        """1.200,5 becomes 1200.5. Leading zeros, signs, units and words stay."""
        changed = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
        return pd.array(pc.if_else(is_number(self._without_unit(cells), ","), changed, cells), dtype="str")

    def _written_numbers(self, typed: Any, lines: pd.Index) -> Any:
        """Numbers with separators, signs or units around them."""
        cells = self._without_unit(typed)
        advice = f"is not a number. Correct it, or read the column as labels with --text {self.name!r}."
        self.decimal = self.decimal or next(iter(decimal_marks(cells)), None)
        mark = self.decimal or "."
        if not pc.all(fits := is_number(cells, mark), min_count=0).as_py():
            either = pc.or_(fits, is_number(cells, "," if mark == "." else "."))
            self._refuse(typed, pc.invert(either), lines, advice)
        if self.decimal is None:
            unclear = "could have a decimal mark or a thousands separator. Say which with --decimal . or --decimal ,"
            self._refuse(typed, pc.match_substring_regex(cells, "[.,]"), lines, unclear)
        other = f"does not use the file's decimal mark, {mark!r}. Correct it, or set --decimal."
        self._refuse(typed, pc.invert(fits), lines, other)
        if pc.any(percent := pc.match_substring(cells, "%")).as_py():
            self._refuse(typed, pc.invert(percent), lines, "has no % sign, unlike other cells of the column.")
        return bare(cells, mark)

    def _numbers(self, cells: Any, lines: pd.Index) -> Any:
        found = plain_numbers(cells, self.decimal)
        if found is None:
            cells = self._without_gaps(cells)
            found = plain_numbers(cells, self.decimal)
        values = (self._written_numbers(cells, lines) if found is None else found).to_numpy(False)
        if (large := (np.abs(values) >= 2**53).any()) and not _any(cells, r"[^\d-]|\d{20}"):
            whole = pc.cast(cells, pa.int64())  # As floats, long IDs would merge.
            return pd.array(whole.to_pylist(), "Int64") if whole.null_count else whole.to_numpy()
        if self.known is not None:
            words = pc.unique(cells).drop_null()
            numbers = values[pc.index_in(words, cells).to_numpy()]
            for word, number in zip(words.to_pylist(), numbers.tolist(), strict=True):
                if (first := self.spellings.setdefault(number, word)) != word:
                    self._refuse_pair(cells, word, first, lines)
        return values.astype(np.int64) if not large and np.all(values == np.rint(values)) else values

    def _booleans(self, cells: Any, lines: pd.Index) -> Any:
        cells = self._without_gaps(cells)
        places = pc.index_in(pc.utf8_lower(cells), pa.array(list(_ANSWERS), cells.type))
        trouble = f"is neither true nor false. Correct it, or use --text {self.name!r}."
        self._refuse(cells, pc.and_(pc.is_null(places), pc.is_valid(cells)), lines, trouble)
        truth = pa.array(_ANSWERS.values()).take(places)
        return pd.array(truth.to_numpy(False), "boolean") if truth.null_count else truth.to_numpy(False)

    def meanings(self, cells: Any, lines: pd.Index) -> dict[str, str]:
        """Give labels that differ only in case, and yes beside true, their commonest spelling.

        `cells` is a dictionary array. Its gaps and its unused words are left out.
        """
        words = self._without_gaps(cells.dictionary).to_pylist()
        counts, known, meant = Counter[Any](), dict.fromkeys(self.known or ()), {}
        tallies = np.bincount(cells.indices.drop_null(), minlength=len(words)).tolist()
        for word, count in zip(words, tallies, strict=True):
            counts[word] += count
        del counts[None]
        counts = +counts
        answers = all(word.lower() in _ANSWERS for word in (*known, *self.spellings.values(), *counts))
        for word in (*known, *sorted(counts, key=lambda word: (-counts[word], word))):
            key = _ANSWERS[word.lower()] if answers else folded(word).rstrip(".") or word
            first = self.spellings.setdefault(
                key, word if word in known else unicodedata.normalize("NFC", word)
            )
            if answers:  # A later chunk may bring a third answer.
                self.spellings.setdefault(folded(word), first)
            meant[word] = word if word in known else first
            if word in _FORMULA_ERRORS:
                self._refuse(
                    cells, pc.equal(cells, word), lines, "is a spreadsheet's error. Correct or empty it."
                )
            if meant[word] != word and not (answers or _one_label(word, first)):
                self._refuse_pair(cells, word, first, lines)
        return meant

    def _labels(self, cells: Any, lines: pd.Index) -> Any:
        encoded = pc.dictionary_encode(cells)
        words = map(self.meanings(encoded, lines).get, encoded.dictionary.to_pylist())
        return pd.array(pa.array(words, pa.large_string()).take(encoded.indices), dtype="str")

    def convert(self, cells: Any, lines: pd.Index) -> pd.Series:
        """One chunk's cells as a Series, or an error that names the first cell that does not fit."""
        if self.kind == "text":
            return pd.Series(pd.array(self._without_gaps(cells), dtype="str"), lines, name=self.name)
        read = {
            "number": self._numbers,
            "boolean": self._booleans,
            "label": self._labels,
            "points": self._with_points,
        }
        return pd.Series(read[self.kind](cells, lines), lines, name=self.name, copy=False)


def _one_label(*spellings: str) -> bool:
    """Whether the difference is a typist's. In short or mixed-case codes, such as genotypes, case has a meaning."""
    words = set(map(_evened, spellings))
    usual = all(word in (word.lower(), word.upper(), word.title(), word.capitalize()) for word in words)
    key, *others = set(map(folded, spellings))
    return not others and (len(words) == 1 or key in ("y", "n", "no") or (usual and len(key) > 2))

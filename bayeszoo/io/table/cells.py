"""Give a column of text cells its type: numbers, true/false, or labels."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeszoo.core.errors import InputError

#: Gaps in any column, and the further words that are gaps only among numbers.
GAPS = ("", "na", "n/a", "#n/a", "nan", "null", "?")
NUMBER_GAPS = (*GAPS, "none", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "missing", "<na>")
_ANSWERS = {"yes": True, "true": True, "no": False, "false": False}

_SPACES = "' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"


def _number_pattern(decimal: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{',' if decimal == '.' else '.'}{_SPACES}]\d{{3}})+)"
    number = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity"
    signed = rf"[+\-\x{{2212}}]?([$€£¥]\s?)?-?({number})([\s\x{{a0}}]?[%$€£¥])?"
    return rf"(?i)^({signed}|\({signed}\))$"


def is_number(cells: Any, decimal: str) -> Any:
    return pc.match_substring_regex(cells, _number_pattern(decimal))


def is_gap(cells: Any, words: Iterable[str] = NUMBER_GAPS) -> Any:
    return pc.or_(pc.is_null(cells), pc.is_in(pc.utf8_lower(cells), pa.array(words, cells.type)))


def _count(mask: Any) -> int:
    return int(pc.sum(mask).as_py() or 0)


def decimal_marks(distinct: Any) -> set[str]:
    """The decimal mark, if a column's distinct cells are numbers under only one of the two."""
    filled = distinct.filter(pc.invert(is_gap(distinct)))
    fitting = {mark for mark in ".," if len(filled) and _count(is_number(filled, mark)) == len(filled)}
    return fitting if len(fitting) == 1 else set()


@dataclass
class Column:
    """How one column is read. The first rows decide, and later ones must fit.

    kind: "number", "boolean", "label", or "text", which is left as typed.
    decimal: "." or ","; None while nothing has shown which.
    """

    name: str
    kind: str
    decimal: str | None = None
    gaps: tuple[str, ...] = GAPS
    spellings: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, cells: Any, decimal: str | None, as_text: bool) -> "Column":
        if as_text:
            return cls(name, "text", gaps=("",))
        filled = cells.filter(pc.invert(is_gap(cells)))
        numbers = filled.filter(pc.or_(is_number(filled, "."), is_number(filled, ",")))
        if 2 * len(numbers) >= len(filled) and (len(numbers) or _count(is_gap(cells, GAPS)) == len(cells)):
            padded = (
                _count(pc.match_substring_regex(filled, r"^0\d+$"))
                and len(pc.unique(pc.utf8_length(filled))) == 1
            )
            if padded:  # Codes such as postcodes.
                return cls(name, "label")
            own = decimal_marks(pc.unique(numbers))
            return cls(name, "number", decimal or next(iter(own), None), NUMBER_GAPS)
        distinct = pc.unique(filled)
        words = distinct.to_pylist() if len(distinct) <= 1000 else None
        if words is None:
            return cls(name, "text")
        if {word.lower() for word in words} <= {"true", "false"} and _count(is_gap(cells, GAPS)) + len(
            filled
        ) == len(cells):
            return cls(name, "boolean")
        # Among codes such as EU and US, NA is North America or Namibia.
        codes = any(len(word) > 1 for word in words) and all(
            word.isupper() and len(word) <= 5 and word.lower() not in _ANSWERS for word in words
        )
        return cls(name, "label", gaps=tuple(word for word in GAPS if not (codes and word == "na")))

    def _refuse(self, cells: Any, bad: Any, lines: pd.Index, trouble: str) -> None:
        if (first := pc.index(bad, True).as_py()) >= 0:
            raise InputError(f"Column {self.name!r}, line {lines[first]}: {cells[first].as_py()!r} {trouble}")

    def _numbers(self, cells: Any, lines: pd.Index) -> Any:
        plain = pc.match_substring_regex(cells, r"^-?\d+(\.\d+)?$" if self.decimal == "." else r"^-?\d+$")
        if pc.all(plain).as_py() is not False:
            return pc.cast(cells, pa.float64())
        advice = f"is not a number. Correct it, or read the column as labels with --text {self.name!r}."
        if self.decimal is None:
            self.decimal = next(iter(decimal_marks(pc.unique(cells))), None)
        if self.decimal is None:
            self._refuse(
                cells, pc.invert(pc.or_(is_number(cells, "."), is_number(cells, ","))), lines, advice
            )
            unclear = "could have a decimal mark or a thousands separator. Say which with --decimal . or --decimal ,"
            self._refuse(cells, pc.match_substring_regex(cells, "[.,]"), lines, unclear)
        decimal = self.decimal or "."
        other = is_number(cells, "," if decimal == "." else ".")
        wrong = pc.invert(is_number(cells, decimal))
        self._refuse(
            cells,
            pc.and_(wrong, other),
            lines,
            f"does not use the file's decimal mark, {decimal!r}. Correct it, or set --decimal.",
        )
        self._refuse(cells, wrong, lines, advice)
        percent = pc.match_substring(cells, "%")
        if pc.any(percent).as_py():
            self._refuse(cells, pc.invert(percent), lines, "has no % sign, unlike other cells of the column.")
        bare = pc.replace_substring_regex(cells, rf"[()%$€£¥+{_SPACES}{',' if decimal == '.' else '.'}]", "")
        bare = pc.replace_substring(pc.replace_substring(bare, "\N{MINUS SIGN}", "-"), ",", ".")
        factor = pc.if_else(pc.starts_with(cells, "("), -1.0, 1.0)
        return pc.divide(pc.multiply(pc.cast(bare, pa.float64()), factor), pc.if_else(percent, 100.0, 1.0))

    def _one_spelling(self, cells: Any, lines: pd.Index) -> Any:
        """Give labels that differ only in case, and yes beside true, their commonest spelling."""
        counted = sorted(
            pc.value_counts(cells.drop_null()).to_pylist(), key=lambda pair: (-pair["counts"], pair["values"])
        )
        words = [pair["values"] for pair in counted]
        answers = all(word.lower() in _ANSWERS for word in words)
        meant = []
        for word in words:
            key = str(_ANSWERS[word.lower()]) if answers else " ".join(word.casefold().split())
            first = self.spellings.setdefault(key, word)
            usual = all(w in (w.lower(), w.upper(), w.title(), w.capitalize()) for w in (word, first))
            if first != word and not (answers or key in ("y", "n") or (usual and len(key) > 2)):
                trouble = f"and {first!r} may be one label. Spell them alike, or keep both with --text {self.name!r}."
                self._refuse(cells, pc.equal(cells, word), lines, trouble)
            meant.append(first)
        return (
            cells if meant == words else pa.array(meant).take(pc.index_in(cells, pa.array(words, cells.type)))
        )

    def convert(self, cells: Any, lines: pd.Index) -> pd.Series:
        cells = pc.if_else(is_gap(cells, self.gaps), None, cells)
        if self.kind == "number":
            values = self._numbers(cells, lines).to_numpy(zero_copy_only=False)
            whole = np.all((values == np.rint(values)) & (np.abs(values) < 2**53))
            return pd.Series(values.astype(np.int64) if whole else values, lines, name=self.name)
        if self.kind == "boolean":
            lower = pc.utf8_lower(cells)
            known = pc.or_(pc.is_null(cells), pc.is_in(lower, pa.array(list(_ANSWERS), cells.type)))
            self._refuse(
                cells,
                pc.invert(known),
                lines,
                f"is neither true nor false. Correct it, or use --text {self.name!r}.",
            )
            truth = pc.or_(pc.equal(lower, "true"), pc.equal(lower, "yes"))
            return pd.Series(
                truth.to_numpy(zero_copy_only=False),
                lines,
                "boolean" if truth.null_count else bool,
                self.name,
            )
        if self.kind == "label":
            cells = self._one_spelling(cells, lines)
        return pd.Series(pd.array(cells, dtype="str"), lines, name=self.name)

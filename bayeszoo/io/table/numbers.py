"""Numbers as people write them. Each function takes an Arrow array of trimmed text cells."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_SPACES = "' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
#: Whole numbers with a unit and no more values than this, such as doses, are labels.
_MOST_DOSES = 10


def is_number(cells: Any, decimal: str) -> Any:
    """Which cells are numbers under a decimal mark, with any thousands separators, signs and currency."""
    whole = rf"(\d+|[1-9]\d{{0,2}}([{',' if decimal == '.' else '.'}{_SPACES}]\d{{3}})+)"
    whole += r"|[1-9]\d?(,\d\d)+,\d{3}" if decimal == "." else ""  # Lakhs and crores.
    number = rf"({whole})([{decimal}]\d*)?|[{decimal}]\d+"
    signed = rf"[+\-\x{{2212}}]?([$€£¥₹]\s?)?-?(({number})(e[+-]?\d+)?|inf|infinity)([\s\x{{a0}}]?[%$€£¥₹])?"
    return pc.match_substring_regex(cells, rf"(?i)^({signed}|\({signed}\)|({number})-)$")


def plain_numbers(cells: Any, decimal: str | None = ".") -> Any:
    """The cells as floats if a program could have written them all, which is the fast way; else None."""
    if decimal != ".":
        if any(pc.any(pc.match_substring(cells, mark)).as_py() for mark in ("." if decimal else ".,")):
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        pc.cast(cells[:50], pa.float64())  # Arrow goes on after a bad cell, and each one is slow.
        return pc.cast(cells, pa.float64())
    except pa.ArrowInvalid:
        return None


def bare(cells: Any, decimal: str) -> Any:
    """Cells that pass `is_number`, as floats."""
    negative = pc.or_(pc.starts_with(cells, "("), pc.ends_with(cells, "-"))
    digits = pc.replace_substring_regex(
        cells, rf"[()%$€£¥₹+\s{_SPACES}{',' if decimal == '.' else '.'}]|-$", ""
    )
    digits = pc.replace_substring(pc.replace_substring(digits, "\N{MINUS SIGN}", "-"), ",", ".")
    signed = pc.multiply(pc.cast(digits, pa.float64()), pc.if_else(negative, -1.0, 1.0))
    return pc.divide(signed, pc.if_else(pc.match_substring(cells, "%"), 100.0, 1.0))


def decimal_marks(cells: Any) -> set[str]:
    """The decimal mark, if the cells are all numbers under one of the two and not under the other."""
    marked = cells.filter(pc.match_substring_regex(cells, "[.,]"))
    fitting = {mark for mark in ".," if len(marked) and pc.all(is_number(marked, mark)).as_py()}
    return fitting if len(fitting) == 1 else set()


def unit_of(cells: Any) -> str:
    """The word after the number in most cells, as in "3.2 kg", if they are measurements; else ""."""
    # The pattern below takes milliseconds to compile, so a simple one goes first.
    if 2 * pc.sum(pc.match_substring_regex(cells, r"^[+\-\x{2212}]?\d"), min_count=0).as_py() <= len(cells):
        return ""
    parts = pc.extract_regex(cells, r"^(?P<number>[+\-\x{2212}]?\d[\d.,]*)\s?(?P<unit>[\pL°][\pL°/²³]{0,9})$")
    if 2 * len(parts := parts.drop_null()) <= len(cells):
        return ""
    unit = max(pc.value_counts(parts.field("unit")).to_pylist(), key=lambda pair: pair["counts"])
    distinct = len(pc.unique(parts.field("number")))
    fractions = pc.any(pc.match_substring_regex(parts.field("number"), "[.,]")).as_py()
    measured = distinct > _MOST_DOSES or (fractions and 2 * distinct > len(parts))
    return str(unit["values"]) if measured and 2 * unit["counts"] > len(cells) else ""

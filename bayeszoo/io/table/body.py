"""Tell a table's rows from the blank rows, totals and notes that lie among and below them."""

import re
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeszoo.core.errors import DataWarning, warn
from bayeszoo.core.records import Array

#: Line numbers, and one Arrow array of text for each column.
type Rows = tuple[pd.Index, list[Any]]

_TOTAL = re.compile(r"(grand |overall )?(totals?|sum):?", re.IGNORECASE)
_NOTE = re.compile(r"(sources?|notes?)\s*:|\* ?\w+ \w|```$", re.IGNORECASE)


def _trimmed(cells: Any) -> Any:
    """Most columns hold only visible ASCII characters, which one look at their bytes shows."""
    visible = np.frombuffer(cells.buffers()[2] or b"", np.int8).min(initial=127) > ord(" ")
    return cells if visible else pc.utf8_trim_whitespace(cells)


def _filled(columns: list[Any], first_as_typed: Any) -> Array:
    """Which rows are not blank. In a single column a quoted empty cell is a gap, and so counts."""
    if len(columns) > 1:
        if pc.all(pc.not_equal(columns[0], ""), skip_nulls=False).as_py():
            return np.ones(len(columns[0]), dtype=bool)
        return reduce(pc.or_, (pc.not_equal(c, "").fill_null(False) for c in columns)).to_numpy(False)
    keep = pc.invert(pc.utf8_is_space(first_as_typed)).fill_null(False).to_numpy(False)
    if inner := int((~np.trim_zeros(keep)).sum()):
        warn(DataWarning(f"Skipped {inner:,} empty lines. With one column, they may be missing values."))
    return keep


def _closing(lines: pd.Index, columns: list[Any]) -> str | None:
    """What the last row holds, if that is not data."""
    cells = [(column, cell) for column in columns if (cell := column[-1].as_py())]
    if len(lines) < 2 or not cells or pc.index(*cells[0]).as_py() < len(lines) - 1:
        return None
    if _TOTAL.fullmatch(text := cells[0][1]):
        return "totals"
    apart = len(columns) > 1 and lines[-1] - lines[-2] > 1 and len(text.split()) > 2
    return "a note" if len(cells) == 1 and (apart or _NOTE.match(text)) else None


def data_rows(chunks: Iterable[tuple[Array, list[Any]]], width: int) -> Iterator[Rows]:
    """At least one chunk of trimmed cells, without blank rows, and without closing totals and notes."""
    held: Rows = pd.Index([], int, name="line"), [pa.array([], pa.string())] * width
    for numbers, typed in chunks:
        columns = list(map(_trimmed, typed))
        if (keep := _filled(columns, typed[0])).any():
            if len(held[0]):
                yield held
            held = (
                pd.Index(numbers[keep], name="line"),
                columns if keep.all() else [c.filter(keep) for c in columns],
            )
    lines, columns = held
    while len(lines) and (found := _closing(lines, columns)):
        warn(DataWarning(f"Left out line {lines[-1]}, which holds {found}."))
        lines, columns = lines[:-1], [column[:-1] for column in columns]
    yield lines, columns

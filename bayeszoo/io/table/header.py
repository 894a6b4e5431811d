"""Find where a table starts among the first rows of a file, and what its columns are called."""

from collections import Counter
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from bayeszoo.core.errors import InputError
from bayeszoo.io.table.cells import NUMBER_GAPS
from bayeszoo.io.table.numbers import is_number


@dataclass(frozen=True)
class Header:
    """`skip` rows come before the data. A column without a name is called "column 1" and so on."""

    skip: int
    names: list[str]


def _numeric_cells(rows: list[list[str]]) -> set[str]:
    cells = pa.array(list({cell for row in rows for cell in row}), pa.string())
    return set(cells.filter(pc.or_(is_number(cells, "."), is_number(cells, ","))).to_pylist())


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _first_row(rows: list[list[str]], width: int, numbers: set[str]) -> int:
    """The first row that is as wide as the table, passing over titles and notes."""
    most = max(_filled(row) for row in rows if len(row) == width)
    least = max(min(most, 2), most // 2 + 1 if most > 2 else 1)
    wide = [
        i
        for i, row in enumerate(rows)
        # A header may leave out the name of a leading column of row numbers.
        if (_filled(row) >= least or (most == 2 == len(row) and not row[0] and row[1]))
        and len(row) >= width - 1
        and not row[0].startswith(("# ", "```"))
    ]
    for first, second, third in zip(wide, wide[1:], wide[2:], strict=False):
        words_then_numbers = not numbers.intersection(rows[second]) and numbers.intersection(rows[third])
        gaps_only = all(
            a.lower() in NUMBER_GAPS for a, b in zip(rows[second], rows[third], strict=False) if b in numbers
        )
        set_apart = second > first + 1 or len(rows[first]) != width or rows[first][0].endswith(":")
        sentence = most == 1 and len(max(rows[first]).split()) > 2 >= len(max(rows[second]).split())
        if not (words_then_numbers and not gaps_only and (set_apart or sentence)):
            return first
    return wide[max(len(wide) - 2, 0)] if wide else next(i for i, row in enumerate(rows) if any(row))


def _is_data(first: list[str], body: list[list[str]], numbers: set[str], line: int) -> bool:
    """Whether the first row is data, because it looks like the rows below it."""
    columns = [
        [cell for cell in column if cell.lower() not in NUMBER_GAPS] for column in zip(*body, strict=False)
    ]
    pairs = list(zip(first, columns or [[cell] if cell in numbers else [] for cell in first], strict=False))
    over_numbers = [
        cell for cell, column in pairs if column and 2 * sum(c in numbers for c in column) > len(column)
    ]
    if not over_numbers:
        return 2 * sum(cell in column for cell, column in pairs) > len(pairs)
    if not all(cell in numbers or cell.lower() in NUMBER_GAPS for cell in over_numbers) or not any(
        over_numbers
    ):
        return False
    run = [int(cell) for cell in over_numbers if cell.isdecimal()]
    counting = (
        len(run) > 1
        and run == list(range(run[0], run[0] + len(run)))
        and (run[0] == 0 or 1800 < run[0] < 2200)
    )
    if counting:
        raise InputError(
            f"Line {line} ({', '.join(first[:4])}) could be column names or data. "
            f"Use --header {line} if it holds names, or --header 0 if there are none."
        )
    return True


def find_header(rows: list[list[str]], header: int | None) -> Header:
    """`rows` are trimmed cells. `header` is the line with the names, 0 for none, or None to find out."""
    if not any(map(any, rows)):
        raise InputError("The file is empty.")
    if header is not None and not 0 <= header <= len(rows):
        raise InputError(f"header must be 0 or one of the first {len(rows)} lines, but it is {header}.")
    below = [row for row in rows[max((header or 0) - 1, 0) :] if any(row)] or rows
    width = max(Counter(map(len, below)).items(), key=lambda pair: (pair[1], pair[0]))[0]
    numbers = _numeric_cells(rows)
    start = header - 1 if header else _first_row(rows, width, numbers)
    first, body = rows[start], [row for row in rows[start + 1 :] if any(row) and len(row) == width]
    if header == 0 or (header is None and _is_data(first, body, numbers, start + 1)):
        above = [row for row in rows[:start] if any(row)]
        if (
            header is None
            and above
            and width == 2
            and len(above[-1]) == 1
            and all(row[1].isdecimal() for row in body)
        ):
            raise InputError(
                f"Line {start + 1} ({','.join(first)}) is either one number with a decimal comma or two columns "
                "without names. Use --decimal , for the first, or --header 0 for the second."
            )
        # Rows with gaps are narrow, like titles, but they hold numbers.
        while (
            start
            and len(rows[start - 1]) == width
            and any(rows[start - 1])
            and set(rows[start - 1]) <= {"", *numbers}
        ):
            start -= 1
        return Header(start, [f"column {i + 1}" for i in range(width)])
    if (
        len(first) == width - 1
    ):  # R leaves out the name of its row names; others end each row with a separator.
        first = [*first, ""] if not any(row[-1] for row in body) else ["", *first]
    names = [" ".join(name.split()) or f"column {i + 1}" for i, name in enumerate(first)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Line {start + 1} names two columns {twice[0]!r}. Rename one, or set --header.")
    return Header(start + 1, names)

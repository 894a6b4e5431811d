"""Open text and Excel files as chunks of text cells."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bayeszoo.core.errors import InputError
from bayeszoo.core.records import Array
from bayeszoo.io.table.header import find_header

CHUNK_BYTES = 4 * 2**20
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Cells:
    """Column names, and chunks of (line numbers, one array of text for each column).

    `decimal` is the mark that the format implies where nothing in the numbers shows it.
    """

    names: list[str]
    chunks: Callable[[], Iterator[tuple[Array, list[Any]]]]
    decimal: str | None
    empty: bool


def detect_encoding(sample: bytes) -> str:
    """UTF-8, UTF-16 or the Western Windows code page. Short files do not tell other code pages apart."""
    if sample.isascii() and b"\0" not in sample:
        return "utf_8"
    from charset_normalizer import from_bytes

    best = from_bytes(
        sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10, steps=1, chunk_size=len(sample)
    ).best()
    if best is None:
        raise InputError(
            "The file is not text in UTF-8, UTF-16 or Windows-1252. Name its encoding with --encoding."
        )
    return best.encoding


def _delimiter(lines: list[str], decimal: str | None) -> str:
    if stated := re.fullmatch(r"sep=(.)\s*", lines[0]):  # Excel's own hint.
        return stated[1]
    # The later lines are the likelier to be data, and a mark that most of those lack separates nothing.
    bare = [line for line in re.sub(r'"[^"]*"', '""', "".join(lines)).splitlines() if line.strip()]
    body = bare[min(len(bare) // 3, 10) :][:50]
    marks = [mark for mark in ",;\t|" if 2 * sum(mark in line for line in body) > len(body)]
    if decimal == "," and not any('"' in line for line in body):
        marks = [mark for mark in marks if mark != ","]
    if len(marks) < 2:
        return marks[0] if marks else ";" if decimal == "," else ","
    # Commas in every row's text look like a table of their own, until the header is counted too.
    if len(even := [mark for mark in marks if len({line.count(mark) for line in bare[:60]}) == 1]) == 1:
        return even[0]
    from clevercsv import Detector

    dialect = Detector().detect("".join(lines[:60]), delimiters=marks)
    if dialect is None or not dialect.delimiter:
        raise InputError(
            f"Columns may be separated by {' or '.join(map(repr, marks))}. Say which with --delimiter."
        )
    return str(dialect.delimiter)


def text_cells(
    open_file: Callable[[], Any],
    delimiter: str | None,
    decimal: str | None,
    encoding: str | None,
    header: int | None,
) -> Cells:
    """A delimited text file. `open_file` gives its bytes afresh, and each option that is None is found out."""
    with open_file() as file:
        sample = file.read(CHUNK_BYTES)
    if len(sample) == CHUNK_BYTES:  # Cut between characters, in UTF-16 as well.
        sample = sample[
            : sample.rfind(b"\n") // 2 * 2
            if sample[:2] in (b"\xff\xfe", b"\xfe\xff")
            else sample.rfind(b"\n")
        ]
    encoding = encoding or detect_encoding(sample)
    text = io.TextIOWrapper(io.BytesIO(sample), encoding, newline="")
    lines = [next(text, "").removeprefix("\ufeff"), *itertools.islice(text, 10 * _SAMPLE_ROWS)]
    if any("\0" in line for line in lines):
        raise InputError(
            "The file holds NUL characters, so it is not a CSV, TSV, Excel or Parquet file. "
            "If it is UTF-16 text, say so with --encoding utf-16-le."
        )
    mark = "\t" if delimiter in ("tab", r"\t") else delimiter or _delimiter(lines, decimal)
    if len(mark) != 1:
        raise InputError(f"delimiter must be one character, or 'tab', but it is {mark!r}.")
    csv.field_size_limit(max(csv.field_size_limit(), CHUNK_BYTES))
    reader, rows, ends = csv.reader(lines, delimiter=mark), [], [0]
    for row in itertools.islice(reader, _SAMPLE_ROWS):
        rows.append([cell.strip() for cell in row])
        ends.append(reader.line_num)
    found = find_header(rows, header)
    empty = len(rows) < _SAMPLE_ROWS and not any(map(any, rows[found.skip :]))

    def chunks() -> Iterator[tuple[Array, list[Any]]]:
        skipped: list[Any] = []

        def note(row: Any) -> str:
            skipped.append(row)
            return "skip"

        if empty:
            return
        # Lines above the data are skipped by count. A header cell may hold a line break, which the count includes.
        first, done = ends[found.skip] + 1, 0
        with open_file() as file:
            batches = pyarrow.csv.open_csv(
                file,
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=CHUNK_BYTES,
                    skip_rows=first - 1,
                    column_names=found.names,
                    encoding=encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=mark,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=note,
                ),
                # An empty line is null. An empty pair of quotes is how a one-column file writes a gap.
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(found.names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=len(found.names) > 1,
                ),
            )
            for batch in batches:
                numbers = first + done + np.arange(len(batch))
                left_out = np.array([row.number for row in skipped], dtype=int)
                numbers += np.searchsorted(left_out - np.arange(len(left_out)), numbers, side="right")
                for row in skipped:
                    _refuse_ragged(row, mark, int(numbers.max(initial=0)))
                done += len(batch)
                if len(batch):
                    _refuse_open_quote(batch.columns, mark, numbers[-1])
                yield numbers, batch.columns

    return Cells(found.names, chunks, None if mark == ";" else ".", empty)


def _refuse_ragged(row: Any, mark: str, last_data_line: int) -> None:
    """A line of another width is an error, unless it is blank, or a note below the table."""
    footnote = row.actual_columns == 1 and row.number > last_data_line and len(row.text.split()) > 1
    if row.text.strip(f'{mark} \t"`\x1a') and not footnote and not row.text.startswith("#"):
        raise InputError(
            f"Line {row.number} has {row.actual_columns} cells, but the table has {row.expected_columns} columns: "
            f"{row.text[:60]!r}. Correct it, or set --delimiter, --decimal or --header."
        )


def _refuse_open_quote(columns: list[Any], mark: str, line: int) -> None:
    """A quotation mark that is never closed takes the rest of the file into the last cell."""
    cell = columns[-1][-1].as_py() or ""
    first, *rest = cell.splitlines() or [""]
    if rest and cell[-1] in "\r\n" and rest[0].count(mark) == len(columns) - 1:
        raise InputError(
            f"Line {line}: the quotation mark before {first[:40]!r} is never closed. Correct it."
        )


def _as_text(value: Any) -> str:
    """A workbook's cell as a CSV file would hold it. An error, such as #REF!, has its text in `value`."""
    value = getattr(value, "value", value)
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()


def excel_cells(source: Any, sheet: str | None, header: int | None) -> Cells:
    """One sheet of a workbook, which is read whole."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(source)
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
        filled = [name for name, content in sheets.items() if content.height]
    except CalamineError as error:
        raise InputError(f"The file is not a workbook that can be read: {error}.") from error
    if (sheet is None and len(filled) > 1) or (sheet is not None and sheet not in filled):
        raise InputError(
            f"The workbook has the sheets {', '.join(map(repr, filled))}. Choose one with --sheet."
        )
    values = (
        sheets[sheet or filled[0]].to_python(skip_empty_area=False, preserve_errors=True) if filled else []
    )
    rows = [[_as_text(value) for value in row] for row in values]
    found = find_header(rows[:_SAMPLE_ROWS], header)
    columns = [
        pa.array([row[k] or None for row in rows[found.skip :]], pa.string()) for k in range(len(found.names))
    ]
    numbers = np.arange(found.skip, len(rows)) + 1
    return Cells(found.names, lambda: iter([(numbers, columns)]), ".", empty=not len(numbers))

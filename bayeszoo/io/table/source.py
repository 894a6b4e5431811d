"""A table in a file, read whole or in chunks."""

import csv
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeszoo.core import options
from bayeszoo.core.errors import DataWarning, InputError, nearest, warn
from bayeszoo.io.atomic import PathLike
from bayeszoo.io.table.cells import Column, decimal_marks
from bayeszoo.io.table.formats import Cells, excel_cells, text_cells
from bayeszoo.io.table.selection import Selection

_TOTAL = re.compile(r"(grand |overall )?(totals?|sum):?", re.IGNORECASE)
_PARQUET_CELLS = 2**21


class Table:
    """A file, a folder of Parquet files, or "-" for standard input. `read_table` explains the options."""

    def __init__(
        self,
        path: PathLike,
        *,
        text: Collection[str] = (),
        delimiter: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        header: int | None = None,
        sheet: str | None = None,
    ) -> None:
        self.path, self._decimal = (
            Path(path).expanduser(),
            decimal and options.one_of("decimal", decimal, (".", ",")),
        )
        self._piped = sys.stdin.buffer.read() if str(path) == "-" else None
        if self._piped is None and not self.path.exists():
            raise InputError(f"There is no file {path}.")
        if self._piped is None and not (self.path.is_file() or self.path.is_dir()):
            self._piped = self.path.read_bytes()  # A pipe can be read only once.
        self._cells: Cells | None = None
        with self._explained():
            start = b"PAR1" if self.path.is_dir() else self._open(raw=True).read(4)
            self._compression = "gzip" if start[:2] == b"\x1f\x8b" else None
            if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
                self._cells = excel_cells(self._open(), sheet, header)
            elif start != b"PAR1":
                self._cells = text_cells(self._open, delimiter, decimal, encoding, header)
            self.columns = self._cells.names if self._cells else self._parquet_columns()
        self.text = {self.column(name) for name in ([text] if isinstance(text, str) else text)}

    def _open(self, raw: bool = False) -> Any:
        source = self.path if self._piped is None else pa.py_buffer(self._piped)
        return pa.input_stream(source, compression=None if raw else self._compression)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (pa.ArrowException, OSError, UnicodeError, LookupError, csv.Error) as error:
            advice = (
                " Name its encoding with --encoding." if re.search("UTF8|codec|encoding", str(error)) else ""
            )
            raise InputError(f"{self.path} cannot be read: {str(error).splitlines()[0]}.{advice}") from error

    @cached_property
    def _parquet(self) -> Any:
        import pyarrow.dataset as ds

        if self._piped is not None:
            return ds.dataset(ds.ParquetFileFormat().make_fragment(pa.py_buffer(self._piped)).to_table())
        return ds.dataset(self.path, format="parquet", partitioning="hive")

    def _parquet_columns(self) -> list[str]:
        return [name for name in self._parquet.schema.names if not name.startswith("__index_level_")]

    def column(self, name: str) -> str:
        """The file's own spelling of a column's name."""
        alike = [column for column in self.columns if column.casefold() == name.strip().casefold()]
        if name in self.columns or len(alike) == 1:
            return name if name in self.columns else alike[0]
        raise InputError(f"{self.path} has no column {name!r}. {nearest(name, self.columns)}")

    def __getitem__(self, key: str | Sequence[str]) -> Selection:
        return Selection(
            self, self.column(key) if isinstance(key, str) else [self.column(name) for name in key]
        )

    @property
    def is_parquet_on_disk(self) -> bool:
        return self._cells is None and self._piped is None

    @property
    def is_large(self) -> bool:
        """Whether reading it whole could take more than a few hundred megabytes."""
        if self._cells is None:
            return bool(self._parquet.count_rows() * len(self.columns) > 20_000_000)
        size = self.path.stat().st_size if self._piped is None else len(self._piped)
        return size * (10 if self._compression else 1) > 50_000_000

    def _rows(self) -> Iterator[tuple[pd.Index, list[Any]]]:
        """Chunks of trimmed cells, without blank rows and a closing row of totals."""
        assert self._cells is not None
        held, seen = None, 0
        for numbers, columns in self._cells.chunks():
            columns = [pc.utf8_trim_whitespace(column) for column in columns]
            if len(columns) == 1:
                filled = pc.is_valid(columns[0])
                keep = filled.to_numpy(zero_copy_only=False)
                if keep.any() and (
                    inner := int((~keep[keep.argmax() : len(keep) - keep[::-1].argmax()]).sum())
                ):
                    warn(
                        DataWarning(
                            f"Skipped {inner:,} empty lines. With one column, they may be missing values."
                        )
                    )
            else:
                filled = reduce(pc.or_, (pc.not_equal(column.fill_null(""), "") for column in columns))
            keep = filled.to_numpy(zero_copy_only=False)
            if keep.any() or held is None:
                if held is not None and len(held[0]):
                    yield held
                held = pd.Index(numbers[keep], name="line"), [column.filter(filled) for column in columns]
                seen += len(held[0])
        lines, columns = held or (pd.Index([], name="line"), [pa.array([], pa.string())] * len(self.columns))
        if seen > 2 and len(lines):
            label = next(((column, cell) for column in columns if (cell := column[-1].as_py())), None)
            if (
                label
                and _TOTAL.fullmatch(label[1])
                and pc.index(label[0], label[1]).as_py() == len(lines) - 1
            ):
                warn(DataWarning(f"Left out line {lines[-1]}, which holds totals."))
                lines, columns = lines[:-1], [column[:-1] for column in columns]
        yield lines, columns

    def _readers(self, columns: list[Any]) -> dict[str, Column]:
        assert self._cells is not None
        decimal = self._decimal
        if decimal is None:
            marks = set().union(*(decimal_marks(pc.unique(column)) for column in columns))
            quoted_commas = any(
                pc.any(pc.match_substring_regex(c, r"^[^a-zA-Z]*\d,\d")).as_py() for c in columns
            )
            decimal = (
                marks.pop() if len(marks) == 1 else None if marks or quoted_commas else self._cells.decimal
            )
        return {
            name: Column.of(name, cells, decimal, name in self.text)
            for name, cells in zip(self.columns, columns, strict=True)
        }

    def chunks(self, columns: Sequence[str] | None = None, lenient: bool = False) -> Iterator[pd.DataFrame]:
        """The named columns, or all, a few megabytes at a time. Text files are indexed by line number.

        If `lenient`, a column that cannot be typed stays text, and its error goes into `attrs["errors"]`.
        """
        wanted = self.columns if columns is None else list(dict.fromkeys(map(self.column, columns)))
        with self._explained():
            if self._cells is None:
                yield from self._parquet_chunks(wanted)
                return
            readers = None
            for lines, cells in self._rows():
                readers = readers or self._readers(cells)
                by_name, typed, errors = dict(zip(self.columns, cells, strict=True)), {}, {}
                for name in wanted:
                    try:
                        typed[name] = readers[name].convert(by_name[name], lines)
                    except InputError as error:
                        if not lenient:
                            raise
                        typed[name], errors[name] = (
                            Column(name, "text").convert(by_name[name], lines),
                            str(error),
                        )
                frame = pd.DataFrame(typed, lines)
                frame.attrs = {"errors": errors} if errors else {}
                yield frame

    def _parquet_chunks(self, wanted: list[str]) -> Iterator[pd.DataFrame]:
        size, done = max(_PARQUET_CELLS // max(len(wanted), 1), 1), 0
        for batch in self._parquet.to_batches(
            columns=wanted, batch_size=size, batch_readahead=1, fragment_readahead=1
        ):
            frame = batch.to_pandas(ignore_metadata=True, split_blocks=True)
            frame.index += done
            done += len(frame)
            yield frame
        if not done:
            yield self._parquet.schema.empty_table().select(wanted).to_pandas(ignore_metadata=True)

    def as_typed(self) -> pd.DataFrame:
        """Every column for writing back: numbers as numbers, and anything doubtful as the text it was."""
        return pd.concat(self.chunks(lenient=True))

    def read(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        return pd.concat(self.chunks(columns))


def scan_table(path: PathLike, **how: Any) -> Table:
    """Open a file as `read_table` does, without reading it: `fit(table[["a", "b"]], table["y"])` then streams it.

    Models with sufficient statistics need constant memory for that. Others read the columns whole.
    """
    return Table(path, **how)


def read_table(path: PathLike, columns: Sequence[str] | None = None, **how: Any) -> pd.DataFrame:
    """Read a CSV, TSV, Excel or Parquet file, gzipped text, or standard input ("-"), as people save them.

    Anything ambiguous is an error that names the cell and the option that settles it:
        text: columns to keep exactly as typed. delimiter, decimal ("." or ","), encoding: of a text file.
        header: the line that holds the column names, or 0 for none. sheet: of a workbook.
    """
    table = Table(path, **how)
    frame = table.read(columns).reset_index(drop=True)
    empty = [
        name for name, cells in frame.items() if re.fullmatch(r"column \d+", name) and cells.isna().all()
    ]
    return frame.drop(columns=empty)

"""A table in a file, read whole or in chunks."""

import csv
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeszoo.core import options
from bayeszoo.core.errors import InputError, nearest
from bayeszoo.core.threads import read_ahead
from bayeszoo.io.atomic import PathLike
from bayeszoo.io.table.body import data_rows
from bayeszoo.io.table.cells import Column, folded, sample_of
from bayeszoo.io.table.formats import Cells, excel_cells, text_cells
from bayeszoo.io.table.numbers import decimal_marks
from bayeszoo.io.table.parquet import Chunk, Parquet, Run, chunk_rows, joined
from bayeszoo.io.table.selection import Selection
from bayeszoo.io.table.spellings import Meanings, Spellings

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Table:
    """A file, a folder of Parquet files, or "-" for standard input. `read_table` explains the options.

    `columns` lists the names, and `text` holds those whose cells stay as typed. Those in `categorical` come from
    `read` and `parts` as Categoricals, which a regression takes for labels even if they look like measurements.
    """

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
        self.path = self._file = Path(path).expanduser()
        self._decimal = decimal and options.one_of("decimal", decimal, (".", ","))
        if str(path) == "-":
            self._spool(sys.stdin.buffer)
        elif not self.path.exists():
            raise InputError(f"There is no file {path}.")
        elif not (self.path.is_file() or self.path.is_dir()):
            with self.path.open("rb") as pipe:
                self._spool(pipe)
        with self._explained():
            self._source = self._recognise(delimiter, encoding, header, sheet)
        self.columns: list[str] = self._source.names
        self._names, self._labels = set(self.columns), dict[str, Sequence[Any]]()
        self.categorical: set[str] = set()
        self.text = {self.column(name) for name in ([text] if isinstance(text, str) else text)}

    def _spool(self, pipe: BinaryIO) -> None:
        """A pipe can be read only once, so it is copied to a file that lasts as long as this object."""
        folder = tempfile.mkdtemp(prefix="bayeszoo-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._file = Path(folder, "input")
        with self._file.open("wb") as file:
            shutil.copyfileobj(pipe, file)

    def _recognise(
        self, delimiter: str | None, encoding: str | None, header: int | None, sheet: str | None
    ) -> Cells | Parquet:
        file, start = self._file, b"PAR1"
        if not file.is_dir():
            with file.open("rb") as opened:
                start = opened.read(4)
        self._compression = compression = "gzip" if start[:2] == b"\x1f\x8b" else None
        if start == b"PAR1":
            return Parquet(file)
        if start in _WORKBOOKS:
            with file.open("rb") as opened:
                return excel_cells(opened, sheet, header)
        return text_cells(
            lambda: pa.input_stream(file, compression), delimiter, self._decimal, encoding, header
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (pa.ArrowException, OSError, UnicodeError, LookupError, csv.Error) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            advice = " Name its encoding with --encoding." if re.search("UTF8|codec|encoding", cause) else ""
            raise InputError(f"{self.path} cannot be read: {cause}.{advice}") from error

    def column(self, name: str) -> str:
        """The file's own spelling of a column's name."""
        if name in self._names:
            return name
        alike = [column for column in self.columns if folded(column) == folded(str(name))]
        if len(alike) != 1:
            raise InputError(f"{self.path} has no column {name!r}. {nearest(name, self.columns)}")
        return alike[0]

    def __getitem__(self, key: str | Sequence[str]) -> Selection:
        return Selection(self, self.column(key) if isinstance(key, str) else list(map(self.column, key)))

    @property
    def is_parquet(self) -> bool:
        """Whether its cells have their types already."""
        return isinstance(self._source, Parquet)

    @property
    def is_parquet_on_disk(self) -> bool:
        """Whether other processes can read it as Parquet under `path`."""
        return self.is_parquet and self._file == self.path

    @property
    def is_empty(self) -> bool:
        """Whether there are names but no rows."""
        return not len(self._source) if isinstance(self._source, Parquet) else self._source.empty

    @property
    def first_line(self) -> int | None:
        """The number of the line below the header, blank or not. None for Parquet, or if there is no such line."""
        if isinstance(self._source, Parquet):
            return None
        with self._explained():
            return next((int(lines[0]) for lines, _ in self._source.chunks() if len(lines)), None)

    @property
    def is_large(self) -> bool:
        """Whether reading it whole could take more than a few hundred megabytes."""
        if isinstance(self._source, Parquet):
            return len(self._source) * len(self.columns) > 20_000_000
        return self._file.stat().st_size * (10 if self._compression else 1) > 50_000_000

    def _decimal_mark(self, columns: list[Any], usual: str | None) -> str | None:
        """The mark that the file's numbers show, or else its format's usual one; None if there is doubt."""
        samples = [sample_of(column) for column in columns]
        if usual and not any(
            pc.any(pc.match_substring_regex(sample, r"^[^a-zA-Z]*\d,\d")).as_py() for sample in samples
        ):
            return usual
        marks = set().union(*map(decimal_marks, samples))
        return marks.pop() if len(marks) == 1 else None

    def _reader(self, name: str, cells: Any, decimal: str | None, as_typed: bool) -> Column:
        if name in self.text or (as_typed and decimal == "."):
            return Column.as_text(name)
        found = Column.of(name, cells, decimal, self._labels.get(name))
        if not as_typed:
            return found
        commas = (found.kind, found.decimal) == ("number", ",")
        return replace(found, kind="points") if commas else Column.as_text(name)

    def _spellings(self, source: Parquet, wanted: list[str]) -> Spellings:
        """For the columns of text that are not to be kept as typed."""
        strings = source.strings - self.text
        known = {
            name: [label for label in self._labels.get(name, ()) if isinstance(label, str)]
            for name in wanted
            if name in strings
        }
        return Spellings(known, source.runs(list(known), (), True, chunk_rows(len(wanted))))

    def _parquet_runs(
        self, source: Parquet, wanted: list[str], numbered: bool, cuts: int = 1
    ) -> Iterator[Iterator[Chunk]]:
        spellings = self._spellings(source, wanted)
        runs = source.runs(wanted, self.text, numbered, chunk_rows(len(wanted)), cuts)
        return (self._guarded(spellings.of_run(k, run)) for k, run in enumerate(self._guarded(runs)))

    def stored_runs(self, columns: Sequence[str], pieces: int = 1) -> Iterator[Run]:
        """Parquet with its labels as they are stored, in at least so many `pieces` if its row groups allow."""
        source = self._source
        assert isinstance(source, Parquet)
        size = chunk_rows(len(wanted := self._wanted(columns)))
        size = min(size, len(source) // pieces + 1) if pieces > 1 else size
        return self._guarded(source.runs(wanted, self.text, False, size))

    def respellings(self, columns: Sequence[str]) -> Meanings:
        """The words that `chunks` spells otherwise than `stored_runs`. It takes a pass over the columns of labels."""
        assert isinstance(self._source, Parquet)
        with self._explained():
            return self._spellings(self._source, self._wanted(columns)).changes()

    def _text_chunks(
        self, source: Cells, wanted: list[str], lenient: bool, as_typed: bool = False
    ) -> Iterator[pd.DataFrame]:
        readers = None
        for lines, columns in data_rows(read_ahead(source.chunks()), len(self.columns)):
            cells, typed, errors = dict(zip(self.columns, columns, strict=True)), {}, {}
            if readers is None:
                decimal = self._decimal or self._decimal_mark(columns, source.decimal)
                readers = [self._reader(name, cells[name], decimal, as_typed) for name in wanted]
            for name, reader in zip(wanted, readers, strict=True):
                try:
                    typed[name] = reader.convert(cells[name], lines)
                except InputError as error:
                    if not lenient:
                        raise
                    typed[name], errors[name] = Column(name, "text").convert(cells[name], lines), str(error)
            frame = pd.DataFrame(typed, lines, copy=False)
            frame.attrs = {"errors": errors} if errors else {}
            yield frame

    def _wanted(self, columns: Sequence[str] | None) -> list[str]:
        names = self.columns if columns is None else [columns] if isinstance(columns, str) else columns
        return list(dict.fromkeys(map(self.column, names)))

    def _guarded[T](self, items: Iterable[T]) -> Iterator[T]:
        with self._explained():
            yield from items

    def _declared(self, frame: pd.DataFrame) -> pd.DataFrame:
        names = [name for name in self.categorical if name in frame]
        return frame.astype(dict.fromkeys(names, "category")) if names else frame

    def chunks(self, columns: Sequence[str] | None = None, lenient: bool = False) -> Iterator[pd.DataFrame]:
        """The named columns, or all, a few megabytes at a time. Text files are indexed by line number.

        If `lenient`, a column that cannot be typed stays text, and its error goes into `attrs["errors"]`;
        Parquet then comes as it is stored.
        """
        wanted = self._wanted(columns)
        if not isinstance(self._source, Parquet):
            return self._guarded(self._text_chunks(self._source, wanted, lenient))
        runs = (
            (run() for run in self.stored_runs(wanted))
            if lenient
            else self._parquet_runs(self._source, wanted, False)
        )
        return self._guarded(chunk.frame() for run in runs for chunk in run)

    def parts(self, columns: Sequence[str]) -> Iterator[Iterator[pd.DataFrame]]:
        """`chunks` for a fit, in runs that threads may read at once. Parquet's labels are Arrow dictionaries."""
        if not isinstance(self._source, Parquet):
            return (map(self._declared, [chunk]) for chunk in self.chunks(columns))
        runs = self._parquet_runs(self._source, self._wanted(columns), numbered=True)
        return (self._guarded(self._declared(chunk.frame()) for chunk in run) for run in runs)

    def bare_parts(self, columns: Sequence[str]) -> Iterator[Iterator[Chunk]] | None:
        """`parts` without pandas, for Parquet's plain numbers and text."""
        source, wanted = self._source, self._wanted(columns)
        if not isinstance(source, Parquet):
            return None
        if not (source.numbers | source.strings) - self.text - self.categorical >= {*wanted}:
            return None
        # Numbers alone cost so little for each chunk that shorter ones, which fit a faster cache, pay.
        return self._parquet_runs(source, wanted, True, cuts=4 if source.numbers >= {*wanted} else 1)

    def require_labels(self, name: str, known: Sequence[Any] = ()) -> None:
        """Read a text file's column as labels, so that 1.1 beside 1.10 is an error and not one number.

        Cells take the spelling of the `known` labels of a fit, where they differ from those as a typist's might.
        """
        self._labels[self.column(name)] = known

    def typed_and_read(self, columns: Sequence[str]) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Each chunk twice: every cell as typed, for writing back, and the named columns as `chunks` gives them.

        Only numbers with a decimal comma change, as they must to stand in a file with decimal points.
        """
        if isinstance(self._source, Parquet):
            spellings = self._spellings(self._source, wanted := self._wanted(columns))
            chunks = (chunk for run in self.stored_runs(self.columns) for chunk in run())
            return self._guarded(
                (chunk.frame(), spellings.respelt(chunk).frame()[wanted]) for chunk in chunks
            )
        typed = self._text_chunks(self._source, self.columns, lenient=False, as_typed=True)
        return zip(self._guarded(typed), self.chunks(columns), strict=True)

    def as_typed(self) -> pd.DataFrame:
        """Every column for writing back, in one piece."""
        return pd.concat([typed for typed, _ in self.typed_and_read([])])

    def read(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """The named columns, or all, in one piece."""
        first, *rest = self.chunks(columns)
        # A chunk may share Arrow's memory, which cannot be written to.
        return self._declared(joined([first, *rest]) if rest else first.copy())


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

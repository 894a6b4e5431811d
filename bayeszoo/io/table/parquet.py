"""Read Parquet files in chunks, in memory that does not grow with them."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.internals import create_dataframe_from_blocks

from bayeszoo.core.errors import InputError

#: A narrow chunk stays in the processor's last cache from reading to summing, yet outweighs pandas' cost for it.
CHUNK_CELLS, CHUNK_ROWS = 2**22, 2**19
_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")
_NUMBERED = pa.dictionary(pa.int32(), pa.string())
#: As floats, long IDs with a gap among them would lose digits.
_WITH_GAPS = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}

#: A file of a data set, and the number of one of its row groups.
type _Group = tuple[Any, int]
#: Reads some rows in chunks, in whichever thread or process calls it.
type Run = Callable[[], Iterator["Chunk"]]


def chunk_rows(columns: int) -> int:
    """How many rows of so many columns to take at once."""
    return max(min(CHUNK_CELLS // max(columns, 1), CHUNK_ROWS), 1)


def _runs(files: Any, size: int) -> Iterator[tuple[int, list[_Group]]]:
    """At least one run of row groups, with the number of its first row. Small groups are joined."""
    held, start, stop = [], 0, 0
    for file in files.get_fragments():
        for group in file.row_groups:
            held.append((file, group.id))
            if 2 * ((stop := stop + group.num_rows) - start) >= size:
                yield start, held
                held, start = [], stop
    if stop > start or not stop:
        yield start, held


def _batches(file: Any, group: int, schema: Any, size: int) -> Iterator[Any]:
    """One row group, decoded in the caller's thread. Arrow's scanner would hand that to threads of its own."""
    import pyarrow.dataset as ds
    import pyarrow.parquet as pq

    stored, stated = set(file.physical_schema.names), ds.get_partition_keys(file.partition_expression)
    coded = [field.name for field in schema if pa.types.is_dictionary(field.type) and field.name in stored]
    # By default Arrow keeps every byte that it has read of a file.
    lean = {"pre_buffer": False, "buffer_size": 2**20}
    with pq.ParquetFile(file.path, metadata=file.metadata, read_dictionary=coded, **lean) as opened:
        for batch in opened.iter_batches(size, [group], schema.names, use_threads=False):
            columns = [
                batch[name] if name in stored else pa.repeat(stated.get(name), len(batch))
                for name in schema.names
            ]
            yield pa.record_batch(columns, schema=schema) if columns else batch


def _tables(groups: list[_Group], schema: Any, size: int) -> Iterator[Any]:
    """At least one table. Large row groups are cut."""
    held, rows, first = [], 0, True
    for group in groups:
        for batch in _batches(*group, schema, size):
            held.append(batch)
            if 2 * (rows := rows + len(batch)) >= size:
                yield pa.Table.from_batches(held)
                held, rows, first = [], 0, False
    if rows or first:
        yield pa.Table.from_batches(held, schema)


def is_number(kind: Any) -> bool:
    """Whether an Arrow type is of whole numbers or floats."""
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _values(cells: Any, as_text: bool, numbered: bool) -> Any:
    """A column as pandas keeps it: (1, n) in NumPy, or an extension array. Numbers without gaps are not copied."""
    if numbered:  # As a Categorical, its labels would count as declared.
        return pd.arrays.ArrowExtensionArray(cells)
    if as_text or pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string() if as_text else pa.float64())
    if cells.null_count and cells.type in _WITH_GAPS:
        return cells.to_pandas(types_mapper=_WITH_GAPS.get).array
    if is_number(cells.type):
        return cells.to_numpy()[None]
    column = cells.to_pandas()
    return column.to_numpy()[None] if isinstance(column.dtype, np.dtype) else column.array


@dataclass(frozen=True)
class Chunk:
    """An Arrow `table` of rows from number `start` on. `columns` in `text` are labels, in `coded` numbered."""

    columns: pd.Index
    text: Collection[str]
    coded: Collection[str]
    table: Any
    start: int

    def __len__(self) -> int:
        return len(self.table)

    @property
    def rows(self) -> pd.Index:
        """The rows' numbers."""
        return pd.RangeIndex(self.start, self.start + len(self))

    def frame(self) -> pd.DataFrame:
        """Indexed by row number."""
        blocks = [
            (_values(self.table[name], name in self.text, name in self.coded), np.array([k]))
            for k, name in enumerate(self.table.column_names)
        ]
        return create_dataframe_from_blocks(blocks, self.rows, self.columns)


def joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """`pd.concat`, which alone would turn categories that differ between files into text.

    As in a streamed fit, they are sorted, unless one frame has them all in an order of its own.
    """
    frames = [frame.copy(deep=False) for frame in frames]
    for name in frames[0].select_dtypes("category"):
        own = [frame[name].dtype for frame in frames]
        if all(isinstance(kind, pd.CategoricalDtype) for kind in own):
            every = reduce(pd.Index.union, [kind.categories for kind in own])
            whole = max([*own, pd.CategoricalDtype(every)], key=lambda kind: len(kind.categories))
            for frame in frames:
                frame[name] = frame[name].cat.set_categories(whole.categories, whole.ordered)
    return pd.concat(frames)


def _chunks(
    make: Callable[[Any, int], Chunk], schema: Any, size: int, start: int, groups: list[_Group]
) -> Iterator[Chunk]:
    for table in _tables(groups, schema, size):
        yield make(table, start)
        start += len(table)


class Parquet:
    """A file, or a folder of files whose subfolders may be named column=value."""

    def __init__(self, path: Path) -> None:
        import pyarrow.dataset as ds

        self._files = ds.dataset(path.absolute(), format="parquet", partitioning="hive")
        self.names = [name for name in self._files.schema.names if not _INDEX.fullmatch(name)]
        if not self.names:
            raise InputError(f"{path} holds no Parquet data. Give a file, or a folder of Parquet files.")
        #: The columns of text. One that was stored as categories is not among them.
        self.strings = {f.name for f in self._files.schema if f.type in (pa.string(), pa.large_string())}
        #: The columns of whole numbers or floats.
        self.numbers = {f.name for f in self._files.schema if is_number(f.type)}

    def __len__(self) -> int:
        return int(self._files.count_rows())

    def runs(
        self, names: list[str], text: Collection[str], numbered: bool, size: int, cuts: int = 1
    ) -> Iterator[Run]:
        """At least one run, of about `size` rows or more, in chunks of about `size / cuts`.

        Columns in `text` become labels, and decimals floats. If `numbered`, labels come as Arrow dictionaries.
        """
        types = {name: self._files.schema.field(name).type for name in names}
        coded = {name: _NUMBERED for name in names if numbered and name in self.strings and name not in text}
        # Columns are found sooner among plain objects than among pandas' strings.
        make = partial(Chunk, pd.Index(names, dtype=object if numbered else None), set(text), set(coded))
        read = partial(_chunks, make, pa.schema(types | coded), -(-size // cuts))
        return (partial(read, *run) for run in _runs(self._files, size))

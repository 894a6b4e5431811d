"""Read Parquet files in chunks, in memory that does not grow with them."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from bayeszoo.core.errors import InputError

CHUNK_CELLS = 2**22


def _open(path: Path, numbered: Collection[str] = ()) -> Any:
    import pyarrow.dataset as ds

    # By default Arrow keeps every byte that it has read of a file.
    lean = ds.ParquetFragmentScanOptions(pre_buffer=False, use_buffered_stream=True, buffer_size=2**20)
    form = ds.ParquetFileFormat(ds.ParquetReadOptions(dictionary_columns=list(numbered)), lean)
    return ds.dataset(path, format=form, partitioning="hive")


def _tables(files: Any, names: list[str]) -> Iterator[Any]:
    """Large row groups are cut, and small ones joined."""
    size, held, rows = max(CHUNK_CELLS // max(len(names), 4), 1), [], 0
    for file in files.get_fragments():
        # A scan of the whole data set would read ahead of a slow consumer without bound.
        for group in file.split_by_row_group():
            for batch in group.to_batches(files.schema, names, batch_size=size, batch_readahead=1):
                held.append(batch)
                if 2 * (rows := rows + len(batch)) >= size:
                    yield pa.Table.from_batches(held)
                    held, rows = [], 0
    yield pa.Table.from_batches(held, pa.schema([files.schema.field(name) for name in names]))


class Parquet:
    """A file, or a folder of files whose subfolders may be named column=value."""

    def __init__(self, path: Path) -> None:
        self._path, self._files = path, _open(path)
        self.names = [name for name in self._files.schema.names if not name.startswith("__index_level_")]
        if not self.names:
            raise InputError(f"{path} holds no Parquet data. Give a file, or a folder of Parquet files.")

    def __len__(self) -> int:
        return int(self._files.count_rows())

    def chunks(
        self, names: list[str], text: Collection[str], numbered: Collection[str]
    ) -> Iterator[pd.DataFrame]:
        """The named columns, indexed by row number. Those in `text` become labels, and decimals floats."""
        plain = (pa.string(), pa.large_string())
        coded = [
            name for name in numbered if name not in text and self._files.schema.field(name).type in plain
        ]
        done = None
        for table in _tables(_open(self._path, coded) if coded else self._files, names):
            for k, column in enumerate(table.schema):
                if column.name in text or pa.types.is_decimal(column.type):
                    kind = pa.string() if column.name in text else pa.float64()
                    table = table.set_column(k, column.name, table[k].cast(kind))
            if len(table) or done is None:
                frame = table.drop_columns(coded).to_pandas(
                    ignore_metadata=True, split_blocks=True, use_threads=False
                )
                for name in coded:  # As a Categorical, its labels would count as declared.
                    frame[name] = pd.arrays.ArrowExtensionArray(table[name])
                frame.index += done or 0
                done = (done or 0) + len(frame)
                yield frame

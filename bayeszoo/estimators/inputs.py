"""From users' lists, arrays and frames to checked arrays, with errors that name the column and the row."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeszoo.core.errors import InputError, listing, nearest
from bayeszoo.core.gaussian.moments import NARROW
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks


def in_memory(value: Any) -> Any:
    """A scanned file's columns or a Dask collection read whole; anything else as it is."""
    return value.compute() if hasattr(type(value), "compute") else value


def _as_table(name: str, value: Any) -> Any:
    """A Series, a DataFrame or a sparse array that shares the value's memory."""
    value = in_memory(value)
    if isinstance(value, pd.Series | pd.DataFrame):
        return value.copy(deep=False)
    if sparse.issparse(value):
        return sparse.csr_array(value)
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(value)
    try:
        if isinstance(value, Mapping):
            return pd.DataFrame({key: np.atleast_1d(column) for key, column in value.items()})
        if hasattr(value, "to_pandas"):
            return value.to_pandas()
        array = np.atleast_1d(np.asanyarray(value))
    except ValueError:
        raise InputError(f"The rows of {name} must all have the same length.") from None
    if array.dtype.kind in "US" and not isinstance(value, np.ndarray):
        array = np.atleast_1d(np.asarray(value, dtype=object))  # NumPy has turned numbers and NaN into text.
    if array.ndim > 2:
        raise InputError(f"{name} must have one or two dimensions, but its shape is {array.shape}.")
    table = (pd.Series if array.ndim == 1 else pd.DataFrame)(array, copy=False)
    return table.infer_objects() if array.dtype == object else table


@dataclass(frozen=True)
class Batch:
    """The arguments of one call that have a value for each row, as Series, DataFrames or sparse arrays."""

    tables: dict[str, Any]

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Batch":
        """Leave out what is None, and repeat a single value for every row."""
        tables = {name: _as_table(name, value) for name, value in arguments.items() if value is not None}
        lengths = {name: table.shape[0] for name, table in tables.items() if not np.isscalar(arguments[name])}
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
            raise InputError(f"The arguments must have the same number of rows, but {found}.")
        for name in tables.keys() - lengths.keys():
            repeated = np.broadcast_to(tables[name].to_numpy(), next(iter(lengths.values()), 1))
            tables[name] = pd.Series(repeated, copy=False, dtype=repeated.dtype)
        for name, table in tables.items():
            if isinstance(table, pd.DataFrame) and table.columns.has_duplicates:
                twice = table.columns[table.columns.duplicated()][0]
                raise InputError(f"{name} has two columns named {twice!r}. Rename or drop one.")
        return cls(tables)

    def __len__(self) -> int:
        return next((int(table.shape[0]) for table in self.tables.values()), 0)

    def __contains__(self, name: str) -> bool:
        return name in self.tables

    def __getitem__(self, name: str) -> Any:
        if name not in self.tables:
            raise InputError(f"This model requires {name} to be passed, but the target {name} is None.")
        return self.tables[name]

    def take(self, rows: slice | Array) -> "Batch":
        """Some rows, by position."""
        return Batch({name: getattr(table, "iloc", table)[rows] for name, table in self.tables.items()})

    def split(self) -> Iterable["Batch"]:
        """Blocks of rows whose temporary arrays stay far smaller than the input."""
        width = sum(
            table.shape[1] if isinstance(table, pd.DataFrame) else 1 for table in self.tables.values()
        )
        # Temporary arrays are float64, so the narrower the input's type, the more blocks it needs.
        dtypes = [
            d for t in self.tables.values() for d in (t.dtypes if isinstance(t, pd.DataFrame) else [t.dtype])
        ]
        cell = np.mean([getattr(dtype, "itemsize", 8) for dtype in dtypes] or [8])
        size = int(np.clip(len(self) * min(cell, 8) / 512, max(2**16 // (width + 7), 256), 2**17))
        return map(self.take, blocks(len(self), size)) if len(self) > size else [self]

    def column(self, name: str) -> pd.Series:
        """An argument that must be one column."""
        table = self[name]
        if table.ndim == 2 and (table.shape[1] != 1 or sparse.issparse(table)):
            found = f": {listing(table.columns)}" if isinstance(table, pd.DataFrame) else ""
            raise InputError(f"{name} must be one column, but it has {table.shape[1]}{found}. Choose one.")
        return table if table.ndim == 1 else table.iloc[:, 0]

    def frame(self, name: str, columns: Sequence[Hashable] | None = None) -> pd.DataFrame:
        """An argument as a table. Given the fit's columns, it is matched to them by name, or else by position."""
        table = self[name]
        if sparse.issparse(table):
            raise InputError(f"{name} is sparse, which this model does not take. Use {name}.toarray().")
        frame = table.to_frame() if table.ndim == 1 else table
        if columns is None or tuple(frame.columns) == tuple(columns):
            return frame
        if _is_positional(frame.columns) or _is_positional(columns):
            if frame.shape[1] != len(columns):
                raise InputError(
                    f"{name} has {frame.shape[1]} columns, but the model was fitted to {len(columns)}."
                )
            return frame.set_axis(columns, axis=1)
        frame = frame.set_axis([as_label(column) for column in frame.columns], axis=1)
        for column in columns:
            if column not in frame.columns:
                raise InputError(
                    f"{name} lacks the fit's column {column!r}. {nearest(column, frame.columns)}"
                )
        if extra := [column for column in frame.columns if column not in columns]:
            raise InputError(
                f"{name} has columns that the fit did not have: {listing(extra)}. Leave them out."
            )
        return frame[list(columns)]

    def names(self) -> dict[str, tuple[Hashable, ...]]:
        """The names of the columns behind each argument, where they have names."""
        found = {
            name: (table.name,) if table.ndim == 1 else tuple(table.columns)
            for name, table in self.tables.items()
            if not sparse.issparse(table)
        }
        return {
            name: tuple(map(as_label, c))
            for name, c in found.items()
            if c != (None,) and not _is_positional(c)
        }

    def _gaps(self, allowed: Collection[str]) -> Iterator[tuple[str, Array]]:
        for name, table in self.tables.items():
            if name not in allowed and not _surely_whole(table) and (gaps := table.isna().to_numpy()).any():
                yield name, gaps

    def gaps(self, allowed: Collection[str] = ()) -> Array:
        """Which rows have a gap, in an argument other than those `allowed` to."""
        found = np.zeros(len(self), dtype=bool)
        for _, gaps in self._gaps(allowed):
            found |= gaps.reshape(len(gaps), -1).any(axis=1)
        return found

    def complete(self, missing: str | None, allowed: Collection[str] = ()) -> "Batch":
        """The rows without gaps if `missing` is "drop"; otherwise a gap is an error."""
        if missing == "drop":
            return self.take(np.flatnonzero(~gaps)) if (gaps := self.gaps(allowed)).any() else self
        for name, gaps in self._gaps(allowed):
            advice = " Fill it in, or use missing='drop' to leave such rows out." if missing else ""
            raise InputError(f"{_first_cell(self.tables[name], gaps, name)[0]} is missing (NaN).{advice}")
        return self


def columns_at(frame: pd.DataFrame, places: Sequence[int] | Array) -> pd.DataFrame:
    """Columns by position. A run of them is a view, where `iloc` would copy it."""
    start = int(places[0]) if len(places) else 0
    in_a_run = np.array_equal(places, np.arange(start, start + len(places)))
    return frame.iloc[:, slice(start, start + len(places)) if in_a_run else places]


def _is_narrow(table: Any) -> bool:
    """Whether a frame is best worked on column by column."""
    return bool(table.ndim == 2 and table.shape[1] <= NARROW and len(table) > 4096)


def _surely_whole(table: Any) -> bool:
    """A quick test that there is no gap. It may answer False for a whole table."""
    if sparse.issparse(table):
        return True
    if table.ndim == 2:
        return _is_narrow(table) and all(_surely_whole(column) for _, column in table.items())
    if isinstance(dtype := table.dtype, np.dtype):
        return dtype.kind in "biu" or (dtype.kind == "f" and not np.isnan(table.to_numpy().min(initial=0)))
    cells = table.array
    return isinstance(cells, pd.arrays.ArrowExtensionArray) and not cells.__arrow_array__().null_count


def _is_positional(columns: Sequence[Hashable]) -> bool:
    return tuple(columns) == tuple(range(len(columns)))


def as_label(value: Any) -> Any:
    """Labels are text, whole numbers, floats or booleans. Anything else, such as a date, goes by its text."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, str | int | float) else str(value).removesuffix(" 00:00:00")


def _first_cell(table: Any, mask: Array, name: str) -> tuple[str, Any]:
    """Words for the first marked cell, and its value. Files give the index a name such as "line"."""
    place = np.unravel_index(np.argmax(mask), mask.shape)
    column = table.name if table.ndim == 1 else table.columns[place[-1]]
    where = name if column is None else f"column {as_label(column)!r}"
    value = table.iloc[place[0]] if table.ndim == 1 else table.iloc[place[0], place[-1]]
    row = f"{'line' if table.index.name == 'line' else 'row'} {as_label(table.index[place[0]])!r}"
    return f"The value in {where}, {row},", as_label(value)


def refuse(table: Any, bad: Array, name: str, rule: str) -> None:
    """Raise an error that names the first bad cell, if there is one. `rule` follows "but"."""
    if bad.any():
        where, value = _first_cell(table, bad, name)
        raise InputError(f"{where} is {value!r}, but {rule}.")


def real(table: Any, name: str, gaps: bool = False) -> Array:
    """A Series or DataFrame as finite float64. With `gaps`, NaN is let through.

    The result is contiguous, except that a long and narrow frame keeps its layout.
    """
    dtypes = [table.dtype] if table.ndim == 1 else table.dtypes
    if any(dtype.kind not in "biuf" for dtype in set(dtypes)):
        if any(dtype.kind in "cmM" for dtype in dtypes) and len(table):
            wrong = np.broadcast_to([dtype.kind in "cmM" for dtype in dtypes], table.shape)
            refuse(table, wrong, name, "a real number is needed. Complex data not supported, nor dates")
        cells = table.astype(object)
        parsed = (
            pd.to_numeric(cells, errors="coerce")
            if table.ndim == 1
            else cells.apply(pd.to_numeric, errors="coerce")
        )
        refuse(table, (parsed.isna() & cells.notna()).to_numpy(), name, "a number is needed")
        table = parsed
    values = table.to_numpy(dtype=float)
    if not _is_narrow(table):
        values = np.ascontiguousarray(values)
    # Squares of larger numbers overflow.
    if not (values.min(initial=0) > -1e150 and values.max(initial=0) < 1e150):
        bad = np.abs(values) >= 1e150 if gaps else ~(np.abs(values) < 1e150)
        refuse(table, bad, name, "numbers must be finite (no infinity or NaN) and below 1e150")
    return values


def amounts(table: Any, name: str) -> Array:
    """Numbers of 0 or more."""
    values = real(table, name)
    refuse(table, values < 0, name, f"{name} cannot be negative")
    return values


def counts(table: Any, name: str) -> Array:
    """Whole numbers of 0 or more, as floats."""
    values = real(table, name)
    refuse(table, values < 0, name, "a count cannot be negative")
    if table.ndim == 2 or table.dtype.kind not in "iu":
        refuse(table, values != np.rint(values), name, "a count must be a whole number")
    refuse(table, values > 2.0**53, name, "a count must be below 9e15")
    return values


def weights(batch: Batch) -> Array:
    """Frequency weights; ones if none were given."""
    return (
        amounts(batch.column("sample_weight"), "sample_weight")
        if "sample_weight" in batch
        else np.ones(len(batch))
    )

"""Data that is not in memory: columns of a file that is read in chunks, or Dask collections."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.core import progress
from bayeszoo.core.errors import InputError
from bayeszoo.core.gaussian.moments import NARROW
from bayeszoo.core.threads import awaited, cores
from bayeszoo.estimators.bare import Columns
from bayeszoo.estimators.inputs import columns_at
from bayeszoo.io.table.parquet import Chunk
from bayeszoo.io.table.selection import Selection

type Arguments = dict[str, Any]
#: A file's runs of pieces, or a list of Dask's delayed partitions.
type Parts = Iterator[Iterator["Piece"]] | list[Any]

#: Each thread holds a chunk and its temporary arrays, so this bounds the memory on a large machine.
_MOST_READERS = 8


def is_dask(value: object) -> bool:
    """Whether a value is a Dask collection. Dask is not imported."""
    return hasattr(value, "__dask_graph__")


def _split(arguments: Arguments, is_lazy: Callable[[object], bool]) -> tuple[Arguments, Arguments]:
    """The lazy arguments, and those that hold for every part."""
    lazy = {name: value for name, value in arguments.items() if is_lazy(value)}
    constant = {name: value for name, value in arguments.items() if name not in lazy}
    for name, value in constant.items():
        if lazy and name != "classes" and value is not None and not np.isscalar(value):
            raise InputError(
                f"{next(iter(lazy))} is read in parts, so {name} must come from the same source."
            )
    return lazy, constant


def _selected(chunk: Any, key: str | list[str]) -> Any:
    return chunk[key] if isinstance(key, str) else columns_at(chunk, list(map(chunk.columns.get_loc, key)))


@dataclass(frozen=True)
class Piece:
    """A `chunk` of a file, the `lazy` arguments that select from it, and the `constant` ones."""

    chunk: pd.DataFrame | Chunk
    lazy: dict[str, Selection]
    constant: Arguments

    def arguments(self) -> Arguments:
        """As `fit` takes them."""
        frame = self.chunk.frame() if isinstance(self.chunk, Chunk) else self.chunk
        return self.constant | {name: _selected(frame, own.key) for name, own in self.lazy.items()}

    def columns(self) -> Columns | None:
        """The Arrow columns, if they have come without pandas and have no gaps."""
        if not isinstance(self.chunk, Chunk):
            return None
        found = {
            name: {column: self.chunk.table[column] for column in own.names}
            for name, own in self.lazy.items()
        }
        return None if any(cells.null_count for own in found.values() for cells in own.values()) else found


def file_parts(arguments: Arguments, bare: bool = False) -> Iterator[Iterator[Piece]] | None:
    """The arguments in runs of pieces, if they are columns of a scanned file. Threads may read runs at once.

    If `bare`, a few columns come without pandas where the format allows.
    """
    lazy, constant = _split(arguments, lambda value: isinstance(value, Selection))
    if not lazy:
        return None
    table, *others = {selection.table for selection in lazy.values()}
    if others:
        raise InputError(f"{' and '.join(lazy)} must be columns of one scanned table.")
    names = [name for selection in lazy.values() for name in selection.names]
    bare = bare and len(names) <= NARROW and all(value is None for value in constant.values())
    runs = (bare and table.bare_parts(names)) or table.parts(names)
    return ((Piece(chunk, lazy, constant) for chunk in run) for run in runs)


def _map_parts[T, R](function: Callable[[T], R], parts: Iterator[T]) -> Iterator[R]:
    """`map` on several cores, which takes only a few parts more than it has finished."""
    with ThreadPoolExecutor(threads := min(cores(), _MOST_READERS), "bayeszoo-part") as pool:
        begun = deque[Future[R]]()
        for part in parts:
            begun.append(pool.submit(function, part))
            if len(begun) > threads + 1:
                yield awaited(begun.popleft())
        yield from map(awaited, begun)


def _is_array(collection: Any) -> bool:
    return hasattr(type(collection), "numblocks")


def _partitions(collection: Any) -> list[Any]:
    if not _is_array(collection):
        return list(collection.to_delayed(optimize_graph=False))
    whole_rows = collection.rechunk({1: -1}) if collection.ndim > 1 else collection
    return list(np.ravel(whole_rows.to_delayed()))


def _pack(*values: Any, names: tuple[str, ...], constant: Arguments) -> Arguments:
    return constant | dict(zip(names, values, strict=True))


def dask_parts(arguments: Arguments) -> list[Any] | None:
    """One delayed dict of arguments for each partition, if they are Dask collections."""
    lazy, constant = _split(arguments, is_dask)
    if not lazy:
        return None
    counts = {name: c.numblocks[0] if _is_array(c) else c.npartitions for name, c in lazy.items()}
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise InputError(
            f"The arguments must have the same partitions, but {found}. Take them from one frame."
        )
    packing = {"names": tuple(lazy), "constant": constant}
    if any(map(_is_array, lazy.values())):
        from dask import delayed

        return [delayed(_pack)(*row, **packing) for row in zip(*map(_partitions, lazy.values()), strict=True)]
    from dask.dataframe import map_partitions

    # One expression for all, because Dask's optimiser would join the files of each in a different way.
    as_it_is = {"enforce_metadata": False, "align_dataframes": False, "transform_divisions": False}
    return list(
        map_partitions(_pack, *lazy.values(), meta=(None, object), **as_it_is, **packing).to_delayed()
    )


def rows_of(arguments: Arguments, rows: slice) -> Arguments:
    """Some rows of one part."""
    tables = {name: value for name, value in arguments.items() if name != "classes" and np.ndim(value)}
    return arguments | {name: (t.iloc if hasattr(t, "iloc") else t)[rows] for name, t in tables.items()}


def tree_merge(parts: list[Any], merge: Callable[[Any, Any], Any]) -> Any:
    """One delayed value that merges others in pairs, in a fixed order."""
    from dask import delayed

    while len(parts) > 1:
        pairs = [delayed(merge, pure=False)(*pair) for pair in zip(parts[::2], parts[1::2], strict=False)]
        parts = pairs + parts[2 * len(pairs) :]
    return parts[0]


def tree_reduce(parts: list[Any], merge: Callable[[Any, Any], Any]) -> Any:
    """`tree_merge`, computed on the active Dask scheduler."""
    return tree_merge(parts, merge).compute()


def _merge_any[R](merge: Callable[[R, R], R], first: R | None, second: R | None) -> R | None:
    """Merge two results, where None stands for no rows."""
    return second if first is None else first if second is None else merge(first, second)


def fold[R](
    function: Callable[[Any], R | None], merge: Callable[[R, R], R], parts: Parts, doing: str
) -> R | None:
    """Merge, in a fixed order, what a function gives for each `Piece` of a file, or each Dask partition's arguments.

    A thread works on the chunks that it reads, while they are still in its cache.
    """
    both = partial(_merge_any, merge)
    with progress.task(doing) as update:
        if isinstance(parts, list):
            from dask import delayed

            return (
                tree_reduce([delayed(function, pure=False)(part) for part in parts], both) if parts else None
            )

        def add(found: R | None, piece: Piece) -> R | None:
            update(0)
            return both(found, function(piece))

        # Once glibc has freed an array this large, it reuses smaller ones instead of mapping them afresh.
        np.empty(30_000_000, np.uint8)
        return reduce(both, _map_parts(lambda run: reduce(add, run, None), parts), None)

"""Data that is not in memory: columns of a file that is read in chunks, or Dask collections."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bayeszoo.core.errors import InputError
from bayeszoo.io.table.selection import Selection

type Arguments = dict[str, Any]


def is_dask(value: object) -> bool:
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


def file_parts(arguments: Arguments) -> Iterator[Arguments] | None:
    """The arguments chunk by chunk, if they are columns of a scanned file."""
    lazy, constant = _split(arguments, lambda value: isinstance(value, Selection))
    if not lazy:
        return None
    table, *others = {selection.table for selection in lazy.values()}
    if others:
        raise InputError(f"{' and '.join(lazy)} must be columns of one scanned table.")
    chunks = table.chunks([name for selection in lazy.values() for name in selection.names])
    return (constant | {name: chunk[selection.key] for name, selection in lazy.items()} for chunk in chunks)


def _partitions(collection: Any) -> list[Any]:
    if hasattr(collection, "chunks") and collection.ndim > 1:  # An array, whose rows must be whole.
        collection = collection.rechunk({1: -1})
    return (
        list(np.ravel(collection.to_delayed())) if hasattr(collection, "chunks") else collection.to_delayed()
    )


def dask_parts(arguments: Arguments) -> list[Any] | None:
    """One delayed dict of arguments for each partition, if they are Dask collections."""
    lazy, constant = _split(arguments, is_dask)
    if not lazy:
        return None
    from dask import delayed

    partitions = {name: _partitions(collection) for name, collection in lazy.items()}
    if len({len(parts) for parts in partitions.values()}) > 1:
        found = ", ".join(f"{name} has {len(parts)}" for name, parts in partitions.items())
        raise InputError(
            f"The arguments must have the same partitions, but {found}. Take them from one frame."
        )
    rows = zip(*partitions.values(), strict=True)
    return [delayed(dict)(**constant, **dict(zip(partitions, row, strict=True))) for row in rows]


def tree_reduce(parts: list[Any], merge: Callable[[Any, Any], Any]) -> Any:
    """Compute delayed values and merge them in pairs, in a fixed order, on the active Dask scheduler."""
    from dask import delayed

    while len(parts) > 1:
        pairs = [delayed(merge, pure=False)(*pair) for pair in zip(parts[::2], parts[1::2], strict=False)]
        parts = pairs + parts[2 * len(pairs) :]
    return parts[0].compute()

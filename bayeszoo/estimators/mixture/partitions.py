"""Rows in the partitions of a Dask collection. EM leaves them on the workers; a sampler needs them here."""

import operator
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from bayeszoo.core.errors import InputError, listing
from bayeszoo.core.fingerprint import fingerprint
from bayeszoo.core.mixture.parts import Parts, extent
from bayeszoo.core.mixture.rows import as_rows, informative
from bayeszoo.core.mixture.sweep import Rows
from bayeszoo.core.records import read_only
from bayeszoo.core.threads import blocks
from bayeszoo.estimators.inputs import Batch, in_memory
from bayeszoo.estimators.labels import Labels
from bayeszoo.estimators.mixture.inputs import encode
from bayeszoo.estimators.parts import Arguments, dask_parts, is_dask, tree_reduce

#: The most cells of a Dask collection that are brought into this process: 800 MB.
MAX_LOCAL_CELLS = 100_000_000
# Each level of a tree of merges waits for the scheduler, which takes far longer than to add some tallies.
_MERGED_AT_ONCE = 8


@dataclass(frozen=True)
class Census:
    """What a fit records of its rows: their columns' labels, each argument's names, and their number."""

    columns: Labels
    names: dict[str, Labels]
    rows: int
    fingerprint: float


# What the workers run.


def _cells(arguments: Arguments) -> int:
    return int(np.size(arguments["X"]))


def _read(number: int, arguments: Arguments) -> tuple[Rows, Census]:
    try:
        batch = Batch.of(arguments).complete(None, ("X",))
        found = encode(batch, {})
    except InputError as error:
        raise InputError(f"In partition {number}: {error}") from None
    census = Census(found.coords["column"], batch.names(), len(found), fingerprint(found.y, found.weight))
    return informative(as_rows(found.y, found.weight)), census


def _survey(part: tuple[Rows, Census]) -> tuple[Census, int, float]:
    return part[1], *extent(part[0])


def _apply[T](function: Callable[[Rows], T], part: tuple[Rows, Census]) -> T:
    # Travel between workers can change which arrays are writable, and Numba would compile anew.
    values, weights, gaps = part[0]
    gaps = gaps if gaps is None else np.require(gaps, requirements="W")
    return function(Rows(read_only(values), np.require(weights, requirements="W"), gaps))


# What the caller runs.


def _on_cluster() -> bool:
    from dask.base import get_scheduler

    return hasattr(getattr(get_scheduler(), "__self__", None), "cluster")


def spread(partitions: list[Any]) -> tuple[Parts, Census]:
    """Check and encode each of `dask_parts` where it lies.

    A cluster keeps the encoded rows for as long as the result lives, and rebuilds those of a worker that dies.
    Without one they are kept here if they are few enough, and otherwise read anew for each pass.
    """
    import dask

    task, cluster = dask.delayed(pure=False), _on_cluster()
    held = [task(_read)(number, part) for number, part in enumerate(partitions)]
    held = list(dask.persist(*held)) if cluster else held
    censuses, counts, totals = zip(*dask.compute(*map(task(_survey), held)), strict=True)
    first = next((census for census in censuses if census.rows), censuses[0])
    for number, census in enumerate(censuses):
        if census.rows and census.columns != first.columns:
            raise InputError(
                f"Partition {number} has the columns {listing(census.columns)}, but an earlier one has "
                f"{listing(first.columns)}. Select the same columns, in one order, from all of them."
            )
    used = [number for number, count in enumerate(counts) if count] or [0]
    held = [held[number] for number in used]
    counts, totals = (tuple(values[number] for number in used) for values in (counts, totals))
    kept_here = not cluster and sum(counts) * len(first.columns) <= MAX_LOCAL_CELLS
    held = list(dask.persist(*held)) if kept_here else held

    def run(functions: Sequence[Callable[[Rows], Any]], merge: Callable[[Any, Any], Any]) -> Any:
        results = list(map(task(_apply), functions, held))
        while len(results) > _MERGED_AT_ONCE:
            results = [task(reduce)(merge, results[part]) for part in blocks(len(results), _MERGED_AT_ONCE)]
        # Local processes would be sent all the rows for each pass.
        with nullcontext() if cluster else dask.config.set(scheduler="threads", pool=None):
            return reduce(merge, dask.compute(*results))

    rows, mark = sum(census.rows for census in censuses), sum(census.fingerprint for census in censuses)
    return Parts(run, len(first.columns), counts, totals), Census(first.columns, first.names, rows, mark)


def gathered(arguments: Arguments) -> Arguments:
    """The arguments in memory, as a sampler needs them. Too large a Dask collection is refused first."""
    if is_dask(X := arguments.get("X")):
        from dask import delayed

        cells = tree_reduce([delayed(_cells)(part) for part in dask_parts({"X": X}) or ()], operator.add)
        if cells > MAX_LOCAL_CELLS:
            raise InputError(
                f"A sampler needs all the rows in one process, but X has {cells:,} cells and the limit is "
                f"{MAX_LOCAL_CELLS:,}. Use method='analytic', which leaves them on the workers."
            )
    return {name: in_memory(value) for name, value in arguments.items()}

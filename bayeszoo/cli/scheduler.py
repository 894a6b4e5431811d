"""The --scheduler option."""

import multiprocessing
import os
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from importlib.util import find_spec
from typing import Any

import pandas as pd

from bayeszoo.core.errors import InputError
from bayeszoo.core.threads import cores
from bayeszoo.io.table import Table
from bayeszoo.io.table.parquet import Run, joined
from bayeszoo.io.table.spellings import respelt

#: Even a small data set is cut into about so many partitions, if it has as many row groups.
_PARTITIONS = 16


@contextmanager
def _processes() -> Iterator[None]:
    """Workers that are born deaf to Ctrl-C, so that they print nothing, and that end with the block."""
    import dask

    # After a forced exit Python's tracker frees the pool's semaphores, and need not say so.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        pool = multiprocessing.get_context("spawn").Pool(cores())
    finally:
        signal.signal(signal.SIGINT, handler)
    with pool, dask.config.set(scheduler="processes", pool=pool):
        yield


def scheduled(scheduler: str | None) -> AbstractContextManager[Any]:
    """Send Dask's work to a scheduler inside this block."""
    if scheduler is None:
        return nullcontext()
    if not find_spec("distributed"):
        raise InputError("--scheduler needs Dask. Install bayeszoo with its extra: pip install '.[dask]'.")
    import dask
    import distributed

    if scheduler in ("threads", "processes"):
        return dask.config.set(scheduler=scheduler) if scheduler == "threads" else _processes()
    try:
        return distributed.Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler!r}. Give its address, 'threads' or 'processes'."
        ) from error


def _partition(run: Run, types: dict[str, str]) -> pd.DataFrame:
    return joined([chunk.frame() for chunk in run()]).astype(types)


def as_dask(table: Table, columns: list[str]) -> Any:
    """Workers read Parquet as this process would, under the same path. Any other file is read here and sent."""
    import dask
    import dask.dataframe as dd

    with dask.config.set(
        {"dataframe.convert-string": False}
    ):  # It would turn true, false and a gap into text.
        if not table.is_parquet_on_disk:
            return dd.from_pandas(table.read(columns), chunksize=500_000)
        types = {name: "category" for name in columns if name in table.categorical}
        meta = next(table.chunks(columns, lenient=True)).iloc[:0].astype(types)
        runs = list(table.stored_runs(columns, _PARTITIONS))
        return dd.from_map(partial(_partition, types=types), runs, meta=meta, enforce_metadata=False)


def with_labels_alike(table: Table, frame: Any) -> Any:
    """A frame from `as_dask` whose labels are spelt as they are without Dask."""
    if not (table.is_parquet_on_disk and (changes := table.respellings(list(frame.columns)))):
        return frame
    return frame.map_partitions(partial(respelt, meanings=changes), meta=frame, enforce_metadata=False)

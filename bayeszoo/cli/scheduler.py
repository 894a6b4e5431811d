"""The --scheduler option."""

import multiprocessing
import os
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from importlib.util import find_spec
from typing import Any

from bayeszoo.core.errors import InputError
from bayeszoo.core.threads import cores
from bayeszoo.io.table import Table
from bayeszoo.io.table.cells import respelt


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


def as_dask(table: Table, columns: list[str]) -> Any:
    """Workers read Parquet themselves, under the same path. Any other file is read here and sent to them."""
    import dask.dataframe as dd

    if table.is_parquet_on_disk and not table.text:
        return dd.read_parquet(table.path.resolve(), columns=columns, index=False)
    return dd.from_pandas(table.read(columns), chunksize=500_000)


def with_labels_alike(table: Table, frame: Any) -> Any:
    """A frame from `as_dask` whose workers spell Parquet's labels as the first rows settle them."""
    if not (readers := table.stored_labels(list(frame.columns))):
        return frame
    respelt(next(table.chunks([reader.name for reader in readers], lenient=True)), readers)
    return frame.map_partitions(partial(respelt, readers=readers), meta=frame, enforce_metadata=False)

"""Run GIL-free kernels from threads. The work is cut beforehand, so the core count never changes a result."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import cache

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

_local = threading.local()


@cache
def cores() -> int:
    """The cores that this process may use, after affinity, container quotas and LOKY_MAX_CPU_COUNT."""
    return int(cpu_count())


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool without its threads."""
    return ThreadPoolExecutor(cores(), "bayeszoo", initializer=lambda: setattr(_local, "inside", True))


@cache
def _libraries() -> ThreadpoolController:
    """Scanning takes milliseconds, so it is done once, after SciPy has loaded its own BLAS."""
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


def serial_blas() -> AbstractContextManager[object]:
    """Keep BLAS to its caller's thread. Its own threads fight ours, and move last digits with the core count."""
    return _libraries().limit(limits=1, user_api="blas")


def awaited[R](future: Future[R]) -> R:
    """The result. It wakes now and then, as a signal that lands on another thread would end no wait."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(0.1)
    return future.result()


def thread_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Apply a function to each item on all cores, and return the results in order.

    A nested call runs in its caller's thread. An error or Ctrl-C cancels the items not yet started.
    """
    items = list(items)
    if len(items) < 2 or cores() == 1 or getattr(_local, "inside", False):
        return [function(item) for item in items]
    with serial_blas():
        futures: list[Future[R]] = []
        try:
            futures.extend(_pool(os.getpid()).submit(function, item) for item in items)
            return [awaited(future) for future in futures]
        finally:
            for future in futures:
                future.cancel()


def read_ahead[T](items: Iterator[T]) -> Iterator[T]:
    """The same items, none of which may be None. Each is made on another thread while the last is in use."""
    with ThreadPoolExecutor(1, "bayeszoo-reader") as reader:
        coming = reader.submit(next, items, None)
        while (item := awaited(coming)) is not None:
            coming = reader.submit(next, items, None)
            yield item


def blocks(length: int, size: int) -> list[slice]:
    """Cut range(length) into consecutive slices of at most `size`. An empty range gives one empty slice."""
    return [slice(start, min(start + size, length)) for start in range(0, max(length, 1), size)]

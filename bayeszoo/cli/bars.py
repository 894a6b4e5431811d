"""Progress bars, for the tasks that long work announces and for Numba's compiler."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn

from bayeszoo.core import progress


class _Compiling(event.Listener):
    """One bar while Numba compiles, unless a task says that already. Compilations nest, under Numba's lock."""

    def __init__(self, bars: Progress) -> None:
        self._bars, self._open = bars, list[TaskID | None]()

    def on_start(self, event: Any) -> None:
        said = any(task.description.startswith("Compiling") for task in self._bars.tasks)
        self._open.append(None if said else self._bars.add_task("Compiling, first use only", total=None))

    def on_end(self, event: Any) -> None:
        if self._open and (task := self._open.pop()) is not None:
            self._bars.remove_task(task)


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show long work on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:

        @contextmanager
        def display(description: str, total: float | None) -> Iterator[progress.Update]:
            task = bars.add_task(description, total=total)
            try:
                yield lambda done: bars.update(task, completed=done) if task in bars.task_ids else None
            finally:
                bars.remove_task(task)

        with progress.watching(display), event.install_listener("numba:compile", _Compiling(bars)):
            yield

"""Long work announces itself here. It is shown only while somebody, such as the CLI, is watching."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

#: Takes the amount of work done so far. It may be called from any thread.
type Update = Callable[[float], None]
type Display = Callable[[str, float | None], AbstractContextManager[Update]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def task(description: str, total: float | None = None) -> AbstractContextManager[Update]:
    """Open a piece of work of the given size, or of unknown size."""
    display = _display.get()
    return display(description, total) if display else nullcontext(lambda done: None)


@contextmanager
def watching(display: Display) -> Iterator[None]:
    """Show the tasks that are opened inside this block."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)

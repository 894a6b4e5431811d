"""Long work announces itself here. It is shown only while somebody, such as the CLI, is watching."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from bayeszoo.core import interrupts

#: Takes the amount of work done so far. It may be called from any thread.
type Update = Callable[[float], None]
type Display = Callable[[str, float | None], AbstractContextManager[Update]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


@contextmanager
def task(description: str, total: float | None = None) -> Iterator[Update]:
    """Open a piece of work of the given size, or of unknown size. After Ctrl-C, its updates raise."""
    display = _display.get() or (lambda description, total: nullcontext(lambda done: None))
    with interrupts.safely() as insist, display(description, total) as show:

        def update(done: float) -> None:
            insist()
            show(done)

        yield update


@contextmanager
def watching(display: Display | None) -> Iterator[None]:
    """Show the tasks that are opened inside this block; None hides them."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)

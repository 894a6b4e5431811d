"""Make Ctrl-C stop a fit, and do nothing worse.

A signal that arrives during a Numba kernel is handled in the first Python code that runs afterwards. That is often
a helper through which Numba builds the kernel's result, and Numba does not expect it to raise: the outcome is a
SystemError or a segmentation fault. So KeyboardInterrupt is put off until the kernel's caller goes on.

PyMC catches KeyboardInterrupt and starts its next chain, and a compiler's callbacks drop it. So it is remembered,
and raised again at each report of progress.
"""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_HELPERS = ("numba.core.serialize", "namedtuple_", "ctypes")


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _kernels_caller(frame: FrameType | None) -> FrameType | None:
    """This package's innermost frame, if what it is running is one of Numba's helpers."""
    while frame and (caller := frame.f_back) and not _module(frame).startswith("bayeszoo."):
        if _module(caller).startswith("bayeszoo.") and _module(frame).startswith(_HELPERS):
            return caller
        frame = caller
    return None


class _Handler:
    """Stands before the usual handler of SIGINT."""

    def __init__(self, usual: Any) -> None:
        self.usual, self.raised = usual, False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if (caller := _kernels_caller(frame)) is None:
            try:
                self.usual(number, frame)
            except KeyboardInterrupt:
                self.raised = True
                raise
            return
        tracer = sys.gettrace()

        def go_on(frame: FrameType, event: str, argument: Any) -> None:
            frame.f_trace = None
            sys.settrace(tracer)
            self(number, frame)

        caller.f_trace = go_on
        sys.settrace(tracer or (lambda *event: None))

    def insist(self) -> None:
        # nutpie's own threads report progress too, and would only print the exception.
        if self.raised and (_is_main() or threading.current_thread().name.startswith("bayeszoo")):
            raise KeyboardInterrupt from None


def _is_main() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def safely() -> Iterator[Callable[[], None]]:
    """After Ctrl-C this block ends in KeyboardInterrupt. It gives a function that raises that at once."""
    usual = signal.getsignal(signal.SIGINT)
    if not (callable(usual) and _is_main()):
        yield lambda: None
    elif isinstance(usual, _Handler):
        usual.insist()
        yield usual.insist
    else:
        signal.signal(signal.SIGINT, handler := _Handler(usual))
        try:
            yield handler.insist
        except Exception:
            handler.insist()
            raise
        finally:
            signal.signal(signal.SIGINT, usual)
        handler.insist()

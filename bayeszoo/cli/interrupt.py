"""Make Ctrl-C end the program promptly, whatever a compiler or a library is doing."""

import atexit
import os
import signal
import socket
import sys
import threading
import time
from typing import Any

#: The exit code after Ctrl-C.
STOPPED = 130
#: Seconds for Python to unwind by itself, and so to remove drafts and to tell Dask.
_GRACE = 0.8


def _end(pressed: threading.Event, signals: socket.socket, keep_open: socket.socket) -> None:
    while signals.recv(1) != bytes([signal.SIGINT]):
        pass
    pressed.set()
    time.sleep(_GRACE)
    if multiprocessing := sys.modules.get("multiprocessing"):
        for child in multiprocessing.active_children():
            child.kill()
    if os.isatty(2):
        os.write(2, b"\x1b[?25h\n")  # A progress bar has hidden the cursor.
    os._exit(STOPPED)


def _ignore(dropped: Any) -> None:
    """Say nothing of an exception that Python had to drop."""


def watch_for_ctrl_c() -> threading.Event:
    """Start a thread that ends the process if KeyboardInterrupt does not, and return whether it was pressed.

    Python raises that exception only between its own instructions, and drops it inside a callback from C.
    """
    pressed, (ours, theirs) = threading.Event(), socket.socketpair()
    theirs.setblocking(False)
    signal.set_wakeup_fd(theirs.fileno(), warn_on_full_buffer=False)
    threading.Thread(target=_end, args=(pressed, ours, theirs), daemon=True).start()
    # This runs after the libraries' own cleanup, and skips the second that Python takes to unload them.
    atexit.register(lambda: os._exit(STOPPED) if pressed.is_set() else None)

    def interrupt(number: int, frame: Any) -> None:
        if sys.unraisablehook is not _ignore:  # A second press must not upset the cleanup.
            sys.unraisablehook = _ignore
            raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    return pressed

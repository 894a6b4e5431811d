"""Write a file so that a crash or a full disk leaves the old one whole."""

import os
import shutil
from pathlib import Path
from uuid import uuid4

from bayeszoo.core.errors import InputError

type PathLike = str | os.PathLike[str]


def write_atomically(path: PathLike, content: bytes | memoryview) -> None:
    target = Path(path).expanduser()
    if target.exists() and not target.is_file() and not target.is_dir():
        target.write_bytes(content)  # A pipe or a device must not be replaced.
        return
    target = target.resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: give a file name in a folder that exists.")
    draft = target.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)

"""Write a file so that a crash or a full disk leaves the old one whole."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from uuid import uuid4

from bayeszoo.core.errors import InputError

type PathLike = str | os.PathLike[str]


def _is_stream(target: Path) -> bool:
    return target.exists() and not target.is_file() and not target.is_dir()


def require_writable(path: PathLike | None, *inputs: PathLike | None) -> None:
    """Refuse a path that cannot be written, or that is one of the inputs. None passes."""
    if path is None or _is_stream(target := Path(path).expanduser()):
        return
    folder = target.resolve().parent
    if target.is_dir() or not folder.is_dir():
        raise InputError(f"Cannot write {path}: give a file name in a folder that exists.")
    if not os.access(folder, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise InputError(f"Cannot write {path}: it or its folder is read-only. Give another place.")
    for source in (Path(other).expanduser() for other in inputs if other):
        if target.exists() and source.exists() and target.samefile(source):
            raise InputError(f"{path} is an input, and would be overwritten. Give another name.")


def write_atomically(path: PathLike, content: bytes | memoryview | Iterable[bytes]) -> None:
    """Write beside the target, then move over it. A link is followed, and the file's permissions stay."""
    require_writable(path)
    pieces = [content] if isinstance(content, bytes | memoryview) else content
    if _is_stream(target := Path(path).expanduser()):
        with target.open("wb") as stream:  # A pipe or a device must not be replaced.
            stream.writelines(pieces)
        return
    target = target.resolve()
    draft = target.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)

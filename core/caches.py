"""Give the compilers somewhere to write when the home folder is read-only, as in many containers."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def _can_make(folder: Path) -> bool:
    nearest = next(place for place in (folder, *folder.parents) if os.path.exists(place))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def ensure_writable() -> None:
    """Send any cache that has no place to a private folder, which lasts as long as this process.

    Numba writes beside the source, or else below the home folder; PyTensor always does the latter.
    """
    if _can_make(Path(os.path.abspath(os.path.expanduser("~/.cache")))):
        return
    flags, beside = os.environ.get("PYTENSOR_FLAGS", ""), Path(__file__).absolute().with_name("__pycache__")
    folder = tempfile.mkdtemp(prefix="bayeszoo-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    if not _can_make(beside):
        os.environ.setdefault("NUMBA_CACHE_DIR", folder)
    if "compiledir" not in flags:
        os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={folder}".lstrip(",")
    # ArviZ and Matplotlib keep small files there too.
    os.environ.setdefault("XDG_CACHE_HOME", folder)
    os.environ.setdefault("MPLCONFIGDIR", folder)

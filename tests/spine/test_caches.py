"""The compile caches: shared between processes, and absent where nothing can be written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bayeszoo as bz

pytestmark = pytest.mark.slow


def start(code, folder, **variables):
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(("NUMBA", "PYTENSOR", "XDG"))
    }
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, "-c", code], cwd=folder, env=kept | variables, text=True, **pipes
    )


def output(process):
    out, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    return out.strip()


FIT = "bz.GammaPoisson(method='nuts', random_state=0).fit([1, 2]).summary()['mean'].item()"


def test_two_processes_fill_one_empty_cache_and_a_third_reads_it(tmp_path):
    caches = {
        "NUMBA_CACHE_DIR": str(tmp_path / "numba"),
        "PYTENSOR_FLAGS": f"base_compiledir={tmp_path}/pytensor",
    }
    code = f"import bayeszoo as bz; print({FIT})"
    results = [output(process) for process in [start(code, tmp_path, **caches) for _ in range(2)]]
    results.append(output(start(code, tmp_path, **caches)))
    assert list(map(float, results)) == [eval(FIT)] * 3
    assert all(any((tmp_path / name).rglob("*.nbi")) for name in ("numba", "pytensor"))


def test_a_read_only_install_with_a_read_only_home(tmp_path):
    """Permissions do not bind root, so a plain file stands wherever a cache's folder would go."""
    package = tmp_path / "site" / "bayeszoo"
    shutil.copytree(Path(bz.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    (tmp_path / "tmp").mkdir()
    code = f"import bayeszoo as bz, bayeszoo.core; print(bayeszoo.core.__file__, {FIT})"
    places = {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "tmp")}
    file, mean = output(start(code, package.parent, **places)).rsplit(maxsplit=1)
    assert Path(file).is_relative_to(package)
    assert float(mean) == eval(FIT)
    assert not list((tmp_path / "tmp").glob("bayeszoo-*"))

"""Every notebook must run from top to bottom, and its stored copy must be fit to read on a code host."""

import json
from pathlib import Path

import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
every_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook["cells"] for output in cell.get("outputs", [])]


@every_notebook
def test_the_stored_copy_is_small_and_shows_pictures_and_no_noise(path):
    stored = outputs(json.loads(path.read_text(encoding="utf-8")))
    assert any("image/png" in output.get("data", {}) for output in stored)
    assert not [o for o in stored if o["output_type"] == "error" or o.get("name") == "stderr"]
    assert path.stat().st_size < 500_000


@pytest.mark.slow
@every_notebook
def test_it_runs_and_leaves_no_files(path, tmp_path, monkeypatch):
    nbclient = pytest.importorskip("nbclient", reason="it needs `uv run --group notebooks`")
    import nbformat

    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    nbclient.NotebookClient(
        notebook, startup_timeout=300, resources={"metadata": {"path": tmp_path}}
    ).execute()
    assert any("image/png" in output.get("data", {}) for output in outputs(notebook))
    assert not list(tmp_path.iterdir())

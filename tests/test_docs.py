"""Every example in the manual must run, in order, with its page's earlier ones."""

import gzip
import re
import shlex
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.cli.main import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page, "python")], ids=lambda page: page.name
)
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {}
    for code in examples(page, "python"):
        exec(compile(code, page.name, "exec"), scope)
    plt.close("all")


@pytest.mark.slow
def test_the_command_line_example_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    (script,) = examples(ROOT / "docs/cli.md", "sh")
    assert "expected,lower,upper" in subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, text=True)


def commands(page):
    lines = "".join(examples(page, "console")).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("bayeszoo ")]


def write_the_readers_files(page, shared):
    """The files that the manual's commands name, as a reader might have them."""
    rng = np.random.default_rng(0)
    penguins, rain, sprinkler = pd.read_csv(shared / "tables/penguins.csv"), *(rng.random((2, 200)) < 0.4)
    visits = pd.DataFrame(
        {"rain": rain, "sprinkler": sprinkler, "wet": (rain | sprinkler) ^ (rng.random(200) < 0.1)}
    )
    subjects = [["cat", "dog", "vet", "fur", "paw"], ["tax", "bank", "loan", "debt", "rate"]]
    texts = [" ".join(rng.choice(subjects[k % 2], 30)) for k in range(40)]
    variants = {"variant": ["control", "new"]}
    tables = {
        "penguins": penguins,
        "new": visits[["wet"]] if page.name == "networks.md" else penguins.dropna().tail(),
        "visits": visits,
        "counts": {"n": rng.poisson(3, 50)},
        "test": variants | {"signups": [40, 55], "visitors": [900, 910]},
        "spend": variants | {"mean": [31.2, 33.0], "sd": [9.1, 9.8], "n": [900, 910]},
        "defects": {"supplier": list("abcdefgh"), "defects": rng.poisson(6, 8), "units": 1000},
        "reviews": {"body": texts},
    }
    for name, table in tables.items():
        pd.DataFrame(table).to_csv(f"{name}.csv", index=False)
    for folder in map(Path, ["articles", "new_articles"]):
        folder.mkdir()
        for k, text in enumerate(texts):
            (folder / f"{k}.txt").write_text(text)
    Path("alarm.bif").write_bytes(gzip.decompress((shared / "networks/alarm.bif.gz").read_bytes()))
    bz.read_network("alarm.bif").sample(300, random_state=0).to_parquet("patients.parquet")


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_the_commands_run(page, shared, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_the_readers_files(page, shared)
    for words in commands(page):
        seed = ["--seed=0"] if words[0] in ("fit", "check") else []
        code, printed = run(words + seed), capsys.readouterr()
        # Ten topics in text with two subjects cannot reproduce, which is exit code 3.
        assert code in ((0, 3) if "lda" in words else (0,)), (words, printed.out, printed.err)
        written = [name for option, name in pairwise(words) if option in ("--report", "--save", "--output")]
        assert printed.out or written
        assert all(Path(name).stat().st_size for name in written)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []

"""Files that earlier versions saved must still open, and say what they said then.

`python -m tests.spine.test_saved_files MODEL...` writes those of some models, such as a new one. Without a name
it writes them all, which is for a deliberate change of the format.
"""

import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.cli.main import run
from bayeszoo.registry import CONCEPTS

FOLDER = Path(__file__).parents[1] / "saved"
ROWS = pd.DataFrame(
    {
        "x": [0.1, 0.9, 1.7, 0.4, 1.2, 0.7, 9.3, 8.1, 9.9, 8.8, 10.4, 9.0],
        "n": [0, 2, 1, 4, 3, 1, 7, 5, 9, 4, 6, 8],
        "site": ["größe", "a/b"] * 6,
        "paid": ["no", "no", "yes", "no", "no", "no", "yes", "yes", "no", "yes", "yes", "yes"],
        "text": ["river bank fish water"] * 6 + ["money bank loan credit"] * 6,
    }
)
#: Each model's options, and the columns for `fit`.
FITS = {
    "beta-bernoulli": ({}, {"y": "paid", "groups": "site"}),
    "gamma-poisson": ({}, {"y": "n", "exposure": "x", "groups": "site"}),
    "dirichlet-multinomial": ({}, {"y": "site"}),
    "gaussian": ({}, {"X": ["x", "n"]}),
    "linear-regression": ({}, {"X": ["x", "site"], "y": "n"}),
    "logistic-regression": ({}, {"X": ["x"], "y": "paid"}),
    "gaussian-discriminant": ({}, {"X": ["x"], "y": "paid"}),
    "naive-bayes": ({}, {"X": ["x", "site"], "y": "paid"}),
    "gaussian-mixture": ({}, {"X": ["x"]}),
    "lda": ({"n_components": 2, "max_df": 1.0}, {"X": "text"}),
    "bayesian-network": ({"edges": [("site", "paid")]}, {"X": ["site", "paid"]}),
    "markov-random-field": ({"factors": {("a", "b"): [[4, 1], [3, 3]]}}, {}),
}
FILES = [f"{name}.{twin}" for name in FITS for twin in ("analytic", CONCEPTS[name].samplers[0])]
every_file = pytest.mark.parametrize("file", FILES)


def arguments(file):
    return {name: ROWS[key] for name, key in FITS[file.split(".")[0]][1].items()}


def fitted(file):
    name, twin = file.split(".")
    short = {} if twin == "analytic" else {"draws": 20, "chains": 2}
    with warnings.catch_warnings(action="ignore", category=bz.ConvergenceWarning):
        return (
            CONCEPTS[name]
            .load()(**FITS[name][0], **short, method=twin, random_state=0)
            .fit(**arguments(file))
        )


def means(model):
    return model.summary()["mean"].to_dict()


def test_every_model_has_kept_files():
    assert FITS.keys() == CONCEPTS.keys(), "See step 5 of 'Adding a model' in docs/architecture.md."


@every_file
def test_a_kept_file_gives_the_summary_that_it_had(file):
    model = bz.load(FOLDER / f"{file}.nc")
    assert means(model) == pytest.approx(json.loads((FOLDER / "means.json").read_text())[file], rel=1e-6)
    assert model._describe().model


@pytest.mark.parametrize("file", [file for file in FILES if not file.startswith("markov")])
def test_a_kept_file_predicts(file, tmp_path):
    new = ROWS.drop(columns="paid") if file.startswith("bayesian-network") else ROWS
    new.to_csv(tmp_path / "new.csv", index=False)
    assert run(["predict", f"{FOLDER / file}.nc", f"{tmp_path}/new.csv", "-o", f"{tmp_path}/out.csv"]) == 0
    added = (
        pd.read_csv(tmp_path / "out.csv").drop(columns=new.columns, errors="ignore").select_dtypes("number")
    )
    assert len(added) == len(ROWS)
    assert added.size
    assert np.isfinite(added).all(axis=None)


@pytest.mark.parametrize(
    "name", [name for name in FITS if CONCEPTS[name].reference == "exact" and FITS[name][1]]
)
def test_partial_fit_goes_on_from_a_kept_file_and_a_failed_one_changes_nothing(name):
    file = f"{name}.analytic"
    model, data = bz.load(FOLDER / f"{file}.nc"), arguments(file)
    before = means(model)
    with pytest.raises(bz.InputError):
        model.partial_fit(**data, sample_weight=[1] * 11 + [-1])
    assert means(model) == before
    twice = fitted(file).fit(**{key: pd.concat([value] * 2) for key, value in data.items()})
    assert means(model.partial_fit(**data)) == pytest.approx(means(twice), rel=1e-7)


@pytest.mark.slow
def test_todays_fits_survive_into_a_new_process(tmp_path):
    expected = write(tmp_path)
    code = """
import json, pathlib, bayeszoo as bz
print(json.dumps({p.stem: bz.load(p).summary()["mean"].to_dict() for p in pathlib.Path().glob("*.nc")}))
"""
    found = json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path))
    # A mean over weighted draws is a sum, whose order, and so whose last digits, BLAS chooses.
    assert found == {file: pytest.approx(values, rel=1e-12) for file, values in expected.items()}


def write(folder, files=FILES):
    found = {}
    for file in files:
        (model := fitted(file)).save(folder / f"{file}.nc")
        found[file] = means(model)
    return found


if __name__ == "__main__":
    chosen = [file for file in FILES if file.split(".")[0] in (sys.argv[1:] or FITS)]
    kept = json.loads((FOLDER / "means.json").read_text())
    (FOLDER / "means.json").write_text(json.dumps(kept | write(FOLDER, chosen), indent=1) + "\n")

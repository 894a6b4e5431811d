"""The verdict, the plots and the command line."""

import json
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.models.mixture import sweeps
from tests.mixture.support import TYPES, blobs, em, table

X = pd.DataFrame(blobs(300, 2, 2, 0)[0] + 9 * (np.arange(300) % 3 == 0)[:, None], columns=["$x$", "<y>"])


@pytest.fixture(scope="module")
def report():
    return bz.check(bz.GaussianMixture(2, random_state=0), X)


def judged(report, **changes):
    return bz.check(bz.GaussianMixture(2, random_state=0), X, idata=report.sampled.trace_.draws | changes)


def test_well_parted_clusters_agree_within_the_tight_tolerance(report):
    assert report.verdict == "agree"
    assert set(report.tests["bound"]) == {0.3}


def test_supplied_draws_are_aligned_first(report):
    switched = {name: values.copy() for name, values in report.sampled.trace_.draws.items()}
    for values in switched.values():
        values[:3] = values[:3, :, ::-1]
    assert judged(report, **switched).verdict == "agree"


def test_wrong_draws_disagree(report):
    draws = report.sampled.trace_.draws
    shifted = draws["mu"].copy()
    shifted[:, :, 1, 0] += 0.7 * shifted[:, :, 1, 0].std()
    wrong = judged(report, mu=shifted)
    assert wrong.verdict == "disagree" and "mu[1, $x$]" in wrong.reason
    assert judged(report, cov=1.2 * draws["cov"]).verdict == "disagree"
    assert judged(report, cov=-draws["cov"]).verdict == "disagree"
    assert judged(report, mu=draws["mu"] * np.nan).verdict == "inconclusive"


def test_a_sampler_that_loses_rows_is_caught(monkeypatch):
    def advance(rows, *args):
        return sweeps.advance(rows._replace(values=rows.values[:150]), *args)

    monkeypatch.setattr("bayeszoo.models.mixture.step.advance", advance)
    assert bz.check(bz.GaussianMixture(2, draws=1000, random_state=0), X).verdict == "disagree"


def test_one_component_agrees():
    assert bz.check(bz.GaussianMixture(1, draws=1000, random_state=0), X).verdict == "agree"


def test_several_modes_are_inconclusive(shared):
    found = bz.check(bz.GaussianMixture(5, draws=500, random_state=0), table(shared, "galaxies"))
    assert found.verdict == "inconclusive" and "multimodal" in found.reason
    assert len(found.tables["Modes of the posterior"]) > 1


def test_the_plots_show_both_twins(report):
    figure = report.plot()
    _, draws, mean, estimate = figure.axes[0].collections
    assert [len(layer.get_segments()) for layer in (draws, mean, estimate)] == [40, 2, 2]
    outline = estimate.get_segments()[0] - report.reference.means_[0]
    squares = np.sum(outline @ report.reference.precisions_[0] * outline, axis=1)
    np.testing.assert_allclose(1 - np.exp(-squares / 2), 0.89)
    assert figure.axes[0].get_xlabel() == r"\$x\$"

    x, density = bz.plot_mixture_density(report.sampled, columns=["<y>"]).axes[0].lines[0].get_data()
    np.testing.assert_allclose(density, report.sampled.predictive_density(np.c_[x * np.nan, x])["mean"])
    with pytest.raises(bz.InputError, match="no column 'z'"):
        bz.plot_mixture(report.sampled, columns=["z"])
    plt.close("all")


@pytest.mark.parametrize("structure", TYPES)
def test_every_structure_can_be_drawn(structure):
    model = em(2, structure).fit(blobs(100, 4, 2, 5, gaps=0.1)[0])
    assert len(bz.plot_mixture(model).axes) == 3 and len(bz.plot_mixture_density(model).axes) == 4
    plt.close("all")


def run(*arguments):
    command = [sys.executable, "-c", "from bayeszoo.cli import main; main()", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_command_line_stops_at_a_code_column_unless_it_is_named(shared, tmp_path):
    file, saved = shared / "tables" / "penguins.csv", tmp_path / "model.nc"
    fit = ["fit", "gaussian-mixture", file, "--n-components", 3, "--method", "analytic", "--seed", 0]
    refused = run(*fit)
    assert refused.returncode == 2 and "'year' has only 3 distinct values" in refused.stderr
    done = run(
        *fit, "-c", "bill_length_mm", "-c", "flipper_length_mm", "-c", "year", "--json", "--save", saved
    )
    assert done.returncode == 0 and "mu[2, year]" in json.loads(done.stdout)["summary"]
    assert run("predict", saved, file, "--output", tmp_path / "out.csv").returncode == 0
    written = pd.read_csv(tmp_path / "out.csv")
    assert (
        written["cluster"].tolist()
        == bz.load(saved).predict(written[["bill_length_mm", "flipper_length_mm", "year"]]).tolist()
    )


@pytest.mark.slow
@pytest.mark.parametrize("structure", TYPES)
@pytest.mark.parametrize(
    ("rows", "columns", "size", "gaps"), [(60, 1, 2, 0), (400, 3, 4, 0.1), (3000, 8, 3, 0)]
)
def test_planted_clusters_agree(structure, rows, columns, size, gaps):
    values, label = blobs(rows, columns, size, 0, gaps=gaps)
    found = bz.check(bz.GaussianMixture(size, structure, random_state=0), values + 12 * label[:, None])
    assert found.verdict == "agree", found.reason

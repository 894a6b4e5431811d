"""The verdict, the plots and the command line."""

import json
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest

import bayeszoo as bz
from bayeszoo.cli.main import run
from bayeszoo.models.mixture import sweeps
from tests.mixture.support import TYPES, blobs, em, plant, table
from tests.mixture.test_gibbs import QUIET

X = pd.DataFrame(blobs(300, 2, 2, 0)[0] + 9 * (np.arange(300) % 3 == 0)[:, None], columns=["$x$", "<y>"])


@pytest.fixture(scope="module")
def report():
    return bz.check(bz.GaussianMixture(2, random_state=0), X)


def judged(report, **changes):
    return bz.check(bz.GaussianMixture(2, random_state=0), X, idata=report.sampled.trace_.draws | changes)


def test_well_parted_clusters_agree_within_the_tight_tolerance(report):
    assert report.verdict == "agree"
    assert set(report.tests["bound"]) == {0.3}
    gaps = report.table["difference_in_sds"].abs()
    assert gaps.iloc[0] > gaps.iloc[-1] and gaps.max() == report.tests["difference"].abs().max()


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


def test_a_users_own_run_of_the_model_is_judged():
    model = bz.GaussianMixture(2, random_state=0)
    with model.to_pymc(X), pytensor.config.change_flags(mode="FAST_COMPILE"):
        idata = pm.sample(500, tune=20, chains=4, step=bz.MixtureGibbs(), **QUIET)
    assert np.ptp(idata["posterior"]["weight"][..., 0].to_numpy().mean(axis=1)) > 0.2  # Labels differ.
    assert bz.check(model, X, idata=idata).verdict == "agree"


def test_a_sampler_that_loses_rows_is_caught(monkeypatch):
    def advance(rows, *args):
        return sweeps.advance(rows._replace(values=rows.values[:150]), *args)

    plant(monkeypatch, advance)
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


def test_the_command_line_stops_at_a_code_column_unless_it_is_named(shared, tmp_path, capsys):
    def command(*arguments):
        return run(list(map(str, arguments)))

    file, saved = shared / "tables" / "penguins.csv", tmp_path / "model.nc"
    fit = ["fit", "gaussian-mixture", file, "--n-components", 3, "--method", "analytic", "--seed", 0]
    assert command(*fit) == 2 and "'year' has only 3 distinct values" in capsys.readouterr().err
    named = ["-c", "bill_length_mm", "-c", "flipper_length_mm", "-c", "year"]
    assert command(*fit, *named, "--json", "--save", saved) == 0
    assert "mu[2, year]" in json.loads(capsys.readouterr().out)["summary"]
    assert command("predict", saved, file, "--output", tmp_path / "out.csv") == 0
    written = pd.read_csv(tmp_path / "out.csv")
    assert (
        written["cluster"].tolist()
        == bz.load(saved).predict(written[["bill_length_mm", "flipper_length_mm", "year"]]).tolist()
    )


def test_the_command_line_chooses_the_number_of_clusters_or_says_that_it_did_not(tmp_path, capsys):
    three = X.assign(**{"<y>": X["<y>"] + 30 * (np.arange(300) % 3 == 1)})
    three.to_csv(file := tmp_path / "rows.csv", index=False)
    fit = ["fit", "gaussian-mixture", str(file), "--method", "analytic", "--seed", "0"]
    assert run(fit) == 0 and "default of 2 clusters" in capsys.readouterr().err
    assert run([*fit, "--n-components", "auto", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert next(iter(found["selection"])) == "3" and len(found["selection"]) == 8
    assert [cluster["rows"] for cluster in found["clusters"].values()] == [100] * 3
    assert run([*fit, "--n-components", "2,3"]) == 0
    out, err = capsys.readouterr()
    assert "chose --n-components 3" in err and "largest number tried won" in err
    assert out.index("bic") < out.index("mean $x$") < out.index("cov[0")
    assert run([*fit, "--n-components", "few"]) == 2 and "2,3,4" in capsys.readouterr().err


def test_the_report_lists_the_clusters(report):
    clusters = report.tables["Clusters"]
    np.testing.assert_allclose(clusters["rows"], [200, 100], atol=1)  # The prior evens them out a little.
    np.testing.assert_allclose(clusters[["mean $x$", "mean <y>"]], report.sampled.means_)


def test_a_row_without_values_is_not_assigned_in_silence(tmp_path, capsys):
    model, new = em(2).fit(X), pd.DataFrame({"$x$": [9, np.nan], "<y>": np.nan, "name": ["a", "b"]})
    with pytest.warns(bz.DataWarning, match="missing in 1 of 2 rows"):
        assert model.predict(new[X.columns]).tolist() == [1, 0]
    model.save(saved := tmp_path / "model.nc")
    new.to_csv(file := tmp_path / "new.csv", index=False)
    with warnings.catch_warnings(action="always"):
        assert run(["predict", str(saved), str(file), "--output", str(tmp_path / "out.csv")]) == 0
    assert "no cluster is given" in capsys.readouterr().err
    written = pd.read_csv(tmp_path / "out.csv")
    np.testing.assert_allclose(written[["cluster", "p_cluster_0"]], [[1, 0], [np.nan, 2 / 3]], atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("structure", TYPES)
@pytest.mark.parametrize(
    ("rows", "columns", "size", "gaps"), [(60, 1, 2, 0), (400, 3, 4, 0.1), (3000, 8, 3, 0)]
)
def test_planted_clusters_agree(structure, rows, columns, size, gaps):
    values, label = blobs(rows, columns, size, 0, gaps=gaps)
    found = bz.check(bz.GaussianMixture(size, structure, random_state=0), values + 12 * label[:, None])
    assert found.verdict == "agree", found.reason

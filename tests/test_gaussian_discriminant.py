import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.model_selection import cross_val_score

import bayeszoo as bz
from bayeszoo.core.gaussian import weak_prior
from bayeszoo.core.trace import Trace
from tests.densities import natural_log_density
from tests.supervised.support import mixed, penguins

STRUCTURES = ["full", "tied", "diag", "spherical"]
PRIOR = {"mean": 0.5, "kappa": 0.3, "nu": 5, "scale": 2.0}


def test_probabilities_are_bayes_rule_on_student_t_densities():
    X, _, y = mixed(20)
    X, joint = X[["a", "b"]].to_numpy(), []
    for rows in (X[y == "p"], X[y == "q"]):
        n, gap = len(rows), rows.mean(axis=0) - 0.5
        scale = 2 * np.eye(2) + n * np.cov(rows.T, ddof=0) + 0.3 * n / (0.3 + n) * np.outer(gap, gap)
        t = stats.multivariate_t(0.5 + gap * n / (n + 0.3), scale * (n + 1.3) / (n + 0.3) / (n + 4), n + 4)
        joint.append(t.logpdf(X) + np.log((n + 1) / 22))
    model = bz.GaussianDiscriminant(prior=PRIOR).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), special.softmax(joint, axis=0).T)
    np.testing.assert_allclose(model.score_samples(X), special.logsumexp(joint, axis=0))


@pytest.mark.parametrize("structure", STRUCTURES)
def test_a_new_rows_density_is_its_gain_in_evidence(structure):
    X, _, y = mixed(30, 3)
    before, after = (bz.GaussianDiscriminant(structure, prior=PRIOR).fit(X[:n], y[:n]) for n in (29, 30))
    assert before.score_samples(X[29:], y[29:]) == pytest.approx([after.log_evidence_ - before.log_evidence_])


@pytest.mark.parametrize(
    ("structure", "peer"), [("full", QuadraticDiscriminantAnalysis), ("tied", LinearDiscriminantAnalysis)]
)
def test_many_rows_give_scikit_learns_answer(structure, peer):
    X, _, y = mixed(20_000, 3)
    X = X[["a", "b"]]
    ours = bz.GaussianDiscriminant(structure).fit(X, y).predict_proba(X)
    # The posterior predictive departs from the plug-in by terms in 1 / n.
    np.testing.assert_allclose(ours, peer().fit(X, y).predict_proba(X), atol=40 / len(X))


def test_generated_rows_follow_their_class():
    X, _, y = mixed(400)
    model = bz.GaussianDiscriminant(random_state=0).fit(X.drop(columns="flag"), y)
    rows, label = model.sample(5000, "q")
    assert list(rows) == ["a", "site", "b"]
    assert set(label) == {"q"}
    sd = np.sqrt(np.diag(model.covariances_[1]))
    assert np.all(np.abs(rows[["a", "b"]].mean() - model.means_[1]) < 4.5 * sd / np.sqrt(5000))
    assert np.all(
        np.abs(rows[["a", "b"]].cov() - model.covariances_[1]) < 6 * np.outer(sd, sd) / np.sqrt(5000)
    )
    assert np.mean(rows.site == "west") == pytest.approx(
        model.summary().loc["p_site[q, west]", "mean"], abs=2 / np.sqrt(5000)
    )
    assert np.mean(model.sample(5000)[1] == "q") == pytest.approx(0.5, abs=2 / np.sqrt(5000))
    with pytest.raises(bz.InputError, match="no such label"):
        model.sample(1, "z")


def test_the_penguins(shared):
    X, y = penguins(shared)
    with pytest.raises(bz.InputError, match="column 'bill_length_mm', row 3, is missing"):
        bz.GaussianDiscriminant().fit(X, y)
    whole = X.notna().all(axis=1)
    assert cross_val_score(bz.GaussianDiscriminant(), X[whole], y[whole]).mean() > 0.98


def test_a_full_set_of_indicators_does_no_harm(shared):
    X, y = penguins(shared)
    whole = X.notna().all(axis=1)
    assert cross_val_score(bz.GaussianDiscriminant(), pd.get_dummies(X[whole]), y[whole]).mean() > 0.97


def test_an_exact_dependence_does_not_shrink_the_default_prior():
    X, _, y = mixed(200)
    X = pd.get_dummies(X, dtype=float)
    whole, backwards, reduced = (
        bz.Gaussian("tied").fit(rows, groups=y) for rows in (X, X.iloc[:, ::-1] * 1000, X.iloc[:, :-1])
    )
    np.testing.assert_allclose(backwards.prior_.scale[::-1, ::-1], whole.prior_.scale * 1000**2)
    scale, without = (np.diag(weak_prior(fit.tally_.statistics, "tied").scale) for fit in (whole, reduced))
    # The redundant column costs one of the 194 spare degrees of freedom.
    np.testing.assert_allclose(scale[:3], without[:3] * 194 / 193)
    for found in (scale, np.diag(whole.prior_.scale)):
        assert np.all(found[3:] > X.var().to_numpy()[3:] / 2)


def test_columns_that_are_constant_in_some_classes_do_no_harm():
    X, y = load_digits(return_X_y=True)
    ours, peer = (
        cross_val_score(m, X, y).mean() for m in (bz.GaussianDiscriminant(), LinearDiscriminantAnalysis())
    )
    assert ours > peer


def test_a_small_class_keeps_tight_pairs_but_not_those_of_sparse_columns():
    X, y = np.random.default_rng(0).normal(size=(40, 20)), np.arange(40) % 4
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]
    X[y == 1, 3] = X[y == 1, 2] + 0.05 * X[y == 1, 3]
    # In the first class, one column is zero, and two more are but for the same two rows.
    X[y == 0, 2:5] = 0
    X[[0, 4], 2:4] = [[3, 3], [0.1, 0.2]]
    cov = bz.GaussianDiscriminant().fit(X, y).covariances_
    everywhere, own = (cov[:, i, i + 1] / np.sqrt(cov[:, i, i] * cov[:, i + 1, i + 1]) for i in (0, 2))
    assert min(*everywhere, own[1]) > 0.95
    assert own[0] < 0.5


@pytest.mark.parametrize("structure", ["full", "tied"])
@pytest.mark.parametrize("correlation", [0, 0.9])
def test_about_as_many_rows_as_columns_beat_a_coin(structure, correlation):
    rng, y, losses = np.random.default_rng(0), np.arange(500) % 2, []
    root, rows = np.linalg.cholesky(correlation ** np.abs(np.subtract.outer(range(10), range(10)))), 24
    for _ in range(10):
        X = (rng.normal(size=(500, 10)) + y[:, None]) @ root.T
        log_p = bz.GaussianDiscriminant(structure).fit(X[:rows], y[:rows]).predict_log_proba(X[rows:])
        losses.append(-log_p[np.arange(500 - rows), y[rows:]].mean())
    assert np.mean(losses) < np.log(2)


@pytest.mark.parametrize("structure", ["full", "tied"])
def test_a_truly_thin_direction_stays_thin(structure):
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    x, noise = rng.normal(size=(2, 100))
    model = bz.GaussianDiscriminant(structure).fit(np.column_stack([x, x + 1e-3 * (noise + 8 * y)]), y)
    across = np.sqrt(np.array([1, -1]) @ model.covariances_ @ [1, -1])
    own = np.array([noise[y == k].var() for k in range(2)])
    np.testing.assert_allclose(across, 1e-3 * np.sqrt(own if structure == "full" else own.mean()), rtol=0.1)


def test_a_class_of_one_row_and_a_constant_column_are_fitted():
    X = pd.DataFrame({"a": [0.0, 0.2, 0.1, 0.3, 9.0], "b": 7.0})
    model = bz.GaussianDiscriminant().fit(X, list("xxxxy"))
    assert list(model.predict(X)) == list("xxxxy")
    assert "The data say little" in model._describe().notes[0]


def test_the_row_by_row_model_has_the_likelihood_that_predictions_use():
    X, _, y = mixed(12)
    model = bz.GaussianDiscriminant("diag", prior=PRIOR, random_state=0).fit(X, y)
    draws = model._posterior_draws(1)
    v = {name: values[0] for name, values in draws.items()}
    prior = (
        stats.invgamma.logpdf(v["cov"], 2.5).sum()
        + stats.norm.logpdf(v["mu"], 0.5, np.sqrt(v["cov"] / 0.3)).sum()
    )
    expected = prior + 2 * np.log(2) + model._log_likelihood(draws, model._fitted_rows()).sum()
    assert natural_log_density(model.to_pymc(X, y))(v) == pytest.approx(expected)


def test_a_sampled_fit_predicts_from_its_draws():
    X, _, y = mixed(90)
    X = X[["a", "b"]]
    sampled = bz.GaussianDiscriminant(method="nuts", random_state=0).fit(X, y)
    draws = sampled.trace_.draws
    moved = sampled._twin(Trace(draws | {"mu": 2 * draws["mu"] + 5, "cov": 4 * draws["cov"]}))
    np.testing.assert_allclose(moved.score_samples(2 * X + 5), sampled.score_samples(X) - np.log(4))


@pytest.mark.parametrize("structure", STRUCTURES)
def test_the_twins_agree_and_predict_alike(structure):
    X, _, y = mixed(90, 3)
    report = bz.assert_agrees(bz.GaussianDiscriminant(structure, random_state=0), X, y)
    # Predictions rest on means over more than 1,000 effective draws, and vary by less than 1 between draws.
    np.testing.assert_allclose(
        report.sampled.predict_proba(X), report.reference.predict_proba(X), atol=1 / 1000**0.5
    )

"""A sampled fit predicts from its draws and from nothing else. Independent draws stand in for a sampler's."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp
from sklearn.base import clone

import bayeszoo as bz
from bayeszoo.analytic import gaussian
from bayeszoo.core.trace import Trace

DRAWS = 4000
STRUCTURES = ["full", "tied", "diag", "spherical"]
RNG = np.random.default_rng(0)
Y = np.arange(24) % 2
REALS = RNG.normal(size=(24, 3)) @ np.tri(3) + Y[:, None]
COUNTS = RNG.poisson([2, 5, 9] + 2 * Y[:, None])
PRIOR = {"mean": 0, "kappa": 0.1, "nu": 5, "scale": 1}
CASES = {
    **{f"discriminant-{s}": (bz.GaussianDiscriminant(s, prior=PRIOR), REALS) for s in STRUCTURES},
    **{f"gaussian-{s}": (bz.Gaussian(s, prior=PRIOR), REALS) for s in STRUCTURES},
    "gaussian-known": (bz.Gaussian(variance=2), REALS),
    "reals": (bz.NaiveBayes(prior=PRIOR), REALS),
    "counts": (bz.NaiveBayes(kinds="count"), COUNTS),
    "words": (bz.NaiveBayes(kinds="words"), COUNTS),
}
every_case = pytest.mark.parametrize("case", CASES)


def arguments(case):
    return {"X": CASES[case][1], "groups" if case.startswith("gaussian") else "y": Y}


def exact(case, weight=1.0):
    return clone(CASES[case][0]).set_params(random_state=0).fit(**arguments(case), sample_weight=weight)


def holding(model, draws):
    """The model's sampled twin, with the given draws."""
    return model._twin(Trace({k: v.reshape(4, -1, *v.shape[1:]) for k, v in draws.items()}), method="nuts")


@every_case
def test_predictions_follow_the_draws_and_not_the_data(case, monkeypatch):
    # A sixth of the rows' weight leaves the centre about where it is, and makes the spread far too wide.
    model, wide = exact(case), exact(case, 1 / 6)
    right, wrong = (holding(model, fit._posterior_draws(DRAWS)) for fit in (model, wide))
    monkeypatch.setattr(type(model), "_solve", None)
    scores = [fit.score_samples(**arguments(case)) for fit in (model, right, wide, wrong)]
    # The plain average of the draws' densities would have this Monte Carlo error.
    for fit, expected, found in ((model, *scores[:2]), (wide, *scores[2:])):
        pointwise = fit._log_likelihood(fit._posterior_draws(DRAWS), fit._new_rows(arguments(case)))
        error = np.exp(pointwise - expected).std(axis=0) / np.sqrt(DRAWS)
        assert np.all(np.abs(found - expected) < 4.5 * error)
    assert np.any(np.abs(scores[0] - scores[2]) > 9 * error)


@pytest.mark.parametrize(
    ("case", "variable"),
    [(case, v) for case in ("discriminant-full", "gaussian-full", "reals") for v in ("mu", "cov")]
    + [("counts", "rate"), ("words", "word_p")],
)
def test_a_wrong_spread_about_the_right_mean_changes_predictions(case, variable):
    model = exact(case)
    draws = model._posterior_draws(DRAWS)
    # cov enters through its inverse, whose mean is kept.
    turn = {"reals": np.reciprocal}.get(case, np.linalg.inv) if variable == "cov" else np.asarray
    values = turn(draws[variable])
    still = draws | {variable: turn(np.broadcast_to(values.mean(axis=0), values.shape))}
    right, wrong = (holding(model, d).score_samples(**arguments(case)) for d in (draws, still))
    expected = model.score_samples(**arguments(case))
    assert np.abs(wrong - expected).mean() > 4 * np.abs(right - expected).mean()


@pytest.mark.parametrize("case", ["discriminant-full", "gaussian-full", "reals", "counts", "words"])
def test_new_rows_have_the_spread_of_the_draws(case):
    wide = exact(case, 1 / 12)
    draws, size = wide._posterior_draws(DRAWS), 4000
    sampled, rng = holding(exact(case), draws), np.random.default_rng(1)
    if case == "counts":
        expected = rng.poisson(draws["rate"][:, 1, 0])
    elif case == "words":
        expected = rng.binomial(round(COUNTS.sum() / len(Y)), draws["word_p"][:, 1, 0])
    else:
        expected = rng.normal(draws["mu"][:, 1, 0], np.sqrt(draws["cov"][:, 1].reshape(DRAWS, -1)[:, 0]))
    found = sampled.sample(size, [1])[:, 0] if case.startswith("gaussian") else sampled.sample(size, 1)[0][0]
    assert stats.ks_2samp(found, expected, method="asymp").pvalue > 1e-4


def test_many_columns_are_scored_better_than_by_averaging_densities():
    rng = np.random.default_rng(0)
    model, new = bz.Gaussian(random_state=0).fit(rng.normal(size=(30, 20))), rng.normal(size=(100, 20))
    draws, expected = model._posterior_draws(DRAWS), model.score_samples(new)
    averaged = logsumexp(model._log_likelihood(draws, model._new_rows({"X": new})), axis=0) - np.log(DRAWS)
    assert (
        np.abs(holding(model, draws).score_samples(new) - expected).mean()
        < np.abs(averaged - expected).mean() / 2
    )


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("weight", [0.01, 1, 1e6])
def test_the_family_is_recovered_from_its_draws(structure, weight):
    model = exact(f"gaussian-{structure}", weight)
    found, truth = gaussian.matched(model.prior_, model._posterior_draws(DRAWS)), model.posterior_
    # Each is estimated no worse than a variance is from as many draws.
    for name in ("kappa", "nu", "diagonals"):
        np.testing.assert_allclose(getattr(found, name), getattr(truth, name), rtol=4.5 * np.sqrt(2 / DRAWS))


@every_case
def test_draws_that_never_move_predict_as_their_one_value(case):
    model = exact(case)
    one = model._posterior_draws(1)
    stuck = holding(model, {name: values.repeat(40, axis=0) for name, values in one.items()})
    expected = model._log_likelihood(one, model._new_rows(arguments(case)))[0]
    np.testing.assert_allclose(stuck.score_samples(**arguments(case)), expected, atol=1e-3)

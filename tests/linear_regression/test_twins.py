"""Both twins against dense formulas and against the row-by-row model."""

import numpy as np
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.core.trace import Trace
from bayeszoo.models import linear_regression
from tests.densities import implied_log_density, natural_log_density

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(1, [1, 3], (9, 2)), RNG.normal(1, 2, (4, 2))
Y = X @ [1, -0.5] + RNG.normal(2, 1, 9)
MEAN, VARIANCE = np.array([0.5, 1.0, -1.0]), np.array([[4.0, 0, 0], [0, 2, 0.5], [0, 0.5, 1]])
KNOWN = {
    "intercept_mean": 0.5,
    "intercept_variance": 4,
    "coef_mean": MEAN[1:],
    "coef_variance": VARIANCE[1:, 1:],
}
UNKNOWN = KNOWN | {"shape": 2.5, "scale": 1.5}


def marginal_of_y(X, noise):
    """The prior predictive of all rows at once."""
    A = np.column_stack([np.ones(len(X)), X])
    if noise:
        return stats.multivariate_normal(A @ MEAN, A @ VARIANCE @ A.T + noise * np.eye(len(X)))
    return stats.multivariate_t(A @ MEAN, 1.5 / 2.5 * (A @ VARIANCE @ A.T + np.eye(len(X))), df=5)


@pytest.mark.parametrize("noise", [None, 0.7])
def test_evidence_and_predictive_are_ratios_of_dense_marginals(noise):
    model = bz.LinearRegression(noise, prior=KNOWN if noise else UNKNOWN).fit(X, Y)
    evidence = marginal_of_y(X, noise).logpdf(Y)
    assert model.log_evidence_ == pytest.approx(evidence)
    with_new = [marginal_of_y(np.vstack([X, x]), noise).logpdf([*Y, 3.0]) for x in NEW]
    np.testing.assert_allclose(model.log_predictive(NEW, np.full(4, 3.0)), np.array(with_new) - evidence)
    without = [marginal_of_y(np.delete(X, i, 0), noise).logpdf(np.delete(Y, i)) for i in range(len(Y))]
    np.testing.assert_allclose(model.leave_one_out(), evidence - np.array(without))
    new = model.predictive(NEW)
    np.testing.assert_allclose(model.predict(NEW, return_std=True), [new.mean(), new.std()])
    np.testing.assert_allclose(model.predict_interval(NEW, 0.8), new.interval(0.8))


@pytest.mark.parametrize("prior", [None, "flat"])
def test_leave_one_out_equals_refitting_under_the_same_prior(prior):
    model = bz.LinearRegression(prior=prior).fit(X, Y)
    refits = [
        bz.LinearRegression(prior=model.prior_).fit(np.delete(X, i, 0), np.delete(Y, i))
        for i in range(len(Y))
    ]
    np.testing.assert_allclose(
        model.leave_one_out(), [m.log_predictive(X, Y)[i] for i, m in enumerate(refits)]
    )


def test_summary_and_mode_equal_a_grid():
    x, y = X[:, :1], Y
    model = bz.LinearRegression(fit_intercept=False, prior={"coef_variance": 2, "shape": 2, "scale": 1}).fit(
        x, y
    )
    slope, sigma = np.meshgrid(np.linspace(-8, 10, 901), np.linspace(0.3, 20, 986), sparse=True)
    joint = stats.invgamma.logpdf(sigma**2, 2) + stats.norm.logpdf(slope, 0, sigma * 2**0.5)
    joint = joint + sum(stats.norm.logpdf(b, slope * a, sigma) for a, b in zip(x[:, 0], y, strict=True))
    weight = np.exp(joint) * sigma / np.sum(np.exp(joint) * sigma)
    for row, grid in (("coef[0]", slope), ("sigma", sigma)):
        mean = np.sum(weight * grid)
        expected = [mean, np.sum(weight * (grid - mean) ** 2) ** 0.5]
        np.testing.assert_allclose(model.summary().loc[row, ["mean", "sd"]], expected, rtol=1e-5)
        peak = np.broadcast_to(grid, joint.shape).flat[joint.argmax()]
        assert model.point_estimates().loc[row, "map"] == pytest.approx(peak, abs=0.02)


@pytest.mark.parametrize(("noise", "prior"), [(None, UNKNOWN), (0.7, KNOWN), (None, None), (None, "flat")])
def test_the_sampled_density_is_the_row_by_row_joint(noise, prior):
    weight = np.arange(9) % 3 + 1
    model = bz.LinearRegression(noise, prior=prior).fit(X, Y, weight)
    target, rows = (
        linear_regression.target(model.prior_, model._factor),
        natural_log_density(model.to_pymc(X, Y, weight)),
    )

    def coordinates(v):
        return np.hstack([v["intercept"], v["coef"], [] if noise else v["sigma"] ** 2])

    gaps = []
    for seed in range(3):
        v, implied = implied_log_density(target, coordinates, np.random.default_rng(seed))
        variance = noise or v["sigma"] ** 2
        point = {"level": v["intercept"] + X.mean(axis=0) @ v["coef"], "coef": v["coef"]}
        expected = rows(point if noise else point | {"variance": variance})
        gaps.append(implied - expected)
        if isinstance(prior, dict):
            by_hand = weight @ stats.norm.logpdf(Y, v["intercept"] + X @ v["coef"], variance**0.5)
            by_hand += stats.multivariate_normal.logpdf(
                coordinates(v)[:3], MEAN, VARIANCE * (1 if noise else variance)
            )
            assert expected == pytest.approx(
                by_hand + (0 if noise else stats.invgamma.logpdf(variance, 2.5, scale=1.5))
            )
    # An improper density is defined only up to a constant.
    np.testing.assert_allclose(gaps, gaps[0] if prior == "flat" else 0, atol=1e-6)


def wide():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(8, 14))
    return X, X[:, 0] + rng.normal(size=8)


@pytest.mark.parametrize(
    ("options", "data"),
    [
        ({}, wide()),
        ({}, (np.column_stack([X, X[:, 0] - X[:, 1], np.ones(9)]), Y)),
        ({}, (1e9 + X * [1e-3, 1e6], 1e6 + 1e-2 * Y)),
        ({"prior": "flat"}, (X, Y)),
        ({"prior": {"coef_mean": 50, "coef_variance": 1e-4}}, (X, Y)),
        pytest.param({"noise_variance": 0.7, "fit_intercept": False}, (X, Y), marks=pytest.mark.slow),
    ],
    ids=["wide", "collinear", "far from zero", "flat", "prior at odds", "known noise"],
)
def test_the_twins_agree(options, data):
    bz.assert_agrees(bz.LinearRegression(**options, random_state=0), *data)


def test_a_sampled_fit_predicts_like_the_exact_one():
    exact, sampled = (bz.LinearRegression(method=m, random_state=0).fit(X, Y) for m in ("analytic", "nuts"))
    (mean, sd), error = exact.predict(NEW, return_std=True), 4 / np.sqrt(sampled.summary()["ess_bulk"].min())
    assert np.all(np.abs(np.subtract(sampled.predict(NEW, return_std=True), [mean, sd])) < error * sd)
    draws = sampled.sample(NEW, 4000)
    assert np.all(np.abs(draws.mean(axis=0) - mean) < 2 * error * sd)


@pytest.mark.parametrize("weight", [0.5, 20])
def test_a_sampled_fit_takes_its_tails_from_the_draws_and_not_the_data(weight):
    model, other = (
        bz.LinearRegression(prior=UNKNOWN, random_state=0).fit(X, Y, np.full(9, w)) for w in (1, weight)
    )
    draws = {name: v.reshape(4, -1, *v.shape[1:]) for name, v in other._posterior_draws(4000).items()}
    found = model._twin(Trace(draws), method="nuts")._fitted()
    # The degrees of freedom are estimated as well as a variance is from as many draws.
    assert found.dof == pytest.approx(5 + 9 * weight, rel=4.5 * np.sqrt(2 / 4000))


@pytest.mark.slow
def test_a_stock_sampler_on_the_plain_model_agrees():
    import pymc as pm

    model = bz.LinearRegression(prior=UNKNOWN)
    idata = pm.sample(
        4000,
        model=model.to_pymc(X, Y),
        chains=4,
        nuts_sampler="nutpie",
        target_accept=0.95,
        random_seed=0,
        quiet=True,
    )
    bz.assert_agrees(model, X, Y, idata=idata)

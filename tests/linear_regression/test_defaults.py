"""The default prior, and what improper priors refuse."""

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz


@pytest.mark.parametrize(("rows", "columns"), [(6, 3), (20, 15), (40, 2), (60, 25), (40, 40), (25, 60)])
def test_predictive_intervals_cover(rows, columns):
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        X = rng.normal(size=(rows + 100, columns))
        y = 5 + X @ rng.normal(0, 2 / np.sqrt(columns), columns) + rng.normal(size=len(X))
        low, high = bz.LinearRegression().fit(X[:rows], y[:rows]).predict_interval(X[rows:], 0.9)
        covered.append(np.mean((low < y[rows:]) & (y[rows:] < high)))
    assert np.mean(covered) == pytest.approx(0.9, abs=4 * np.std(covered) / np.sqrt(len(covered)))


@pytest.mark.parametrize(("rows", "columns"), [(5, 3), (6, 3), (20, 15)])
def test_with_few_spare_rows_a_90_percent_interval_is_that_of_least_squares(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows + 20, columns))
    y = X @ rng.normal(0, 100, columns) + rng.normal(size=len(X))
    default, exact = (
        np.ptp(
            bz.LinearRegression(prior=prior).fit(X[:rows], y[:rows]).predict_interval(X[rows:], 0.9), axis=0
        )
        for prior in (None, "flat")
    )
    # The intercept's prior has a hundredth of a row's weight.
    np.testing.assert_allclose(default, exact, rtol=0.01)


def test_intervals_include_the_intercepts_uncertainty():
    y = np.array([1.0, 3, 2, 6])
    line = bz.LinearRegression(4.0, prior="flat").fit([[-1], [1], [-1], [1]], y)
    assert line.predict([[0]], return_std=True)[1] == pytest.approx([np.sqrt(4 + 4 / 4)])
    assert line.predictive([[0]], noise=False).std() == pytest.approx([1])


@pytest.mark.parametrize("by", ["evidence", "loo"])
def test_the_true_degree_beats_too_few_and_far_too_many(by):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": (x := rng.uniform(-2, 2, 100)), "y": 1 + x - x**2 + rng.normal(0, 0.5, 100)})
    formulas = {degree: f"y ~ poly(x, {degree})" if degree else "y ~ 1" for degree in (0, 1, 2, 12)}
    assert (
        bz.compare({k: bz.LinearRegression(formula=f).fit(frame) for k, f in formulas.items()}, by).index[0]
        == 2
    )


@pytest.mark.parametrize("noise", [None, 2.0])
def test_the_evidence_prior_is_at_the_peak(noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 5))
    y = X @ rng.normal(0, 0.6, 5) + rng.normal(size=50)
    best = bz.LinearRegression(noise, prior="evidence").fit(X, y)
    rest = {} if noise else {"shape": best.prior_.shape, "scale": best.prior_.scale}
    for factor in (0.9, 1.1):
        prior = {"coef_variance": factor * best.prior_.coefficients.coef_variance, **rest}
        assert bz.LinearRegression(noise, prior=prior).fit(X, y).log_evidence_ < best.log_evidence_


def test_twin_columns_share_their_effect_and_the_report_says_so():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = 2 * x + rng.normal(size=200)
    single, double = (
        bz.LinearRegression().fit(X, y) for X in (x[:, None], np.column_stack([x, x, 0 * x + 0.1]))
    )
    np.testing.assert_allclose(double.coef_, [single.coef_[0] / 2] * 2 + [0], rtol=1e-4, atol=1e-9)
    assert "The data say little about the coefficient of 0, 1, 2" in double._describe().notes[0]
    assert not single._describe().notes
    assert double.point_estimates()["mle"].isna().all()


@pytest.mark.parametrize("y", [[5.0] * 4, [0.0] * 4, [1.0, 3, 5, 7]])
def test_a_response_without_noise_is_fitted(y):
    model = bz.LinearRegression().fit([[0], [1], [2], [3]], y)
    np.testing.assert_allclose(model.predict([[0], [1], [2], [3]]), y)
    assert np.isfinite(model.summary()).all(axis=None)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"prior": "flat"}, {"a": [1, 2, 3, 5], "b": [0.1, 0.2, 0.3, 0.5]}, "column 'b' undetermined"),
        (
            {"prior": "flat"},
            {"a": [1, 2, 3, 5], "b": [1e7 + 0.1, 1e7 + 0.2, 1e7 + 0.3, 1e7 + 0.5]},
            "'b' undetermined",
        ),
        ({"prior": "flat"}, {"g": list("wxyz")}, "nothing to estimate the noise"),
        ({"prior": "flat", "method": "nuts"}, {"a": [1, 3, 2, 7]}, "fit the response exactly"),
        ({"prior": {"variance": 1}}, {"a": [1, 2, 3, 5]}, "no 'variance' here. It takes coef_mean"),
        ({"prior": {"coef_variance": [1, 2]}}, {"a": [1, 2, 3, 5]}, "'coef_variance' must be a number or"),
        ({"prior": {"coef_variance": -1}}, {"a": [1, 2, 3, 5]}, "must be positive"),
        ({"noise_variance": 0}, {"a": [1, 2, 3, 5]}, "noise_variance must be above 0"),
    ],
)
def test_refusals(options, X, message):
    with pytest.raises(bz.InputError, match=message):
        bz.LinearRegression(**options).fit(pd.DataFrame(X), [1, 3, 2, 7])

"""Linear regression against other people's answers."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import bayeszoo as bz


def nist(shared, name, degree):
    path = shared / "regression" / f"{name}.dat"
    rows, text = np.loadtxt(path, skiprows=60), path.read_text()
    certified = np.array(re.findall(r"^\s*B\d+\s+(\S+)\s+(\S+)", text, re.MULTILINE), dtype=float)
    return (
        rows[:, 1:] if degree is None else rows[:, 1:] ** np.arange(1, degree + 1),
        rows[:, 0],
        *certified.T,
    )


@pytest.mark.parametrize(
    ("name", "degree", "digits"),
    [("Norris", 1, 9), ("Pontius", 2, 9), ("Longley", None, 9), ("Wampler1", 5, 9), ("Filip", 10, 6)],
)
def test_a_flat_prior_gives_nists_coefficients_and_standard_errors(shared, name, degree, digits):
    X, y, coefficients, errors = nist(shared, name, degree)
    model = bz.LinearRegression(prior="flat").fit(X, y)
    np.testing.assert_allclose([model.intercept_, *model.coef_], coefficients, rtol=10.0**-digits)
    scale = np.sqrt(np.diag(model.posterior_.shape))
    np.testing.assert_allclose(scale, errors, rtol=10.0**-digits, atol=1e-9 * (name == "Wampler1"))
    assert model.posterior_.df == len(y) - len(coefficients)


@pytest.mark.parametrize(("name", "degree"), [("Norris", 1), ("Pontius", 2)])
def test_the_default_prior_leaves_a_small_noise_alone(shared, name, degree):
    estimates = bz.LinearRegression().fit(*nist(shared, name, degree)[:2]).point_estimates()
    assert estimates.loc["sigma", "mean"] == pytest.approx(estimates.loc["sigma", "mle"], rel=0.1)
    np.testing.assert_allclose(estimates["mean"][:-1], estimates["mle"][:-1], rtol=1e-4)


@pytest.mark.parametrize("method", ["analytic", "nuts"])
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("earnings-logearn_height", "log(earn) ~ height"),
        (
            "mesquite-logmesquite",
            "log(weight) ~ log(diam1) + log(diam2) + log(canopy_height) + log(total_height) + log(density) + group",
        ),
    ],
)
def test_posteriordb_posteriors(shared, name, formula, method):
    def read(folder, file):
        return json.loads((shared / "posteriordb" / folder / f"{file}.json").read_text())

    frame = pd.DataFrame(
        {key: v for key, v in read("data", name.split("-")[0]).items() if isinstance(v, list)}
    )
    flat_in_sigma = {"coef_variance": np.inf, "intercept_variance": np.inf, "shape": -0.5, "scale": 0}
    ours = (
        bz.LinearRegression(formula=formula, prior=flat_in_sigma, method=method, random_state=0)
        .fit(frame)
        .summary(0.9)
    )
    means, summaries = read("mean_value", name), read("draw_summaries", name)
    sd, own_ess = np.array(summaries["sd"]), np.asarray(ours.get("ess_tail", np.inf))
    error = np.hypot(means["mcse_mean"], sd / np.sqrt(own_ess))
    assert np.all(np.abs(ours["mean"] - means["mean_value"]) < 4 * error)
    assert np.all(np.abs(ours["sd"] - sd) < 4 * error)
    # A normal's 5% point has 2.1 times the standard error of its mean.
    assert np.all(np.abs(ours["eti90_lb"] - summaries["q05"]) < 4 * 2.1 * error)


@pytest.mark.parametrize("intercept", [True, False])
def test_with_known_noise_the_mode_is_ridge(intercept):
    rng = np.random.default_rng(0)
    X, y = rng.normal(2, [1, 5, 0.2], (20, 3)), rng.normal(4, 1, 20)
    model = bz.LinearRegression(3.0, intercept, prior={"coef_variance": 0.5}).fit(X, y)
    ridge = Ridge(3.0 / 0.5, fit_intercept=intercept).fit(X, y)
    np.testing.assert_allclose(
        model.point_estimates()["map"], [ridge.intercept_] * intercept + list(ridge.coef_)
    )


def test_more_columns_than_rows_by_hand():
    model = bz.LinearRegression(1.0, False, prior={"coef_variance": 1}).fit([[1, 1]], [2])
    np.testing.assert_allclose(model.posterior_.mean, [2 / 3, 2 / 3])
    np.testing.assert_allclose(model.posterior_.cov, np.array([[2, -1], [-1, 2]]) / 3)

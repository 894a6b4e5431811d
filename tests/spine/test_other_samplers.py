"""The check on draws from samplers that are not ours, run on models from `to_pymc`."""

import numpy as np
import pymc as pm
import pytest

import bayeszoo as bz

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("step", [pm.Metropolis, pm.Slice])
def test_pymcs_gradient_free_samplers_agree(step):
    data = {"y": [3, 0, 7, 2], "exposure": [2, 1, 2, 3], "groups": list("abab")}
    with bz.GammaPoisson().to_pymc(**data):
        idata = pm.sample(5000, tune=1000, chains=4, cores=1, step=step(), random_seed=0, quiet=True)
    bz.assert_agrees(bz.GammaPoisson(random_state=0), **data, idata=idata)


def test_mean_field_advi_is_too_narrow_for_correlated_predictors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2)) @ [[1, 0.9], [0, 0.4]]
    y = X @ [1, -0.5] + rng.normal(size=100)
    model = bz.LinearRegression(1.0, fit_intercept=False, prior={"coef_variance": 4}, random_state=0)
    with model.to_pymc(X, y):
        fitted = pm.fit(30_000, obj_optimizer=pm.adam(learning_rate=0.002), random_seed=0, progressbar=False)
        idata = fitted.sample(4000, random_seed=0)
    report = bz.check(model, X, y, idata=idata)
    assert report.verdict == "disagree"
    assert "spread (sd) of coef" in report.reason
    assert "below" in report.reason

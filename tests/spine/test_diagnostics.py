import arviz as az
import numpy as np
import pytest
from scipy.signal import lfilter

import bayeszoo as bz
from bayeszoo.core.diagnostics import diagnose


@pytest.mark.parametrize("rho", [-0.4, 0, 0.9])
@pytest.mark.parametrize("shape", [(4, 1000), (2, 501)])
@pytest.mark.parametrize("change", [np.exp, np.rint, lambda x: x + np.arange(len(x))[:, None] / 5])
def test_the_diagnostics_are_arvizs(rho, shape, change):
    draws = change(lfilter([1], [1, -rho], np.random.default_rng(0).normal(size=shape)))
    expected = az.summary(az.from_dict({"posterior": {"x": draws}}), kind="diagnostics", round_to="none").loc[
        "x"
    ]
    found = diagnose(draws[None])
    assert found.r_hat[0] == pytest.approx(expected["r_hat"], abs=5e-4)
    # ArviZ ranks after dropping the middle draw of an odd chain, and stops its sum two lags sooner.
    assert found.ess_bulk[0] == pytest.approx(expected["ess_bulk"], rel=0.02)
    assert found.mcse_mean[0] == pytest.approx(expected["mcse_mean"], rel=0.02)
    assert found.ess_tail[0] == pytest.approx(az.ess(draws, method="tail", prob=(0.05, 0.95)), rel=0.02)


def test_constant_short_and_infinite_series_have_no_diagnosis():
    noise = np.random.default_rng(0).normal(size=(1, 4, 100))
    for series in (np.ones((1, 4, 100)), noise[..., :5], np.where(noise > 2, np.inf, noise)):
        assert np.isnan(diagnose(series).ess_bulk).all()


def test_both_halves_of_a_covariance_get_their_own_draws_diagnosis():
    rows = np.random.default_rng(0).normal(size=(60, 3))
    model = bz.Gaussian(method="nuts", random_state=0).fit(rows, groups=np.arange(60) % 2)
    for name, values in vars(diagnose(model._series())).items():
        assert model.summary()[name].to_numpy() == pytest.approx(values)

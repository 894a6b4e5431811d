"""Geweke's test of the sweep, and planted mistakes that the check, enumeration or that test must catch."""

import numpy as np
import pytest

import bayeszoo as bz
from bayeszoo.analytic import gaussian
from bayeszoo.analytic.mixture import em as fitting
from bayeszoo.core.mixture.labels import spread_out
from bayeszoo.core.mixture.parameters import as_components, as_variables
from bayeszoo.core.mixture.predictive import simulate
from bayeszoo.core.mixture.rows import as_rows, tally
from bayeszoo.core.mixture.sweep import Components
from bayeszoo.core.trace import Sampling
from bayeszoo.models.mixture import sample_gibbs, sweeps
from tests.geweke import geweke_chance
from tests.mixture.support import TYPES, assert_means, plant
from tests.mixture.test_check import X
from tests.mixture.test_gibbs import POINTS, dirichlet_weight, enumerated, label_free, prior_of


def with_prior(change):
    return lambda rows, components, prior, *rest: sweeps.advance(rows, components, change(prior), *rest)


def with_factor(change):
    def advance(*args):
        drawn = sweeps.advance(*args)
        return drawn._replace(factor=change(drawn.factor))

    return advance


def never_assigning(rows, components, prior, rng, count):
    return sweeps.draw_parameters(tally(rows, components), prior, rng)


def gaps_as_zeros(rows, *rest):
    return sweeps.advance(as_rows(np.nan_to_num(rows.values)), *rest)


FAULTS = {
    "degrees of freedom off by one": with_prior(lambda prior: prior._replace(nu=prior.nu + 1)),
    "rate for scale": with_prior(lambda prior: prior._replace(scale=np.linalg.inv(prior.scale))),
    "the prior's mean ignored": with_prior(lambda prior: prior._replace(mean=0 * prior.mean)),
    "the concentration ignored": with_prior(lambda prior: prior._replace(concentration=np.ones(2))),
    "variance for sd": with_factor(lambda factor: factor * np.abs(factor)),
    "responsibilities for assignments": never_assigning,
}


def geweke(structure, advance, gaps=False, size=4000):
    prior = prior_of(structure)
    hyper, hidden = prior.compiled(), gaps & np.array([[0, 1], [1, 0], [0, 1], [0, 0]], dtype=bool)

    def draw_parameters(rng):
        drawn = {name: values[0] for name, values in gaussian.draw(prior.components, rng, 1).items()}
        return as_components(structure, {"weight": rng.dirichlet(hyper.concentration), **drawn})

    def draw_data(components, rng):
        values = simulate(Components(*(part[None] for part in components)), np.array([4]), rng)[0]
        return as_rows(np.where(hidden, np.nan, values))

    def quantities(components, rows):
        variables = as_variables(structure, components)
        own = (components.weight[:1], components.mean[0], spread_out(structure, variables)[0].ravel())
        return np.concatenate([*own, [tally(rows, components).log_likelihood]])

    def sweep(components, rows, rng):
        return advance(rows, components, hyper, rng, 1)

    return geweke_chance(draw_parameters, draw_data, sweep, quantities, np.random.default_rng(0), size)


@pytest.mark.slow
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("structure", TYPES)
def test_a_sweep_keeps_the_joint_distribution(structure, gaps):
    assert geweke(structure, sweeps.advance, gaps) > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("fault", [FAULTS["degrees of freedom off by one"], gaps_as_zeros])
def test_gewekes_test_catches_a_faulty_sweep(fault):
    assert geweke("full", fault, gaps=True) < 1e-3


@pytest.fixture(scope="module")
def exact():
    return enumerated(prior_of("full"), POINTS, dirichlet_weight(1.5))


@pytest.mark.parametrize("fault", FAULTS)
def test_enumeration_catches_a_faulty_sweep(monkeypatch, exact, fault):
    plant(monkeypatch, FAULTS[fault])
    draws = sample_gibbs(as_rows(POINTS), prior_of("full"), Sampling(5000, 20, 2, 0)).draws
    assert np.isfinite(draws["cov"]).all()
    with pytest.raises(AssertionError):
        assert_means(label_free("full", draws, POINTS), exact)


def test_the_check_catches_a_transposed_factor_in_the_sampler(monkeypatch):
    plant(monkeypatch, with_factor(lambda factor: factor.mT.copy()))
    sheared = X.to_numpy() @ [[1, 1], [0, 1]]
    assert bz.check(bz.GaussianMixture(2, draws=1000, random_state=0), sheared).verdict == "disagree"


def test_the_check_catches_a_faulty_em(monkeypatch):
    moments = fitting.moments
    monkeypatch.setattr(fitting, "moments", lambda found: moments(found._replace(second=1.2 * found.second)))
    assert bz.check(bz.GaussianMixture(2, draws=1000, random_state=0), X).verdict == "disagree"


@pytest.mark.slow
@pytest.mark.parametrize("structure", TYPES[1:])  # tests/test_calibration.py has the default.
def test_every_structure_is_calibrated(structure):
    found = bz.calibrate(bz.GaussianMixture(2, structure, chains=1, random_state=0), simulations=60)
    assert found.passed, found


@pytest.mark.slow
def test_calibration_catches_a_sampler_that_ignores_most_of_the_rows(monkeypatch):
    plant(monkeypatch, lambda rows, *rest: sweeps.advance(as_rows(rows.values[:2]), *rest))
    assert not bz.calibrate(bz.GaussianMixture(chains=1, random_state=0), simulations=40).passed

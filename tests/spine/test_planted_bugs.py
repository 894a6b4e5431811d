"""Realistic mistakes in one twin of a conjugate model, each of which the check must catch."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest

import bayeszoo as bz
from bayeszoo.core.counts import Counts, Dirichlet, Gamma
from bayeszoo.models import beta_bernoulli, dirichlet_multinomial, gamma_poisson, gaussian

ROWS = np.random.default_rng(0).normal(size=(8, 2)) @ [[3, 1], [0, 2]]
NORMAL = {"mean": 2, "kappa": 2, "nu": 5, "scale": 9}
CASES = {
    beta_bernoulli: (bz.BetaBernoulli(2, 4), {"y": [1, 1, 0, 1, 1]}),
    gamma_poisson: (bz.GammaPoisson(3, 2), {"y": [0, 2, 1], "exposure": [1, 2, 1]}),
    dirichlet_multinomial: (bz.DirichletMultinomial(3), {"y": [[1, 5], [2, 3]], "groups": ["a", "b"]}),
    gaussian: (bz.Gaussian(prior=NORMAL), {"X": ROWS}),
}


def given(change):
    """The sampler gets a changed prior or changed statistics."""
    return lambda target: lambda prior, data: target(*change(prior, data))


def without_jacobian(variable, log_jacobian):
    def spoil(target):
        def spoiled(prior, data):
            right = target(prior, data)

            def declare(**arrays):
                right.declare(**arrays)
                pm.Potential("mistake", -log_jacobian(pm.modelcontext(None)[variable]).sum())

            return replace(right, declare=declare)

        return spoiled

    return spoil


BUGS = {
    "successes and failures swapped": (beta_bernoulli, given(lambda p, d: (p, Counts(d.counts[:, ::-1])))),
    "Beta prior ignored": (beta_bernoulli, given(lambda p, d: (Dirichlet(np.ones((1, 2))), d))),
    "log-odds without a Jacobian": (
        beta_bernoulli,
        without_jacobian("log_odds", lambda x: -pm.math.log1pexp(x) - pm.math.log1pexp(-x)),
    ),
    "rate taken for scale": (gamma_poisson, given(lambda p, d: (Gamma(p.shape, 1 / p.rate), d))),
    "exposure ignored": (gamma_poisson, given(lambda p, d: (p, replace(d, exposure=np.array([3.0]))))),
    "log rate without a Jacobian": (gamma_poisson, without_jacobian("log_multiple", lambda x: x)),
    "table transposed": (dirichlet_multinomial, given(lambda p, d: (p, Counts(d.counts.T)))),
    "Dirichlet prior ignored": (dirichlet_multinomial, given(lambda p, d: (Dirichlet(np.ones((2, 2))), d))),
    "degrees of freedom off by one": (gaussian, given(lambda p, d: (replace(p, nu=p.nu + 1), d))),
    "sd taken for variance": (gaussian, given(lambda p, d: (replace(p, scale=np.sqrt(p.scale)), d))),
    "prior mean ignored": (gaussian, given(lambda p, d: (replace(p, kappa=p.kappa * 1e-9), d))),
}


@pytest.mark.parametrize("bug", BUGS)
def test_the_check_catches_a_bug_in_the_sampler(bug, monkeypatch):
    module, spoil = BUGS[bug]
    model, data = CASES[module]
    bz.assert_agrees(model.set_params(random_state=0), **data)
    monkeypatch.setattr(module, "target", spoil(module.target))
    assert bz.check(model, **data).verdict == "disagree"


def test_the_check_catches_a_bug_in_the_reference(monkeypatch):
    from bayeszoo.analytic.gaussian import conjugate

    # The term for the gap between the prior's mean and the data's is the one most often forgotten.
    monkeypatch.setattr(conjugate, "_misfit", lambda prior, data: prior.pooled(data)[1])
    assert bz.check(bz.Gaussian(prior=NORMAL, random_state=0), ROWS).verdict == "disagree"

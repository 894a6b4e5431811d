"""Realistic mistakes, planted in one twin, must be caught."""

from dataclasses import replace

import numpy as np
import pytest

import bayeszoo as bz
from bayeszoo.analytic import linear_regression as linear_reference
from bayeszoo.analytic import supervised as generative_reference
from bayeszoo.analytic.logistic_regression import laplace
from bayeszoo.core.counts import Counts, Dirichlet, Gamma
from bayeszoo.core.supervised import GAUSSIAN
from bayeszoo.models import linear_regression, logistic_regression, supervised
from tests.supervised.support import mixed

X, Y, KIND = mixed(12)
NUMBERS = X[["a", "b"]]
PRIOR = {"coef_variance": 0.25, "intercept_mean": 1, "intercept_variance": 4}


def planted(monkeypatch, module, name, before=lambda *args: args, after=lambda result: result):
    right = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: after(right(*before(*args))))


def with_data(**changes):
    return lambda target: replace(
        target, data=target.data | {k: f(target.data[k]) for k, f in changes.items()}
    )


def assert_caught(model, X, y):
    assert bz.check(model.set_params(random_state=0), X, y).verdict == "disagree"


LINEAR = {
    "missing Jacobian of the variance": with_data(shape=lambda shape: shape + 1),
    "rate for scale": with_data(scale=lambda scale: scale / 25),
    "variance for sd": with_data(prior_weight=lambda weight: 4 * weight, prior_pull=lambda pull: 4 * pull),
    "ignored prior": with_data(
        prior_weight=np.zeros_like, prior_pull=np.zeros_like, prior_misfit=np.zeros_like
    ),
}


@pytest.mark.parametrize("fault", LINEAR)
def test_in_the_linear_sampler(monkeypatch, fault):
    planted(monkeypatch, linear_regression, "target", after=LINEAR[fault])
    assert_caught(bz.LinearRegression(prior=PRIOR | {"shape": 2, "scale": 5}), NUMBERS, Y)


def test_degrees_of_freedom_off_by_one_in_the_linear_reference(monkeypatch):
    def off_by_one(fit):
        return replace(fit, dof=fit.dof + 1, noise=fit.noise * fit.dof / (fit.dof + 1))

    planted(monkeypatch, linear_reference, "posterior", after=off_by_one)
    assert_caught(bz.LinearRegression(prior="flat"), NUMBERS, Y)


LOGISTIC = {
    "variance for sd": with_data(precision=lambda precision: 4 * precision),
    "ignored prior": with_data(precision=lambda precision: precision / 100),
    "transposed contrasts": with_data(differences=np.transpose),
}


@pytest.mark.parametrize("fault", LOGISTIC)
def test_in_the_logistic_sampler(monkeypatch, fault):
    planted(monkeypatch, logistic_regression, "target", after=LOGISTIC[fault])
    assert_caught(bz.LogisticRegression(prior={"coef_variance": 0.25}), NUMBERS, mixed(12, 3)[2])


def test_forgotten_weights_in_the_logistic_reference(monkeypatch):
    planted(
        monkeypatch,
        laplace.importance,
        "summarise",
        before=lambda draws, weight, k_hat: (draws, np.full_like(weight, 1 / len(weight)), k_hat),
    )
    assert_caught(bz.LogisticRegression(), NUMBERS, KIND)


def changing(name, prior=lambda prior: prior, statistics=lambda statistics: statistics):
    return lambda priors, totals: (
        priors | {name: prior(priors[name])},
        totals | {name: statistics(totals[name])},
    )


GENERATIVE = {
    "degrees of freedom off by one": changing(GAUSSIAN, lambda prior: replace(prior, nu=prior.nu + 1)),
    "variance for sd": changing(GAUSSIAN, lambda prior: replace(prior, scale=prior.scale**2)),
    "ignored prior": changing("class_p", lambda prior: Dirichlet(prior.concentration / 100)),
    "transposed table": changing("p_side", statistics=lambda table: Counts(table.counts.T)),
}


@pytest.mark.parametrize("fault", GENERATIVE)
@pytest.mark.parametrize(
    "twin", [(supervised, "targets"), (generative_reference, "update")], ids=["sampler", "reference"]
)
@pytest.mark.parametrize("cls", [bz.GaussianDiscriminant, bz.NaiveBayes])
def test_in_a_generative_classifier(monkeypatch, cls, twin, fault):
    planted(monkeypatch, *twin, before=GENERATIVE[fault])
    frame = NUMBERS.assign(side=list("llllrrrrrrll"))
    assert_caught(cls(prior={"nu": 6, "scale": 4}), frame, list("pppppppppqqq"))


def test_rate_for_scale_in_naive_bayes(monkeypatch):
    planted(
        monkeypatch,
        supervised,
        "targets",
        before=changing("rate", lambda prior: Gamma(prior.shape, 1 / prior.rate)),
    )
    assert_caught(bz.NaiveBayes(kinds="count"), X[["flag"]], KIND)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [bz.LinearRegression(2.0, False), bz.LogisticRegression(False), bz.GaussianDiscriminant("tied")],
    ids=repr,
)
def test_other_structures_are_calibrated(model):
    result = bz.calibrate(model.set_params(random_state=0))
    assert result.passed, result


@pytest.mark.slow
@pytest.mark.parametrize("cls", [bz.GaussianDiscriminant, bz.NaiveBayes])
def test_a_stock_sampler_on_a_generative_classifiers_plain_model_agrees(cls):
    import pymc as pm

    X, _, y = mixed(40)
    model = cls(random_state=0)
    idata = pm.sample(
        3000, model=model.to_pymc(X, y), chains=4, nuts_sampler="nutpie", random_seed=0, quiet=True
    )
    bz.assert_agrees(model, X, y, idata=idata)

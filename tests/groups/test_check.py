"""The check must compare the twins' decisions, catch planted bugs in them and in pooling, and accuse no one else."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest

import bayeszoo as bz
from bayeszoo.analytic.pooling import quadrature
from bayeszoo.core.pooling import Hyperprior
from bayeszoo.estimators import decision
from bayeszoo.models import pooling
from tests.groups.support import Z, both_models, fit, population

TEST = {"y": [12, 19, 15], "trials": [100, 100, 80], "groups": ["a", "b", "c"]}
EVENTS, SIZES = [3, 0, 14, 6, 9], [10, 4, 25, 30, 12]


def decision_tests(report):
    return report.tests[report.tests["aspect"].str.contains("probability|loss|share below")]


def test_every_entry_that_depends_on_several_groups_is_tested_and_shown():
    report = bz.assert_agrees(bz.BetaBernoulli(random_state=0), **TEST, baseline="b", higher_is_better=False)
    assert decision_tests(report)["quantity"].value_counts().to_dict() == {"p[a]": 7, "p[b]": 2, "p[c]": 7}
    assert "baseline b, where lower is better" in next(iter(report.tables))
    for shown, twin in zip(report.tables.values(), (report.reference, report.sampled), strict=True):
        assert shown["P(best)"].tolist() == [f"{p:.1%}" for p in twin.compare_groups("b", False)["prob_best"]]


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda found: replace(found, best=found.best + np.array([0, 0.05, -0.05])), "being best"),
        (lambda found: replace(found, beats=1 - found.beats), "beating the baseline"),
        (lambda found: replace(found, loss=np.maximum(found.mean.max() - found.mean, 0)), "expected loss"),
        (lambda found: replace(found, difference=-found.difference[::-1]), "end of the difference"),
        (lambda found: replace(found, ratio=found.ratio - 1), "end of the ratio"),
    ],
)
def test_a_wrong_table_is_caught_though_the_posterior_is_right(spoil, named, monkeypatch):
    right = decision.decide
    monkeypatch.setattr(decision, "decide", lambda *question: spoil(right(*question)))
    report = bz.check(bz.BetaBernoulli(random_state=0), **TEST)
    assert report.verdict == "disagree"
    assert named in report.reason


def test_many_groups_are_compared_among_the_leaders_and_shown_as_a_ranking():
    _, events, sizes = population(bz.GammaPoisson, 40, 0.05, 0.6)
    report = bz.assert_agrees(
        bz.GammaPoisson(pool=True, random_state=0), events, sizes, range(40), baseline=7
    )
    leaders = np.argsort(-report.reference.predict())[:11]
    assert set(decision_tests(report)["quantity"]) == {f"rate[{g}]" for g in (7, *leaders)}
    assert next(iter(report.tables.values())).index[0] == str(report.reference.rank_groups().index[0])


def test_of_many_categories_the_first_are_compared_unless_one_is_named():
    model, counts = bz.DirichletMultinomial(random_state=0), np.arange(40).reshape(2, 20)
    report = bz.assert_agrees(model, counts, groups=["a", "b"])
    assert "first 12 of 20" in report.notes[-1]
    assert report.tables["The same from the draws"].index[-1] == "11: b"
    named = bz.assert_agrees(model, counts, groups=["a", "b"], of=19)
    assert set(decision_tests(named)["quantity"]) == {"p[a, 19]", "p[b, 19]"}


def test_a_bad_question_is_refused():
    with pytest.raises(bz.InputError, match="baseline is 'A'"):
        bz.check(bz.BetaBernoulli(), **TEST, baseline="A")
    with pytest.raises(bz.InputError, match="no groups"):
        bz.check(bz.BetaBernoulli(), [1, 0], baseline="A")
    with pytest.raises(bz.InputError, match="no rows"):
        bz.check(bz.BetaBernoulli(), [], groups=[])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prior", "events", "sizes", "dtype"),
    [
        (1, [12, 19, 15], [100, 100, 80], float),
        (1, [10, 36], [100, 100], float),
        (1, [3, 0, 2e9], [10, 0, 5e9], float),
        (0.05, [0, 0, 1], [20, 10, 5], float),
        (1, [2e12, 3e12], [1e13] * 2, np.float32),
    ],
    ids=["ordinary", "a rare win", "uneven", "sparse", "coarse"],
)
def test_correct_dependent_draws_stay_far_from_an_alarm(prior, events, sizes, dtype):
    model, rng, scores = bz.BetaBernoulli(prior, prior, random_state=0), np.random.default_rng(0), []
    posterior = fit(model, events, sizes).posterior_
    for _ in range(40):
        # Chains that stay where they are six times in ten, as Metropolis does.
        last_move = np.maximum.accumulate(np.arange(8000) * (rng.random(8000) < 0.4))
        values = posterior.rvs((8000, len(events)), random_state=rng)[last_move]
        draws = {"p": values.reshape(4, 2000, -1).astype(dtype)}
        scores += decision_tests(bz.check(model, events, sizes, range(len(events)), idata=draws))[
            "z"
        ].tolist()
    # Were the errors exact, up to 640 scores would pass Z once in 230 runs, and have a mean square of 1.
    assert np.max(np.abs(scores)) < Z
    assert np.mean(np.square(scores)) < 1.3


def in_the_sampler(change):
    def plant(monkeypatch):
        right = pooling.target
        monkeypatch.setattr(pooling, "target", lambda prior, data: right(*change(prior, data)))

    return plant


def in_the_groups_draws(change):
    def plant(monkeypatch):
        right = Hyperprior.complete
        monkeypatch.setattr(
            Hyperprior,
            "complete",
            lambda self, location, spread, *rest: right(self, *change(location, spread), *rest),
        )

    return plant


def without_jacobian(monkeypatch):
    right = pooling._declare

    def declare(**arrays):
        right(**arrays)
        pm.Potential("mistake", -pm.modelcontext(None)["jacobian"])

    monkeypatch.setattr(pooling, "_declare", declare)


def in_the_quadrature(monkeypatch):
    right = quadrature.log_joint
    monkeypatch.setattr(quadrature, "log_joint", lambda *point: right(*point) + np.log(point[-1]))


BUGS = {
    "variance for sd": in_the_sampler(lambda p, d: (replace(p, spread_scale=p.spread_scale**2), d)),
    "prior ignored": in_the_sampler(lambda p, d: (replace(p, a=1.0, b=1.0), d)),
    "rate for scale": in_the_sampler(lambda p, d: (replace(p, b=1 / p.b), d)),
    "a group left out": in_the_sampler(lambda p, d: (p, replace(d, events=d.events[:-1], rest=d.rest[:-1]))),
    "the population's mean plugged in": in_the_groups_draws(lambda at, s: (0 * at + at.mean(), s)),
    "a Jacobian too many in the reference": in_the_quadrature,
    "no Jacobian": pytest.param(without_jacobian, marks=pytest.mark.slow),
}


@both_models
@pytest.mark.parametrize("plant", BUGS.values(), ids=BUGS)
def test_the_check_catches_a_bug_in_a_pooled_twin(cls, plant, monkeypatch):
    model = cls(2, 6, pool=True, spread_scale=0.5, random_state=0)
    bz.assert_agrees(model, EVENTS, SIZES, range(5))
    plant(monkeypatch)
    assert bz.check(model, EVENTS, SIZES, range(5)).verdict == "disagree"


@pytest.mark.slow
@both_models
def test_the_pooled_sampler_is_calibrated(cls):
    result = bz.calibrate(cls(pool=True, random_state=0))
    assert result.passed, result
    assert {"population_mean", "population_spread", "log-likelihood"} <= set(result.table.index)


@pytest.mark.slow
def test_calibration_catches_a_pooled_sampler_with_the_wrong_hyperprior(monkeypatch):
    in_the_sampler(lambda p, d: (replace(p, spread_scale=0.5), d))(monkeypatch)
    result = bz.calibrate(bz.GammaPoisson(pool=True, random_state=0), simulations=100)
    assert "population_spread is too low" in result.reason


@pytest.mark.slow
@both_models
def test_stock_nuts_on_the_row_by_row_model_reaches_the_reference(cls):
    # Groups that plainly differ keep the funnel's neck out of reach, where stock NUTS would diverge.
    model, data = cls(pool=True, random_state=0), ([3, 60, 14, 30, 9, 45], [100] * 6, range(6))
    with model.to_pymc(*data):
        idata = pm.sample(
            3000, tune=500, chains=4, nuts_sampler="nutpie", target_accept=0.9, random_seed=0, quiet=True
        )
    bz.assert_agrees(model, *data, idata=idata)

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import bayeszoo as bz
from bayeszoo.analytic.beta_binomial import beta_binomial
from bayeszoo.models import beta_bernoulli
from tests.densities import implied_log_density, natural_log_density

SUCCESSES, TRIALS, GROUPS = np.array([3, 0, 7, 2]), np.array([10, 4, 7, 9]), ["a", "b", "a", "b"]


def test_the_reference_equals_a_grid():
    model = bz.BetaBernoulli(2, 3).fit(SUCCESSES, TRIALS)
    p = np.linspace(0, 1, 20_001)
    joint = stats.beta.pdf(p, 2, 3) * stats.binom.pmf(SUCCESSES, TRIALS, p[:, None]).prod(axis=1)
    evidence = integrate.simpson(joint, x=p)
    mean = integrate.simpson(p * joint, x=p) / evidence
    assert model.log_evidence_ == pytest.approx(np.log(evidence))
    assert model.summary().loc["p", "mean"] == pytest.approx(mean)
    assert model.summary().loc["p", "sd"] ** 2 == pytest.approx(
        integrate.simpson((p - mean) ** 2 * joint, x=p) / evidence
    )
    assert model.point_estimates().loc["p"].tolist() == pytest.approx(
        [12 / 30, p[joint.argmax()], mean], abs=5e-5
    )
    new = integrate.simpson(stats.binom.pmf(2, 5, p) * joint, x=p) / evidence
    assert model.score_samples([2], trials=[5]) == pytest.approx([np.log(new)])
    assert model.predictive(trials=5).pmf(2) == pytest.approx(new)


def test_statistics_rows_and_scipy_give_one_density():
    data = {"y": SUCCESSES, "trials": TRIALS, "groups": GROUPS, "sample_weight": [1, 2, 0.5, 1]}
    model = bz.BetaBernoulli(2, 3).fit(**data)
    target = beta_bernoulli.target(model.prior_, model.tally_.statistics)
    values, sampled = implied_log_density(target, lambda v: v["p"], np.random.default_rng(0))
    p = values["p"]
    expected = (
        stats.beta.logpdf(p, 2, 3).sum()
        + stats.binom.logpmf(SUCCESSES, TRIALS, p[[0, 1, 0, 1]]) @ data["sample_weight"]
    )
    assert sampled == pytest.approx(expected)
    assert natural_log_density(model.to_pymc(**data))(values) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("y", "options"),
    [
        ([1, 0, 1], {}),
        ([True, False, True], {}),
        (np.array([1, 0, 1], dtype=np.float32), {}),
        (["Yes", "no", "TRUE"], {}),
        (["won", "lost", "won"], {"success": "won"}),
        ([2, 1, 2], {"success": 2}),
        (pd.Categorical(["b", "a", "b"], ["a", "b", "unused"]), {"success": "b"}),
        (pd.DataFrame({"hit": pd.array([True, False, True], "boolean")}), {}),
    ],
)
def test_outcomes_in_any_form(y, options):
    model = bz.BetaBernoulli(**options).fit(y)
    assert model.posterior_.args == (3, 2)
    assert model.log_evidence_ == pytest.approx(np.log(1 / 12))


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({}, {"y": ["yes", "no", "maybe"]}, "row 2, is 'maybe'"),
        ({"success": "a"}, {"y": ["a", "b", "c"]}, "two labels.*'c'"),
        ({}, {"y": ["converted", "not converted"]}, "success"),
        ({"success": "Won"}, {"y": ["won", "won"]}, "Did you mean 'won'"),
        ({}, {"y": [0, 1, 2]}, "row 2, is 2.*trials"),
        ({}, {"y": [3, 9], "trials": [5, 8]}, "row 1, is 9.*exceed"),
        ({}, {"y": [-1], "trials": [5]}, "negative"),
        ({}, {"y": [1, None]}, "row 1, is missing"),
        ({"alpha": 0}, {"y": [1]}, "alpha must be above 0"),
    ],
)
def test_bad_input_is_named(options, data, message):
    with pytest.raises(bz.InputError, match=message):
        bz.BetaBernoulli(**options).fit(**data)


def test_a_third_label_in_a_later_call_is_refused_and_changes_nothing():
    model = bz.BetaBernoulli(success="a").fit(["a", "b"])
    with pytest.raises(bz.InputError, match="'c'"):
        model.partial_fit(["c"])
    assert model.posterior_.args == (2, 2)


@pytest.mark.parametrize(
    ("prior", "successes", "trials"),
    [
        (1, [], []),
        (1, [1], [1]),
        (1, [50], [50]),
        (0.5, [0], [50]),
        (1, [3e11], [1e12]),
        (1, [1e12], [1e12]),
        (1e6, [1], [3]),
    ],
)
def test_the_twins_agree_at_the_edges(prior, successes, trials):
    report = bz.assert_agrees(bz.BetaBernoulli(prior, prior, random_state=0), successes, trials=trials)
    assert report.reference.posterior_.args == (prior + sum(successes), prior + sum(trials) - sum(successes))


@given(st.integers(1, 300), st.floats(0.3, 300), st.floats(0.3, 300), st.floats(0, 1))
def test_the_fast_predictive_cdf_is_scipys(n, a, b, share):
    k = int(share * n)
    assert beta_binomial.cdf(k, n, a, b) == pytest.approx(stats.betabinom.cdf(k, n, a, b), abs=1e-6)


def test_predictive_intervals_for_billions_of_trials():
    model = bz.BetaBernoulli().fit([2e9], trials=[5e9])
    (low,), (high,) = model.predict_interval(trials=5e9, ci_prob=0.95)
    # The posterior and the new trials contribute equal variances, and both are normal at this size.
    assert (high - low) / 2 == pytest.approx(1.96 * np.sqrt(2 * 5e9 * 0.24), rel=1e-3)


def test_penguins_by_sex(shared):
    penguins = pd.read_csv(shared / "tables/penguins.csv")
    with pytest.warns(bz.DataWarning, match="11 of 344"):
        model = bz.BetaBernoulli(success="female", missing="drop").fit(
            penguins["sex"], groups=penguins["species"]
        )
    assert model.n_dropped_ == 11
    assert model.point_estimates()["mle"].to_dict() == {
        "p[Adelie]": 0.5,
        "p[Chinstrap]": 0.5,
        "p[Gentoo]": 58 / 119,
    }

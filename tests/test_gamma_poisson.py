import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import bayeszoo as bz
from bayeszoo.models import gamma_poisson
from tests.densities import implied_log_density, natural_log_density

COUNTS, EXPOSURE = np.array([3, 0, 7, 2]), np.array([1.5, 0.4, 2.0, 1.0])


def test_the_reference_equals_a_grid():
    model = bz.GammaPoisson(2, 3).fit(COUNTS, EXPOSURE)
    rate = np.linspace(0, 15, 300_001)
    joint = stats.gamma.pdf(rate, 2, scale=1 / 3) * stats.poisson.pmf(COUNTS, rate[:, None] * EXPOSURE).prod(
        axis=1
    )
    evidence = integrate.simpson(joint, x=rate)
    mean = integrate.simpson(rate * joint, x=rate) / evidence
    assert model.log_evidence_ == pytest.approx(np.log(evidence))
    assert model.summary().loc["rate", "sd"] ** 2 == pytest.approx(
        integrate.simpson((rate - mean) ** 2 * joint, x=rate) / evidence
    )
    assert model.point_estimates().loc["rate"].tolist() == pytest.approx(
        [12 / 4.9, rate[joint.argmax()], mean], abs=5e-5
    )
    new = integrate.simpson(stats.poisson.pmf(4, 2.5 * rate) * joint, x=rate) / evidence
    assert model.score_samples([4], exposure=[2.5]) == pytest.approx([np.log(new)])
    assert model.predictive(exposure=2.5).pmf(4) == pytest.approx(new)
    assert model.predict(exposure=[1, 2]) == pytest.approx([mean, 2 * mean])


def test_statistics_rows_and_scipy_give_one_density():
    data = {"y": COUNTS, "exposure": EXPOSURE, "groups": [0, 1, 0, 1], "sample_weight": [1, 2, 0.5, 1]}
    model = bz.GammaPoisson(2, 3).fit(**data)
    target = gamma_poisson.target(model.prior_, model.tally_.statistics)
    values, sampled = implied_log_density(target, lambda v: v["rate"], np.random.default_rng(0))
    rows = stats.poisson.logpmf(COUNTS, values["rate"][data["groups"]] * EXPOSURE)
    expected = stats.gamma.logpdf(values["rate"], 2, scale=1 / 3).sum() + rows @ data["sample_weight"]
    assert sampled == pytest.approx(expected)
    assert natural_log_density(model.to_pymc(**data))(values) == pytest.approx(expected)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_default_prior_follows_the_unit_of_exposure(unit):
    plain, scaled = (bz.GammaPoisson().fit(COUNTS, EXPOSURE * c, groups=[0, 1, 0, 1]) for c in (1, unit))
    pd.testing.assert_frame_equal(scaled.summary() * unit, plain.summary())
    assert scaled.log_evidence_ == pytest.approx(plain.log_evidence_)


def test_the_default_prior_swamps_no_group():
    estimates = bz.GammaPoisson().fit([40, 40], [1e-3, 1e3], groups=["brief", "long"]).point_estimates()
    np.testing.assert_allclose(estimates["mean"], estimates["mle"], rtol=0.03)


def test_the_evidence_finds_groups_only_where_they_differ():
    rng, groups = np.random.default_rng(0), np.arange(300) % 3
    for rates, best in (([4, 4, 4], "together"), ([3, 4, 6], "apart")):
        y = rng.poisson(np.take(rates, groups))
        ranking = bz.compare(
            {"together": bz.GammaPoisson().fit(y), "apart": bz.GammaPoisson().fit(y, groups=groups)}
        )
        assert ranking.index[0] == best


@pytest.mark.parametrize("counts", [[], [4], [0] * 30, [10**12 + k for k in range(1000)]], ids=len)
def test_the_twins_agree_at_the_edges(counts):
    report = bz.assert_agrees(bz.GammaPoisson(random_state=0), counts)
    assert report.reference.posterior_.args == (1 + sum(counts),)
    # A rough log density would show as long trajectories.
    assert report.sampled.trace_.stats["n_steps"].mean() < 15


def test_the_twins_agree_under_a_prior_whose_tail_underflows():
    bz.assert_agrees(bz.GammaPoisson(0.001, 0.001, random_state=0), [0, 0])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"y": pd.Series([1, -2], name="n")}, "column 'n', row 1, is -2.*negative"),
        ({"y": [1, 2.5]}, "2.5.*whole"),
        ({"y": [1, np.inf]}, "row 1, is inf.*finite"),
        ({"y": [1, "two"]}, "'two'.*number"),
        ({"y": [1, 2], "exposure": [1, 0]}, "exposure is 0"),
        ({"y": [1, 2], "exposure": [1, -1]}, "exposure cannot be negative"),
        ({"y": [1, 2], "exposure": [1]}, "y has 2, exposure has 1"),
        ({"y": [1, 2], "groups": ["a", None]}, "groups, row 1, is missing"),
        ({"y": pd.DataFrame({"a": [1], "b": [2]})}, "one column.*'a', 'b'"),
    ],
)
def test_bad_input_is_named(data, message):
    with pytest.raises(bz.InputError, match=message):
        bz.GammaPoisson().fit(**data)


def test_coal_mine_explosions_fell_after_1890(shared):
    dates = pd.read_csv(shared / "tables/coal.csv")["date"]
    counts = dates.astype(int).value_counts().reindex(range(1851, 1963), fill_value=0)
    report = bz.assert_agrees(bz.GammaPoisson(random_state=0), counts, groups=counts.index > 1890)
    early = (dates < 1891).sum()
    assert report.reference.point_estimates()["mle"].tolist() == pytest.approx(
        [early / 40, (191 - early) / 72]
    )
    assert (
        bz.compare({"one": bz.GammaPoisson().fit(counts), "two": report.reference}).loc["two", "probability"]
        > 0.999
    )

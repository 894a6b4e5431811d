"""Partial pooling: the quadrature against brute force, what pooling is for, and its edges."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayeszoo as bz
from bayeszoo.io.table import formats
from bayeszoo.models import pooling
from tests.densities import implied_log_density, natural_log_density
from tests.groups.support import Z, assert_matches_draws, both_models, defects, fit, population

EVENTS, SIZES = np.array([3, 0, 14, 6, 0]), np.array([10, 4, 25, 30, 0])
A, B, SCALE = 2, 3, 0.8


def explicit(cls, **options):
    return cls(A, B, pool=True, spread_scale=SCALE, random_state=0, **options)


def by_scipy(cls, mean, spread):
    """The log hyperprior, a group's distribution given its data, and that of its events, by SciPy alone."""
    log_prior = stats.halfnorm.logpdf(spread, scale=SCALE)
    if cls is bz.BetaBernoulli:
        a, b = 1 / (spread**2 * (1 - mean)), 1 / (spread**2 * mean)
        return (
            log_prior + stats.beta.logpdf(mean, A, B),
            lambda y, n: stats.beta(a + y, b + n - y),
            lambda y, n, new: stats.betabinom(new, a + y, b + n - y),
        )
    a, b = 1 / spread**2, 1 / (spread**2 * mean)
    return (
        log_prior + stats.gamma.logpdf(mean, A, scale=1 / B),
        lambda y, n: stats.gamma(a + y, scale=1 / (b + n)),
        lambda y, n, new: stats.nbinom(a + y, (b + n) / (b + n + new)),
    )


@both_models
def test_the_quadrature_equals_a_grid(cls):
    # Midpoints over the spread, and over the log-odds or the logarithm of the mean.
    location, spread = (x.ravel() for x in np.meshgrid(np.arange(-8, 6, 0.025), np.arange(0.01, 5, 0.02)))
    mean = special.expit(location) if cls is bz.BetaBernoulli else np.exp(location)
    log_prior, group, events = by_scipy(cls, mean, spread)
    mass = np.exp(log_prior) * mean * (1 - mean if cls is bz.BetaBernoulli else 1) * 0.025 * 0.02
    mass = mass * np.prod([events(0, 0, n).pmf(y) for y, n in zip(EVENTS, SIZES, strict=True)], axis=0)
    weight = mass / mass.sum()

    model = fit(explicit(cls), EVENTS, SIZES)
    summary = model.summary().to_numpy()
    assert model.log_evidence_ == pytest.approx(np.log(mass.sum()), abs=1e-6)
    for row, y, n in zip(summary, EVENTS, SIZES, strict=False):
        own = group(y, n)
        centre = weight @ own.mean()
        assert row[:2] == pytest.approx(
            [centre, np.sqrt(weight @ (own.var() + (own.mean() - centre) ** 2))], 1e-4
        )
        assert own.cdf(row[2:, None]) @ weight == pytest.approx([0.055, 0.945], abs=1e-4)
    for row, values, axis, step in (
        (summary[-2], mean, location, 0.025),
        (summary[-1], spread, spread, 0.02),
    ):
        assert row[:2] == pytest.approx(
            [weight @ values, np.sqrt(np.cov(values, aweights=weight, ddof=0))], 2e-4
        )
        # A grid knows the CDF at the edges of its cells. Between them, a line is good to about step^2.
        points, cell = np.unique(axis, return_inverse=True)
        ends = np.interp(row[2:], np.unique(values), points)
        below = np.interp(ends, points + step / 2, np.bincount(cell, weight).cumsum())
        assert below == pytest.approx([0.055, 0.945], abs=1e-3)

    counts, new = np.arange(9), events(EVENTS[2], SIZES[2], 12)
    chances = new.pmf(counts[:, None]) @ weight
    assert model.score_samples(counts, 12, groups=2) == pytest.approx(np.log(chances), abs=1e-4)
    assert model.predictive(2, **{model._size: 12}).cdf(counts) == pytest.approx(chances.cumsum(), abs=2e-4)

    unseen, table = events(0, 0, 12), model.predict_new_group(**{model._size: 12})
    below = (unseen.pmf(np.arange(25)[:, None]) @ weight).cumsum()
    centre = weight @ unseen.mean()
    sd = np.sqrt(weight @ (unseen.var() + (unseen.mean() - centre) ** 2))
    assert table.loc["y"].tolist() == pytest.approx(
        [centre, sd, *np.searchsorted(below, [0.055, 0.945])], 1e-4
    )
    assert table.iloc[0].tolist() == pytest.approx(summary[4])  # The group without data is a new one.


@pytest.mark.parametrize("planted", [0.05, 0.6])
def test_the_few_nodes_that_serve_many_groups_equal_a_grid(planted):
    _, events, sizes = population(bz.GammaPoisson, 300, 0.01, planted)
    location, spread = (
        x.ravel() for x in np.meshgrid(np.arange(-5.1, -4.1, 0.01), np.arange(0.005, 1.2, 0.01))
    )
    log_prior, group, counts = by_scipy(bz.GammaPoisson, np.exp(location), spread)
    weight = special.softmax(
        log_prior + location + counts(0, 0, sizes[:, None]).logpmf(events[:, None]).sum(axis=0)
    )
    summary = fit(explicit(bz.GammaPoisson), events, sizes).summary().to_numpy()
    for g in (events.argmax(), sizes.argmin(), (events / sizes).argmax()):
        own = group(events[g], sizes[g])
        assert summary[g, 0] == pytest.approx(weight @ own.mean(), 1e-5)
        assert own.cdf(summary[g, 2:, None]) @ weight == pytest.approx([0.055, 0.945], abs=1e-4)


@both_models
def test_the_collapsed_model_the_rows_and_scipy_give_one_density(cls):
    model = fit(explicit(cls), EVENTS, SIZES)
    target = pooling.target(model.prior_, model._totals())
    drawn, collapsed = implied_log_density(
        target, lambda v: np.array([*v.values()]), np.random.default_rng(0)
    )
    mean, spread = model.prior_.mean_at(drawn["location"]), drawn["population_spread"]
    log_prior, group, events = by_scipy(cls, mean, spread)
    log_jacobian = np.log(mean * (1 - mean if cls is bz.BetaBernoulli else 1))
    assert collapsed == pytest.approx(log_prior + log_jacobian + events(0, 0, SIZES).logpmf(EVENTS).sum())

    values = np.array([0.3, 0.1, 0.5, 0.2, 0.4])
    rows = stats.binom(SIZES, values) if cls is bz.BetaBernoulli else stats.poisson(SIZES * values)
    point = {model.prior_.name: values, "population_mean": mean, "population_spread": spread}
    by_rows = natural_log_density(model.to_pymc(EVENTS, SIZES, groups=range(5)))(point)
    assert by_rows == pytest.approx(log_prior + group(0, 0).logpdf(values).sum() + rows.logpmf(EVENTS).sum())


@both_models
def test_decisions_allow_for_the_shared_prior(cls):
    model = fit(explicit(cls), EVENTS, SIZES)
    values = model._posterior_draws(200_000)[model.prior_.name]
    assert_matches_draws(model.compare_groups(1, False), values, 1, False)


@both_models
@pytest.mark.parametrize(("mean", "spread"), [(0.02, 0.3), (0.3, 1.0)])
def test_planted_hyperparameters_are_recovered(cls, mean, spread):
    truth, events, sizes = population(cls, 3000, mean, spread)
    summary = fit(cls(pool=True), events, sizes).summary()
    for name, planted in (("population_mean", mean), ("population_spread", spread)):
        assert abs(summary.loc[name, "mean"] - planted) < Z * summary.loc[name, "sd"] < 0.25 * planted
    covered = summary[:-2]["eti89_lb"].lt(truth) & summary[:-2]["eti89_ub"].gt(truth)
    assert covered.mean() == pytest.approx(0.89, abs=Z * np.sqrt(0.89 * 0.11 / 3000))


@both_models
def test_pooling_has_a_lower_error_and_finds_the_worst_groups(cls):
    truth, events, sizes = population(cls, 200, 0.01, 0.6)
    pooled, alone = (fit(cls(pool=pool, random_state=0), events, sizes) for pool in (True, False))
    error, *others = (np.mean((x - truth) ** 2) for x in (pooled.predict(), alone.predict(), events / sizes))
    assert error < min(others) / 2
    worst = pooled.rank_groups().index[:10]
    assert events[worst].min() > 0
    assert truth[worst].mean() > truth[np.argsort(-alone.predict())[:10]].mean()
    assert bz.compare({"pooled": pooled, "alone": alone}).index[0] == "pooled"


def test_an_unpooled_ranking_of_small_groups_says_what_pooling_would_change():
    _, events, sizes = population(bz.GammaPoisson, 200, 0.01, 0.6)
    pooled = fit(bz.GammaPoisson(pool=True), events, sizes)
    said = f"pool=True.*from {pooled.predict().min():.3g} to {pooled.predict().max():.3g}"
    for table in ("rank_groups", "compare_groups"):
        with pytest.warns(bz.DataWarning, match=said):
            getattr(fit(bz.GammaPoisson(), events, sizes), table)()
    with warnings.catch_warnings():
        warnings.simplefilter("error", bz.DataWarning)
        pooled.rank_groups()
        fit(bz.GammaPoisson(), 1000 * (events + 1), sizes).rank_groups()


EDGES = {
    "one group": ([3], [10]),
    "a group without data": ([3, 0, 7, 1], [10, 0, 12, 9]),
    "all at zero": ([0] * 5, [5, 10, 20, 100, 1000]),
    "no variation": ([100] * 8, [1000] * 8),
    "no variation in billions": ([1e9] * 5, [4e9] * 5),
    "nine orders of magnitude": ([1, 1e3, 1e6, 1e9], [2e9] * 4),
}


@both_models
@pytest.mark.parametrize("edge", EDGES)
def test_the_twins_agree_at_the_edges_without_divergences(cls, edge):
    events, sizes = EDGES[edge]
    report = bz.assert_agrees(cls(pool=True, random_state=0), events, sizes, groups=range(len(events)))
    assert report.sampled.trace_.divergences == 0
    assert np.isfinite(report.reference.summary()).all(axis=None)
    assert report.reference.compare_groups()["prob_best"].sum() == pytest.approx(1)


@both_models
def test_groups_without_variation_borrow_strength(cls):
    pooled, alone = (fit(cls(pool=pool), [100] * 50, [1000] * 50).summary() for pool in (True, False))
    np.testing.assert_allclose(pooled["mean"][:50], 0.1, rtol=1e-3)
    assert pooled["sd"].iloc[0] < alone["sd"].iloc[0] / 4
    assert pooled.loc["population_spread", "eti89_lb"] < 0.005


@both_models
def test_the_default_hyperprior_follows_the_scale_of_the_data(cls):
    rare, rarer = (
        fit(cls(pool=True), [12, 30, 20], [n] * 3).summary()["mean"] * [n, n, n, n, 1] for n in (1e6, 1e12)
    )
    np.testing.assert_allclose(rare, rarer, rtol=1e-3)
    assert 12 < rare["population_mean"] < 30


def test_successes_and_failures_mirror_each_other():
    up, down = (fit(bz.BetaBernoulli(pool=True), y, SIZES * 100) for y in (EVENTS, SIZES * 100 - EVENTS))
    np.testing.assert_allclose(up.predict(), 1 - down.predict(), rtol=1e-4)
    assert up.log_evidence_ == pytest.approx(down.log_evidence_)


@both_models
def test_the_sampled_twin_predicts_a_new_group_like_the_exact_one(cls):
    exact, sampled = (fit(explicit(cls, method=method), EVENTS, SIZES) for method in ("analytic", "nuts"))
    expected, found = (model.predict_new_group(**{model._size: 20}) for model in (exact, sampled))
    error = expected["sd"] / np.sqrt(sampled.summary()["ess_bulk"].min())
    assert ((found["mean"] - expected["mean"]).abs() < Z * error).all()
    assert sampled.add_predictive()["log_likelihood"]["y"].shape == (4, 1000, 5)


@both_models
@pytest.mark.parametrize("source", ["partial_fit", "file", "dask"])
def test_any_way_of_reading_the_rows_gives_one_fit(cls, source, tmp_path, monkeypatch):
    frame = defects(600).assign(supplier=lambda rows: rows["supplier"].str[:3])
    model = cls(pool=True)
    if source == "partial_fit":
        for start in (400, 0, 200):
            rows = frame[start : start + 200]
            model.partial_fit(rows["defects"], rows["units"], rows["supplier"])
    else:
        monkeypatch.setattr(formats, "CHUNK_BYTES", 2048)
        frame.to_csv(tmp_path / "data.csv", index=False)
        parts = bz.scan_table(tmp_path / "data.csv") if source == "file" else dd.from_pandas(frame, 4)
        model.fit(parts["defects"], parts["units"], parts["supplier"])
    whole = cls(pool=True).fit(frame["defects"], frame["units"], frame["supplier"])
    pd.testing.assert_frame_equal(model.summary(), whole.summary(), rtol=1e-7)
    assert model.log_evidence_ == pytest.approx(whole.log_evidence_)


@both_models
@pytest.mark.parametrize("method", ["analytic", "nuts"])
def test_a_saved_fit_answers_and_updates_like_the_original(cls, method, tmp_path):
    model = fit(explicit(cls, method=method), EVENTS, SIZES)
    model.save(tmp_path / "model.nc")
    loaded = bz.load(tmp_path / "model.nc")
    for table in ("summary", "compare_groups", "rank_groups", "predict_new_group", "point_estimates"):
        pd.testing.assert_frame_equal(getattr(loaded, table)(), getattr(model, table)(), check_exact=True)
    pd.testing.assert_frame_equal(*(m.partial_fit([2], [9], groups=[7]).summary() for m in (loaded, model)))


def test_changing_the_option_leaves_a_fit_alone():
    model = fit(bz.GammaPoisson(pool=True), EVENTS, SIZES)
    before = model.summary()
    pd.testing.assert_frame_equal(model.set_params(pool=False).summary(), before)


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"pool": True}, {}, "pass groups="),
        ({"pool": "yes"}, {"groups": [0, 1]}, "True or False"),
        ({"pool": True, "spread_scale": 0}, {"groups": [0, 1]}, "spread_scale must be above 0"),
        ({"pool": True, "alpha": [1, 2]}, {"groups": [0, 1]}, "With pool=True, alpha"),
        ({"pool": True}, {"groups": [0, 1], "trials": 1e15}, "up to 1e.15"),
    ],
)
def test_bad_input_is_named(options, data, message):
    with pytest.raises(bz.InputError, match=message):
        bz.BetaBernoulli(**options).fit([1, 0], **data)


def test_only_a_pooled_fit_knows_new_groups():
    with pytest.raises(bz.InputError, match="pool=True"):
        fit(bz.GammaPoisson(), EVENTS, SIZES).predict_new_group()

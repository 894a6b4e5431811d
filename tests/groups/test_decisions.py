"""`compare_groups` and `rank_groups` against plain Monte Carlo and closed forms."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import bayeszoo as bz
from tests.groups.support import Z, assert_matches_draws, both_models, fit

DRAWS = 100_000
either_way = pytest.mark.parametrize("higher", [True, False])
X = np.random.default_rng(0).normal([20, 50], [2, 3], (21, 2))
ARMS = np.repeat([0, 1, 2], [12, 6, 3])


@either_way
@both_models
@pytest.mark.parametrize(
    ("prior", "events", "sizes"),
    [
        (1, [120, 150, 90], [1000, 1010, 800]),
        (1, [2e9, 2.00003e9, 1.99999e9], [5e9] * 3),
        (1, [3, 0, 2e9], [10, 0, 5e9]),
        (1, [0, 0, 0], [10, 1000, 5e9]),
        (0.1, [0, 0, 1], [20, 10, 5]),
        (1, [1, 999], [1000, 1000]),
        (1, np.arange(30), [60] * 30),
    ],
    ids=["ordinary", "billions", "a group without data", "zeros", "sparse prior", "far apart", "thirty"],
)
@pytest.mark.filterwarnings("ignore::bayeszoo.DataWarning")
def test_proportions_and_rates_match_monte_carlo(cls, prior, events, sizes, higher):
    model = fit(cls(prior, prior), events, sizes)
    values = model.posterior_.rvs((DRAWS, len(events)), random_state=0)
    assert_matches_draws(model.compare_groups(1, higher), values, 1, higher)


@either_way
@pytest.mark.parametrize(
    "options",
    [{"covariance_type": kind} for kind in ("full", "tied", "diag", "spherical")] + [{"variance": 4}],
)
def test_gaussian_means_match_monte_carlo(options, higher):
    model = bz.Gaussian(**options, random_state=0).fit(X, groups=ARMS)
    table, values = model.compare_groups(higher_is_better=higher), model._posterior_draws(DRAWS)["mu"]
    for column in range(2):
        assert_matches_draws(table.loc[column], values[..., column], 0, higher)


def test_shares_match_monte_carlo():
    counts = pd.DataFrame([[50, 30, 2], [45, 40, 9]], columns=["free", "basic", "pro"])
    model = bz.DirichletMultinomial().fit(counts, groups=["old", "new"])
    values = np.stack(
        [model.posterior_[g].rvs(DRAWS, random_state=k) for k, g in enumerate(["new", "old"])], 1
    )
    table = model.compare_groups("old", ci_prob=0.5)
    for k, category in enumerate(counts):
        assert_matches_draws(table.loc[category], values[..., k], 1, levels=(0.25, 0.75))
    pd.testing.assert_frame_equal(model.compare_groups("old", of="pro", ci_prob=0.5), table.loc["pro"])


@given(st.lists(st.integers(0, 400), min_size=4, max_size=4))
def test_two_proportions_match_the_finite_sum(counts):
    a, b, c, d = np.add(counts, 1)
    i = np.arange(c)
    terms = special.betaln(a + i, b + d) - np.log(d + i) - special.betaln(1 + i, d) - special.betaln(a, b)
    row = fit(bz.BetaBernoulli(), [a - 1, c - 1], [a + b - 2, c + d - 2]).compare_groups().loc[1]
    assert row[["prob_best", "prob_beats_baseline"]].tolist() == pytest.approx(
        [np.exp(terms).sum()] * 2, abs=2e-5
    )


@given(st.integers(0, 10**9), st.floats(-3, 3), st.floats(1e-6, 1e6))
def test_the_ratio_of_two_rates_is_an_f_distribution(count, apart, exposure):
    other = max(round(count + apart * count**0.5), 0)
    model = fit(bz.GammaPoisson(1, 1e-9), [count, other], [exposure] * 2)
    ratio = stats.f(2 * (other + 1), 2 * (count + 1), scale=(other + 1) / (count + 1))
    row = model.compare_groups().loc[1]
    assert row["prob_best"] == pytest.approx(ratio.sf(1), abs=2e-5)
    assert ratio.cdf(row[["ratio_lb", "ratio_ub"]]) == pytest.approx([0.055, 0.945], abs=2e-5)


def test_two_normal_means_far_from_zero_match_the_closed_form():
    model = bz.Gaussian(variance=2, prior="flat").fit(1e9 + np.array([0, 0, 1, 1]), groups=list("aabb"))
    row, gap = model.compare_groups().loc["b"], stats.norm(1, np.sqrt(2))
    assert row["prob_best"] == pytest.approx(gap.sf(0), abs=2e-5)
    assert row["expected_loss"] == pytest.approx(2 * gap.pdf(0) - gap.cdf(0), abs=2e-5)
    assert gap.cdf(row[["difference_lb", "difference_ub"]]) == pytest.approx([0.055, 0.945], abs=2e-5)


@given(st.lists(st.tuples(st.integers(0, 10**10), st.integers(0, 10**10)), min_size=2, max_size=6))
def test_successes_and_failures_mirror_each_other(counts):
    successes, failures = np.transpose(counts)
    up = fit(bz.BetaBernoulli(), successes, successes + failures).compare_groups()
    down = fit(bz.BetaBernoulli(), failures, successes + failures).compare_groups(higher_is_better=False)
    assert up["prob_best"].sum() == pytest.approx(1)
    assert (up["prob_best"][1:] <= up["prob_beats_baseline"][1:] + 2e-5).all()
    for column in ("prob_best", "prob_beats_baseline"):
        np.testing.assert_allclose(up[column], down[column], atol=2e-5)
    np.testing.assert_allclose(up["expected_loss"], down["expected_loss"], atol=1e-4 * up["sd"].max())
    np.testing.assert_allclose(up["difference_lb"], -down["difference_ub"], atol=1e-3 * up["sd"].max())


def test_a_sampled_fit_gives_the_same_table_from_its_draws():
    data = [12, 19, 9], [100, 100, 80]
    exact, sampled = (
        fit(bz.BetaBernoulli(), *data),
        fit(bz.BetaBernoulli(method="nuts", random_state=0), *data),
    )
    table, ess = sampled.compare_groups(2, False), sampled.summary()["ess_tail"].min()
    assert table.columns.equals(exact.compare_groups().columns)
    assert table.loc[0, "prob_best"] == np.mean(sampled.idata_["posterior"]["p"].argmin("group") == 0)
    assert_matches_draws(table, exact.posterior_.rvs((DRAWS, 3), random_state=0), 2, False, ess)


def test_raw_rows_and_a_summary_table_give_one_answer():
    rng, arm = np.random.default_rng(0), np.repeat(["a", "b", "c"], [300, 200, 4])
    rows = pd.DataFrame(
        {"bought": rng.random(504) < 0.3, "clicks": rng.poisson(2, 504), "spent": rng.normal(9, 2, 504)}
    )
    total, n = rows.groupby(arm).sum(), rows.groupby(arm).size()
    spent = rows.groupby(arm)["spent"].agg(["mean", "std"])
    summaries = {
        "bought": bz.BetaBernoulli().fit(total["bought"], n, groups=n.index),
        "clicks": bz.GammaPoisson().fit(total["clicks"], n, groups=n.index),
        "spent": bz.Gaussian().fit(spent["mean"], groups=n.index, sample_weight=n, sd=spent["std"]),
    }
    for column, model in summaries.items():
        raw = type(model)().fit(rows[column], groups=arm)
        pd.testing.assert_frame_equal(model.compare_groups(), raw.compare_groups())


def test_the_best_of_thousands_of_groups_matches_the_integral():
    events = np.r_[np.full(5999, 30), 45]
    table, x = fit(bz.GammaPoisson(1, 1e-9), events, [1] * 6000).compare_groups(), np.linspace(0, 150, 30_001)
    others, last = stats.gamma(31).cdf(x) ** 5999, stats.gamma(46)
    # The winner lies 4 sd out, where the log density falls by 1.5 from knot to knot. So a table's tail is good to
    # 1.5^4 / 720 at the knots and 1.5^4 / 384 more between them: 2% of its size, or 0.02 / 4 sd in the best value.
    assert table["prob_best"].iloc[-1] == pytest.approx(np.trapezoid(last.pdf(x) * others, x), rel=0.007)
    top = np.trapezoid(1 - others * last.cdf(x), x)
    np.testing.assert_allclose(table["expected_loss"], top - (events + 1), atol=0.02 / 4 * 31**0.5)


def test_one_group_is_surely_best():
    row = bz.BetaBernoulli().fit([3], [10], groups=["only"]).compare_groups().loc["only"]
    assert row[["prob_best", "expected_loss", "difference", "ratio"]].tolist() == [1, 0, 0, 1]


@both_models
def test_groups_with_the_same_data_are_even(cls):
    table = fit(cls(), [0] * 4, [50] * 4).compare_groups()
    np.testing.assert_allclose(table["prob_best"], 0.25)
    np.testing.assert_allclose(table["prob_beats_baseline"][1:], 0.5, atol=2e-5)


@pytest.mark.parametrize("method", ["analytic", "nuts"])
def test_there_is_no_ratio_to_a_baseline_that_may_be_negative(method):
    table = bz.Gaussian(method=method, random_state=0).fit(X[:, 0] - 20, groups=ARMS).compare_groups()
    assert table.filter(like="ratio").isna().all(axis=None)
    assert table.filter(like="difference").notna().all(axis=None)


def test_labels_keep_their_order_and_are_matched_by_text():
    arms = pd.Categorical(["new", "old"], ["old", "new", "planned"])
    table = bz.BetaBernoulli().fit([9, 5], [20, 20], groups=arms).compare_groups()
    assert table.index.tolist() == ["old", "new", "planned"]
    assert table.loc["old", "difference"] == 0
    numbered = fit(bz.BetaBernoulli(), [9, 5], [20, 20])
    assert numbered.compare_groups("1").loc[1, "difference"] == 0
    with pytest.raises(bz.InputError, match="baseline is True"):
        numbered.compare_groups(True)


@pytest.mark.parametrize(
    ("groups", "question", "message"),
    [
        (None, {}, "no groups"),
        (["Control", "B"], {"baseline": "control"}, "Did you mean 'Control'"),
        (["A", "B"], {"higher_is_better": "no"}, "True or False"),
        (["A", "B"], {"of": "A"}, "BetaBernoulli has none"),
        (["A", "B"], {"ci_prob": 95}, "between 0 and 1"),
    ],
)
def test_bad_questions_are_named(groups, question, message):
    with pytest.raises(bz.InputError, match=message):
        bz.BetaBernoulli().fit([1, 0], groups=groups).compare_groups(**question)


@either_way
@pytest.mark.parametrize("method", ["analytic", "nuts"])
def test_ranks_match_monte_carlo(method, higher):
    data = [5, 40, 1, 90, 22], [20, 200, 3, 1000, 50]
    table = fit(bz.BetaBernoulli(method=method, random_state=0), *data).rank_groups(higher)
    values = fit(bz.BetaBernoulli(), *data).posterior_.rvs((DRAWS, 5), random_state=0)[:, table.index]
    ranks = stats.rankdata(-values if higher else values, axis=1)
    ess = 1000  # Of 4,000 draws, which NUTS makes dependent.
    assert table["rank"].is_monotonic_increasing
    np.testing.assert_allclose(table["observed"], np.divide(*data)[table.index])
    np.testing.assert_array_less(np.abs(table["rank"] - ranks.mean(axis=0)), Z * ranks.std(axis=0) / ess**0.5)
    for column, level in (("rank_lb", 0.055), ("rank_ub", 0.945)):
        low, high = np.quantile(ranks, level + Z * np.sqrt(0.052 / ess) * np.array([-1, 1]), axis=0)
        assert table[column].between(low, high).all()


def test_each_column_is_ranked_on_its_own():
    table = bz.Gaussian(random_state=0).fit(X + np.outer(ARMS, [50, -50]), groups=ARMS).rank_groups()
    assert table.index.tolist() == [(0, 2), (0, 1), (0, 0), (1, 0), (1, 1), (1, 2)]
    assert table["rank_ub"].tolist() == [1, 2, 3] * 2


def test_a_group_without_data_is_named():
    with pytest.warns(bz.DataWarning, match="no data for group 2"):
        fit(bz.GammaPoisson(), [500, 900, 0], [100, 100, 0]).compare_groups()


@pytest.mark.parametrize(("groups", "typed"), [([False, True], "TRUE"), ([1, 2], "2.0")])
def test_a_baseline_may_be_typed_as_the_file_has_it(groups, typed):
    table = bz.GammaPoisson().fit([5, 9], groups=groups).compare_groups(typed)
    assert table["difference"].iloc[1] == 0

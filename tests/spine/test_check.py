"""The check must pass right draws and catch wrong ones."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from sklearn.base import clone

import bayeszoo as bz
from bayeszoo.checking.formatting import as_text
from bayeszoo.core.counts import Gamma

COUNTS = [3, 1, 4, 1, 5]
MODEL = bz.GammaPoisson(2, 0.5, random_state=0)
EXACT = stats.gamma(16, scale=1 / 5.5)


def exact_draws(shape=(4, 1000)):
    return EXACT.rvs(shape, random_state=np.random.default_rng(1))


def verdict_on(draws):
    return bz.check(MODEL, COUNTS, idata={"rate": draws})


def test_right_draws_agree_and_the_model_is_left_unfitted():
    assert verdict_on(exact_draws()).verdict == "agree"
    assert not hasattr(MODEL, "prior_")


def test_a_model_that_takes_the_rate_for_a_scale_is_rejected():
    class Wrong(bz.GammaPoisson):
        def _run_sampler(self, sampling):
            self.prior_ = Gamma(self.prior_.shape, 1 / self.prior_.rate)
            return super()._run_sampler(sampling)

    report = bz.check(Wrong(2, 0.5, random_state=0), COUNTS)
    assert report.verdict == "disagree"
    assert "mean of rate" in report.reason
    with pytest.raises(AssertionError, match=r"(?s)disagree.*reference_mean.*rate"):
        bz.assert_agrees(Wrong(2, 0.5, random_state=0), COUNTS)


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda x: x + 0.2 * EXACT.std(), "mean"),
        (lambda x: EXACT.mean() + 1.15 * (x - EXACT.mean()), "spread"),
        (lambda x: EXACT.ppf(0.025 + 0.95 * EXACT.cdf(x)), "spread|tail"),
        (lambda x: np.where(x == x.max(), -1.0, x), "rules out"),
    ],
)
def test_wrong_draws_disagree_and_the_fault_is_named(spoil, named):
    report = verdict_on(spoil(exact_draws()))
    assert report.verdict == "disagree"
    assert re.search(named, report.reason)


def test_right_marginals_with_a_wrong_correlation_disagree():
    model = bz.Gaussian(variance=[[1, 0.5], [0.5, 1]], prior={"mean": 0, "kappa": 1}, random_state=0)
    draws = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], (4, 1000))
    report = bz.check(model, np.empty((0, 2)), idata={"mu": draws})
    assert report.verdict == "disagree"
    assert "correlation with mu[1]" in report.reason


@pytest.mark.parametrize(
    ("draws", "named"),
    [
        (exact_draws((4, 5)), "too few"),
        (exact_draws((4, 40)), "effective draws"),
        (exact_draws((4, 20)).repeat(50, axis=1), "effective draws"),
        (exact_draws((4, 1)).repeat(1000, axis=1), "chains differ"),
        (np.full((4, 1000), EXACT.mean()), "stuck"),
        (np.where(np.arange(1000) == 7, np.nan, exact_draws()), "finite"),
    ],
)
def test_short_stuck_or_broken_chains_are_inconclusive(draws, named):
    report = verdict_on(draws)
    assert report.verdict == "inconclusive"
    assert named in report.reason
    assert "inconclusive" in report.to_html()


def test_a_fit_that_did_not_converge_says_so():
    with pytest.warns(bz.ConvergenceWarning, match="did not converge.*effective draws") as caught:
        model = bz.GammaPoisson(method="nuts", draws=20, random_state=0).fit(COUNTS)
    assert not model.converged_
    assert caught[0].filename == __file__


def test_supplied_draws_are_matched_by_name_and_label(tmp_path):
    data = {"y": [1, 30], "groups": ["low", "high"]}
    theirs = (
        clone(MODEL)
        .fit(**data)
        .idata_["posterior"]
        .to_dataset()
        .rename(rate="lam", group="site")
        .isel(site=[1, 0])
    )
    xr.DataTree.from_dict({"posterior": theirs.transpose("site", ...)}).to_netcdf(
        tmp_path / "draws.nc", engine="h5netcdf"
    )
    bz.assert_agrees(MODEL, **data, idata=tmp_path / "draws.nc", names={"rate": "lam"})
    with pytest.raises(bz.InputError, match="no variable 'rate', only 'lam'"):
        bz.check(MODEL, **data, idata=theirs)
    with pytest.raises(bz.InputError, match="needs numbers shaped"):
        bz.check(MODEL, **data, idata={"rate": exact_draws()})


def test_hundreds_of_quantities_show_the_worst_first_and_labels_stay_text():
    groups = [f"<b>${k}^$" for k in range(300)]
    fitted = bz.GammaPoisson(random_state=0).fit(np.arange(300), groups=groups)
    draws = fitted.idata_["posterior"]["rate"].copy()
    draws.loc[{"group": "<b>$123^$"}] *= 1.05
    report = bz.check(fitted, np.arange(300), groups=groups, idata={"rate": draws})
    assert report.table["verdict"].tolist() == ["disagree"] + ["agree"] * 299
    assert report.table.index[0] == "rate[<b>$123^$]"
    page = report.to_html()
    assert "<b>" not in page
    assert "rate[&lt;b&gt;$123^$]" in page
    assert len(page) < 2_000_000


@pytest.mark.parametrize(("share", "value"), [(0.003, 10), (0.01, 4)])
def test_a_few_far_draws_that_inflate_a_skewed_sd_disagree(share, value):
    draws = np.random.default_rng(0).exponential(0.5, 4000)
    draws[:: round(1 / share)] = value
    report = bz.check(bz.GammaPoisson(1, 1, random_state=0), [0], idata={"rate": draws.reshape(4, -1)})
    assert report.verdict == "disagree"


def test_copies_of_one_chain_count_once():
    report = verdict_on(np.tile(exact_draws((1, 150)), (4, 1)))
    assert report.verdict == "inconclusive"
    assert "1 chain of 150" in report.sampler


def test_supplied_labels_may_be_dates_and_malformed_draws_are_named():
    days = np.array(["2020-01-01", "2020-01-02"], "datetime64[ns]")
    draws = clone(MODEL).fit([1, 30], groups=days).idata_["posterior"]["rate"].assign_coords(group=days)
    bz.assert_agrees(MODEL, [1, 30], groups=days, idata={"rate": draws.isel(group=[1, 0])})
    with pytest.raises(bz.InputError, match="same length"):
        verdict_on([[1.0, 2.0], [1.0]])
    with pytest.raises(bz.InputError, match="names must map"):
        bz.check(MODEL, COUNTS, idata={"rate": exact_draws()}, names="rate")


def test_probabilities_are_not_ranked_against_densities():
    with pytest.raises(bz.InputError, match="densities"):
        bz.compare({"counts": bz.GammaPoisson().fit(COUNTS), "real": bz.Gaussian().fit(COUNTS)})


def test_a_page_gives_the_estimates_before_the_diagnostics_and_owns_up_to_a_sample_of_rows():
    report = bz.check(bz.BetaBernoulli(random_state=0), np.arange(5000) % 10 == 0)
    page = report.to_html()
    headings = ["Estimates", "Posterior predictive check", "The two answers", "Posterior density"]
    assert sorted(headings, key=lambda heading: page.index(f"<h2>{heading}")) == headings
    assert "a random 2,000 of the 5,000 rows" in page
    (axes,) = report.plot("predictive").axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["no", "yes"]
    assert dict(zip(axes.get_yticks(), axes.get_yticklabels(), strict=True))[400].get_text() == "20%"


def test_long_names_fit_their_panels_and_stay_as_typed():
    names = ["flipper_length_in_millimetres", "body_mass_in_grams_at_capture"]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=names)
    figure = bz.check(bz.Gaussian(draws=500, random_state=0), X).plot("density")
    figure.draw_without_rendering()
    boxes = [ax.title.get_window_extent() for ax in figure.axes]
    assert all(box.count_overlaps(boxes) == 1 and 0 <= box.x0 < box.x1 <= figure.bbox.x1 for box in boxes)
    assert list(as_text(pd.DataFrame(columns=["worst_test", "mean a_b"]))) == ["worst test", "mean a_b"]

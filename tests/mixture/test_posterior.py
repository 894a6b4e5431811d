"""Sampled fits as users get them: aligned, in the best mode, and honest about several."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.integrate import trapezoid
from sklearn.datasets import load_iris

from bayeszoo.core.errors import ConvergenceWarning, InputError
from bayeszoo.core.mixture import labels
from bayeszoo.core.mixture.parameters import as_components
from bayeszoo.core.mixture.rows import as_rows
from bayeszoo.core.mixture.sweep import Components
from bayeszoo.estimators.base import load
from bayeszoo.estimators.mixture import GaussianMixture
from bayeszoo.models.mixture.sweeps import advance
from tests.mixture.support import TYPES, assert_means, blobs, em, estimate, log_likelihood, table


@pytest.fixture(scope="module")
def planted():
    X = blobs(300, 2, 3, 6, seed=1, gaps=0.05)[0]
    return X, GaussianMixture(3, random_state=0).fit(X)


@pytest.mark.parametrize(
    ("name", "size", "allowed"), [("faithful", 2, 0.3), ("penguins", 3, 0.3), ("iris", 3, 1.0)]
)
def test_the_posterior_agrees_with_em(shared, name, size, allowed):
    X = load_iris(as_frame=True).data if name == "iris" else table(shared, name)
    sampled, reference = GaussianMixture(size, random_state=0).fit(X), em(size).fit(X)
    assert sampled.converged_ and sampled.n_rows_ == len(X)
    ours = sampled.summary()
    assert ((ours["mean"] - reference.summary()["mean"]).abs() / ours["sd"]).max() < allowed
    seen = pd.DataFrame(X).dropna(how="all")
    assert np.mean(sampled.predict(seen) == reference.predict(seen)) > 0.98


def test_posteriordbs_low_dim_gauss_mix(shared):
    """Its priors are not conjugate, so draws are weighted by the ratio of its prior density to ours."""

    def read(folder, name="low_dim_gauss_mix-low_dim_gauss_mix"):
        return json.loads((shared / "posteriordb" / folder / f"{name}.json").read_text())

    prior = {"concentration": 5, "mean": 0, "kappa": 0.25, "nu": 1, "scale": 1}
    draws = (
        GaussianMixture(2, prior=prior, random_state=0)
        .fit(read("data", "low_dim_gauss_mix")["y"])
        .trace_.draws
    )
    mu, sigma = draws["mu"][..., 0], np.sqrt(draws["cov"][..., 0, 0])
    theirs = stats.norm.pdf(mu, 0, 2) * stats.halfnorm.pdf(sigma, 0, 2)
    ratio = np.prod(
        theirs / (stats.norm.pdf(mu, 0, 2 * sigma) * stats.invgamma.pdf(sigma**2, 0.5, 0, 0.5) * sigma),
        axis=2,
    )
    values, published = np.concatenate([mu, sigma, draws["weight"][..., :1]], axis=2), read("mean_value")
    assert published["names"] == ["mu[1]", "mu[2]", "sigma[1]", "sigma[2]", "theta"]
    assert_means(
        (values - published["mean_value"]) * (ratio / ratio.mean())[..., None], 0, published["mcse_mean"]
    )
    np.testing.assert_allclose(values.std(axis=(0, 1)), [0.042, 0.0546, 0.0314, 0.0405, 0.0155], rtol=0.07)


def test_labels_are_matched_where_sorting_would_mix_them():
    X = np.array(list(product([-1, 0, 1], [-11, -10, -9, 9, 10, 11])), dtype=float)
    model = GaussianMixture(2, random_state=0).fit(X)
    draws = {name: values.copy() for name, values in model.trace_.draws.items()}
    for values in draws.values():
        values[::2] = values[::2, :, ::-1]
        values[1, 100:300] = values[1, 100:300, ::-1]
    aligned = labels.align("full", draws)
    np.testing.assert_array_equal(aligned["mu"], model.trace_.draws["mu"])
    assert model.converged_
    np.testing.assert_allclose(np.sort(model.means_[:, 1]), [-10, 10], atol=0.1)
    assert_means(aligned["weight"], [0.5, 0.5])


def test_a_wild_empty_component_takes_no_real_ones_label():
    rng = np.random.default_rng(0)
    mu = np.stack([rng.normal(0, 0.1, 500), rng.normal(10, 0.1, 500), 30 * rng.standard_t(3, 500)], axis=1)
    order = rng.permuted(np.tile(np.arange(3), (500, 1)), axis=1)
    draws = {"weight": np.array([0.5, 0.49, 0.01])[order], "mu": np.take_along_axis(mu, order, 1)[..., None]}
    aligned = labels.align(
        "spherical", {name: v[None] for name, v in (draws | {"cov": np.ones((500, 3))}).items()}
    )
    assert np.all(np.sort(aligned["weight"].std(axis=(0, 1))) < 1e-3)


def test_warm_up_leaves_a_poor_mode_that_sweeps_alone_cannot():
    rng = np.random.default_rng(0)
    X = np.repeat([0.0, 30, 45], 400)[:, None] + rng.normal(size=(1200, 1))
    model = GaussianMixture(3, draws=200, random_state=0).fit(X)
    np.testing.assert_allclose(model.means_.ravel(), [0, 30, 45], atol=0.2)
    poor = Components(
        np.array([1, 1, 4]) / 6, np.array([[-0.5], [0.5], [37.5]]), np.array([1, 1, 0.13])[:, None, None]
    )
    stuck = advance(as_rows(X), poor, model.prior_.compiled(), rng, 300)
    assert np.abs(stuck.mean - 37.5).min() < 2


def test_the_sampler_keeps_a_tight_cluster_tight_or_says_that_the_prior_does_not():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(0, 0.1, 50), rng.normal(30, 10, 1000)]
    default, heavy = (
        GaussianMixture(2, prior=prior, draws=500, random_state=0).fit(x) for prior in (None, {"scale": 1.0})
    )
    assert default.covariances_[0, 0, 0] ** 0.5 == pytest.approx(x[:50].std(), rel=0.1)
    assert not default._describe().notes
    assert "of a variance in component 0." in heavy._describe().notes[0]


def test_real_modes_are_reported_and_not_averaged():
    """Two components for three evenly spaced clusters: the middle one goes with either side."""
    noise = np.random.default_rng(0).normal(size=40)
    x = np.concatenate([noise - 12, noise[:20], -noise[:20], 12 - noise])
    with pytest.warns(ConvergenceWarning, match="multimodal"):
        model = GaussianMixture(2, chains=12, draws=200, random_state=0).fit(x)
    assert not model.converged_ and len(model.modes_) == 2 and model.modes_["chains"].sum() == 12
    first, second = (model.summary(mode=mode).loc["weight[0]"] for mode in (0, 1))
    assert sorted([first["mean"], second["mean"]]) == pytest.approx([1 / 3, 2 / 3], abs=0.03)
    assert first["sd"] < 0.06 and model.weights_[0] == pytest.approx(first["mean"])
    assert model.idata_["sample_stats"]["mode"].max() == 1
    with pytest.raises(InputError, match="below 2"):
        model.summary(mode=2)


def test_the_galaxies_have_one_answer_for_three_components_and_several_for_five(shared):
    X = table(shared, "galaxies")
    assert GaussianMixture(3, random_state=0).fit(X).converged_
    with pytest.warns(ConvergenceWarning, match="multimodal"):
        assert len(GaussianMixture(5, random_state=0).fit(X).modes_) > 1


def test_predictions_average_over_the_posterior(planted):
    X, model = planted
    new = np.array([[0.0, 0.0], [np.nan, 3.0], [np.nan, np.nan]])
    draws = model._components(None)
    each = [{"weight": w, "mu": m, "cov": np.linalg.inv(f.mT @ f)} for w, m, f in zip(*draws, strict=True)]
    density = np.exp([log_likelihood("full", one, new) for one in each])
    np.testing.assert_allclose(model.score_samples(new), np.log(density.mean(axis=0)), atol=1e-10)
    np.testing.assert_allclose(
        model.predictive_density(new, 0.5)["eti50_ub"], np.quantile(density, 0.75, axis=0)
    )
    np.testing.assert_allclose(model.predict_proba(new)[2], draws.weight.mean(axis=0))
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    grid = np.linspace(-30, 30, 601)
    assert trapezoid(model.predictive_density(np.c_[grid, grid * np.nan])["mean"], grid) == pytest.approx(1)


@pytest.mark.parametrize("structure", TYPES)
def test_new_rows_follow_the_estimate(structure):
    model = em(2, structure).fit(blobs(300, 3, 2, 4)[0])
    values, label = model.sample(40_000)
    factor = as_components(structure, estimate(model)).factor
    for k, white in enumerate(factor if factor.shape[2] > 1 else factor * np.eye(3)):
        noise = (values[label == k] - model.means_[k]) @ white.T
        np.testing.assert_allclose(
            noise.T @ noise / len(noise), np.eye(3), atol=4.5 * (2 / len(noise)) ** 0.5
        )
        assert len(noise) / 40_000 == pytest.approx(model.weights_[k], abs=4.5 * 0.5 / 200)


def test_one_seed_gives_one_result_and_a_saved_fit_gives_the_same(planted, tmp_path):
    X, model = planted
    np.testing.assert_array_equal(GaussianMixture(3, random_state=0).fit(X).means_, model.means_)
    for fitted in (model, em(3).fit(X)):
        fitted.save(tmp_path / "model.nc")
        loaded = load(tmp_path / "model.nc")
        np.testing.assert_array_equal(loaded.predict_proba(X), fitted.predict_proba(X))
        assert loaded.summary().equals(fitted.summary())
        estimates = loaded.point_estimates()
        np.testing.assert_allclose(estimates["mle"][:3], em(3, prior="flat").fit(X).weights_, atol=1e-4)
        np.testing.assert_allclose(estimates["map"][:3], em(3).fit(X).weights_, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"n_components": 0}, {}, "n_components"),
        ({"n_components": 1001}, {}, "limits"),
        ({"covariance_type": "round"}, {}, "covariance_type"),
        ({"tol": -1}, {}, "tol"),
        ({"prior": "flat"}, {}, "improper"),
        ({"prior": "flat", "method": "nuts"}, {}, "improper"),
        ({"prior": {"mean": [[0, 0], [1, 1]]}}, {}, "same for every component"),
        ({"prior": {"alpha": 1}}, {}, "concentration"),
        ({"prior": {"concentration": 0.5}, "method": "analytic"}, {}, "at least 1"),
        ({"weights_init": [0.5, 0.5], "method": "analytic"}, {}, "means_init"),
        ({}, {"sample_weight": np.full(20, 0.5)}, "whole numbers"),
        ({}, {"sample_weight": np.full(20, 1e12)}, "at most"),
        ({}, {"X": np.empty((0, 2))}, "no rows"),
        ({}, {"X": {"a": [1, 2, 3], "b": [np.nan] * 3}}, "'b' has no values"),
        ({}, {"X": {"a": [1, 2, np.inf]}}, "'a', row 2"),
        ({"n_components": 2}, {"X": np.zeros((2, 3000))}, "18,000,000 covariance entries"),
        ({"draws": 10**8}, {}, "limit is 2 GB"),
        ({"method": "nuts"}, {"X": blobs(20, 2, 2, 5, gaps=0.2)[0]}, "missing cells"),
    ],
)
def test_bad_input_is_named(options, arguments, message):
    with pytest.raises(InputError, match=message):
        GaussianMixture(**options).fit(**{"X": blobs(20, 2, 2, 5)[0]} | arguments)

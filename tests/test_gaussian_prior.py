"""The default prior on small samples, by simulation. Tolerances are 4 Monte Carlo standard errors."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayeszoo as bz
from bayeszoo.analytic import gaussian
from bayeszoo.core.gaussian import COVARIANCE_TYPES, default_prior, has_correlations, statistics, weak_prior


def samples(rows, columns, correlation, size):
    """Tables whose neighbouring columns have that correlation, each with 100 new rows."""
    root = np.linalg.cholesky(correlation ** np.abs(np.subtract.outer(range(columns), range(columns))))
    for table in np.random.default_rng(0).normal(size=(size, rows + 100, columns)) @ root.T:
        yield table[:rows], table[rows:]


def moments(X, structure="full", groups=1):
    return statistics(X, np.arange(len(X)) % groups, groups, np.ones(len(X)), has_correlations(structure))


def predictive(X, structure, groups=1, prior=default_prior):
    seen = moments(X, structure, groups)
    return gaussian.predictive(gaussian.update(prior(seen, structure), seen))


def error(values):
    return 4 * stats.sem(values)


@pytest.mark.parametrize(
    ("structure", "rows", "columns", "groups", "correlation"),
    [
        *(("full", *size, 1, r) for size in [(5, 3), (12, 10), (6, 10)] for r in (0, 0.9)),
        ("full", 5, 1, 1, 0),
        ("full", 20, 3, 4, 0.5),
        ("diag", 5, 3, 1, 0),
        ("spherical", 3, 5, 1, 0),
        ("tied", 20, 3, 10, 0.5),
    ],
)
def test_intervals_cover_what_they_claim(structure, rows, columns, groups, correlation):
    def covered(X, new):
        t = predictive(X, structure, groups)
        half = stats.t.ppf(0.95, t.freedom[0]) * np.linalg.norm(t.root[0], axis=-1).ravel()
        return np.mean(np.abs(new - t.location[0]) < half)

    shares = [covered(*sample) for sample in samples(rows, columns, correlation, 200)]
    assert abs(np.mean(shares) - 0.9) < error(shares) < 0.05


@pytest.mark.parametrize(("rows", "columns"), [(5, 3), (12, 10), (30, 30)])
def test_a_full_covariance_predicts_about_as_well_as_a_diagonal_one_or_better(rows, columns):
    def gains(correlation, prior=default_prior):
        return [
            np.mean(predictive(X, "full", prior=prior).logpdf(new, 0) - predictive(X, "diag").logpdf(new, 0))
            for X, new in samples(rows, columns, correlation, 60)
        ]

    # Correlations that are not there cost something, but only a small part of what they cost under the weak prior.
    assert np.mean(gains(0)) > np.mean(gains(0, weak_prior)) / 5
    assert np.mean(strong := gains(0.9)) > error(strong)


@pytest.mark.parametrize(
    ("rows", "columns", "groups", "for_classes"),
    [
        *((*size, 1, c) for size in [(10, 3), (12, 10), (30, 10), (30, 30), (10, 30)] for c in (False, True)),
        (15, 10, 3, False),
    ],
)
def test_evidence_tells_independent_columns_from_correlated_ones(rows, columns, groups, for_classes):
    def log_factors(correlation):
        tables = [moments(X, groups=groups) for X, _ in samples(rows, columns, correlation, 40)]
        full, diag = (
            np.array([gaussian.log_evidence(default_prior(m, s, for_classes=for_classes), m) for m in tables])
            for s in ("full", "diag")
        )
        return full - diag

    # A Bayes factor of 20 for correlation is rare without one, and usual with a strong one.
    assert np.mean(log_factors(0) > np.log(20)) <= 0.05 + 4 * np.sqrt(0.05 * 0.95 / 40)
    assert np.median(log_factors(0.9)) > np.log(20)


@pytest.mark.parametrize(
    "model", [bz.Gaussian(), bz.GaussianDiscriminant()], ids=["gaussian", "discriminant"]
)
@pytest.mark.parametrize(("rows", "columns"), [(12, 10), (30, 30), (100, 30)])
def test_one_strong_correlation_survives_among_many_chance_ones(model, rows, columns):
    X = np.random.default_rng(0).normal(size=(rows, columns))
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]
    cov = model.fit(X, np.zeros(rows)).covariances_[0]
    assert cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1]) > 0.99
    assert (
        np.abs(cov[2:, 2:][np.triu_indices(columns - 2, 1)]).mean()
        < np.abs(np.cov(X[:, 2:].T)[np.triu_indices(columns - 2, 1)]).mean()
    )


@pytest.mark.parametrize(("rows", "columns"), [(50, 10), (100, 30)])
def test_the_small_noise_of_a_total_is_not_filled_in(rows, columns):
    X = np.random.default_rng(0).normal(size=(rows, columns))
    X[:, 0] = X[:, 1:].sum(axis=1) + 1e-3 * X[:, 0]
    across, seen = np.append(-1, np.ones(columns - 1)), moments(X)
    default, weak = (
        np.sqrt(across @ gaussian.mean(gaussian.update(prior(seen, "full"), seen))["cov"][0] @ across)
        for prior in (default_prior, weak_prior)
    )
    assert default < 1.1 * weak


@pytest.mark.parametrize("structure", COVARIANCE_TYPES)
def test_a_large_sample_is_left_alone(structure):
    X, _ = next(samples(5000, 10, 0.5, 1))
    estimates = bz.Gaussian(structure).fit(X).point_estimates()
    np.testing.assert_allclose(estimates["mean"], estimates["mle"], atol=10 / len(X))


@given(
    st.integers(0, 14),
    st.integers(1, 7),
    st.integers(1, 3),
    st.sampled_from(["full", "tied", "diag"]),
    st.booleans(),
)
def test_units_order_and_splits_change_no_small_fit(rows, columns, groups, structure, constant):
    X, _ = next(samples(rows + groups, columns, 0.8, 1))
    X[:, 0] *= not (constant and columns > 1)
    X, group, unit = X + 3, np.arange(len(X)) % groups, 1e3 ** (np.arange(columns) - 3.0)
    whole, pieces = bz.Gaussian(structure).fit(X, groups=group), bz.Gaussian(structure)
    for part in np.array_split(np.arange(len(X))[::-1], 3):
        pieces.partial_fit(X[part], groups=group[part])
    pd.testing.assert_frame_equal(pieces.point_estimates(), whole.point_estimates(), rtol=1e-6, atol=1e-12)
    moved = bz.Gaussian(structure).fit((X * unit)[:, ::-1], groups=group)
    assert moved.log_evidence_ + len(X) * np.log(unit).sum() == pytest.approx(whole.log_evidence_, abs=1e-5)


@pytest.mark.parametrize("prior", [default_prior, weak_prior])
@pytest.mark.parametrize("rows", [4, 5, 6, 8])
@pytest.mark.parametrize("side", [0, np.inf])
def test_the_rounding_in_a_sum_of_weights_changes_nothing(prior, rows, side):
    seen = moments(next(samples(rows, 4, 0.95, 1))[0])
    exact, rounded = (prior(m, "full") for m in (seen, replace(seen, count=np.nextafter(seen.count, side))))
    for name in ("kappa", "nu", "scale"):
        np.testing.assert_allclose(getattr(rounded, name), getattr(exact, name))


def test_a_prior_on_the_mean_alone_keeps_the_default_for_the_covariance():
    X, _ = next(samples(12, 10, 0, 1))
    default, on_mean, on_nu = (bz.Gaussian(prior=p).fit(X).prior_ for p in (None, {"mean": 1}, {"nu": 15}))
    np.testing.assert_array_equal(on_mean.scale, default.scale)
    np.testing.assert_array_equal(on_nu.scale, weak_prior(moments(X), "full").scale)

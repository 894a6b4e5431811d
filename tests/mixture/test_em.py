import tracemalloc
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit
from sklearn import mixture
from sklearn.metrics import adjusted_rand_score

from bayeszoo.core.errors import ConvergenceWarning, DataWarning, InputError
from tests.mixture.support import (
    PRIOR,
    TYPES,
    blobs,
    em,
    estimate,
    log_likelihood,
    log_prior,
    random_parameters,
    table,
)


@pytest.mark.filterwarnings("ignore:Best performing")
@pytest.mark.parametrize("structure", TYPES)
@pytest.mark.parametrize("iterations", [1, 7])
def test_iterates_equal_scikit_learns(structure, iterations):
    X, start = blobs(400, 3, 3, 1.5)[0], random_parameters(structure, 3, 3, np.random.default_rng(0))
    shared = {"weights_init": start["weight"], "means_init": start["mu"], "precisions_init": start["cov"]}
    shared |= {"covariance_type": structure, "max_iter": iterations, "tol": 0}
    theirs = mixture.GaussianMixture(3, reg_covar=0, **shared).fit(X)
    with pytest.warns(ConvergenceWarning, match="still improving"):
        ours = em(3, prior="flat", **shared).fit(X)
    assert ours.n_iter_ == iterations and not ours.converged_
    for name in ("weights_", "means_", "covariances_", "precisions_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-9)
    for name in ("predict_proba", "score_samples", "score", "bic", "aic"):
        np.testing.assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), rtol=1e-8)
    np.testing.assert_allclose(ours.history_[:-1] / 400, theirs.lower_bounds_, rtol=1e-10)
    np.testing.assert_array_equal(ours.responsibilities_, ours.predict_proba(X))


@pytest.mark.parametrize("seed", range(5))
def test_old_faithful_reaches_the_published_fits(shared, seed):
    X, options = table(shared, "faithful"), {"prior": "flat", "random_state": seed}
    waiting = em(2, "tied", **options).fit(X["waiting"])
    assert waiting.log_likelihood_ >= -1034.002
    np.testing.assert_allclose(waiting.means_.ravel(), [54.61675, 80.09239], rtol=1e-4)
    assert em(3, "tied", **options).fit(X).log_likelihood_ >= -1126.326
    free = em(2, **options).fit(X)
    assert free.log_likelihood_ >= -1130.264
    np.testing.assert_allclose(free.weights_, [0.35587286, 0.64412714], rtol=1e-4)
    np.testing.assert_allclose(
        free.covariances_[0], [[0.06916767, 0.43516762], [0.43516762, 33.69728207]], rtol=1e-3
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from(TYPES), st.integers(1, 4), st.sampled_from([0, 0.2]), st.integers(0, 10**6))
def test_the_objective_is_the_log_posterior_and_never_falls(structure, size, gaps, seed):
    X = blobs(80, 2, 3, 1.5, seed, gaps)[0]
    model = em(size, structure, prior=PRIOR, random_state=seed, max_iter=30).fit(X)
    assert np.all(np.diff(model.history_) > -1e-9)
    early = em(size, structure, prior=PRIOR, means_init=np.nan_to_num(X[:size]), max_iter=1).fit(X)
    values = [
        log_likelihood(structure, estimate(m), X).sum() + log_prior(structure, estimate(m))
        for m in (model, early)
    ]
    assert model.history_[-1] - early.history_[-1] == pytest.approx(values[0] - values[1], abs=1e-8)


def test_the_fit_with_gaps_is_what_a_general_optimiser_finds():
    X = blobs(60, 2, 2, 4, seed=3, gaps=0.2)[0]

    def unpack(free):
        roots = np.zeros((2, 2, 2))
        roots[:, [0, 1, 1], [0, 0, 1]] = free[5:].reshape(2, 3)
        return {"weight": expit([free[0], -free[0]]), "mu": free[1:5].reshape(2, 2), "cov": roots @ roots.mT}

    model = em(2, prior=PRIOR, tol=1e-12).fit(X)
    start = np.concatenate([[0], model.means_.ravel().round(), [1, 0, 1, 1, 0, 1]])
    best = minimize(
        lambda free: -log_likelihood("full", unpack(free), X).sum() - log_prior("full", unpack(free)), start
    )
    for name, values in unpack(best.x).items():
        np.testing.assert_allclose(estimate(model)[name], values, atol=1e-4)


@pytest.mark.parametrize("structure", TYPES)
def test_weights_equal_repeated_rows(structure):
    X, times = blobs(150, 2, 2, 3)[0], np.random.default_rng(0).integers(0, 4, 150)
    weighted = em(2, structure, tol=1e-13).fit(X, sample_weight=times)
    repeated = em(2, structure, tol=1e-13).fit(np.repeat(X, times, axis=0)[::-1])
    np.testing.assert_allclose(weighted.covariances_, repeated.covariances_, rtol=1e-6)
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("size", "columns"), [(2, 2), (4, 2), (3, 5)])
def test_the_defaults_find_long_thin_clusters(size, columns, seed):
    rng = np.random.default_rng(seed)
    label, X = rng.integers(size, size=250 * size), rng.normal(0, 0.1, (250 * size, columns))
    X[:, 0] *= 60
    X[:, 1] += label
    X = X @ np.linalg.qr(rng.normal(size=(columns, columns)))[0]
    assert adjusted_rand_score(label, em(size, random_state=seed).fit_predict(X)) > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_the_defaults_find_many_clusters(seed):
    X, label = blobs(3000, 4, 12, 6, seed)
    planted = em(12, means_init=[X[label == k].mean(axis=0) for k in range(12)]).fit(X)
    assert em(12, random_state=seed).fit(X).log_likelihood_ > planted.log_likelihood_ - 0.1


@pytest.mark.parametrize("prior", [None, "flat"])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_units_do_not_change_the_answer(unit, prior):
    x = np.array([1.0, 2, 3, 11, 12, 13])
    model = em(2, prior=prior).fit(unit * x)
    assert model.predict(unit * x).tolist() == [0, 0, 0, 1, 1, 1]
    expected = {"mu": [[2], [12]], "cov": 2 / 3} if prior else estimate(em(2).fit(x))
    np.testing.assert_allclose(model.means_ / unit, expected["mu"], rtol=1e-9)
    np.testing.assert_allclose(model.covariances_ / unit**2, expected["cov"], rtol=1e-9)


def test_each_column_may_have_its_own_unit_and_origin():
    X, units = blobs(300, 3, 3, 3)[0], np.array([1e-8, 1, 1e5])
    plain, moved = em(3).fit(X), em(3).fit(X * units + [0, 1e9, 0])
    np.testing.assert_allclose(moved.covariances_ / np.outer(units, units), plain.covariances_, atol=1e-4)


@pytest.mark.parametrize("structure", TYPES)
@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize(("distance", "sd"), [(100, 1), (1e6, 1), (100, 0.01)])
def test_the_default_prior_does_not_swamp_tight_clusters(structure, columns, distance, sd):
    X = np.random.default_rng(0).normal(size=(100, columns))
    X[50:] = distance + sd * X[50:]
    default, flat = (em(2, structure, prior=prior).fit(X).covariances_ for prior in (None, "flat"))
    if structure in ("full", "tied"):
        default, flat = (np.diagonal(cov, axis1=-2, axis2=-1) for cov in (default, flat))
    np.testing.assert_allclose(np.sqrt(default), np.sqrt(flat), rtol=0.1)


def beside_a_wide_cluster(count, sd, columns=1, seed=0):
    rng = np.random.default_rng(seed)
    return np.r_[rng.normal(0, sd, (count, columns)), rng.normal(30 / columns**0.5, 10, (1000, columns))]


@pytest.mark.parametrize(("structure", "columns"), [("full", 1), ("full", 3), ("diag", 2), ("spherical", 2)])
@pytest.mark.parametrize(("count", "sd"), [(50, 0.1), (200, 0.1), (50, 1e-3)])
def test_the_default_prior_does_not_swamp_a_tight_cluster_beside_a_wide_one(structure, columns, count, sd):
    X = beside_a_wide_cluster(count, sd, columns)
    model = em(2, structure).fit(X)
    found = np.diag(model.covariances_[0]) if structure == "full" else model.covariances_[0]
    own = X[:count].var(axis=0)
    np.testing.assert_allclose(found**0.5, (own.mean() if structure == "spherical" else own) ** 0.5, rtol=0.1)
    assert not model._describe().notes


@pytest.mark.parametrize("structure", ["full", "diag"])
@pytest.mark.parametrize("sds", [(0.1, 10), (0.01, 0.5)])
def test_a_cluster_may_be_tighter_in_one_column(structure, sds):
    X = beside_a_wide_cluster(50, sds, 2)
    default, flat = (em(2, structure, prior=prior).fit(X).covariances_[0] for prior in (None, "flat"))
    if structure == "full":
        default, flat = np.diag(default), np.diag(flat)
    np.testing.assert_allclose(default**0.5, flat**0.5, rtol=0.1)
    assert default[0] ** 0.5 < 2 * sds[0]


@pytest.mark.parametrize("prior", [None, "flat"])
def test_the_defaults_find_a_small_narrow_cluster(prior):
    for seed in range(20):
        x = beside_a_wide_cluster(50, 1, seed=seed)
        planted = em(2, prior=prior, means_init=[0, 30], precisions_init=[[[1]], [[0.01]]]).fit(x)
        assert em(2, prior=prior).fit(x).history_[-1] > planted.history_[-1] - 0.1


@pytest.mark.parametrize("sd", [1e-2, 1e-7])
def test_a_redundant_column_is_harmless_beside_a_tight_cluster(sd):
    X = beside_a_wide_cluster(50, sd, 2)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        model = em(2).fit(np.column_stack([X, X.sum(axis=1)]))
    np.testing.assert_allclose(model.weights_ * 1050, [50, 1000], atol=1)  # The prior adds a row to each.


def test_ties_and_repeated_rows_are_not_taken_for_tight_clusters():
    x = np.random.default_rng(0).normal(0, 10, (300, 1))
    for values in (x, x.round(), np.repeat(x[:60], 20, axis=0), np.r_[x, np.zeros((30, 1))]):
        assert em(2).fit(values)._scales.knots is None


@pytest.mark.parametrize("structure", TYPES)
def test_the_report_says_when_the_prior_supplies_much_of_a_variance(structure):
    X = np.random.default_rng(0).normal(size=(100, 2)) + np.repeat([[0], [100]], 50, axis=0)
    model = em(2, structure, prior={"scale": 100.0, "kappa": 1e-9}).fit(X, sample_weight=np.full(100, 2))
    squares = 100 * X.reshape(2, 50, 2).var(axis=1)
    squares = {"tied": squares.sum(axis=0), "spherical": squares.sum(axis=1)}.get(structure, squares)
    assert f"supplies up to {100 / (100 + squares.min()):.0%} of a variance" in model._describe().notes[0]
    assert not em(2, structure).fit(X)._describe().notes


def test_collapse_is_refused_or_reported():
    x = [0, 0, 0, 0, 5, 5, 5, 5]
    with pytest.raises(InputError, match="only 2 distinct values"):
        em(3).fit(x)
    with pytest.raises(InputError, match="collapsed"):
        em(2, prior="flat").fit(x)
    with pytest.warns(DataWarning, match="no spread"):
        model = em(2).fit(x)
    assert model.predict(x).tolist() == [0] * 4 + [1] * 4 and np.all(model.covariances_ > 0)


@pytest.mark.parametrize("structure", TYPES)
def test_constant_and_redundant_columns_are_harmless(structure):
    X, label = blobs(5000, 2, 2, 0)
    X += 10 * label[:, None]
    wide = np.column_stack([X, np.full(5000, 7.0), X.sum(axis=1)])
    assert adjusted_rand_score(label, em(2, structure).fit_predict(wide)) > 0.99


@pytest.mark.parametrize("structure", ["full", "diag"])
def test_one_telling_column_among_many_is_found(structure):
    X, label = np.random.default_rng(0).normal(size=(200, 30)), np.arange(200) % 2
    X[:, 7] += 100 * label
    model = em(2, structure).fit(X)
    assert adjusted_rand_score(label, model.predict(X)) == 1
    assert model.covariances_.max() < 2


def test_no_row_need_be_complete():
    X, label = blobs(600, 4, 2, 0)
    X += 10 * label[:, None]
    X[np.arange(600), np.arange(600) % 4] = np.nan
    assert adjusted_rand_score(label, em(2).fit_predict(X)) > 0.99


def test_long_work_cut_into_short_calls_finds_the_same_fit(monkeypatch):
    X = blobs(1000, 5, 4, 2)[0]
    whole = em(4, prior="flat").fit(X)
    monkeypatch.setattr("bayeszoo.core.mixture.kmeans.CELLS_A_CALL", 1)
    monkeypatch.setattr("bayeszoo.core.mixture.knots.CELLS_A_CALL", 1)
    np.testing.assert_array_equal(em(4, prior="flat").fit(X).history_, whole.history_)
    monkeypatch.setattr("bayeszoo.analytic.mixture.em.LONG_WORK", 0)
    monkeypatch.setattr("bayeszoo.core.mixture.rows.LONG_WORK", 10_000)
    monkeypatch.setattr("bayeszoo.core.mixture.rows._WAVE", 2)
    assert em(4, prior="flat").fit(X).score(X) == pytest.approx(whole.score(X), abs=2e-6)  # Twice tol.
    with pytest.raises(InputError, match="collapsed"):
        em(2, prior="flat").fit([0, 0, 0, 0, 5, 5, 5, 5])


def test_memory_does_not_grow_with_rows_times_components():
    X = blobs(100_000, 2, 30, 100)[0]
    em(2).fit(X[:5000])
    tracemalloc.start()
    model = em(30, tol=1e-2).fit(X)
    model.score(X), model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * 30 * 8 / 2

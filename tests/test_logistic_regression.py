import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import linear_model
from sklearn.datasets import load_iris

import bayeszoo as bz
from bayeszoo.analytic.logistic_regression import laplace
from bayeszoo.models import logistic_regression
from tests.densities import implied_log_density, natural_log_density
from tests.supervised.support import mixed

SEPARATED = np.array([[-2.0], [-1], [1], [2]]), np.array([0, 0, 1, 1])
both_twins = pytest.mark.parametrize("method", ["analytic", "nuts"])


def effective(model):
    return (
        model.ess_
        if model.method_ == "analytic"
        else model.summary()[["ess_bulk", "ess_tail"]].min(axis=None)
    )


def assert_matches_grid(model, rows, y, prior_sd):
    """Compare moments, and predictions far outside the data too, with quadrature over all parameters."""
    axis = np.linspace(-8, 8, 401)
    grid = np.stack(np.meshgrid(*np.outer(prior_sd, axis)), axis=-1).reshape(-1, len(prior_sd))
    weight = special.softmax(
        special.log_expit(grid @ rows.T * (2 * y - 1)).sum(axis=1)
        + stats.norm.logpdf(grid, 0, prior_sd).sum(axis=1)
    )
    mean, error = weight @ grid, 4 / np.sqrt(effective(model))
    sd = np.sqrt(weight @ (grid - mean) ** 2)
    assert np.all(np.abs(model.summary()[["mean", "sd"]].to_numpy().T - [mean, sd]) < error * sd)
    for x in (-30.0, 0.01, 0.7):
        p = special.expit(grid @ [1, x][-len(prior_sd) :])
        spread = np.sqrt(weight @ (p - weight @ p) ** 2)
        assert model.predict_proba([[x]])[0, 1] == pytest.approx(
            weight @ p, abs=max(error, 4 / 4000**0.5) * spread + 1e-6
        )
    return mean, sd


@both_twins
def test_separated_data_against_quadrature_in_one_dimension(method):
    model = bz.LogisticRegression(False, prior={"coef_variance": 2.5**2}, method=method, random_state=0).fit(
        *SEPARATED
    )
    np.testing.assert_allclose(
        np.ravel(assert_matches_grid(model, *SEPARATED, [2.5])), [2.646, 1.493], atol=1e-3
    )
    mle, mode = model.point_estimates().iloc[0, :2]
    assert np.isnan(mle)
    assert mode == pytest.approx(1.981, abs=1e-3)


@both_twins
def test_quadrature_in_two_dimensions(method):
    x, y = np.array([-1.5, -1, 0, 0.5, 1, 2, 3]), np.array([0, 0, 1, 0, 1, 1, 1])
    prior = {"intercept_variance": 4, "coef_variance": 9}
    model = bz.LogisticRegression(prior=prior, method=method, random_state=0).fit(x[:, None], y)
    assert_matches_grid(model, np.column_stack([np.ones(7), x]), y, [2, 3])


@both_twins
@pytest.mark.parametrize("unit", [1, 1e6])
def test_unscaled_predictors(method, unit):
    model = bz.LogisticRegression(method=method, random_state=0).fit(
        np.arange(2001, 2007)[:, None] * unit, [0, 0, 1, 0, 1, 1]
    )
    # A probability's sd is at most a half.
    assert model.predict_proba([[2003.5 * unit]])[0, 1] == pytest.approx(
        0.5, abs=4 * 0.5 / np.sqrt(effective(model))
    )


@both_twins
@pytest.mark.parametrize(
    ("columns", "medians", "spreads"),
    [
        (["dist100"], [0.61, -0.62], [0.06, 0.09]),
        (["dist100", "arsenic"], [0.01, -0.90, 0.46], [0.08, 0.11, 0.04]),
    ],
)
def test_the_published_wells_figures(shared, method, columns, medians, spreads):
    wells = pd.read_csv(shared / "tables" / "wells.csv")
    model = bz.LogisticRegression(method=method, random_state=0).fit(wells[columns], wells["switch"])
    # The figures have two decimals, and come from 4,000 draws of their own.
    allowed = 0.005 + 4 * np.array(spreads) * np.sqrt(1.6 / 4000 + 1 / effective(model))
    assert np.all(np.abs(model.summary()[["mean", "sd"]].to_numpy().T - [medians, spreads]) < allowed)
    if len(columns) == 1:
        a, b = model.point_estimates()["mle"]
        assert special.log_expit((a + b * wells.dist100) * (2 * wells.switch - 1)).sum() == pytest.approx(
            -2038.118913, abs=1e-6
        )


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
@pytest.mark.parametrize("classes", [2, 3])
def test_the_mode_is_scikit_learns(classes):
    X, _, y = mixed(classes=classes)
    X = X[["a", "b"]]
    model = bz.LogisticRegression(
        prior={"coef_variance": 0.7, "intercept_variance": np.inf}, method="analytic"
    ).fit(X, y)
    peer = linear_model.LogisticRegression(C=0.7, solver="newton-cholesky", tol=1e-12).fit(X, y)
    np.testing.assert_allclose(
        model.point_estimates()["map"], [*peer.intercept_, *peer.coef_.ravel()], atol=1e-6
    )
    assert (model.coef_.shape, model.intercept_.shape) == (peer.coef_.shape, peer.intercept_.shape)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_sampled_density_is_the_row_by_row_joint_and_has_its_gradient(classes):
    X, _, y = mixed(150, classes)
    weight = np.arange(150) % 3 + 0.5
    model = bz.LogisticRegression(method="analytic").fit(X, y, weight)
    target, design = logistic_regression.target(model._problem), model.design_matrix(X).to_numpy()
    prior, contrasts = model.prior_, model._problem.contrasts
    sd = np.array([2.5, *prior.coef_sd])

    def coordinates(v):
        theta = np.column_stack([v["intercept"] + v["coef"] @ prior.center, np.atleast_2d(v["coef"])])
        return (theta if classes == 2 else contrasts.T @ theta).ravel()

    v, implied = implied_log_density(target, coordinates, np.random.default_rng(0))
    theta = coordinates(v).reshape(classes - 1, -1)
    logits = np.column_stack([np.ones(150), design - prior.center]) @ (contrasts @ theta).T
    likelihood = (
        weight @ special.log_softmax(logits, axis=1)[np.arange(150), np.searchsorted(model.classes_, y)]
    )
    assert implied == pytest.approx(likelihood + stats.norm.logpdf(theta, 0, sd).sum(), abs=1e-6)

    rows = natural_log_density(model.to_pymc(X, y, weight))
    level = theta[:, 0] + theta[:, 1:] @ (design.mean(axis=0) - prior.center)
    if classes == 2:
        assert rows({"level": level[0], "coef": v["coef"]}) == pytest.approx(implied)
    else:
        standard = np.linalg.solve(
            np.linalg.inv(prior.rows(design.mean(axis=0))[:, :-1]), np.column_stack([level, theta[:, 1:]]).T
        ).T
        assert rows({"standard_contrasts": standard}) == pytest.approx(
            likelihood + stats.norm.logpdf(theta / sd).sum()
        )

    pymc_model, (z, direction) = target.model(), np.random.default_rng(1).normal(0, 30, (2, *theta.shape))
    value, gradient = (
        pymc_model.compile_logp(mode="FAST_COMPILE"),
        pymc_model.compile_dlogp(mode="FAST_COMPILE"),
    )
    slope = (value({"z": z + 1e-6 * direction}) - value({"z": z - 1e-6 * direction})) / 2e-6
    assert gradient({"z": z}) @ direction.ravel() == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_shortcut_for_narrow_posteriors_equals_the_average_over_draws(classes):
    X, _, y = mixed(1500, classes)
    model = bz.LogisticRegression(random_state=0).fit(X, y)
    table = model._fitted_rows().given
    average = special.softmax(model._class_logits(model._posterior_draws(), table), axis=1).mean(axis=0).T
    plug_in = special.softmax(
        model._class_logits({k: v[None] for k, v in model._posterior_mean().items()}, table)[0], axis=0
    ).T
    assert np.abs(model.predict_proba(X) - average).max() < 2e-4 < np.abs(plug_in - average).max() / 5


@pytest.mark.parametrize(
    ("options", "data"),
    [({}, SEPARATED), ({}, load_iris(return_X_y=True)), ({"prior": "flat"}, mixed(200)[::2])],
    ids=["separated", "three classes", "flat"],
)
def test_the_twins_agree_and_the_verdict_names_the_references_error(options, data):
    report = bz.assert_agrees(bz.LogisticRegression(**options, random_state=0), *data)
    assert f"k-hat {report.reference.k_hat_:.2f}" in report.kind


def test_plain_laplace_draws_are_rejected():
    model = bz.LogisticRegression(False, prior={"coef_variance": 2.5**2}, random_state=0)
    draws = {"coef": np.random.default_rng(0).normal(1.981, 1.493, (4, 1000, 1))}
    assert bz.check(model, *SEPARATED, idata=draws).verdict == "disagree"


def test_an_unreliable_reference_makes_the_verdict_inconclusive():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 100)), np.arange(60) % 2
    with pytest.warns(bz.ConvergenceWarning, match="k-hat"):
        assert not bz.LogisticRegression(method="analytic", random_state=0).fit(X, y).converged_
    report = bz.check(bz.LogisticRegression(random_state=0, draws=1000), X, y)
    assert report.verdict == "inconclusive"
    assert "k-hat" in report.reason
    assert "<h2>Estimates, from the draws" in report.to_html()


@both_twins
@pytest.mark.parametrize("x", [[-2, -1, 1, 2], [-1, 0, 0, 1]], ids=["complete", "partial"])
def test_a_flat_prior_refuses_separation(method, x):
    with pytest.raises(bz.InputError, match="separate the classes"):
        bz.LogisticRegression(prior="flat", method=method).fit(np.c_[x], [0, 0, 1, 1])


def test_many_uneven_classes_get_a_reliable_reference_that_stays_small(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 5))
    y = rng.choice(12, 400, p=special.softmax(-np.log(np.arange(2, 14))))
    model = bz.LogisticRegression(method="analytic", random_state=0).fit(X, y)
    assert model.converged_
    model.save(tmp_path / "model.nc")
    assert (tmp_path / "model.nc").stat().st_size < 9000 * 8 * len(model.summary())


@pytest.mark.parametrize("classes", [2, 4])
def test_newtons_derivatives_and_single_precision_match_the_density(classes):
    X, _, y = mixed(150, classes)
    problem = bz.LogisticRegression(method="analytic").fit(X, y, np.arange(150) % 3 + 0.5)._problem
    z, step = np.random.default_rng(0).normal(size=(2, *problem.totals.shape))
    points = np.array([z - 1e-3 * step, z, z + 1e-3 * step, 1000 * z])
    likelihood = laplace.log_likelihood(problem, points)
    low, middle, high, _ = likelihood + problem.log_prior(points)
    gradient, curvature = laplace._derivatives(problem, z)
    assert gradient @ step.ravel() == pytest.approx((high - low) / 2e-3, rel=1e-5)
    assert step.ravel() @ curvature @ step.ravel() == pytest.approx(
        (2 * middle - low - high) / 1e-6, rel=1e-5
    )
    np.testing.assert_allclose(laplace.log_likelihood(problem, points, np.float32), likelihood, rtol=1e-5)


def test_weights_are_frequencies():
    X, _, y = mixed(classes=3)
    weight = np.arange(60) % 3
    weighted = bz.LogisticRegression(method="analytic").fit(X, y, weight)
    repeated = bz.LogisticRegression(method="analytic").fit(X.loc[X.index.repeat(weight)], y.repeat(weight))
    np.testing.assert_allclose(
        weighted.point_estimates()["map"], repeated.point_estimates()["map"], rtol=1e-7
    )


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 3])
def test_a_stock_sampler_on_the_plain_model_agrees(classes):
    import pymc as pm

    X, _, y = mixed(classes=classes)
    model = bz.LogisticRegression(random_state=0)
    idata = pm.sample(
        4000, model=model.to_pymc(X, y), chains=4, nuts_sampler="nutpie", random_seed=0, quiet=True
    )
    bz.assert_agrees(model, X, y, idata=idata)

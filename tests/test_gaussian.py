import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

import bayeszoo as bz
from bayeszoo.analytic.gaussian.marginals import CovarianceMarginals
from bayeszoo.models import gaussian
from tests.densities import implied_log_density, natural_log_density

STRUCTURES = ["full", "tied", "diag", "spherical"]
PRIOR = {"mean": [0.5, -1, 2], "kappa": 0.7, "nu": 5.5}
X = np.random.default_rng(1).normal(size=(24, 3)) @ [[1, 0.5, 0], [0, 2, -1], [0, 0, 0.5]]
GROUPS = np.arange(24) % 2


def explicit(structure, **options):
    scale = {"diag": [1, 2, 3], "spherical": 2}.get(structure, [[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 3]])
    return bz.Gaussian(structure, prior=PRIOR | {"scale": scale}, **options)


def matrices(structure, cov):
    """One full matrix for each of two groups."""
    return {"full": lambda: cov, "tied": lambda: [cov, cov]}.get(
        structure, lambda: [c * np.eye(3) for c in cov]
    )()


def scipy_log_density(family, values, rows=X):
    """The prior's or posterior's density at some values, plus the likelihood of the rows, by SciPy alone."""
    structure, cov = family.covariance_type, values.get("cov", family.scale)
    total = 0.0
    if not family.known and structure in ("full", "tied"):
        parts = zip(cov.reshape(-1, 3, 3), family.nu, family.scale.reshape(-1, 3, 3), strict=True)
        total += sum(stats.invwishart.logpdf(*part) for part in parts)
    elif not family.known:
        total += stats.invgamma.logpdf(cov.T, family.nu / 2, scale=family.scale.T / 2).sum()
    for g, matrix in enumerate(matrices(structure, cov)):
        total += stats.multivariate_normal.logpdf(values["mu"][g], family.mean[g], matrix / family.kappa[g])
        if rows is not None:
            total += stats.multivariate_normal.logpdf(rows[g == GROUPS], values["mu"][g], matrix).sum()
    return total


def coordinates(values):
    cov = values.get("cov", np.zeros(0))
    free = cov[..., *np.triu_indices(3)] if cov.shape[-2:] == (3, 3) else cov
    return np.concatenate([values["mu"].ravel(), free.ravel()])


MODELS = [explicit(structure) for structure in STRUCTURES] + [
    bz.Gaussian(prior=PRIOR | {"kappa": 100, "scale": 1}),
    bz.Gaussian(variance=[[2, 1, 0], [1, 2, 0], [0, 0, 1]], prior={"mean": 1, "kappa": 0.5}),
    bz.Gaussian("spherical", variance=2, prior={"mean": 1, "kappa": 50}),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=[*STRUCTURES, "strong", "known", "known-strong"])


@every_model
def test_statistics_rows_and_scipy_give_one_density(model):
    model.fit(X, groups=GROUPS)
    target = gaussian.target(model.prior_, model.tally_.statistics)
    values, sampled = implied_log_density(target, coordinates, np.random.default_rng(0))
    expected = scipy_log_density(model.prior_, values)
    assert sampled == pytest.approx(expected)

    by_rows = model.to_pymc(X, groups=GROUPS)
    if "precision" in by_rows.named_vars:  # Inverting a 3 x 3 matrix has the Jacobian det(cov)^4.
        expected += 4 * np.linalg.slogdet(values["cov"]).logabsdet.sum()
        values = {"mu": values["mu"], "precision": np.linalg.inv(values["cov"])}
    assert natural_log_density(by_rows)(values) == pytest.approx(expected)


@every_model
def test_posterior_and_evidence_satisfy_bayes_rule(model):
    model.fit(X, groups=GROUPS)
    draws = model._posterior_draws(3)
    for k in range(3):
        values = {name: v[k] for name, v in draws.items()}
        joint = scipy_log_density(model.prior_, values)
        assert joint - model.log_evidence_ == pytest.approx(scipy_log_density(model.posterior_, values, None))
        rows = model._log_likelihood(draws, model._fitted_rows())[k].sum()
        assert joint - rows == pytest.approx(scipy_log_density(model.prior_, values, None))


@every_model
def test_the_predictive_is_the_ratio_of_evidences(model):
    before = model.fit(X[:-1], groups=GROUPS[:-1]).log_evidence_
    score = model.score_samples(X[-1:], groups=GROUPS[-1:])
    assert score == pytest.approx([model.fit(X, groups=GROUPS).log_evidence_ - before])


@every_model
def test_the_twins_agree(model):
    bz.assert_agrees(model.set_params(random_state=0), X, groups=GROUPS)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_map_is_the_joint_mode(structure):
    model = explicit(structure).fit(X, groups=GROUPS)
    mode = model._point_estimates()[1]
    best = optimize.minimize_scalar(
        lambda c: -scipy_log_density(model.prior_, mode | {"cov": c * mode["cov"]}), bounds=(0.5, 2)
    )
    assert best.x == pytest.approx(1, abs=1e-4)


def test_one_column_equals_a_grid():
    x = np.array([1.2, 0.4, 2.9, 1.7, 1.1, 0.2, 2.2, 1.5])
    model = bz.Gaussian(prior={"mean": 1, "kappa": 2, "nu": 6, "scale": 3}).fit(x)
    mu, log_variance = np.linspace(-6, 9, 601)[:, None], np.linspace(-4, 5, 601)
    sd = np.exp(log_variance / 2)
    joint = stats.invgamma.pdf(sd**2, 3, scale=1.5) * sd**2 * stats.norm.pdf(mu, 1, sd / np.sqrt(2))
    joint = joint * np.prod([stats.norm.pdf(value, mu, sd) for value in x], axis=0)

    def total(weight):
        return integrate.simpson(integrate.simpson(weight * joint, x=log_variance), x=mu[:, 0])

    means = np.array([total(mu), total(sd**2)]) / total(1)
    sds = np.sqrt(np.array([total(mu**2), total(sd**4)]) / total(1) - means**2)
    assert model.log_evidence_ == pytest.approx(np.log(total(1)))
    np.testing.assert_allclose(model.summary()[["mean", "sd"]].T, [means, sds], rtol=1e-5)
    np.testing.assert_allclose(model.posterior_.mean(), means, rtol=1e-5)


@pytest.mark.parametrize(("nu", "r"), [(3, 0.0), (4, -0.99), (12, 0.6), (12, 0.999), (5000, -0.3)])
def test_a_covariances_quantiles_match_scipys_draws(nu, r):
    scale = np.array([[4, 6 * r], [6 * r, 9]])
    draws = stats.invwishart.rvs(nu, scale, size=40_000, random_state=0)
    levels = np.array([0.025, 0.5, 0.9])
    quantiles = CovarianceMarginals(scale, np.array(nu - 1.0)).ppf(levels[:, None, None])
    for level, quantile in zip(levels, quantiles, strict=True):
        np.testing.assert_allclose(
            (draws <= quantile).mean(axis=0), level, atol=4.5 * np.sqrt(level * (1 - level) / 40_000)
        )


@pytest.mark.parametrize(("structure", "count"), [("full", 14), ("diag", 8), ("spherical", 5)])
def test_parameter_counts(structure, count):
    assert bz.Gaussian(structure).fit(np.eye(4)).n_parameters_ == count


@pytest.mark.parametrize("structure", STRUCTURES)
def test_flat_is_maximum_likelihood_and_can_be_sampled(structure):
    report = bz.assert_agrees(bz.Gaussian(structure, prior="flat", random_state=0), X)
    estimates, cov = report.reference.point_estimates(), np.cov(X.T, bias=True)
    expected = {"diag": np.diag(cov), "spherical": np.trace(cov) / 3}.get(structure, cov)
    np.testing.assert_allclose(estimates["mle"], np.append(X.mean(axis=0), expected))
    np.testing.assert_allclose(estimates["map"], estimates["mle"])
    assert not hasattr(report.reference, "log_evidence_")


def test_a_sampler_refuses_an_improper_posterior():
    with pytest.raises(bz.InputError, match="improper"):
        bz.Gaussian(prior="flat", method="nuts").fit(X[:5])


@pytest.mark.parametrize(
    "rows",
    [
        np.empty((0, 2)),
        X[:1],
        X[:2],
        np.column_stack([X[:, 0], np.full(24, 7.0)]),
        np.column_stack([X[:, 0], 2 * X[:, 0]]),
        X.astype(np.float32),
        X + 1e9,
        X * [1e-9, 1, 1e9],
    ],
    ids=["none", "one", "two", "constant", "collinear", "float32", "far", "units"],
)
def test_the_twins_agree_at_the_edges(rows):
    report, new = bz.assert_agrees(bz.Gaussian(random_state=0), rows), rows if len(rows) else np.eye(2)
    # A fitted row's log density varies by less than 1 between draws, of which over 1,000 are effective.
    np.testing.assert_allclose(
        report.sampled.score_samples(new), report.reference.score_samples(new), atol=4 / 1000**0.5
    )


@pytest.mark.parametrize("structure", ["full", "tied", "diag"])
def test_units_and_origins_change_no_conclusion(structure):
    unit = np.array([1e-6, 1, 1e6])
    plain, moved = (bz.Gaussian(structure).fit(rows, groups=GROUPS) for rows in (X, (X + 1e6) * unit))
    np.testing.assert_allclose(moved.means_ / unit - 1e6, plain.means_, atol=1e-8)
    assert moved.log_evidence_ == pytest.approx(plain.log_evidence_)


@pytest.mark.parametrize(("apart", "sds"), [(100, [1, 1]), (1e8, [1, 1]), (100, [0.01, 100])])
def test_the_default_prior_never_swamps_a_small_spread(apart, sds):
    groups = np.arange(100) % 2
    x = apart * groups + np.random.default_rng(0).normal(0, np.take(sds, groups))
    variances = bz.Gaussian().fit(x, groups=groups).point_estimates().filter(like="cov", axis=0)
    np.testing.assert_allclose(np.sqrt(variances["mean"]), np.sqrt(variances["mle"]), rtol=0.1)


def test_the_default_prior_keeps_a_thin_direction_thin():
    rows = X[:, :2] @ [[1, 1], [0, 1e-4]]
    thinnest = [
        np.linalg.eigvalsh(cov)[0]
        for cov in (bz.Gaussian().fit(rows).covariances_[0], np.cov(rows.T, bias=True))
    ]
    assert np.sqrt(thinnest[0] / thinnest[1]) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("by", ["evidence", "loo"])
@pytest.mark.parametrize(
    ("truth", "root"), [("spherical", np.eye(5)), ("diag", np.diag([1, 2, 3, 4, 5])), ("full", np.tri(5))]
)
def test_the_ranking_finds_the_structure(truth, root, by):
    rows = np.random.default_rng(0).normal(size=(200, 5)) @ root
    table = bz.compare(
        {s: bz.Gaussian(s, random_state=0).fit(rows) for s in ("full", "diag", "spherical")}, by=by
    )
    assert table.index[0] == truth


@given(st.permutations(range(24)), st.lists(st.integers(0, 24), max_size=5), st.sampled_from(STRUCTURES))
def test_any_split_gives_the_batch_fit(order, cuts, structure):
    model, names = bz.Gaussian(structure), np.array(["b", "a"])[GROUPS]
    for rows in np.split(np.array(order), sorted(cuts)):
        model.partial_fit(X[rows] + 1e6, groups=names[rows])
    whole = bz.Gaussian(structure).fit(X + 1e6, groups=names)
    pd.testing.assert_frame_equal(model.point_estimates(), whole.point_estimates(), rtol=1e-7)


def test_weights_are_repeated_rows():
    weights = np.arange(24) % 3
    fits = {
        "weighted": bz.Gaussian().fit(X, sample_weight=weights),
        "repeated": bz.Gaussian().fit(X.repeat(weights, axis=0)),
    }
    assert bz.compare(fits)["probability"].tolist() == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("structure", ["diag", "spherical"])
def test_summaries_stand_for_their_rows(structure):
    batches = pd.DataFrame(X).groupby(np.arange(24) % 6)
    data = {"X": batches.mean(), "groups": GROUPS[:6], "sample_weight": batches.size(), "sd": batches.std()}
    model, raw = explicit(structure).fit(**data), explicit(structure).fit(X, groups=GROUPS)
    pd.testing.assert_frame_equal(model.summary(), raw.summary())
    assert model.log_evidence_ == pytest.approx(raw.log_evidence_)
    values = raw._posterior_mean()
    assert natural_log_density(model.to_pymc(**data))(values) == pytest.approx(
        scipy_log_density(raw.prior_, values)
    )
    with pytest.raises(bz.InputError, match="single values"):
        model.add_predictive()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"X": [1, 2], "sd": [1, 1]}, "sample_weight"),
        ({"X": [1, 2], "sd": [1, -1], "sample_weight": 5}, "sd cannot be negative"),
        ({"X": X, "sd": 1, "sample_weight": 5}, "one column for each"),
        ({"X": X, "sd": np.abs(X), "sample_weight": 5}, "correlations"),
    ],
)
def test_bad_summaries_are_named(data, message):
    with pytest.raises(bz.InputError, match=message):
        bz.Gaussian().fit(**data)


def test_too_many_samples_are_refused():
    with pytest.raises(bz.InputError, match="limit"):
        bz.Gaussian().fit(X, groups=GROUPS).sample(100_000, groups=[0] * 10_000)


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = bz.Gaussian().fit(frame)
    np.testing.assert_array_equal(model.score_samples(frame[["c", "a", "b"]]), model.score_samples(X))
    with pytest.raises(bz.InputError, match=r"lacks the fit's column 'b'\. Did you mean 'B'"):
        model.partial_fit(frame.rename(columns={"b": "B"}))


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({}, pd.DataFrame({"a": [1, 2], "b": [3, -np.inf]}), "column 'b', row 1, is -inf"),
        ({}, pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), "column 'b', row 0, is 'x'"),
        ({}, [[1, np.nan]], "column 1, row 0, is missing.*drop"),
        ({"covariance_type": "ful"}, X, "covariance_type must be one of"),
        ({"variance": [[1, 2], [2, 1]]}, X[:, :2], "positive definite"),
        ({"prior": {"nu": 1}}, X, "nu above 2"),
        ({"prior": {"mu": 0}}, X, "its keys are mean"),
        ({}, np.zeros((1, 8000)), "limit"),
    ],
)
def test_bad_input_is_named(options, rows, message):
    with pytest.raises(bz.InputError, match=message):
        bz.Gaussian(**options).fit(rows)


@pytest.mark.parametrize(
    ("name", "size", "mean", "sd"),
    [
        ("NumAcc1", 3, 10000002, 1),
        ("NumAcc2", 1001, 1.2, 0.1),
        ("NumAcc3", 1001, 1000000.2, 0.1),
        ("NumAcc4", 1001, 10000000.2, 0.1),
        ("Michelso", 100, 299.8524, 0.0790105478190518),
    ],
)
def test_nist_univariate_sets_to_eight_digits(shared, name, size, mean, sd):
    values = np.array(
        re.findall(r"(?m)^\s*([\d.]+)\s*$", (shared / f"regression/{name}.dat").read_text()), dtype=float
    )
    assert len(values) == size
    whole, pieces = bz.Gaussian(prior="flat").fit(values), bz.Gaussian()
    for piece in np.array_split(values, 3):
        pieces.partial_fit(piece)
    for model in (whole, pieces):
        found, variance = model.point_estimates()["mle"]
        assert found == pytest.approx(mean, rel=1e-14)
        assert np.sqrt(variance * size / (size - 1)) == pytest.approx(sd, rel=1e-8)


def test_penguin_means_are_the_published_ones(shared):
    penguins = pd.read_csv(shared / "tables/penguins.csv").dropna(subset="body_mass_g")
    report = bz.assert_agrees(bz.Gaussian(random_state=0), penguins.iloc[:, 2:6], groups=penguins["species"])
    published = [[38.8, 18.3, 190, 3701], [48.8, 18.4, 196, 3733], [47.5, 15.0, 217, 5076]]
    assert np.all(np.abs(report.reference.means_ - published) <= [0.05, 0.05, 0.5, 0.5])

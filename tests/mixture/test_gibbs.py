from itertools import combinations, product

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats
from scipy.integrate import quad
from scipy.special import gammaln, softmax

from bayeszoo.analytic import gaussian
from bayeszoo.core import threads
from bayeszoo.core.errors import InputError
from bayeszoo.core.gaussian import statistics
from bayeszoo.core.mixture import predictive
from bayeszoo.core.mixture.parameters import as_components
from bayeszoo.core.mixture.rows import as_rows, score
from bayeszoo.core.trace import Sampling
from bayeszoo.estimators.mixture import GaussianMixture
from bayeszoo.estimators.mixture.declaration import gaussian_mixture
from bayeszoo.models import gibbs, mixture
from bayeszoo.models.mixture import MixtureGibbs, sample_gibbs, target, threaded
from tests.densities import implied_log_density, log_density
from tests.mixture.support import (
    PRIOR,
    TYPES,
    assert_means,
    blobs,
    em,
    log_likelihood,
    log_prior,
    mean_and_error,
    random_parameters,
)

POINTS = blobs(7, 2, 2, 1.5, seed=4)[0]
PROBES = np.array([[0.0, 0], [2, -1], [-1, 3]])
QUIET = {"cores": 1, "quiet": True, "random_seed": 0, "compute_convergence_checks": False}


def enumerated(prior, X, log_weight):
    """Over all assignments: the chance that each pair of rows is together, and the density at the probes."""
    size, full = prior.size, prior.covariance_type in ("full", "tied")

    def evidence(rows, label):
        found = statistics(rows, np.array(label), size, np.ones(len(rows)), full)
        return gaussian.log_evidence(prior.components, found) + log_weight(found.count)

    labels = np.array(list(product(range(size), repeat=len(X))))
    mass = np.array([evidence(X, label) for label in labels])
    together = [softmax(mass) @ (labels[:, i] == labels[:, j]) for i, j in combinations(range(len(X)), 2)]
    density = [
        sum(np.exp(evidence(np.vstack([X, probe]), [*label, k])) for label in labels for k in range(size))
        for probe in PROBES
    ]
    return np.concatenate([together, density / np.exp(mass).sum()])


def dirichlet_weight(concentration):
    def log_weight(counts):
        whole = gammaln(len(counts) * concentration) - gammaln(len(counts) * concentration + counts.sum())
        return whole + np.sum(gammaln(counts + concentration) - gammaln(concentration))

    return log_weight


def label_free(structure, draws, X):
    """The same quantities for each draw, (chain, draw, quantity)."""
    shape = draws["weight"].shape[:2]
    each = as_components(structure, {name: v.reshape(-1, *v.shape[2:]) for name, v in draws.items()})
    rows = as_rows(X)
    shares = np.array([score(rows, each._make(one), slice(0, len(X)))[0] for one in zip(*each, strict=True)])
    together = (shares.mT @ shares)[:, *np.triu_indices(len(X), 1)]
    density = np.exp(predictive.log_densities(as_rows(PROBES), each, slice(0, len(PROBES))))
    return np.hstack([together, density]).reshape(*shape, -1)


def prior_of(structure, size=2):
    return em(size, structure, prior=PRIOR).fit(blobs(50, 2, size, 5)[0]).prior_


@pytest.mark.parametrize("structure", TYPES)
def test_gibbs_equals_enumeration(structure):
    prior = prior_of(structure)
    sampled = label_free(
        structure, sample_gibbs(as_rows(POINTS), prior, Sampling(5000, 20, 2, 0)).draws, POINTS
    )
    assert_means(sampled, enumerated(prior, POINTS, dirichlet_weight(1.5)))
    if structure == "full":
        with pytest.raises(AssertionError):
            assert_means(sampled, enumerated(prior, POINTS, dirichlet_weight(1.0)))


def test_gibbs_with_three_components_and_weights_equals_enumeration():
    prior, times = prior_of("full", 3), np.array([2, 1, 0, 2])
    X = np.repeat(POINTS[:4], times, axis=0)
    draws = sample_gibbs(as_rows(POINTS[:4], times), prior, Sampling(3000, 20, 2, 0)).draws
    assert_means(label_free("full", draws, X), enumerated(prior, X, dirichlet_weight(1.5)))


def test_gibbs_with_a_missing_cell_equals_enumeration_and_quadrature():
    X, prior, log_weight = POINTS[:4].copy(), prior_of("full"), dirichlet_weight(1.5)
    X[0, 1] = np.nan
    labels, nodes = np.array(list(product(range(2), repeat=4))), np.tan(np.linspace(-1.55, 1.55, 41))
    mass, second = np.zeros(len(labels)), np.zeros(len(labels))
    for (i, label), value in product(enumerate(labels), nodes):
        found = statistics(np.nan_to_num(X, nan=value), label, 2, np.ones(4), True)
        density = np.exp(gaussian.log_evidence(prior.components, found) + log_weight(found.count)) * (
            1 + value**2
        )
        mass[i] += density
        second[i] += density * gaussian.mean(gaussian.update(prior.components, found))["cov"].sum()
    draws = sample_gibbs(as_rows(X), prior, Sampling(4000, 20, 2, 0)).draws
    together = [mass @ (labels[:, i] == labels[:, j]) / mass.sum() for i, j in combinations(range(4), 2)]
    assert_means(label_free("full", draws, X)[..., :6], together)
    assert_means(draws["cov"].sum(axis=(2, 3, 4)), second.sum() / mass.sum())


@pytest.mark.parametrize("structure", TYPES)
def test_the_models_logp_is_the_joint_density(structure):
    rng = np.random.default_rng(0)
    X, weights = blobs(12, 3, 2, 1, gaps=0.2)[0], rng.random(12) + 0.5
    model = GaussianMixture(2, structure, prior=PRIOR).to_pymc(X, sample_weight=weights)
    assert {rv.name for rv in model.free_RVs} <= {"weight", "mu", "precision", "cov"}
    model = pm.model.transform.conditioning.remove_value_transforms(model)
    point = parameters = random_parameters(structure, 2, 3, rng)
    expected = weights @ log_likelihood(structure, parameters, X) + log_prior(structure, parameters)
    if structure in ("full", "tied"):
        point = {"weight": point["weight"], "mu": point["mu"], "precision": np.linalg.inv(point["cov"])}
        expected += 4 * np.linalg.slogdet(parameters["cov"]).logabsdet.sum()  # |d cov / d precision|
    assert model.compile_logp(mode="FAST_COMPILE")(point) == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("structure", TYPES)
def test_the_target_of_nuts_has_the_joint_density_and_its_gradient(structure):
    rng = np.random.default_rng(0)
    X, weights = blobs(30, 3, 2, 1)[0], rng.random(30) + 0.5
    fit = em(2, structure, prior=PRIOR).fit(X, sample_weight=weights)
    aim, lower = target(fit._rows, fit.prior_, fit._scales, 0), np.tril_indices(3)

    def coordinates(values):
        cov = values["cov"][..., *lower] if structure in ("full", "tied") else values["cov"]
        return np.r_[values["weight"][1:], values["mu"].ravel(), cov.ravel()]

    gaps = []
    for _ in range(2):
        values, density = implied_log_density(aim, coordinates, rng)
        gaps.append(density - weights @ log_likelihood(structure, values, X) - log_prior(structure, values))
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-6)  # The means' prior leaves out a constant.

    model, point = aim.model(), aim.initial(1)
    density = log_density(model, jacobian=True)
    slopes = model.compile_dlogp([model[name] for name in point], mode="FAST_COMPILE")(
        {model.rvs_to_values[model[name]].name: value for name, value in point.items()}
    )
    way = {name: rng.normal(size=value.shape) for name, value in point.items()}
    up, down = (density({name: point[name] + step * way[name] for name in point}) for step in (1e-6, -1e-6))
    assert slopes @ np.concatenate([*map(np.ravel, way.values())]) == pytest.approx((up - down) / 2e-6, 1e-5)


@pytest.mark.parametrize("structure", ["full", "diag"])
def test_the_step_works_on_a_model_with_transforms_and_keeps_no_assignments(structure):
    X = blobs(200, 2, 2, 5)[0]
    fitted = GaussianMixture(2, structure, random_state=0).fit(X)
    with fitted.to_pymc(X), pytensor.config.change_flags(mode="FAST_COMPILE"):
        step = cloudpickle.loads(cloudpickle.dumps(MixtureGibbs()))
        point = step.step(pm.modelcontext(None).initial_point())[0]
        again = step._write(step._read({name: value.copy() for name, value in point.items()}))
        tree = pm.sample(300, tune=10, chains=2, step=MixtureGibbs(), **QUIET)
        predicted = pm.sample_posterior_predictive(tree.sel(draw=slice(49)), random_seed=0, progressbar=False)
    for name, value in point.items():
        np.testing.assert_allclose(again[name], value)
    assert "row" not in tree["posterior"].dims
    ours, theirs = tree["posterior"]["cov"].to_numpy().sum(axis=2), fitted.trace_.draws["cov"].sum(axis=2)
    assert_means(ours, *mean_and_error(theirs))
    new = predicted["posterior_predictive"]["X"].to_numpy()
    np.testing.assert_allclose(np.cov(new.reshape(-1, 2).T).diagonal(), X.var(axis=0), rtol=0.1)


@pytest.mark.parametrize(
    ("structure", "tune", "chunk"),
    [("full", 70, 10**7), ("tied", 0, 10**7), ("diag", 10, 10**7), ("spherical", 45, 10**4)],
)
def test_chains_side_by_side_make_the_steps_own_draws_on_any_cores(structure, tune, chunk, monkeypatch):
    monkeypatch.setattr("bayeszoo.core.mixture.rows._CHUNK_WORK", chunk)
    monkeypatch.setattr(threaded, "LONG_WORK", 1_000_000)  # Many rounds.
    rows, prior = as_rows(blobs(600, 2, 2, 0.5)[0]), prior_of(structure)
    sampling = Sampling(30, tune, 3, 5)
    plain = pm.model.transform.conditioning.remove_value_transforms(mixture.model(rows, prior, range(2)))
    in_turn = gibbs.sample(plain, MixtureGibbs(model=plain), sampling)
    assert tune < 20 or in_turn.stats["sweeps"].max() > 1
    for cores in (1, 2, 8):
        for module in (threads, threaded):
            monkeypatch.setattr(module, "cores", lambda cores=cores: cores)
        together = sample_gibbs(rows, prior, sampling)
        np.testing.assert_array_equal(together.stats["sweeps"], in_turn.stats["sweeps"])
        np.testing.assert_array_equal(together.draws["mu"], in_turn.draws["mu"])
        np.testing.assert_allclose(together.draws["cov"], in_turn.draws["cov"])


def test_the_step_refuses_a_model_that_it_would_sample_wrongly():
    with pm.Model():
        pm.Normal("other")
        with pytest.raises(InputError, match="found 0"):
            MixtureGibbs()
        mu = gaussian_mixture(POINTS, 2)
        pm.Normal("more", mu.sum(), observed=1.0)
        with pytest.raises(InputError, match="'more' depends on"):
            MixtureGibbs()


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (pd.DataFrame({"x": [1.0, 2, 3], "kind": list("abc")}), {}, "'kind'"),
        ([1.0, 2, np.inf], {}, "finite"),
        ([1.0, 1, 1], {}, "only 1 distinct"),
        (pytensor.shared(POINTS), {}, "not a PyMC variable"),
        (POINTS, {"concentration": [1, 2, 3]}, "concentration must be a number or fit"),
        (POINTS, {"concentration": -1}, "concentration must be above 0"),
        (POINTS, {"concentration": pm.Gamma.dist(2, 1, shape=3)}, "concentration must be a scalar"),
    ],
)
def test_a_declared_mixture_names_bad_input_and_adds_nothing(X, options, message):
    with pm.Model() as model, pytest.raises(InputError, match=message):
        gaussian_mixture(X, 2, **options)
    assert not model.named_vars and not model.coords


def test_a_declared_mixture_reads_nullable_columns():
    X = blobs(30, 2, 2, 5, gaps=0.1)[0]
    with pm.Model():
        mu = gaussian_mixture(pd.DataFrame(X).convert_dtypes(), 2, "diag")
    np.testing.assert_array_equal(mu.tag.mixture.rows.values, X)


@pytest.mark.parametrize("structure", ["tied", "diag"])
def test_nested_models_hold_mixtures_of_different_sizes(structure):
    with pm.Model():
        steps = []
        for name, rows, columns, size in [("a", 40, 2, 2), ("b", 60, 3, 3)]:
            with pm.Model(name):
                steps.append(gaussian_mixture(blobs(rows, columns, size, 9)[0], size, structure))
        steps = [MixtureGibbs([mu]) for mu in steps]
        tree = pm.sample(5, tune=5, chains=1, step=steps, quiet=True, compute_convergence_checks=False)
    assert tree["posterior"]["a::mu"].shape[2:] == (2, 2)
    assert tree["posterior"]["b::mu"].dims[2:] == ("b::component", "b::column")
    assert tree["posterior"]["b::cov"].shape[2:] == (3, 3)


def hyperprior_model():
    with pm.Model() as model:
        alpha = pm.Gamma("alpha", 2, 1)
        gaussian_mixture(POINTS[:5] * 0.2, 3, "diag", prior=PRIOR, concentration=alpha)
    return model


def test_a_hyperprior_on_the_concentration_is_sampled_by_nuts_beside_the_step():
    X, prior = POINTS[:5] * 0.2, prior_of("diag", 3)
    found = [statistics(X, np.array(label), 3, np.ones(5), False) for label in product(range(3), repeat=5)]
    evidence = np.exp([gaussian.log_evidence(prior.components, one) for one in found])
    counts, which = np.unique([one.count for one in found], axis=0, return_inverse=True)

    def moment(function):
        def density(alpha):
            return (
                stats.gamma.pdf(alpha, 2)
                * np.exp([dirichlet_weight(alpha)(c) for c in counts])[which]
                @ evidence
            )

        return quad(lambda alpha: function(alpha) * density(alpha), 0, 40, epsabs=0)[0]

    with hyperprior_model():
        tree = pm.sample(
            6000, tune=300, chains=2, step=MixtureGibbs(), var_names=["alpha", "weight"], **QUIET
        )
    assert {"sweeps", "diverging"} <= set(tree["sample_stats"].data_vars)
    log_alpha = np.log(tree["posterior"]["alpha"].to_numpy())
    assert_means(log_alpha, moment(np.log) / moment(np.ones_like))
    with pytest.raises(AssertionError):  # The data has moved it from its prior.
        assert_means(log_alpha, stats.gamma(2).expect(np.log))


@pytest.mark.slow
def test_the_step_runs_in_spawned_workers():
    with GaussianMixture(2).to_pymc(POINTS):
        runs = [
            pm.sample(
                20,
                tune=5,
                chains=2,
                step=MixtureGibbs(),
                mp_ctx="spawn",
                compile_kwargs={"mode": "FAST_COMPILE"},
                **QUIET | {"cores": n},
            )
            for n in (1, 2)
        ]
    np.testing.assert_allclose(runs[0]["posterior"]["mu"], runs[1]["posterior"]["mu"])


@pytest.mark.slow
def test_stock_nuts_on_the_same_model_equals_enumeration():
    with GaussianMixture(2, prior=PRIOR).to_pymc(POINTS):
        tree = pm.sample(3000, tune=500, chains=2, nuts_sampler="nutpie", **QUIET)
    draws = {name: tree["posterior"][name].to_numpy() for name in ("weight", "mu", "cov")}
    assert_means(
        label_free("full", draws, POINTS), enumerated(prior_of("full"), POINTS, dirichlet_weight(1.5))
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.parametrize("structure", TYPES)
def test_nuts_equals_enumeration(structure):
    model = GaussianMixture(2, structure, prior=PRIOR, method="nuts", draws=2000, random_state=0).fit(POINTS)
    assert_means(
        label_free(structure, model.trace_.draws, POINTS),
        enumerated(model.prior_, POINTS, dirichlet_weight(1.5)),
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("structure", "size"), [("full", 3), ("full", 1), ("tied", 3), ("diag", 3), ("spherical", 3)]
)
def test_gibbs_equals_nuts(structure, size):
    X, times = blobs(150, 3, 3, 4, seed=1)[0] * [1, 2, 0.5] + 1e4, np.arange(150) % 3
    swept, nuts = (
        GaussianMixture(size, structure, method=method, random_state=0).fit(X, sample_weight=times)
        for method in ("gibbs", "nuts")
    )
    assert swept.converged_ and nuts.converged_
    for name, ours in swept.trace_.draws.items():
        if size > 1 or name != "weight":
            theirs, centre = nuts.trace_.draws[name], ours.mean(axis=(0, 1))
            assert_means(ours, *mean_and_error(theirs))
            assert_means((ours - centre) ** 2, *mean_and_error((theirs - centre) ** 2))

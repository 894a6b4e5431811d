"""Slow and obvious versions of the mixture's formulas, which share no code with it, and test data."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp

from bayeszoo.core.diagnostics import as_series, mixing
from bayeszoo.estimators.mixture import GaussianMixture

TYPES = ["full", "tied", "diag", "spherical"]
#: A proper prior that does not depend on the data.
PRIOR = {"concentration": 1.5, "mean": 0.3, "kappa": 0.5, "nu": 7, "scale": 4.0}


def em(*args, **options):
    return GaussianMixture(*args, **{"method": "analytic", "random_state": 0} | options)


def table(shared, name):
    frame = pd.read_csv(shared / "tables" / f"{name}.csv")
    return frame.iloc[:, 2:6] if name == "penguins" else frame.iloc[:, 1:]


def blobs(rows, columns, size, spread, seed=0, gaps=0.0):
    rng = np.random.default_rng(seed)
    label = rng.integers(size, size=rows)
    shapes = np.eye(columns) + rng.normal(0, 0.4 / columns**0.5, (size, columns, columns))
    X = spread * rng.normal(size=(size, columns))[label] + np.matvec(
        shapes[label], rng.normal(size=(rows, columns))
    )
    X[rng.random(X.shape) < gaps] = np.nan
    return X, label


def random_parameters(structure, size, columns, rng):
    roots = rng.normal(size=(size, columns, columns))
    full = roots @ roots.mT / columns + np.eye(columns)
    cov = {"full": full, "tied": full[0], "diag": np.einsum("kii->ki", full), "spherical": full[:, 0, 0]}
    return {
        "weight": rng.dirichlet(np.full(size, 3)),
        "mu": rng.normal(size=(size, columns)),
        "cov": cov[structure],
    }


def matrices(structure, parameters):
    size, columns = parameters["mu"].shape
    if structure in ("full", "tied"):
        return np.broadcast_to(parameters["cov"], (size, columns, columns))
    return parameters["cov"].reshape(size, -1, 1) * np.eye(columns)


def log_joint(structure, parameters, X):
    """ln p(seen cells, component), (N, K)."""
    result = np.tile(np.log(parameters["weight"]), (len(X), 1))
    patterns, which = np.unique(~np.isnan(X), axis=0, return_inverse=True)
    for k, cov in enumerate(matrices(structure, parameters)):
        for number, seen in enumerate(patterns):
            if seen.any():
                normal = stats.multivariate_normal(parameters["mu"][k, seen], cov[np.ix_(seen, seen)])
                result[which == number, k] += normal.logpdf(X[which == number][:, seen])
    return result


def log_likelihood(structure, parameters, X):
    return logsumexp(log_joint(structure, parameters, X), axis=1)


def log_prior(structure, parameters):
    """The density of weight, mu and cov under PRIOR."""
    size, columns = parameters["mu"].shape
    total = stats.dirichlet.logpdf(parameters["weight"], np.full(size, PRIOR["concentration"]))
    for mu, cov in zip(parameters["mu"], matrices(structure, parameters), strict=True):
        total += stats.multivariate_normal.logpdf(mu, np.full(columns, PRIOR["mean"]), cov / PRIOR["kappa"])
    if structure in ("diag", "spherical"):
        return (
            total + stats.invgamma.logpdf(parameters["cov"], PRIOR["nu"] / 2, scale=PRIOR["scale"] / 2).sum()
        )
    wishart = stats.invwishart(PRIOR["nu"], PRIOR["scale"] * np.eye(columns))
    return total + sum(wishart.logpdf(cov) for cov in parameters["cov"].reshape(-1, columns, columns))


def estimate(model):
    return {"weight": model.weights_, "mu": model.means_, "cov": model.covariances_}


def mean_and_error(series):
    """The means of draws (chain, draw, ...) and their Monte Carlo errors, flattened."""
    series = as_series(series)
    return series.mean(axis=(1, 2)), series.std(axis=(1, 2)) / np.sqrt(mixing(series).ess)


def assert_means(series, expected, error=0.0):
    """Within 4.5 standard errors, which a correct sampler misses once in 150,000 comparisons."""
    mean, own = mean_and_error(series)
    np.testing.assert_array_less(np.abs(mean - np.ravel(expected)), 4.5 * np.hypot(own, error))


def plant(monkeypatch, advance):
    """Make every chain take its draws from a stand-in for `sweeps.advance`."""

    def path(rows, components, prior, rng, sweeps, draws):
        drawn = [components := advance(rows, components, prior, rng, sweeps) for _ in range(draws)]
        return components._make(map(np.array, zip(*drawn, strict=True)))

    monkeypatch.setattr("bayeszoo.models.mixture.chain.path", path)

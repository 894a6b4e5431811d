"""The Gaussian discriminant in closed form.

    class_p ~ Dirichlet(1),   (mu[k], cov[k]) ~ NormalInverseWishart
    y ~ Categorical(class_p),   x | y ~ Normal(mu[y], cov[y])

The classes are the groups of `analytic.gaussian`, and `analytic.supervised` joins that update to the one of
class_p. Integrating mu and cov out makes a new row of class k Student-t, so by Bayes' rule

    P(y = k | x, data)  is proportional to  E[class_p[k] | data] * StudentT_k(x).

With a tied covariance and many rows the log-odds become linear in x, as logistic regression assumes.
"""

from dataclasses import replace

import numpy as np

from bayeszoo.analytic.gaussian import Predictive
from bayeszoo.core.gaussian import GaussianPrior, has_correlations
from bayeszoo.core.records import Array


def covariance_of(covariance_type: str, cov: Array, columns: Array | slice) -> Array:
    """The part of covariances, in the users' shape, that belongs to some columns."""
    if has_correlations(covariance_type):
        return cov[..., columns, :][..., columns]
    return cov[..., columns] if covariance_type == "diag" else cov


def marginal(family: GaussianPrior, columns: Array | slice) -> GaussianPrior:
    """The distribution for some columns. An inverse-Wishart loses a degree of freedom with each column."""
    part = replace(
        family,
        mean=family.mean[:, columns],
        scale=covariance_of(family.covariance_type, family.scale, columns),
    )
    return replace(part, nu=family.nu - family.width + part.width)


def log_densities(predictive: Predictive, X: Array) -> Array:
    """ln p(x | class, data), (K, n), for rows (n, D)."""
    return np.array([predictive.logpdf(X, k) for k in range(len(predictive.location))])

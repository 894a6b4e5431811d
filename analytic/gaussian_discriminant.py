"""The Gaussian discriminant in closed form.

    class_p ~ Dirichlet(1),   (mu[k], cov[k]) ~ NormalInverseWishart
    y ~ Categorical(class_p),   x | y ~ Normal(mu[y], cov[y])

The classes are the groups of `analytic.gaussian`, and `analytic.supervised` joins that update to the one of
class_p. Integrating mu and cov out makes a new row of class k Student-t, so by Bayes' rule

    P(y = k | x, data)  is proportional to  E[class_p[k] | data] * StudentT_k(x).

With a tied covariance and many rows the log-odds become linear in x, as logistic regression assumes.
"""

from dataclasses import replace
from itertools import chain

import numpy as np

from bayeszoo.analytic.gaussian import Predictive, log_evidence
from bayeszoo.core.gaussian import GaussianPrior, Moments, default_prior, has_correlations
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


def shrinking_prior(weak: GaussianPrior, moments: Moments, columns: Array) -> GaussianPrior:
    """The `weak` default, or one that adds imagined rows without correlations: whichever has the highest evidence.

    With about as many rows as columns, a scatter matrix is thin in some directions by chance alone, and the weak
    prior believes it. Where a direction is truly thin, the evidence keeps the weak one. Only `columns` have a say.
    """
    if weak.width == 1 or len(columns) < 2:
        return weak
    variances, freedom = default_prior(moments, "diag").scale, np.maximum(moments.count - 1, 1e-9)
    if weak.covariance_type == "tied":
        variances = np.average(variances, axis=0, weights=freedom, keepdims=True)
    target = variances[:, None, :, None] * np.eye(weak.width)
    weights = 3.0 ** np.arange(np.log(10 * len(columns)) / np.log(3))
    priors = (replace(weak, nu=weak.nu - 1 + rows).with_blocks(rows * target) for rows in weights)
    seen = Moments(moments.count, moments.mean[:, columns], covariance_of("full", moments.scatter, columns))
    return max(chain([weak], priors), key=lambda prior: log_evidence(marginal(prior, columns), seen))


def log_densities(predictive: Predictive, X: Array) -> Array:
    """ln p(x | class, data), (K, n), for rows (n, D)."""
    return np.array([predictive.logpdf(X, k) for k in range(len(predictive.location))])

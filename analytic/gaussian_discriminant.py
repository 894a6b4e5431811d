"""The Gaussian discriminant in closed form.

    class_p ~ Dirichlet(1),   (mu[k], cov[k]) ~ NormalInverseWishart
    y ~ Categorical(class_p),   x | y ~ Normal(mu[y], cov[y])

The classes are the groups of `analytic.gaussian`, and `analytic.supervised` joins that update to the one of
class_p. Integrating mu and cov out makes a new row of class k Student-t, so by Bayes' rule

    P(y = k | x, data)  is proportional to  E[class_p[k] | data] * StudentT_k(x).

With a tied covariance and many rows the log-odds become linear in x, as logistic regression assumes.
"""

import numpy as np

from bayeszoo.analytic.gaussian import Predictive
from bayeszoo.core.records import Array


def log_densities(predictive: Predictive, X: Array) -> Array:
    """ln p(x | class, data), (K, n), for rows (n, D)."""
    return np.array([predictive.logpdf(X, k) for k in range(len(predictive.location))])

"""Sufficient statistics and the conjugate prior of Gaussian rows in G groups and D columns.

    cov ~ InverseWishart(nu, scale),   mu[g] | cov ~ Normal(mean[g], cov / kappa[g]),   x ~ Normal(mu[g], cov)

Every covariance structure is a set of independent inverse-Wishart blocks, so each formula is written once:

    structure    scale, as users see it    as blocks
    full         (G, D, D)                 (G, 1, D, D)
    tied         (D, D)                    (1, 1, D, D)   shared by the groups
    diag         (G, D)                    (G, D, 1, 1)
    spherical    (G,)                      (G, 1, 1, 1)   shared by the columns

A 1 x 1 inverse-Wishart is InverseGamma(nu / 2, scale / 2). A row splits into pieces of the block's width d, so
means are shaped (G, D / d, d), and blocks broadcast against them.
"""

from bayeszoo.core.gaussian.defaults import default_prior
from bayeszoo.core.gaussian.moments import Moments, statistics
from bayeszoo.core.gaussian.prior import (
    COVARIANCE_TYPES,
    GaussianPrior,
    flat_prior,
    from_blocks,
    has_correlations,
    override,
    to_blocks,
)
from bayeszoo.core.gaussian.weak import weak_prior

__all__ = [
    "COVARIANCE_TYPES",
    "GaussianPrior",
    "Moments",
    "default_prior",
    "flat_prior",
    "from_blocks",
    "has_correlations",
    "override",
    "statistics",
    "to_blocks",
    "weak_prior",
]

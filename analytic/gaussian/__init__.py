"""Gaussian rows in G groups, with unknown means and an unknown or known covariance.

    cov ~ InverseWishart(nu, scale),   mu[g] | cov ~ Normal(mean[g], cov / kappa[g]),   x ~ Normal(mu[g], cov)

For n rows with mean xbar and scatter S, the log-likelihood is
-(n / 2) ln det(2 pi cov) - tr(cov^-1 (S + n (xbar - mu)(xbar - mu)')) / 2. Completing the square in mu returns
the prior's form, with

    kappa' = kappa + n,   mean' = mean + (n / kappa') (xbar - mean),   nu' = nu + n,
    scale' = scale + S + (kappa n / kappa') (xbar - mean)(xbar - mean)'.

A block that several groups or columns share adds up their terms; `core.gaussian` describes the blocks. The
evidence is the ratio of the posterior's normalising constant to the prior's, and a new row is Student-t.
See Murphy, "Conjugate Bayesian analysis of the Gaussian distribution" (2007).
"""

from bayeszoo.analytic.gaussian.conjugate import draw, log_evidence, maximum_likelihood, mean, mode, update
from bayeszoo.analytic.gaussian.marginals import reference
from bayeszoo.analytic.gaussian.matching import matched
from bayeszoo.analytic.gaussian.predictive import Predictive, predictive

__all__ = [
    "Predictive",
    "draw",
    "log_evidence",
    "matched",
    "maximum_likelihood",
    "mean",
    "mode",
    "predictive",
    "reference",
    "update",
]

"""Partial pooling of proportions or rates: the exact posterior of the model in `core.pooling`.

Given the population's mean and spread, the groups are independent and conjugate: a group with y events and the
rest f (failures, or exposure) has the posterior Beta(a + y, b + f) or Gamma(a + y, b + f), and its value
integrates out to a Beta-binomial or a negative binomial. What is left is a density in two dimensions,

    p(mean, spread | data)  proportional to  p(mean) p(spread) prod_g P(y_g | a, b),

which `quadrature` integrates. Each group's posterior is then a mixture of conjugate ones; see `posterior`.
"""

from bayeszoo.analytic.pooling.outcomes import log_predictive, predictive
from bayeszoo.analytic.pooling.posterior import Posterior
from bayeszoo.analytic.pooling.quadrature import Population, solve

__all__ = ["Population", "Posterior", "log_predictive", "predictive", "solve"]

"""Means and covariances: x ~ Normal(mu, cov), under a normal-inverse-Wishart prior."""

from bayeszoo.estimators.gaussian.estimator import Gaussian
from bayeszoo.estimators.gaussian.options import base_prior, chosen_prior, covariance_dims, prior_in_words

__all__ = ["Gaussian", "base_prior", "chosen_prior", "covariance_dims", "prior_in_words"]

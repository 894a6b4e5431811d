"""Clusters: x ~ Normal(mu[z], cov[z]) with z ~ Categorical(weight), by EM, Gibbs or NUTS."""

from bayeszoo.estimators.mixture.estimator import GaussianMixture

__all__ = ["GaussianMixture"]

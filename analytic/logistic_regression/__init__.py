"""Logistic regression by Laplace's approximation, corrected by importance sampling.

    (level, coef) ~ Normal(mean, V), for each contrast between classes
    y | x ~ Categorical(softmax(intercept + coef @ x))

With p_i the class probabilities of row i, the log-likelihood has the gradient sum_i (y_i - p_i) x_i' and the
Hessian -sum_i (diag p_i - p_i p_i') (x) x_i x_i'. It is concave, so Newton's method finds the one mode, and a
proper prior keeps that finite even for separated classes. Laplace's approximation is the Gaussian with the
curvature at that mode (Bishop, Pattern Recognition and Machine Learning, 4.3-4.5). It misses the skew of small
or separated data, so it serves only as the first proposal of `analytic.importance`.
"""

from bayeszoo.analytic.logistic_regression.laplace import (
    Separated,
    log_likelihood,
    maximum_likelihood,
    mode,
    posterior,
)
from bayeszoo.analytic.logistic_regression.predictive import Predictive

__all__ = ["Predictive", "Separated", "log_likelihood", "maximum_likelihood", "mode", "posterior"]

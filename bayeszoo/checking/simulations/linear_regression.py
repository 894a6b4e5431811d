"""Twelve rows of two columns, sigma^2 ~ InverseGamma(3, 2), and coefficients ~ Normal(0.5, sigma^2).

With a known noise variance the coefficients' variance is 1.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayeszoo.checking.simulations import Simulation
from bayeszoo.checking.simulations.supervised import fitted, predictors, with_prior


def simulations(model: Any, rng: np.random.Generator) -> Iterator[Simulation]:
    """Endless worlds from that prior, each with its sampled fit."""
    known = model.noise_variance is not None
    prior = {"coef_mean": 0.5, "coef_variance": 1.0} | ({} if known else {"shape": 3.0, "scale": 2.0})
    prior |= {"intercept_mean": 0.5, "intercept_variance": 1.0} if model.fit_intercept else {}
    model, X = with_prior(model, prior, formula=None), predictors(rng)
    while True:
        sigma = np.sqrt(model.noise_variance if known else 2 / rng.gamma(3))
        intercept, *coef = rng.normal(0.5, 1.0 if known else sigma, 3)
        y = rng.normal(intercept * model.fit_intercept + X @ coef, sigma)
        yield fitted(model, X, y, {"intercept": intercept, "coef": coef, "sigma": sigma}, rng)

"""Twelve rows of two columns and coefficients ~ Normal(0, 1), once with two classes and once with three.

Rows that lack a class are drawn again with new coefficients. Choosing by the data leaves the ranks uniform.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayeszoo.checking.simulations import Simulation
from bayeszoo.checking.simulations.supervised import fitted, predictors, with_prior


def simulations(model: Any, rng: np.random.Generator) -> Iterator[Simulation]:
    """Endless worlds from that prior, each with its sampled fit."""
    prior = {"coef_variance": 1.0} | ({"intercept_variance": 1.0} if model.fit_intercept else {})
    model, X = with_prior(model, prior, formula=None), predictors(rng)

    def world(classes: int) -> Simulation:
        while True:
            theta = rng.normal(size=(classes, 3))
            theta -= theta.mean(axis=0) if classes > 2 else theta * [[1], [0]]
            logits = theta[:, 0] * model.fit_intercept + X.to_numpy() @ theta[:, 1:].T
            y = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
            if len(set(y)) == classes:
                own = theta if classes > 2 else theta[1]
                return fitted(model, X, y, {"intercept": own[..., 0], "coef": own[..., 1:]}, rng)

    while True:
        two, three = world(2), world(3)
        names = two.names + [f"{name}, of three classes" for name in three.names]
        yield Simulation(names, np.hstack([two.truth, three.truth]), np.hstack([two.draws, three.draws]))

"""Twelve rows of two classes and two columns, with cov ~ InverseWishart(5, 3 I) and mu ~ Normal(0, cov)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayeszoo.checking.simulations import Simulation
from bayeszoo.checking.simulations.supervised import GAUSSIAN_PRIOR, generated, predictors, with_prior


def simulations(model: Any, rng: np.random.Generator) -> Iterator[Simulation]:
    """Endless worlds from that prior, each with its sampled fit."""
    return generated(with_prior(model, GAUSSIAN_PRIOR, class_prior=None), predictors(rng), rng)

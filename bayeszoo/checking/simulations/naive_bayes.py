"""Twelve rows of two classes, with one column of each kind and three words.

The real column has cov ~ InverseGamma(2.5, 1.5) and mu ~ Normal(0, cov), the count a rate ~ Gamma(1, rate 0.2),
and shares the model's own concentration.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.checking.simulations import ROWS, Simulation
from bayeszoo.checking.simulations.supervised import GAUSSIAN_PRIOR, generated, with_prior


def simulations(model: Any, rng: np.random.Generator) -> Iterator[Simulation]:
    """Endless worlds from that prior, each with its sampled fit."""
    row = np.arange(ROWS)
    words = dict.fromkeys(["aa", "bb", "cc"], 1)
    # Two events in each class's six rows make the default prior's mean 10 * (2 + 1) / 6.
    X = pd.DataFrame(
        {"real": row, "binary": row % 2, "level": pd.Categorical(row % 3), "count": row < 4, **words}
    )
    kinds = {"count": "count"} | dict.fromkeys(words, "words")
    return generated(with_prior(model, GAUSSIAN_PRIOR, class_prior=None, kinds=kinds), X, rng)

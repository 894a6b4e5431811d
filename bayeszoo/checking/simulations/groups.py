"""Worlds for calibrating the conjugate models. A pooled one has six groups, from empty to large."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from bayeszoo.checking.simulations import Simulation, from_example, simulated

_SIZES = np.array([0, 1, 3, 8, 20, 60])


def _pooled(model: Any, rng: np.random.Generator) -> Iterator[Simulation]:
    """The hyperprior is the model's own. A default that follows the data is fixed as for events in half the units."""
    design = {model._size: _SIZES, "groups": np.arange(len(_SIZES))}
    base = clone(model).set_params(method="analytic").fit(_SIZES // 2, **design)
    rows = base._fitted_rows()
    while True:
        yield simulated(base, base.prior_.draw(len(_SIZES), rng, 1), rows, model.method, rng)


def simulations(model: Any, rng: np.random.Generator) -> Iterator[Simulation]:
    return (_pooled if getattr(model, "pool", False) else from_example)(model, rng)

"""Worlds for calibrating the conjugate models. A pooled one has six groups, from empty to large."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from bayeszoo.checking.simulations import Simulation, every_quantity, from_example

_SIZES = np.array([0, 1, 3, 8, 20, 60])


def _pooled(model: Any, rng: np.random.Generator) -> Iterator[Simulation]:
    """The hyperprior is the model's own. A default that follows the data is fixed as for events in half the units."""
    design = {model._size: _SIZES, "groups": np.arange(len(_SIZES))}
    base = clone(model).set_params(method="analytic").fit(_SIZES // 2, **design)
    rows = base._fitted_rows()
    while True:
        truth = base.prior_.draw(len(_SIZES), rng, 1)
        data = replace(rows, y=base._simulate(truth, rows, rng)[0].astype(float))
        tally = replace(base.tally_, statistics=base._statistics(data))
        fit = base._twin(tally_=tally, method=model.method, random_state=int(rng.integers(2**31)))
        yield Simulation.of(fit, truth, partial(every_quantity, fit, data))


def simulations(model: Any, rng: np.random.Generator) -> Iterator[Simulation]:
    return (_pooled if getattr(model, "pool", False) else from_example)(model, rng)

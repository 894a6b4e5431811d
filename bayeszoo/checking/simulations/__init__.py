"""Worlds for calibration: parameters from a fixed prior, data from those, and a sampler's fit to that data.

A concept's module here defines `simulations(model, rng)`, an endless iterator of `Simulation`. The model comes
with its sampler and run length set. A model with sufficient statistics needs no module: `from_example` serves it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from bayeszoo.core.errors import InputError
from bayeszoo.core.options import is_flat
from bayeszoo.core.records import Array, Draws
from bayeszoo.estimators.base import Estimator
from bayeszoo.estimators.rows import Encoded

#: So few rows leave the prior a large part in the posterior, so that a fault in it shows.
ROWS = 12


@dataclass(frozen=True)
class Simulation:
    """Named quantities: their true values (quantity,), and the sampler's draws of them (draw, quantity).

    The draws are in the order of the chains. The names are the same in every simulation.
    """

    names: list[str]
    truth: Array
    draws: Array

    @classmethod
    def of(cls, fit: Estimator, truth: Draws, quantities: Any) -> "Simulation":
        """`truth` has a leading axis of 1. `quantities(draws)` maps names to one value for each draw."""
        true, sampled = quantities(truth), quantities(fit._posterior_draws())
        return cls(list(true), np.concatenate(list(true.values())), np.column_stack(list(sampled.values())))


def every_quantity(fit: Any, rows: Encoded, draws: Draws) -> dict[str, Array]:
    """All of a model's quantities and the log-likelihood, for a model whose labels cannot switch."""
    layout, size = fit._layout, len(next(iter(draws.values())))
    values = layout.flat(draws, (size,))[:, layout.distinct]
    named = dict(zip(layout.quantities[layout.distinct], values.T, strict=True))
    return named | {"log-likelihood": fit._log_likelihood(draws, rows) @ rows.weight}


def require_proper(model: Any) -> None:
    """Refuse a prior that no world can be drawn from."""
    if is_flat(model):
        raise InputError("Calibration draws from the prior, so it cannot be 'flat'.")


def refitted(base: Any, rows: Encoded, **changes: Any) -> Any:
    """A model with sufficient statistics, fitted to other rows under the prior that it has."""
    return base._twin(tally_=replace(base.tally_, statistics=base._statistics(rows)), **changes)


def simulated(base: Any, truth: Draws, rows: Encoded, sampler: str, rng: np.random.Generator) -> Simulation:
    """Draw the rows' outcomes from the truth, and sample their posterior."""
    data = replace(rows, y=base._simulate(truth, rows, rng)[0].astype(rows.y.dtype))
    fit = refitted(base, data, method=sampler, random_state=int(rng.integers(2**31)))
    return Simulation.of(fit, truth, partial(every_quantity, fit, data))


def from_example(model: Any, rng: np.random.Generator) -> Iterator[Simulation]:
    """Keep the design of a few of the example's rows, and fix the prior that the model takes for the example."""
    require_proper(model)
    base = clone(model).set_params(method="analytic").fit(**model._example().arguments)
    rows = base._fitted_rows()
    rows = rows.take(rng.permutation(len(rows))[:ROWS])
    empty = refitted(base, replace(rows, weight=np.zeros(len(rows))))
    while True:
        yield simulated(base, empty._posterior_draws(1, rng), rows, model.method, rng)

"""Worlds for both samplers of networks.

Tables: they come from the model's Dirichlet prior, and give 12 rows. For Gibbs a quarter of the cells are then
hidden. The structure is the model's own, or a triangle; a node without declared states has two.

Nodes, for a model with given tables or factors: the truth is one exact draw, of which a quarter of the nodes, or
a Bayesian network's leaves, are the evidence. A field without factors gets new ones each time, on a 4 x 4 grid,
with normal logarithms of sd 0.7.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayeszoo.analytic.network.inference import simulate
from bayeszoo.checking.simulations import ROWS, Simulation, every_quantity
from bayeszoo.core.network.field import FREE
from bayeszoo.estimators.network import BayesianNetwork, MarkovRandomField, building, columns

_TRIANGLE = {"edges": "a -> b -> c, a -> c", "states": {"a": 2, "b": 3, "c": 2}}
_SIDE, _TUNE, _CHAINS = 4, 40, 2


def _tables(model: BayesianNetwork, rng: np.random.Generator) -> Iterator[Simulation]:
    if model.edges is None and model.states is None:
        model.set_params(**_TRIANGLE)
    parents = model._parents()
    declared = building.declared_states(parents, None, model.states)
    model.set_params(states=dict.fromkeys(parents, 2) | declared)
    empty = clone(model).set_params(method="analytic").fit(pd.DataFrame(columns=list(parents)))
    while True:
        truth = empty._posterior_draws(1, rng)
        frame = columns.as_frame(
            empty.network_, simulate(empty.network_.field, ROWS, rng, empty._flat(truth))
        )
        if model.method == "gibbs":
            frame = frame.astype(object).mask(rng.random(frame.shape) < 0.25)
        fit = model.set_params(random_state=int(rng.integers(2**31))).fit(frame)
        yield Simulation.of(fit, truth, partial(every_quantity, fit, fit._fitted_rows()))


def _grid(rng: np.random.Generator) -> list[Any]:
    pairs = [(k, k + 1) for k in range(_SIDE**2) if (k + 1) % _SIDE]
    pairs += [(k, k + _SIDE) for k in range(_SIDE**2 - _SIDE)]
    return [([f"x{k}" for k in pair], np.exp(rng.normal(0, 0.7, (2, 2)))) for pair in pairs]


def _nodes(model: MarkovRandomField, rng: np.random.Generator) -> Iterator[Simulation]:
    fresh = model.factors is None
    while True:
        if fresh:
            model.set_params(factors=_grid(rng))
        question, tree = model._pose(None, None, None)
        network, field = question.network, question.network.field
        if field.directed:
            truth = simulate(field, 1, rng)[0]
            seen = [len(held) == 1 < len(field.scopes[v]) for v, held in enumerate(field.factors_of)]
        else:
            with question.explaining():
                truth = tree.draw(question.evidence, question.soft, 1, rng)[0]
            seen = [v % 4 == 1 for v in range(len(truth))]
        model.set_params(random_state=int(rng.integers(2**31)))
        states = model.fit(network.decode(np.where(seen, truth, FREE)))._states().reshape(-1, len(truth))
        free = np.flatnonzero(np.logical_not(seen))
        values = np.column_stack([(both := np.vstack([truth, states]))[:, free], field.log_product(both)])
        yield Simulation(
            [*(str(network.variables[v]) for v in free), "log-likelihood"], values[0], values[1:]
        )


def simulations(model: Any, rng: np.random.Generator) -> Iterator[Simulation]:
    """Worlds for the tables of a network that has none, and for the nodes of any other."""
    model = clone(model)
    if isinstance(model, BayesianNetwork) and model.tables:
        model = model._as_field().set_params(method="gibbs")
    if model.method == "gibbs":
        model.set_params(chains=model.chains or _CHAINS, tune=_TUNE if model.tune is None else model.tune)
    return (_tables if isinstance(model, BayesianNetwork) else _nodes)(model, rng)

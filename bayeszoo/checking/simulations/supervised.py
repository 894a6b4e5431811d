"""What the worlds of the supervised models share."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayeszoo.analytic import supervised
from bayeszoo.checking.simulations import ROWS, Simulation, every_quantity, require_proper
from bayeszoo.core.trace import Trace

GAUSSIAN_PRIOR = {"mean": 0.0, "kappa": 1.0, "nu": 5.0, "scale": 3.0}


def with_prior(model: Any, prior: dict[str, Any], **options: Any) -> Any:
    """A copy of the model under a world's fixed prior."""
    require_proper(model)
    return clone(model).set_params(prior=prior, **options)


def predictors(rng: np.random.Generator) -> pd.DataFrame:
    """Two correlated columns, away from zero."""
    return pd.DataFrame(rng.multivariate_normal([1, -0.5], [[1, 0.7], [0.7, 1]], ROWS), columns=["a", "b"])


def fitted(
    model: Any, X: pd.DataFrame, y: Any, truth: dict[str, Any], rng: np.random.Generator
) -> Simulation:
    """Fit a regression to a world's rows."""
    fit = model.set_params(random_state=int(rng.integers(2**31))).fit(X, y)
    true = {name: np.asarray(truth[name])[None] for name in fit._layout.variables}
    return Simulation.of(fit, true, partial(every_quantity, fit, fit._fitted_rows()))


def generated(model: Any, X: pd.DataFrame, rng: np.random.Generator) -> Iterator[Simulation]:
    """Worlds of a generative classifier with two classes, whose columns and prior are those of a fit to X."""
    base = clone(model).set_params(method="analytic").fit(X, np.arange(len(X)) % 2)
    while True:
        truth = base._layout.shaped(supervised.reference(base.prior_).draw(rng, 1), (1,))
        world = base._twin(Trace({name: values[None] for name, values in truth.items()}), method=model.method)
        rows = base._new_rows(dict(zip("Xy", world.sample(ROWS, random_state=rng), strict=True)))
        # Which two values a binary column has belongs to the world, even if these rows show only one.
        statistics = replace(base._statistics(rows), extremes=base.tally_.statistics.extremes)
        tally, seed = replace(base.tally_, statistics=statistics), int(rng.integers(2**31))
        fit = base._twin(tally_=tally, method=model.method, random_state=seed)
        yield Simulation.of(fit, truth, partial(every_quantity, fit, rows))

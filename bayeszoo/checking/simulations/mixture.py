"""Mixtures of 12 rows in two columns, or four rows a component if that is more.

The prior is weight ~ Dirichlet(2), cov ~ InverseWishart(5, 3 I) and mu ~ Normal(0, cov / 0.5). A dict in the
model's own `prior` overrides those entries. Every quantity is free of the labels.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from bayeszoo.analytic import gaussian
from bayeszoo.checking.simulations import ROWS, Simulation
from bayeszoo.core import options
from bayeszoo.core.errors import InputError
from bayeszoo.core.matrices import log_det
from bayeszoo.core.mixture.labels import spread_out
from bayeszoo.core.records import Array, Draws
from bayeszoo.estimators.rows import Encoded

PRIOR = {"concentration": 2.0, "mean": 0.0, "kappa": 0.5, "nu": 5.0, "scale": 3.0}
_TUNE = 40


def label_free(fit: Any, rows: Encoded, draws: Draws) -> dict[str, Array]:
    weight, mu, cov = draws["weight"], draws["mu"], spread_out(fit.prior_.covariance_type, draws)
    pointwise = fit._log_likelihood(draws, rows)
    return {
        "log-likelihood": pointwise.sum(axis=1),
        "log density of the first row": pointwise[:, 0],
        "largest weight": weight.max(axis=1),
        "mixture mean": np.sum(weight * mu[..., 0], axis=1),
        "range of the means": np.ptp(mu[..., 1], axis=1),
        "sum of cov": cov.reshape(len(cov), -1).sum(axis=1),
        "mean ln det cov": (log_det(cov) if cov.ndim == 4 else np.log(cov).sum(axis=2)).mean(axis=1),
    }


def simulations(model: Any, rng: np.random.Generator) -> Iterator[Simulation]:
    if not isinstance(model.prior, dict | None):
        raise InputError(
            "Calibration draws from the prior, so prior must be None or a dict; it cannot be 'flat'."
        )
    size = options.whole("n_components", model.n_components)
    model = clone(model).set_params(
        prior=PRIOR | (model.prior or {}), tune=model.tune or (_TUNE if model.method == "gibbs" else None)
    )
    base = clone(model)
    base._prepare()
    base._ingest({"X": rng.normal(size=(max(ROWS, 4 * size), 2))})
    design = base._read(base._batch, {})
    while True:
        truth = {"weight": rng.dirichlet(np.full(size, base.prior_.concentration), 1)}
        truth |= gaussian.draw(base.prior_.components, rng, 1)
        fit = model.set_params(random_state=int(rng.integers(2**31))).fit(
            base._simulate(truth, design, rng)[0]
        )
        yield Simulation.of(fit, truth, partial(label_free, fit, fit._fitted_rows()))

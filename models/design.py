"""The coefficients of a row-by-row regression model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.core.design import CoefficientPrior
from bayeszoo.core.records import Array


def declare_coefficients(prior: CoefficientPrior, center: Array, unit: Any = 1.0) -> tuple[Any, Any]:
    """Declare `coef`, and `level` at `center` with the `intercept` that follows. `unit` multiplies prior sds."""
    root = prior.coef_root
    if len(root) < len(center):
        coef = pm.Flat("coef", dims="column")
        if len(root):
            departure = root @ (coef - prior.coef_mean)
            pm.Potential("coef_prior", pm.logp(pm.Normal.dist(0, unit), departure).sum())
    elif np.count_nonzero(root) == len(root):
        coef = pm.Normal("coef", prior.coef_mean, unit / np.diag(root), dims="column")
    else:
        lower = np.linalg.cholesky(prior.coef_variance)
        coef = pm.MvNormal("coef", prior.coef_mean, chol=unit * lower, dims="column")
    if prior.intercept_variance is None:
        return 0.0, coef
    if prior.intercept_variance == np.inf:
        level = pm.Flat("level")
    else:
        mean = prior.intercept_mean + coef @ (center - prior.center)
        level = pm.Normal("level", mean, unit * np.sqrt(prior.intercept_variance))
    pm.Deterministic("intercept", level - coef @ center)
    return level, coef


def declare_class_coefficients(prior: CoefficientPrior, center: Array, contrasts: Array) -> tuple[Any, Any]:
    """Declare `coef` (K, p) and `intercept` (K,), which sum to zero over the classes, from K - 1 contrasts."""
    rows = prior.rows(center)[:, :-1]
    shape = contrasts.shape[1], rows.shape[1]
    if prior.proper:
        parameters = pm.Normal("standard_contrasts", shape=shape) @ np.linalg.inv(rows).T
    else:
        parameters = pm.Flat("contrasts", shape=shape)
        if len(rows):
            pm.Potential("contrasts_prior", pm.logp(pm.Normal.dist(), parameters @ rows.T).sum())
    parameters = pt.dot(contrasts, parameters)
    coef = pm.Deterministic("coef", parameters[:, int(prior.intercept) :], dims=("class", "column"))
    if not prior.intercept:
        return 0.0, coef
    pm.Deterministic("intercept", parameters[:, 0] - coef @ center, dims="class")
    return parameters[:, 0], coef


def linear_predictor(X: Array, center: Array, level: Any, coef: Any) -> Any:
    """intercept + X . coef, on data named "X" that `pm.set_data` can replace."""
    return level + (pm.Data("X", X, dims=("row", "column")) - center) @ coef.T

"""Linear regression.

    sigma^2 ~ InverseGamma(shape, scale), or known
    (level, coef) | sigma ~ Normal(mean, sigma^2 V)
    y | x ~ Normal(intercept + x . coef, sigma^2)

NUTS sees the rows only through their triangular factor, in a basis where the design's columns and the prior's
are both orthogonal, so a gradient costs P operations. Each direction is sampled as w = (value - anchor) /
sigma, which removes the funnel between sigma and the directions that the data leave open.
"""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.core import design
from bayeszoo.core.design import Factor
from bayeszoo.core.errors import InputError
from bayeszoo.core.linear_regression import Prior, factorise
from bayeszoo.core.records import Array, Draws
from bayeszoo.models.design import declare_coefficients, linear_predictor
from bayeszoo.models.nuts import Target
from bayeszoo.models.rows import Rows


def _squares(w: Any, inverse_sd: Any, data: dict[str, Any], part: str) -> Any:
    """|design (anchor + sigma w) - response|^2 / sigma^2, for the data's rows or the prior's."""
    varying = pt.sum(w * (data[f"{part}_weight"] * w - 2 * inverse_sd * data[f"{part}_pull"]))
    return varying + data[f"{part}_misfit"] * inverse_sd**2


def _declare(**data: Any) -> None:
    # The priors are potentials, so that one graph serves proper and improper ones.
    log_variance = pm.Flat("log_variance")
    w = pm.Flat("w", shape=data["data_weight"].shape)
    inverse_sd = pt.exp(-log_variance / 2)
    noise = data["shape"] * log_variance + data["scale"] * inverse_sd**2
    pm.Potential("prior", data["prior_constant"] - noise - _squares(w, inverse_sd, data, "prior") / 2)
    misfit = data["count"] * log_variance + _squares(w, inverse_sd, data, "data")
    pm.Potential("likelihood", data["data_constant"] - misfit / 2)


def _declare_known(**data: Any) -> None:
    w = pm.Flat("w", shape=data["data_weight"].shape)
    pm.Potential("prior", data["prior_constant"] - _squares(w, 1.0, data, "prior") / 2)
    pm.Potential("likelihood", data["data_constant"] - _squares(w, 1.0, data, "data") / 2)


def target(prior: Prior, statistics: Factor) -> Target:
    """The model on the factor of [X, y]. Its variance is sampled as a multiple of a rough guess."""
    rows, root, dof = factorise(statistics, prior)
    known, count = prior.noise_variance is not None, statistics.count
    if not (known or prior.scale) and abs(root[-1, -1]) <= design.ROUNDING * design.norms(root[:, -1]):
        raise InputError(
            "The columns fit the response exactly, so under a flat prior the posterior of sigma is improper. "
            "Use the default prior, or give noise_variance."
        )
    basis, seen, believed = design.joint_basis(rows.data[:, :-1], rows.prior[:, :-1])
    parts = {"data": (seen, rows.data[:, -1]), "prior": (believed, rows.prior[:, -1])}
    # Each direction is anchored where the data alone put it, or the prior alone if that is the heavier.
    heavier = design.norms(seen) >= design.norms(believed)
    anchor = np.where(heavier, rows.data[:, -1] @ seen, rows.prior[:, -1] @ believed)
    residuals = {part: response - columns @ anchor for part, (columns, response) in parts.items()}
    total = sum(residual @ residual for residual in residuals.values())
    guess = prior.noise_variance or (total + 2 * prior.scale) / dof

    data: dict[str, Any] = {"data_constant": -count / 2 * np.log(2 * np.pi * guess), "prior_constant": 0.0}
    for part, (columns, _) in parts.items():
        residual = residuals[part] / np.sqrt(guess)
        data[f"{part}_weight"], data[f"{part}_pull"] = design.norms(columns) ** 2, residual @ columns
        data[f"{part}_misfit"] = residual @ residual
    if prior.proper:
        data["prior_constant"] = np.linalg.slogdet(believed)[1] - len(anchor) / 2 * np.log(2 * np.pi)
    start = {"w": (np.zeros(len(anchor)), np.ones(len(anchor)))}
    if not known:
        # The Jacobian of w leaves one factor of sigma for each direction in which the prior is flat.
        shape = prior.shape - (len(anchor) - len(believed)) / 2
        data |= {"count": count, "shape": shape, "scale": prior.scale / guess}
        start["log_variance"] = (np.zeros(()), np.sqrt(2 / np.array(max(dof, 2))))
        if prior.proper:
            data["prior_constant"] += shape * np.log(data["scale"]) - math.lgamma(shape)

    def finish(free: Draws) -> Draws:
        sigma = np.sqrt(guess * np.exp(free.get("log_variance", np.zeros(free["w"].shape[:-1]))))
        parameters = basis @ anchor + sigma[..., None] * free["w"] @ basis.T
        draws = design.split_level(parameters, rows.center, rows.offset)
        return draws if known else draws | {"sigma": sigma}

    arrays = {name: np.asarray(values, dtype=float) for name, values in data.items()}
    return Target(_declare_known if known else _declare, arrays, start, finish)


def model(prior: Prior, X: Array, y: Array, rows: Rows) -> pm.Model:
    """The row-by-row model."""
    with rows.model() as result:
        if prior.noise_variance is not None:
            sigma, unit = np.sqrt(prior.noise_variance), 1.0
        else:
            if prior.shape > 0 and prior.scale > 0:
                variance = pm.InverseGamma("variance", prior.shape, prior.scale)
            else:
                variance = pm.HalfFlat("variance")
                pm.Potential("variance_prior", -(prior.shape + 1) * pt.log(variance) - prior.scale / variance)
            sigma = unit = pm.Deterministic("sigma", pt.sqrt(variance))
        center = X.mean(axis=0) * prior.coefficients.intercept
        level, coef = declare_coefficients(prior.coefficients, center, unit)
        rows.observe(pm.Normal, "y", y, mu=linear_predictor(X, center, level, coef), sigma=sigma)
    return result

"""The same posterior for NUTS, as one small graph that serves every size and covariance structure.

Rows are whitened so that the prior's mean is 0 and its scale the identity. There a precision is W'W for a lower
triangular W, with W[i, i]^2 ~ ChiSquared(nu - d + 1 + i) and standard normals below the diagonal (Bartlett).
A structure only decides which sampled number fills each place of each component's W.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.core.errors import InputError
from bayeszoo.core.mixture.parameters import MixturePrior, covariances
from bayeszoo.core.mixture.scales import Scales, factor_of, pivots
from bayeszoo.core.mixture.sweep import Rows
from bayeszoo.core.options import require_cells
from bayeszoo.core.records import Draws
from bayeszoo.models.mixture.likelihood import LogLikelihood
from bayeszoo.models.mixture.model import require_proper
from bayeszoo.models.mixture.step import from_simplex, to_simplex
from bayeszoo.models.mixture.sweeps import find_start
from bayeszoo.models.nuts import Target


def _declare(**data: Any) -> None:
    weight = pm.Dirichlet("weight", data["concentration"])
    squares = pm.Gamma("squares", data["freedom"] / 2, 0.5)
    lower = pm.Normal("lower", data["zeros"], 1)
    shape = data["place"].shape
    mu = pm.Flat("mu", shape=(shape[0], shape[1]))
    entries = pt.concatenate([pt.sqrt(squares), lower, pt.zeros(1)])
    factor = entries[data["place"].ravel()].reshape(shape, ndim=3)
    shift = (factor * mu.ravel()[data["partner"]].reshape(shape, ndim=3)).sum(axis=2)
    pm.Potential("mu_prior", (data["sharing"] * pt.log(squares).sum() - data["kappa"] * pt.sum(shift**2)) / 2)
    likelihood = LogLikelihood()(pt.log(weight), mu, factor, data["rows"], data["frequency"])
    pm.Potential("likelihood", data["constant"] + likelihood)


def target(rows: Rows, prior: MixturePrior, scales: Scales, seed: int) -> Target:
    """The target for NUTS, in which each chain starts from its own search."""
    require_proper(prior)
    if rows.gaps is not None:
        raise InputError(
            "NUTS cannot sample a mixture with missing cells. Use method='gibbs' or method='analytic'."
        )
    hyper, (size, columns), width = prior.compiled(), prior.components.mean.shape, prior.components.width
    require_cells(rows.values.size * size, "NUTS on these rows and components", "Use method='gibbs'.")
    white = factor_of(hyper.scale if width > 1 else hyper.scale[:, 0])
    back = np.linalg.inv(white) if width > 1 else 1 / white
    # A factor without correlations holds its diagonal alone, so it multiplies entry by entry.
    times = np.matmul if width > 1 else np.multiply

    shape = (1 if hyper.tied else size, 1 if hyper.spherical else columns)
    below, left = np.tril_indices(width, -1)
    squares, lowers = shape[0] * shape[1], shape[0] * len(below)
    place = np.full((size, columns, width), squares + lowers)
    place[:, range(columns), range(width)] = np.arange(squares).reshape(shape)
    place[:, below, left] = squares + np.arange(lowers).reshape(shape[0], -1)
    cells = np.arange(size * columns).reshape(size, columns)
    total = rows.weights.sum()
    data = {
        "rows": times(rows.values - hyper.mean, white.T),
        "frequency": rows.weights,
        "concentration": hyper.concentration,
        "freedom": np.broadcast_to(hyper.nu - np.arange(width)[::-1], shape).ravel(),
        "zeros": np.zeros(lowers),
        "place": place,
        "partner": np.broadcast_to(cells[:, None] if width > 1 else cells[..., None], place.shape).flatten(),
        "sharing": np.array(size * columns / squares),
        "kappa": np.array(hyper.kappa),
        "constant": np.array(total * np.log(pivots(white)).sum()),
    }

    def initial(seed: int) -> Draws:
        weight, mean, factor = find_start(rows, hyper, scales, np.random.default_rng(seed))
        entries = np.empty(squares + lowers + 1)
        entries[place] = times(factor, back)
        return {
            "weight": from_simplex(weight),
            "squares": 2 * np.log(entries[:squares]),
            "lower": entries[squares:-1],
            "mu": times(mean - hyper.mean, white.T),
        }

    def finish(free: Draws) -> Draws:
        none = np.zeros((*free["squares"].shape[:2], 1))
        factor = np.concatenate([np.exp(free["squares"] / 2), free["lower"], none], axis=2)[:, :, place]
        return {
            "weight": to_simplex(free["weight"]),
            "mu": hyper.mean + times(free["mu"], back.T),
            "cov": covariances(prior.covariance_type, times(factor, white)),
        }

    spread = np.array((size / total) ** 0.5)
    return Target(_declare, data, {name: (at, spread) for name, at in initial(seed).items()}, finish, initial)

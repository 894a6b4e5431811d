"""The same posterior for NUTS, as one small graph that serves every size and covariance structure.

Rows are whitened so that the prior's mean is 0 and its scale the identity. There a precision is L L', with
L[i, i]^2 ~ ChiSquared(nu - i) and standard normals below the diagonal (Bartlett). A structure only decides
which sampled number fills each place of each component's L.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import softmax

from bayeszoo.core.arithmetic import LOG_ROOT_TWO_PI
from bayeszoo.core.errors import InputError
from bayeszoo.core.matrices import diagonal
from bayeszoo.core.mixture.parameters import MixturePrior, covariances
from bayeszoo.core.mixture.scales import Scales, factor_of
from bayeszoo.core.mixture.sweep import Rows
from bayeszoo.core.options import require_cells
from bayeszoo.core.records import Draws
from bayeszoo.models.mixture.model import require_proper
from bayeszoo.models.mixture.sweeps import find_start
from bayeszoo.models.nuts import Target


def _declare(**data: Any) -> None:
    weight = pm.Dirichlet("weight", data["concentration"])
    squares = pm.Gamma("squares", data["freedom"] / 2, 0.5)
    lower = pm.Normal("lower", data["zeros"], 1)
    size, columns = data["pivot"].shape
    mu = pm.Flat("mu", shape=(size, columns))
    entries = pt.concatenate([pt.sqrt(squares), lower, pt.zeros(1)])
    root = entries[data["place"]].reshape((size, columns, columns))
    level = pt.log(squares)[data["pivot"].ravel()].reshape((size, columns)).sum(axis=1) / 2
    shift = (mu[:, :, None] * root).sum(axis=1)
    pm.Potential("mu_prior", level.sum() - data["kappa"] * pt.sum(shift**2) / 2)
    white = (
        pt.dot(root.mT.reshape((-1, columns)), data["rows"]).reshape((size, columns, -1)) - shift[:, :, None]
    )
    joint = (pt.log(weight) + level)[:, None] - (white**2).sum(axis=1) / 2
    pm.Potential("likelihood", data["constant"] + pt.sum(data["frequency"] * pt.logsumexp(joint, axis=0)))


def target(rows: Rows, prior: MixturePrior, scales: Scales, seed: int) -> Target:
    """The target for NUTS, in which each chain starts from its own search."""
    require_proper(prior)
    if rows.gaps is not None:
        raise InputError(
            "NUTS cannot sample a mixture with missing cells. Use method='gibbs' or method='analytic'."
        )
    hyper, (size, columns), width = prior.compiled(), prior.components.mean.shape, prior.components.width
    require_cells(rows.values.size * size, "NUTS on these rows and components", "Use method='gibbs'.")
    white = factor_of(hyper.scale) if width > 1 else np.diag(hyper.scale[:, 0] ** -0.5)
    back = np.linalg.inv(white)

    shape = (1 if hyper.tied else size, 1 if hyper.spherical else columns)
    pivot = np.broadcast_to(np.arange(np.prod(shape)).reshape(shape), (size, columns))
    below, left = np.tril_indices(width, -1)
    squares, lowers = int(np.prod(shape)), shape[0] * len(below)
    place = np.full((size, columns, columns), squares + lowers)
    place[:, range(columns), range(columns)] = pivot
    place[:, below, left] = squares + np.arange(lowers).reshape(shape[0], -1)
    total = rows.weights.sum()
    data = {
        "rows": white @ (rows.values - hyper.mean).T,
        "frequency": rows.weights,
        "concentration": hyper.concentration,
        "freedom": np.broadcast_to(hyper.nu - np.arange(width), shape).ravel(),
        "zeros": np.zeros(lowers),
        "pivot": pivot.copy(),
        "place": place.ravel(),
        "kappa": np.array(hyper.kappa),
        "constant": np.array(total * (np.log(np.diag(white)).sum() - columns * LOG_ROOT_TWO_PI)),
    }

    def initial(seed: int) -> Draws:
        weight, mean, factor = find_start(rows, hyper, scales, np.random.default_rng(seed))[0]
        factor = (factor if width > 1 else factor * np.eye(columns)) @ back
        entries = np.empty(squares + lowers + 1)
        entries[place] = np.linalg.cholesky(factor.mT @ factor)
        return {
            "weight": np.log(weight[:-1]) - np.log(weight).mean(),
            "squares": 2 * np.log(entries[:squares]),
            "lower": entries[squares:-1],
            "mu": (mean - hyper.mean) @ white.T,
        }

    def finish(free: Draws) -> Draws:
        none = np.zeros((*free["squares"].shape[:2], 1))
        root = np.concatenate([np.exp(free["squares"] / 2), free["lower"], none], axis=2)[:, :, place]
        factor = root.mT @ white
        logits = np.concatenate([free["weight"], -free["weight"].sum(axis=2, keepdims=True)], axis=2)
        return {
            "weight": softmax(logits, axis=2),
            "mu": hyper.mean + free["mu"] @ back.T,
            "cov": covariances(prior.covariance_type, factor if width > 1 else diagonal(factor)[..., None]),
        }

    spread = np.array((size / total) ** 0.5)
    return Target(_declare, data, {name: (at, spread) for name, at in initial(seed).items()}, finish, initial)

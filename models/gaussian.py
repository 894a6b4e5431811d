"""Gaussian rows in G groups.

    cov ~ InverseWishart(nu, scale),   mu[g] | cov ~ Normal(mean[g], cov / kappa[g]),   x ~ Normal(mu[g], cov)

NUTS samples an equivalent model with no matrix operation in it, the same for every covariance structure. Each
block is whitened by a matrix W under which both the data's scatter and the prior's scale are diagonal, diag(s)
and diag(p). The whitened precision is L L' with L lower triangular, and by Bartlett's decomposition

    L[i, i]^2 ~ Gamma((nu - i) / 2, rate p[i] / 2),   L[i, j] ~ Normal(0, variance 1 / p[i]).

A mean is sampled as its offset from a fixed anchor, z = L' W^-1 (mu - anchor), which removes the funnel that
the two form when rows are few.
"""

from itertools import product
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import multigammaln

from bayeszoo.core.errors import InputError
from bayeszoo.core.gaussian import GaussianPrior, Moments, from_blocks, has_correlations
from bayeszoo.core.matrices import diagonal, is_positive_definite, log_det
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.threads import blocks, thread_map
from bayeszoo.models.nuts import Target
from bayeszoo.models.rows import Rows


def _likelihood(squares: Any, lower: Any, gap: Any, data: dict[str, Any]) -> None:
    """`gap` is the whitened distance of each mean from its rows' mean."""
    spread = data["seen"] * pt.log(squares) - data["s_diagonal"] * squares
    misfit = pt.sum(data["s_lower"] * lower**2) + pt.sum(data["count"] * gap**2)
    pm.Potential("likelihood", data["constant"] + (pt.sum(spread) - misfit) / 2)


def _declare(**data: Any) -> None:
    squares = pm.Gamma("squares", data["freedom"] / 2, data["p_diagonal"] / 2)
    lower = pm.Normal("lower", 0, data["p_lower"] ** -0.5)
    # L' W^-1 (the rows' mean - the prior's mean), as a sparse product over the entries of L.
    entries = pt.concatenate([pt.sqrt(squares), lower])
    conflict = pt.zeros_like(data["count"])[data["to"]].inc(entries[data["entry"]] * data["distance"])
    z = pm.Normal("z", -data["on_data"] * conflict, data["kappa"] ** -0.5)
    _likelihood(squares, lower, z - (1 - data["on_data"]) * conflict, data)


def _declare_flat(**data: Any) -> None:
    squares = pm.HalfFlat("squares", shape=data["freedom"].shape)
    lower = pm.Flat("lower", shape=data["s_lower"].shape)
    z = pm.Flat("z", shape=data["count"].shape)
    pm.Potential("jacobian", pt.sum((data["freedom"] / 2 - 1) * pt.log(squares)))
    _likelihood(squares, lower, z, data)


def _declare_known(**data: Any) -> None:
    z = pm.Normal("z", data["prior_mean"], data["sd"])
    pm.Potential("likelihood", data["constant"] - pt.sum(data["count"] * (z - data["mean"]) ** 2) / 2)


def _declare_known_flat(**data: Any) -> None:
    z = pm.Flat("z", shape=data["count"].shape)
    pm.Potential("likelihood", data["constant"] - pt.sum(data["count"] * (z - data["mean"]) ** 2) / 2)


def _whitening(scatter: Array, scale: Array, weight: Array) -> Array:
    """W with W^-1 scatter W^-T and W^-1 scale W^-T both diagonal, and their sum equal to `weight` times I."""
    root = np.linalg.cholesky((scatter + scale) / weight)
    inverse = np.linalg.inv(root)
    return root @ np.linalg.eigh(inverse @ scale @ inverse.mT).eigenvectors


def target(prior: GaussianPrior, data: Moments) -> Target:
    """The whitened model on the moments. It finishes with `mu` and, unless that is known, `cov`."""
    d, (seen, scatter), flat = prior.width, prior.pooled(data), not prior.is_proper
    if flat and not (
        np.all(data.count > 0)
        and (prior.known or (np.all(prior.nu + seen > d - 1) and is_positive_definite(scatter).all()))
    ):
        raise InputError(
            "Under prior='flat' this posterior is improper: a group has too few rows, or a column has no spread "
            "of its own. Use the default prior."
        )
    weight = np.maximum(seen, np.maximum(prior.nu, 1))[:, None, None]
    W = (
        np.linalg.cholesky(prior.blocks)
        if prior.known
        else _whitening(scatter, prior.blocks, weight[..., None])
    )
    inverse = np.linalg.inv(W)
    s, p = (diagonal(inverse @ matrix @ inverse.mT) for matrix in (scatter, prior.blocks))
    seen = np.broadcast_to(seen[:, None, None], s.shape)
    constant = -np.sum(seen[..., 0] * (d * np.log(2 * np.pi) + 2 * np.linalg.slogdet(W).logabsdet)) / 2

    # Each mean is anchored on its rows' mean, or on the prior's where that is the heavier of the two.
    distance = np.matvec(inverse, prior.pieces(data.mean - prior.mean))
    count, kappa = (
        np.broadcast_to(a[:, None, None], distance.shape).ravel() for a in (data.count, prior.kappa)
    )
    on_data = count >= kappa
    anchor = np.where(on_data.reshape(data.mean.shape), data.mean, prior.mean)
    start = {"z": (np.zeros(count.size), np.maximum(count, kappa) ** -0.5)}

    def means(root: Array, z: Array) -> Array:
        offset = np.matvec(root, z.reshape(z.shape[:-1] + distance.shape))
        return anchor + offset.reshape(z.shape[:-1] + anchor.shape)

    if prior.known:
        arrays = {
            "count": count,
            "mean": ~on_data * distance.ravel(),
            "constant": np.array(constant - s.sum() / 2),
        }
        if not flat:
            arrays |= {"prior_mean": on_data * -distance.ravel(), "sd": kappa**-0.5}
        declare = _declare_known_flat if flat else _declare_known
        return Target(declare, arrays, start, lambda free: {"mu": means(W, free["z"])})

    below, left = np.tril_indices(d, -1)
    place = np.full(
        W.shape, -1
    )  # Where each entry of L lies among the sampled numbers, which a zero follows.
    place[..., range(d), range(d)] = np.arange(s.size).reshape(s.shape)
    place[..., below, left] = s.size + np.arange(s[..., below].size).reshape(s[..., below].shape)
    row, column = np.tril_indices(d)
    arrays = {
        "freedom": np.broadcast_to(prior.nu[:, None, None] - np.arange(d), s.shape),
        "p_diagonal": p,
        "p_lower": p[..., below],
        "s_diagonal": s,
        "s_lower": s[..., below],
        "seen": seen,
        "count": count,
        "kappa": kappa,
        "on_data": on_data.astype(float),
        "entry": np.broadcast_to(place, (*distance.shape, d))[..., row, column],
        "to": np.arange(count.size).reshape(distance.shape)[..., column],
        "distance": distance[..., row],
    }
    spread = np.broadcast_to(weight**-0.5, s.shape)
    start["squares"] = (np.zeros(s.size), np.sqrt(2) * spread.ravel())
    start["lower"] = (np.zeros(s[..., below].size), spread[..., below].ravel())

    def finish(free: Draws) -> Draws:
        chains, draws = free["z"].shape[:2]
        mu, cov = np.empty((chains, draws, *anchor.shape)), np.empty((chains, draws, *W.shape))

        def fill(at: tuple[int, slice]) -> None:
            diagonals = np.exp(free["squares"][at] / 2)
            entries = np.hstack([diagonals, free["lower"][at], np.zeros((len(diagonals), 1))])
            L = entries.take(place, axis=1)
            root = W @ np.linalg.inv(L).mT if d > 1 else W / L
            mu[at], cov[at] = means(root, free["z"][at]), root @ root.mT

        thread_map(fill, product(range(chains), blocks(draws, 2**16 // W.size + 1)))
        return {"mu": mu, "cov": from_blocks(prior.covariance_type, cov)}

    arrays = {name: values.ravel() for name, values in arrays.items()} | {"constant": np.array(constant)}
    return Target(_declare_flat if flat else _declare, arrays, start, finish)


def declare_covariance(prior: GaussianPrior, rows: Rows) -> Any:
    """Declare `cov` in a row-by-row model, and return it."""
    structure, flat = prior.covariance_type, not prior.is_proper
    tied = structure == "tied"
    scale, nu = (
        (prior.scale, prior.nu[0]) if tied else (rows.per_group(prior.scale), rows.per_group(prior.nu))
    )
    if prior.known:
        return pt.as_tensor(scale)
    if not has_correlations(structure):
        dims = rows.dims("column") if structure == "diag" else rows.dims()
        shape = np.expand_dims(nu, -1) / 2 if structure == "diag" else nu / 2
        return pm.HalfFlat("cov", dims=dims) if flat else pm.InverseGamma("cov", shape, scale / 2, dims=dims)
    dims = ("column", "column_bis") if tied else rows.dims("column", "column_bis")
    # PyMC has no inverse-Wishart, and its Wishart needs one whole nu. The potential supplies the remaining power.
    d = prior.width
    whole = max(int(np.min(nu)), d)
    working = np.broadcast_to(np.eye(d), scale.shape) if flat else scale
    precision = pm.Wishart("precision", whole, np.linalg.inv(working), dims=dims)
    if np.any(whole != nu):
        log_size = pt.linalg.slogdet(precision)[1]
        if flat:
            rest = -(d + 1) * log_size - pm.logp(pm.Wishart.dist(whole, working), precision)
        else:
            rest = (nu - whole) / 2 * (log_size + log_det(scale) - d * np.log(2))
            rest += multigammaln(whole / 2, d) - multigammaln(nu / 2, d)
        pm.Potential("precision_prior", rest.sum())
    return pm.Deterministic("cov", pt.linalg.inv(precision), dims=dims)


def model(prior: GaussianPrior, X: Array, rows: Rows, name: str = "X") -> pm.Model:
    """The row-by-row model."""
    with rows.model() as result:
        declare_rows(prior, X, rows, name)
    return result


def declare_rows(prior: GaussianPrior, X: Array, rows: Rows, name: str = "X") -> None:
    """Declare `cov`, `mu` and the observed rows in the current model."""
    cov, dims = declare_covariance(prior, rows), rows.dims("column")
    mean, kappa = rows.per_group(prior.mean), rows.per_group(prior.kappa[:, None])
    if has_correlations(prior.covariance_type):
        root = pt.linalg.cholesky(cov)
        family, own = pm.MvNormal, {"chol": root if prior.covariance_type == "tied" else rows.pick(root)}
        spread = {"chol": root / np.sqrt(kappa[..., None])} if prior.is_proper else None
    else:
        sd = pt.sqrt(cov if prior.covariance_type == "diag" else cov[..., None])
        family, own = pm.Normal, {"sigma": rows.pick(sd)}
        spread = {"sigma": sd / np.sqrt(kappa)} if prior.is_proper else None
    mu = family("mu", mean, **spread, dims=dims) if spread else pm.Flat("mu", dims=dims)
    rows.observe(family, name, X, "column", mu=rows.pick(mu), **own)

"""The update, and what follows from it: evidence, point estimates and draws.

Estimates and draws are {"mu": (G, D), "cov": shaped like the prior's scale}, without "cov" when it is known.
"""

from dataclasses import replace

import numpy as np

from bayeszoo.core.gaussian import GaussianPrior, Moments, from_blocks
from bayeszoo.core.gaussian.prior import log_wishart_constant
from bayeszoo.core.matrices import log_det, outer
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.threads import blocks, thread_map


def _misfit(prior: GaussianPrior, data: Moments) -> Array:
    """What the data adds to the scale, as blocks."""
    weight = prior.kappa * data.count / np.maximum(prior.kappa + data.count, 1e-300)
    gap = prior.pieces(np.sqrt(weight)[:, None] * (data.mean - prior.mean))
    return prior.pooled(data)[1] + prior.pool(outer(gap))


def update(prior: GaussianPrior, data: Moments) -> GaussianPrior:
    """The posterior, in the prior's form."""
    kappa = prior.kappa + data.count
    share = np.divide(prior.kappa, kappa, out=np.ones_like(kappa), where=kappa > 0)[:, None]
    centre = np.where(share < 1, data.mean + share * (prior.mean - data.mean), prior.mean)
    located = replace(prior, mean=centre, kappa=kappa)
    if prior.known:
        return located
    return replace(located, nu=prior.nu + prior.pooled(data)[0]).with_blocks(
        prior.blocks + _misfit(prior, data)
    )


def log_evidence(prior: GaussianPrior, data: Moments) -> float:
    """The prior must be proper."""
    posterior = update(prior, data)
    means = (
        data.mean.shape[1]
        / 2
        * np.sum(np.log(prior.kappa / posterior.kappa) - data.count * np.log(2 * np.pi))
    )
    if not prior.known:
        after, before = (log_wishart_constant(family.nu, family.blocks) for family in (posterior, prior))
        return float(means + np.sum(after - before))
    misfit = np.linalg.trace(np.linalg.solve(prior.blocks, _misfit(prior, data)))
    return float(means - np.sum(prior.pooled(data)[0][:, None] * log_det(prior.blocks) + misfit) / 2)


def _estimate(family: GaussianPrior, divisor: Array) -> Draws:
    estimate = {"mu": np.where(family.kappa[:, None] > 0, family.mean, np.nan)}
    if not family.known:
        divisor = np.where(divisor > 0, divisor, np.nan)[:, None, None, None]
        estimate["cov"] = from_blocks(family.covariance_type, family.blocks / divisor)
    return estimate


def mean(posterior: GaussianPrior) -> Draws:
    """NaN for a covariance whose mean does not exist."""
    return _estimate(posterior, posterior.nu - posterior.width - 1)


def mode(posterior: GaussianPrior) -> Draws:
    """The joint mode of mu and cov."""
    return _estimate(posterior, posterior.nu + posterior.width + 1 + posterior.sharing)


def maximum_likelihood(structure: GaussianPrior, data: Moments) -> Draws:
    """Under the covariance structure of the given prior. NaN for a group without rows."""
    count, scatter = structure.pooled(data)
    return _estimate(replace(structure, mean=data.mean, kappa=data.count).with_blocks(scatter), count)


def draw(family: GaussianPrior, rng: np.random.Generator, size: int) -> Draws:
    """Independent draws, by Bartlett's decomposition, with a leading axis of `size`."""
    root, d = np.linalg.cholesky(family.blocks), family.width
    if not family.known:
        cov = rng.standard_normal((size, *root.shape))
        squares = rng.chisquare(family.nu[:, None, None] - np.arange(d), cov.shape[:-1])
    mu = rng.standard_normal((size, *family.mean.shape))

    def fill(run: slice) -> None:
        """Turn the noise into draws in place, in runs that fit the processor's cache."""
        own = root
        if not family.known:
            bartlett = np.tril(cov[run], -1)
            bartlett[..., np.arange(d), np.arange(d)] = np.sqrt(squares[run])
            own = root @ np.linalg.inv(bartlett).mT if d > 1 else root / bartlett
            cov[run] = own @ own.mT
        offset = np.matvec(own, family.pieces(mu[run])).reshape(mu[run].shape)
        mu[run] = family.mean + offset / np.sqrt(family.kappa)[:, None]

    thread_map(fill, blocks(size, 2**16 // max(root.size, 1) + 1))
    return {"mu": mu} if family.known else {"mu": mu, "cov": from_blocks(family.covariance_type, cov)}

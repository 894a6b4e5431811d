"""The normal-inverse-Wishart that fits a sampler's draws best, by maximum likelihood. It sees no data.

With P the inverse of a d x d block of cov, the family is exponential in P, P mu, mu' P mu and ln det P. So it
matches their means, all of which exist even where those of mu and cov do not:

    E[P] = nu scale^-1,   E[P mu] = E[P] mean,   E[(mu - mean)' P (mu - mean)] = D / kappa,
    ln det E[P] - E[ln det P] = the sum over i < d of ln(nu / 2) - digamma((nu - i) / 2).

A new row's density under it has far less Monte Carlo error than the average of the draws' own densities, which a
few draws dominate where columns are many, and it costs nothing for each further draw.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import elementwise
from scipy.special import digamma

from bayeszoo.core.gaussian import GaussianPrior, to_blocks
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.threads import blocks, thread_map

#: The range of nu - d + 1. Past its end, which also bounds kappa, a spread changes no prediction.
_FEWEST, _MOST = 1e-3, 1e10


def wishart_freedom(gap: Array, d: int) -> Array:
    """The nu at which ln det E[P] - E[ln det P] is `gap`, for a Wishart P of side d."""

    def gap_at(log_k: Array) -> Array:
        halves = (np.exp(log_k)[..., None] + np.arange(d)) / 2
        return np.sum(np.log(halves[..., -1:]) - digamma(halves), axis=-1)

    ends = np.log([_FEWEST, _MOST])
    found = elementwise.find_root(
        lambda log_k, gap: np.log(gap_at(log_k) / gap),
        (ends[0] - 1, ends[1] + 1),
        args=(np.clip(gap, *gap_at(ends[::-1])),),
    )
    return np.exp(found.x) + d - 1


def matched(structure: GaussianPrior, draws: Draws) -> GaussianPrior:
    """For draws (S, ...) of mu and cov. `structure` gives only the shapes and, if it is known, the covariance."""
    mu = draws["mu"].reshape(-1, *structure.mean.shape)
    cov = draws.get("cov", structure.scale).reshape(-1, *structure.scale.shape)

    def sums(run: slice) -> tuple[Array, ...]:
        spread = to_blocks(structure.covariance_type, cov if structure.known else cov[run])
        precision, offset = np.linalg.inv(spread), structure.pieces(mu[run] - mu[0])
        pull = np.matvec(precision, offset)
        terms = precision, np.linalg.slogdet(spread).logabsdet, pull, pull * offset
        return tuple(term.mean(axis=0) * len(offset) / len(mu) for term in terms)

    runs = thread_map(sums, blocks(len(mu), max(2**18 // structure.scale.size, 1)))
    precision, log_size, pull, squares = (np.sum(terms, axis=0) for terms in zip(*runs, strict=True))
    inverse = np.linalg.inv(precision)
    shift = np.matvec(inverse, pull)
    located = replace(
        structure,
        mean=mu[0] + shift.reshape(structure.mean.shape),
        kappa=1 / np.maximum((squares - pull * shift).mean(axis=(1, 2)), 1 / _MOST),
    )
    if structure.known:
        return located
    nu = wishart_freedom((np.linalg.slogdet(precision).logabsdet + log_size).mean(axis=1), structure.width)
    return replace(located, nu=nu).with_blocks(nu[:, None, None, None] * inverse)

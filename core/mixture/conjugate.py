"""The conjugate update of `analytic.gaussian`, compiled, for the inner loops of EM and Gibbs.

On a few hundred rows a whole iteration takes microseconds, less than a handful of NumPy calls. Tests hold
this update to that module's. With u = prior mean - origin, and the tally's sums n, s and S about the origin,

    mean' = origin + (s + kappa u) / (kappa + n),
    scale' = scale + S + kappa u u' - (s + kappa u)(s + kappa u)' / (kappa + n).
"""

from typing import NamedTuple

import numpy as np

from bayeszoo.core.arithmetic import invert_cholesky, kernel
from bayeszoo.core.gaussian import Moments
from bayeszoo.core.matrices import outer
from bayeszoo.core.mixture.sweep import Tally
from bayeszoo.core.records import Array


class Hyper(NamedTuple):
    """A prior that every component shares, as compiled code takes it.

    `concentration` is (K,), `mean` (D,), and `scale` is shaped like one component's factor. The joint mode
    of a covariance is scale' / (nu' + `peak`).
    """

    concentration: Array
    mean: Array
    kappa: float
    nu: float
    scale: Array
    peak: float
    tied: bool
    spherical: bool


@kernel
def update(tally: Tally, prior: Hyper) -> tuple[Array, Array, Array]:
    """Each component's mean' (K, D), nu' (K,), and the factor of scale', which is NaN where singular."""
    _, origin, count, first, second = tally
    size, columns, width = second.shape
    mean, nu, root = np.empty((size, columns)), np.zeros(size), np.zeros((size, columns, width))
    for k in range(size):
        block = 0 if prior.tied else k
        mass = max(prior.kappa + count[k], 1e-300)
        nu[block] += count[k] * (columns if prior.spherical else 1)
        for i in range(columns):
            mean[k, i] = (first[k, i] + prior.kappa * (prior.mean[i] - origin[k, i])) / mass
            for slot in range(min(i + 1, width)):
                j = slot if width > 1 else i
                pull = prior.kappa * (prior.mean[i] - origin[k, i]) * (prior.mean[j] - origin[k, j])
                added = second[k, i, slot] + pull - mass * mean[k, i] * mean[k, j]
                root[block, 0 if prior.spherical else i, slot] += added
        for i in range(columns):
            mean[k, i] += origin[k, i]

    for k in range(size):
        copy = prior.tied and k > 0
        nu[k] = nu[0] if copy else nu[k] + prior.nu
        for i in range(columns):
            for slot in range(min(i + 1, width)):
                if copy or (prior.spherical and i > 0):
                    root[k, i, slot] = root[0, i, slot] if copy else root[k, 0, 0]
                else:
                    total = root[k, i, slot] + prior.scale[i, slot]
                    root[k, i, slot] = total if width > 1 else total**-0.5
        if width > 1 and not copy:
            invert_cholesky(root[k], columns)
    return mean, nu, root


def moments(tally: Tally) -> Moments:
    """A tally as centred statistics, one group for each component."""
    shift = tally.first / np.maximum(tally.count, 1e-300)[:, None]
    if tally.second.shape[2] == 1:
        scatter = tally.second[..., 0] - shift * tally.first
    else:
        scatter = np.where(tally.second, tally.second, tally.second.mT) - tally.count[:, None, None] * outer(
            shift
        )
    return Moments(tally.count, tally.origin + shift, scatter)

"""The distribution of a new row: a Student-t for each block, or a Gaussian when the covariance is known."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, gammaln

from bayeszoo.core.gaussian import GaussianPrior
from bayeszoo.core.matrices import diagonal
from bayeszoo.core.records import Array


@dataclass(frozen=True)
class Predictive:
    """For each of G groups, B independent multivariate Student-t parts of D / B columns.

    freedom (G,) is infinite for a Gaussian. root (G, B, d, d) is the Cholesky factor of the shape matrix.
    """

    freedom: Array
    location: Array
    root: Array

    def logpdf(self, X: Array, group: int) -> Array:
        """ln density of rows (n, D) under one group."""
        k, root = self.freedom[group], self.root[group]
        columns = X.shape[1]
        size = columns // len(root)
        gap = X - self.location[group]
        white = gap @ np.linalg.inv(root[0]).T if root.shape[-1] > 1 else gap / root.ravel()
        parts = white.reshape(len(X), len(root), size)
        distance = np.einsum("nbj,nbj->nb", parts, parts)
        constant = -columns * (np.log(diagonal(root)).mean() + np.log(2 * np.pi) / 2)
        if np.isinf(k):
            return constant - distance.sum(axis=1) / 2
        constant += len(root) * (gammaln(size / 2) - betaln(k / 2, size / 2) - size / 2 * np.log(k / 2))
        return constant - (k + size) / 2 * np.log1p(distance / k).sum(axis=1)

    def draw(self, rng: np.random.Generator, size: int, group: int) -> Array:
        """New rows (size, D) of one group."""
        k, root = self.freedom[group], self.root[group]
        columns, d = self.location.shape[1], root.shape[-1]
        offset = np.matvec(root, rng.standard_normal((size, columns // d, d)))
        if np.isfinite(k):
            offset *= np.sqrt(k / rng.chisquare(k, (size, len(root), 1)))
        return self.location[group] + offset.reshape(size, columns)


def predictive(posterior: GaussianPrior) -> Predictive:
    """The posterior must be proper."""
    widening = 1 + 1 / posterior.kappa
    k = np.full_like(widening, np.inf)
    if not posterior.known:
        k[:] = posterior.nu - posterior.width + 1
        widening = widening / k
    root = np.linalg.cholesky(posterior.blocks) * np.sqrt(widening)[:, None, None, None]
    return Predictive(k, posterior.mean, root)

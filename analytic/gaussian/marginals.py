"""The distribution of each single mean, variance and covariance.

With k = nu - d + 1, a mean is Student-t with k degrees of freedom, and a variance V is InverseGamma(k / 2,
scale / 2). A covariance is V B, where the regression slope B of the one column on the other is Student-t with
k + 1 degrees of freedom and independent of V. Its CDF is therefore a one-dimensional integral.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special, stats
from scipy.optimize import elementwise

from bayeszoo.analytic.gaussian.conjugate import draw
from bayeszoo.core.gaussian import GaussianPrior, from_blocks
from bayeszoo.core.matrices import diagonal, outer
from bayeszoo.core.records import Array
from bayeszoo.core.reference import Marginals, Reference
from bayeszoo.core.threads import blocks, thread_map

# The trapezoid rule over normal scores converges geometrically; at this step its error is near 1e-5.
_SCORES = np.linspace(-5.2, 5.2, 53)
_LEVELS, _WEIGHTS = special.ndtr(_SCORES), special.softmax(-(_SCORES**2) / 2)


def _inverse_chi2_cdf(x: Array, k: Array) -> Array:
    return special.chdtrc(k, 1 / np.maximum(x, 1e-300))


def _product_cdf(x: Array, k: Array, r: Array) -> Array:
    """P(cov <= x) for flat arrays, in units where the 2 x 2 scale is [[1, r], [r, 1]]."""
    spread = np.sqrt(np.maximum(1 - r**2, 0) / (k + 1))
    freedoms, which = np.unique(k[:, None], return_inverse=True)
    freedoms, which = freedoms[:, None], which.ravel()
    result = np.empty_like(x)

    # Integrate over whichever factor is the narrower, so that the integrand is smooth.
    wide = r**2 < 0.95
    slopes = x[wide, None] * special.chdtri(freedoms, _LEVELS)[which[wide]]
    result[wide] = special.stdtr(k[wide, None] + 1, (slopes - r[wide, None]) / spread[wide, None]) @ _WEIGHTS

    narrow = ~wide & (r < 1)
    slopes = r[narrow, None] + spread[narrow, None] * special.stdtrit(freedoms + 1, _LEVELS)[which[narrow]]
    below = _inverse_chi2_cdf(x[narrow, None] / slopes, k[narrow, None])
    result[narrow] = np.where(slopes > 0, below, 1 - below) @ _WEIGHTS

    result[r >= 1] = _inverse_chi2_cdf(x[r >= 1], k[r >= 1])
    return result


def _product_ppf(q: Array, k: Array, r: Array) -> Array:
    def excess(x: Array, q: Array, k: Array, r: Array) -> Array:
        return _product_cdf(x.ravel(), k.ravel(), r.ravel()).reshape(x.shape) - q

    spread = np.sqrt((1 + r**2) / k) / k
    guess = r / k + spread * special.ndtri(q)
    bracket = elementwise.bracket_root(excess, guess - spread / 2, guess + spread / 2, args=(q, k, r)).bracket
    return elementwise.find_root(excess, bracket, args=(q, k, r), tolerances={"fatol": 1e-10}).x


class CovarianceMarginals:
    """The elements of inverse-Wishart matrices, given their scales (..., d, d) and k = nu - d + 1."""

    def __init__(self, scale: Array, k: Array) -> None:
        self.unit = outer(np.sqrt(diagonal(scale)))
        self.r = np.where(np.eye(scale.shape[-1], dtype=bool), 1.0, scale / self.unit)
        self.k = np.broadcast_to(k, scale.shape)

    def mean(self) -> Array:
        return self.unit * self.r / np.where(self.k > 2, self.k - 2, np.nan)

    def std(self) -> Array:
        m = np.where(self.k > 4, self.k - 2, np.nan)
        return self.unit * np.sqrt(((m + 2) * self.r**2 + m) / ((m + 1) * (m - 2))) / m

    def _apply(self, function: Callable[[Array, Array, Array], Array], x: Array) -> Array:
        """Evaluate where x is a number, and only once for a pair of mirrored elements with the same x."""
        x, k, r = np.broadcast_arrays(x, self.k, self.r)
        mirrored = np.tril(x == x.mT, -1)
        wanted = ~np.isnan(x) & ~mirrored
        x, k, r = x[wanted], k[wanted], r[wanted]
        result = np.full(wanted.shape, np.nan)
        if x.size:
            result[wanted] = np.concatenate(
                thread_map(lambda s: function(x[s], k[s], r[s]), blocks(x.size, 2048))
            )
        return np.where(mirrored, result.mT, result)

    def cdf(self, x: Array) -> Array:
        return self._apply(_product_cdf, x / self.unit)

    def ppf(self, q: Array) -> Array:
        return self.unit * self._apply(_product_ppf, q)


def reference(posterior: GaussianPrior) -> Reference:
    """The posterior must be proper."""
    structure = posterior.covariance_type
    k = posterior.nu[:, None] - posterior.width + 1
    variance = posterior.diagonals / posterior.kappa[:, None]
    marginals: dict[str, Marginals]
    if posterior.known:
        marginals = {"mu": stats.norm(posterior.mean, np.sqrt(variance))}
    else:
        marginals = {"mu": stats.t(k, posterior.mean, np.sqrt(variance / k))}
        k = from_blocks(structure, k[..., None, None])
        if posterior.width > 1:
            marginals["cov"] = CovarianceMarginals(posterior.scale, k)
        else:
            marginals["cov"] = stats.invgamma(k / 2, scale=posterior.scale / 2)
    return Reference(marginals, partial(draw, posterior))

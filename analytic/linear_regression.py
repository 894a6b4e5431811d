"""Linear regression in closed form.

    sigma^2 ~ InverseGamma(a0, b0), or known
    theta = (level, coef) | sigma ~ Normal(m0, sigma^2 V0)
    y | x ~ Normal(intercept + x . coef, sigma^2)

Write the prior as k extra rows, with design V0^(-1/2) and response V0^(-1/2) m0, and factorise all rows
[design | response] as Q [[R, r], [0, e]]. The exponent of the joint density is then
-(|R theta - r|^2 + e^2 + 2 b0) / (2 sigma^2), so that

    theta | sigma, data ~ Normal(R^-1 r, sigma^2 (R'R)^-1)
    sigma^2 | data ~ InverseGamma(a, b),  a = a0 + (n + k - P) / 2,  b = b0 + e^2 / 2

and any linear function of theta is Student-t with 2a degrees of freedom. A flat prior has k = 0, which
gives least squares and its standard errors. See Bishop, Pattern Recognition and Machine Learning, 3.3-3.5.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, special, stats

from bayeszoo.analytic.gaussian.matching import wishart_freedom
from bayeszoo.core import design
from bayeszoo.core.design import Factor
from bayeszoo.core.errors import InputError
from bayeszoo.core.linear_regression import Prior, factorise
from bayeszoo.core.records import Array, Draws, record
from bayeszoo.core.reference import Reference


@record("linear_regression_posterior")
class Posterior:
    """(level at `center` - offset, coef) is Student-t: `mean` (P,) plus sqrt(noise) `factor` (P, P) t.

    `noise` is b / a and `dof` is 2a; with known noise they are its variance and infinity. `log_evidence`
    is None under an improper prior, and `mode_noise` is sigma^2 at the joint mode.
    """

    mean: Array
    factor: Array
    center: Array
    offset: float
    noise: float
    dof: float
    mode_noise: float
    log_evidence: float | None

    @property
    def intercept(self) -> bool:
        """Whether the first parameter is a level."""
        return len(self.mean) > len(self.center)


def posterior(statistics: Factor, prior: Prior) -> Posterior:
    """Update the prior with the factor of [X, y]."""
    rows, root, dof = factorise(statistics, prior)
    count, size, squares = statistics.count, len(root) - 1, root[-1, -1] ** 2
    mean = linalg.solve_triangular(root[:-1, :-1], root[:-1, -1])
    # In the layout that a saved file gives back, since the layout moves the last digit of a product.
    factor = np.ascontiguousarray(linalg.solve_triangular(root[:-1, :-1], np.eye(size)))
    if prior.noise_variance is None:
        # An exact fit under a flat prior leaves no noise at all; SciPy needs a scale above zero.
        total = max(2 * prior.scale + squares, np.finfo(float).tiny * dof)
        noise, mode_noise = total / dof, total / (dof + size + 2)
    else:
        noise, mode_noise, dof = prior.noise_variance, prior.noise_variance, np.inf
    evidence = None
    if prior.proper:
        evidence = prior.coefficients.log_normaliser - np.log(np.abs(np.diag(root)[:-1])).sum()
        evidence += (size - count) / 2 * np.log(2 * np.pi)
        if prior.noise_variance is None:
            evidence += prior.shape * np.log(prior.scale) - special.gammaln(prior.shape)
            evidence += special.gammaln(dof / 2) - dof / 2 * np.log(total / 2)
        else:
            evidence += (size - count) / 2 * np.log(noise) - squares / (2 * noise)
        evidence = float(evidence)
    return Posterior(mean, factor, rows.center, rows.offset, float(noise), dof, float(mode_noise), evidence)


def matched(draws: Draws, center: Array, noise_variance: float | None) -> Posterior:
    """The member of the posterior's family that fits draws (S, ...) best, to predict as quickly from them."""
    parameters, offset = draws["coef"], 0.0
    if "intercept" in draws:
        level = draws["intercept"] + parameters @ center
        offset = float(level.mean())
        parameters = np.column_stack([level - offset, parameters])
    variance = draws["sigma"] ** 2 if noise_variance is None else np.full(len(parameters), noise_variance)
    mean, noise = np.average(parameters, axis=0, weights=1 / variance), float(1 / np.mean(1 / variance))
    factor = design.triangle((parameters - mean) / np.sqrt(len(variance) * variance)[:, None]).T
    dof = np.inf if noise_variance is not None else wishart_freedom(np.mean(np.log(variance / noise)), 1)
    return Posterior(mean, factor, center, offset, noise, float(dof), np.nan, None)


@dataclass(frozen=True)
class NoiseSd:
    """The distribution of sigma when sigma^2 ~ InverseGamma(dof / 2, dof * noise / 2)."""

    dof: float
    noise: float

    def _variance(self) -> Any:
        return stats.invgamma(self.dof / 2, scale=self.dof * self.noise / 2)

    def mean(self) -> float:
        if self.dof <= 1:
            return np.inf
        return float(np.sqrt(self.dof * self.noise / 2) / special.poch((self.dof - 1) / 2, 0.5))

    def std(self) -> float:
        if self.dof <= 2:
            return np.inf
        # The difference of the two moments cancels as dof grows, where its expansion is already exact.
        if self.dof > 1e5:
            return float(np.sqrt(self.noise / (2 * self.dof) * (1 + 15 / (4 * self.dof))))
        return float(np.sqrt(max(self._variance().mean() - self.mean() ** 2, 0.0)))

    def cdf(self, x: Array) -> Array:
        return self._variance().cdf(np.maximum(x, 0) ** 2)

    def pdf(self, x: Array) -> Array:
        return 2 * np.maximum(x, 0) * self._variance().pdf(np.square(x))

    def ppf(self, q: Array) -> Array:
        return np.sqrt(self._variance().ppf(q))


def student(dof: float, location: Array | float, scale: Array | float) -> Any:
    """A frozen Student-t, which is normal when the noise is known."""
    return stats.norm(location, scale) if dof == np.inf else stats.t(dof, location, scale)


def location(fit: Posterior) -> Draws:
    """The centre of `intercept` and `coef`: their mean, median and mode."""
    return design.split_level(fit.mean, fit.center, fit.offset)


def _factors(fit: Posterior) -> Draws:
    return design.split_level(np.sqrt(fit.noise) * fit.factor.T, fit.center)


def marginals(fit: Posterior) -> dict[str, Any]:
    """The marginal distributions of `intercept`, `coef` (p,) and, unless it is known, `sigma`."""
    centres, factors = location(fit), _factors(fit)
    found = {name: student(fit.dof, centres[name], design.norms(factors[name])) for name in centres}
    return found if fit.dof == np.inf else found | {"sigma": NoiseSd(fit.dof, fit.noise)}


def reference(fit: Posterior) -> Reference:
    """The marginals and exact draws, for summaries and the check."""
    return Reference(marginals(fit), lambda rng, size: draw(fit, size, rng))


def joint(fit: Posterior) -> Any:
    """The frozen multivariate Student-t, or normal, of the intercept followed by the coefficients."""
    centre, factor = np.hstack(list(location(fit).values())), np.column_stack(list(_factors(fit).values()))
    if fit.dof == np.inf:
        root = design.triangle(factor)
        lower = root.T * np.sign(np.diag(root))
        return stats.multivariate_normal(centre, stats.Covariance.from_cholesky(lower))
    return stats.multivariate_t(centre, factor.T @ factor, df=fit.dof, allow_singular=True)


def draw(fit: Posterior, size: int, rng: np.random.Generator) -> Draws:
    """Independent draws of `intercept` (size,), `coef` (size, p) and, unless it is known, `sigma` (size,)."""
    known = fit.dof == np.inf
    sigma = np.sqrt(fit.noise * (np.ones(size) if known else fit.dof / rng.chisquare(fit.dof, size)))
    parameters = fit.mean + sigma[:, None] * rng.standard_normal((size, len(fit.mean))) @ fit.factor.T
    draws = design.split_level(parameters, fit.center, fit.offset)
    return draws if known else draws | {"sigma": sigma}


def mode(fit: Posterior) -> Draws:
    """The joint mode in the coefficients and the noise variance."""
    return location(fit) | ({} if fit.dof == np.inf else {"sigma": np.sqrt(np.array(fit.mode_noise))})


def maximum_likelihood(statistics: Factor, prior: Prior) -> Draws:
    """Least squares, with sigma^2 = squares / n. Coefficients that the data leave open make all NaN."""
    columns, intercept = len(statistics.mean) - 1, prior.coefficients.intercept
    flat = Prior(design.CoefficientPrior.flat(columns, intercept), noise_variance=1.0)
    try:
        rows, root, _ = factorise(statistics, flat)
        solution = linalg.solve_triangular(root[:-1, :-1], root[:-1, -1])
        found = design.split_level(solution, rows.center, rows.offset)
        sigma = abs(root[-1, -1]) / np.sqrt(statistics.count)
    except design.Undetermined:
        found, sigma = design.split_level(np.full(columns + intercept, np.nan), np.zeros(columns)), np.nan
    return found if prior.noise_variance is not None else found | {"sigma": np.array(sigma)}


def expected(fit: Posterior, X: Array) -> Array:
    """The centre (n,) of the predictive distribution."""
    found = location(fit)
    return X @ found["coef"] + found.get("intercept", 0.0)


def leverage(fit: Posterior, X: Array) -> Array:
    """The variance (n,) of the regression line at each row, over the noise variance."""
    whitened = design.centred(X, fit.center, fit.intercept) @ fit.factor
    return np.einsum("ij,ij->i", whitened, whitened)


def leave_one_out(fit: Posterior, X: Array, y: Array) -> Array:
    """ln p(y_i | all other rows) (n,) for rows that the fit has seen, under the same prior.

    Taking out a row of leverage h and residual e moves its residual to e / (1 - h), and takes
    e^2 / (1 - h) from the sum of squares.
    """
    rest, residual = 1 - leverage(fit, X), y - expected(fit, X)
    if fit.dof <= 1 or (rest < 1e-13).any():
        raise InputError("Without one of its rows this fit is undetermined. Use the default prior.")
    noise = fit.noise
    if fit.dof < np.inf:
        noise = (fit.dof * fit.noise - residual**2 / rest) / (fit.dof - 1)
    return student(fit.dof - 1, residual / rest, np.sqrt(noise / rest)).logpdf(0.0)

"""A weak prior, scaled from the statistics."""

from dataclasses import replace

import numpy as np

from bayeszoo.core.gaussian.moments import Moments
from bayeszoo.core.gaussian.prior import GaussianPrior, flat_prior, has_correlations, with_scale
from bayeszoo.core.matrices import diagonal, outer
from bayeszoo.core.records import Array

_RIDGE, ROUNDING = 1e-10, 1e-13


def with_whole_counts(moments: Moments) -> Moments:
    """Fractional weights can add up to a whole number but for rounding, which must not decide if rows are enough."""
    whole = np.round(moments.count)
    return replace(moments, count=np.where(np.isclose(moments.count, whole, 1e-10, 0), whole, moments.count))


def inflation(correlation: Array, varies: Array) -> Array:
    """Each column's variance over what the other columns leave of it, (H, D).

    An exact dependence, as among a full set of indicators, says nothing of the noise and is left out. The
    pseudo-inverse does that without favouring any order of the columns.
    """
    factors = diagonal(np.linalg.inv(correlation + _RIDGE * np.eye(varies.shape[1]))).copy()
    for h in np.flatnonzero((factors * varies).sum(axis=1) > 0.5 / _RIDGE):
        sizes, directions = np.linalg.eigh(correlation[h])
        real = sizes > ROUNDING * sizes[-1]
        factors[h] = np.maximum(directions[:, real] ** 2 @ (1 / (sizes[real] + _RIDGE)), 1.0)
    return factors


def _noise(scatter: Array, freedom: Array) -> Array:
    """Each column's variance (H, D), from scatters with `freedom` (H,) degrees of freedom; 0 if unknown.

    Given matrices, and rows enough, it is the variance left after regressing the column on the others.
    """
    squares = diagonal(scatter) if scatter.ndim == 3 else scatter
    variance = squares / np.maximum(freedom, 1)[:, None]
    if scatter.ndim == 2:
        return variance
    spare = freedom - squares.shape[1] + 1
    enough = spare >= 2
    correlation = scatter[enough] / outer(np.sqrt(np.where(squares > 0, squares, 1.0)[enough]))
    variance[enough] = squares[enough] / inflation(correlation, squares[enough] > 0) / spare[enough, None]
    return variance


def weak_prior(moments: Moments, covariance_type: str, variance: object = None) -> GaussianPrior:
    """A weak prior in the data's own units, given the known `variance` if there is one.

    nu = d + 2 makes `scale` the prior mean of cov, with the weight of one row. The scale is diagonal and
    follows the noise: each column's variance within groups, given the other columns where the structure has
    correlations. A group's own noise outweighs the pooled noise once it has a few rows. A column without
    spread within groups takes its overall variance, else (1e-3 of its value) squared, else 1.
    The means are centred on the overall mean, with a hundredth of a row's weight, less for a distant group.
    """
    moments = with_whole_counts(moments)
    groups, columns = moments.mean.shape
    rows = max(moments.count.sum(), 1e-300)
    first = moments.mean[np.argmax(moments.count)] if groups else np.zeros(columns)
    centre = first + moments.count @ (moments.mean - first) / rows
    gaps = (moments.mean - centre) ** 2
    overall = (moments.squares.sum(axis=0) + moments.count @ gaps) / rows
    fallback = np.where(overall > 0, overall, np.where(centre != 0, (1e-3 * centre) ** 2, 1.0))

    freedom = np.maximum(moments.count - 1, 0)
    scatter = moments.scatter if has_correlations(covariance_type) else moments.squares
    if covariance_type == "spherical":
        scatter, fallback = scatter.mean(axis=1, keepdims=True), fallback.mean(keepdims=True)
    noise = _noise(scatter.sum(axis=0, keepdims=True), freedom.sum(keepdims=True))
    noise = np.where(noise > 0, noise, fallback)
    if covariance_type != "tied":
        own = _noise(scatter, freedom)
        noise = noise * np.where(own > 0, own / noise, 1.0) ** (freedom / (freedom + 2))[:, None]

    prior = flat_prior(covariance_type, groups, columns)
    prior = prior.with_blocks(prior.pieces(noise)[..., None] * np.eye(prior.width))
    if variance is not None:
        prior = replace(with_scale(prior, variance, "variance"), known=True)
        noise = prior.diagonals
    distance = (np.where(moments.count[:, None] > 0, gaps, overall) / noise).mean(axis=1)
    return replace(
        prior,
        mean=np.tile(centre, (groups, 1)),
        kappa=0.01 / (1 + distance),
        nu=np.full_like(prior.nu, prior.width + 2),
    )

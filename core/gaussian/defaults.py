"""The default prior: the weak one, with imagined rows that keep a small sample from overconfidence.

Two things go wrong under the weak prior. Its degrees of freedom outnumber the one row in its scale, so predictive
intervals are too narrow. And with about as many rows as columns, a scatter matrix is thin in some directions by
chance alone, which it believes. Rows with the data's own spread mend the first, and uncorrelated rows the second.
"""

from dataclasses import replace

import numpy as np
from scipy.special import betaincinv, gammaln

from bayeszoo.core.gaussian.moments import Moments
from bayeszoo.core.gaussian.prior import GaussianPrior, log_wishart_constant
from bayeszoo.core.gaussian.weak import ROUNDING, inflation, weak_prior, with_whole_counts
from bayeszoo.core.matrices import diagonal, outer
from bayeszoo.core.records import Array

#: How often chance alone may pass for a dependence among the columns.
_CHANCE = 0.01
#: The rows that the weak prior's degrees of freedom have room for, beyond the one in its scale.
_ROOM = 3


def _freedom(prior: GaussianPrior, moments: Moments) -> Array:
    """The degrees of freedom of each block's scatter, shaped like nu."""
    return prior.pooled(replace(moments, count=np.maximum(moments.count - 1, 0)))[0]


def _allowance(freedom: Array) -> Array:
    """A variance from f degrees of freedom, times 1 + 2 / f, gives a normal 90% interval the width of Student's.

    Other groups lend up to two degrees, as they do in the weak prior.
    """
    return 1 + 2 / np.maximum(np.minimum(freedom + 2, freedom.sum()), 1)


def _filled(prior: GaussianPrior, moments: Moments) -> GaussianPrior:
    """Add the data's own covariance until the scale has a row for each of the predictive's degrees of freedom."""
    (seen, scatter), freedom = prior.pooled(moments), _freedom(prior, moments)
    wanted = ((prior.nu - prior.width + 1 + seen - freedom) * _allowance(freedom))[:, None, None]
    own = scatter / np.maximum(freedom, 1)[:, None, None, None]
    if prior.width == 1:  # A variance from very few rows leans on the other groups'.
        own = prior.blocks * (own / prior.blocks) ** (freedom / (freedom + 2))[:, None, None, None]
        return prior.with_blocks(prior.blocks + (wanted[..., None] - 1) * own)
    with np.errstate(divide="ignore", over="ignore"):
        held = np.maximum(diagonal(prior.blocks) / diagonal(own), 1)
    return prior.with_blocks(prior.blocks + outer(np.sqrt(np.maximum(wanted - held, 0))) * own)


def _unexplained(scatter: Array, freedom: Array) -> Array:
    """The share (H, D) of each column's variance that the others may leave: 1 unless they explain more than chance.

    Under independence, the share that a regression leaves is Beta distributed. One on the best single partner needs
    few rows, and one on all columns more rows than columns. An exact dependence is ignored, as in the weak prior.
    """
    d, varies, f = scatter.shape[-1], diagonal(scatter) > 0, freedom[:, None]
    correlation = scatter / outer(np.sqrt(np.where(varies, diagonal(scatter), 1.0)))
    left = 1 - correlation**2
    left = np.where(left > ROUNDING, left, 1.0).min(axis=-1)
    with np.errstate(all="ignore"):  # Too few rows give NaN, which fmin passes over.
        bound = left / betaincinv((f - 1) / 2, 0.5, 2 * _CHANCE / (d * (d - 1)))
        # The square falls to the share itself once a partner is far beyond chance.
        share, enough = np.fmin(np.maximum(bound**2, left), 1), freedom >= d
        by_chance = betaincinv((f[enough] - d + 1) / 2, (d - 1) / 2, _CHANCE / d)
        share[enough] = np.fmin(share[enough], 1 / inflation(correlation[enough], varies[enough]) / by_chance)
    return np.where(varies, share, 1)


def _thinned(scatter: Array, freedom: Array, noise: Array) -> Array:
    """The noise (H, D) as matrices, less what would fill a direction of the scatter that is too thin for chance.

    Where one column is nearly the sum of many, the noise of each would add up there. By chance, a Wishart's least
    eigenvalue is below x^2 / f with a probability under x^s / s!, where s = f - D + 1 must be 1 or more.
    """
    unit, f = outer(np.sqrt(noise)), freedom[:, None]
    sizes, directions = np.linalg.eigh(scatter / f[..., None] / unit)
    spare = f - noise.shape[1] + 1
    least = np.exp(2 / spare * (np.log(_CHANCE) + gammaln(spare + 1))) / f**2
    kept = np.where(
        sizes > ROUNDING * sizes[:, -1:], np.minimum(np.maximum((sizes / least) ** 2, sizes), 1), 1
    )
    return unit * ((directions * kept[:, None]) @ directions.mT)


def _shrinking(weak: GaussianPrior, moments: Moments, varies: Array, for_classes: bool) -> GaussianPrior:
    """For a structure with correlations. Only the columns that vary, given by position, have a say."""
    (seen, scatter), freedom, d = weak.pooled(moments), _freedom(weak, moments), len(varies)
    scatter = scatter[..., varies[:, None], varies]

    def evidence(prior: GaussianPrior, joint: bool = True, count: Array = seen) -> Array:
        """Of each block or of its columns one by one, without the terms that all these priors share."""
        nu, scale, added = prior.nu - prior.width + d, prior.blocks[..., varies[:, None], varies], scatter
        if not joint:
            nu, scale, added = nu - d + 1, *(diagonal(a)[:, 0, :, None, None] for a in (scale, added))
        return log_wishart_constant(nu + count, scale + added) - log_wishart_constant(nu, scale)

    def uncorrelated(variances: Array) -> GaussianPrior:
        return weak.with_blocks(variances[:, None, :, None] * np.eye(weak.width))

    variances = weak_prior(moments, "diag").scale
    if weak.covariance_type == "tied":
        variances = np.average(variances, 0, np.maximum(moments.count - 1, 1e-9), keepdims=True)
    noise, share = variances.copy(), _unexplained(scatter[:, 0], freedom)
    if for_classes:
        # A small class with a constant column is apt to have nearly constant ones, which pair up by chance far more
        # often than normal ones do. There, all classes together must show the dependence too.
        sparse = (freedom < d) & ~diagonal(scatter[:, 0]).all(axis=1)
        pooled = _unexplained(scatter.sum(axis=0), freedom.sum(keepdims=True))
        share[sparse] = np.maximum(share[sparse], pooled)
    noise[:, varies] *= share

    target, enough = uncorrelated(noise).blocks, np.flatnonzero(freedom >= d)
    target[:, 0][np.ix_(enough, varies, varies)] = _thinned(
        scatter[enough, 0], freedom[enough], noise[np.ix_(enough, varies)]
    )
    single = uncorrelated(np.minimum(weak.diagonals, noise)).blocks

    def with_rows(rows: Array) -> GaussianPrior:
        each = rows[:, None, None, None]
        return replace(weak, nu=weak.nu + np.maximum(rows - 1, 0)).with_blocks(
            np.where(each > 1, each * target, single)
        )

    # Uncorrelated rows also narrow the variances' posterior, so they stay well below the real ones in number. The odds
    # of classes gain from more of them, and from more than the evidence asks. Either way a large sample has none.
    needed = 2 * d**2 / np.maximum(seen, 1)
    most = 10 * np.minimum(needed, d) if for_classes else np.minimum(needed, seen / 2 + _ROOM)
    choices = most / 2.0 ** np.arange(np.ceil(np.log2(max(most.max(), 1))) + 1)[:, None]
    rows = max(choices, key=lambda rows: evidence(with_rows(rows)).sum())
    rows = np.minimum(3 * rows, most) if for_classes else rows
    best = with_rows(rows)
    roomy = replace(best, nu=np.maximum(best.nu - _ROOM, weak.nu))
    prior = _filled(
        roomy.with_blocks(best.blocks * np.where(rows > 1, _allowance(freedom), 1)[:, None, None, None]),
        moments,
    )

    # A prior that is fitted to the data gains evidence by that alone, and would rank "full" first for independent
    # columns. A vaguer prior on the means costs evidence and moves no estimate, so it takes that gain back. What
    # remains is the evidence of "diag", times the Bayes factor for correlation under a prior that has none.
    # That factor counts degrees of freedom: the row spent on a mean would pass for one that lies exactly on it.
    plain = uncorrelated(variances)
    factor = np.maximum(*(evidence(p, True, freedom) - evidence(p, False, freedom) for p in (best, plain)))
    gain = evidence(prior) - evidence(_filled(plain, moments), joint=False) - factor
    return replace(
        prior, kappa=prior.kappa * np.exp(-np.clip(2 * gain / (weak.width * weak.sharing), 0, 100))
    )


def default_prior(
    moments: Moments, covariance_type: str, variance: object = None, for_classes: bool = False
) -> GaussianPrior:
    """`weak_prior` with imagined rows. `for_classes` allows many more uncorrelated ones, which suits a classifier."""
    moments = with_whole_counts(moments)
    weak, varies = weak_prior(moments, covariance_type, variance), np.flatnonzero(moments.squares.any(axis=0))
    if weak.known:
        return weak
    if weak.width == 1 or len(varies) < 2:
        return _filled(weak, moments)
    return _shrinking(weak, moments, varies, for_classes)

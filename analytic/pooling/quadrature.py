"""Integrate over the population's location and spread, wherever their posterior lies and whatever its shape.

The spread is unit * sinh(level). The density is even in it, so the midpoint rule over levels converges
geometrically even when the posterior piles up at 0. The location's width changes with the spread, by orders of
magnitude when groups are few and large, so each level gets a grid of its own around its own mode.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import logsumexp, ndtri, softmax

from bayeszoo.analytic.pooling.likelihood import log_joint
from bayeszoo.core import progress
from bayeszoo.core.pooling import Guide, Hyperprior, Totals
from bayeszoo.core.records import Array, record

#: Quantiles are kept at these normal scores.
SCORES = np.linspace(-7, 7, 561)
#: A grid ends where the log density has fallen this far.
_DROP = 28.0
_LEVEL_STEP, _BEND = 0.125, 3.0

type _Density = Callable[[Array, Array], Array]


@record("pooling.population")
class Population:
    """The posterior of the population's spread, unit * sinh(level), and of its location.

    levels, weights: (R,) nodes and their probabilities. level_quantiles: at SCORES.
    location_quantiles: (R, SCORES), given each level.
    """

    unit: float
    levels: Array
    weights: Array
    level_quantiles: Array
    location_quantiles: Array
    log_evidence: float


def _ridge(density: _Density, guide: Guide, spread: Array) -> tuple[Array, Array, Array]:
    """The location's rough mode, width and log mass at each spread, by Newton's method on differences."""
    odds, variance = guide.odds(spread)
    mode, width, peak = np.log(odds), np.sqrt(variance), np.empty(len(spread))
    active = np.arange(len(spread))
    for _ in range(60):
        h = width[active]
        points = mode[active] + np.outer([-1, 0, 1], h)
        left, middle, right = density(points.ravel(), np.tile(spread[active], 3)).reshape(3, -1)
        slope, bend = (right - left) / 2, np.maximum(2 * middle - left - right, 1e-9)
        step = np.clip(slope / bend, -2 / h, 2 / h)
        mode[active] += step * h
        width[active] = np.minimum(h * np.clip(bend**-0.5, 0.1, 3), 1)
        peak[active] = middle + step * (slope - bend * step / 2)
        active = active[(np.abs(step) > 1) | (np.abs(np.log(width[active] / h)) > 0.4)]
        if not len(active):
            break
    return mode, width, peak + np.log(width)


def _quantiles(x: Array, log_density: Array, fine: Array) -> Array:
    """Quantiles at SCORES of a smooth density known at x, which is integrated over the points `fine`."""
    log_density = log_density - log_density.max()
    # A spline would ring beside a cliff, so it stops at the cliff's edge.
    first, last = np.flatnonzero(log_density > -2.5 * _DROP)[[0, -1]]
    fine = fine[((fine >= x[first]) | (first == 0)) & ((fine <= x[last]) | (last == len(x) - 1))]
    curve = make_interp_spline(x[first : last + 1], log_density[first : last + 1], min(5, last - first))
    ends, middles = np.exp(curve(fine)), np.exp(curve((fine[1:] + fine[:-1]) / 2))
    cells = np.diff(fine) * (ends[1:] + 4 * middles + ends[:-1])
    below, above = np.r_[0, cells.cumsum()], np.r_[cells[::-1].cumsum()[::-1], 0]
    scores = np.sign(above - below) * ndtri(np.maximum(np.minimum(below, above) / below[-1], 1e-300))
    return np.interp(SCORES, scores, fine)


def _across(density: _Density, spread: float, mode: float, width: float) -> tuple[float, Array]:
    """The log mass at one spread, and the location's quantiles there."""
    # The likelihood bends on a scale of 1, which a wide posterior must resolve too.
    step = float(np.clip(0.06 / width, 0.15, 0.6))

    def location(knots: Array) -> Array:
        return mode + width * _BEND * np.sinh(knots * step / _BEND)

    def at(knots: Array) -> Array:
        return density(location(knots), np.full(len(knots), spread))

    reach = int(np.ceil(5.2 / step))
    knots = np.arange(-reach, reach + 1)
    values = at(knots)
    while values[0] > values.max() - _DROP and -knots[0] * step < 60:
        more = knots[0] - np.arange(reach, 0, -1)
        knots, values = np.r_[more, knots], np.r_[at(more), values]
    while values[-1] > values.max() - _DROP and knots[-1] * step < 60:
        more = knots[-1] + np.arange(1, reach + 1)
        knots, values = np.r_[knots, more], np.r_[values, at(more)]
    top = values.max()
    mass = np.exp(values - top) @ np.cosh(knots * step / _BEND) * width * step
    fine = location(np.arange(knots[0], knots[-1], 0.015 / step))
    return top + np.log(mass), _quantiles(location(knots), values, fine)


def _midpoints(low: float, high: float, count: int) -> Array:
    return low + (np.arange(count) + 0.5) * (high - low) / count


def _level_range(density: _Density, guide: Guide, unit: float, high: float) -> tuple[float, float]:
    """Close in on the levels that hold the posterior."""
    low, count = 0.0, 16
    for _ in range(20):
        levels, step = _midpoints(low, high, count), (high - low) / count
        mass = _ridge(density, guide, unit * np.sinh(levels))[2] + np.log(np.cosh(levels))
        first, last = np.flatnonzero(mass > mass.max() - _DROP)[[0, -1]]
        low, high = max(levels[first] - step, 0), levels[last] + step
        if last - first >= count // 2:
            break
    # A rule that starts just above 0 would lose the symmetry about it.
    return (low if low > step else 0.0), high


def solve(prior: Hyperprior, data: Totals) -> Population:
    """The cost is linear in the number of groups with distinct data."""
    density, guide = partial(log_joint, prior, data), Guide.of(prior, data)
    # Below this spread the groups are as one, and nothing changes any more.
    unit = min(float(np.sqrt(guide.odds(np.zeros(()))[1])), prior.spread_scale / 2, 0.5)
    with progress.task("Pooling the groups", 1) as update:
        low, high = _level_range(density, guide, unit, np.arcsinh((100 + 10 * prior.spread_scale) / unit))
        count = max(24, int(np.ceil((high - low) / _LEVEL_STEP)))
        levels = _midpoints(low, high, count)
        spreads, rows = unit * np.sinh(levels), []
        for spread, mode, width, _ in zip(spreads, *_ridge(density, guide, spreads), strict=True):
            rows.append(_across(density, spread, mode, width))
            update(0.5 + len(rows) / count / 2)
    masses = np.array([mass for mass, _ in rows]) + np.log(unit * np.cosh(levels) * (high - low) / count)
    fine = np.linspace(low, high, 4000)
    if low == 0:  # Quantiles near 0 are proportional to their probability.
        fine = np.r_[0, np.geomspace(1e-14, 1, 700)[:-1] * fine[20], fine[20:]]
    return Population(
        unit,
        levels,
        softmax(masses),
        _quantiles(levels, masses, fine),
        np.array([quantiles for _, quantiles in rows]),
        float(logsumexp(masses)) + prior.log_constant + data.best_log_likelihood,
    )

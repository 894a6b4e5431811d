"""The pooled posterior: the population's marginals, each group's mixture, and independent joint draws."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.interpolate import RectBivariateSpline
from scipy.special import logsumexp, ndtr, ndtri, roots_hermitenorm, softmax

from bayeszoo.analytic.decision import BETA, GAMMA, Arms
from bayeszoo.analytic.pooling.likelihood import log_marginal
from bayeszoo.analytic.pooling.quadrature import SCORES, Population
from bayeszoo.core.pooling import MEAN, SPREAD, Hyperprior, Totals
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.reference import Reference
from bayeszoo.core.threads import blocks, thread_map

_SCORE_WEIGHTS = softmax(-(SCORES**2) / 2)


@dataclass(frozen=True)
class _Marginal:
    """transform(x), where x is a mixture of parts with the given weights (R,) and quantiles (R, SCORES)."""

    weights: Array
    quantiles: Array
    transform: Callable[[Array], Array]

    def mean(self) -> Array:
        return np.asarray(self.weights @ self.transform(self.quantiles) @ _SCORE_WEIGHTS)

    def std(self) -> Array:
        return np.sqrt(self.weights @ (self.transform(self.quantiles) - self.mean()) ** 2 @ _SCORE_WEIGHTS)

    def cdf(self, x: Array) -> Array:
        scores = [np.interp(x, row, SCORES, -np.inf, np.inf) for row in self.transform(self.quantiles)]
        return np.tensordot(self.weights, ndtr(scores), 1)

    def ppf(self, q: Array) -> Array:
        points = np.sort(self.quantiles, axis=None)[:: max(len(self.weights) // 8, 1)]
        below = replace(self, transform=np.asarray).cdf(points)
        return self.transform(np.interp(ndtri(q), ndtri(below.clip(1e-15, 1 - 1e-15)), points))


def _gauss_order(sharpness: float, weight: float = 1.0) -> int:
    """The Gauss-Hermite nodes that integrate weight * Phi(sharpness * z) over a normal z to about 1e-6."""
    return max(int(np.ceil(np.log(weight / 1e-6) / np.log1p(2 / sharpness**2))), 2)


def _width(quantiles: Array) -> Array:
    """The sd of a normal distribution that reaches as far."""
    return (quantiles[..., np.searchsorted(SCORES, 4)] - quantiles[..., np.searchsorted(SCORES, -4)]) / 8


@dataclass(frozen=True)
class Posterior:
    """All that follows from a solved population. `arms` are the groups' marginals."""

    prior: Hyperprior
    data: Totals
    population: Population

    def _spread(self, level: Array) -> Array:
        return self.population.unit * np.sinh(level)

    @cached_property
    def _location(self) -> RectBivariateSpline:
        """The location as a function of the level and of its own normal score."""
        return RectBivariateSpline(self.population.levels, SCORES, self.population.location_quantiles, ky=1)

    @cached_property
    def _nodes(self) -> tuple[Array, Array]:
        """The shared prior's parameters (J, 2) at the nodes of a quadrature, and the nodes' weights.

        The more groups, the narrower the population's posterior beside theirs, and the fewer nodes it takes.
        """
        found = self.population
        levels, weights = found.levels[found.weights > 1e-11], found.weights[found.weights > 1e-11]
        # A group that lies 3 sd out moves by about 3 sd for each unit of the level.
        if (order := _gauss_order(3 * float(_width(found.level_quantiles)))) <= 10:
            scores, weights = roots_hermitenorm(order)
            levels, weights = np.interp(scores, SCORES, found.level_quantiles), weights / weights.sum()
        parts = []
        for level, weight in zip(levels, weights, strict=True):
            quantiles, spread = self._location(level, SCORES)[0], self._spread(level)
            sharpness = max(float(_width(quantiles) / min(spread, 1)), 1e-6)
            if (order := _gauss_order(sharpness, weight)) <= 12:
                scores, masses = roots_hermitenorm(order)
            else:
                step = float(np.clip(1 / sharpness, 0.1, 0.6))
                reach = int(-ndtri(1e-10 / weight) / step)
                scores = step * np.arange(-reach, reach + 1)
                masses = np.exp(-(scores**2) / 2)
            a, b = self.prior.shared(np.interp(scores, SCORES, quantiles), spread)
            parts.append(np.column_stack([a, b, weight * masses / masses.sum()]))
        nodes = np.concatenate(parts)
        return np.ascontiguousarray(nodes[:, :2]), nodes[:, 2] / nodes[:, 2].sum()

    def arms_of(self, events: Array, rest: Array) -> Arms:
        """The posteriors of groups with these totals. Totals of 0 give a new group."""
        own = np.column_stack([events, rest, np.zeros(len(rest))])
        return Arms(BETA if self.prior.bounded else GAMMA, own, *self._nodes)

    @cached_property
    def arms(self) -> Arms:
        return self.arms_of(self.data.events, self.data.rest)

    def draw(self, rng: np.random.Generator, size: int) -> Draws:
        level = np.interp(rng.standard_normal(size), SCORES, self.population.level_quantiles)
        location = self._location.ev(level, rng.standard_normal(size))
        return self.prior.complete(location, self._spread(level), self.data.events, self.data.rest, rng)

    def reference(self) -> Reference:
        found = self.population
        return Reference(
            {
                self.prior.name: self.arms,
                MEAN: _Marginal(found.weights, found.location_quantiles, self.prior.mean_at),
                SPREAD: _Marginal(np.ones(1), found.level_quantiles[None], self._spread),
            },
            self.draw,
            "the exact posterior, by quadrature over the population's mean and spread",
        )

    def log_marginal(self, seen: Array, new: Array) -> Array:
        """`likelihood.log_marginal` of new totals (N, 2) from groups that have the totals `seen`, (N, 2)."""
        shared, weight = self._nodes
        cases, inverse = np.unique(np.hstack([seen, new]), axis=0, return_inverse=True)

        def part(block: slice) -> Array:
            a, b, events, rest = cases[block].T[..., None]
            terms = log_marginal(self.prior.bounded, a + shared[:, 0], b + shared[:, 1], events, rest)
            return logsumexp(terms + np.log(weight), axis=1)

        return np.concatenate(thread_map(part, blocks(len(cases), max(50_000 // len(weight), 1))))[inverse]

"""The hierarchical model of proportions and of rates, which both twins stand on.

    population_mean m ~ Beta(a0, b0) or Gamma(a0, b0),     population_spread s ~ HalfNormal(spread_scale)

    p    ~ Beta(a = 1 / (s^2 (1 - m)), b = 1 / (s^2 m)),   successes ~ Binomial(trials, p)
    rate ~ Gamma(a = 1 / s^2, b = 1 / (s^2 m)),            count ~ Poisson(rate * exposure)

So m is the groups' mean, and s is about the sd of their log-odds or log-rates: it has no unit, and means the same
for rare events as for common ones. The `location` is the log-odds or the logarithm of m.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betaln, expit, gammaln, xlogy

from bayeszoo.core.records import Array, Draws, record
from bayeszoo.core.threads import blocks, thread_map

MEAN, SPREAD = "population_mean", "population_spread"
#: Past this location the likelihood is flat or nil, and the prior's parameters would overflow.
FARTHEST = 200.0
#: The default allows groups to differ by a factor of 20 either way, and does not rule out more.
SPREAD_SCALE = 1.5
#: The most events, or trials, in all the groups. Past it, rounding would roughen the likelihood.
MAX_TOTAL = 1e15


@record("pooling.hyperprior")
class Hyperprior:
    """`bounded` is true for proportions. `a` and `b` are the parameters of the population mean's prior."""

    bounded: bool
    a: float
    b: float
    spread_scale: float

    @property
    def name(self) -> str:
        return "p" if self.bounded else "rate"

    @property
    def log_constant(self) -> float:
        """The normalising constants of both priors."""
        mean = -betaln(self.a, self.b) if self.bounded else self.a * np.log(self.b) - gammaln(self.a)
        return float(mean + np.log(np.sqrt(2 / np.pi) / self.spread_scale))

    def mean_at(self, location: Array) -> Array:
        return expit(location) if self.bounded else np.exp(location)

    def shared(self, location: Array, spread: Array) -> tuple[Array, Array]:
        """The parameters a and b of the prior that the groups share."""
        odds = np.exp(np.clip(location, -FARTHEST, FARTHEST))
        return (1 + self.bounded * odds) / spread**2, (self.bounded + 1 / odds) / spread**2

    def location_of(self, mean: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(mean / (1 - self.bounded * mean))

    def _draw(self, a: Array, b: Array, rng: np.random.Generator) -> Array:
        return rng.beta(a, b) if self.bounded else rng.standard_gamma(a) / b

    def complete(
        self, location: Array, spread: Array, events: Array, rest: Array, rng: np.random.Generator
    ) -> Draws:
        """Add to each of the population's draws (N,) one of every group (N, G), given its totals (G,)."""
        a, b = (values[:, None] for values in self.shared(location, spread))
        values, runs = np.empty((len(a), len(events))), blocks(len(a), max(500_000 // len(events), 1))

        def fill(job: tuple[slice, np.random.Generator]) -> None:
            run, own = job
            values[run] = self._draw(a[run] + events, b[run] + rest, own)

        thread_map(fill, zip(runs, rng.spawn(len(runs)), strict=True))
        return {self.name: values, MEAN: self.mean_at(location), SPREAD: spread}

    def draw(self, groups: int, rng: np.random.Generator, size: int) -> Draws:
        """Joint draws from the prior."""
        location = self.location_of(self._draw(np.full(size, self.a), np.full(size, self.b), rng))
        spread = np.abs(rng.normal(0, self.spread_scale, size))
        return self.complete(location, spread, np.zeros(groups), np.zeros(groups), rng)


def default_mean_rate(count: Array, exposure: Array, shape: float) -> float:
    """The Gamma rate that puts the prior's mean at the highest rate seen, or at 10 events in all the exposure."""
    seen = exposure > 0
    return (
        float(shape / max(np.max(count[seen] / exposure[seen]), 10 / exposure.sum())) if seen.any() else shape
    )


def default_mean_counts(successes: Array, failures: Array) -> tuple[float, float]:
    """The Beta that does the same for the rarer outcome. It is uniform if both outcomes reach a half somewhere.

    A uniform prior would explain a few groups near one in a million by a mean of a tenth and a vast spread.
    """
    a, b = (max(default_mean_rate(count, successes + failures, 1) - 1, 1) for count in (failures, successes))
    return a, b


@dataclass(frozen=True)
class Totals:
    """Each group's successes and failures, or its count and exposure, (G,)."""

    bounded: bool
    events: Array
    rest: Array
    log_constant: float = 0.0

    @property
    def sizes(self) -> Array:
        """The trials or the exposure."""
        return self.rest + self.bounded * self.events

    @property
    def counted(self) -> float:
        """All the trials, or all the events."""
        return float(np.sum(self.sizes if self.bounded else self.events))

    @property
    def best_log_likelihood(self) -> float:
        """The log-likelihood when each group has the value that it shows."""
        sizes = np.where(self.sizes > 0, self.sizes, 1)
        others = xlogy(self.rest, self.rest / sizes) if self.bounded else -self.events
        return float(np.sum(xlogy(self.events, self.events / sizes) + others)) + self.log_constant

    @cached_property
    def distinct(self) -> tuple[Array, Array, Array]:
        """The distinct events and rests of the groups with data, and how many groups have each."""
        pairs, times = np.unique((self.events + 1j * self.rest)[self.sizes > 0], return_counts=True)
        return pairs.real.copy(), pairs.imag.copy(), times.astype(float)

    @cached_property
    def rises(self) -> tuple[Array, Array, Array]:
        """The likelihood's factors Gamma(start + steps) / Gamma(start), with equal ones gathered.

        Returns which start each has (0: a, 1: b, 2: a + b), its steps, and its power.
        """
        parts = (self.events, self.rest, self.sizes) if self.bounded else (self.events,)
        found = [np.unique(part[part > 0], return_counts=True) for part in parts]
        which = np.repeat(np.arange(len(found)), [len(steps) for steps, _ in found])
        steps, times = np.concatenate(found, axis=1)
        return which, steps, np.where(which == 2, -times, times)


@dataclass(frozen=True)
class Guide:
    """Totals over groups of similar size, from which both twins guess where to look. Nothing rests on the guess.

    `information` is what one such group would tell about the location if the spread were 0.
    """

    information: Any
    events: Any
    rest: Any
    bounded: Any

    @classmethod
    def of(cls, prior: Hyperprior, data: Totals) -> "Guide":
        # The prior counts as one more entry, which no spread discounts.
        a, b = max(prior.a, 0.5), max(prior.b, 0.5 * prior.bounded)
        mean = (data.events.sum() + a) / (data.sizes.sum() + b + prior.bounded * a)
        information = data.sizes * mean * (1 - prior.bounded * mean)
        _, kind, times = np.unique(np.frexp(information)[1], return_inverse=True, return_counts=True)
        sums = (np.bincount(kind, values) for values in (information / times[kind], data.events, data.rest))
        information, events, rest = (np.append(*pair) for pair in zip(sums, (0, a, b), strict=True))
        return cls(information, events, rest, np.array(float(prior.bounded)))

    def odds(self, spread: Any) -> tuple[Any, Any]:
        """A weighted estimate of exp(location) at each spread, and the variance of its logarithm.

        This is plain arithmetic, so it takes arrays and symbolic tensors alike.
        """
        weight = 1 / (1 + self.information * spread[..., None] ** 2)
        events, rest = (weight * self.events).sum(axis=-1), (weight * self.rest).sum(axis=-1)
        return events / rest, 1 / events + self.bounded / rest

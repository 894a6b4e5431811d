"""Correct a Gaussian approximation of a posterior by Pareto-smoothed importance sampling.

Draws from a proposal q, weighted by p / q, estimate any expectation under p, and the mean weight estimates
p's normalising constant. The proposal is a Student-t, whose tails are heavier than a log-concave posterior's,
and it is moved to the weighted moments of trial draws while that helps. The largest weights are replaced by
quantiles of a generalised Pareto fit, whose shape k-hat says whether they can be trusted (Vehtari, Simpson,
Gelman, Yao and Gabry, "Pareto smoothed importance sampling", 2024).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, optimize, special

from bayeszoo.core import progress
from bayeszoo.core.records import Array, Draws, record
from bayeszoo.core.reference import Reference

#: Above this k-hat, the estimates' own error cannot be estimated.
K_HAT_LIMIT = 0.7
_LEAST_ESS = 400
_BATCH = 4_000
_ROUNDS = 6
_FUTILE, _GOOD_ENOUGH = 0.001, 0.5


@record("importance_sample")
class Sample:
    """Draws (S, ...) by name, with weights (S,) that sum to one."""

    draws: Draws
    weight: Array
    k_hat: float
    log_normaliser: float

    @cached_property
    def mean(self) -> Draws:
        """Each variable's weighted mean."""
        return {name: WeightedMarginals(values, self.weight).mean() for name, values in self.draws.items()}

    @cached_property
    def ess(self) -> float:
        """The effective sample size of the least precise mean or variance, and at most Kish's."""
        ess, squared = 1 / (self.weight @ self.weight), self.weight**2
        for values in self.draws.values():
            gaps = values.reshape(len(values), -1)
            # The first pass gives the squared errors of the means, the second those of the variances.
            for _ in range(2):
                gaps = (gaps - self.weight @ gaps) ** 2
                gaps /= self.weight @ gaps
                ess = min(ess, 1 / (squared @ gaps).max(initial=1e-300))
        return float(ess)

    def thinned(self, size: int) -> Draws:
        """Equally weighted draws, by systematic resampling, which repeats as few as possible."""
        chosen = np.searchsorted(np.cumsum(self.weight), (np.arange(size) + 0.5) / size)
        return {name: values[chosen] for name, values in self.draws.items()}


def _share(log_weight: Array) -> float:
    """Kish's effective sample size, as a share of the draws."""
    return float(1 / np.sum(special.softmax(log_weight) ** 2) / len(log_weight))


@dataclass(frozen=True)
class _Proposal:
    """centre + root @ t, for a standard multivariate Student-t."""

    centre: Array
    root: Array

    def draw(
        self, log_density: Callable[[Array], Array], rng: np.random.Generator, size: int
    ) -> tuple[Array, Array]:
        """Standard draws (size, D) and their log weights."""
        d = len(self.centre)
        # With freedom that grows with the dimension, the heavier tails waste a bounded share of the draws.
        k = d / 2 + 4
        t = rng.standard_normal((size, d)) * np.sqrt(k / rng.chisquare(k, (size, 1)))
        constant = special.gammaln((k + d) / 2) - special.gammaln(k / 2) - d / 2 * np.log(k * np.pi)
        own = constant - np.linalg.slogdet(self.root)[1] - (k + d) / 2 * np.log1p(np.sum(t**2, axis=1) / k)
        return t, log_density(self.place(t)) - own

    def place(self, t: Array) -> Array:
        return self.centre + t @ self.root.T

    def moved(self, t: Array, log_weight: Array) -> "_Proposal":
        """Towards the weighted moments, with the weights tempered until enough draws have a say."""
        power = 1.0
        if _share(log_weight) < 0.1:
            power = optimize.brentq(lambda power: _share(power * log_weight) - 0.1, 0, 1)
        weight = special.softmax(power * log_weight)
        mean, d = weight @ t, t.shape[1]
        trust = 1 / (1 + 2 * d * (weight @ weight))
        scatter = (t - mean).T @ (weight[:, None] * (t - mean))
        root = linalg.cholesky(trust * scatter + (1 - trust) * np.eye(d), lower=True)
        return _Proposal(self.place(mean), self.root @ root)


def sample(
    log_density: Callable[[Array], Array],
    variables: Callable[[Array], Draws],
    centre: Array,
    root: Array,
    rng: np.random.Generator,
    ess: float,
    most: int,
) -> Sample:
    """Weighted draws of `variables(points)`, starting from the Gaussian with `centre` (D,) and `root` (D, D).

    `log_density` takes points (S, D). Drawing stops at an effective sample size of `ess`, or at about `most`
    draws; adapting the proposal may take as many again.
    """
    from arviz_stats.base import array_stats

    with progress.task("Importance sampling"):
        proposal = _Proposal(centre, root)
        t, log_weight = proposal.draw(log_density, rng, _BATCH)
        trial = proposal, t, log_weight
        for _ in range(min(_ROUNDS, max(most // _BATCH, 2))):
            if _share(log_weight) > _GOOD_ENOUGH:
                break
            moved = trial[0].moved(*trial[1:])
            trial = moved, *moved.draw(log_density, rng, max(most // 8, _BATCH))
            # The spread of the log weights tells proposals apart even when a few draws hold all the weight.
            if _share(trial[2]) > _share(log_weight) or trial[2].std() < log_weight.std():
                proposal, t, log_weight = trial
        # A few dominant draws make any further ones futile.
        while len(t) < most and _FUTILE < (share := _share(log_weight)) < ess / len(t):
            size = int(min(max(1.1 * ess / share - len(t), _BATCH), most - len(t)))
            t, log_weight = map(
                np.concatenate, zip((t, log_weight), proposal.draw(log_density, rng, size), strict=True)
            )
    # ArviZ expects a log-likelihood to leave out, which is minus the log weight.
    smoothed, k_hat = array_stats.psislw(-log_weight)
    log_normaliser = float(special.logsumexp(log_weight) - np.log(len(t)))
    return Sample(variables(proposal.place(t)), np.exp(smoothed), float(k_hat), log_normaliser)


class WeightedMarginals:
    """The distribution of each element of weighted draws (S, ...)."""

    def __init__(self, values: Array, weight: Array) -> None:
        self.values, self.weight = values, weight

    def mean(self) -> Array:
        return np.tensordot(self.weight, self.values, 1)

    def std(self) -> Array:
        return np.sqrt(np.tensordot(self.weight, (self.values - self.mean()) ** 2, 1))

    @cached_property
    def _curves(self) -> list[tuple[Array, Array]]:
        """Each element's sorted values, and the weight below each, counting half its own."""
        curves = []
        for values in self.values.reshape(len(self.values), -1).T:
            order = np.argsort(values)
            curves.append((values[order], np.cumsum(self.weight[order]) - self.weight[order] / 2))
        return curves

    def _interpolate(self, at: Array, inverse: bool) -> Array:
        at = np.broadcast_arrays(at, self.values[0])[0]
        columns = at.reshape(-1, len(self._curves)).T
        found = [
            np.interp(x, curve[inverse], curve[not inverse])
            for x, curve in zip(columns, self._curves, strict=True)
        ]
        return np.transpose(found).reshape(at.shape)

    def cdf(self, x: Array) -> Array:
        return self._interpolate(x, inverse=False)

    def ppf(self, q: Array) -> Array:
        return self._interpolate(q, inverse=True)


def doubts(weighted: Sample) -> tuple[str, ...]:
    """Why the sample cannot stand for the posterior, if so."""
    if weighted.k_hat <= K_HAT_LIMIT and weighted.ess >= _LEAST_ESS:
        return ()
    return (
        f"Importance sampling cannot correct the Laplace approximation here: k-hat is {weighted.k_hat:.2f} "
        f"(the limit is {K_HAT_LIMIT}) and its effective sample size {weighted.ess:,.0f} (at least {_LEAST_ESS} "
        "are needed). Rely on method='nuts', or use fewer columns or a tighter prior.",
    )


def reference(weighted: Sample) -> Reference:
    """The sample as a reference that carries its own error and k-hat."""

    def draw(rng: np.random.Generator, size: int) -> Draws:
        chosen = rng.choice(len(weighted.weight), size, p=weighted.weight)
        return {name: values[chosen] for name, values in weighted.draws.items()}

    return Reference(
        {name: WeightedMarginals(values, weighted.weight) for name, values in weighted.draws.items()},
        draw,
        f"Laplace's approximation, corrected by Pareto-smoothed importance sampling (k-hat {weighted.k_hat:.2f}, "
        f"effective sample size {weighted.ess:,.0f})",
        ess=weighted.ess,
        doubts=doubts(weighted),
    )

"""Correct a Gaussian approximation of a posterior by Pareto-smoothed importance sampling.

Draws from a proposal q, weighted by p / q, estimate any expectation under p. The proposal is a Student-t, whose
tails are heavier than a log-concave posterior's, and it is moved to the weighted moments of trial draws while
that helps. The largest weights are replaced by quantiles of a generalised Pareto fit, whose shape k-hat says
whether they can be trusted (Vehtari, Simpson, Gelman, Yao and Gabry, "Pareto smoothed importance sampling", 2024).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg, optimize, special

from bayeszoo.core import progress
from bayeszoo.core.records import Array, Draws, record
from bayeszoo.core.reference import Reference
from bayeszoo.core.threads import thread_map

#: Above this k-hat, the estimates' own error cannot be estimated.
K_HAT_LIMIT = 0.7
_LEAST_ESS = 400
_BATCH = 4_000
#: As many draws as a check takes from a reference.
_KEPT = 8_000
_LEVELS = special.ndtr(np.linspace(-4.5, 4.5, 181))
_ROUNDS = 6
# Effective shares of the draws.
_ENOUGH_SAY, _GOOD_ENOUGH = 0.1, 0.5


@record("importance.marginals")
class Marginals:
    """Each element's mean and sd, and its quantiles (..., level) at `_LEVELS`."""

    centre: Array
    spread: Array
    quantiles: Array

    def mean(self) -> Array:
        return self.centre

    def std(self) -> Array:
        return self.spread

    def _each(self, at: Array, function: Callable[[Array, Array], Array]) -> Array:
        at = np.broadcast_arrays(at, self.centre)[0]
        columns, curves = at.reshape(-1, self.centre.size).T, self.quantiles.reshape(-1, len(_LEVELS))
        return np.transpose(list(map(function, columns, curves))).reshape(at.shape)

    def cdf(self, x: Array) -> Array:
        return self._each(x, lambda at, curve: np.interp(at, curve, _LEVELS))

    def ppf(self, q: Array) -> Array:
        return self._each(q, lambda at, curve: np.interp(at, _LEVELS, curve))


@record("importance.sample")
class Sample:
    """What is kept of weighted draws: the `marginals` of them all, and `_KEPT` equally weighted ones.

    Those are the `draws` (S, ...) by name, each taken `copies` (S,) times. `ess` is the effective sample size
    of the least precise mean or variance, and at most Kish's.
    """

    marginals: dict[str, Marginals]
    draws: Draws
    copies: Array
    k_hat: float
    ess: float

    def take(self, positions: slice | Array) -> Draws:
        """Some of the equally weighted draws."""
        chosen = np.repeat(np.arange(len(self.copies)), self.copies)[positions]
        return {name: values[chosen] for name, values in self.draws.items()}


def _describe(values: Array, weight: Array) -> Array:
    """For one element's draws (S,): its effective sample size, mean and sd, followed by its quantiles."""
    values = np.ascontiguousarray(values)
    mean, order = weight @ values, np.argsort(values)
    squares, ordered = (values - mean) ** 2, weight[order]
    variance = weight @ squares
    errors = squares, (squares / max(variance, 1e-300) - 1) ** 2
    ess = min((weight @ error + 1e-300) / (weight**2 @ error + 1e-300) for error in errors)
    quantiles = np.interp(_LEVELS, np.cumsum(ordered) - ordered / 2, values[order])
    return np.concatenate([[ess, mean, np.sqrt(variance)], quantiles])


def summarise(draws: Draws, weight: Array, k_hat: float) -> Sample:
    """Of draws (S, ...) whose weights (S,) sum to one."""
    marginals, ess = {}, 1 / (weight @ weight)
    for name, values in draws.items():
        found = thread_map(partial(_describe, weight=weight), values.reshape(len(values), -1).T)
        table = np.reshape(found, (*values.shape[1:], 3 + len(_LEVELS)))
        marginals[name], ess = (
            Marginals(table[..., 1], table[..., 2], table[..., 3:]),
            table[..., 0].min(initial=ess),
        )
    # Systematic resampling repeats as few draws as possible.
    chosen, copies = np.unique(
        np.searchsorted(np.cumsum(weight), (np.arange(_KEPT) + 0.5) / _KEPT), return_counts=True
    )
    return Sample(
        marginals, {name: values[chosen] for name, values in draws.items()}, copies, k_hat, float(ess)
    )


def _share(log_weight: Array) -> float:
    """Kish's effective sample size, as a share of the draws."""
    return float(1 / np.sum(special.softmax(log_weight) ** 2) / len(log_weight))


def _spread(log_weight: Array) -> float:
    """The interquartile range. The sd would mostly measure how far the worthless draws fall."""
    return float(np.ptp(np.quantile(log_weight, [0.25, 0.75])))


@dataclass(frozen=True)
class _Proposal:
    """centre + root @ t, for a standard multivariate Student-t."""

    centre: Array
    root: Array

    def draw(
        self, log_density: Callable[[Array], Array], rng: np.random.Generator, size: int
    ) -> tuple[Array, Array]:
        """Standard draws (size, D) and their log weights, up to a constant."""
        d = len(self.centre)
        # With freedom that grows with the dimension, the heavier tails waste a bounded share of the draws.
        k = d / 2 + 4
        t = rng.standard_normal((size, d)) * np.sqrt(k / rng.chisquare(k, (size, 1)))
        return t, log_density(self.place(t)) + (k + d) / 2 * np.log1p(np.vecdot(t, t) / k)

    def place(self, t: Array) -> Array:
        return self.centre + t @ self.root.T

    def moved(self, t: Array, log_weight: Array) -> "_Proposal":
        """Towards the weighted moments, with the weights tempered until enough draws have a say."""
        power = 1.0
        if _share(log_weight) < _ENOUGH_SAY:
            power = optimize.brentq(lambda power: _share(power * log_weight) - _ENOUGH_SAY, 0, 1)
        weight = special.softmax(power * log_weight)
        mean, identity = weight @ t, np.eye(t.shape[1])
        gaps = np.sqrt(weight)[:, None] * (t - mean)
        change, squares = gaps.T @ gaps - identity, np.vecdot(gaps, gaps)
        # As James and Stein would: each move shrinks by the share of its squared size that noise explains.
        mean *= max(1 - weight @ squares / (mean @ mean), 0)
        change *= max(1 - squares @ squares / np.sum(change**2), 0)
        return _Proposal(self.place(mean), self.root @ linalg.cholesky(identity + change, lower=True))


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
    draws; adapting the proposal may take a third as many again.
    """
    from arviz_stats.base import array_stats

    with progress.task("Importance sampling"):
        proposal = _Proposal(centre, root)
        t, log_weight = proposal.draw(log_density, rng, _BATCH)
        trial = proposal, t, log_weight
        for _ in range(min(_ROUNDS, max(most // (4 * _BATCH), 2))):
            if _share(log_weight) > _GOOD_ENOUGH:
                break
            moved = trial[0].moved(*trial[1:])
            trial = moved, *moved.draw(log_density, rng, max(most // 16, _BATCH))
            # The spread of the log weights tells proposals apart even when a few draws hold all the weight.
            if _share(trial[2]) > _share(log_weight) or _spread(trial[2]) < _spread(log_weight):
                proposal, t, log_weight = trial
        # A few dominant draws make any further ones futile.
        while len(t) < most and _LEAST_ESS / most < (share := _share(log_weight)) < ess / len(t):
            size = int(min(max(1.1 * ess / share - len(t), _BATCH), most - len(t)))
            t, log_weight = map(
                np.concatenate, zip((t, log_weight), proposal.draw(log_density, rng, size), strict=True)
            )
    # ArviZ expects a log-likelihood to leave out, which is minus the log weight.
    smoothed, k_hat = array_stats.psislw(-log_weight)
    return summarise(variables(proposal.place(t)), np.exp(smoothed), float(k_hat))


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
    return Reference(
        dict(weighted.marginals),
        lambda rng, size: weighted.take(rng.choice(_KEPT, size, replace=size > _KEPT)),
        f"Laplace's approximation, corrected by Pareto-smoothed importance sampling (k-hat {weighted.k_hat:.2f}, "
        f"effective sample size {weighted.ess:,.0f})",
        ess=weighted.ess,
        doubts=doubts(weighted),
    )

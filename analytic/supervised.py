"""A generative classifier as a set of conjugate parts.

    y ~ Categorical(class_p),   x | y ~ the product of the parts' distributions for that class

The classes are observed, so the likelihood factorises over the parts. With independent priors the posterior
does too: each part updates by itself, the evidence is the product of theirs, and P(y | x, data) is proportional
to the product of their posterior predictives. Parts go by variable name, except `GAUSSIAN`.
"""

from typing import Any

import numpy as np

from bayeszoo.analytic import dirichlet_multinomial, gamma_poisson, gaussian
from bayeszoo.core.counts import Dirichlet, Gamma
from bayeszoo.core.gaussian import GaussianPrior
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.reference import Reference
from bayeszoo.core.supervised import GAUSSIAN

#: Priors, posteriors or statistics, by part.
type Parts = dict[str, Any]

_FAMILIES: dict[type, Any] = {Dirichlet: dirichlet_multinomial, Gamma: gamma_poisson, GaussianPrior: gaussian}


def update(priors: Parts, statistics: Parts) -> Parts:
    """Each part's posterior."""
    return {name: _FAMILIES[type(prior)].update(prior, statistics[name]) for name, prior in priors.items()}


def log_evidence(priors: Parts, statistics: Parts) -> float:
    """ln P(X, y). The priors must be proper."""
    return sum(_FAMILIES[type(prior)].log_evidence(prior, statistics[name]) for name, prior in priors.items())


def _by_variable(estimates: Parts) -> Draws:
    return {name: value for name, value in estimates.items() if name != GAUSSIAN} | estimates.get(
        GAUSSIAN, {}
    )


def _mean(part: Any) -> Any:
    return part.shape / part.rate if isinstance(part, Gamma) else _FAMILIES[type(part)].mean(part)


def mean(posteriors: Parts) -> Draws:
    """The posterior means, by variable."""
    return _by_variable({name: _mean(part) for name, part in posteriors.items()})


def mode(posteriors: Parts) -> Draws:
    """The joint mode, by variable."""
    return _by_variable({name: _FAMILIES[type(part)].mode(part) for name, part in posteriors.items()})


def maximum_likelihood(priors: Parts, statistics: Parts) -> Draws:
    """The priors give only the structure."""
    estimates = {}
    for name, prior in priors.items():
        structure = (prior,) if name == GAUSSIAN else ()
        estimates[name] = _FAMILIES[type(prior)].maximum_likelihood(*structure, statistics[name])
    return _by_variable(estimates)


def _matched_shares(p: Array) -> Dirichlet:
    """A share's variance is mean (1 - mean) / (total + 1). The bounds serve draws that underflow or never move."""
    mean = p.mean(axis=0)
    variance = np.maximum(np.einsum("s...,s...->...", p, p) / len(p) - mean**2, 0).sum(axis=-1, keepdims=True)
    total = (mean * (1 - mean)).sum(axis=-1, keepdims=True) / np.maximum(variance, 1e-30) - 1
    return Dirichlet(np.maximum(np.clip(total, 1e-6, 1e12) * mean, 1e-30))


def _matched_rates(rate: Array) -> Gamma:
    mean = rate.mean(axis=0)
    shape = 1 / np.maximum((rate / mean).var(axis=0), 1e-30)
    return Gamma(shape, shape / mean)


def matched(structures: Parts, draws: Draws) -> Parts:
    """Each part with the centre and the spread of a sampler's draws (S, ...). `structures` give only the families."""

    def match(name: str, part: Any) -> Any:
        if name == GAUSSIAN:
            return gaussian.matched(part, draws)
        return (_matched_rates if isinstance(part, Gamma) else _matched_shares)(draws[name])

    return {name: match(name, part) for name, part in structures.items()}


def reference(posteriors: Parts) -> Reference:
    """The posteriors must be proper."""
    parts = [
        gaussian.reference(part) if name == GAUSSIAN else _FAMILIES[type(part)].reference(part, name)
        for name, part in posteriors.items()
    ]

    def draw(rng: np.random.Generator, size: int) -> Draws:
        return {name: values for part in parts for name, values in part.draw(rng, size).items()}

    return Reference({name: marginal for part in parts for name, marginal in part.marginals.items()}, draw)

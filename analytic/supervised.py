"""A generative classifier as a set of conjugate parts.

    y ~ Categorical(class_p),   x | y ~ the product of the parts' distributions for that class

The classes are observed, so the likelihood factorises over the parts. With independent priors the posterior
does too: each part updates by itself, the evidence is the product of theirs, and P(y | x, data) is proportional
to the product of their posterior predictives. Parts go by variable name, except `GAUSSIAN`.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayeszoo.analytic import dirichlet_multinomial, gamma_poisson, gaussian
from bayeszoo.core.counts import Dirichlet, Gamma
from bayeszoo.core.gaussian import GaussianPrior, to_blocks
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.reference import Reference
from bayeszoo.core.supervised import GAUSSIAN
from bayeszoo.core.threads import blocks, thread_map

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


def _matched_gaussian(family: GaussianPrior, mu: Array, cov: Array) -> GaussianPrior:
    """By the precision's mean, nu / scale, and the mean of mu weighted by it. Unlike the plain ones, both exist."""
    mu, cov = mu.reshape(-1, *family.mean.shape), cov.reshape(-1, *family.scale.shape)

    def totals(part: slice) -> tuple[Array, Array]:
        precision = np.linalg.inv(to_blocks(family.covariance_type, cov[part]))
        return precision.sum(axis=0), np.matvec(precision, family.pieces(mu[part] - mu[0])).sum(axis=0)

    parts = thread_map(totals, blocks(len(mu), max(2**18 // family.scale.size, 1)))
    precision, pull = np.sum([a for a, _ in parts], axis=0), np.sum([b for _, b in parts], axis=0)
    inverse = np.linalg.inv(precision)
    located = replace(family, mean=mu[0] + np.matvec(inverse, pull).reshape(family.mean.shape))
    return located.with_blocks(len(mu) * family.nu[:, None, None, None] * inverse)


def matched(posteriors: Parts, draws: Draws) -> Parts:
    """The parts with the means of draws (S, ...), to predict as quickly from those. Each keeps its weight in rows."""

    def match(name: str, part: Any) -> Any:
        if name == GAUSSIAN:
            return _matched_gaussian(part, draws["mu"], draws["cov"])
        mean = np.maximum(draws[name].mean(axis=0), 1e-30)  # All draws of a share may underflow.
        if isinstance(part, Gamma):
            return Gamma(part.shape, part.shape / mean)
        return Dirichlet(part.concentration.sum(axis=-1, keepdims=True) * mean)

    return {name: match(name, part) for name, part in posteriors.items()}


def reference(posteriors: Parts) -> Reference:
    """The posteriors must be proper."""
    parts = [
        gaussian.reference(part) if name == GAUSSIAN else _FAMILIES[type(part)].reference(part, name)
        for name, part in posteriors.items()
    ]

    def draw(rng: np.random.Generator, size: int) -> Draws:
        return {name: values for part in parts for name, values in part.draw(rng, size).items()}

    return Reference({name: marginal for part in parts for name, marginal in part.marginals.items()}, draw)

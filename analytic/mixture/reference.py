"""EM's answer in a form that a sampler can be held to.

The mode of a covariance lies well below its posterior mean, so the mode itself is no fair target. The
reference is the conjugate posterior that the responsibilities would give if they were the true assignments.
Its means are close to the posterior's. Its spread leaves out the doubt about assignments, and is too small
where clusters overlap.
"""

import numpy as np
from scipy import stats

from bayeszoo.analytic import gaussian
from bayeszoo.core.errors import InputError
from bayeszoo.core.gaussian import Moments
from bayeszoo.core.mixture.parameters import MixturePrior, as_components
from bayeszoo.core.mixture.parts import sketch
from bayeszoo.core.mixture.predictive import responsibilities
from bayeszoo.core.mixture.sweep import Rows
from bayeszoo.core.records import Draws
from bayeszoo.core.reference import Reference

#: The difference allowed in a mean, in posterior sds, runs linearly between these overlaps and tolerances.
OVERLAPS, TOLERANCES = (0.01, 0.03), (0.3, 1.0)
# Rows in doubt are rare, so counting them takes a larger sketch than finding clusters does.
_SKETCHED_COMPONENTS, _DRAWS = 30, 40


def overlap(rows: Rows, prior: MixturePrior, target: Reference, rng: np.random.Generator) -> float:
    """The chance that a row of a component goes elsewhere when assigned afresh, for the worst component.

    Parameters are drawn from the reference, since rows that are safe at the mode need not be safe near it.
    """
    sample = sketch(rows, max(prior.size, _SKETCHED_COMPONENTS), 5, rng)
    share = responsibilities(sample, as_components(prior.covariance_type, target.draw(rng, _DRAWS)))
    return float(np.max(sample.weights @ (share * (1 - share)) / np.maximum(sample.weights @ share, 1e-300)))


def tolerance(overlap: float) -> float:
    """The difference allowed in a mean, in the reference's sds."""
    return round(float(np.interp(overlap, OVERLAPS, TOLERANCES)), 2)


def reference(prior: MixturePrior, moments: Moments) -> Reference:
    """The conjugate posterior given each component's statistics."""
    posterior = gaussian.update(prior.components, moments)
    if not posterior.is_proper:
        raise InputError(
            "Under prior='flat' a component has too few rows for a posterior. weights_, means_ and covariances_ "
            "still hold the estimate; for the rest, use the default prior."
        )
    components, shares = gaussian.reference(posterior), prior.concentration + moments.count

    def draw(rng: np.random.Generator, size: int) -> Draws:
        return {"weight": rng.dirichlet(shares, size), **components.draw(rng, size)}

    return Reference(
        {"weight": stats.beta(shares, np.maximum(shares.sum() - shares, 1e-300)), **components.marginals},
        draw,
        "the conjugate posterior at EM's responsibilities",
        tolerance=TOLERANCES[1],
    )

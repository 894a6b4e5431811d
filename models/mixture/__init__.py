"""A mixture of K Gaussians.

    weight ~ Dirichlet(concentration)
    cov[k] ~ InverseWishart(nu, scale),   mu[k] | cov[k] ~ Normal(mean, cov[k] / kappa)
    z ~ Categorical(weight),              x | z ~ Normal(mu[z], cov[z])

The PyMC model sums z out. `MixtureGibbs` draws z inside each sweep and forgets it, so it and NUTS share one
model. Draws come with arbitrary labels: `core.mixture.labels` aligns them.
"""

from dataclasses import replace

import numpy as np
from pymc.model.transform.conditioning import remove_value_transforms

from bayeszoo.core import progress
from bayeszoo.core.mixture.parameters import MixturePrior
from bayeszoo.core.mixture.sweep import Rows
from bayeszoo.core.trace import Sampling, Trace
from bayeszoo.models import gibbs
from bayeszoo.models.mixture.model import model
from bayeszoo.models.mixture.nuts import target
from bayeszoo.models.mixture.step import MixtureGibbs
from bayeszoo.models.mixture.threaded import ThreadedChains

__all__ = ["MixtureGibbs", "model", "sample_gibbs", "target"]


def sample_gibbs(rows: Rows, prior: MixturePrior, sampling: Sampling) -> Trace:
    """Run the chains of `MixtureGibbs` side by side, on the model under `pm.sample`."""
    # Only gradient samplers need the transforms, and undoing them for each draw costs more than a sweep.
    plain = remove_value_transforms(model(rows, prior, range(rows.values.shape[1])))
    with (
        progress.task("Sampling", sampling.chains * (sampling.tune + sampling.draws)) as update,
        progress.watching(None),  # PyMC's count of steps says little: the first one makes all the draws.
    ):
        step = ThreadedChains(model=plain, sampling=sampling, on_draws=update)
        trace = gibbs.sample(plain, step, replace(sampling, tune=0), names=[rv.name for rv in plain.free_RVs])
    draws = {name: trace.draws[name] for name in ("weight", "mu")}
    cov = np.linalg.inv(trace.draws["precision"]) if "precision" in trace.draws else trace.draws["cov"]
    return Trace(draws | {"cov": (cov + cov.mT) / 2 if "precision" in trace.draws else cov}, trace.stats)

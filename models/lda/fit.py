"""Run the Gibbs chains under `pm.sample`, and turn them into aligned draws and estimates."""

import warnings
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

from bayeszoo.core import progress
from bayeszoo.core.lda.prior import Prior
from bayeszoo.core.lda.sampled import Sampled, reorder_in_place
from bayeszoo.core.trace import Sampling, Trace
from bayeszoo.models import gibbs
from bayeszoo.models.lda.model import untransformed
from bayeszoo.models.lda.run import Schedule
from bayeszoo.models.lda.step import ThreadedChains


def sample(prior: Prior, counts: sparse.csr_array, sampling: Sampling, sweeps: int) -> tuple[Sampled, Trace]:
    """Make `sweeps` sweeps a chain, of which `sampling.tune` are warm-up, and store `sampling.draws`."""
    model, schedule = untransformed(prior, counts), Schedule(sweeps, sampling.tune, sampling.draws)
    with (
        progress.task("Sampling", sampling.chains * sweeps) as update,
        progress.watching(None),  # PyMC's count of steps says little: the first holds the whole warm-up.
        warnings.catch_warnings(),
    ):
        # One draw a chain may be all that fits.
        warnings.filterwarnings("ignore", "Found chain dimension to be longer")
        step = ThreadedChains(
            model.free_RVs,
            prior,
            counts,
            schedule=schedule,
            chains=sampling.chains,
            on_sweeps=update,
            model=model,
        )
        # PyMC would hold every chain's start, and each draw twice more. The step needs no start and keeps its
        # draws, so PyMC gets zeros, which take no memory, and records only the prior and the statistics.
        for name, values in step.draws.items():
            model.set_initval(model[name], pt.zeros(values.shape[2:]))
        if not prior.learn:
            pm.Deterministic("doc_topic_prior", pt.as_tensor(prior.doc_topic), model=model)
        trace = gibbs.sample(model, step, replace(sampling, tune=0), names=["doc_topic_prior"])
    for draw in np.ndindex(step.orders.shape[:2]):
        for name, values in step.draws.items():
            table = values[draw].T if name == "topic_word" else np.atleast_2d(values[draw])
            reorder_in_place(table, step.orders[draw])
    return step.sampled, replace(trace, draws=step.draws)

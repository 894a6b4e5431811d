"""Run the Gibbs chains under `pm.sample`, and turn them into aligned draws and estimates."""

import warnings
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np
from scipy import sparse

from bayeszoo.core import progress
from bayeszoo.core.lda.prior import Prior
from bayeszoo.core.lda.sampled import Sampled
from bayeszoo.core.trace import Sampling, Trace
from bayeszoo.models import gibbs
from bayeszoo.models.lda.model import untransformed
from bayeszoo.models.lda.run import Schedule, conclude
from bayeszoo.models.lda.step import ThreadedChains


def _unseen(description: str, total: float | None) -> AbstractContextManager[progress.Update]:
    """Hides the count of PyMC's steps, which says little here: the first one holds the whole warm-up."""
    return nullcontext(lambda done: None)


def sample(prior: Prior, counts: sparse.csr_array, sampling: Sampling, sweeps: int) -> tuple[Sampled, Trace]:
    """Make `sweeps` sweeps a chain, of which `sampling.tune` are warm-up, and store `sampling.draws`."""
    model, schedule = untransformed(prior, counts), Schedule(sweeps, sampling.tune, sampling.draws)
    with (
        progress.task("Sampling", sampling.chains * sweeps) as update,
        progress.watching(_unseen),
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
        trace = gibbs.sample(model, step, replace(sampling, tune=0))
    within = np.array([run.orders for run in step.runs])
    sampled, between = conclude(step.runs)
    # One draw at a time and in place, because the trace is the largest thing in memory.
    for chain, draw in np.ndindex(within.shape[:2]):
        order = within[chain, draw, between[chain]]
        for name, values in trace.draws.items():
            values[chain, draw] = values[chain, draw].take(order, axis=int(name == "doc_topic"))
    return sampled, trace

"""Simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman, 2018).

If parameters come from the prior and data from them, the true value is one more draw from the posterior, so its
rank among a correct sampler's draws is uniform. That needs no reference. The log-likelihood is among the
quantities because it exposes a sampler that ignores the data (Modrak and others, 2023).
"""

import warnings
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone

from bayeszoo.checking.simulations import Simulation, from_example
from bayeszoo.checking.twins import sampler_of
from bayeszoo.core import options, progress
from bayeszoo.core.errors import ConvergenceWarning, DataWarning
from bayeszoo.core.options import seed_from
from bayeszoo.core.records import Array
from bayeszoo.estimators.base import Estimator
from bayeszoo.registry import concept_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The chance that a correct sampler fails, over all quantities.
FALSE_ALARM = 1e-3
#: Draws kept of each run. They are far apart, because ranks are uniform only among independent draws.
KEPT = 40


@dataclass(frozen=True, repr=False)
class Calibration:
    """What `bz.calibrate` found.

    verdict: "pass" or "fail". reason: why, in a sentence.
    table: for each quantity, worst first, the mean and sd of the truth's normal scores (0 and 1 when all is
        well) and the chance of so uneven a result, corrected for the number of tests.
    ranks: the truth's fractional rank, by simulation and quantity.
    """

    verdict: str
    reason: str
    table: pd.DataFrame
    ranks: pd.DataFrame

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    def plot(self) -> "Figure":
        """ArviZ's ECDF difference of the ranks, in a 99% band, for the four worst quantities."""
        from bayeszoo.plots.panels import uniformity_figure
        from bayeszoo.plots.style import styled

        worst = list(self.table.index[:4])
        with styled():
            return uniformity_figure(self.ranks[worst].to_numpy().T, worst, "rank of the true value")

    def __repr__(self) -> str:
        return f"{self.verdict}: {self.reason}\n{self.table.head(10).to_string()}"


def _rank(simulation: Simulation, rng: np.random.Generator) -> Array:
    """Spreading each rank over its cell, and over any ties, makes it exactly uniform on (0, 1)."""
    kept = simulation.draws[:: -max(len(simulation.draws) // KEPT, 1)][:KEPT]
    tied = np.isclose(kept, simulation.truth, rtol=1e-13, atol=0)
    below = np.sum((kept < simulation.truth) & ~tied, axis=0)
    return (below + rng.random(len(below)) * (tied.sum(axis=0) + 1)) / (len(kept) + 1)


def _judge(ranks: pd.DataFrame) -> Calibration:
    n, scores = len(ranks), stats.norm.ppf(ranks)
    mean, sd = scores.mean(axis=0), scores.std(axis=0, ddof=1)
    spread = stats.chi2.cdf((n - 1) * sd**2, n - 1)
    shape = stats.ks_1samp(ranks, stats.uniform.cdf, axis=0).pvalue
    chances = np.array(
        [2 * stats.norm.sf(np.abs(mean) * np.sqrt(n)), 2 * np.minimum(spread, 1 - spread), shape]
    )
    table = pd.DataFrame(
        {"score_mean": mean, "score_sd": sd, "chance": chances.min(axis=0) * chances.size}, ranks.columns
    )
    k = int(table["chance"].argmin())
    table = table.sort_values("chance").assign(chance=lambda rows: rows["chance"].clip(upper=1))
    if table["chance"].iloc[0] >= FALSE_ALARM:
        reason = f"Over {n} simulations, the true values rank evenly among the draws for all {len(table)} quantities."
        return Calibration("pass", reason, table, ranks)
    faults = (
        "too low" if mean[k] > 0 else "too high",
        "too narrow" if sd[k] > 1 else "too wide",
        "of the wrong shape",
    )
    # A shift also spoils the spread and the shape, so the first test that rejects is named.
    fault = faults[np.argmax(chances[:, k] * chances.size < FALSE_ALARM)]
    reason = f"Over {n} simulations, the posterior of {ranks.columns[k]} is {fault}."
    return Calibration("fail", reason, table, ranks)


def calibrate(model: Estimator, simulations: int = 200) -> Calibration:
    """Test a model's sampler on small data sets simulated from a fixed, proper prior. No data is needed.

    The model's options choose the sampler, the structure and the seed; docs/verdict.md gives the priors.
    """
    total = options.whole("simulations", simulations, least=20)
    sampler, rng = sampler_of(model), np.random.default_rng(seed_from(model.random_state))
    runner = clone(model).set_params(
        method=sampler, draws=model.draws or {"nuts": 150, "gibbs": 300}[sampler]
    )
    worlds = concept_of(model).hook("checking.simulations", "simulations") or from_example
    ranks = []
    with progress.task("Calibrating", total) as update, warnings.catch_warnings():
        # Single runs are short on purpose; the ranks judge them.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", DataWarning)
        for simulation in islice(worlds(runner, rng), total):
            ranks.append(_rank(simulation, rng))
            update(len(ranks))
    return _judge(pd.DataFrame(ranks, columns=simulation.names))

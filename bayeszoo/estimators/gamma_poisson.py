"""A rate of events: rate ~ Gamma(shape, rate), count ~ Poisson(rate * exposure)."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import stats

from bayeszoo.analytic import gamma_poisson
from bayeszoo.analytic.decision import GAMMA, Arms
from bayeszoo.core import options
from bayeszoo.core.counts import Events, Gamma, count_events, default_rate, log_factorial
from bayeszoo.core.options import Seed
from bayeszoo.core.pooling import SPREAD_SCALE, Totals
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.reference import Reference
from bayeszoo.core.trace import Sampling, Trace
from bayeszoo.estimators import inputs
from bayeszoo.estimators.base import Description, Example
from bayeszoo.estimators.grouped import group_count, in_words
from bayeszoo.estimators.inputs import Batch, refuse
from bayeszoo.estimators.labels import Coords
from bayeszoo.estimators.pooling import PoolingEstimator, poolable
from bayeszoo.estimators.rows import Encoded

if TYPE_CHECKING:
    import pymc as pm


@poolable
class GammaPoisson(PoolingEstimator):
    """The `rate` of events for each unit of exposure; one for each group if there are any.

    The prior is Gamma(shape, rate), with mean shape / rate. By default its rate follows the data's unit of
    exposure and is too small to matter; see `core.counts.default_rate`.

    With `pool=True` the groups share a prior that is learnt from them. `shape` and `rate` then describe its mean,
    `population_mean`. Its `population_spread`, about the sd of the groups' log-rates, is HalfNormal(spread_scale).
    """

    _size = "exposure"
    #: Tells `compare` that the likelihood is a probability, where other models of the same numbers give a density.
    _of_counts = True
    _prior_options = ("shape", "rate")

    def __init__(
        self,
        shape: float = 1.0,
        rate: float | None = None,
        pool: bool = False,
        *,
        spread_scale: float = SPREAD_SCALE,
        missing: str = "error",
        method: str = "auto",
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        random_state: Seed = None,
    ) -> None:
        self.shape, self.rate, self.missing = shape, rate, missing
        self.pool, self.spread_scale = pool, spread_scale
        self.method, self.draws, self.tune, self.chains = method, draws, tune, chains
        self.random_state = random_state

    def fit(self, y: Any, exposure: Any = None, groups: Any = None, sample_weight: Any = None) -> Self:
        """y (n,) holds counts, and `exposure` the time, area or number of units behind each (default 1)."""
        return self._fit(y=y, exposure=exposure, groups=groups, sample_weight=sample_weight)

    @staticmethod
    def _example() -> Example:
        deaths = pd.Series(np.repeat([0, 1, 2, 3, 4], [109, 65, 22, 3, 1]), name="deaths")
        return Example(
            "How many soldiers a year did horse kicks kill in a Prussian army corps, from 1875 to 1894?",
            "von Bortkiewicz (1898), Das Gesetz der kleinen Zahlen",
            {"y": deaths},
        )

    def _read_outcome(self, batch: Batch, size: Array | None, known: Coords) -> tuple[Array, Coords]:
        column = batch.column("y")
        count = inputs.counts(column, "y")
        if size is not None:
            refuse(column, (count > 0) & (size == 0), "y", "that row's exposure is 0, which allows no events")
        return count, {}

    def _statistics(self, rows: Encoded) -> Events:
        return count_events(rows.y, rows.sizes, rows.group, group_count(rows.coords), rows.weight)

    def _make_prior(self) -> Gamma:
        groups = (group_count(self.coords_),)
        shape = options.positive("shape", self.shape, groups)
        if self.rate is None:
            return Gamma(shape, default_rate(self.tally_.statistics, shape))
        return Gamma(shape, options.positive("rate", self.rate, groups))

    def _variables(self) -> dict[str, tuple[str, ...]]:
        return {"rate": self._dims()}

    def _solve(self) -> Gamma:
        return gamma_poisson.update(self.prior_, self.tally_.statistics)

    def _reference(self) -> Reference:
        return gamma_poisson.reference(self.solution_)

    def _run_sampler(self, sampling: Sampling) -> Trace:
        from bayeszoo.models import gamma_poisson, nuts

        return nuts.sample(gamma_poisson.target(self.prior_, self.tally_.statistics), sampling)

    def _pymc_model(self, rows: Encoded) -> "pm.Model":
        from bayeszoo.models import gamma_poisson

        return gamma_poisson.model(self.prior_, rows.y, rows.sizes, self._pymc_rows(rows))

    def _frozen(self, solution: Gamma) -> Any:
        shape = self._layout.shape("rate")
        return stats.gamma(solution.shape.reshape(shape)[()], scale=1 / solution.rate.reshape(shape))

    def _arms(self, part: int) -> Arms:
        return Arms.conjugate(GAMMA, self.solution_.shape, self.solution_.rate)

    def _totals(self) -> Totals:
        events = self.tally_.statistics
        return Totals(False, events.count, events.exposure, events.log_constant)

    def _log_evidence(self) -> float:
        return gamma_poisson.log_evidence(self.prior_, self.tally_.statistics)

    def _point_estimates(self) -> tuple[Draws, Draws]:
        best = gamma_poisson.maximum_likelihood(self.tally_.statistics)
        return {"rate": best}, {"rate": gamma_poisson.mode(self._solve())}

    def _expected(self, draws: Draws, rows: Encoded) -> Array:
        return self._by_group(draws["rate"])[:, rows.group] * rows.sizes

    def _log_likelihood(self, draws: Draws, rows: Encoded) -> Array:
        expected = self._expected(draws, rows)
        # The floor makes 0 ln 0 zero, in a third of the time of xlogy.
        logs = np.log(np.maximum(expected, np.finfo(float).tiny))
        return rows.y * logs - expected - log_factorial(rows.y)

    def _simulate(self, draws: Draws, rows: Encoded, rng: np.random.Generator) -> Array:
        return rng.poisson(self._expected(draws, rows))

    def _predictive(self, rows: Encoded) -> Any:
        rate = self.solution_.rate[rows.group]
        return stats.nbinom(self.solution_.shape[rows.group], rate / (rate + rows.sizes))

    def _log_predictive(self, rows: Encoded) -> Array:
        return gamma_poisson.log_predictive(self.solution_, rows.y, rows.sizes, rows.group)

    def _group_sizes(self) -> Array:
        return self.tally_.statistics.exposure

    def _prior_share(self) -> Draws:
        posterior = self._solve()
        return {"rate": np.maximum(self.prior_.shape / posterior.shape, self.prior_.rate / posterior.rate)}

    def _describe(self) -> Description:
        prior = f"rate ~ Gamma(shape = {in_words(self.prior_.shape)}, rate = {in_words(self.prior_.rate)})"
        return self._description(("count ~ Poisson(rate * exposure)",), (prior,))

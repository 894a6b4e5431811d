"""`pool=True`, written once for proportions and rates.

A concept states its unpooled model as usual. `@poolable` then makes each hook that `_Pooled` defines take the
place of the concept's own whenever the fit is pooled.
"""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bayeszoo.analytic.decision import Arms
from bayeszoo.analytic.pooling import Population, Posterior, log_predictive, predictive, solve
from bayeszoo.core import options
from bayeszoo.core.errors import InputError
from bayeszoo.core.options import interval_columns, interval_levels
from bayeszoo.core.pooling import (
    MAX_TOTAL,
    MEAN,
    SPREAD,
    SPREAD_SCALE,
    Hyperprior,
    Totals,
    default_mean_counts,
    default_mean_rate,
)
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.reference import Reference
from bayeszoo.core.trace import Sampling, Trace
from bayeszoo.estimators.base import Description
from bayeszoo.estimators.grouped import GroupedEstimator, group_count
from bayeszoo.estimators.rows import Encoded

if TYPE_CHECKING:
    import pymc as pm

#: An unpooled fit considers pooling from this many groups, if a quarter of them have fewer than FEW_EVENTS.
MANY_GROUPS, FEW_EVENTS = 10, 20


class PoolingEstimator(GroupedEstimator):
    """Adds the options `pool` and `spread_scale`, `posterior_` and `predict_new_group`."""

    pool: bool
    spread_scale: float

    #: The names of the prior's two options.
    _prior_options: tuple[str, str]

    def _totals(self) -> Totals:
        raise NotImplementedError

    def _frozen(self, solution: Any) -> Any:
        """The posterior as a frozen SciPy distribution."""
        raise NotImplementedError

    @property
    def posterior_(self) -> Any:
        """A frozen `scipy.stats.beta` or `gamma`, whose arguments have one value for each group if there are groups.

        SciPy has nothing for a pooled fit's groups, so those come as an object with mean, std, cdf and ppf.
        """
        return self._frozen(self._exact("posterior_"))

    @property
    def _is_pooled(self) -> bool:
        return isinstance(vars(self).get("prior_"), Hyperprior)

    def _wants_pooling(self) -> bool:
        if not isinstance(self.pool, bool | np.bool_):
            raise InputError(f"pool must be True or False, but it is {self.pool!r}.")
        return bool(self.pool)

    def _hyperprior(self, a: Any = None, b: Any = None, spread_scale: Any = SPREAD_SCALE) -> Hyperprior:
        data, (first, second) = self._totals(), self._prior_options
        if data.bounded and a is None and b is None:
            a, b = default_mean_counts(data.events, data.rest)
        a = float(options.positive(f"With pool=True, {first}", 1 if a is None else a))
        if b is None:
            b = 1 if data.bounded else default_mean_rate(data.events, data.rest, a)
        b = float(options.positive(f"With pool=True, {second}", b))
        return Hyperprior(data.bounded, a, b, float(options.positive("spread_scale", spread_scale)))

    def _pooled_by(self, prior: Hyperprior, population: Population | None = None) -> Posterior:
        data = self._totals()
        return Posterior(prior, data, population or solve(prior, data))

    @cached_property
    def _posterior(self) -> Posterior:
        return self._pooled_by(self.prior_, self.solution_)

    @cached_property
    def _advice(self) -> tuple[str, ...]:
        if self._is_pooled or group_count(self.coords_) < MANY_GROUPS:
            return ()
        data = self._totals()
        small = (np.minimum(data.events, data.rest) if data.bounded else data.events) < FEW_EVENTS
        if small.mean() < 0.25 or not data.events.any() or data.counted > MAX_TOTAL:
            return ()
        alone = next(iter(self._posterior_mean().values()))
        pooled = self._pooled_by(self._hyperprior()).arms.mean()
        top = min(10, len(alone) // 4)
        # A group that ties with the last of the top ones counts as one of them.
        new = [
            int(np.sum(sign * alone[np.argsort(sign * pooled)[:top]] > np.sort(sign * alone)[top - 1]))
            for sign in (-1, 1)
        ]
        if not any(new) and np.ptp(pooled) >= 0.8 * np.ptp(alone):
            return ()
        return (
            f"{small.sum():,} of the {len(small):,} groups are small, so chance decides much of their ranking. "
            f"Pooled (pool=True, or --pool), the estimates would run from {pooled.min():.3g} to {pooled.max():.3g} "
            f"instead of {alone.min():.3g} to {alone.max():.3g}, and {new[0]} of the {top} highest and {new[1]} of "
            f"the {top} lowest groups would be others.",
        )

    def _pooling_notes(self) -> tuple[str, ...]:
        return self._advice

    def predict_new_group(self, ci_prob: float = 0.89, **size: Any) -> pd.DataFrame:
        """What a pooled fit expects of a group that it has not seen.

        The rows are the group's own `p` or `rate`, and its outcome `y` over one number of `trials` or `exposure`
        (default 1). The columns are those of `summary`.
        """
        check_is_fitted(self)
        if not self._is_pooled:
            raise InputError("Only a pooled fit learns what a new group is like: use pool=True.")
        rows = self._conditions({**size, "groups": self.coords_["group"][:1]})
        levels = interval_levels(ci_prob)
        if len(rows) != 1:
            raise InputError(f"{self._size} must be one number.")
        if self.trace_ is None:
            parts = (
                self._posterior.arms_of(np.zeros(1), np.zeros(1)),
                predictive(self._posterior, np.zeros((1, 2)), rows.sizes),
            )
            table = [np.r_[part.mean(), part.std(), part.ppf(levels[:, None])[:, 0]] for part in parts]
        else:
            draws, rng = self._posterior_draws(), np.random.default_rng(self.seed_)
            location = self.prior_.location_of(draws[MEAN])
            value = self.prior_.complete(location, draws[SPREAD], np.zeros(1), np.zeros(1), rng)
            drawn = value[self.prior_.name], self._simulate(value, rows, rng)
            table = [np.r_[x.mean(), x.std(), np.quantile(x, levels, method="inverted_cdf")] for x in drawn]
        return pd.DataFrame(table, [self.prior_.name, "y"], ["mean", "sd", *interval_columns(ci_prob)])


class _Pooled(PoolingEstimator):
    """The hooks of a pooled fit. This class is only a source of methods for `poolable`."""

    def _make_prior(self) -> Hyperprior:
        if not self.coords_.get("group"):
            raise InputError("pool=True shares a prior between groups, so pass groups= to fit.")
        if (counted := self._totals().counted) > MAX_TOTAL:
            raise InputError(
                f"pool=True takes up to {MAX_TOTAL:.0e} events or trials, not {counted:.3g}. Leave it off."
            )
        a, b = (getattr(self, name) for name in self._prior_options)
        return self._hyperprior(a, b, self.spread_scale)

    def _variables(self) -> dict[str, tuple[str, ...]]:
        return {self.prior_.name: ("group",), MEAN: (), SPREAD: ()}

    def _solve(self) -> Population:
        return self._pooled_by(self.prior_).population

    def _reference(self) -> Reference:
        return self._posterior.reference()

    def _arms(self, part: int) -> Arms:
        return self._posterior.arms

    def _run_sampler(self, sampling: Sampling) -> Trace:
        from bayeszoo.models import pooling

        return pooling.sample(self.prior_, self._totals(), sampling)

    def _pymc_model(self, rows: Encoded) -> "pm.Model":
        from bayeszoo.models import pooling

        return pooling.model(self.prior_, rows.y, rows.sizes, self._pymc_rows(rows))

    def _frozen(self, solution: Any) -> Any:
        return self._posterior.arms

    def _log_evidence(self) -> float:
        return self.solution_.log_evidence

    def _point_estimates(self) -> tuple[Draws, Draws]:
        # The joint density grows without bound as the spread nears 0, so it has no mode.
        data = self._totals()
        none = {name: np.full(self._layout.shape(name), np.nan) for name in self._variables()}
        return none | {self.prior_.name: data.events / np.where(data.sizes > 0, data.sizes, np.nan)}, none

    def _predictive(self, rows: Encoded) -> Any:
        return predictive(self._posterior, self._posterior.arms.own[rows.group, :2], rows.sizes)

    def _log_predictive(self, rows: Encoded) -> Array:
        return log_predictive(self._posterior, self._posterior.arms.own[rows.group, :2], rows.y, rows.sizes)

    def _describe(self) -> Description:
        prior, (first, second) = self.prior_, self._prior_options
        family = "Beta" if prior.bounded else "Gamma"
        model = (
            (
                "successes ~ Binomial(trials, p)",
                f"p ~ Beta with mean {MEAN} and 1/alpha + 1/beta = {SPREAD}^2",
            )
            if prior.bounded
            else (
                "count ~ Poisson(rate * exposure)",
                f"rate ~ Gamma with mean {MEAN} and sd {MEAN} * {SPREAD}",
            )
        )
        priors = (
            f"{MEAN} ~ {family}({first} = {prior.a:.4g}, {second} = {prior.b:.4g})",
            f"{SPREAD} ~ HalfNormal({prior.spread_scale:.4g})",
        )
        data = self._totals()
        telling = np.count_nonzero(data.events * data.rest)
        note = f"Fewer than four groups hold information on {SPREAD}, so it rests largely on its prior."
        return Description(self._data_in_words(), model, priors, (note,) if telling < 4 else ())


def _either(pooled: Callable[..., Any], unpooled: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(unpooled)
    def hook(self: PoolingEstimator, *args: Any) -> Any:
        # The option decides the prior. From then on the prior decides, so `set_params` cannot upset a fit.
        chosen = self._wants_pooling() if pooled is _Pooled._make_prior else self._is_pooled
        return (pooled if chosen else unpooled)(self, *args)

    return hook


def poolable[C: type[PoolingEstimator]](cls: C) -> C:
    """Give a concept its pooled model; see the module's docstring."""
    for name, pooled in vars(_Pooled).items():
        if callable(pooled) and not name.startswith(("__", "set_")):
            setattr(cls, name, _either(pooled, getattr(cls, name)))
    return cls

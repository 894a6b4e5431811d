"""What every fitted model offers: summaries, ArviZ data and saving."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bayeszoo.core.diagnostics import describe
from bayeszoo.core.options import interval_columns, interval_levels
from bayeszoo.core.records import Draws
from bayeszoo.core.reference import Reference
from bayeszoo.core.trace import Trace, require_draws
from bayeszoo.estimators.fitting import Fitting
from bayeszoo.estimators.layout import FlatMarginals, Layout
from bayeszoo.io.atomic import PathLike

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Example:
    """Real data for the demo and the shared tests: what it shows, its source, and the calls' arguments."""

    question: str
    credit: str
    arguments: dict[str, Any]
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Description:
    """A fit in words. `model` and `prior` are lines of "x ~ Distribution(...)"; notes are whole sentences."""

    data: str
    model: tuple[str, ...]
    prior: tuple[str, ...]
    notes: tuple[str, ...] = ()


class Estimator(Fitting):
    """The base of every model; docs/architecture.md tells how to extend it.

    Shared options:
        method: "analytic" for the reference, "nuts" or "gibbs" for a sampler, or "auto": the reference where it
            is exact, else the first sampler.
        draws, tune, chains: kept draws a chain (1,000; a check draws until it can decide), warm-up steps, chains.
        random_state: one seed gives one result on any number of cores.

    Shared attributes after a fit:
        method_: the twin that ran. prior_: the prior that it used. coords_: the labels of each dimension.
        converged_, doubts_: whether the result can be trusted, and sentences on why not.
        idata_: an xarray.DataTree for ArviZ.
    """

    #: Draws a chain at a check's first look. With four chains of NUTS that is an effective size of about 4,000.
    _first_check_draws: ClassVar[int] = 3000
    #: The most draws a chain that a check grows to.
    _most_check_draws: ClassVar[int] = 60_000
    #: Attributes that are neither saved nor pickled, as they hold the rows.
    _transient: ClassVar[tuple[str, ...]] = ()

    # What a concept supplies, besides the hooks of `Fitting`.

    @staticmethod
    def _example() -> Example:
        raise NotImplementedError

    def _reference(self) -> Reference:
        """The posterior according to `solution_`."""
        raise NotImplementedError

    def _point_estimates(self) -> tuple[Draws, Draws]:
        """The maximum-likelihood estimate and the joint mode."""
        raise NotImplementedError

    def _describe(self) -> Description:
        """The data, the model and the prior in words."""
        raise NotImplementedError

    # Results.

    @property
    def converged_(self) -> bool:
        """Whether the fit gave no cause for doubt; see `doubts_`."""
        return not self.doubts_

    def _posterior_draws(self, size: int | None = None, rng: np.random.Generator | None = None) -> Draws:
        """Draws shaped (draw, ...): all those of `idata_`, or `size` random ones."""
        rng = rng or np.random.default_rng(self.seed_)
        if size is None and self.trace_ is None:
            size = self._sampling().chains * self._sampling().draws
        if size is not None:
            require_draws(size, sum(map(self._layout.size, self._layout.variables)))
        if self.trace_ is None:
            assert size is not None
            return self._layout.shaped(self._reference().draw(rng, size), (size,))
        draws = {name: v.reshape(-1, *v.shape[2:]) for name, v in self.trace_.draws.items()}
        if size is None:
            return draws
        stored = len(next(iter(draws.values())))
        chosen = rng.choice(stored, size, replace=size > stored)
        return {name: values[chosen] for name, values in draws.items()}

    def _posterior_mean(self) -> Draws:
        if self.trace_ is None:
            return self._layout.shaped({k: m.mean() for k, m in self._reference().marginals.items()}, ())
        return {name: values.mean(axis=(0, 1)) for name, values in self.trace_.draws.items()}

    @cached_property
    def idata_(self) -> "xr.DataTree":
        """The posterior for any ArviZ function. An exact fit draws it on first access."""
        import xarray as xr

        check_is_fitted(self)
        trace, chains = self.trace_, self._sampling().chains
        if trace is None:
            trace = Trace(
                {name: v.reshape(chains, -1, *v.shape[1:]) for name, v in self._posterior_draws().items()}
            )
        groups = {"posterior": self._layout.dataset(trace.draws)}
        if trace.stats:
            groups["sample_stats"] = Layout(dict.fromkeys(trace.stats, ()), {}).dataset(trace.stats)
        return xr.DataTree.from_dict(groups)

    def summary(self, ci_prob: float = 0.89) -> pd.DataFrame:
        """One unrounded row for each quantity: mean, sd and an equal-tailed interval, named as ArviZ names it.

        An exact fit computes them in closed form. A sampled fit adds mcse_mean, ess_bulk, ess_tail and r_hat.
        """
        check_is_fitted(self)
        levels, diagnostics = interval_levels(ci_prob), {}
        if self.trace_ is None:
            marginals = FlatMarginals(self._layout, self._reference().marginals)
            mean, sd, (low, high) = marginals.mean(), marginals.std(), marginals.ppf(levels[:, None])
        else:
            (mean, sd, low, high), diagnostics = describe(self._series(), levels), vars(self.diagnostics_)
        lb, ub = interval_columns(ci_prob)
        return pd.DataFrame(
            {"mean": mean, "sd": sd, lb: low, ub: high, **diagnostics},
            self._layout.quantities,
        )

    def point_estimates(self) -> pd.DataFrame:
        """The rows of `summary` with columns mle, map and mean; NaN where one does not exist.

        `map` is the joint mode in variances and probabilities, without Jacobians.
        """
        check_is_fitted(self)
        estimates = zip(
            ("mle", "map", "mean"), (*self._point_estimates(), self._posterior_mean()), strict=True
        )
        return pd.DataFrame(
            {name: self._layout.flat(values) for name, values in estimates}, self._layout.quantities
        )

    # Storage.

    def _needs_no_fit(self) -> bool:
        """Whether the options alone make a whole model, as a network's given tables do."""
        return False

    def __getstate__(self) -> dict[str, Any]:
        left_out = {*self._cached(), *self._transient}
        return {name: value for name, value in super().__getstate__().items() if name not in left_out}

    def save(self, path: PathLike) -> None:
        """Write the fit to one netCDF file, atomically and without pickle or the rows. `bz.load` reads it."""
        from bayeszoo.io import saved

        if not self._needs_no_fit():
            check_is_fitted(self)
        trace = getattr(self, "trace_", None)
        named = trace and len(trace.draws) <= saved.MAX_NAMED_VARIABLES
        saved.write(path, self, self._layout.dataset(trace.draws) if trace and named else None)


def load(path: PathLike) -> Any:
    """Open a model that `save` wrote. A damaged, foreign or newer file is an InputError."""
    from bayeszoo.io import saved

    return saved.read(path)

"""What every model offers: one fit by either twin, summaries, ArviZ data and saving."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bayeszoo.core import interrupts, options
from bayeszoo.core.diagnostics import Diagnostics, as_series, diagnose
from bayeszoo.core.errors import ConvergenceWarning, InputError, warn
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.reference import Reference
from bayeszoo.core.threads import serial_blas
from bayeszoo.core.trace import MAX_TRACE_SIZE, Sampling, Trace
from bayeszoo.estimators.convergence import convergence_doubts
from bayeszoo.estimators.identifiers import notice_identifiers
from bayeszoo.estimators.inputs import in_memory
from bayeszoo.estimators.labels import Coords
from bayeszoo.estimators.layout import FlatMarginals, Layout
from bayeszoo.io.atomic import PathLike
from bayeszoo.registry import concept_of

if TYPE_CHECKING:
    import xarray as xr

type Seed = int | np.random.Generator | np.random.RandomState | None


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


def seed_from(random_state: Seed) -> int:
    """One whole number from any form of `random_state`. A generator moves on by one draw."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        options.whole("random_state", random_state, least=0)
    return int(np.random.default_rng(random_state).integers(2**31 - 1))


class Estimator(BaseEstimator):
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

    method: str
    draws: int | None
    tune: int | None
    chains: int | None
    random_state: Seed

    method_: str
    seed_: int
    prior_: Any
    coords_: Coords
    solution_: Any
    trace_: Trace | None
    diagnostics_: Diagnostics | None
    doubts_: tuple[str, ...]

    _default_tune: ClassVar = {"nuts": 400, "gibbs": 200}
    #: Draws a chain at a check's first look. With four chains of NUTS that is an effective size of about 4,000.
    _first_check_draws: ClassVar[int] = 3000
    #: The most draws a chain that a check grows to.
    _most_check_draws: ClassVar[int] = 60_000
    #: Whether `fit` leaves the rows of Dask collections on their workers. The CLI then offers --scheduler.
    _distributed: ClassVar[bool] = False
    #: Attributes that are neither saved nor pickled, as they hold the rows.
    _transient: ClassVar[tuple[str, ...]] = ()

    # What a concept supplies.

    @staticmethod
    def _example() -> Example:
        raise NotImplementedError

    def _ingest(self, arguments: dict[str, Any]) -> None:
        """Check the options and the data, and set what both twins need, `prior_` and `coords_` included."""
        raise NotImplementedError

    def _solve(self) -> Any:
        """Run the reference. The record returned becomes `solution_`. It may add to `doubts_`."""
        raise NotImplementedError

    def _run_sampler(self, sampling: Sampling) -> Trace:
        """Run the sampler `method_`. Import from `bayeszoo.models` here, so that exact fits never load PyMC."""
        raise NotImplementedError

    def _variables(self) -> dict[str, tuple[str, ...]]:
        """Each variable's dimensions, which are keys of `coords_`. A name cannot hold "/"."""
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

    # Fitting.

    def _chosen_method(self) -> str:
        concept = concept_of(self)
        method = options.one_of("method", self.method, ("auto", "analytic", *concept.samplers))
        if method == "auto":
            return "analytic" if concept.reference == "exact" else concept.samplers[0]
        return method

    def _sampling(self) -> Sampling:
        return Sampling(
            1000 if self.draws is None else options.whole("draws", self.draws),
            self._default_tune.get(self.method_, 0)
            if self.tune is None
            else options.whole("tune", self.tune, least=0),
            4 if self.chains is None else options.whole("chains", self.chains),
            self.seed_,
        )

    def _bind(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Arguments as `fit` would name them."""
        return dict(inspect.signature(self.fit).bind(*args, **kwargs).arguments)

    def _cached(self) -> list[str]:
        return [name for name in vars(self) if isinstance(getattr(type(self), name, None), cached_property)]

    def _forget(self, names: list[str]) -> None:
        for name in names:
            del self.__dict__[name]

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """An error or Ctrl-C inside leaves the model as it was. That works because state is never mutated."""
        before = dict(vars(self))
        self._forget(self._cached())
        try:
            with serial_blas(), interrupts.safely():
                yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _fit(self, **arguments: Any) -> Self:
        """The body of every `fit`."""
        with self._all_or_nothing():
            self._forget([name for name in vars(self) if name.endswith("_") and not name.startswith("_")])
            self._prepare()
            self._take_in(arguments)
            self._infer()
        return self._warned()

    def _take_in(self, arguments: dict[str, Any]) -> None:
        self._ingest(arguments := self._at_hand(arguments))
        # A formula says which columns it uses.
        if getattr(self, "formula", None) is None and not self.__sklearn_is_fitted__():
            notice_identifiers(arguments.get("X"))

    def _at_hand(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments with scanned files and Dask collections read whole, for a model that cannot stream them."""
        return {name: in_memory(value) for name, value in arguments.items()}

    def _prepare(self) -> None:
        """Check the shared options before any work is done."""
        self.method_, self.seed_ = self._chosen_method(), seed_from(self.random_state)
        self._sampling()

    def _infer(self, trace: Trace | None = None) -> None:
        self._forget(self._cached())
        self.solution_, self.trace_, self.diagnostics_, self.doubts_ = None, None, None, ()
        if self.method_ == "analytic":
            self.solution_ = self._solve()
        else:
            self._keep(trace or self._run_sampler(self._sampling()))

    def _keep(self, trace: Trace) -> None:
        """Store and diagnose a run, ours or a user's."""
        size = next(iter(trace.draws.values())).shape[:2]
        self.trace_ = replace(trace, draws=self._layout.shaped(trace.draws, size))
        series = self._series()
        self.diagnostics_ = diagnose(series, self._layout.originals)
        self.doubts_ += convergence_doubts(trace, series, self.diagnostics_, self._layout.quantities)

    def _warned(self) -> Self:
        if self.doubts_:
            message = f"This {type(self).__name__} fit did not converge. {' '.join(self.doubts_)}"
            warn(ConvergenceWarning(message))
        return self

    def _twin(self, trace: Trace | None = None, **changes: Any) -> Self:
        """A fit to the same data with the same prior, by another method or length, or holding a user's draws."""
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self), **changes)
        twin._prepare()
        with serial_blas(), interrupts.safely():
            twin._infer(trace)
        return twin

    # Results.

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self._variables(), self.coords_)

    @property
    def converged_(self) -> bool:
        """Whether the fit gave no cause for doubt; see `doubts_`."""
        return not self.doubts_

    def _series(self) -> Array:
        """A sampled fit's draws, (quantity, chain, draw)."""
        assert self.trace_ is not None
        size = next(iter(self.trace_.draws.values())).shape[:2]
        return as_series(self._layout.flat(self.trace_.draws, size))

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
            series, diagnostics = self._series(), vars(self.diagnostics_)
            values = np.ascontiguousarray(series).reshape(len(series), -1)
            mean, sd, (low, high) = (
                values.mean(axis=1),
                values.std(axis=1, ddof=1),
                np.quantile(values, levels, axis=1),
            )
        name = f"eti{100 * ci_prob:g}"
        return pd.DataFrame(
            {"mean": mean, "sd": sd, f"{name}_lb": low, f"{name}_ub": high, **diagnostics},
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

    def __sklearn_is_fitted__(self) -> bool:
        return "doubts_" in vars(self)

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


def require_draws(draws: int, width: int) -> None:
    """Refuse draws of `width` numbers each that would pass the limit of a trace, before they are made."""
    if draws * width > MAX_TRACE_SIZE:
        raise InputError(
            f"{draws:,} draws of {width:,} numbers each would take {8e-9 * draws * width:,.1f} GB, and the limit "
            f"is {8e-9 * MAX_TRACE_SIZE:.0f} GB. Lower draws or n_samples."
        )


def interval_levels(ci_prob: float) -> Array:
    """The two quantile levels of an equal-tailed interval."""
    if not 0 < options.numbers("ci_prob", ci_prob) < 1:
        raise InputError(f"ci_prob must lie between 0 and 1, but it is {ci_prob!r}.")
    return np.array([1 - ci_prob, 1 + ci_prob]) / 2


def load(path: PathLike) -> Any:
    """Open a model that `save` wrote. A damaged, foreign or newer file is an InputError."""
    from bayeszoo.io import saved

    return saved.read(path)

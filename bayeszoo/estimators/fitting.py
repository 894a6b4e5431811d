"""The course of a fit: check the options, read the data, run one twin, and keep all of the result or none."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator

from bayeszoo.core import interrupts, options
from bayeszoo.core.diagnostics import Diagnostics, as_series, diagnose
from bayeszoo.core.errors import ConvergenceWarning, warn
from bayeszoo.core.options import Seed, seed_from
from bayeszoo.core.records import Array
from bayeszoo.core.threads import serial_blas
from bayeszoo.core.trace import Sampling, Trace
from bayeszoo.estimators.convergence import convergence_doubts
from bayeszoo.estimators.identifiers import notice_identifiers
from bayeszoo.estimators.inputs import in_memory
from bayeszoo.estimators.labels import Coords
from bayeszoo.estimators.layout import Layout
from bayeszoo.registry import concept_of


class Fitting(BaseEstimator):
    """The half of `Estimator` that makes a fit. State is replaced and never changed, so copies can share it."""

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
    #: Whether `fit` leaves the rows of Dask collections on their workers. The CLI then offers --scheduler.
    _distributed: ClassVar[bool] = False

    # What a concept supplies.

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

    # Fitting.

    def _chosen_method(self) -> str:
        concept = concept_of(self)
        method = options.one_of("method", self.method, ("auto", "analytic", *concept.samplers))
        if method == "auto":
            return "analytic" if concept.reference == "exact" else concept.samplers[0]
        return method

    def _chains(self) -> int:
        return 4 if self.chains is None else options.whole("chains", self.chains)

    def _sampling(self) -> Sampling:
        return Sampling(
            1000 if self.draws is None else options.whole("draws", self.draws),
            self._default_tune.get(self.method_, 0)
            if self.tune is None
            else options.whole("tune", self.tune, least=0),
            self._chains(),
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

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self._variables(), self.coords_)

    def _series(self) -> Array:
        """A sampled fit's draws, (quantity, chain, draw)."""
        assert self.trace_ is not None
        size = next(iter(self.trace_.draws.values())).shape[:2]
        return as_series(self._layout.flat(self.trace_.draws, size))

    def __sklearn_is_fitted__(self) -> bool:
        return "doubts_" in vars(self)

"""Models whose data are independent rows: reading them, and what each row's likelihood gives."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from bayeszoo.core import options, progress
from bayeszoo.core.errors import DataWarning, InputError, listing, warn
from bayeszoo.core.fingerprint import fingerprint, same
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.threads import blocks, thread_map
from bayeszoo.core.trace import MAX_TRACE_SIZE
from bayeszoo.estimators.base import Estimator
from bayeszoo.estimators.inputs import Batch
from bayeszoo.estimators.labels import Coords, Labels
from bayeszoo.estimators.layout import as_index

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr


@dataclass(frozen=True)
class Encoded:
    """Rows as arrays.

    y: what the model describes. given: what it conditions on, such as trials, exposure or predictors.
    coords: the labels that the numbers in these arrays stand for.
    """

    y: Any
    weight: Array
    coords: Coords
    group: Any = None
    given: Any = None

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def sizes(self) -> Array:
        """`given`, where that is each row's trials or exposure and defaults to 1."""
        return np.ones(len(self)) if self.given is None else self.given

    def take(self, rows: slice | Array) -> "Encoded":
        """Some rows, by position."""
        arrays = {name: value for name, value in vars(self).items() if name != "coords" and value is not None}
        return replace(self, **{name: value[rows] for name, value in arrays.items()})

    def distinct(self) -> tuple["Encoded", slice | Array]:
        """One row of each kind, weights aside, and where every row is among those."""
        arrays = [array for array in (self.y, self.group, self.given) if array is not None]
        if not all(isinstance(array, np.ndarray) for array in arrays):
            return self, slice(None)
        _, first, inverse = np.unique(np.column_stack(arrays), axis=0, return_index=True, return_inverse=True)
        return self.take(first), inverse


class RowEstimator(Estimator):
    """Shared option: missing is "error", or "drop" to leave out rows with gaps.

    Shared attributes: n_rows_ and n_dropped_ count the rows used and left out, and columns_ holds the column
    names behind each argument of `fit`. A fit refers to its rows without copying them; they are never saved.
    """

    n_rows_: int
    n_dropped_: int
    columns_: dict[str, tuple[Any, ...]]
    fingerprint_: float

    _batch: Batch | None = None
    _transient: ClassVar[tuple[str, ...]] = ("_batch",)
    #: Arguments of `fit` whose gaps the model handles itself.
    _gaps_allowed: ClassVar[tuple[str, ...]] = ()
    #: Arguments of `fit` that exist only for scikit-learn's sake.
    _ignored: ClassVar[tuple[str, ...]] = ()

    # What a concept supplies.

    def _read(self, batch: Batch, known: Coords) -> Encoded:
        """Check and encode rows. Dimensions in `known` must keep those labels; others come from the rows."""
        raise NotImplementedError

    def _log_likelihood(self, draws: Draws, rows: Encoded) -> Array:
        """ln p(y | parameters), shaped (draw, row)."""
        raise NotImplementedError

    def _simulate(self, draws: Draws, rows: Encoded, rng: np.random.Generator) -> Array:
        """New values in place of `rows.y`, shaped (draw, row, ...)."""
        raise NotImplementedError

    def _pymc_model(self, rows: Encoded) -> "pm.Model":
        raise NotImplementedError

    def _observed(self, rows: Encoded) -> tuple[str, tuple[str, ...]]:
        """The observed variable's name, and its dimensions after "row"."""
        return "y", ()

    def _outcome_labels(self, rows: Encoded) -> Labels:
        """What the outcomes 0, 1, ... stand for, if they are not counts."""
        return rows.coords.get("category", rows.coords.get("class", ()))

    def _exact_leave_one_out(self, rows: Encoded) -> Array | None:
        """ln p(row | the other rows), where that has a closed form."""
        return None

    def _fingerprint(self, rows: Encoded) -> float:
        """Override this where `rows.y` holds label numbers, which depend on the labels seen."""
        return fingerprint(rows.y, rows.weight)

    # Reading.

    def _batch_of(self, arguments: dict[str, Any]) -> Batch:
        return Batch.of({name: value for name, value in arguments.items() if name not in self._ignored})

    def _complete(self, batch: Batch) -> Batch:
        missing = (
            options.one_of("missing", self.missing, ("error", "drop")) if hasattr(self, "missing") else None
        )
        return batch.complete(missing, self._gaps_allowed)

    def _report_dropped(self, dropped: int, total: int) -> None:
        if dropped:
            warn(DataWarning(f"Left out {dropped:,} of {total:,} rows, which have missing values."))

    def _read_all(self, arguments: dict[str, Any]) -> Encoded:
        """Read rows in one piece and set the shared attributes: `_ingest` for a model without statistics."""
        self._batch = batch = self._batch_of(arguments)
        rows = self._read(self._complete(batch), {})
        self.n_rows_, self.n_dropped_, self.columns_ = len(rows), len(batch) - len(rows), batch.names()
        self.coords_, self.fingerprint_ = dict(rows.coords), self._fingerprint(rows)
        self._report_dropped(self.n_dropped_, len(batch))
        return rows

    def _new_rows(self, arguments: dict[str, Any]) -> Encoded:
        """Rows to score. None is dropped, so that results line up with the input."""
        check_is_fitted(self)
        return self._read(self._batch_of(arguments).complete(None, self._gaps_allowed), self.coords_)

    def _whole_rows(self, batch: Batch) -> Array | None:
        """Under missing="drop", which rows can be predicted, if not all."""
        if getattr(self, "missing", None) != "drop" or not (gaps := batch.gaps(self._gaps_allowed)).any():
            return None
        warn(DataWarning(f"{gaps.sum():,} of {len(gaps):,} rows have missing values, and get no prediction."))
        return np.flatnonzero(~gaps)

    def _fitted_rows(self, *args: Any, **kwargs: Any) -> Encoded:
        """The rows of the fit: those it refers to, or the same ones given again as `fit` took them."""
        check_is_fitted(self)
        batch = self._batch_of(self._bind(*args, **kwargs)) if args or kwargs else self._batch
        if batch is None:
            raise InputError(
                "A loaded, streamed or updated model does not hold its rows. Pass them as for fit."
            )
        rows = self._read(self._complete(batch), self.coords_)
        if not same(self._fingerprint(rows), self.fingerprint_):
            raise InputError(
                "These rows differ from those of the fit, or have changed since. Pass the fit's rows."
            )
        return rows

    def _data_in_words(self) -> str:
        columns = "".join(f"; {name}: {', '.join(map(str, names))}" for name, names in self.columns_.items())
        dropped = f" ({self.n_dropped_:,} with missing values left out)" if self.n_dropped_ else ""
        return f"{self.n_rows_:,} {'row' if self.n_rows_ == 1 else 'rows'}{dropped}{columns}"

    # What the likelihood gives.

    def _row_blocks(self, draws: Draws, rows: Encoded) -> list[slice]:
        """Runs of rows whose values under all the draws take about 4 MB."""
        size = len(next(iter(draws.values()))) * int(np.prod(np.shape(rows.y)[1:]))
        return blocks(len(rows), max(1, 500_000 // size))

    def _averaged_log_likelihood(self, rows: Encoded) -> Array:
        """ln of each row's likelihood, averaged over the draws."""
        draws, (rows, repeats) = self._posterior_draws(), rows.distinct()

        def average(block: slice) -> Array:
            # SciPy's logsumexp takes three times as long.
            pointwise = self._log_likelihood(draws, rows.take(block))
            top = np.nan_to_num(pointwise.max(axis=0), neginf=0)
            pointwise = pointwise - top
            update(block.stop)
            with np.errstate(divide="ignore"):
                return np.log(np.exp(pointwise, out=pointwise).mean(axis=0)) + top

        with progress.task("Scoring", len(rows)) as update:
            return np.concatenate(thread_map(average, self._row_blocks(draws, rows)))[repeats]

    def _predict_table(self, arguments: dict[str, Any], length: int) -> pd.DataFrame:
        """What `bayeszoo predict` writes beside a file's `length` rows: by default, each one's log density."""
        if not arguments.keys() & {"X", "y"}:
            raise InputError(f"The file needs the fit's columns: {listing(sum(self.columns_.values(), ()))}.")
        return pd.DataFrame({"log_predictive": self._averaged_log_likelihood(self._new_rows(arguments))})

    def _predictive_groups(self, draws: Draws, rows: Encoded, chains: int) -> dict[str, "xr.Dataset"]:
        """ArviZ's observed_data and posterior_predictive."""
        import xarray as xr

        name, inner = self._observed(rows)
        coords = {"row": np.arange(len(rows))} | {dim: as_index(self.coords_[dim]) for dim in inner}
        simulated = self._simulate(draws, rows, np.random.default_rng([self.seed_, 1]))
        simulated = simulated.reshape(chains, -1, *simulated.shape[1:])
        steps = {"chain": np.arange(chains), "draw": np.arange(simulated.shape[1])}
        return {
            "observed_data": xr.Dataset({name: (("row", *inner), rows.y.astype(simulated.dtype))}, coords),
            "posterior_predictive": xr.Dataset(
                {name: (("chain", "draw", "row", *inner), simulated)}, steps | coords
            ),
        }

    def add_predictive(self, *args: Any, **kwargs: Any) -> "xr.DataTree":
        """Add observed_data, posterior_predictive and log_likelihood to `idata_`, and return it.

        Then `az.loo` and `az.plot_ppc_dist` work. A loaded or updated model needs `fit`'s arguments again.
        A row with the frequency weight w appears w times.
        """
        rows, draws = self._fitted_rows(*args, **kwargs), self._posterior_draws()
        if np.any(rows.weight != np.rint(rows.weight)):
            raise InputError(
                "add_predictive repeats each row by its sample_weight, which must be whole numbers."
            )
        chains, length = (self.idata_["posterior"].sizes[dim] for dim in ("chain", "draw"))
        if (size := chains * length * rows.weight.sum() * np.prod(rows.y.shape[1:])) > MAX_TRACE_SIZE:
            raise InputError(
                f"Predictions for {rows.weight.sum():,.0f} rows under {chains * length:,} draws would take "
                f"{8e-9 * size:.1f} GB, and the limit is {8e-9 * MAX_TRACE_SIZE:.0f} GB. Lower draws, or use "
                "bz.compare(..., by='loo'), which needs no such array."
            )
        rows = rows.take(np.repeat(np.arange(len(rows)), rows.weight.astype(int)))
        groups = self._predictive_groups(draws, rows, chains)
        pointwise = np.concatenate(
            [self._log_likelihood(draws, rows.take(b)) for b in self._row_blocks(draws, rows)], axis=1
        )
        groups["log_likelihood"] = groups["posterior_predictive"][["chain", "draw", "row"]].assign(
            {
                self._observed(rows)[0]: (
                    ("chain", "draw", "row"),
                    pointwise.reshape(chains, length, len(rows)),
                )
            }
        )
        for name, group in groups.items():
            self.idata_[name] = group
        return self.idata_

    def to_pymc(self, *args: Any, **kwargs: Any) -> "pm.Model":
        """Take `fit`'s arguments, and return the plain row-by-row PyMC model, to sample or to extend."""
        draft = clone(self)
        draft._prepare()
        draft._ingest(self._bind(*args, **kwargs))
        return draft._pymc_model(draft._read(draft._complete(draft._batch), draft.coords_))

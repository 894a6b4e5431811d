"""Models with sufficient statistics: one pass over blocks of rows, whose results merge in any order."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

from sklearn.utils.validation import check_is_fitted

from bayeszoo.core import progress
from bayeszoo.core.records import record
from bayeszoo.estimators.inputs import Batch
from bayeszoo.estimators.labels import Coords, merge_coords, widen
from bayeszoo.estimators.rows import Encoded, RowEstimator


@record("tally")
class Tally:
    """All that is kept of some rows: their statistics, the labels that index those, and the bookkeeping."""

    statistics: Any
    coords: Coords
    rows: int
    dropped: int
    fingerprint: float


class StatisticsEstimator(RowEstimator):
    """Adds `partial_fit`, and `log_evidence_` for exact fits. `tally_.statistics` holds the statistics."""

    tally_: Tally

    #: Dimensions whose labels the first rows fix. Any other may gain labels from later rows.
    _fixed_dims: ClassVar[tuple[str, ...]] = ("column",)

    # What a concept supplies.

    def _statistics(self, rows: Encoded) -> Any:
        """A record with `merge(other)`, and `axes` for `labels.widen`."""
        raise NotImplementedError

    def _make_prior(self) -> Any:
        """The prior, from the options and the merged statistics. `coords_` is set and may be replaced."""
        raise NotImplementedError

    def _log_evidence(self) -> float:
        raise NotImplementedError

    def _widen(self, statistics: Any, old: Coords, new: Coords) -> Any:
        return widen(statistics, old, new)

    # The one pass.

    def _tally(self, batch: Batch, known: Coords) -> Tally:
        rows = self._read(self._complete(batch), known)
        return Tally(
            self._statistics(rows), rows.coords, len(rows), len(batch) - len(rows), self._fingerprint(rows)
        )

    def _merge(self, first: Tally | None, second: Tally) -> Tally:
        if first is None:
            return second
        coords = merge_coords(first.coords, second.coords)
        a, b = (self._widen(tally.statistics, tally.coords, coords) for tally in (first, second))
        return Tally(
            a.merge(b),
            coords,
            first.rows + second.rows,
            first.dropped + second.dropped,
            first.fingerprint + second.fingerprint,
        )

    def _accumulate(self, tally: Tally | None, batches: Iterable[Batch], size: int | None = None) -> Tally:
        done = 0
        with progress.task("Reading rows", size) as update:
            for batch in batches:
                for block in batch.split():
                    known = (
                        {d: labels for d, labels in tally.coords.items() if d in self._fixed_dims}
                        if tally
                        else {}
                    )
                    tally = self._merge(tally, self._tally(block, known))
                    update(done := done + len(block))
        assert tally is not None
        return tally

    def _ingest(self, arguments: dict[str, Any]) -> None:
        before = getattr(self, "tally_", None)
        batch = self._batch_of(arguments)
        self.tally_ = tally = self._accumulate(before, [batch], len(batch))
        self._batch = None if before else batch
        self.columns_ = batch.names() | getattr(self, "columns_", {})
        self.n_rows_, self.n_dropped_, self.fingerprint_ = tally.rows, tally.dropped, tally.fingerprint
        self.coords_ = dict(tally.coords)
        self.prior_ = self._make_prior()
        self._report_dropped(tally.dropped - (before.dropped if before else 0), len(batch))

    def partial_fit(self, *args: Any, **kwargs: Any) -> Self:
        """Add rows, given as for `fit`. Any split or order of the data gives the result of one `fit`."""
        return self._partial_fit(**self._bind(*args, **kwargs))

    def _partial_fit(self, **arguments: Any) -> Self:
        with self._all_or_nothing():
            self._prepare()
            self._ingest(arguments)
            self._infer()
        return self._warned()

    # Exact results.

    def _exact(self, attribute: str) -> Any:
        """`solution_`, for the sake of an attribute that only exact fits have."""
        check_is_fitted(self)
        if self.solution_ is None:
            raise AttributeError(f"Only an exact fit has {attribute}: use method='analytic'.")
        return self.solution_

    @property
    def log_evidence_(self) -> float:
        """ln P(data) of the rows as given, conditional on `prior_`."""
        self._exact("log_evidence_")
        if isinstance(prior := getattr(self, "prior", None), str) and prior == "flat":
            raise AttributeError("A flat prior has no evidence: use the default prior.")
        return self._log_evidence()

"""Models with sufficient statistics: one pass over blocks of rows, whose results merge in any order."""

from functools import partial, reduce
from itertools import chain
from typing import Any, ClassVar, Self

from sklearn.utils.validation import check_is_fitted

from bayeszoo.core import progress
from bayeszoo.core.options import is_flat
from bayeszoo.core.records import record
from bayeszoo.core.threads import serial_blas
from bayeszoo.estimators.bare import Columns
from bayeszoo.estimators.inputs import Batch
from bayeszoo.estimators.labels import Coords, merge_coords, widen
from bayeszoo.estimators.parts import Arguments, Parts, Piece, dask_parts, file_parts, fold, rows_of
from bayeszoo.estimators.rows import Encoded, RowEstimator

#: The rows of a Dask collection that come to the caller, which learns the columns from them.
_FIRST_ROWS = 10_000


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

    _distributed = True
    _transient: ClassVar[tuple[str, ...]] = ("_batch", "_rest")
    #: Dimensions whose labels the first rows fix. Any other may gain labels from later rows.
    _fixed_dims: ClassVar[tuple[str, ...]] = ("column",)
    #: If a call has no other arguments, a few columns of Parquet go to `_from_columns`.
    _bare_arguments: ClassVar[tuple[str, ...]] = ()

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

    def _from_columns(self, columns: Columns, length: int, before: Tally) -> Tally | None:
        """The tally of a file's later chunk, straight from its columns by way of `bare`, or else None.

        Options and names have passed `_read` with the rows `before`. A chunk with a doubtful cell must give None.
        """
        raise NotImplementedError

    # The one pass.

    def _tally(self, batch: Batch, known: Coords) -> Tally:
        return self._tally_rows(self._read(self._complete(batch), known), len(batch))

    def _tally_rows(self, rows: Encoded, length: int) -> Tally:
        """Of the complete ones among `length` rows."""
        return Tally(
            self._statistics(rows), rows.coords, len(rows), length - len(rows), self._fingerprint(rows)
        )

    def _merge(self, first: Tally | None, second: Tally) -> Tally:
        if first is None:
            return second
        coords, a, b = first.coords, first.statistics, second.statistics
        if second.coords != coords:
            coords = merge_coords(first.coords, second.coords)
            a, b = self._widen(a, first.coords, coords), self._widen(b, second.coords, coords)
        rows, dropped = first.rows + second.rows, first.dropped + second.dropped
        return Tally(a.merge(b), coords, rows, dropped, first.fingerprint + second.fingerprint)

    def _known(self, tally: Tally | None) -> Coords:
        return (
            {dim: labels for dim, labels in tally.coords.items() if dim in self._fixed_dims} if tally else {}
        )

    def _length(self, arguments: Arguments) -> int:
        return len(RowEstimator._batch_of(self, arguments))

    def _tally_partition(self, known: Coords, arguments: Arguments) -> Tally | None:
        """What a Dask worker does."""
        if not self._length(arguments):
            return None
        with serial_blas():
            tallies = (self._tally(block, known) for block in self._batch_of(arguments).split())
            return reduce(self._merge, tallies, None)

    def _tally_chunk(self, before: Tally, piece: Piece) -> Tally:
        """What a thread does with a chunk of a file, which is small enough as it is."""
        quick = (columns := piece.columns()) and self._from_columns(columns, len(piece.chunk), before)
        return quick or self._tally(self._batch_of(piece.arguments()), self._known(before))

    def _accumulate(self, tally: Tally | None, batch: Batch, rest: Parts | None) -> Tally:
        """Add a batch, and the parts that come after it."""
        done, in_file = 0, not isinstance(rest, list | None)
        with progress.task("Reading rows", len(batch)) as update:
            for block in [batch] if in_file else batch.split():
                tally = self._merge(tally, self._tally(block, self._known(tally)))
                update(done := done + len(block))
        assert tally is not None
        if rest is None:
            return tally
        work = (
            partial(self._tally_chunk, tally)
            if in_file
            else partial(self._tally_partition, self._known(tally))
        )
        found = fold(work, self._merge, rest, "Reading rows")
        return tally if found is None else self._merge(tally, found)

    def _at_hand(self, arguments: Arguments) -> Arguments:
        """The first rows, from which the columns are learnt. `_rest` hands `_ingest` the others."""
        given = {name for name, value in arguments.items() if value is not None}
        bare = given <= {*self._bare_arguments} and getattr(self, "formula", None) is None
        if (runs := file_parts(arguments, bare)) is not None:
            self._rest: Parts = chain([chunks := next(runs)], runs)
            return next(chunks).arguments()
        if (parts := dask_parts(arguments)) is None:
            return arguments
        from dask import delayed

        while True:
            part = parts.pop(0)
            first = delayed(rows_of)(part, slice(_FIRST_ROWS)).compute()
            if (length := self._length(first)) or not parts:
                remainder = [delayed(rows_of)(part, slice(length, None))] if length == _FIRST_ROWS else []
                self._rest = remainder + parts
                return first

    def _ingest(self, arguments: Arguments) -> None:
        before = getattr(self, "tally_", None)
        batch, rest = self._batch_of(arguments), self.__dict__.pop("_rest", None)
        self.tally_ = tally = self._accumulate(before, batch, rest)
        self._batch = batch if before is None and rest is None else None
        self.columns_ = batch.names() | getattr(self, "columns_", {})
        self.n_rows_, self.n_dropped_, self.fingerprint_ = tally.rows, tally.dropped, tally.fingerprint
        self.coords_ = dict(tally.coords)
        self.prior_ = self._make_prior()
        self._report_dropped(tally.dropped - (before.dropped if before else 0), tally.rows + tally.dropped)

    def partial_fit(self, *args: Any, **kwargs: Any) -> Self:
        """Add rows, given as for `fit`. Any split or order of the data gives the result of one `fit`."""
        return self._partial_fit(**self._bind(*args, **kwargs))

    def _partial_fit(self, **arguments: Any) -> Self:
        with self._all_or_nothing():
            self._prepare()
            self._take_in(arguments)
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
        if is_flat(self):
            raise AttributeError("A flat prior has no evidence: use the default prior.")
        return self._log_evidence()

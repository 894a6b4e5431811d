"""From the rows to their triangular factor, which is all that a linear regression keeps of them."""

import warnings
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeszoo.core.design import Factor
from bayeszoo.core.errors import DataWarning
from bayeszoo.core.fingerprint import fingerprint_of_columns
from bayeszoo.core.gaussian.moments import of_columns
from bayeszoo.core.records import Array
from bayeszoo.estimators import bare, inputs
from bayeszoo.estimators.design.base import Regression
from bayeszoo.estimators.design.matrix import factor_by_level, factor_of, require_width
from bayeszoo.estimators.inputs import Batch
from bayeszoo.estimators.labels import Coords
from bayeszoo.estimators.parts import Arguments, Piece, dask_parts, file_parts, fold
from bayeszoo.estimators.rows import Encoded
from bayeszoo.estimators.statistics import StatisticsEstimator, Tally

if TYPE_CHECKING:
    from bayeszoo.estimators.design.formula import Formula


class FactorTotals(Regression, StatisticsEstimator):
    """`tally_.statistics` is the `Factor` of the numbers, an indicator for every level, and y."""

    _bare_arguments = ("X", "y")

    def _at_hand(self, arguments: Arguments) -> Arguments:
        """A new formula first goes through all the parts, which `_source` hands to `_lesson`."""
        first = super()._at_hand(arguments)
        if self.formula is None or hasattr(self, "formula_") or first is arguments:
            return first
        from bayeszoo.estimators.design.survey import Survey

        draft = self._draft_formula(super(Regression, self)._tables(first)["X"])
        if draft and Survey(draft, self._typed).possible:
            self._source = arguments
            return first
        del self._rest
        return super(StatisticsEstimator, self)._at_hand(arguments)

    def _lesson(self, draft: "Formula", rows: Batch) -> tuple["Formula", Batch]:
        from bayeszoo.estimators.design.survey import Survey

        source, survey = self.__dict__.pop("_source", None), Survey(draft, self._typed)
        if source is None or survey.needless(rows):
            return draft, rows

        def look(part: Piece | Arguments) -> Any:
            arguments = part.arguments() if isinstance(part, Piece) else part
            return survey.of(self._complete(self._batch_of(arguments)))

        parts = file_parts(source) or dask_parts(source) or []
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # The next pass repeats them.
            found = fold(look, survey.merge, parts, "Reading levels and ranges")
        return (draft, rows) if found is None else (survey.informed(found), found.rows)

    def _tally(self, batch: Batch, known: Coords) -> Tally:
        if self.formula_ is None:
            return super()._tally(batch, known)
        from bayeszoo.estimators.design.sums import factor_of_formula

        whole = self._complete(batch)
        frame = self._typed(whole["X"])
        rows = Encoded(self._read_target(whole, known)[0], inputs.weights(whole), {})
        found = factor_of_formula(self.formula_, frame, rows.y, rows.weight)
        return Tally(found, {}, len(rows), len(batch) - len(rows), self._fingerprint(rows))

    def _read_target(self, batch: Batch, known: Coords) -> tuple[Array, Coords]:
        y = self._response(batch).column("y")
        if isinstance(y.dtype, pd.StringDtype) and pd.to_numeric(y[:100], errors="coerce").isna().all():
            inputs.refuse(
                y, y.notna().to_numpy(), "y", "a number is needed. For classes, use LogisticRegression"
            )
        return inputs.real(y, "y"), {}

    def _statistics(self, rows: Encoded) -> Factor:
        require_width(rows.given.numbers.shape[1], self.schema_, rows.coords)
        runs = self.schema_.level_slices(rows.coords) if self.formula_ is None else []
        return factor_of(rows.given, runs, rows.y, rows.weight)

    def _from_columns(self, columns: bare.Columns, length: int, before: Tally) -> Tally | None:
        X, schema = columns["X"], self.schema_
        if tuple(X) != schema.names:
            return None
        values = bare.floats([*map(X.get, schema.named("numbers")), *columns["y"].values()])
        level = bare.encode(*map(X.get, schema.named("codes"))) if schema.level_dims else (None, ())
        if not (values and level):
            return None
        require_width(len(values) - 1, schema, coords := dict.fromkeys(schema.level_dims, level[1]))
        sums = of_columns(values, group=level[0], groups=len(level[1]) or 1)
        found = factor_by_level(sums) if coords else Factor.from_moments(sums)
        return None if found is None else Tally(found, coords, length, 0, fingerprint_of_columns(values[-1:]))

    def _columns_among(self, statistics: Factor, old: Coords, new: Coords) -> Array:
        """Where the numbers, the new levels and y are in statistics with the old levels, or -1."""
        size = len(statistics.mean)
        if self.formula_ is not None:
            return np.arange(size)
        numbers, levels = len(self.schema_.places["numbers"]), self.schema_.level_positions(old, new)
        return np.concatenate([np.arange(numbers), np.where(levels < 0, -1, levels + numbers), [size - 1]])

    def _widen(self, statistics: Factor, old: Coords, new: Coords) -> Factor:
        if old == new:
            return statistics
        require_width(len(self.schema_.places["numbers"]), self.schema_, new)
        return statistics.take(self._columns_among(statistics, old, new))

    @cached_property
    def _factor(self) -> Factor:
        """The factor of [design, y]."""
        columns = self._columns_among(self.tally_.statistics, self.tally_.coords, self.coords_)
        return self.tally_.statistics.take(columns[[*self.design_.order, -1]])

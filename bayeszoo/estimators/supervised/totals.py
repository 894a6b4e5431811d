"""One pass over the rows for totals by class, which are all that a generative classifier keeps of them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayeszoo.core import options
from bayeszoo.core.counts import look_up, totals_of
from bayeszoo.core.fingerprint import fingerprint, label_numbers
from bayeszoo.core.gaussian import Moments
from bayeszoo.core.naive_bayes import events, word_counts
from bayeszoo.core.supervised import ClassStatistics, Extremes, count_levels, sum_levels
from bayeszoo.estimators import bare, labels
from bayeszoo.estimators.inputs import Batch, as_label
from bayeszoo.estimators.labels import Coords, Labels
from bayeszoo.estimators.rows import Encoded
from bayeszoo.estimators.statistics import StatisticsEstimator, Tally
from bayeszoo.estimators.supervised.classifier import MAX_CLASSES, Classifier


class ClassTotals(Classifier, StatisticsEstimator):
    """`tally_.statistics` is a `ClassStatistics`. `declared_` holds classes that were named, with rows or not."""

    class_prior: Any
    declared_: Labels

    _ignored: ClassVar[tuple[str, ...]] = ("classes",)
    _bare_arguments = ("X", "y")

    def _moments(self, rows: Encoded) -> Moments:
        """Of the columns of numbers. A concept supplies this."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is (n, p), with numbers, text or categories, and y holds each row's class, (n,)."""
        return self._fit(X=X, y=y, sample_weight=sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, with the result of one `fit`. New classes may turn up; `classes` names some in advance."""
        return self._partial_fit(X=X, y=y, sample_weight=sample_weight, classes=classes)

    def _ingest(self, arguments: dict[str, Any]) -> None:
        named = [] if (classes := arguments.get("classes")) is None else list(classes)
        named += list(self.class_prior.keys()) if isinstance(self.class_prior, Mapping | pd.Series) else []
        self.declared_ = tuple(map(as_label, named))
        super()._ingest(arguments)

    def _learn_columns(self, batch: Batch) -> None:
        self._require_columns(batch["X"])
        super()._learn_columns(batch)

    def _require_room(self, coords: Coords) -> None:
        classes, sizes = len(coords["class"]), [len(coords[dim]) for dim in self.schema_.level_dims]
        what = f"{classes:,} classes by {len(self.schema_.names):,} columns with {sum(sizes):,} levels"
        options.require_cells(
            classes * (len(self.schema_.names) + sum(sizes)), what, "Is y or a column an ID?"
        )

    def _statistics(self, rows: Encoded) -> ClassStatistics:
        self._require_room(rows.coords)
        table, by_class = rows.given, (rows.y, len(rows.coords["class"]), rows.weight)
        return ClassStatistics(
            totals_of(rows.weight, rows.y, by_class[1]),
            self._moments(rows),
            Extremes.of(table.numbers),
            count_levels(
                table.codes, sum(len(rows.coords[dim]) for dim in self.schema_.level_dims), *by_class
            ),
            events(table.counts, *by_class),
            word_counts(table.words, *by_class),
        )

    def _from_columns(self, columns: bare.Columns, length: int, before: Tally) -> Tally | None:
        X, y = self.schema_.read_bare(columns["X"], length), bare.encode(*columns["y"].values())
        if not (X and y and len(y[1]) <= MAX_CLASSES):
            return None
        found = self._tally_rows(Encoded(y[0], np.ones(length), {"class": y[1]} | X[1], given=X[0]), length)
        return found if found.statistics.moments.tame else None

    def _widen(self, statistics: ClassStatistics, old: Coords, new: Coords) -> ClassStatistics:
        if old == new:
            return statistics
        self._require_room(new)
        return statistics.widened(
            labels.positions(new["class"], old["class"]), self.schema_.level_positions(old, new)
        )

    def _merge(self, first: Tally | None, second: Tally) -> Tally:
        if first is not None and not (first.rows and second.rows):  # No rows means no classes to widen.
            return replace(first if first.rows else second, dropped=first.dropped + second.dropped)
        return super()._merge(first, second)

    def _accumulate(self, *args: Any, **kwargs: Any) -> Tally:
        tally = super()._accumulate(*args, **kwargs)
        self._require_data(tally.rows)
        coords = tally.coords | {"class": labels.ordered({*tally.coords["class"], *self.declared_})}
        return replace(tally, statistics=self._widen(tally.statistics, tally.coords, coords), coords=coords)

    def _fingerprint(self, rows: Encoded) -> float:
        """It covers X too, as the evidence does."""
        table, own = rows.given, look_up(label_numbers(rows.coords["class"]), rows.y)
        if table.codes.size:
            levels = [level for dim in self.schema_.level_dims for level in rows.coords[dim]]
            own += sum_levels(table.codes, label_numbers(levels))
        parts = [
            own,
            table.numbers,
            table.counts,
            *([] if table.words is None else [table.words.sum(axis=1)]),
        ]
        return sum(fingerprint(part, rows.weight) for part in parts if part.size)

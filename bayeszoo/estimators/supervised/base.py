"""Reading X and y by scikit-learn's conventions, and predicting block by block."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from bayeszoo.core import progress
from bayeszoo.core.errors import DataWarning, InputError, warn
from bayeszoo.core.fingerprint import fingerprint, label_numbers
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.supervised import Table
from bayeszoo.core.threads import blocks, serial_blas, thread_map
from bayeszoo.estimators import inputs, labels
from bayeszoo.estimators.inputs import Batch, listing
from bayeszoo.estimators.labels import Coords
from bayeszoo.estimators.rows import Encoded, RowEstimator
from bayeszoo.estimators.supervised.columns import Predictors, Schema, kinds_of, names_of

MAX_CLASSES = 10_000


class SupervisedEstimator(RowEstimator):
    """X is a DataFrame, an array (n, p) or a sparse array; y has one value for each row.

    `schema_` holds the kind of each column, which the first rows fix. `Encoded.given` is a `Table`.
    """

    schema_: Schema

    _fixed_dims: ClassVar[tuple[str, ...]] = ()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    # What a concept supplies.

    def _read_target(self, batch: Batch, known: Coords) -> tuple[Array, Coords]:
        raise NotImplementedError

    def _learn_columns(self, batch: Batch) -> None:
        """Set `schema_`, and whatever else the first rows fix."""
        self.schema_ = Schema(names_of(batch["X"]), kinds_of(batch["X"]))

    def _read_table(self, batch: Batch, known: Coords) -> tuple[Table, Coords, dict[Any, set[Any]]]:
        return self.schema_.read(batch["X"], known, gaps="X" in self._gaps_allowed)

    # Reading.

    def _tables(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as pandas objects or sparse arrays, with X as a table."""
        given = arguments.get("X")
        if given is None:
            raise InputError("X is None, but this model needs a table of predictors.")
        tables = dict(Batch.of(arguments).tables)
        if tables["X"].ndim == 1:
            if not isinstance(given, pd.Series) or given.name is None:
                raise InputError(
                    "X has one dimension. Reshape your data with X.reshape(-1, 1) if it is one column, or "
                    "X.reshape(1, -1) if it is one row."
                )
            tables["X"] = tables["X"].to_frame()
        if (
            "sample_weight" in tables
            and tables["sample_weight"].ndim > 1
            and isinstance(arguments["sample_weight"], np.ndarray)
        ):
            raise InputError("sample_weight must have one number for each row, and one dimension.")
        return tables

    def _matched(self, X: Any) -> Any:
        """X with the fit's columns, in their order."""
        names = self.schema_.names
        unnamed = sparse.issparse(X) or isinstance(X.columns, pd.RangeIndex) or names[:1] == (0,)
        if unnamed and X.shape[1] != len(names):
            expected = f"{type(self).__name__} is expecting {len(names)} features as input"
            raise InputError(f"X has {X.shape[1]} features, but {expected}.")
        return X if sparse.issparse(X) else Batch({"X": X}).frame("X", names)

    def _batch_of(self, arguments: dict[str, Any]) -> Predictors:
        batch = Batch(self._tables(arguments))
        if hasattr(self, "schema_"):
            batch = Batch(batch.tables | {"X": self._matched(batch["X"])})
        # A row of weight zero must not bring a class or a level with it.
        if (
            "sample_weight" in batch
            and not (weight := inputs.weights(batch.complete(None, ("X", "y")))).all()
        ):
            if not weight.any():
                raise InputError("Every sample_weight is zero, but at least one row must count.")
            batch = batch.take(np.flatnonzero(weight))
        return Predictors(batch.tables)

    def _ingest(self, arguments: dict[str, Any]) -> None:
        if not hasattr(self, "schema_"):
            batch = self._batch_of(arguments)
            if batch["y"].ndim == 2 and isinstance(arguments["y"], np.ndarray) and batch["y"].shape[1] == 1:
                warn(DataConversionWarning("A column-vector y was passed when a 1d array was expected."))
            self._require_data(len(batch))
            self._learn_columns(batch)
        self._take_rows(arguments)

    def _take_rows(self, arguments: dict[str, Any]) -> None:
        super()._ingest(arguments)

    def _require_data(self, rows: int) -> None:
        if not rows:
            raise InputError("There are no complete rows to fit (0 samples), and at least 1 is needed.")

    def _require_columns(self, X: Any) -> None:
        if not X.shape[1]:
            raise InputError(f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")

    def _read(self, batch: Batch, known: Coords) -> Encoded:
        table, coords, unseen = self._read_table(batch, known)
        self._report_unseen([unseen])
        y, classes = self._read_target(batch, known)
        return Encoded(y, inputs.weights(batch), classes | coords, given=table)

    def _report_unseen(self, found: list[dict[Any, set[Any]]]) -> None:
        columns = dict.fromkeys(name for part in found for name in part)
        if columns:
            levels = {
                name: labels.ordered(set().union(*(part.get(name, ()) for part in found))) for name in columns
            }
            cases = "; ".join(
                f"{listing(new, 3)} in column {name!r}" for name, new in list(levels.items())[:5]
            )
            warn(DataWarning(f"The fit has not seen {cases}. Such cells count as unknown."))

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.names)

    @property
    def feature_names_in_(self) -> Array:
        if not all(isinstance(name, str) for name in self.schema_.names):
            raise AttributeError("The columns of the fit had no names.")
        return np.array(self.schema_.names, dtype=object)

    # Predicting.

    def _each_block(self, X: Any, function: Callable[[Table], Array]) -> Array:
        """Stack what a function gives for the blocks of X. No row is dropped, so results line up with X."""
        batch = self._batch_of({"X": X})
        first, *rest = batch.slices(light=True)

        def answer(rows: slice) -> tuple[Array, dict[Any, set[Any]]]:
            block = batch.take(rows) if rest else batch
            table, _, unseen = self._read_table(block.complete(None, self._gaps_allowed), self.coords_)
            return function(table), unseen

        def fill(rows: slice) -> dict[Any, set[Any]]:
            result[rows], unseen = answer(rows)
            update(rows.stop)
            return unseen

        with progress.task("Predicting", len(batch)) as update, serial_blas():
            start, unseen = answer(first)
            result = np.empty((len(batch), *start.shape[1:]), start.dtype)
            result[first] = start
            self._report_unseen([unseen, *thread_map(fill, rest)])
        return result

    def _row_blocks(self, draws: Draws, rows: Encoded) -> list[slice]:
        width = len(self.coords_.get("class", (0,)))
        return blocks(len(rows), max(1, 2_000_000 // (len(next(iter(draws.values()))) * width)))


class Classifier(ClassifierMixin, SupervisedEstimator):
    """`classes_` are the sorted labels of y, and the order of `predict_proba`'s columns."""

    def _scorer(self) -> Callable[[Table], Array]:
        """A function from rows to (K, n) log probabilities of the classes, up to a constant for each row."""
        raise NotImplementedError

    def _read_target(self, batch: Batch, known: Coords) -> tuple[Array, Coords]:
        column = batch.column("y")
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.cat.remove_unused_categories()
        elif column.dtype.kind in "fc":
            values = inputs.real(column, "y")
            rule = "a class is text or a whole number. For a continuous target, use LinearRegression"
            inputs.refuse(column, values != np.rint(values), "y", rule)
        codes, seen = labels.encode(column, "y", known.get("class"))
        if len(seen) > MAX_CLASSES:
            raise InputError(
                f"y has over {MAX_CLASSES:,} classes, which is the limit. Is it an ID or a measurement?"
            )
        classes = labels.ordered(seen)
        return labels.positions(seen, classes)[codes], {"class": classes}

    def _fingerprint(self, rows: Encoded) -> float:
        return fingerprint(label_numbers(rows.coords["class"])[rows.y], rows.weight)

    @property
    def classes_(self) -> Array:
        found = self.coords_["class"]
        return np.array(found, dtype=object if any(isinstance(label, str) for label in found) else None)

    def _classify(self, X: Any, finish: Callable[[Array], Array]) -> Array:
        check_is_fitted(self)
        scorer = self._scorer()
        return self._each_block(X, lambda table: finish(scorer(table)))

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, (n, K)."""
        return self._classify(X, lambda scores: log_softmax(scores, axis=0).T)

    def predict_proba(self, X: Any) -> Array:
        """The probability (n, K) of each of `classes_`, averaged over the posterior."""
        return self._classify(X, lambda scores: softmax(scores, axis=0).T)

    def decision_function(self, X: Any) -> Array:
        """The log-odds (n,) of the second class in `predict_proba`; for more classes, `predict_log_proba`."""
        check_is_fitted(self)
        if len(self.classes_) != 2:
            return self.predict_log_proba(X)
        return self._classify(X, lambda scores: scores[1] - scores[0])

    def predict(self, X: Any) -> Array:
        """The most probable class (n,) of each row."""
        check_is_fitted(self)
        classes = self.classes_
        return self._classify(X, lambda scores: classes[scores.argmax(axis=0)])

    def _class_logits(self, draws: Draws, table: Table) -> Array:
        """Like `_scorer`, for each draw: (S, K, n)."""
        raise NotImplementedError

    def _simulate(self, draws: Draws, rows: Encoded, rng: np.random.Generator) -> Array:
        parts = (self._class_logits(draws, rows.given[block]) for block in self._row_blocks(draws, rows))
        return np.concatenate(
            [(logits + rng.gumbel(size=logits.shape)).argmax(axis=1) for logits in parts], axis=1
        )

    def _predict_table(self, arguments: dict[str, Any], length: int) -> pd.DataFrame:
        """What the CLI writes for new rows."""
        p = self.predict_proba(arguments["X"])
        shares = {f"p_{label}": column for label, column in zip(self.coords_["class"], p.T, strict=True)}
        return pd.DataFrame({"predicted": self.classes_[p.argmax(axis=1)], **shares})

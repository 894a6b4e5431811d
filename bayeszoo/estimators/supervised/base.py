"""Reading X and y by scikit-learn's conventions, and predicting block by block."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from bayeszoo.core import progress
from bayeszoo.core.errors import DataWarning, InputError, listing, warn
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.supervised import Table
from bayeszoo.core.threads import blocks, serial_blas, thread_map
from bayeszoo.estimators import inputs, labels
from bayeszoo.estimators.inputs import Batch
from bayeszoo.estimators.labels import Coords, Labels
from bayeszoo.estimators.rows import Encoded, RowEstimator
from bayeszoo.estimators.supervised.columns import (
    Predictors,
    Schema,
    is_blank_text,
    kind_of,
    kinds_of,
    names_of,
)


class SupervisedEstimator(RowEstimator):
    """X is a DataFrame, an array (n, p) or a sparse array; y has one value for each row.

    `schema_` holds the kind of each column, which the first rows fix. `Encoded.given` is a `Table`.
    """

    missing: str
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

    def _response(self, batch: Batch) -> Batch:
        """The batch with y as the model describes it."""
        return batch

    def _row_width(self) -> int:
        """Roughly how many numbers the prediction of one row holds at once."""
        raise NotImplementedError

    # Reading.

    def _tables(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as pandas objects or sparse arrays, with X as a table."""
        given = arguments.get("X")
        if given is None:
            raise InputError("X is None, but this model needs a table of predictors.")
        tables = dict(super()._batch_of(arguments).tables)
        if tables["X"].ndim == 1:
            if not isinstance(given, pd.Series) or given.name is None:
                raise InputError(
                    "X has one dimension. Reshape your data with X.reshape(-1, 1) if it is one column, or "
                    "X.reshape(1, -1) if it is one row. For texts, pass word counts, as from CountVectorizer."
                )
            tables["X"] = tables["X"].to_frame()
        if (
            "sample_weight" in tables
            and tables["sample_weight"].ndim > 1
            and isinstance(arguments["sample_weight"], np.ndarray)
        ):
            raise InputError("sample_weight must have one number for each row, and one dimension.")
        return tables

    def _matched(self, X: Any, strict: bool = False) -> Any:
        """X with the fit's columns, in their order. Other named columns are ignored, or if `strict` refused."""
        names = self.schema_.names
        unnamed = sparse.issparse(X) or isinstance(X.columns, pd.RangeIndex) or names[:1] == (0,)
        if unnamed and X.shape[1] != len(names):
            expected = f"{type(self).__name__} is expecting {len(names)} features as input"
            raise InputError(f"X has {X.shape[1]} features, but {expected}.")
        if sparse.issparse(X):
            return X
        if not (unnamed or strict) and X.shape[1] > len(names):
            wanted = set(names)
            if sum(kept := [name in wanted for name in names_of(X)]) == len(names):
                X = X.loc[:, kept]
        return Batch({"X": X}).frame("X", names)

    def _batch_of(self, arguments: dict[str, Any]) -> Predictors:
        batch = Batch(self._tables(arguments))
        if hasattr(self, "schema_"):
            batch = Batch(batch.tables | {"X": self._matched(batch["X"])})
        # A row of weight zero must not bring a class or a level with it.
        if (
            "sample_weight" in batch
            and not (weight := inputs.weights(batch.complete(None, ("X", "y")))).all()
        ):
            batch = batch.take(np.flatnonzero(weight))
        return Predictors(batch.tables)

    def _ingest(self, arguments: dict[str, Any]) -> None:
        unjudged = []
        if hasattr(self, "schema_"):
            self._matched(self._tables(arguments)["X"], strict=True)
        else:
            batch = self._batch_of(arguments)
            if isinstance(y := arguments.get("y"), np.ndarray) and y.shape[1:] == (1,):
                warn(DataConversionWarning("A column-vector y was passed when a 1d array was expected."))
            # The first part of a stream may have no row that counts.
            batch = batch if len(batch) else self._batch_of(arguments | {"sample_weight": None})
            self._require_data(len(batch))
            self._learn_columns(batch)
            if not sparse.issparse(X := batch["X"]):
                places, names = self.schema_.places["codes"], self.schema_.names
                unjudged = [names[j] for j in places if is_blank_text(X.iloc[:, j])]
        self._take_rows(arguments)
        for name in unjudged:
            if (levels := self._levels_of(name)) and kind_of(pd.Series(levels, dtype="str")) == "number":
                raise InputError(
                    f"Column {name!r} is stored as text and starts with gaps only, but later holds numbers such as "
                    f"{levels[0]!r}. Store it as numbers or, if those are labels, as a Categorical."
                )

    def _levels_of(self, name: Any) -> Labels:
        """The levels that the fit found in a categorical column."""
        return self.coords_.get(self.schema_.level_dims[self.schema_.named("codes").index(name)], ())

    def _take_rows(self, arguments: dict[str, Any]) -> None:
        super()._ingest(arguments)

    def _require_data(self, rows: int) -> None:
        if not rows:
            raise InputError(
                "There is no complete row with a weight above zero to fit (0 samples), and at least 1 is needed."
            )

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
        """The number of columns of X that the fit reads."""
        return len(self.schema_.names)

    @property
    def feature_names_in_(self) -> Array:
        """Their names, if all are text."""
        if not all(isinstance(name, str) for name in self.schema_.names):
            raise AttributeError("The columns of the fit had no names.")
        return np.array(self.schema_.names, dtype=object)

    # Predicting.

    def _blocks(self, length: int, most: int = 2**15) -> list[slice]:
        """Runs of at most so many rows, and fewer where their predictions would hold over 16 MB."""
        return blocks(length, min(most, max(2**21 // self._row_width(), 16)))

    def _each_block(self, X: Any, function: Callable[[Table], Array]) -> Array:
        """Stack what a function gives for the blocks of X. Results line up with X: a dropped row gets NaN."""
        batch = self._batch_of({"X": X})
        if (whole := self._whole_rows(batch)) is not None:
            found = self._each_block(batch.take(whole)["X"], function)
            padded = np.full(
                (len(batch), *found.shape[1:]), np.nan, float if found.dtype.kind == "f" else object
            )
            padded[whole] = found
            return padded
        first, *rest = self._blocks(len(batch), batch.block_size(fitting=False))

        def answer(rows: slice) -> tuple[Array, dict[Any, set[Any]]]:
            block = batch.take(rows) if rest else batch
            table, _, unseen = self._read_table(block.complete("error", self._gaps_allowed), self.coords_)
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

    def _each_rows(self, rows: Encoded, function: Callable[[Encoded], Array]) -> Array:
        """Like `_each_block`, for rows that are read already."""
        with serial_blas():
            return np.concatenate(thread_map(lambda part: function(rows.take(part)), self._blocks(len(rows))))

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> tuple[pd.Series, Array, Array]:
        """The true and the predicted y, and the weights. Rows with gaps count as they would in a fit."""
        check_is_fitted(self)
        given = self._batch_of({"X": X, "y": y, "sample_weight": sample_weight})
        batch = self._complete(given)
        if not len(batch):
            raise InputError("There is no complete row to score.")
        self._report_dropped(len(given) - len(batch), len(given))
        return self._response(batch).column("y"), self.predict(batch["X"]), inputs.weights(batch)

    def _predictions(self, X: Any) -> pd.DataFrame:
        """The columns that the CLI writes for complete rows."""
        raise NotImplementedError

    def _predict_table(self, arguments: dict[str, Any], length: int) -> pd.DataFrame:
        """What the CLI writes. Under missing="drop", a row with gaps keeps its place and gets no prediction."""
        batch = self._batch_of({"X": arguments["X"]})
        if (whole := self._whole_rows(batch)) is None:
            return self._predictions(batch["X"])
        table = self._predictions(batch.take(whole)["X"]).set_axis(whole)
        labelled = {name: object for name, dtype in table.dtypes.items() if dtype.kind != "f"}
        return table.astype(labelled).reindex(range(len(batch)))

    def _row_blocks(self, draws: Draws, rows: Encoded) -> list[slice]:
        width = len(self.coords_.get("class", (0,)))
        return blocks(len(rows), max(1, 2_000_000 // (len(next(iter(draws.values()))) * width)))

"""Classes: their labels, and predictions from their log probabilities."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from bayeszoo.core.errors import DataWarning, InputError, warn
from bayeszoo.core.fingerprint import fingerprint, label_numbers
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.supervised import Table
from bayeszoo.core.threads import serial_blas
from bayeszoo.estimators import inputs, labels
from bayeszoo.estimators.inputs import Batch
from bayeszoo.estimators.labels import Coords
from bayeszoo.estimators.rows import Encoded
from bayeszoo.estimators.supervised.base import SupervisedEstimator

MAX_CLASSES = 10_000


class Classifier(ClassifierMixin, SupervisedEstimator):
    """`classes_` are the sorted labels of y, and the order of `predict_proba`'s columns."""

    def _scorer(self) -> Callable[[Table], Array]:
        """A function from rows to (K, n) log probabilities of the classes, up to a constant for each row."""
        raise NotImplementedError

    def _read_target(self, batch: Batch, known: Coords) -> tuple[Array, Coords]:
        column = self._response(batch).column("y")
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
        return labels.renumbered(codes, labels.positions(seen, classes)), {"class": classes}

    def _ingest(self, arguments: dict[str, Any]) -> None:
        super()._ingest(arguments)
        classes = self.coords_["class"]
        if len(classes) > max(20, self.n_rows_ / 10) and not any(isinstance(label, str) for label in classes):
            warn(
                DataWarning(
                    f"y has {len(classes):,} different numbers in {self.n_rows_:,} rows, and each is fitted as a "
                    "class. If y is a measurement, use LinearRegression."
                )
            )

    def _fingerprint(self, rows: Encoded) -> float:
        return fingerprint(label_numbers(rows.coords["class"])[rows.y], rows.weight)

    @property
    def classes_(self) -> Array:
        """The sorted labels of y, (K,)."""
        found = self.coords_["class"]
        return np.array(found, dtype=object if any(isinstance(label, str) for label in found) else None)

    def _classify(self, X: Any, finish: Callable[[Array], Array]) -> Array:
        check_is_fitted(self)
        with serial_blas():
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

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy of `predict`. A formula's left side may stand in for y."""
        truth, predicted, weight = self._scored(X, y, sample_weight)
        codes, seen = labels.encode(truth, "y")
        return float(np.average(np.array(seen, dtype=object)[codes] == predicted, weights=weight))

    def _own_scores(self, rows: Encoded) -> Array:
        """What `_scorer` gives each row's own class, (n,)."""
        with serial_blas():
            scorer = self._scorer()
        return self._each_rows(rows, lambda part: scorer(part.given)[part.y, np.arange(len(part))])

    def _class_logits(self, draws: Draws, table: Table) -> Array:
        """Like `_scorer`, for each draw: (S, K, n)."""
        raise NotImplementedError

    def _simulate(self, draws: Draws, rows: Encoded, rng: np.random.Generator) -> Array:
        parts = (self._class_logits(draws, rows.given[block]) for block in self._row_blocks(draws, rows))
        return np.concatenate(
            [(logits + rng.gumbel(size=logits.shape)).argmax(axis=1) for logits in parts], axis=1
        )

    def _predictions(self, X: Any) -> pd.DataFrame:
        p = self.predict_proba(X)
        shares = {f"p_{label}": column for label, column in zip(self.coords_["class"], p.T, strict=True)}
        return pd.DataFrame({"predicted": self.classes_[p.argmax(axis=1)], **shares})

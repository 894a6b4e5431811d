"""The conjugate models: one posterior for each group, and predictions for new rows."""

from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bayeszoo.core import options
from bayeszoo.core.errors import InputError, listing
from bayeszoo.core.options import Seed, interval_levels, seed_from
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.trace import Trace, require_draws
from bayeszoo.estimators import inputs, labels
from bayeszoo.estimators.base import Description
from bayeszoo.estimators.decision import DecisionEstimator
from bayeszoo.estimators.inputs import Batch
from bayeszoo.estimators.labels import Coords
from bayeszoo.estimators.layout import as_index
from bayeszoo.estimators.rows import Encoded

if TYPE_CHECKING:
    from bayeszoo.models.rows import Rows

#: Past this share of an estimate, the report says that the prior supplies much of it.
NOTABLE_PRIOR_SHARE = 0.25


def group_count(coords: Coords) -> int:
    """Numerics always have a group axis; without groups its length is 1."""
    return len(coords["group"]) if "group" in coords else 1


def in_words(values: Array) -> str:
    """A hyperparameter: one number, a short list, or a range."""
    flat = np.ravel(values)
    if flat.size and np.all(flat == flat[0]):
        return f"{flat[0]:.4g}"
    if flat.size <= 8:
        return f"[{', '.join(f'{value:.4g}' for value in flat)}]"
    return f"{flat.min():.4g} to {flat.max():.4g}"


class GroupedEstimator(DecisionEstimator):
    """Adds `groups` and the posterior predictive.

    Methods that describe new rows take the arguments of `fit` that rows are conditioned on: `groups`, and
    `trials` or `exposure` (default 1). Without `groups` they describe one row for each group of the fit.
    """

    #: The argument that gives a row's size, if any.
    _size: ClassVar[str | None] = None
    #: That argument, where the fit had one number for all rows.
    constant_size_: float | None = None

    # What a concept supplies.

    def _read_outcome(self, batch: Batch, size: Array | None, known: Coords) -> tuple[Array, Coords]:
        """The outcome as an array, and the labels that go with it."""
        raise NotImplementedError

    def _predictive(self, rows: Encoded) -> Any:
        """A frozen SciPy distribution of each element of the new rows."""
        raise NotImplementedError

    def _log_predictive(self, rows: Encoded) -> Array:
        raise NotImplementedError

    def _prior_share(self) -> Draws:
        """How much of each estimate comes from the prior, from 0 to 1."""
        raise NotImplementedError

    # Reading.

    def _ingest(self, arguments: dict[str, Any]) -> None:
        super()._ingest(arguments)
        if self._size and isinstance(size := arguments.get(self._size), Real):
            self.constant_size_ = float(size)

    def _dims(self, *inner: str) -> tuple[str, ...]:
        return ("group", *inner) if "group" in self.coords_ else inner

    def _by_group(self, values: Array, leading: int = 1) -> Array:
        """Restore the group axis, after the leading ones, where the variables have none."""
        return values if "group" in self.coords_ else np.expand_dims(values, leading)

    def _read_conditions(self, batch: Batch, known: Coords) -> Encoded:
        group, coords, size = np.zeros(len(batch), dtype=np.intp), {}, None
        if "groups" in batch:
            group, coords["group"] = labels.encode(batch.column("groups"), "groups", known.get("group"))
        if self._size is not None and self._size in batch:
            size = (inputs.counts if self._size == "trials" else inputs.amounts)(
                batch.column(self._size), self._size
            )
        return Encoded(None, inputs.weights(batch), coords, group, size)

    def _read(self, batch: Batch, known: Coords) -> Encoded:
        rows = self._read_conditions(batch, known)
        y, coords = self._read_outcome(batch, rows.given, known)
        return Encoded(y, rows.weight, rows.coords | coords, rows.group, rows.given)

    def _infer(self, trace: Trace | None = None) -> None:
        if self.method_ != "analytic" and not group_count(self.coords_):
            raise InputError(
                "There are no rows, and so no groups to sample. Leave out groups to sample the prior."
            )
        super()._infer(trace)

    def _require_groups(self, given: bool) -> None:
        if given != ("group" in self.coords_):
            raise InputError(
                "The fit had no groups."
                if given
                else "The fit had groups, so each row needs one: pass groups=."
            )

    def _new_rows(self, arguments: dict[str, Any]) -> Encoded:
        check_is_fitted(self)
        self._require_groups(arguments.get("groups") is not None)
        return super()._new_rows(arguments)

    def _conditions(self, conditions: dict[str, Any]) -> Encoded:
        check_is_fitted(self)
        if unknown := conditions.keys() - {"groups", self._size}:
            allowed = " and ".join(filter(None, ("groups", self._size)))
            raise InputError(f"New rows are described by {allowed}, not by {listing(unknown)}.")
        if conditions.get("groups") is not None:
            self._require_groups(True)
        elif "group" in self.coords_:
            conditions = conditions | {"groups": as_index(self.coords_["group"])}
        batch = Batch.of(conditions)
        return self._read_conditions(
            batch.complete(None) if batch.tables else Batch.of({"one": 0}), self.coords_
        )

    def _pymc_rows(self, rows: Encoded) -> "Rows":
        from bayeszoo.models.rows import Rows

        return Rows(rows.group, rows.weight, self._layout.dimensions)

    def _description(self, model: tuple[str, ...], prior: tuple[str, ...], *notes: str) -> Description:
        share = self._layout.flat(self._prior_share())[self._layout.distinct]
        heavy = self._layout.quantities[self._layout.distinct][share > NOTABLE_PRIOR_SHARE]
        if len(heavy):
            named = ", ".join(heavy[:5]) + (f" and {len(heavy) - 5:,} more" if len(heavy) > 5 else "")
            notes += (
                f"The data say little about {named}: the prior supplies up to {share.max():.0%} of the estimate.",
            )
        return Description(self._data_in_words(), model, prior, notes + self._pooling_notes())

    def _data_in_words(self) -> str:
        count = group_count(self.coords_)
        groups = f" in {count:,} {'group' if count == 1 else 'groups'}" if "group" in self.coords_ else ""
        rows, separator, columns = super()._data_in_words().partition("; ")
        return rows + groups + separator + columns

    # New rows.

    def predict(self, groups: Any = None, **size: Any) -> Array:
        """The expected outcome of each new row, shaped (row, ...)."""
        rows = self._conditions({"groups": groups, **size})
        expected = self._by_group(next(iter(self._posterior_mean().values())), 0)[rows.group]
        return expected if rows.given is None else (expected.T * rows.given).T

    def predictive(self, groups: Any = None, **size: Any) -> Any:
        """An exact fit's posterior predictive of each element of the new rows, as a frozen SciPy distribution."""
        self._exact("a closed-form predictive")
        rows = self._conditions({"groups": groups, **size})
        single = len(rows) == 1 and "group" not in self.coords_
        frozen = self._predictive(rows)
        return frozen.dist(*(np.squeeze(values) for values in frozen.args)) if single else frozen

    def predict_interval(self, groups: Any = None, ci_prob: float = 0.89, **size: Any) -> tuple[Array, Array]:
        """The lower and upper ends of each new row's equal-tailed predictive interval."""
        rows, levels = self._conditions({"groups": groups, **size}), interval_levels(ci_prob)
        # Rows with the same conditions have the same interval.
        conditions = np.column_stack([rows.group, rows.sizes])
        _, first, inverse = np.unique(conditions, axis=0, return_index=True, return_inverse=True)
        rows = rows.take(first)
        if self.trace_ is None:
            low, high = (self._predictive(rows).ppf(level) for level in levels)
        else:
            draws, rng = self._posterior_draws(), np.random.default_rng(self.seed_)
            simulated = (
                self._simulate(draws, rows.take(block), rng) for block in self._row_blocks(draws, rows)
            )
            low, high = np.concatenate(
                [np.quantile(s, levels, axis=0, method="inverted_cdf") for s in simulated], axis=1
            )
        return low[inverse], high[inverse]

    def sample(self, n_samples: int = 1, groups: Any = None, random_state: Seed = None, **size: Any) -> Array:
        """Posterior predictive draws, shaped (n_samples, row, ...); the row axis is dropped for a single row."""
        rows = self._conditions({"groups": groups, **size})
        rng = np.random.default_rng(seed_from(self.random_state if random_state is None else random_state))
        width = self._layout.size(next(iter(self._variables()))) // max(group_count(self.coords_), 1)
        require_draws(options.whole("n_samples", n_samples), len(rows) * width)
        simulated = self._simulate(self._posterior_draws(n_samples, rng), rows, rng)
        return simulated[:, 0] if len(rows) == 1 else simulated

    def _score_rows(self, rows: Encoded) -> Array:
        return self._log_predictive(rows) if self.trace_ is None else self._averaged_log_likelihood(rows)

    def score_samples(self, *args: Any, **kwargs: Any) -> Array:
        """The log posterior predictive density of each row, given as for `fit`."""
        return self._score_rows(self._new_rows(self._bind(*args, **kwargs)))

    def score(self, *args: Any, **kwargs: Any) -> float:
        """The mean of `score_samples`."""
        rows = self._new_rows(self._bind(*args, **kwargs))
        return float(np.average(self._score_rows(rows), weights=rows.weight))

    def _predict_table(self, arguments: dict[str, Any], length: int) -> pd.DataFrame:
        """What the CLI writes for new rows: expectations, intervals, and scores if the outcome is there."""
        conditions = {name: value for name, value in arguments.items() if name in ("groups", self._size)}
        self._require_groups("groups" in conditions)
        if conditions and (whole := self._whole_rows(Batch.of(conditions))) is not None:
            table = self._predict_table(Batch.of(arguments).take(whole).tables, len(whole))
            return table.set_axis(whole).reindex(range(length))
        parts = zip(
            ("expected", "lower", "upper"),
            (self.predict(**conditions), *self.predict_interval(**conditions)),
            strict=True,
        )
        inner = next(iter(self._variables().values()))[len(self._dims()) :]
        names = [f"_{label}" for label in self.coords_[inner[0]]] if inner else [""]
        table = pd.DataFrame(
            {
                part + name: np.broadcast_to(column, length)
                for part, values in parts
                for name, column in zip(names, values.reshape(len(values), len(names)).T, strict=True)
            }
        )
        if arguments.keys() & {"X", "y"}:
            batch = Batch.of(arguments)
            known = ~batch.gaps()
            table.loc[known, "log_predictive"] = self.score_samples(
                **batch.take(np.flatnonzero(known)).tables
            )
        return table

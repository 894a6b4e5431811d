"""Shares of categories: p ~ Dirichlet(concentration), counts ~ Multinomial(n, p)."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import xlogy

from bayeszoo.analytic import dirichlet_multinomial
from bayeszoo.analytic.beta_binomial import beta_binomial
from bayeszoo.analytic.decision import BETA, Arms
from bayeszoo.core import options
from bayeszoo.core.counts import Counts, Dirichlet, count_labels, count_table, log_orderings
from bayeszoo.core.errors import InputError, listing
from bayeszoo.core.fingerprint import fingerprint, label_numbers
from bayeszoo.core.options import Seed
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.reference import Reference
from bayeszoo.core.trace import Sampling, Trace
from bayeszoo.estimators import inputs, labels
from bayeszoo.estimators.base import Description, Example
from bayeszoo.estimators.grouped import GroupedEstimator, group_count, in_words
from bayeszoo.estimators.inputs import Batch, as_label, refuse
from bayeszoo.estimators.labels import Coords
from bayeszoo.estimators.rows import Encoded

if TYPE_CHECKING:
    import pymc as pm


def _is_tally(y: pd.Series) -> bool:
    """Whether this holds a count for each label in its index, as `value_counts` and `groupby().size()` give."""
    index = y.index
    if (
        y.name not in ("count", None)
        or y.dtype.kind not in "iu"
        or not index.is_unique
        or index.name == "line"
    ):
        return False
    if index.dtype.kind not in "iu" or index.name is not None:
        return y.name == "count" or index.dtype.kind not in "mM"
    return y.name == "count" and not isinstance(index, pd.RangeIndex) and y.is_monotonic_decreasing


class DirichletMultinomial(GroupedEstimator):
    """The shares `p` of K categories, under a Dirichlet prior; one set for each group if there are any.

    `concentration` is a number, K numbers in the order of `coords_["category"]` (sorted labels, or a table's
    columns), or a mapping from label to number, which also declares categories that the data lack.
    New rows are rows of counts over `trials` (default 1).
    """

    _size = "trials"

    def __init__(
        self,
        concentration: Any = 1.0,
        *,
        missing: str = "error",
        method: str = "auto",
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        random_state: Seed = None,
    ) -> None:
        self.concentration, self.missing = concentration, missing
        self.method, self.draws, self.tune, self.chains = method, draws, tune, chains
        self.random_state = random_state

    def fit(self, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """y holds one label a row, (n,), or counts: a table (n, K), or a mapping from label to count."""
        if sample_weight is None and not hasattr(
            type(y), "compute"
        ):  # A streamed source must not be read whole.
            self._refuse_bare_counts(self._batch_of({"y": y})["y"])
        return self._fit(y=y, groups=groups, sample_weight=sample_weight)

    @staticmethod
    def _example() -> Example:
        peas = {"round yellow": 315, "round green": 108, "wrinkled yellow": 101, "wrinkled green": 32}
        return Example(
            "Do Mendel's peas fall into the shares 9/16, 3/16, 3/16 and 1/16?",
            "Mendel (1866), Versuche ueber Pflanzen-Hybriden",
            {"y": pd.Series(np.repeat(list(peas), list(peas.values())), name="pea")},
        )

    def _batch_of(self, arguments: dict[str, Any]) -> Batch:
        y = arguments.get("y")
        if isinstance(y, pd.Series) and arguments.get("groups") is None and _is_tally(y):
            arguments = arguments | {"y": y.to_dict()}
        return super()._batch_of(arguments)

    @staticmethod
    def _refuse_bare_counts(y: Any) -> None:
        """Numbers that never repeat, unlike labels, are almost surely one count for each category."""
        if y.shape[1:] in ((), (1,)) and 1 < y.shape[0] <= 1000:
            values = np.ravel(y)
            if values.dtype.kind in "iuf" and len(set(values)) == len(values) and values.max() > len(values):
                raise InputError(
                    f"y is one column of numbers that never repeat ({listing(values.tolist(), 3)}), so it may hold "
                    "labels or counts. Give counts as a row, [[...]], or as sample_weight beside their labels; "
                    "give labels as text."
                )

    def _read_outcome(self, batch: Batch, size: Array | None, known: Coords) -> tuple[Array, Coords]:
        if batch["y"].shape[1:] in ((), (1,)):
            column = batch.column("y")
            if column.dtype.kind == "f":
                values = inputs.real(column, "y")
                refuse(column, values != np.rint(values), "y", "a label is text or a whole number")
            codes, seen = labels.encode(column, "y", known.get("category"))
            return codes, {"category": seen}
        frame = batch.frame("y", known.get("category"))
        return inputs.counts(frame, "y"), {"category": tuple(map(as_label, frame.columns))}

    def _statistics(self, rows: Encoded) -> Counts:
        groups, categories = group_count(rows.coords), len(rows.coords["category"])
        options.require_cells(
            groups * categories, f"{groups:,} groups of {categories:,} categories", "Is one an ID?"
        )
        if rows.y.ndim == 1:
            return count_labels(rows.y, categories, rows.group, groups, rows.weight)
        return count_table(rows.y, rows.group, groups, rows.weight)

    def _fingerprint(self, rows: Encoded) -> float:
        numbers = label_numbers(rows.coords["category"])
        return fingerprint(numbers[rows.y] if rows.y.ndim == 1 else rows.y * numbers, rows.weight)

    def _make_prior(self) -> Dirichlet:
        seen, given = self.coords_["category"], self.concentration
        categories = seen
        if isinstance(given, Mapping | pd.Series):
            categories, given = tuple(map(as_label, given.keys())), [value for _, value in given.items()]
            if lacking := [label for label in seen if label not in categories]:
                raise InputError(
                    f"concentration has no value for {listing(lacking)}. It has {listing(categories)}."
                )
        elif (
            np.ndim(given)
            and len(seen) < np.shape(given)[-1]
            and set(seen) <= set(range(np.shape(given)[-1]))
        ):
            categories = tuple(range(np.shape(given)[-1]))
        if not categories:
            raise InputError("y has no categories. Name them in concentration, as in {'a': 1, 'b': 1}.")
        self.coords_ = self.coords_ | {"category": categories}
        shape = (group_count(self.coords_), len(categories))
        return Dirichlet(options.positive(f"concentration (for {listing(categories)})", given, shape))

    @property
    def _counts(self) -> Counts:
        """The statistics, over the declared categories too."""
        return self._widen(self.tally_.statistics, self.tally_.coords, self.coords_)

    def _variables(self) -> dict[str, tuple[str, ...]]:
        return {"p": self._dims("category")}

    def _observed(self, rows: Encoded) -> tuple[str, tuple[str, ...]]:
        return "y", () if rows.y.ndim == 1 else ("category",)

    def _solve(self) -> Dirichlet:
        return dirichlet_multinomial.update(self.prior_, self._counts)

    def _reference(self) -> Reference:
        return dirichlet_multinomial.reference(self.solution_)

    def _arms(self, part: int) -> Arms:
        shares = self.solution_.concentration
        return Arms.conjugate(BETA, shares[:, part], np.delete(shares, part, axis=1).sum(axis=1))

    def _run_sampler(self, sampling: Sampling) -> Trace:
        from bayeszoo.models import dirichlet_multinomial, nuts

        return nuts.sample(dirichlet_multinomial.target(self.prior_, self._counts), sampling)

    def _pymc_model(self, rows: Encoded) -> "pm.Model":
        from bayeszoo.models import dirichlet_multinomial

        return dirichlet_multinomial.model(self.prior_, rows.y, self._pymc_rows(rows))

    @property
    def posterior_(self) -> Any:
        """A frozen `scipy.stats.dirichlet` or, with groups, a dict of one for each."""
        frozen = [stats.dirichlet(row) for row in self._exact("posterior_").concentration]
        return dict(zip(self.coords_["group"], frozen, strict=True)) if "group" in self.coords_ else frozen[0]

    def _log_evidence(self) -> float:
        return dirichlet_multinomial.log_evidence(self.prior_, self._counts)

    def _point_estimates(self) -> tuple[Draws, Draws]:
        best = dirichlet_multinomial.maximum_likelihood(self._counts)
        return {"p": best}, {"p": dirichlet_multinomial.mode(self._solve())}

    def _log_likelihood(self, draws: Draws, rows: Encoded) -> Array:
        p = self._by_group(draws["p"])
        if rows.y.ndim == 1:
            return xlogy(1, p[:, rows.group, rows.y])
        return xlogy(rows.y, p[:, rows.group]).sum(axis=2) + log_orderings(rows.y)

    def _simulate(self, draws: Draws, rows: Encoded, rng: np.random.Generator) -> Array:
        p = self._by_group(draws["p"])
        if rows.y is None or rows.y.ndim == 2:
            trials = rows.sizes if rows.y is None else rows.y.sum(axis=1)
            return rng.multinomial(trials.astype(np.int64), p[:, rows.group])
        # One search serves every draw and group, with each one's cumulative shares lifted above the last's.
        which = np.arange(len(p))[:, None] * p.shape[1] + rows.group
        ladder = p.cumsum(axis=2).clip(max=1) + np.arange(p[..., 0].size).reshape(*p.shape[:2], 1)
        found = np.searchsorted(ladder.ravel(), which + rng.random(which.shape), side="right")
        return (found - which * p.shape[2]).clip(0, p.shape[2] - 1)

    def _predictive(self, rows: Encoded) -> Any:
        share, rest = dirichlet_multinomial.one_against_rest(self.solution_)
        return beta_binomial(rows.sizes[:, None], share[rows.group], np.maximum(rest[rows.group], 1e-300))

    def _log_predictive(self, rows: Encoded) -> Array:
        if rows.y.ndim == 1:
            return np.log(dirichlet_multinomial.mean(self.solution_))[rows.group, rows.y]
        return dirichlet_multinomial.log_predictive(self.solution_, rows.y, rows.group)

    def predict_proba(self, groups: Any = None) -> Array:
        """The probability of each category in `coords_["category"]` for one new label, shaped (row, K)."""
        return self.predict(groups)

    def _group_sizes(self) -> Array:
        return self.tally_.statistics.counts.sum(axis=1)

    def _prior_share(self) -> Draws:
        varies = len(self.coords_["category"]) > 1
        return {"p": varies * self.prior_.concentration / self._solve().concentration}

    def _describe(self) -> Description:
        notes = ["Only one category is known, so its share is 1. Declare the others in concentration."]
        return self._description(
            ("counts ~ Multinomial(n, p)",),
            (f"p ~ Dirichlet(concentration = {in_words(self.prior_.concentration)})",),
            *(notes if len(self.coords_["category"]) == 1 else []),
        )

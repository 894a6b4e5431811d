"""Decisions about groups: which is best, by how much, and how sure each rank is."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bayeszoo.analytic.decision import Arms, decide
from bayeszoo.core import decision, progress
from bayeszoo.core.errors import DataWarning, InputError, listing, nearest, warn
from bayeszoo.core.options import MAX_CELLS, interval_levels
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks
from bayeszoo.estimators.inputs import as_label
from bayeszoo.estimators.labels import Labels
from bayeszoo.estimators.layout import as_index
from bayeszoo.estimators.statistics import StatisticsEstimator

#: Up to this many groups, reports show the table of decisions whole. More are shown as a ranking.
FEW_GROUPS = 12

_COLUMNS = pd.Index(decision.COLUMNS)
_RANK_DRAWS = 4000


def _place(option: str, label: Any, among: Labels) -> int:
    """A label is matched by its text, as the command line has nothing else and True must not pass for 1."""
    wanted = str(as_label(label))
    for k, candidate in enumerate(among):
        if str(candidate) == wanted:
            return k
    # A file's "TRUE" or "2.0" has become a boolean or a number, and is typed as it stands in the file.
    for k, candidate in enumerate(among if isinstance(label, str) else ()):
        if isinstance(candidate, bool):
            if str(candidate).lower() == label.lower():
                return k
        elif not isinstance(candidate, str) and pd.to_numeric(label, errors="coerce") == candidate:
            return k
    raise InputError(f"{option} is {label!r}, which the fit does not have. {nearest(label, among)}")


def _direction(higher_is_better: Any) -> bool:
    if not isinstance(higher_is_better, bool | np.bool_):
        raise InputError(f"higher_is_better must be True or False, but it is {higher_is_better!r}.")
    return bool(higher_is_better)


class Question(NamedTuple):
    """The arguments of `compare_groups` that reports, plots and the command line pass along."""

    baseline: Any = None
    higher_is_better: bool = True
    of: Any = None

    def require_answer(self, model: "DecisionEstimator") -> None:
        """Refuse a baseline or a part that the fit does not have."""
        _direction(self.higher_is_better)
        if self.baseline is not None or self.of is not None:
            model._parts(self.of)
            model._baseline(self.baseline)


class DecisionEstimator(StatisticsEstimator):
    """Adds `compare_groups` and `rank_groups`, which are about the model's first variable: p, rate or mu.

    A "part" of it is one category or column, by number. A variable without those has the one part 0.
    """

    # What a concept supplies.

    def _arms(self, part: int) -> Arms:
        """An exact fit's posteriors of the groups, for one category or column."""
        raise NotImplementedError

    def _group_sizes(self) -> Array:
        """How much data each group has, in rows, trials or exposure."""
        raise NotImplementedError

    def _pooling_notes(self) -> tuple[str, ...]:
        """What pooling would change, where that is much."""
        return ()

    # Choosing what to compare.

    def _has_rivals(self) -> bool:
        """Whether there are groups that can differ."""
        return "group" in self.coords_ and all(
            len(self.coords_[dim]) > 1 for dim in {"group", "category"} & self.coords_.keys()
        )

    def _compared(self) -> tuple[str, tuple[str, ...]]:
        """The variable's name, and its dimension after "group", if any."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if not self.coords_.get("group"):
            raise InputError("The fit had no groups, so there is nothing to compare. Pass groups= to fit.")
        name, dims = next(iter(self._variables().items()))
        if dims[1:] == ("category",) and len(self.coords_["category"]) < 2:
            raise InputError("There is only one category, so its share is 1 in every group.")
        return name, dims[1:]

    def _parts(self, of: Any) -> list[int]:
        _, inner = self._compared()
        if of is None:
            return list(range(len(self.coords_[inner[0]]))) if inner else [0]
        if not inner:
            raise InputError(
                f"of names a category or a column, and {type(self).__name__} has none. Leave it out."
            )
        return [_place("of", of, self.coords_[inner[0]])]

    def _baseline(self, baseline: Any) -> int:
        return 0 if baseline is None else _place("baseline", baseline, self.coords_["group"])

    def _values(self, part: int, among: Array | None = None) -> Array:
        """A sampled fit's draws of one part, (G, draw), for all the groups or for some."""
        draws = self._posterior_draws()[self._compared()[0]]
        values = draws.reshape(*draws.shape[:2], -1)[..., part].T
        return np.ascontiguousarray(values if among is None else values[among], dtype=float)

    @cached_property
    def _group_index(self) -> pd.Index:
        return as_index(self.coords_["group"]).rename("group")

    def _labelled(self, tables: list[Array], columns: Any, parts: list[int]) -> pd.DataFrame:
        index = self._group_index.view()
        if len(parts) == 1:
            return pd.DataFrame(tables[0], index, columns, copy=False)
        (dim,) = self._compared()[1]
        index = pd.MultiIndex.from_product([as_index(self.coords_[dim])[parts], index], names=[dim, "group"])
        return pd.DataFrame(np.concatenate(tables), index, columns)

    @cached_property
    def _cautions(self) -> tuple[str, ...]:
        empty = [self.coords_["group"][k] for k in np.flatnonzero(self._group_sizes() == 0)]
        note = f"There is no data for group {listing(empty)}, so the prior alone decides its chance of being best."
        return (note,) * bool(empty) + self._pooling_notes()

    def _advised(self, table: pd.DataFrame) -> pd.DataFrame:
        for note in self._cautions:
            warn(DataWarning(note))
        return table

    # The tables.

    def _decide(
        self, part: int, baseline: int, higher_is_better: bool, levels: Array, among: Array | None = None
    ) -> decision.Decisions:
        """The decisions about one part. With `among`, only those groups take part, and `baseline` counts in them."""
        if self.trace_ is not None:
            return decision.from_draws(self._values(part, among), baseline, higher_is_better, levels)
        arms = self._arms(part)
        arms = arms if among is None else replace(arms, own=arms.own[among])
        return decide(arms, baseline, higher_is_better, levels)

    def _decisions(
        self, baseline: Any = None, higher_is_better: bool = True, of: Any = None, ci_prob: float = 0.89
    ) -> pd.DataFrame:
        parts = self._parts(of)
        question = self._baseline(baseline), _direction(higher_is_better), interval_levels(ci_prob)
        with progress.task("Comparing the groups"):
            tables = [self._decide(part, *question).table() for part in parts]
        return self._labelled(tables, _COLUMNS.view(), parts)

    def compare_groups(
        self, baseline: Any = None, higher_is_better: bool = True, *, of: Any = None, ci_prob: float = 0.89
    ) -> pd.DataFrame:
        """An A/B/n test: one row for each group, by quadrature for an exact fit and from the draws for a sampled one.

        baseline: the label of the group to compare with; by default the first in `coords_["group"]`.
        of: the one category or column to compare. Without it, several give rows indexed by (that label, group).

        Columns:
            mean, sd: the group's posterior. prob_best: the probability that it is the best of all.
            expected_loss: by how much it falls short of the best, on average, in the variable's units.
            prob_beats_baseline: the probability that it is better than the baseline.
            difference, ratio: group - baseline and group / baseline of the means, whichever way is better, and
                their equal-tailed intervals (_lb, _ub). The ratio is NaN if the baseline may be negative.
        """
        return self._advised(self._decisions(baseline, higher_is_better, of, ci_prob))

    def _rank_draws(self, size: int, rng: np.random.Generator) -> Iterator[Array]:
        """Up to `size` joint draws of the variable, in runs that are small enough to hold."""
        name = self._compared()[0]
        runs = blocks(size, max(4_000_000 // self._layout.size(name), 1))
        if self.trace_ is None:
            return (self._posterior_draws(run.stop - run.start, rng)[name] for run in runs)
        draws = self._posterior_draws()[name]
        spaced = draws[:: max(len(draws) // size, 1)]
        return (spaced[run] for run in runs if run.start < len(spaced))

    def _ranking(self, higher_is_better: bool = True, of: Any = None, ci_prob: float = 0.89) -> pd.DataFrame:
        parts, levels, higher = self._parts(of), interval_levels(ci_prob), _direction(higher_is_better)
        name, groups = self._compared()[0], len(self.coords_["group"])
        size = int(np.clip(MAX_CELLS // (groups * len(parts)), 100, _RANK_DRAWS))
        rng, runs = np.random.default_rng(self.seed_), []
        with progress.task("Ranking the groups", size) as update:
            for draws in self._rank_draws(size, rng):
                values = draws.reshape(len(draws), groups, -1)
                runs.append([decision.ranks(values[..., part], higher, rng) for part in parts])
                update(sum(len(run[0]) for run in runs))
        summary = self.summary(ci_prob).iloc[: self._layout.size(name), :4]
        posterior = summary.to_numpy().reshape(groups, -1, 4)
        observed = np.reshape(self._point_estimates()[0][name], (groups, -1))
        tables = []
        for part, pieces in zip(parts, zip(*runs, strict=True), strict=True):
            drawn = np.concatenate(pieces)
            ends = np.quantile(drawn, levels, axis=0, method="inverted_cdf")
            tables.append(np.column_stack([observed[:, part], posterior[:, part], drawn.mean(axis=0), *ends]))
        table = self._labelled(tables, ["observed", *summary.columns, "rank", "rank_lb", "rank_ub"], parts)
        order = np.lexsort([table["rank"], np.repeat(parts, groups)])
        return table.iloc[order].astype({"rank_lb": int, "rank_ub": int})

    def rank_groups(
        self, higher_is_better: bool = True, *, of: Any = None, ci_prob: float = 0.89
    ) -> pd.DataFrame:
        """The groups from best to worst, with how uncertain each one's place is. `of` is as in `compare_groups`.

        Columns: observed (the group's own data alone), the posterior as in `summary`, rank (its mean; 1 is best),
        and its equal-tailed interval rank_lb to rank_ub. Ranks come from up to 4,000 joint draws.
        """
        return self._advised(self._ranking(higher_is_better, of, ci_prob))

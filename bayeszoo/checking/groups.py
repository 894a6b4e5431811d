"""The conjugate models' check, which also compares the twins' decisions about groups."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeszoo.checking import group_tables
from bayeszoo.checking.differences import Differences, proportion_z, tests_of
from bayeszoo.checking.report import Report
from bayeszoo.checking.twins import check_twins, compare_twins
from bayeszoo.core.decision import COLUMNS, MAX_NEGATIVE, Decisions
from bayeszoo.core.diagnostics import MIN_ESS
from bayeszoo.core.options import interval_levels
from bayeszoo.core.records import Array
from bayeszoo.estimators.decision import FEW_GROUPS, Question
from bayeszoo.estimators.grouped import GroupedEstimator

if TYPE_CHECKING:
    from bayeszoo.plots.style import Plot

_LEVELS = interval_levels(0.89)
#: The most rows of the table that are compared. Beyond them it holds no arithmetic that these do not test.
_ROWS = 24
#: Rare events come in runs, so smaller probabilities count as this one.
_RARE = 0.005
#: A gap this small in a probability may be the quadrature's own: it takes a ratio's baseline to be positive.
_SLACK = MAX_NEGATIVE


def _share_below(x: Array, ends: Array, rounding: Array) -> Array:
    """The share of draws (G, draw) below each end of the intervals (2, G), as near its level as rounding allows."""
    slack = 1e-3 * (ends[1] - ends[0]) + rounding
    low, high = (np.mean(x <= (ends + sign * slack)[..., None], axis=2) for sign in (-1, 1))
    return np.where(np.isfinite(slack), np.clip(_LEVELS[:, None], low, high), np.nan)


def _tests(
    names: Array, exact: Decisions, drawn: Decisions, values: Array, ess: float, resolution: float
) -> pd.DataFrame:
    """A test of each entry that depends on several groups. `values` are the draws, (G, draw)."""
    base, others = values[exact.baseline], np.arange(len(names)) != exact.baseline
    size = 4 * resolution * np.abs(values).max(axis=1)
    below = [
        *_share_below(values - base, exact.difference, size + size[exact.baseline]),
        *_share_below(values / base, exact.ratio, 8 * resolution * np.abs(exact.ratio).max(axis=0)),
    ]
    seen = np.array([drawn.best, *np.where(others, [drawn.beats, *below], np.nan)])
    expected = np.array(np.broadcast_arrays(exact.best, exact.beats, *_LEVELS, *_LEVELS))
    near = expected.clip(seen - _SLACK, seen + _SLACK).clip(_RARE, 1 - _RARE)
    level = expected.clip(_RARE, 1 - _RARE)
    # A loss is a difference of two groups, so it spreads no more than this even where the draws miss a rare win.
    loss_error = np.sqrt(2 / ess) * np.maximum(exact.sd, drawn.sd).max()
    aspects = ["probability of being best", "probability of beating the baseline"]
    aspects += [
        f"share below the {end} end of the {what}"
        for what in ("difference", "ratio")
        for end in ("lower", "upper")
    ]
    difference = np.r_[(seen - expected).ravel(), drawn.loss - exact.loss]
    z = np.r_[proportion_z(near, level, np.array(ess)).ravel(), (drawn.loss - exact.loss) / loss_error]
    error = np.r_[np.sqrt(level * (1 - level) / ess).ravel(), np.full(len(names), loss_error)]
    quantity, aspect = np.tile(names, 7), np.repeat([*aspects, "expected loss"], len(names))
    # The quantities' own tests answer for the effective size, so these rows never ask for a longer run.
    made = np.isfinite(z)
    return tests_of(quantity[made], aspect[made], difference[made], error[made], np.inf, z=z[made])


def _has_ties(values: Array) -> bool:
    """Whether rounding or underflow makes draws equal to each other or to 0, so that they cannot be compared."""
    equal = sum(np.count_nonzero(row == values[:k]) for k, row in enumerate(values))
    return bool(equal + np.count_nonzero(values == 0) > _SLACK * values.shape[1])


@dataclass
class _Comparison:
    """The check's `compare`. It keeps both twins' last tables, by part."""

    question: Question
    exact: dict[int, Decisions] = field(default_factory=dict)
    drawn: dict[int, Decisions] = field(default_factory=dict)

    def _contenders(self, reference: GroupedEstimator, part: int) -> tuple[Array, int]:
        """The groups to compare, and the baseline's place among them: all of a few, else the leading ones."""
        baseline = reference._baseline(self.question.baseline)
        means = reference._arms(part).mean() * (-1 if self.question.higher_is_better else 1)
        among = np.union1d(np.argsort(means)[: FEW_GROUPS - (len(means) > FEW_GROUPS)], baseline)
        return among, int(np.searchsorted(among, baseline))

    def __call__(self, sampled: Any, reference: Any, rng: np.random.Generator) -> Differences:
        self.question.require_answer(reference)
        found = compare_twins(sampled, reference, rng)
        self.drawn = {}
        # The slowest of all the quantities stands for any function of them.
        ess = found.tests["ess"].min()
        if not reference._has_rivals() or not MIN_ESS <= ess < np.inf:
            return found
        name, groups = reference._compared()[0], len(reference.coords_["group"])
        names = reference._layout.quantities[: reference._layout.size(name)].to_numpy().reshape(groups, -1)
        resolution = np.finfo(np.result_type(sampled.trace_.draws[name].dtype, np.float16)).eps
        parts, tests = reference._parts(self.question.of), []
        for part in parts[: _ROWS // min(groups, FEW_GROUPS)]:
            among, baseline = self._contenders(reference, part)
            question = part, baseline, self.question.higher_is_better, _LEVELS, among
            if part not in self.exact:
                self.exact[part] = reference._decide(*question)
            self.drawn[part], values = sampled._decide(*question), sampled._values(part, among)
            if not _has_ties(values):
                with np.errstate(all="ignore"):
                    tests.append(
                        _tests(
                            names[among, part], self.exact[part], self.drawn[part], values, ess, resolution
                        )
                    )
        count = sum(map(len, tests))
        notes = found.notes
        if len(tests) < len(self.drawn):
            notes += (
                "Some draws of the groups round to one number, so decisions about those are not compared.",
            )
        elif groups > FEW_GROUPS:
            notes += ("The twins' decisions are compared among the baseline and the leading groups.",)
        if len(self.drawn) < len(parts):
            notes += (
                f"Decisions are compared for the first {len(self.drawn)} of {len(parts):,} columns or categories.",
            )
        together = pd.concat([found.tests, *tests], ignore_index=True)
        return replace(found, tests=together, count=found.count + count, notes=notes)

    def tables(self, reference: GroupedEstimator) -> dict[str, pd.DataFrame]:
        """What the report shows: both twins' decisions about a few groups, or the ranking of many."""
        question = self.question
        if not reference._has_rivals():
            return {}
        if len(reference.coords_["group"]) > FEW_GROUPS:
            return group_tables.ranking(reference._ranking(question.higher_is_better, question.of), question)
        if not self.drawn:
            return group_tables.decisions(reference._decisions(*question), question)
        exact, drawn = (
            reference._labelled([found[part].table() for part in self.drawn], COLUMNS, list(self.drawn))
            for found in (self.exact, self.drawn)
        )
        (sampled,) = group_tables.decisions(drawn, question).values()
        return group_tables.decisions(exact, question) | {"The same from the draws": sampled}


class GroupReport(Report):
    """A report that adds the groups' tables and plots. They are made on first use, as a verdict needs neither."""

    def __init__(self, report: Report, comparison: _Comparison) -> None:
        vars(self).update(vars(report))
        self._comparison = comparison
        del self.tables

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:  # type: ignore[override]
        """Text, by heading. `reference.compare_groups()` and `sampled.compare_groups()` give the numbers."""
        return self._comparison.tables(self.reference)

    @cached_property
    def plots(self) -> dict[str, "Plot"]:
        """The plots on offer, by name."""
        from bayeszoo.plots.groups import report_plots

        return report_plots(self.sampled, self.reference, self.table, self._comparison.question)


def check(
    model: GroupedEstimator,
    *args: Any,
    idata: Any = None,
    names: Mapping[str, str] | None = None,
    baseline: Any = None,
    higher_is_better: bool = True,
    of: Any = None,
    **kwargs: Any,
) -> Report:
    """`baseline`, `higher_is_better` and `of` are as in `compare_groups`."""
    comparison = _Comparison(Question(baseline, higher_is_better, of))
    report = check_twins(model, *args, idata=idata, names=names, compare=comparison, **kwargs)
    return GroupReport(report, comparison)

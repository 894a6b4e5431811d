"""Gibbs for tables with missing cells: the cells given the tables, then the tables given the completed counts.

Neighbouring gaps of a row are redrawn together, by listing their joint states. That shares no code with the
junction tree on which EM stands.
"""

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pymc as pm
from numba import njit

from bayeszoo.core.network.cases import count_families
from bayeszoo.core.network.field import FREE, Field
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks, thread_map
from bayeszoo.models import gibbs

# A group of gaps grows while it has at most this many joint states.
_JOINT_STATES = 64
_VISITS_PER_JOB = 8192


class _Groups(NamedTuple):
    """Groups of variables, end to end. Unsigned entries spare the kernel a test for negative indices.

    marks: (G + 1, 2): where each group begins in `members` and in `tables`. sizes: its joint states.
    members: (M, 2): a variable, and a mark in `lists`: its state in each joint state.
    tables: (T, 4): a table's start, two marks in `others`, and a mark in `lists`: each joint state's offset in it.
    others: (O, 2): a variable of that table outside the group, and its stride.
    """

    marks: Array
    sizes: Array
    members: Array
    tables: Array
    others: Array
    lists: Array


def _lay_out(field: Field, groups: Sequence[tuple[int, ...]]) -> _Groups:
    marks, sizes, members, tables, others, lists = [(0, 0)], [], [], [], list[Any](), list[int]()
    for group in groups:
        joint = np.indices([field.cards[v] for v in group]).reshape(len(group), -1)
        for v, states in zip(group, joint, strict=True):
            members.append((v, len(lists)))
            lists += states.tolist()
        for factor in sorted({factor for v in group for factor in field.factors_of[v]}):
            stride = dict(zip(field.scopes[factor], field.addressing[2][factor].tolist(), strict=False))
            outside = [(v, step) for v, step in stride.items() if v not in group]
            tables.append((field.starts[factor], len(others), len(others) + len(outside), len(lists)))
            others += outside
            lists += ([stride.get(v, 0) for v in group] @ joint).tolist()
        marks.append((len(members), len(tables)))
        sizes.append(joint.shape[1])
    parts = zip((marks, sizes, members, tables, others, lists), (2, 0, 2, 4, 2, 0), strict=True)
    return _Groups(
        *[np.array(part, np.uint32).reshape((-1, width) if width else -1) for part, width in parts]
    )


def _connected(field: Field, neighbours: list[set[int]], missing: list[int]) -> list[tuple[int, ...]]:
    """Split a row's missing variables into connected groups with few joint states."""
    left, groups = set(missing), []
    for first in missing:
        if first not in left:
            continue
        left.remove((group := [first])[0])
        for v in group:
            for other in sorted(neighbours[v] & left):
                if prod(field.cards[u] for u in group) * field.cards[other] <= _JOINT_STATES:
                    group.append(other)
                    left.remove(other)
        groups.append(tuple(sorted(group)))
    return groups


@njit(cache=True, nogil=True)
def _impute(groups: _Groups, logs: Array, visits: Array, uniforms: Array, states: Array) -> None:
    """For each (row, group) of the visits, redraw the group's cells given the rest of the row and ln(tables)."""
    marks, sizes, members, tables, others, lists = groups
    score = np.empty(max(sizes))
    for visit in range(len(visits)):
        row, group = visits[visit, 0], visits[visit, 1]
        size = sizes[group]
        for j in range(size):
            score[j] = 0.0
        for table in range(marks[group, 1], marks[group + 1, 1]):
            start = np.uint64(tables[table, 0])
            for other in range(tables[table, 1], tables[table, 2]):
                start += np.uint64(states[row, others[other, 0]]) * others[other, 1]
            for j in range(size):
                score[j] += logs[start + lists[tables[table, 3] + j]]
        top, total = -np.inf, 0.0
        for j in range(size):
            top = max(top, score[j])
        for j in range(size):
            total += np.exp(score[j] - top)
            score[j] = total
        chosen = 0
        for j in range(size):
            chosen += score[j] < uniforms[visit] * total
        for member in range(marks[group, 0], marks[group + 1, 0]):
            states[row, members[member, 0]] = lists[members[member, 1] + chosen]


@njit(cache=True, nogil=True)
def _tally(
    states: Array, families: Array, starts: Array, variables: Array, strides: Array, counts: Array
) -> None:
    """Count the entry that each (row, table) of the families selects."""
    for k in range(len(families)):
        row, factor = families[k, 0], families[k, 1]
        entry = starts[factor]
        for axis in range(variables.shape[1]):
            entry += states[row, np.uint64(variables[factor, axis])] * strides[factor, axis]
        counts[np.uint64(entry)] += 1


def log_tables(field: Field, log_weight: Array) -> Array:
    """ln of the tables (..., values), from the logarithms of their unnormalised entries."""
    peaks = np.maximum.reduceat(log_weight, field.row_starts, axis=-1)
    logs = log_weight - peaks.repeat(field.row_lengths, axis=-1)
    logs -= np.log(field.row_sums(np.exp(logs)))
    return logs


class ImputationGibbs(gibbs.GibbsStep):
    """Updates the variables of `tables.compact_model`, which must be given the same arguments.

    One step makes `sweeps` rounds of the cells and the tables.
    """

    name = "imputation_gibbs"
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        vars: Sequence[Any],
        field: Field,
        prior: Array,
        counts: Array,
        rows: Array,
        sweeps: int = 1,
        *,
        model: pm.Model | None = None,
        rng: Any = None,
    ) -> None:
        super().__init__(vars, model=model, rng=rng)
        missing = rows == FREE
        self.field, self.sweeps, self.gaps = field, sweeps, np.flatnonzero(missing)
        #: Scratch: each step first writes the point's cells into the gaps.
        self.states = np.array(rows, np.int32, order="C")
        #: The prior, and the counts that no missing cell can change.
        self.settled = prior + counts + count_families(field, rows, np.ones(len(rows)))
        self.totals = np.add.reduceat(prior, field.row_starts)
        touched = np.stack([missing[:, scope].any(axis=1) for scope in field.scopes], axis=1)
        self.families = np.ascontiguousarray(np.argwhere(touched), np.uint32)
        self._plan(missing)

    def _plan(self, missing: Array) -> None:
        """Set `groups`, and `jobs`: the visits to runs of rows, each with its place among a sweep's uniforms."""
        field, numbers = self.field, dict[tuple[int, ...], int]()
        neighbours = [{u for factor in held for u in field.scopes[factor]} for held in field.factors_of]
        needs, by_row = dict[bytes, list[int]](), []
        for pattern in missing:
            if (key := pattern.tobytes()) not in needs:
                found = _connected(field, neighbours, np.flatnonzero(pattern).tolist())
                needs[key] = [numbers.setdefault(group, len(numbers)) for group in found]
            by_row.append(needs[key])
        ends = list(accumulate(map(len, by_row), initial=0))
        self.groups, self.needed, self.jobs = _lay_out(field, list(numbers)), ends[-1], []
        for part in blocks(len(missing), max(1, _VISITS_PER_JOB * len(missing) // (ends[-1] + 1))):
            # Rows with the same gap run together, which keeps the kernel's branches predictable.
            visits = sorted((group, row) for row in range(part.start, part.stop) for group in by_row[row])
            if visits:
                place = slice(ends[part.start], ends[part.stop])
                self.jobs.append((np.array(visits, np.uint32)[:, ::-1].copy(), place))

    def _log_gammas(self, shape: Array) -> Array:
        """Gamma(a) = Gamma(a + 1) U^(1 / a), in logarithms, so that a tiny concentration cannot underflow."""
        return np.log(self.rng.standard_gamma(shape + 1)) - self.rng.standard_exponential(len(shape)) / shape

    def _sweep(self, log_weight: Array) -> Array:
        # A uniform above 0 never selects a joint state whose share has rounded to 0.
        logs, uniforms = log_tables(self.field, log_weight), 1 - self.rng.random(self.needed)
        thread_map(lambda job: _impute(self.groups, logs, job[0], uniforms[job[1]], self.states), self.jobs)
        concentration = self.settled.copy()
        _tally(self.states, self.families, *self.field.addressing, concentration)
        return self._log_gammas(concentration)

    def step(self, point: gibbs.Point) -> tuple[gibbs.Point, list[dict[str, Any]]]:
        field, cells, log_weight = self.field, self.states.reshape(-1), point["log_weight"]
        cells[self.gaps] = point.get("missing", 0)
        for _ in range(self.sweeps):
            log_weight = self._sweep(log_weight)
        # The data say nothing about a row's total, so it is drawn from its prior.
        shift = self._log_gammas(self.totals) - np.logaddexp.reduceat(log_weight, field.row_starts)
        new = {
            "log_weight": log_weight + shift.repeat(field.row_lengths),
            "missing": cells.take(self.gaps).astype(np.int64),
        }
        return point | {variable.name: new[variable.name] for variable in self.vars}, [{}]

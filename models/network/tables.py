"""The tables of a Bayesian network given rows of data.

    each row of each table ~ Dirichlet(a),   x_v | parents ~ Categorical(table_v[parents])

Complete data are counts, which NUTS samples as so many Dirichlet rows. With gaps, Gibbs alternates between the
missing cells given the tables, neighbouring cells of a row together, and the tables given the completed counts.
"""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numba import njit
from scipy.special import gammaln

from bayeszoo.core.counts import Counts, Dirichlet
from bayeszoo.core.errors import InputError
from bayeszoo.core.network.cases import Cases, count_families
from bayeszoo.core.network.field import FREE, Field
from bayeszoo.core.network.kernels import PLAIN
from bayeszoo.core.network.plan import lay_out
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks as cut
from bayeszoo.core.threads import thread_map
from bayeszoo.core.trace import Sampling
from bayeszoo.models import dirichlet_multinomial, gibbs
from bayeszoo.models.network import blocks
from bayeszoo.models.network.queries import table_entries
from bayeszoo.models.nuts import Target

#: The most cells, over all rows with gaps, that the sampler holds.
MAX_CELLS = 100_000_000
_JOINT_STATES = 64
_VISITS_PER_JOB = 2048


def target(field: Field, prior: Array, counts: Array, names: Sequence[str]) -> Target:
    """For NUTS on complete data. `prior` and `counts` are laid out like the field's values."""
    parts = zip(names, field.split(prior), field.split(counts), strict=True)
    return dirichlet_multinomial.tables({name: (Dirichlet(a), Counts(c)) for name, a, c in parts})


def model(
    field: Field, prior: Array, rows: Array, weight: Array, dims: Mapping[str, Any], coords: Any
) -> pm.Model:
    """The row-by-row model: a Dirichlet for each table, and a Categorical for each column's seen and missing cells."""
    columns, names = dict[int, Any](), list(dims)
    with pm.Model(coords=coords) as result:
        for v in field.parents_first:
            table = pm.Dirichlet(names[v], field.split(prior)[v], dims=dims[names[v]])
            p = table[tuple(columns[parent] for parent in field.scopes[v][:-1])]
            p = pt.broadcast_to(p, (len(rows), field.cards[v]))
            seen, columns[v] = rows[:, v] != FREE, pt.as_tensor(rows[:, v].astype(np.int64))
            if seen.any():
                observed = pm.Categorical(f"{names[v]}_observed", p[seen], observed=rows[seen, v])
                if np.any(weight != 1):
                    pm.Potential(
                        f"{names[v]}_weights", ((weight[seen] - 1) * pm.logp(observed, rows[seen, v])).sum()
                    )
            if not seen.all():
                columns[v] = columns[v][~seen].set(pm.Categorical(f"{names[v]}_missing", p[~seen]))
    return result


def one_by_one(rows: Array, weight: Array) -> Array:
    """Each row as often as its weight says, since every copy has missing cells of its own."""
    if np.any(weight != np.round(weight)):
        raise InputError(
            "Rows with missing cells need whole numbers as sample_weight here. Or use method='analytic'."
        )
    if weight.sum() * rows.shape[1] > MAX_CELLS:
        raise InputError(
            f"The {weight.sum():,.0f} rows with gaps have more than {MAX_CELLS:,} cells, the sampler's limit. "
            "Use method='analytic', which runs EM."
        )
    return rows.repeat(weight.astype(np.intp), axis=0)


def compact_model(field: Field, prior: Array, counts: Array, rows: Array) -> pm.Model:
    """The same model in two vectors: `missing`, and `log_weight`, the logarithms of Gamma(a) variables.

    Normalising each row of those gives the Dirichlet rows. `counts` are of complete data, beside `rows`.
    """
    where = np.nonzero(rows == FREE)
    cards, row = np.array(field.cards)[where[1]], np.arange(len(field.row_lengths)).repeat(field.row_lengths)
    with pm.Model() as result:
        x = pm.Flat("log_weight", shape=len(prior))
        pm.Potential("prior", (prior * x - pt.exp(x) - gammaln(prior)).sum())
        log_tables = x - pt.log(pt.zeros(len(field.row_lengths))[row].inc(pt.exp(x)))[row]
        likelihood = (counts * log_tables).sum()
        if len(rows):
            states = pt.as_tensor(rows.astype(np.int64))[where].set(
                pm.DiscreteUniform("missing", 0, cards - 1)
            )
            likelihood += log_tables[table_entries(field, states)].sum() + np.log(cards).sum()
        pm.Potential("likelihood", likelihood)
    return result


def _groups(field: Field, neighbours: list[set[int]], missing: list[int]) -> list[tuple[int, ...]]:
    """Split a row's missing variables into connected groups with few joint states."""
    left, groups = set(missing), []
    while left:
        left.remove((group := [min(left)])[0])
        for v in group:
            for other in sorted(neighbours[v] & left):
                if prod(field.cards[u] for u in group) * field.cards[other] <= _JOINT_STATES:
                    group.append(other)
                    left.remove(other)
        groups.append(tuple(sorted(group)))
    return groups


@njit(cache=True, nogil=True)
def _tally(
    states: Array, families: Array, starts: Array, variables: Array, strides: Array, counts: Array
) -> None:
    for k in range(len(families)):
        row, factor = families[k, 0], families[k, 1]
        entry = starts[factor]
        for axis in range(variables.shape[1]):
            entry += states[row, variables[factor, axis]] * strides[factor, axis]
        counts[entry] += 1


def normalise(field: Field, log_weight: Array) -> Array:
    """Tables (..., values) from the logarithms of their unnormalised entries."""
    peaks = np.maximum.reduceat(log_weight, field.row_starts, axis=-1)
    weight = np.exp(log_weight - peaks.repeat(field.row_lengths, axis=-1))
    return weight / field.row_sums(weight)


class ImputationGibbs(gibbs.GibbsStep):
    """Updates the variables of `compact_model`, which must be given the same arguments."""

    name = "imputation_gibbs"
    stats_dtypes_shapes: ClassVar = {}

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
        self.field, self.rows, self.sweeps, self.where = field, rows, sweeps, np.nonzero(rows == FREE)
        self.settled = prior + counts + count_families(field, rows, np.ones(len(rows)))
        self.totals = np.add.reduceat(prior, field.row_starts)
        self.families = np.argwhere(
            np.stack([(rows[:, scope] == FREE).any(axis=1) for scope in field.scopes], 1)
        )
        neighbours = [{u for factor in held for u in field.scopes[factor]} for held in field.factors_of]
        patterns, pattern_of = np.unique(rows == FREE, axis=0, return_inverse=True)
        trees = dict[tuple[int, ...], int]()
        needs = [
            [
                trees.setdefault(group, len(trees))
                for group in _groups(field, neighbours, np.flatnonzero(p).tolist())
            ]
            for p in patterns
        ]
        self.plan = lay_out(
            field, [blocks.block_tree(field, group, range(len(field.scopes))) for group in trees]
        )
        self.jobs = []
        for part in cut(len(rows), max(1, _VISITS_PER_JOB // max(map(len, needs), default=1))):
            visits = [(row, tree) for row in range(part.start, part.stop) for tree in needs[pattern_of[row]]]
            # Rows with the same gap run together, which keeps the branches of the kernels predictable.
            visits.sort(key=lambda visit: visit[1])
            cells = slice(*np.searchsorted(self.where[0], [part.start, part.stop]))
            self.jobs.append((np.array(visits, np.int64).reshape(-1, 2), cells))

    def _log_gammas(self, shape: Array) -> Array:
        """Gamma(a) = Gamma(a + 1) U^(1 / a), in logarithms, so that a tiny concentration cannot underflow."""
        return np.log(self.rng.standard_gamma(shape + 1)) - self.rng.standard_exponential(len(shape)) / shape

    def step(self, point: gibbs.Point) -> tuple[gibbs.Point, list[dict[str, Any]]]:
        field, states, log_weight = self.field, self.rows.copy(), point["log_weight"]
        states[self.where] = point.get("missing", 0)
        for _ in range(self.sweeps):
            values, uniforms = normalise(field, log_weight), self.rng.random(len(self.where[0]))
            thread_map(
                lambda job, p=values, u=uniforms: blocks.redraw(
                    self.plan, PLAIN, p, job[0], u[job[1]], states
                ),  # type: ignore[misc]
                self.jobs,
            )
            concentration = self.settled.copy()
            _tally(states, self.families, *field.addressing, concentration)
            log_weight = self._log_gammas(concentration)
        # The data say nothing about a row's total, so it is drawn from its prior.
        shift = self._log_gammas(self.totals) - np.logaddexp.reduceat(log_weight, field.row_starts)
        new = {
            "log_weight": log_weight + shift.repeat(field.row_lengths),
            "missing": states[self.where].astype(np.int64),
        }
        return point | {variable.name: new[variable.name] for variable in self.vars}, [{}]


def sample(field: Field, prior: Array, cases: Cases, sampling: Sampling) -> Array:
    """Draws of all tables, (chain, draw, values), by Gibbs. Hidden states carry each chain's own labels."""
    sampling.require_room(len(prior))
    rows, rng = one_by_one(cases.gaps, cases.weight), np.random.default_rng(sampling.seed)
    compact = compact_model(field, prior, cases.counts, rows)
    # Hidden variables make successive draws much alike.
    step = ImputationGibbs(
        compact.free_RVs, field, prior, cases.counts, rows, 4 if cases.hidden else 1, model=compact
    )
    cards, points = np.array(field.cards)[step.where[1]], []
    for _ in range(sampling.chains):
        points.append({"log_weight": np.log(rng.standard_gamma(step.settled + 1))})
        if len(rows):
            points[-1]["missing"] = rng.integers(cards)
    return normalise(field, gibbs.sample(compact, step, sampling, points, ["log_weight"]).draws["log_weight"])

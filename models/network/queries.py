"""The variables of a network given its tables and some evidence, sampled by blocked Gibbs.

    P(x | evidence) is proportional to prod_f table_f[x_f]

A sweep redraws each block exactly, given the rest. In a Bayesian network the nodes below all evidence are summed
out of the sweeps, since their tables sum to 1, and are then drawn from their parents.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.core.network.field import FREE, Field
from bayeszoo.core.network.kernels import MAXIMA, PLAIN
from bayeszoo.core.network.plan import lay_out
from bayeszoo.core.network.support import dispersed
from bayeszoo.core.records import Array
from bayeszoo.core.trace import Sampling
from bayeszoo.models import gibbs
from bayeszoo.models.network import blocks, forward

# Storing a draw costs PyMC about as much as this many multiplications, so a step makes sweeps of as much work.
_STEP_WORK, _MOST_SWEEPS = 25_000, 8


@dataclass(frozen=True)
class Query:
    """evidence: each variable's state number, or FREE.

    soft: a weight for every state of every variable, or nothing.
    block_size: the most variables in a block; None lets `blocks.cover` choose.
    """

    field: Field
    evidence: Array
    soft: Array
    block_size: int | None = None

    @cached_property
    def free(self) -> Array:
        return np.flatnonzero(self.evidence == FREE)

    @cached_property
    def weighted(self) -> Field:
        """The field with the soft evidence multiplied into one table of each variable."""
        field = self.field.with_values(self.field.values.copy())
        for v in field.owners(self.soft != 1):
            factor = v if field.directed else field.factors_of[v][0]
            table = np.moveaxis(field.tables[factor], field.scopes[factor].index(v), -1)
            table *= self.soft[field.first_state[v] : field.first_state[v + 1]]
        return field

    @cached_property
    def tables(self) -> set[int]:
        """The tables that bear on the evidence."""
        seen = np.flatnonzero(self.evidence != FREE).tolist()
        return set(self.field.relevant([*seen, *self.field.owners(self.soft != 1)]))


class Sweeper:
    """The blocks of a query, planned once. `tables` are the ones to sweep over; the rest are drawn forward."""

    def __init__(self, query: Query, tables: set[int]) -> None:
        field = self.field = query.weighted
        chosen = blocks.cover(field, tables, query.evidence, query.block_size)
        below = [v for v in field.parents_first if v not in tables] if field.directed else []
        self.blocks, self.cost = [block for block, _ in chosen], sum(tree.cost for _, tree in chosen)
        self.sweep, self.forward = np.arange(len(chosen)), len(chosen) + np.arange(len(below))
        self.plan = lay_out(
            field, [tree for _, tree in chosen] + [blocks.block_tree(field, [v], [v]) for v in below]
        )
        self._sizes = np.array([*map(len, self.blocks), *[1] * len(below)], int)

    def schedule(self, rows: int, trees: Array) -> tuple[Array, int]:
        """Some trees in turn for each row, and the number of uniforms which that takes."""
        visits = np.stack([np.arange(rows).repeat(len(trees)), np.tile(trees, rows)], axis=1)
        return visits, rows * int(self._sizes[trees].sum())

    def run(
        self,
        states: Array,
        trees: Array,
        rng: np.random.Generator,
        mode: int = PLAIN,
        values: Array | None = None,
    ) -> None:
        visits, needed = self.schedule(len(states), trees)
        values = self.field.values if values is None else values
        blocks.redraw(self.plan, mode, values, visits, rng.random(needed), states)


def table_entries(field: Field, states: Any) -> Any:
    """`Field.entries` for symbolic states. A proposal out of range has density 0, and must not fail as an index."""
    return field.entries(pt.clip(states, 0, np.array(field.cards) - 1))


def compact_model(query: Query) -> pm.Model:
    """The free variables as one vector, `state`. Its graph is equally small for every network."""
    cards = np.array(query.field.cards)[query.free]
    with np.errstate(divide="ignore"), pm.Model() as result:
        state = pm.DiscreteUniform("state", 0, cards - 1)
        states = pt.as_tensor(query.evidence.astype(np.int64))[query.free].set(state)
        logs = pt.as_tensor(np.log(query.weighted.values))[table_entries(query.field, states)]
        pm.Potential("tables", logs.sum() + np.log(cards).sum())
    return result


def model(query: Query, names: Sequence[str]) -> pm.Model:
    """One Categorical for each variable, observed where there is evidence. A field's tables are potentials."""
    field, nodes = query.field, dict[int, Any]()
    with np.errstate(divide="ignore"), pm.Model() as result:
        for v in field.parents_first if field.directed else range(len(names)):
            p = np.full(field.cards[v], 1 / field.cards[v])
            if field.directed:
                p = pt.as_tensor(field.tables[v])[tuple(nodes[parent] for parent in field.scopes[v][:-1])]
            nodes[v] = pm.Categorical(
                names[v], p, observed=None if query.evidence[v] == FREE else query.evidence[v]
            )
        for v in field.owners(query.soft != 1):
            weights = query.soft[field.first_state[v] : field.first_state[v + 1]]
            pm.Potential(f"{names[v]}_soft_evidence", pt.as_tensor(np.log(weights))[nodes[v]])
        if not field.directed:
            entries = table_entries(field, pt.stack(list(nodes.values())))
            pm.Potential(
                "potentials", pt.as_tensor(np.log(field.values))[entries].sum() + np.log(field.cards).sum()
            )
    return result


class BlockGibbs(gibbs.GibbsStep):
    """Blocked Gibbs sweeps over a query. `vars` hold its free variables in order, as scalars or one vector."""

    name = "block_gibbs"
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {}
    default_tune_steps = 100

    def __init__(
        self,
        vars: Sequence[Any],
        query: Query,
        sweeps: int | None = None,
        *,
        model: pm.Model | None = None,
        rng: Any = None,
    ) -> None:
        super().__init__(vars, model=model, rng=rng)
        self.query, self.sweeper = query, Sweeper(query, query.tables)
        self.sweeps = sweeps = sweeps or min(
            max(round(_STEP_WORK / (self.sweeper.cost + 1)), 1), _MOST_SWEEPS
        )
        self.visits, self.needed = self.sweeper.schedule(
            1, np.r_[np.tile(self.sweeper.sweep, sweeps), self.sweeper.forward]
        )
        self.names = [variable.name for variable in self.vars]

    def starts(self, chains: int, rng: np.random.Generator) -> list[gibbs.Point]:
        """Points of positive probability, for `pm.sample(initvals=...)`.

        They are dispersed, but up to half of three or more are forward draws.
        """
        query = self.query
        states = dispersed(query.weighted, query.tables, query.evidence, chains, rng)
        if chains > 2:
            likely = forward.starts(query.weighted, query.tables, query.evidence, chains // 2, rng)
            states[chains - len(likely) :] = likely
        self.sweeper.run(states, self.sweeper.forward, rng)
        return [self._point(state) for state in states]

    def _point(self, state: Array) -> gibbs.Point:
        values = state[self.query.free].astype(np.int64)
        if self.vars[0].ndim:
            return {self.names[0]: values}
        return {name: values[i, ...] for i, name in enumerate(self.names)}

    def step(self, point: gibbs.Point) -> tuple[gibbs.Point, list[dict[str, Any]]]:
        state = self.query.evidence.copy()
        state[self.query.free] = (
            point[self.names[0]] if self.vars[0].ndim else [point[name] for name in self.names]
        )
        uniforms = self.rng.random(self.needed)
        blocks.redraw(self.sweeper.plan, PLAIN, self.sweeper.field.values, self.visits, uniforms, state[None])
        return point | self._point(state), [{}]


def sample(query: Query, sampling: Sampling) -> Array:
    """Joint states (chain, draw, variables), the observed ones included."""
    sampling.require_room(len(query.evidence))
    rng = np.random.default_rng(sampling.seed)
    dispersed(query.weighted, query.tables, query.evidence, 0, rng)  # Refuses plainly impossible evidence.
    states = np.tile(query.evidence, (sampling.chains, sampling.draws, 1))
    if len(query.free):
        compact = compact_model(query)
        step = BlockGibbs([compact["state"]], query, model=compact)
        states[..., query.free] = gibbs.sample(
            compact, step, sampling, step.starts(sampling.chains, rng)
        ).draws["state"]
    return states


def polish(query: Query, states: Array) -> Array:
    """The best of some states (n, variables), after each block of the leading ones has moved to its best."""
    field, rng = query.weighted, np.random.default_rng(0)
    sweeper = Sweeper(query, set(range(len(field.scopes))))
    best = np.unique(states, axis=0)
    best = best[np.argsort(-field.log_product(best), kind="stable")[:256]]
    scores = np.full(len(best), -np.inf)
    while np.any((new := field.log_product(best)) > scores + 1e-9):
        scores = new
        sweeper.run(best, sweeper.sweep, rng, MAXIMA)
    return best[new.argmax()]

"""Exact queries by a junction tree.

Multiplication distributes over addition, so the sum of a product of tables over all joint states can be taken
one variable at a time, over just the tables that hold it. That upward pass gives Z, or P(evidence). Going back
down, each term receives its share of the sum that it entered, which gives every table's posterior in one more
pass. With maxima for sums, the way back down picks the most probable explanation.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from bayeszoo.analytic.network.running import (
    COUNTS,
    MARGINALS,
    ROOT,
    Compiled,
    answer,
    interruptibly,
    trace_rows,
)
from bayeszoo.core.network.field import FREE, Field, ImpossibleEvidence
from bayeszoo.core.network.kernels import MAXIMA, PLAIN, upward
from bayeszoo.core.network.plan import AT, SIZE, Plan
from bayeszoo.core.network.tree import PLANNING_WORK, junction_tree
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks, cores, thread_map

NO_WEIGHTS = np.empty(0)
# One call into the kernels does about this many multiplications, so that threads share the rows and Ctrl-C is heard.
_BLOCK_WORK = 4_000_000


type Batch = list[tuple[Compiled, Array | slice]]


class JunctionTree:
    """A field's exact queries. Evidence is an int32 state number for each variable, or FREE.

    The whole tree is compiled once and serves any evidence. Where running it would take longer than planning
    anew, a query gets a smaller tree without its observed and irrelevant variables, which is kept too.
    Soft evidence is a weight of at most 1 for every state of every variable, 1 where it is observed, or NO_WEIGHTS.
    """

    def __init__(self, field: Field, max_bytes: float = 4e9) -> None:
        self.field, self.max_bytes = field, max_bytes
        self._everything = range(len(field.cards))
        self._whole: Compiled | None = None
        self._special = lru_cache(64)(self._specialise)

    def _specialise(
        self, observed: bytes, wanted: Sequence[int], keep: tuple[int, ...], runs: int
    ) -> Compiled:
        mask = np.frombuffer(observed, bool)
        factors = self.field.relevant([*np.flatnonzero(mask).tolist(), *wanted, *keep])
        free = {*np.flatnonzero(~mask).tolist(), *keep}
        return Compiled(self.field, junction_tree(self.field, factors, free, keep, runs))

    def _for_all(self, evidence: Array) -> Compiled:
        """A tree that holds every free variable."""
        if self._whole is None:
            tree = junction_tree(self.field, range(len(self.field.scopes)), self._everything, runs=2)
            self._whole = Compiled(self.field, tree)
        if self._whole.work < PLANNING_WORK * len(evidence) and self._whole.bytes <= self.max_bytes:
            return self._whole
        if evidence.max() == FREE:
            return self._whole
        special = self._special((evidence >= 0).tobytes(), self._everything, (), 2)
        return min(special, self._whole, key=lambda one: (one.bytes > self.max_bytes, one.work))

    def batch(self, rows: Array, wanted: Sequence[int], keep: tuple[int, ...] = (), passes: int = 1) -> Batch:
        """Trees for rows of evidence: one for all, or one for each pattern of gaps if that is cheaper."""
        observed = rows >= 0
        always, ever = observed.all(axis=0), observed.any(axis=0)
        runs = 1 << (len(rows) * passes).bit_length()
        sometimes = np.flatnonzero(ever & ~always).tolist()
        shared = self._special(always.tobytes(), (*wanted, *sometimes), keep, runs)
        fits = shared.bytes <= self.max_bytes
        planning = PLANNING_WORK * len(shared.tree.factors)
        if not sometimes or (fits and shared.work * passes < planning):
            return [(shared, slice(None))]
        patterns, group, sizes = np.unique(observed, axis=0, return_inverse=True, return_counts=True)
        if fits and shared.work * passes * len(rows) < planning * len(patterns):
            return [(shared, slice(None))]
        members = np.split(np.argsort(group, kind="stable"), np.cumsum(sizes)[:-1])
        return [
            (self._specialise(pattern.tobytes(), wanted, keep, len(part) * passes), part)
            for pattern, part in zip(patterns, members, strict=True)
        ]

    def _each_block[T](self, batch: Batch, count: int, run: Callable[[Plan, Array], T]) -> Iterator[T]:
        """Run blocks of row numbers on threads, as many at once as the memory allows."""
        jobs = []
        for compiled, members in batch:
            plan, numbers = compiled.plan(self.max_bytes), np.arange(count)[members]
            jobs += [
                (plan, numbers[part]) for part in blocks(len(numbers), max(1, _BLOCK_WORK // compiled.work))
            ]
        trees = [compiled for compiled, _ in batch]
        largest = max(tree.bytes for tree in trees)
        for wave in blocks(len(jobs), 16 * cores() if largest * cores() <= self.max_bytes else 1):
            yield from interruptibly(trees, partial(thread_map, lambda job: run(*job), jobs[wave]))

    def joint(
        self, keep: Sequence[int], rows: Array, soft: Array = NO_WEIGHTS, values: Array | None = None
    ) -> tuple[Array, Array]:
        """P(keep | row), shaped (n, *cards), and ln of each row's total: ln P(row), or ln Z given the row.

        An impossible row has -inf and NaN. `values` gives other tables: (1, size) for all rows, or (n, size).
        """
        batch = self.batch(rows, self.field.owners(soft != 1) if len(soft) else (), tuple(keep))
        batch[0][0].plan(self.max_bytes)
        shape = [self.field.cards[v] for v in keep]
        out, logs = np.empty((len(rows), *shape)), np.empty(len(rows))

        def run(plan: Plan, part: Array) -> None:
            block = np.full((len(part), plan.nodes[-1, SIZE]), np.nan)
            tables = self.field.values[None] if values is None else values[part if len(values) > 1 else [0]]
            logs[part] = answer(plan, ROOT, tables, rows[part], soft, NO_WEIGHTS, block)
            out[part] = block.reshape(len(part), *shape)

        list(self._each_block(batch, len(rows), run))
        return out, logs

    def marginals(self, evidence: Array, soft: Array = NO_WEIGHTS) -> Array:
        """P(state | evidence) for every state of every variable, end to end."""
        out = np.zeros((1, self.field.first_state[-1]))
        seen = np.flatnonzero(evidence >= 0)
        out[0, self.field.first_state[seen] + evidence[seen]] = 1
        for compiled in self._covering(evidence, soft):
            plan, tables = compiled.plan(self.max_bytes), self.field.values[None]
            work = partial(answer, plan, MARGINALS, tables, evidence[None], soft, NO_WEIGHTS, out)
            if interruptibly([compiled], work)[0] == -np.inf:
                raise ImpossibleEvidence
        return out[0]

    def _covering(self, evidence: Array, soft: Array) -> list[Compiled]:
        """One tree for all marginals or, if that is cheaper, one for the ancestors of each unobserved sink.

        Unobserved sinks tie their parents together in the one tree, although they tell nothing about them.
        """
        whole = self._for_all(evidence)
        if not self.field.directed or (
            whole.work < PLANNING_WORK * len(evidence) and whole.bytes <= self.max_bytes
        ):
            return [whole]
        observed, weighted = (evidence >= 0).tobytes(), self.field.owners(soft != 1)
        sinks = [v for v, held in enumerate(self.field.factors_of) if len(held) == 1 and evidence[v] == FREE]
        parts, work = [], 0
        if PLANNING_WORK * len(evidence) * len(sinks) > 8 * whole.work and whole.bytes <= self.max_bytes:
            return [whole]
        for sink in sinks:
            parts.append(part := self._special(observed, (sink, *weighted), (), 1))
            work += part.work + PLANNING_WORK * len(part.tree.factors) // 2
            if part.bytes > self.max_bytes or (work > whole.work and whole.bytes <= self.max_bytes):
                return [whole]
        return parts or [whole]

    def expected_counts(self, batch: Batch, values: Array, rows: Array, weight: Array) -> tuple[Array, Array]:
        """ln P(row) for each row, and the weighted posterior count of each entry of the tables."""
        logs, counts = np.empty(len(rows)), np.zeros(len(values))

        def run(plan: Plan, part: Array) -> Array:
            block = np.zeros((1, len(values)))
            logs[part] = answer(plan, COUNTS, values[None], rows[part], NO_WEIGHTS, weight[part], block)
            return block[0]

        for block in self._each_block(batch, len(rows), run):
            counts += block
        return logs, counts

    def explain(self, evidence: Array, soft: Array = NO_WEIGHTS) -> Array:
        """The most probable joint state that agrees with the evidence."""
        return self._descend(MAXIMA, evidence, soft, 1, np.random.default_rng(0))[0]

    def draw(self, evidence: Array, soft: Array, size: int, rng: np.random.Generator) -> Array:
        """Independent joint states (size, variables) given the evidence."""
        return self._descend(PLAIN, evidence, soft, size, rng)

    def _descend(self, mode: int, evidence: Array, soft: Array, size: int, rng: np.random.Generator) -> Array:
        plan = (compiled := self._for_all(evidence)).plan(self.max_bytes)
        space, notes = np.empty(plan.space), np.empty((len(plan.nodes), 3))
        mode, _ = interruptibly(
            [compiled], partial(upward, plan, 0, mode, self.field.values, evidence, soft, space, notes)
        )
        if space[plan.nodes[-1, AT]] == (0 if mode == PLAIN else -np.inf):
            raise ImpossibleEvidence
        states = np.tile(evidence, (size, 1))
        for part in blocks(size, max(1, 2**18 // len(evidence))):
            trace_rows(plan, mode, space, notes, rng.random(states[part].shape), states[part])
        return states


def simulate(field: Field, size: int, rng: np.random.Generator, values: Array | None = None) -> Array:
    """Forward simulation of a Bayesian network: joint states (size, variables), parents first.

    With several sets of tables, `values` (sets, values), each set in turn gives `size` rows.
    """
    values = field.values[None] if values is None else values
    states = np.zeros((len(values) * size, len(field.cards)), np.int32, order="F")
    tables, which = field.split(values), np.arange(len(values)).repeat(size)
    for v in field.parents_first:
        cumulative = tables[v].reshape(-1, field.cards[v]).cumsum(axis=1)
        row = (which * field.tables[v].size + field.cells(v, states)) // field.cards[v]
        level = rng.random(len(row)) * cumulative[row, -1]
        for column in cumulative.T[:-1]:
            states[:, v] += column[row] <= level
    return states

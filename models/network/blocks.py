"""Choose small blocks of tightly coupled variables, and redraw each given all the variables outside it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from numba import njit

from bayeszoo.core.network.field import FREE, Field
from bayeszoo.core.network.kernels import trace_back, upward
from bayeszoo.core.network.plan import HOME, HOME_END, Plan
from bayeszoo.core.network.tree import Tree, junction_tree
from bayeszoo.core.records import Array

#: By default a block holds a third of the variables, within these bounds.
SMALLEST_CAP, LARGEST_CAP = 3, 12
# A block stops growing once its elimination takes this many multiplications.
_BLOCK_WORK = 4000
# Variables of a table this tight must move together. For two binary ones it is a quarter of the log odds ratio.
_TIGHT = 1.0
# A zero couples its variables as strongly as this ratio would.
_FLOOR = 1e-12


@njit(cache=True, nogil=True)
def redraw(plan: Plan, mode: int, values: Array, schedule: Array, uniforms: Array, states: Array) -> None:
    """For each (row, tree) of the schedule, redraw that tree's variables in that row of `states`.

    It takes one of the `uniforms` for each variable that it redraws.
    """
    space, notes = np.empty(plan.space), np.empty((len(plan.nodes), 3))
    cells, soft, used = np.empty(len(plan.nodes), np.uint32), np.empty(0), 0
    for visit in range(len(schedule)):
        state, tree, numbers = states[schedule[visit, 0]], schedule[visit, 1], uniforms[used:]
        for leaf in range(plan.trees[tree, 0] + 1, plan.trees[tree, 1]):
            for axis in range(plan.nodes[leaf, HOME], plan.nodes[leaf, HOME_END]):
                state[plan.axes[axis, 0]] = FREE
                used += 1
        taken, _ = upward(plan, tree, mode, values, state, soft, space, notes)
        trace_back(plan, tree, taken, space, notes, numbers, cells, state)


def block_tree(field: Field, block: Collection[int], tables: Collection[int]) -> Tree:
    """The elimination of one block, over those of `tables` that hold any of its variables."""
    touched = {factor for v in block for factor in field.factors_of[v] if factor in tables}
    return junction_tree(field, sorted(touched), set(block))


def _couplings(scope: Sequence[int], table: Array) -> Iterable[tuple[int, int, float]]:
    """For each pair of variables, the largest part of the log table that is not a sum of separate effects."""
    logs = np.log(np.maximum(table / table.max(), _FLOOR))
    for i, u in enumerate(scope[:-1]):
        centred = logs - logs.mean(axis=i, keepdims=True)
        for j, v in enumerate(scope[i + 1 :], i + 1):
            yield u, v, float(np.abs(centred - centred.mean(axis=j, keepdims=True)).max())


def cover(
    field: Field, tables: Collection[int], evidence: Array, cap: int | None
) -> list[tuple[list[int], Tree]]:
    """Overlapping blocks of at most `cap` variables, so that each tight table that fits lies whole in one.

    Each starts from the tightest table still uncovered, and grows along the strongest couplings, preferring
    variables that few blocks hold yet. The default cap is raised to the widest table that holds a zero, since
    its variables may only be able to move together.
    """
    links: dict[int, Counter[int]] = defaultdict(Counter)
    seeds, widest = [], 0
    for factor in sorted(tables):
        scope, table = field.slice_at(factor, evidence)
        tightest = 0.0
        for u, v, strength in _couplings(scope, table):
            links[u][v] += strength  # type: ignore[assignment]
            links[v][u] += strength  # type: ignore[assignment]
            tightest = max(tightest, strength)
        seeds.append((-tightest, scope))
        widest = widest if table.all() else max(widest, len(scope))
    if cap is None:
        count = len({v for _, scope in seeds for v in scope})
        cap = max(SMALLEST_CAP, min(count // 3, LARGEST_CAP), widest)
    chosen, holding = [], defaultdict[int, list[set[int]]](list)
    parts = [(-key, scope[i : i + cap]) for key, scope in sorted(seeds) for i in range(0, len(scope), cap)]
    for tightest, seed in parts:
        if tightest < _TIGHT:
            seed = [v for v in seed if not holding[v]]
        if not seed or any(other.issuperset(seed) for other in holding[seed[0]]):
            continue
        block, pull = list(seed), sum((links[v] for v in seed), Counter[int]())
        while len(block) < cap and (outside := pull.keys() - block):
            block.append(best := max(sorted(outside), key=lambda v: pull[v] / (1 + len(holding[v]))))
            pull.update(links[best])
        while (tree := block_tree(field, block, tables)).work > _BLOCK_WORK and len(block) > len(seed):
            block.pop()
        chosen.append((block, tree))
        for v in block:
            holding[v].append(set(block))
    return chosen

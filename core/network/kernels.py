"""The passes over a planned junction tree: up to sum or maximise, down for beliefs or for one joint state.

Tables are multiplied as they are, while bounds on each one's smallest and largest positive entry are carried
along. A table is rescaled only when the bounds demand it. If its own entries lie too far apart for any one
scale, as after a thousand findings that all point one way, the pass starts again in logarithms.

`space` holds every node's table. `notes` has a row a node: the two bounds and the scale that it was given.
"""

import numpy as np
from numba import njit, uint64

from bayeszoo.core.network.plan import (
    AT,
    CELLS,
    END,
    FIXED,
    HOME,
    HOME_END,
    INNER,
    LEFT,
    OUTER,
    RIGHT,
    SIZE,
    SUMMED,
    TABLE,
    Plan,
)
from bayeszoo.core.records import Array

#: What an upward pass does: sums of products, the same in logarithms, or maxima in logarithms.
PLAIN, LOGS, MAXIMA = 0, 1, 2
_LOW, _HIGH, _SCALE = 0, 1, 2
_SMALLEST, _LARGEST = 1e-280, 1e20

# These allocate nothing, so they can do without Numba's reference counting, which would triple a small pass.
_pass = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)


@_pass
def _table_start(plan: Plan, leaf: int, fixed: Array) -> int:
    start = uint64(plan.nodes[leaf, TABLE])
    for axis in range(plan.nodes[leaf, FIXED], plan.nodes[leaf, HOME]):
        start += uint64(fixed[plan.axes[axis, 0]]) * plan.axes[axis, 1]
    return start


@_pass
def _rescale(plan: Plan, node: int, space: Array, notes: Array) -> float:
    """Make a node's largest entry 1 and its bounds tight. Returns the logarithm of what was taken out."""
    start, stop = uint64(plan.nodes[node, AT]), plan.nodes[node, AT] + plan.nodes[node, SIZE]
    low, high = np.inf, 0.0
    for i in range(start, stop):
        high = max(high, space[i])
        low = min(low, space[i] if space[i] > 0 else np.inf)
    if high == 0:
        low = high = 1.0
    for i in range(start, stop):
        space[i] /= high
    notes[node, _LOW], notes[node, _HIGH], notes[node, _SCALE] = low / high, 1.0, high
    return np.log(high)


@_pass
def _load(
    plan: Plan, leaf: int, mode: int, values: Array, fixed: Array, soft: Array, space: Array, notes: Array
) -> None:
    """Copy a leaf's slice of its table, weighted by the evidence on the variables that are at home in it."""
    nodes, offsets, axes = plan.nodes, plan.offsets, plan.axes
    at, size, cells = uint64(nodes[leaf, AT]), uint64(nodes[leaf, SIZE]), nodes[leaf, CELLS]
    start, low, high = _table_start(plan, leaf, fixed), 1.0, 1.0
    for i in range(size):
        space[at + i] = value = values[start + offsets[cells + i, 0]]
        low, high = min(low, value if value > 0 else 1.0), max(high, value)
    if mode != PLAIN:
        for i in range(size):
            space[at + i] = np.log(space[at + i])
    for axis in range(nodes[leaf, HOME], nodes[leaf, HOME_END]):
        observed, stride, card = fixed[axes[axis, 0]], axes[axis, 1], axes[axis, 2]
        if observed < 0 and not len(soft):
            continue
        least = 1.0
        for state in range(card):
            weight = soft[axes[axis, 3] + state] if len(soft) else 1.0
            if observed >= 0 and observed != state:
                weight = 0.0
            if weight == 1:
                continue
            least = min(least, weight if weight > 0 else 1.0)
            for run in range(at + state * stride, at + size, stride * card):
                for i in range(run, run + stride):
                    space[i] = space[i] * weight if mode == PLAIN else space[i] + np.log(weight)
        low *= least
    notes[leaf, _LOW], notes[leaf, _HIGH], notes[leaf, _SCALE] = low, high, 1.0


@_pass
def _multiply(plan: Plan, node: int, mode: int, space: Array) -> None:
    nodes, offsets = plan.nodes, plan.offsets
    at, inner = uint64(nodes[node, AT]), nodes[node, INNER]
    run = uint64(nodes[node, END] - inner)
    left, right = nodes[nodes[node, LEFT], AT], nodes[nodes[node, RIGHT], AT]
    for outer in range(nodes[node, OUTER], inner):
        if plan.halt[0]:
            return
        for term in range(nodes[node, SUMMED], nodes[node, OUTER]):
            a, b = left + offsets[outer, 0] + offsets[term, 0], right + offsets[outer, 1] + offsets[term, 1]
            first = term == nodes[node, SUMMED]
            if mode == PLAIN and first:
                for i in range(run):
                    space[at + i] = space[a + offsets[inner + i, 0]] * space[b + offsets[inner + i, 1]]
            elif mode == PLAIN:
                for i in range(run):
                    space[at + i] += space[a + offsets[inner + i, 0]] * space[b + offsets[inner + i, 1]]
            else:
                for i in range(run):
                    new = space[a + offsets[inner + i, 0]] + space[b + offsets[inner + i, 1]]
                    old = -np.inf if first else space[at + i]
                    top, other = max(new, old), min(new, old)
                    space[at + i] = (
                        top + np.log1p(np.exp(other - top)) if mode == LOGS and other > top - 40 else top
                    )
        at += run


@_pass
def upward(
    plan: Plan, tree: int, mode: int, values: Array, fixed: Array, soft: Array, space: Array, notes: Array
) -> tuple[int, float]:
    """Fill every node's table. Returns the mode that it took, and ln of the root's scale.

    fixed: each variable's state, or a negative number where it is free.
    soft: a weight of at most 1 for every state of every variable, or nothing.
    """
    nodes = plan.nodes
    one, first, end = (
        np.int64(plan.trees[tree, 0]),
        np.int64(plan.trees[tree, 1]),
        np.int64(plan.trees[tree, 2]),
    )
    while True:
        space[0] = 1.0 if mode == PLAIN else 0.0
        notes[one, _LOW] = notes[one, _HIGH] = notes[one, _SCALE] = 1.0
        log_scale, fits = 0.0, True
        for leaf in range(one + 1, first):
            _load(plan, leaf, mode, values, fixed, soft, space, notes)
            fits &= mode != PLAIN or notes[leaf, _LOW] > _SMALLEST
        for node in range(first, end if fits else first):
            a, b = np.int64(nodes[node, LEFT]), np.int64(nodes[node, RIGHT])
            if mode == PLAIN:
                if (
                    notes[a, _LOW] * notes[b, _LOW] < _SMALLEST
                    or notes[a, _HIGH] * notes[b, _HIGH] > _LARGEST
                ):
                    log_scale += _rescale(plan, a, space, notes) + _rescale(plan, b, space, notes)
                notes[node, _LOW], notes[node, _SCALE] = notes[a, _LOW] * notes[b, _LOW], 1.0
                notes[node, _HIGH] = (
                    notes[a, _HIGH] * notes[b, _HIGH] * (nodes[node, OUTER] - nodes[node, SUMMED])
                )
                if notes[node, _LOW] < _SMALLEST:
                    fits = False
                    break
            _multiply(plan, node, mode, space)
        if fits:
            return mode, log_scale
        mode = LOGS


@_pass
def downward(plan: Plan, mode: int, space: Array, notes: Array, beliefs: Array) -> None:
    """After `upward` on the first tree, give every node the posterior of its scope. The root is a scalar.

    A term's posterior is its product's posterior times the term's share of that product's sum.
    """
    trees, nodes, offsets = plan.trees, plan.nodes, plan.offsets
    beliefs[nodes[trees[0, 2] - 1, AT]] = 1.0
    for node in range(np.int64(trees[0, 2]) - 1, np.int64(trees[0, 1]) - 1, -1):
        at, inner, scale = uint64(nodes[node, AT]), nodes[node, INNER], notes[node, _SCALE]
        run = uint64(nodes[node, END] - inner)
        left, right = nodes[nodes[node, LEFT], AT], nodes[nodes[node, RIGHT], AT]
        for i in range(uint64(left), left + nodes[nodes[node, LEFT], SIZE]):
            beliefs[i] = 0.0
        for i in range(uint64(right), right + nodes[nodes[node, RIGHT], SIZE]):
            beliefs[i] = 0.0
        for outer in range(nodes[node, OUTER], inner):
            if plan.halt[0]:
                return
            if mode == PLAIN:
                for i in range(at, at + run):
                    beliefs[i] = beliefs[i] / (space[i] * scale) if space[i] > 0 else 0.0
            for term in range(nodes[node, SUMMED], nodes[node, OUTER]):
                a, b = (
                    left + offsets[outer, 0] + offsets[term, 0],
                    right + offsets[outer, 1] + offsets[term, 1],
                )
                for i in range(run):
                    j, k = a + offsets[inner + i, 0], b + offsets[inner + i, 1]
                    share = beliefs[at + i]
                    if mode == PLAIN:
                        share *= space[j] * space[k]
                    elif share > 0:
                        share *= np.exp(space[j] + space[k] - space[at + i])
                    beliefs[j] += share
                    beliefs[k] += share
            at += run


@_pass
def read_marginals(plan: Plan, beliefs: Array, marginals: Array) -> None:
    """After `downward`, write the posterior of each state of the tree's variables."""
    trees, nodes, axes = plan.trees, plan.nodes, plan.axes
    for leaf in range(1, trees[0, 1]):
        at = uint64(nodes[leaf, AT])
        for axis in range(nodes[leaf, HOME], nodes[leaf, HOME_END]):
            stride, card, first, whole = axes[axis, 1], axes[axis, 2], axes[axis, 3], 0.0
            for state in range(card):
                total = 0.0
                for run in range(at + state * stride, at + nodes[leaf, SIZE], stride * card):
                    for i in range(run, run + stride):
                        total += beliefs[i]
                marginals[first + state] = total
                whole += total
            for state in range(card):
                marginals[first + state] /= whole


@_pass
def add_counts(plan: Plan, fixed: Array, weight: float, beliefs: Array, counts: Array) -> None:
    """After `downward`, add the posterior of each table's entries to `counts`, laid out like the tables."""
    trees, nodes, offsets = plan.trees, plan.nodes, plan.offsets
    for leaf in range(1, np.int64(trees[0, 1])):
        start = _table_start(plan, leaf, fixed)
        for i in range(nodes[leaf, SIZE]):
            counts[start + offsets[nodes[leaf, CELLS] + i, 0]] += weight * beliefs[nodes[leaf, AT] + i]


@_pass
def trace_back(
    plan: Plan, tree: int, mode: int, space: Array, notes: Array, uniforms: Array, cells: Array, state: Array
) -> None:
    """After `upward`, write one joint state of the tree's variables: the best under MAXIMA, else a draw.

    `uniforms` has a number for each product of this tree that sums. `cells` is scratch, an entry a node.
    """
    trees, nodes, offsets, axes = plan.trees, plan.nodes, plan.offsets, plan.axes
    cells[trees[tree, 2] - 1] = used = 0
    for node in range(np.int64(trees[tree, 2]) - 1, np.int64(trees[tree, 1]) - 1, -1):
        left, right, chosen = nodes[node, LEFT], nodes[node, RIGHT], nodes[node, SUMMED]
        outer, inner = nodes[node, OUTER], nodes[node, INNER] + cells[node]
        if inner >= nodes[node, END]:
            run = np.uint32(nodes[node, END] - nodes[node, INNER])
            outer, inner = outer + cells[node] // run, nodes[node, INNER] + cells[node] % run
        a, b = offsets[outer, 0] + offsets[inner, 0], offsets[outer, 1] + offsets[inner, 1]
        if nodes[node, OUTER] - chosen > 1:
            total = space[nodes[node, AT] + cells[node]]
            rest = (
                0.0
                if mode == MAXIMA
                else uniforms[used] * (total * notes[node, _SCALE] if mode == PLAIN else 1.0)
            )
            used += 1
            for term in range(nodes[node, SUMMED], nodes[node, OUTER]):
                x, y = (
                    space[nodes[left, AT] + a + offsets[term, 0]],
                    space[nodes[right, AT] + b + offsets[term, 1]],
                )
                share = (
                    x * y
                    if mode == PLAIN
                    else np.exp(x + y - total)
                    if mode == LOGS
                    else 1.0 * (x + y == total)
                )
                if share > 0:  # Rounding may leave a remainder, which must not select an impossible term.
                    chosen, rest = term, rest - share
                    if rest < 0:
                        break
        cells[left], cells[right] = a + offsets[chosen, 0], b + offsets[chosen, 1]
    for leaf in range(trees[tree, 0] + 1, trees[tree, 1]):
        for axis in range(nodes[leaf, HOME], nodes[leaf, HOME_END]):
            state[axes[axis, 0]] = cells[leaf] // axes[axis, 1] % axes[axis, 2]

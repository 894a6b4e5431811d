"""Lay junction trees out as integer arrays, so that one set of compiled kernels runs every network."""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from numba import njit

from bayeszoo.core.network.field import Field
from bayeszoo.core.network.tree import Tree
from bayeszoo.core.records import Array

#: Positions in the work space are 32-bit, which bounds a plan.
MAX_BYTES = 60 * 10**9
# A product's trailing axes form runs of at least this many entries, which stay in cache while they are summed.
_RUN = 128

# The columns of `Plan.nodes`. Every node has a place in the work space.
AT, SIZE = 0, 1
# A product has two operands, and four marks in `offsets` that bound its summed, outer and inner axes.
LEFT, RIGHT, SUMMED, OUTER, INNER, END = 2, 3, 4, 5, 6, 7
# A leaf has its table's start, a mark in `offsets`, and three marks in `axes` that bound the axes fixed by
# evidence, and then the axes of the variables that are weighted and read at this leaf.
TABLE, CELLS, FIXED, HOME, HOME_END = 2, 3, 4, 5, 6


class Plan(NamedTuple):
    """One or more trees. Unsigned entries spare the kernels a test for negative indices.

    trees: (T, 3): each tree's constant node, its first product, and its end.
    nodes: (N, 8), see above.
    offsets: (M, 2): positions in a product's two operands, or of a leaf's entries in its table.
    axes: (A, 4): variable, stride, number of states, and the place of its first state among all states.
    space: the entries that the largest tree's work space needs.
    halt: one flag, which another thread sets to abandon a long pass.
    """

    trees: Array
    nodes: Array
    offsets: Array
    axes: Array
    space: int
    halt: Array


@njit(cache=True, nogil=True)
def _spread(variables: Array, cards: Array, strides: Array, offsets: Array, start: int) -> int:
    """Write the offsets of all joint states of some variables, in C order, and return where they end."""
    offsets[start, 0] = offsets[start, 1] = 0
    count = 1
    for axis in range(len(variables) - 1, -1, -1):
        v = variables[axis]
        for i in range(start + count, start + count * cards[v]):
            offsets[i, 0] = offsets[i - count, 0] + strides[v, 0]
            offsets[i, 1] = offsets[i - count, 1] + strides[v, 1]
        count *= cards[v]
    return start + count


@njit(cache=True, nogil=True)
def _fill(
    nodes: Array,
    scopes: Array,
    marks: Array,
    operands: Array,
    cards: Array,
    first_state: Array,
    strides: Array,
    place: Array,
    summed: Array,
    offsets: Array,
    axes: Array,
) -> int:
    """Complete `nodes`, `offsets` and `axes`, and return how many offsets there are.

    Scope k is `scopes[marks[k]:marks[k + 1]]`. `operands` holds two scope numbers a node; a leaf's are its
    table's, which follow the nodes' own. `strides`, `place` and `summed` are zeroed scratch, a row a variable.
    """
    used = axis = tree = 0
    for node in range(len(nodes)):
        if operands[node, 0] == node:
            tree = node + 1
            continue
        own, count = scopes[marks[node] : marks[node + 1]], 0
        for v in own:
            strides[v, 0] = strides[v, 1] = 0
            place[v, 0] = node
        for side in range(2):
            stride, operand = 1, operands[node, side]
            for i in range(marks[operand + 1] - 1, marks[operand] - 1, -1):
                v = scopes[i]
                if place[v, 0] != node:
                    strides[v, 0] = strides[v, 1] = 0
                    place[v, 0] = node
                    summed[count] = v
                    count += 1
                strides[v, side] = stride
                stride *= cards[v]
        if operands[node, 0] >= len(nodes):
            nodes[node, CELLS], nodes[node, FIXED] = used, axis
            used = _spread(own, cards, strides, offsets, used)
            for v in summed[:count]:
                axes[axis, 0], axes[axis, 1] = v, strides[v, 0]
                axis += 1
            nodes[node, HOME], stride = axis, 1
            for i in range(len(own) - 1, -1, -1):
                v = own[i]
                if place[v, 1] != tree:
                    place[v, 1] = tree
                    axes[axis, 0], axes[axis, 1] = v, stride
                    axes[axis, 2], axes[axis, 3] = cards[v], first_state[v]
                    axis += 1
                stride *= cards[v]
            nodes[node, HOME_END] = axis
            continue
        cut, run = len(own), 1
        while cut and run < _RUN:
            cut -= 1
            run *= cards[own[cut]]
        for i in range(count // 2):
            summed[i], summed[count - 1 - i] = summed[count - 1 - i], summed[i]
        nodes[node, LEFT], nodes[node, RIGHT], nodes[node, SUMMED] = (
            operands[node, 0],
            operands[node, 1],
            used,
        )
        nodes[node, OUTER] = used = _spread(summed[:count], cards, strides, offsets, used)
        nodes[node, INNER] = used = _spread(own[:cut], cards, strides, offsets, used)
        nodes[node, END] = used = _spread(own[cut:], cards, strides, offsets, used)
    return used


def lay_out(field: Field, trees: Sequence[Tree]) -> Plan:
    """The plan of some trees over one field. They share a work space, so they run one at a time."""
    total = sum(len(tree.sizes) for tree in trees)
    scopes: list[Sequence[int]] = [scope for tree in trees for scope in tree.scopes]
    bounds, operands, at, sizes, starts = [], [], [], [], []  # type: ignore[var-annotated]
    room, longest = 0, _RUN * max(field.cards)
    for tree in trees:
        base, leaves = len(sizes), len(tree.factors)
        bounds.append((base, base + 1 + leaves, base + len(tree.sizes)))
        operands += [base, base]
        for factor in tree.factors:
            operands += [len(scopes), base]
            scopes.append(field.scopes[factor])
        operands += [base + node for pair in tree.operands for node in pair]
        starts += [0, *[field.starts[factor] for factor in tree.factors], *[0] * len(tree.operands)]
        at += accumulate(tree.sizes[:-1], initial=0)
        sizes += tree.sizes
        room += sum(tree.sizes[: leaves + 1]) + sum(tree.terms)
        room += sum([min(size, longest) + size // _RUN + 1 for size in tree.sizes[leaves + 1 :]])
    nodes = np.zeros((total, 8), np.uint32)
    nodes[:, AT], nodes[:, SIZE], nodes[:, TABLE] = at, sizes, starts
    offsets = np.empty((room, 2), np.uint32)
    axes = np.zeros((sum(map(len, scopes[total:])), 4), np.uint32)
    count = len(field.cards)
    used = _fill(
        nodes,
        np.fromiter(chain.from_iterable(scopes), np.int64),
        np.fromiter(accumulate(map(len, scopes), initial=0), np.int64),
        np.array(operands, np.int64).reshape(-1, 2),
        np.array(field.cards),
        field.first_state,
        np.zeros((count, 2), np.int64),
        np.zeros((count, 2), np.int64),
        np.zeros(count, np.int64),
        offsets,
        axes,
    )
    space = max((sum(tree.sizes) for tree in trees), default=0)
    return Plan(
        np.array(bounds, np.uint32).reshape(-1, 3), nodes, offsets[:used], axes, space, np.zeros(1, bool)
    )

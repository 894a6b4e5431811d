"""Which of the tabulated groups is best, and what choosing each one loses.

Values are multiplied by `sign`, so that higher is better. `places` holds each group's mode, width, the distances
from its mode to its worst and its best case, and its mean.
"""

import numpy as np

from bayeszoo.analytic.decision.tables import (
    BEND,
    BETA,
    FIRST,
    GAMMA,
    LAST,
    LENGTH,
    MEAN,
    MODE,
    STEP,
    WIDTH,
    kernel,
    knot_of,
    legendre,
    natural,
    offset_of,
    read,
    tabulate,
)
from bayeszoo.core.records import Array

_POINTS, _WEIGHTS = legendre(3)
_MODE, _WIDTH, _WORST, _BEST, _MEAN = range(5)
#: One compiled call takes this many groups, which is about 0.1 s of work.
_RUN = 5000


@kernel
def _locate(family: int, shared: Array, j: int, own: Array, sign: float, places: Array) -> None:
    table, row = np.empty((1, LENGTH)), np.int64(0)
    for g in range(len(own)):
        tabulate(family, shared, j, own, g, table, row)
        first, last = (
            sign * offset_of(table, row, table[0, FIRST]),
            sign * offset_of(table, row, table[0, LAST]),
        )
        places[g, _MODE], places[g, _WIDTH] = sign * table[0, MODE], table[0, WIDTH]
        places[g, _WORST], places[g, _BEST] = min(first, last), max(first, last)
        places[g, _MEAN] = sign * table[0, MEAN]


@kernel
def _grid(places: Array) -> tuple[int, float, Array]:
    """The leader, its mode, and rows of points, their weights, and ones. Modes are then measured from the leader's.

    The leader is the group whose worst case is best. Below that, the best value has no mass. From there the cells
    are as fine as the finest table that is still running.
    """
    leader = 0
    for g in range(len(places)):
        if places[g, _WORST] + (places[g, _MODE] - places[leader, _MODE]) > places[leader, _WORST]:
            leader = g
    origin, edges, cells = places[leader, _MODE], np.empty(4096), 0
    for g in range(len(places)):
        places[g, _MODE] -= origin
    edges[0] = places[leader, _WORST]
    while cells + 1 < len(edges):
        x, step = edges[cells], np.inf
        for g in range(len(places)):
            if places[g, _MODE] + places[g, _BEST] > x:
                step = min(step, places[g, _WIDTH] ** 2 + ((x - places[g, _MODE]) / BEND) ** 2)
        if step == np.inf:
            break
        cells += 1
        edges[cells] = x + max(STEP * np.sqrt(step), 1e-15 * abs(x))
    grid = np.empty((3, len(_POINTS) * cells))
    for i in range(grid.shape[1]):
        cell, k = divmod(i, len(_POINTS))
        length = edges[cell + 1] - edges[cell]
        grid[0, i], grid[1, i], grid[2, i] = edges[cell] + length * _POINTS[k], length * _WEIGHTS[k], 1.0
    return leader, origin, grid


@kernel
def _sweep(
    family: int,
    shared: Array,
    j: int,
    own: Array,
    sign: float,
    places: Array,
    grid: Array,
    origin: float,
    found: Array,
) -> None:
    """Without rows in `found`, multiply the grid's last row by the groups' CDFs.

    With that product at hand, set each row of `found` to a group's chance to win and, if its mode is the leader's,
    its loss.
    """
    table, row = np.empty((1, LENGTH)), np.int64(0)
    for g in range(len(own)):
        if places[g, _MODE] + places[g, _BEST] <= grid[0, 0]:
            continue
        tabulate(family, shared, j, own, g, table, row)
        for i in range(grid.shape[1]):
            offset = grid[0, i] - places[g, _MODE]
            below, slope = read(table, row, knot_of(table, row, sign * offset))
            below = below if sign > 0 else 1 - below
            if not len(found):
                grid[2, i] *= below
            elif below > 0:
                spacing = STEP * np.sqrt(places[g, _WIDTH] ** 2 + (offset / BEND) ** 2)
                found[g, 0] += grid[1, i] * slope / spacing * grid[2, i] / below
                if places[g, _MODE] == 0 and below > grid[2, i]:
                    y = natural(family, sign * (origin + grid[0, i]))
                    stretch = y * (1 - y) if family == BETA else y if family == GAMMA else 1.0
                    found[g, 1] += grid[1, i] * stretch * (below - grid[2, i])


@kernel
def _add(weight: float, found: Array, places: Array, leader: int, result: Array) -> None:
    """Any group's loss is the leader's, plus the gap between their means."""
    total = 0.0
    for g in range(len(found)):
        total += found[g, 0]
    for g in range(len(found)):
        result[0, g] += weight * found[g, 0] / total
        result[1, g] += weight * max(found[leader, 1] + (places[leader, _MEAN] - places[g, _MEAN]), 0.0)


@kernel
def _best(family: int, shared: Array, weight: Array, own: Array, sign: float) -> Array:
    groups = len(own)
    result, places = np.zeros((2, groups)), np.empty((groups, 5))
    for j in range(len(weight)):
        for k in range(0, groups, _RUN):
            _locate(family, shared, j, own[k : k + _RUN], sign, places[k : k + _RUN])
        (leader, origin, grid), found = _grid(places), np.zeros((groups, 2))
        for rows in (0, _RUN):
            for k in range(0, groups, _RUN):
                stop = k + _RUN
                _sweep(
                    family, shared, j, own[k:stop], sign, places[k:stop], grid, origin, found[k : k + rows]
                )
        _add(weight[j], found, places, leader, result)
    return result


def best(family: int, shared: Array, weight: Array, own: Array, sign: float) -> Array:
    """Each group's probability of being best and its expected loss, (2, G), summed over the given nodes."""
    # Python drives the runs of many groups, so that Ctrl-C gets through between them.
    return (_best if len(own) <= _RUN else _best.py_func)(family, shared, weight, own, sign)
